-- How many more connections this role may open to this database, by the tightest of three limits: the server's, the
-- role's and the database's. A superuser is subject to the first only.
SELECT least(
    current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0) - used.on_server,
    CASE WHEN NOT r.rolsuper THEN nullif(r.rolconnlimit, -1) - used.by_role END,
    CASE WHEN NOT r.rolsuper THEN nullif(d.datconnlimit, -1) - used.in_database END)
FROM pg_roles r, pg_database d,
     LATERAL (SELECT count(*) FILTER (WHERE a.datid IS NOT NULL) AS on_server,
                     count(*) FILTER (WHERE a.usesysid = r.oid) AS by_role,
                     count(*) FILTER (WHERE a.datid = d.oid) AS in_database
              FROM pg_stat_activity a) used
WHERE r.rolname = session_user AND d.datname = current_database()
