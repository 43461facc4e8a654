-- Whether this session holds half as many locks as the server has room for.
SELECT count(*) > current_setting('max_locks_per_transaction')::int * current_setting('max_connections')::int / 2
FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid()
