-- Tables, views and sequences; see entries_scope.sql. Parents come before their partitions.
(SELECT classid, r.oid, 0, relowner, relacl, acldefault('r', relowner), json_build_object(
    'kind', lower(keyword), 'label', label, 'schema', nspname, 'name', relname, 'grant_on', 'TABLE ' || label,
    'holds_data', relkind <> 'f', 'is_unlogged', relpersistence = 'u',
    'value', coalesce(layout, 'not partitioned'),
    'hint', 'Create the table anew on the target, and resync it.',
    'create', concat('CREATE ', CASE WHEN is_unlogged THEN 'UNLOGGED ' END, keyword, ' ', label, CASE
        WHEN relispartition THEN format(' PARTITION OF %s %s', parents, bounds) || coalesce(' ' || layout, '') ELSE ' (' END),
    'create_end', CASE WHEN NOT relispartition THEN concat(')', ' INHERITS (' || parents || ')', ' ' || layout,
        CASE relkind WHEN 'r' THEN ' WITH (' || array_to_string(reloptions, ', ') || ')' END) END,
    'properties', ARRAY[
        CASE WHEN relispartition THEN json_build_object(
            'kind', 'partition bound', 'value', format('OF %s %s', parents, bounds), 'definition', '',
            'needs', (SELECT json_agg(ARRAY[classid, inhparent, 0]::bigint[]) FROM pg_inherits WHERE inhrelid = r.oid),
            'create', format('ALTER TABLE %s ATTACH PARTITION %s %s', parents, label, bounds), 'phase', 2,
            'drop', format('ALTER TABLE %s DETACH PARTITION %s', parents, label)) END,
        CASE WHEN relkind = 'r' THEN json_build_object(
            'kind', 'persistence', 'value', persistence, 'definition', '', 'alter', format('ALTER TABLE %s SET %s', label, persistence)) END,
        CASE WHEN relrowsecurity THEN json_build_object(
            'kind', 'row security', 'create', format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', label),
            'drop', format('ALTER TABLE %s DISABLE ROW LEVEL SECURITY', label)) END,
        CASE WHEN relforcerowsecurity THEN json_build_object(
            'kind', 'forced row security', 'create', format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', label),
            'drop', format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', label)) END] || ARRAY(
        SELECT json_build_object(
            'kind', 'inheritance', 'identity', inhparent::regclass, 'title', format('inheritance of table %s from %s', label, inhparent::regclass),
            'definition', '', 'phase', 2, 'create', format('ALTER TABLE %s INHERIT %s', label, inhparent::regclass),
            'drop', format('ALTER TABLE %s NO INHERIT %s', label, inhparent::regclass))
        FROM pg_inherits WHERE inhrelid = r.oid AND NOT relispartition ORDER BY inhseqno))
FROM relation r, pg_get_expr(relpartbound, r.oid) bounds,
     LATERAL (SELECT relpersistence = 'u' AND relkind = 'r', CASE relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END) p(is_unlogged, persistence),
     LATERAL (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = r.oid) i(parents),
     LATERAL (SELECT CASE relkind WHEN 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(r.oid) WHEN 'f' THEN (
         SELECT concat('SERVER ', quote_ident(srvname), (
             SELECT ' OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ' ORDER BY option_name) || ')'
             FROM pg_options_to_table(ftoptions)))
         FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver WHERE ftrelid = r.oid) END) l(layout)
WHERE relkind IN ('r', 'p', 'f')
ORDER BY (SELECT count(*) FROM pg_partition_ancestors(r.oid)), nspname, relname)

