-- What removing the restricted login takes. A restored database may also have grants to the login of a database
-- that is gone. An object that the login owns is a user's, and must be neither dropped nor given to a superuser.
WITH here AS (
    SELECT oid FROM pg_database WHERE datname = current_database()
), login AS (
    SELECT r.oid, r.rolname,
           (SELECT min(o.identity) FROM pg_shdepend s, pg_identify_object(s.classid, s.objid, 0) o
            WHERE (s.dbid, s.refobjid, s.deptype) = (here.oid, r.oid, 'o')
              AND o.identity !~ '^(millrace|pg_temp(_\d+)?)\.') AS owned,
           (SELECT min(datname) FROM pg_shdepend s JOIN pg_database d ON d.oid = s.dbid
            WHERE s.refobjid = r.oid AND d.oid <> here.oid) AS other_database
    FROM pg_roles r, here
    WHERE current_setting('is_superuser')::boolean
      AND (r.rolname = 'millrace_login_' || here.oid
           OR r.rolname ~ '^millrace_login_\d+$' AND r.rolname NOT IN (SELECT 'millrace_login_' || oid FROM pg_database)
              AND EXISTS (SELECT FROM pg_shdepend WHERE (dbid, refobjid) = (here.oid, r.oid)))
)
SELECT CASE WHEN owned IS NOT NULL THEN format('keep role %s, which owns %s', rolname, owned)
            WHEN other_database IS NOT NULL
                THEN format('revoke the rights of role %s, and keep it for database %I', rolname, other_database)
            ELSE format('drop role %s and its rights', rolname) END AS what,
       CASE WHEN owned IS NOT NULL THEN ''
            ELSE concat('DROP OWNED BY ', rolname, CASE WHEN other_database IS NULL THEN '; DROP ROLE ' || rolname END)
       END AS statement
FROM login
UNION ALL
SELECT '', 'DELETE FROM ' || oid::regclass FROM pg_class
WHERE relnamespace = 'millrace'::regnamespace AND relname IN ('admitted_table', 'approved_ddl')
  AND current_setting('is_superuser')::boolean
