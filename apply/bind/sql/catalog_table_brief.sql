-- As catalog_table.sql, with only what it takes to show a parked LCR and to look its row up. Like the queries for the
-- rest of a table's definition, it calls none of our routines, because "errors show" leaves an older schema as it is.
SELECT c.oid, c.relkind, '' AS version, false AS fires, false AS has_rules, NULL AS is_applied_sql,
       NULL AS version_check, 0 AS stamp, a.state AS copy_state, a.superseded_upto, false AS stages_lcrs, NULL AS writers
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY t(schema_, table_, place)
LEFT JOIN pg_namespace n ON n.nspname = t.schema_
LEFT JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, t.table_)
LEFT JOIN millrace.apply_table a ON (a.apply, a.schema_name, a.table_name) = ($3, t.schema_, t.table_)
WHERE $4::boolean IS NOT NULL  -- Every parameter needs a type.
ORDER BY t.place
