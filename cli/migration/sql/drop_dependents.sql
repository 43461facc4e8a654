-- Something of the user's that dropping the schema would take with it.
SELECT pg_describe_object(classid, objid, objsubid)
FROM pg_depend
WHERE deptype = 'n' AND objid >= 16384 AND classid <> 'pg_event_trigger'::regclass
  AND (refclassid, refobjid) IN (
      SELECT tableoid, oid FROM pg_class WHERE relnamespace = 'millrace'::regnamespace
      UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronamespace = 'millrace'::regnamespace
      UNION ALL SELECT tableoid, oid FROM pg_type WHERE typnamespace = 'millrace'::regnamespace)
  AND (pg_identify_object(classid, objid, objsubid)).identity !~ '(^| on | for )millrace\.|TLOG\$|mlog\$_'
LIMIT 1
