-- Whether this session's role needs a restricted login. It reads only the catalog, so it works before anything
-- is installed. `strong_role` is a role with a superuser's rights that the session can take, if there is one.
SET LOCAL search_path = pg_catalog, pg_temp;
WITH ordinary AS MATERIALIZED (
    SELECT r.oid FROM pg_roles r
    WHERE r.rolname <> session_user
      AND NOT EXISTS (SELECT FROM pg_roles s WHERE s.rolsuper AND pg_has_role(r.oid, s.oid, 'MEMBER'))
)
SELECT me.rolsuper AS is_superuser,
       (SELECT min(quote_ident(rolname)) FROM pg_roles
        WHERE (rolsuper OR rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files'))
          AND pg_has_role(me.oid, oid, 'MEMBER')) AS strong_role,
       login, to_regrole(login) IS NOT NULL AS has_login,
       -- As millrace.has_ordinary_owner(), which apply calls in each transaction.
       EXISTS (SELECT FROM pg_shdepend s
               WHERE s.dbid = d.oid AND s.deptype = 'o'
                 AND CASE WHEN s.refobjid IN (TABLE ordinary)
                           AND s.classid NOT IN ('pg_largeobject'::regclass, 'pg_default_acl'::regclass,
                                                 'pg_user_mapping'::regclass, 'pg_publication'::regclass)
                          THEN (pg_identify_object(s.classid, s.objid, 0)).identity
                               !~ '^(millrace|pg_temp(_\d+)?)(\.|$)' END)
       -- A trigger has no owner, and its WHEN clause is code.
       OR EXISTS (SELECT FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid, aclexplode(c.relacl) a
                  WHERE NOT t.tgisinternal AND c.relnamespace IS DISTINCT FROM to_regnamespace('millrace')
                    AND a.privilege_type = 'TRIGGER' AND (a.grantee = 0 OR a.grantee IN (TABLE ordinary)))
           AS has_ordinary_code
FROM pg_roles me, pg_database d, concat('millrace_login_', d.oid) login
WHERE me.rolname = session_user AND d.datname = current_database()
