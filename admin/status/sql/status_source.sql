SELECT coalesce(c.slot_ready, false) AS is_set_up, r.is_alive, r.report, r.process,
       (SELECT count(*) FROM millrace.capture_process_report
        WHERE capture_name = $1 AND is_alive AND report ->> 'state' = 'standby') AS standbys,
       CASE WHEN s.slot_name IS NOT NULL THEN greatest(w.lsn - s.confirmed_flush_lsn, 0) END AS lag_bytes,
       w.lsn - s.restart_lsn AS retained_bytes,
       CASE WHEN c.method <> 'wal' THEN NULL
            WHEN s.slot_name IS NULL THEN format('replication slot "%s" is gone', c.slot)
            WHEN s.wal_status = 'lost' THEN format('replication slot "%s" has lost its WAL', c.slot) END AS slot_problem,
       t.tables_copied, t.tables_remaining,
       c.method <> 'wal' OR NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname LIKE '!millrace%') AS lacks_event_triggers
FROM (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END AS lsn) w
LEFT JOIN millrace.capture c ON c.name = $1
LEFT JOIN pg_replication_slots s ON s.slot_name = c.slot AND c.method = 'wal'
LEFT JOIN (SELECT is_alive, report, process FROM millrace.capture_process_report WHERE capture_name = $1
           ORDER BY is_alive DESC, report ->> 'state' IN ('streaming', 'copying') DESC,
                    report ->> 'state' = 'standby', reported_at DESC LIMIT 1) r ON true
CROSS JOIN (SELECT count(*) FILTER (WHERE state = 'copied') AS tables_copied,
                   count(*) FILTER (WHERE state IN ('new', 'sent')) AS tables_remaining
            FROM millrace.capture_table JOIN pg_class ON oid = relid WHERE capture = $1) t
