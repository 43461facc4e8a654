-- The sequences that hold an extension's configuration, as pg_dump would carry them.
SELECT e.oid AS extension, n.nspname AS schema_name, c.relname AS name
FROM pg_extension e JOIN pg_class c ON c.oid = ANY (extconfig) AND c.relkind = 'S' JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY 2, 3
