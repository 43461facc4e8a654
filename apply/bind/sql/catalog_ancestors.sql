-- The partitioned tables above table $1.$2, if it is a partition.
SELECT n.schema_ AS nspname, n.table_ AS relname
FROM millrace.table_oid($1, $2) t, pg_partition_ancestors(t) a, millrace.name_of_table(a.relid) n
WHERE a.relid <> t
