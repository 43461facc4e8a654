-- The partitioned tables above table $1.$2, if it is a partition.
SELECT (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) AS nspname, c.relname
FROM (SELECT oid FROM pg_class
      WHERE relname = $2::text AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::text) OFFSET 0) t,
     pg_partition_ancestors(t.oid) a,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = a.relid OFFSET 0) c
WHERE a.relid <> t.oid
