-- After check_powerful_roles.sql: the findings for capture $1, which is set up already if $2, with method $3, ddl $4
-- and replica_identity $5. $6 lists the tables.
me AS (
    SELECT quote_ident(rolname) AS name, rolsuper, rolbypassrls, $3 = 'wal' AS uses_wal,
           'millrace_' || replace($1, '-', '_') AS slot,
           -- Or it is the owner.
           EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('millrace') AND relname = 'notice'
                                          AND has_table_privilege(oid, 'INSERT')) AS is_delegate
    FROM pg_roles WHERE rolname = current_user
), listed AS (
    SELECT c.*, format('%I.%I', n.nspname, c.relname) AS label, n.nspname, t.is_captured, t.needs_old
    FROM json_to_recordset($6) t(schema text, name text, is_captured boolean, needs_old boolean)
    JOIN pg_namespace n ON n.nspname = t.schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.name
), foreign_configuration AS (
    SELECT * FROM listed WHERE oid IN (SELECT unnest(extconfig) FROM pg_extension) AND NOT pg_has_role(relowner, 'USAGE')
), captured AS (
    SELECT * FROM listed WHERE is_captured AND oid NOT IN (SELECT oid FROM foreign_configuration)
), slots AS (
    SELECT current_setting('max_replication_slots')::int AS most, count(*) FILTER (WHERE NOT temporary) + CASE WHEN $2 THEN 1 ELSE 2 END AS needed
    FROM pg_replication_slots
)
SELECT * FROM (
    SELECT 'error', 'it is a standby, and capture needs the primary', 'Correct "source" in the configuration.', '' WHERE pg_is_in_recovery()
    UNION ALL
    SELECT 'error', format('wal_level is %s, not logical', current_setting('wal_level')),
           'Restart the server after this. capture.method: snapshot_log does without.', 'ALTER SYSTEM SET wal_level = logical;'
    FROM me WHERE uses_wal AND current_setting('wal_level') <> 'logical'
    UNION ALL
    SELECT 'error', 'too few replication slots are free: capture keeps one, and takes another while a copy starts',
           'Restart the server after this.', format('ALTER SYSTEM SET max_replication_slots = %s;', needed)
    FROM me, slots WHERE uses_wal AND most < needed
    UNION ALL
    SELECT 'error', 'too few walsenders are free: capture keeps one, and takes another while a copy starts',
           'Restart the server after this.', format('ALTER SYSTEM SET max_wal_senders = %s;', needed)
    FROM me, (SELECT count(*) + 2 FROM pg_stat_replication WHERE application_name <> 'millrace' AND application_name <> 'millrace capture ' || $1) w(needed)
    WHERE uses_wal AND current_setting('max_wal_senders')::int < needed
    UNION ALL
    -- One each for the lease, the stream's lookups, maintenance, monitoring and a copy. Then two
    -- walsenders, or one that reads the snapshot logs.
    SELECT 'error', format('capture needs %s connections, more than the server, the database or the role allows', needed),
           'Raise the limit.', ''
    FROM (SELECT CASE WHEN uses_wal THEN 7 ELSE 6 END FROM me) c(needed)
    WHERE needed > (
        \ir ../../../common/pg/sql/include/connection_limit.sql
    )
    UNION ALL
    SELECT 'error', format('replication slot %s exists, and is not this capture''s', slot), 'Choose another name in the configuration.', ''
    FROM me JOIN pg_replication_slots ON slot_name = slot WHERE uses_wal AND (NOT $2 OR database <> current_database())
    UNION ALL
    SELECT 'error', format('replication slot %s is gone or lost', slot), 'Only starting over fixes this; "millrace capture" says how.', ''
    FROM me LEFT JOIN pg_replication_slots ON slot_name = slot WHERE uses_wal AND $2 AND coalesce(wal_status, 'lost') = 'lost'
    UNION ALL
    SELECT 'error', 'an apply writes to this database, and snapshot logs cannot tell its changes from others', 'Use capture.method: wal.', ''
    FROM me WHERE NOT uses_wal AND EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('millrace') AND relname = 'apply')
    UNION ALL
    SELECT 'error', 'the role may not create a schema or a publication', '', format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), name)
    FROM me WHERE NOT $2 AND NOT is_delegate AND NOT has_database_privilege(current_database(), 'CREATE')
    UNION ALL
    SELECT 'error', format('role %s owns schema millrace', nspowner::regrole),
           CASE WHEN nspowner IN (TABLE powerful)
                THEN 'That role is or can become a superuser, so do not grant it. Connect as it, as the other pipelines of this database do.' ELSE '' END,
           CASE WHEN nspowner IN (TABLE powerful) THEN '' ELSE format('GRANT %s TO %s;', nspowner::regrole, name) END
    FROM me, pg_namespace WHERE nspname = 'millrace' AND NOT pg_has_role(nspowner, 'USAGE') AND NOT is_delegate
    UNION ALL
    SELECT 'error', format('the role must own %s, and %s more of that owner''s', min(label), count(*) - 1),
           CASE WHEN relowner IN (TABLE powerful)
                THEN format('%s is or can become a superuser, so do not grant it. Give the tables to an ordinary role.', relowner::regrole)
                ELSE 'Or give the tables to a role of their own.' END,
           CASE WHEN relowner IN (TABLE powerful) THEN '' ELSE format('GRANT %s TO %s;', relowner::regrole, name) END
    FROM me, captured WHERE NOT pg_has_role(relowner, 'USAGE') GROUP BY relowner, name
    UNION ALL
    SELECT DISTINCT 'error', format('the role lacks %s on schema %I', needed, nspname), '', format('GRANT %s ON SCHEMA %I TO %s;', needed, nspname, name)
    FROM me, captured, unnest(CASE WHEN uses_wal THEN '{USAGE}' ELSE '{USAGE,CREATE}' END::text[]) needed
    WHERE NOT has_schema_privilege(relnamespace, needed)
    UNION ALL
    SELECT 'error', format('row security would hide rows of %s from the copy', min(label)), '', format('ALTER ROLE %s BYPASSRLS;', name)
    FROM me, captured WHERE relrowsecurity AND relforcerowsecurity AND NOT rolsuper AND NOT rolbypassrls GROUP BY name
    UNION ALL
    SELECT CASE $5 WHEN 'keep' THEN 'error' ELSE 'advice' END,
           format('table %s %s, and so needs REPLICA IDENTITY FULL', label, CASE WHEN needs_old THEN 'has a rule that looks at old values' ELSE 'has no usable key' END),
           CASE WHEN $5 <> 'keep' THEN 'Capture will set that; its updates then write more WAL.' ELSE '' END,
           format('ALTER TABLE %s REPLICA IDENTITY FULL;', label)
    FROM me, captured c
    WHERE uses_wal AND relreplident <> 'f' AND (needs_old OR NOT EXISTS (
        \ir ../../../common/pg/sql/include/table_key.sql
    ))
    UNION ALL
    SELECT 'left_out', 'DDL, with capture.method: snapshot_log', '', '' FROM me WHERE NOT uses_wal AND $4
    UNION ALL
    SELECT 'advice', 'nothing bounds the WAL that the slot holds while the pipeline is down',
           'Past such a bound the slot is lost, and the pipeline must start over.', 'ALTER SYSTEM SET max_slot_wal_keep_size = ''100GB'';'
    FROM me WHERE uses_wal AND current_setting('max_slot_wal_keep_size') = '-1'
    UNION ALL
    SELECT 'advice', 'the encoding is SQL_ASCII, so a value that is not UTF-8 will stop capture', '', ''
    WHERE current_setting('server_encoding') = 'SQL_ASCII'
    UNION ALL
    SELECT 'left_out', format(CASE relkind WHEN 'm' THEN 'until cutover, the contents of materialized view %s'
                                           WHEN 'f' THEN 'the rows of foreign table %s'
                                           WHEN 'S' THEN 'sequence %s, which the role may not read'
                                           ELSE 'until cutover, the rows of unlogged table %s' END, c.oid::regclass), '',
           CASE relkind WHEN 'r' THEN format('ALTER TABLE %s SET LOGGED;', c.oid::regclass)
                        WHEN 'S' THEN format('GRANT SELECT ON SEQUENCE %s TO %s;', c.oid::regclass, name) ELSE '' END
    FROM me, pg_class c
    WHERE relnamespace IS DISTINCT FROM to_regnamespace('millrace') AND relpersistence <> 't'
      AND (relkind IN ('m', 'f') OR (relkind = 'r' AND relpersistence = 'u') OR (relkind = 'S' AND NOT has_table_privilege(c.oid, 'SELECT')))
    UNION ALL
    SELECT 'advice', format('cutover may not read %s of the large objects of role %s', count(*), lomowner::regrole),
           CASE WHEN lomowner IN (TABLE powerful) THEN 'That role is or can become a superuser. Give them to an ordinary role.'
                ELSE 'On the target, the role must be a member of their owner too.' END,
           CASE WHEN lomowner IN (TABLE powerful) THEN '' ELSE format('GRANT %s TO %s;', lomowner::regrole, name) END
    FROM me, pg_largeobject_metadata
    WHERE NOT pg_has_role(lomowner, 'USAGE') AND NOT current_setting('lo_compat_privileges')::boolean
      AND NOT EXISTS (SELECT FROM aclexplode(lomacl) WHERE privilege_type = 'SELECT' AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))
    GROUP BY lomowner, name
    UNION ALL
    SELECT 'left_out', format('the rows of %s, an extension''s table that the role does not own', label), '', '' FROM foreign_configuration
    UNION ALL
    SELECT 'left_out', format('until cutover, large objects (%s)', count(*)), '', '' FROM pg_largeobject_metadata HAVING count(*) > 0
    UNION ALL
    SELECT 'left_out', format('by the capture rules: %s', string_agg(label, ', ' ORDER BY label)), '', '' FROM listed WHERE NOT is_captured HAVING count(*) > 0
) f(level, message, hint, sql)
ORDER BY level <> 'error', level
