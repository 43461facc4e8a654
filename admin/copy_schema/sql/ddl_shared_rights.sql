-- After ddl_privileged_schemas.sql: how to lend the login the rights that any of the statements may need. $1 says
-- for each of the source's schemas whether it may be lent.
lacked(what) AS (
    SELECT format('USAGE ON SCHEMA %I', nspname) FROM pg_namespace
    WHERE nspname !~ '^pg_' AND NOT has_schema_privilege(millrace.login_name(), oid, 'USAGE')
      AND coalesce(($1::jsonb ->> nspname)::boolean, oid NOT IN (TABLE privileged_schemas))
    UNION ALL
    SELECT format('CREATE ON TABLESPACE %I', spcname) FROM pg_tablespace
    WHERE spcname <> 'pg_global' AND NOT has_tablespace_privilege(millrace.login_name(), oid, 'CREATE')
      AND oid <> (SELECT dattablespace FROM pg_database WHERE datname = current_database())
)
SELECT string_agg(format('SELECT millrace.grant_for_login(%L);', what), '') AS to_lend,
       string_agg(format('SELECT millrace.grant_for_login(%L, true);', what), '') AS to_take_back
FROM lacked
