-- Functions, procedures, aggregates, operators and casts; see entries_scope.sql.
SELECT p.tableoid, p.oid, 0, proowner, proacl, acldefault('f', proowner), json_build_object(
    'kind', CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END,
    'label', p.oid::regprocedure, 'schema', nspname, 'name', proname,
    'object', CASE prokind WHEN 'a' THEN format('AGGREGATE %s(%s)', name, coalesce(nullif(arguments, ''), '*'))
                           WHEN 'p' THEN format('PROCEDURE %s(%s)', name, arguments) END,
    'grant_on', CASE prokind WHEN 'a' THEN 'ROUTINE ' || p.oid::regprocedure END,
    'value', definition, 'create', definition, 'alter', definition,
    'shape', concat_ws(' ', arguments, pronargdefaults, pg_get_function_result(p.oid)),
    -- Only these have parts that the server prints from a parse tree.
    'probe', CASE WHEN prosqlbody IS NOT NULL OR pronargdefaults > 0 THEN
        overlay(definition PLACING 'pg_temp' FROM strpos(definition, name) FOR length(quote_ident(nspname)))
        || E'\n; SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = pg_my_temp_schema()' END)
FROM pg_proc p JOIN user_schema n ON n.oid = pronamespace,
     format('%I.%I', nspname, proname) name, pg_get_function_identity_arguments(p.oid) arguments,
     LATERAL (SELECT CASE WHEN prokind <> 'a' THEN rtrim(pg_get_functiondef(p.oid), E'\n') ELSE (
         SELECT concat(
             'CREATE OR REPLACE AGGREGATE ', name, '(', coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'),
             ') (STYPE = ', format_type(aggtranstype, NULL),
             (SELECT string_agg(format(', %s = %s.%I', option, pronamespace::regnamespace, f.proname), '' ORDER BY option)
              FROM (VALUES ('SFUNC', aggtransfn), ('FINALFUNC', aggfinalfn), ('COMBINEFUNC', aggcombinefn),
                           ('SERIALFUNC', aggserialfn), ('DESERIALFUNC', aggdeserialfn), ('MSFUNC', aggmtransfn),
                           ('MINVFUNC', aggminvtransfn), ('MFINALFUNC', aggmfinalfn)) s(option, support)
              JOIN pg_proc f ON f.oid = support),
             ', MSTYPE = ' || format_type(nullif(aggmtranstype, 0), NULL),
             ', INITCOND = ' || quote_literal(agginitval), ', MINITCOND = ' || quote_literal(aggminitval),
             CASE WHEN aggfinalextra THEN ', FINALFUNC_EXTRA' END, CASE WHEN aggmfinalextra THEN ', MFINALFUNC_EXTRA' END,
             ', FINALFUNC_MODIFY = ', CASE aggfinalmodify WHEN 'r' THEN 'READ_ONLY' WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END,
             (SELECT format(', SORTOP = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
             CASE aggkind WHEN 'h' THEN ', HYPOTHETICAL' END,
             CASE p.proparallel WHEN 's' THEN ', PARALLEL = SAFE' WHEN 'r' THEN ', PARALLEL = RESTRICTED' END, ')')
         FROM pg_aggregate WHERE aggfnoid = p.oid) END OFFSET 0) d(definition)
WHERE p.oid >= 16384 AND proname NOT LIKE 'tlog$\_%' AND (p.tableoid, p.oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT o.tableoid, o.oid, 0, oprowner, NULL, NULL, json_build_object(
    'kind', 'operator', 'label', o.oid::regoperator, 'schema', nspname, 'value', value,
    'create', format('CREATE OPERATOR %I.%s %s', nspname, oprname, value))
FROM pg_operator o JOIN user_schema n ON n.oid = oprnamespace JOIN pg_proc f ON f.oid = oprcode,
     concat(format('(FUNCTION = %s.%I', f.pronamespace::regnamespace, f.proname),
            ', LEFTARG = ' || format_type(nullif(oprleft, 0), NULL), ', RIGHTARG = ', format_type(oprright, NULL),
            (SELECT format(', COMMUTATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprcom),
            (SELECT format(', NEGATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprnegate),
            ', RESTRICT = ' || nullif(oprrest::oid, 0)::regproc, ', JOIN = ' || nullif(oprjoin::oid, 0)::regproc,
            CASE WHEN oprcanhash THEN ', HASHES' END, CASE WHEN oprcanmerge THEN ', MERGES' END, ')') value
WHERE o.oid >= 16384 AND (o.tableoid, o.oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT c.tableoid, c.oid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'cast', 'label', label, 'value', value, 'create', format('CREATE CAST %s %s', label, value))
FROM pg_cast c, format('(%s AS %s)', format_type(castsource, NULL), format_type(casttarget, NULL)) label,
     concat(CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
            CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END) value
WHERE c.oid >= 16384 AND (c.tableoid, c.oid) NOT IN (SELECT classid, objid FROM dependent)
