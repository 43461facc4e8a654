-- How many more connections this role may surely open here.
SELECT least(current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
                 - (SELECT count(*) FROM pg_stat_activity WHERE datid IS NOT NULL),
             least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1))
                 - (SELECT count(*) FROM pg_stat_activity WHERE datid = d.oid OR usesysid = r.oid))
FROM pg_roles r, pg_database d
WHERE rolname = session_user AND datname = current_database()
