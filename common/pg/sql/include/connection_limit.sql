-- How many connections this role may have to this database, by the tightest of three limits: the
-- server's, the role's and the database's. A superuser is subject to the first only.
SELECT CASE WHEN rolsuper THEN current_setting('max_connections')::int
            ELSE least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1),
                       current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int) END
FROM pg_roles, pg_database
WHERE rolname = current_user AND datname = current_database()
