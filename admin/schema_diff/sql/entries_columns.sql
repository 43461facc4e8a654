-- The columns of tables, views and composite types; see entries_scope.sql.
SELECT classid, r.oid, a.attnum::integer, relowner, attacl, NULL::aclitem[], json_build_object(
    'kind', 'column', 'label', format('%s.%s', label, name), 'name', attname,
    'parent', CASE relkind WHEN 'c' THEN ARRAY['pg_type'::regclass::oid, reltype, 0] ELSE ARRAY[classid, r.oid, 0] END::bigint[],
    'grant_on', 'TABLE ' || label, 'grant_column', name,
    'is_inherited', NOT is_own, 'holds_data', attgenerated = '',
    'value', CASE WHEN NOT is_view THEN concat(type, collated, generated) END,
    'shape', CASE WHEN generated <> '' THEN concat(type, collated, ' ', quote_literal(attgenerated::text)) END,
    'query', CASE WHEN generated <> '' THEN format('SELECT (%s) FROM ONLY %s', expression, label) END,
    'definition', CASE WHEN is_view THEN '' WHEN attislocal AND NOT relispartition THEN concat(name, ' ', type, collated, generated) END,
    'create', CASE WHEN is_own THEN concat(head, ' ADD ', part, name, ' ', type, collated, generated) END,
    'alter', CASE WHEN is_own AND generated = '' THEN concat(
        head, ' ALTER ', part, name, ' TYPE ', type, collated, CASE WHEN relkind IN ('r', 'p') THEN format(' USING %s::%s', name, type) END) END,
    'drop', CASE WHEN is_own THEN concat(head, ' DROP ', part, name) ELSE '' END,
    'hint', 'Drop the column on the target, compare again, and resync its table.',
    'properties', ARRAY[
        CASE WHEN attnotnull THEN json_build_object(
            'kind', 'NOT NULL', 'phase', 1, 'value', concat('NOT NULL', not_null_options),
            'create', CASE WHEN not_null_options <> ''
                           THEN format('%s ADD CONSTRAINT %I NOT NULL %s%s', head, k.conname, name, not_null_options)
                           ELSE format('%s ALTER %s SET NOT NULL', head, name) END,
            -- A new child gets its parent's, and from 18 on setting it again would make it the child's own.
            'definition', (SELECT '' FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
                           WHERE inhrelid = r.oid AND p.attname = a.attname AND p.attnotnull LIMIT 1),
            'drop', format('%s ALTER %s DROP NOT NULL', head, name)) END,
        CASE WHEN k.conname IS NOT NULL THEN json_build_object(
            'kind', 'NOT NULL constraint name', 'value', quote_ident(k.conname), 'phase', 1, 'only_if_expected', true,
            -- A new constraint gets this name anyway.
            'definition', CASE WHEN k.conname::text = format('%s_%s_not_null', relname, attname) THEN '' END,
            'alter',
            \ir ../../../common/pg/sql/include/not_null_rename.sql
        ) END,
        CASE WHEN expression IS NOT NULL AND attgenerated = '' THEN json_build_object(
            'kind', 'default', 'id', ARRAY[d.tableoid, d.oid, 0]::bigint[], 'value', expression,
            'query', format('SELECT (%s)', expression), 'definition', CASE WHEN NOT is_view THEN 'DEFAULT ' || expression END,
            'alter', format('ALTER TABLE ONLY %s ALTER %s SET DEFAULT %s', label, name, expression),
            'drop', format('ALTER TABLE ONLY %s ALTER %s DROP DEFAULT', label, name)) END,
        -- A new partition would get its parent's default.
        CASE WHEN expression IS NULL AND EXISTS (
            SELECT FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
            WHERE inhrelid = r.oid AND p.attname = a.attname AND p.atthasdef AND p.attgenerated = '')
        THEN json_build_object(
            'kind', 'no default', 'is_inherited', true, 'create', format('ALTER TABLE ONLY %s ALTER %s DROP DEFAULT', label, name)) END,
        CASE WHEN tuning <> '' THEN json_build_object(
            'kind', 'tuning', 'is_tuning', true, 'phase', 1, 'create', format('ALTER TABLE ONLY %s %s', label, tuning)) END,
        -- From 17 on a partition shows its parent's identity.
        CASE WHEN attidentity <> '' AND NOT relispartition THEN json_build_object(
            'kind', 'identity', 'value', identity, 'definition', identity_definition,
            'create', format('%s ALTER %s SET NOT NULL, ALTER %2$s ADD %s', head, name, identity_definition),
            'alter', format('%s ALTER %s SET %s', head, name, identity),
            'drop', format('%s ALTER %s DROP IDENTITY', head, name)) END])
FROM relation r
JOIN pg_attribute a ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
JOIN pg_type t ON t.oid = atttypid
LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (r.oid, attnum)
-- From 18 on NOT NULL is a constraint with a name, by which an application's migrations may drop it.
LEFT JOIN pg_constraint k ON (SELECT version FROM context) >= 180000
                         AND (conrelid, conkey[1]) = (r.oid, attnum) AND contype = 'n' AND coninhcount = 0,
concat(CASE WHEN connoinherit THEN ' NO INHERIT' END, CASE WHEN NOT convalidated THEN ' NOT VALID' END) not_null_options,
LATERAL (SELECT quote_ident(attname) AS name, format_type(atttypid, atttypmod) AS type, pg_get_expr(adbin, adrelid) AS expression,
                ' COLLATE ' || nullif(attcollation, typcollation)::regcollation AS collated,
                relkind IN ('v', 'm') AS is_view, attinhcount = 0 AND relkind NOT IN ('v', 'm') AS is_own,
                format('ALTER %s %s', keyword, label) AS head, CASE relkind WHEN 'c' THEN 'ATTRIBUTE ' ELSE 'COLUMN ' END AS part,
                CASE attidentity WHEN 'a' THEN 'GENERATED ALWAYS' ELSE 'GENERATED BY DEFAULT' END AS identity OFFSET 0) f,
concat(' GENERATED ALWAYS AS (' || expression || ') ' || CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END) generated,
concat_ws(', ',
    'ALTER ' || name || ' SET STORAGE ' || CASE nullif(attstorage, typstorage)
        WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
    'ALTER ' || name || ' SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
    'ALTER ' || name || ' SET STATISTICS ' || nullif(attstattarget, -1),
    'ALTER ' || name || ' SET (' || (SELECT string_agg(o, ', ') FROM unnest(attoptions) o WHERE o ^@ 'n_distinct') || ')') tuning,
LATERAL (SELECT CASE WHEN attidentity <> '' THEN
    format('%s AS IDENTITY (SEQUENCE NAME %s)', identity, (
        SELECT min(objid)::regclass FROM pg_depend s
        WHERE (s.classid, s.refclassid, s.refobjid, s.refobjsubid, s.deptype) = (r.classid, r.classid, r.oid, attnum, 'i'))) END) i(identity_definition)
WHERE relkind <> 'S'
ORDER BY r.oid, attnum
