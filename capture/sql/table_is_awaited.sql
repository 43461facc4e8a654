-- Whether someone waits for a lock that backend $1 holds.
SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND $1 = ANY (pg_blocking_pids(pid)))
