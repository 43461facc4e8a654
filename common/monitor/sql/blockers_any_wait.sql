-- Whether any backend may have waited for $1 ms. Unlike pg_locks, this takes no lock manager's lock.
SELECT true FROM pg_stat_activity
WHERE datname = current_database() AND (wait_event_type = 'Lock' OR wait_event = 'SyncRep')
  AND (state_change <= now() - $1::int * interval '1 ms') IS NOT FALSE
LIMIT 1
