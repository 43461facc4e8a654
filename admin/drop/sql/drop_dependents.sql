-- Something of the user's that dropping the schema would take with it, or an owner that this role cannot act as.
SELECT format('its owner %s, who alone may run DROP SCHEMA millrace CASCADE', nspowner::regrole)
FROM pg_namespace WHERE nspname = 'millrace' AND NOT pg_has_role(nspowner, 'USAGE')
UNION ALL
SELECT pg_describe_object(classid, objid, objsubid)
FROM pg_depend
WHERE deptype = 'n' AND objid >= 16384 AND classid <> 'pg_event_trigger'::regclass
  AND (refclassid, refobjid) IN (
      SELECT tableoid, oid FROM pg_class WHERE relnamespace = 'millrace'::regnamespace
      UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronamespace = 'millrace'::regnamespace
      UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = 'millrace'::regnamespace)
  AND (pg_identify_object(classid, objid, objsubid)).identity !~ '(^| on | for )millrace\.|TLOG\$|mlog\$_'
UNION ALL
-- The default search path puts the tables of a role named millrace here. The catalog cannot tell those from ours, as the
-- owner is the same, so ours are listed by name. A table that is missing from the list only keeps the schema from being dropped.
SELECT pg_describe_object(tableoid, oid, 0)
FROM pg_class
WHERE relnamespace = 'millrace'::regnamespace AND relkind IN ('r', 'p', 'm', 'f') AND relname !~ '^(stage_[0-9a-f]{16}$|mlog\$_)'
  AND relname NOT IN (
      'schema_version', 'identity', 'identity_claim', 'origin', 'admitted_table',
      -- Capture's
      'capture', 'capture_pattern', 'capture_process', 'capture_reset', 'capture_sequence', 'capture_table', 'copy_gap', 'ddl_state',
      'column_history', 'key_birth', 'name_history', 'notice', 'parent_name', 'pending_ddl', 'publication_entry', 'publication_state', 'type_use',
      -- Apply's
      'advanced_sequence', 'applied_file', 'applied_xid', 'approved_ddl',
      'apply', 'apply_process', 'apply_range', 'apply_setup', 'apply_source', 'apply_table', 'awaited_copy', 'conflict',
      'conflict_count', 'copy_difference', 'cycling_sequence', 'error', 'error_lcr', 'postponed_ddl', 'row_note', 'table_writer',
      'unfollowed_sequence', 'unvalidated',
      -- The commands'
      'carried_object', 'copied_object', 'verification',
      'snapshot', 'snapshot_gap', 'snapshot_log', 'snapshot_reader')
LIMIT 1
