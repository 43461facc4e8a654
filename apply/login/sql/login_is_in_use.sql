-- Whether this session is a superuser's, in a database that has a restricted login.
SELECT pg_catalog.current_setting('is_superuser')::boolean
       AND pg_catalog.to_regrole(pg_catalog.concat('millrace_login_', oid)) IS NOT NULL
FROM pg_catalog.pg_database WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database()
