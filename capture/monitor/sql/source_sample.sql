SELECT pg_current_wal_flush_lsn() - '0/0' AS flushed_scn,
       (SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots
        WHERE slot_name = 'millrace_' || translate($1, '-', '_') AND database = current_database()) AS retained_bytes
WHERE NOT pg_is_in_recovery()
