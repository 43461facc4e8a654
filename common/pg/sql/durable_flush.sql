-- Commits a WAL record under the configured synchronous_commit, which setting NULL restores, or at least to the disk.
-- A backend that waits for a standby outlives its client, so the lock keeps those of purpose $1 from piling up.
SELECT pg_catalog.pg_logical_emit_message(true, 'millrace.flush', ''),
       CASE pg_catalog.set_config('synchronous_commit', NULL, true)
           WHEN 'off' THEN pg_catalog.set_config('synchronous_commit', 'local', true) END
WHERE pg_catalog.pg_try_advisory_xact_lock(pg_catalog.hashtextextended('millrace flush ' || $1, 0))
