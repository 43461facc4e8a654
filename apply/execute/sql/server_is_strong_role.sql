-- Whether role $1 leads to a superuser's rights, or to the owner of the functions that capture's event triggers run.
SELECT true FROM pg_catalog.pg_roles u, pg_catalog.pg_roles r
WHERE u.rolname = $1 AND pg_catalog.pg_has_role(u.oid, r.oid, 'MEMBER')
  AND (r.rolsuper OR r.rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files')
       OR r.oid IN (SELECT evtowner FROM pg_catalog.pg_event_trigger))
LIMIT 1
