-- The open transactions that have written to a table of capture $1, to one of the unlogged tables $2, or to a large
-- object. Autovacuum takes a weaker lock.
SELECT string_agg(DISTINCT CASE WHEN l.pid IS NULL THEN 'a prepared transaction'
                                ELSE format('backend %s (user "%s", application "%s")', l.pid, a.usename, a.application_name) END, ', ')
FROM pg_locks l
LEFT JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND (l.pid IS NULL OR a.usename IS NOT NULL)
  AND (l.relation IN (SELECT relid FROM millrace.capture_table WHERE capture = $1 AND state <> 'excluded')
       OR l.relation IN (SELECT to_regclass(label) FROM unnest($2::text[]) label)
       -- Reading a large object takes the same lock.
       OR (l.relation = 'pg_largeobject'::regclass AND (l.pid IS NULL OR a.backend_xid IS NOT NULL))
       -- Or to a table that they have created, and that nobody else can see yet.
       OR (l.locktype = 'relation' AND NOT EXISTS (SELECT FROM pg_class WHERE oid = l.relation)))
