-- What the source has of capture $1, whose slot and publication are named $2.
SELECT c.name IS NOT NULL AS known, c.slot_ready, c.rewound, c.rules, c.published_scn, c.published_sub,
       s.slot_name IS NOT NULL AS has_slot,
       s.database = current_database() AS slot_is_here,
       s.wal_status = 'lost' AS slot_is_lost,
       to_jsonb(s) ->> 'failover' = 'false' AS may_fail_over,  -- The column is new in PostgreSQL 17.
      
       CASE WHEN c.method = 'wal' THEN s.confirmed_flush_lsn - '0/0' WHEN c.next IS NULL THEN c.next_scn END AS confirmed_scn,
       c.method = 'snapshot_log' AS used_logs, to_regclass('millrace.apply') IS NOT NULL AS is_target,
       u.oid IS NOT NULL AS has_publication,
       u.pubinsert AND u.pubupdate AND u.pubdelete AND u.pubtruncate AND NOT u.pubviaroot AS publishes_all
FROM (SELECT) one
LEFT JOIN millrace.capture c ON c.name = $1
LEFT JOIN pg_replication_slots s ON s.slot_name = $2
LEFT JOIN pg_publication u ON u.pubname = $2
