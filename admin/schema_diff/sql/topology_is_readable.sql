-- Whether topology.sql can run.
SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AND has_function_privilege(p.oid, 'EXECUTE')
FROM pg_namespace n
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'apply'
JOIN pg_proc p ON p.pronamespace = n.oid AND p.proname = 'is_in_cycle'
WHERE n.nspname = 'millrace'
