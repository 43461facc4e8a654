-- Constraints, indexes and statistics; see entries_scope.sql. What a table inherits is compared in its parent.
(SELECT k.tableoid, k.oid, 0, NULL::oid, NULL::aclitem[], NULL::aclitem[], json_build_object(
    'kind', 'constraint', 'parent', ARRAY[classid, r.oid, 0]::bigint[],
    'identity', quote_literal(conname), 'label', format('%I ON %s', conname, label), 'sql_name', quote_ident(conname),
    'value', value, 'is_optional', is_invalid, 'is_key', contype IN ('p', 'u'), 'restricts_other_rows', contype <> 'c',
    'is_inherited', conparentid <> 0 OR NOT conislocal, 'phase', 1,
    'shape', replace(value, expression, ''), 'query', 'SELECT (' || expression || ') FROM ONLY ' || label,
    'create', format('ALTER TABLE %s ADD CONSTRAINT %I %s', label, conname, definition),
    'drop', format('ALTER TABLE %s DROP CONSTRAINT %I', label, conname),
    'rename', format('ALTER TABLE %s RENAME CONSTRAINT %I TO ', label, conname),
    'properties', ARRAY[
        CASE WHEN convalidated THEN json_build_object(
            'kind', 'validation', 'only_if_expected', true, 'definition', '', 'phase', 1,
            'create', format('ALTER TABLE %s VALIDATE CONSTRAINT %I', label, conname)) END,
        (SELECT json_build_object(
             'kind', 'disabled triggers', 'is_optional', true,
             'drop', string_agg(format('ALTER TABLE ONLY %s ENABLE TRIGGER %I', tgrelid::regclass, tgname), '; '))
         FROM pg_trigger
         -- A foreign key of a partitioned table has a copy for each partition.
         WHERE tgconstraint = ANY (ARRAY(WITH RECURSIVE copy(oid) AS (
                                             SELECT k.oid UNION ALL
                                             SELECT c.oid FROM copy JOIN pg_constraint c ON c.conparentid = copy.oid WHERE k.contype = 'f')
                                         TABLE copy))
           AND tgenabled IN ('D', 'R') HAVING count(*) > 0)]
        || ARRAY(SELECT entry FROM index_tuning WHERE indexrelid = conindid AND contype <> 'f'))
FROM relation r JOIN pg_constraint k ON conrelid = r.oid,
     -- A partitioned table's key, while a partition's index is not attached to it.
     LATERAL (SELECT contype <> 'f' AND coalesce((SELECT NOT indisvalid FROM pg_index WHERE indexrelid = conindid), false)) i(is_invalid),
     pg_get_constraintdef(k.oid) definition,
     concat(CASE WHEN is_invalid THEN 'INVALID ' END, regexp_replace(definition, ' NOT VALID$', '')) value,
     coalesce(pg_get_expr(conbin, r.oid),
              (SELECT pg_get_expr(indpred, r.oid) FROM pg_index WHERE indexrelid = conindid AND contype = 'x')) expression
-- A foreign key to a partitioned table has a further row for each partition of that.
WHERE contype IN ('p', 'u', 'c', 'x', 'f') AND (contype <> 'f' OR conparentid = 0)
ORDER BY contype = 'f', conname)

UNION ALL
(SELECT x.tableoid, x.oid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'index', 'parent', ARRAY[classid, r.oid, 0]::bigint[], 'schema', nspname, 'name', x.relname,
    'identity', quote_literal(x.relname), 'label', x.oid::regclass, 'sql_name', quote_ident(x.relname),
    'value', concat(CASE WHEN NOT indisvalid THEN 'INVALID ' END, uniqueness, method), 'phase', 1,
    -- The source's application does not rely on an index whose build failed.
    'is_optional', NOT indisvalid,
    'is_key', indexprs IS NULL AND indpred IS NULL, 'restricts_other_rows', indisunique,
    'is_inherited', EXISTS (SELECT FROM pg_inherits JOIN pg_index p ON p.indexrelid = inhparent WHERE inhrelid = x.oid AND p.indisvalid),
    'shape', CASE WHEN indexprs IS NOT NULL OR indpred IS NOT NULL THEN concat_ws(
        ' ', indisvalid, indisunique, method LIKE '% NULLS NOT DISTINCT%', indnkeyatts, indoption, quote_literal(x.reloptions),
        (SELECT quote_literal(amname) FROM pg_am WHERE oid = x.relam),
        (SELECT string_agg(concat_ws(' ', coalesce(quote_ident(attname), '()'), quote_literal(opcname), nullif(collated, 0)::regcollation),
                           ', ' ORDER BY n)
         FROM unnest(indkey::int2[], indclass::oid[], indcollation::oid[]) WITH ORDINALITY u(number, class, collated, n)
         LEFT JOIN pg_attribute ON (attrelid, attnum) = (r.oid, number) LEFT JOIN pg_opclass c ON c.oid = class)) END,
    'query', CASE WHEN indexprs IS NOT NULL OR indpred IS NOT NULL THEN
        format('SELECT num_nulls(%s), num_nulls(%s) AS predicate FROM ONLY %s', coalesce(pg_get_expr(indexprs, r.oid), '0'),
               coalesce(pg_get_expr(indpred, r.oid), '0'), label) END,
    'create', format('CREATE %sINDEX %I ON %s %s', uniqueness, x.relname, label, method),
    'rename', format('ALTER INDEX %s RENAME TO ', x.oid::regclass),
    'properties', ARRAY(SELECT entry FROM index_tuning t WHERE t.indexrelid = x.oid))
FROM relation r JOIN pg_index ON indrelid = r.oid JOIN pg_class x ON x.oid = indexrelid,
     concat(CASE WHEN indisunique THEN 'UNIQUE ' END) uniqueness, pg_get_indexdef(x.oid) definition,
     substr(definition, strpos(definition, label || ' USING ') + length(label) + 1) method
WHERE (x.tableoid, x.oid) NOT IN (SELECT classid, objid FROM dependent)
ORDER BY x.relname)

UNION ALL
SELECT s.tableoid, s.oid, 0, stxowner, NULL, NULL, json_build_object(
    'kind', 'statistics', 'parent', ARRAY[classid, r.oid, 0]::bigint[], 'identity', quote_literal(stxname), 'phase', 1,
    'label', format('%s.%I', stxnamespace::regnamespace, stxname),
    'value', pg_get_statisticsobjdef(s.oid), 'create', pg_get_statisticsobjdef(s.oid), 'shape', quote_literal(stxkind),
    'query', format('SELECT num_nulls(%s) FROM ONLY %s', pg_get_statisticsobjdef_columns(s.oid), label),
    'properties', ARRAY[CASE WHEN stxstattarget >= 0 THEN json_build_object(
        'kind', 'statistics target', 'is_tuning', true, 'phase', 1,
        'create', format('ALTER STATISTICS %s.%I SET STATISTICS %s', stxnamespace::regnamespace, stxname, stxstattarget)) END])
FROM relation r JOIN pg_statistic_ext s ON stxrelid = r.oid
