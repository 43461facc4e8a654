-- It needs nothing of schema "millrace", and so takes the primary key for the key.
SELECT json_build_object(
           'name', ARRAY[n.nspname, c.relname],
           'partitioned', c.relkind = 'p',
           'full', c.relreplident = 'f',
           'ancestors', ARRAY(SELECT ARRAY[pn.nspname, p.relname]
                              FROM pg_partition_ancestors(c.oid) WITH ORDINALITY a(relid, depth)
                              JOIN pg_class p ON p.oid = a.relid AND p.oid <> c.oid
                              JOIN pg_namespace pn ON pn.oid = p.relnamespace
                              ORDER BY a.depth DESC),
           'columns', ARRAY(SELECT CASE WHEN NOT attisdropped AND attgenerated = '' THEN attname END
                            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
           'key', ARRAY(SELECT attname FROM pg_constraint k
                        JOIN pg_attribute ON attrelid = c.oid AND attnum = ANY (k.conkey)
                        WHERE k.conrelid = c.oid AND k.contype = 'p' ORDER BY attnum)) AS outline
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384
  AND n.nspname NOT IN ('millrace', 'information_schema')
ORDER BY n.nspname, c.relname
