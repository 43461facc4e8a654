-- Ends the other sessions that hold advisory lock $1, and says whether there were any.
-- A session that ends by itself meanwhile is not worth a warning.
SELECT count(pg_terminate_backend(l.pid)) > 0
FROM set_config('client_min_messages', 'error', true), pg_locks l
WHERE l.locktype = 'advisory'
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND (l.classid::bigint << 32 | l.objid::bigint) = $1::bigint
  AND l.objsubid = 1
  AND l.pid <> pg_backend_pid()