UNION ALL
(SELECT classid, r.oid, 0, relowner, relacl, acldefault('r', relowner), json_build_object(
    'kind', lower(keyword), 'label', label, 'schema', nspname, 'name', relname, 'grant_on', 'TABLE ' || label,
    'value', query, 'shape', shape, 'is_populated', relkind = 'm' AND relispopulated,
    'probe', format('CREATE TEMP VIEW millrace_probe %s AS %s; SELECT pg_get_viewdef(''pg_temp.millrace_probe'')', names, query),
    'create', CASE relkind WHEN 'v' THEN format('CREATE VIEW %s %s AS %s', label, names, query)
                           ELSE format('CREATE MATERIALIZED VIEW %s %s AS %s WITH NO DATA', label, names, query) END,
    -- OR REPLACE resets the options that it does not repeat.
    'alter', CASE relkind WHEN 'v' THEN format('CREATE OR REPLACE VIEW %s %s%s AS %s', label, names,
                                               ' WITH (' || array_to_string(reloptions, ', ') || ')', query) END,
    'properties', ARRAY(
        SELECT json_build_object(
            'kind', 'option ' || option_name, 'value', value, 'phase', 1,
            'alter', format('ALTER VIEW %s SET (%s = %s)', label, option_name, value),
            'drop', format('ALTER VIEW %s RESET (%s)', label, option_name))
        FROM pg_options_to_table(reloptions),
             LATERAL (SELECT CASE option_name WHEN 'check_option' THEN lower(option_value) ELSE option_value::boolean::text END) v(value)
        WHERE relkind = 'v' AND value <> 'false'))
FROM relation r, btrim(pg_get_viewdef(r.oid), ' ;') query,
     LATERAL (SELECT '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')',
                     string_agg(concat_ws(' ', quote_literal(attname), format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation),
                                ', ' ORDER BY attnum)
              FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0) a(names, shape)
WHERE relkind IN ('v', 'm')
ORDER BY nspname, relname)

UNION ALL
(SELECT r.classid, r.oid, 0, relowner, relacl, acldefault('s', relowner), json_build_object(
    'kind', 'sequence', 'label', label, 'schema', nspname, 'name', relname, 'value', behavior,
    'is_unlogged', relpersistence = 'u',
    'column', CASE WHEN d.deptype IS NOT NULL THEN ARRAY[d.refclassid, d.refobjid, d.refobjsubid]::bigint[] END,
    -- An identity column creates its own.
    'create', format(CASE d.deptype WHEN 'i' THEN 'ALTER SEQUENCE %s %s RESTART' ELSE 'CREATE SEQUENCE %s %s' END, label, options),
    'alter', format('ALTER SEQUENCE %s %s', label, options), 'phase', CASE d.deptype WHEN 'i' THEN 1 END,
    'drop', CASE d.deptype WHEN 'i' THEN '' END,
    'properties', ARRAY[
        json_build_object('kind', 'range', 'value', range, 'definition', '',
                          'alter', format('ALTER SEQUENCE %s %s', label, options)),
        CASE WHEN relpersistence = 'u' AND (SELECT version FROM context) >= 150000 THEN json_build_object(
            'kind', 'UNLOGGED', 'phase', 1, 'create', format('ALTER SEQUENCE %s SET UNLOGGED', label),
            'drop', format('ALTER SEQUENCE %s SET LOGGED', label)) END,
        CASE d.deptype WHEN 'a' THEN json_build_object(
            'kind', 'OWNED BY', 'value', owning_column, 'phase', 3,
            'needs', ARRAY[ARRAY[d.refclassid, d.refobjid, d.refobjsubid]::bigint[]],
            'alter', format('ALTER SEQUENCE %s OWNED BY %s', label, owning_column),
            'drop', format('ALTER SEQUENCE %s OWNED BY NONE', label)) END])
FROM relation r JOIN pg_sequence ON seqrelid = r.oid
LEFT JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = (r.classid, r.oid, r.classid) AND d.deptype IN ('a', 'i')
LEFT JOIN LATERAL (SELECT format('%s.%I', attrelid::regclass, attname) FROM pg_attribute
                   WHERE (attrelid, attnum) = (d.refobjid, d.refobjsubid)) a(owning_column) ON true,
     format('AS %s CACHE %s %sCYCLE', seqtypid::regtype, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) behavior,
     format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s', seqincrement, seqmin, seqmax, seqstart) range,
     concat(behavior, ' ', range) options
ORDER BY nspname, relname)
