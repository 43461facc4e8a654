-- The start of each query for findings. It lists the roles that are, or can become, a superuser. No finding may advise
-- a membership in one of them.
WITH powerful AS (
    SELECT r.oid FROM pg_roles r
    WHERE EXISTS (
        SELECT FROM pg_roles s
        WHERE (s.rolsuper OR s.rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files')
               OR s.rolcreaterole AND current_setting('server_version_num')::int < 160000)
          AND pg_has_role(r.oid, s.oid, 'MEMBER'))
),
