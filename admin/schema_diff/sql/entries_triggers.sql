-- Triggers, rules and policies; see entries_scope.sql.
--
-- What fires even in a replica session would repeat on the target what the stream already brings. So until the
-- cutover, ALWAYS stands there as a plain ENABLE, and REPLICA as DISABLE. An event trigger is disabled in any
-- case, since it would log Millrace's own DDL in tables that are being replicated.
WITH state(code, clause, on_table) AS (
    VALUES ('O', 'ENABLE', NULL), ('D', 'DISABLE', NULL), ('A', 'ENABLE ALWAYS', 'ENABLE'), ('R', 'ENABLE REPLICA', 'DISABLE')
), fired AS (
    SELECT g.tableoid AS classid, g.oid, NULL::oid AS owner, tgenabled AS code,
           format('ALTER TABLE ONLY %s ', label) AS head, format(' TRIGGER %I', tgname) AS tail, jsonb_build_object(
        'kind', 'trigger', 'parent', ARRAY[r.classid, r.oid, 0]::bigint[], 'identity', quote_literal(tgname),
        'label', format('%I ON %s', tgname, label), 'is_inherited', tgparentid <> 0, 'phase', 1,
        'value', definition, 'create', CASE tgparentid WHEN 0 THEN definition END, 'shape', replace(definition, condition, ''),
        'query', 'SELECT (' || condition || format(') FROM ONLY %s old, ONLY %1$s new', label)) AS entry
    FROM relation r JOIN pg_trigger g ON tgrelid = r.oid, pg_get_triggerdef(g.oid) definition,
         substring(CASE WHEN tgqual IS NOT NULL THEN definition END FROM ' WHEN \((.*)\) EXECUTE FUNCTION ') condition
    -- On 14 a partition's copy of its parent's trigger counts as internal.
    WHERE (NOT tgisinternal OR tgparentid <> 0 AND tgname !~ '^(RI|PK|Unique)_ConstraintTrigger') AND tgname NOT LIKE 'TLOG$%'
      AND tgfoid NOT IN (SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace('repack'))

    UNION ALL
    SELECT w.tableoid, w.oid, NULL, ev_enabled, format('ALTER TABLE ONLY %s ', label), format(' RULE %I', rulename), jsonb_build_object(
        'kind', 'rule', 'parent', ARRAY[r.classid, r.oid, 0]::bigint[], 'identity', quote_literal(rulename),
        'label', format('%I ON %s', rulename, label), 'phase', 1, 'value', definition, 'create', definition,
        'probe', format('CREATE TEMP TABLE millrace_probe (LIKE %s); %s; SELECT pg_get_ruledef(oid) FROM pg_rewrite'
                        ' WHERE ev_class = ''pg_temp.millrace_probe''::pg_catalog.regclass', label,
                        overlay(definition PLACING 'pg_temp.millrace_probe' FROM strpos(definition, ' TO ' || label) + 4 FOR length(label))))
    FROM relation r JOIN pg_rewrite w ON ev_class = r.oid, rtrim(pg_get_ruledef(w.oid), ';') definition
    WHERE rulename <> '_RETURN'

    UNION ALL
    SELECT e.tableoid, e.oid, evtowner, evtenabled, format('ALTER EVENT TRIGGER %I ', evtname), '', jsonb_build_object(
        'kind', 'event trigger', 'label', quote_ident(evtname), 'value', value, 'phase', 3, 'ignores_owner', true,
        -- It must not fire for the rest of the script. Its state follows.
        'create', format('CREATE EVENT TRIGGER %1$I %2$s; ALTER EVENT TRIGGER %1$I DISABLE', evtname, value))
    FROM pg_event_trigger e, concat(
        'ON ', evtevent, (SELECT ' WHEN TAG IN (' || string_agg(quote_literal(tag), ', ' ORDER BY tag) || ')' FROM unnest(evttags) tag),
        ' EXECUTE FUNCTION ', evtfoid::regprocedure) value
    WHERE evtname NOT LIKE '!millrace\_%' AND (e.tableoid, e.oid) NOT IN (SELECT classid, objid FROM dependent)
)
SELECT classid, oid, 0, owner, NULL::aclitem[], NULL::aclitem[], (entry || jsonb_build_object('properties', ARRAY[jsonb_build_object(
    'kind', 'state', 'value', clause, 'alter', head || clause || tail, 'phase', 3,
    'definition', CASE WHEN coalesce(interim, clause) = 'ENABLE' THEN '' END,
    'interim_value', interim, 'interim_alter', head || interim || tail)]))::json
FROM fired JOIN state ON state.code = fired.code::text,
     LATERAL (SELECT CASE WHEN classid = 'pg_event_trigger'::regclass AND clause <> 'DISABLE' THEN 'DISABLE' ELSE on_table END) i(interim)

UNION ALL
SELECT p.tableoid, p.oid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'policy', 'parent', ARRAY[classid, r.oid, 0]::bigint[], 'identity', quote_literal(polname), 'phase', 1,
    'label', format('%I ON %s', polname, label), 'roles', polroles::bigint[], 'value', value, 'shape', shape,
    'query', format('SELECT (%s) AS filter, (%s) AS with_check FROM ONLY %s', coalesce(filter, '0'), coalesce(check_, '0'), label),
    'create', format('CREATE POLICY %I ON %s %s', polname, label, value))
FROM relation r JOIN pg_policy p ON polrelid = r.oid, pg_get_expr(polqual, r.oid) filter, pg_get_expr(polwithcheck, r.oid) check_,
     concat(CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE ' END,
            'FOR ', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            ' TO ', (SELECT string_agg(name, ', ' ORDER BY name COLLATE "C")
                     FROM unnest(polroles) role, concat(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END) name)) shape,
     concat(shape, ' USING (' || filter || ')', ' WITH CHECK (' || check_ || ')') value
