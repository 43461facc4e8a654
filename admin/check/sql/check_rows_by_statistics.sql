-- For a superuser's session and an ordinary role's table $1: whether the statistics show rows in it. Otherwise no row.
-- Planning a query on such a table can run its owner's code, and check creates no restricted login.
SELECT bool_or(pg_relation_size(t.relid) > 0 AND pg_stat_get_live_tuples(t.relid) > 0) AS has_rows
FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner,
     LATERAL (SELECT c.oid::regclass UNION SELECT relid FROM pg_partition_tree(c.oid)) t(relid)
WHERE c.oid = $1::regclass AND NOT r.rolsuper AND current_setting('is_superuser')::boolean
HAVING count(*) > 0
