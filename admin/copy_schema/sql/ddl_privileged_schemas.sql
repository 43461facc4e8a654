-- After check_powerful_roles.sql: the schemas with a routine that anyone who can name it may call, and that has more
-- rights than its caller. Extensions guard their own.
privileged_schemas AS (
    SELECT p.pronamespace AS oid
    FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE p.oid >= 16384 AND (p.prosecdef OR NOT l.lanpltrusted)
      AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
      AND p.proowner IN (TABLE powerful) AND has_function_privilege('public', p.oid, 'EXECUTE')
      AND NOT EXISTS (SELECT FROM pg_depend d
                      WHERE (d.classid, d.objid, d.deptype) = ('pg_proc'::regclass, p.oid, 'e'))
),
