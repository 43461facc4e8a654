-- The size of each of the tables $1 at its last VACUUM or ANALYZE. Unlike pg_table_size(), this takes no lock.
SELECT c.relpages::bigint * current_setting('block_size')::integer AS bytes
FROM unnest($1::text[]) WITH ORDINALITY t(label, n) CROSS JOIN parse_ident(label) name
LEFT JOIN pg_namespace s ON s.nspname = name[1]::name
LEFT JOIN pg_class c ON (c.relnamespace, c.relname) = (s.oid, name[2]::name)
ORDER BY n
