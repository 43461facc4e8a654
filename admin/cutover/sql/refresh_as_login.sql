-- The script that refreshes materialized view $1 as the restricted login, if it is a superuser's and uses something of
-- an ordinary role's. It also gives the login what the view's query reads.
WITH RECURSIVE used(class, object) AS (
    SELECT 'pg_class'::regclass::oid, $1::text::regclass::oid
    UNION
    SELECT next.* FROM used, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend
        WHERE (classid, objid) = (class, object) AND refclassid <> 'pg_namespace'::regclass
        UNION ALL
        -- Such as a view's rule, a table's index or a domain's CHECK.
        SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (class, object) AND deptype IN ('a', 'i')) next
)
SELECT format('ALTER MATERIALIZED VIEW %1$s OWNER TO %2$I; REFRESH MATERIALIZED VIEW %1$s; ALTER MATERIALIZED VIEW %1$s OWNER TO %3$I',
              $1::text, millrace.login_name(), r.rolname),
       millrace.admit_code(pg_get_viewdef(c.oid), '{}', '{SELECT}')
FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
WHERE c.oid = $1::text::regclass AND r.rolsuper
  AND EXISTS (SELECT FROM used JOIN pg_shdepend s ON (s.classid, s.objid, s.deptype) = (class, object, 'o')
              JOIN pg_database d ON d.oid = s.dbid AND d.datname = current_database()
              JOIN pg_roles o ON o.oid = s.refobjid AND NOT o.rolsuper)
