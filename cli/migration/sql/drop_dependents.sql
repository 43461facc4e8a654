-- Something of the user's that dropping the schema would take with it.
SELECT pg_describe_object(classid, objid, objsubid)
FROM pg_depend
WHERE deptype = 'n' AND objid >= 16384 AND classid <> 'pg_event_trigger'::regclass
  AND (refclassid, refobjid) IN (
      SELECT tableoid, oid FROM pg_class WHERE relnamespace = 'millrace'::regnamespace
      UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronamespace = 'millrace'::regnamespace
      UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = 'millrace'::regnamespace)
  AND (pg_identify_object(classid, objid, objsubid)).identity !~ '(^| on | for )millrace\.|TLOG\$|mlog\$_'
UNION ALL
-- The default search path puts the tables of a role named millrace here.
SELECT pg_describe_object(tableoid, oid, 0)
FROM pg_class
WHERE relnamespace = 'millrace'::regnamespace AND relkind IN ('r', 'p', 'm', 'f') AND relname !~ '^(stage_[0-9a-f]{16}$|mlog\$_)'
  AND relname NOT IN ('schema_version', 'identity', 'origin',
                      'capture', 'capture_reset', 'capture_pattern', 'capture_table', 'capture_sequence', 'parent_name', 'notice', 'key_birth',
                      'capture_process', 'apply_process', 'apply_setup',
                      'apply', 'apply_range', 'apply_table', 'unvalidated', 'row_note', 'error', 'error_lcr', 'conflict', 'conflict_count',
                      'snapshot', 'snapshot_log', 'snapshot_reader', 'snapshot_gap')
LIMIT 1
