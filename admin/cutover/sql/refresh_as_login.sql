-- The script that refreshes materialized view $1 as the restricted login, or nothing if its owner is no superuser.
-- It also gives the login what the view's query reads.
SELECT format('ALTER MATERIALIZED VIEW %1$s OWNER TO %2$I; REFRESH MATERIALIZED VIEW %1$s; ALTER MATERIALIZED VIEW %1$s OWNER TO %3$I',
              $1::text, millrace.login_name(), r.rolname),
       millrace.admit_code(pg_get_viewdef(c.oid), '{}', '{SELECT}')
FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
WHERE c.oid = $1::text::regclass AND r.rolsuper
