-- The open transactions that have written to a table of capture $1. Autovacuum takes a weaker lock.
SELECT string_agg(DISTINCT CASE WHEN l.pid IS NULL THEN 'a prepared transaction'
                                ELSE format('backend %s (user "%s", application "%s")', l.pid, a.usename, a.application_name) END, ', ')
FROM pg_locks l
JOIN millrace.capture_table t ON t.relid = l.relation AND t.capture = $1 AND t.state <> 'excluded'
LEFT JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND (l.pid IS NULL OR a.usename IS NOT NULL)
