-- Lock $1 tells readers that this process lives. The server ends the session of a frozen one.
SELECT pg_advisory_lock_shared($1), set_config('idle_session_timeout', '10s', false),
       set_config('lock_timeout', '1s', false), set_config('synchronous_commit', 'off', false)
