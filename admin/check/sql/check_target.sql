-- After check_powerful_roles.sql: the findings for an apply that fills the tables in $1 as user $2, if any, with $4
-- connections. $3 says whether it may act as a replica, and $5 whether DDL is captured.
me AS (
    SELECT quote_ident(current_user) AS name, quote_ident(coalesce(nullif($2, ''), current_user)) AS writer,
           (SELECT oid FROM pg_roles WHERE rolname = coalesce(nullif($2, ''), current_user)) AS writer_oid,
           current_setting('server_version_num')::int < 150000 AS is_14
), wanted AS (
    SELECT t.*, format('%I.%I', t.schema, t.name) AS label, n.oid AS schema_oid, c.oid, c.relowner, c.relrowsecurity, c.relforcerowsecurity
    FROM json_to_recordset($1) t(schema text, name text, columns json, generated text[], lcrs_have_key boolean, primary_key_is_deferrable boolean)
    LEFT JOIN pg_namespace n ON n.nspname = t.schema
    LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.name AND c.relkind IN ('r', 'p')
), columns AS (
    SELECT w.oid, w.label, w.lcrs_have_key, w.primary_key_is_deferrable, k.*, a.attnum, format_type(a.atttypid, a.atttypmod) AS found
    FROM wanted w CROSS JOIN LATERAL ROWS FROM (json_to_recordset(w.columns) AS (name text, type text, in_key boolean, in_primary_key boolean))
         WITH ORDINALITY k(name, type, in_key, in_primary_key, n)
    LEFT JOIN pg_attribute a ON a.attrelid = w.oid AND a.attname = k.name AND a.attnum > 0
)
SELECT * FROM (
    SELECT 'error', 'it is read-only', 'Correct "target" in the configuration.', '' WHERE pg_is_in_recovery()
    UNION ALL
    SELECT 'error', 'the role may not turn the target''s triggers off',
           CASE WHEN is_14 THEN 'On PostgreSQL 14 only a superuser may, so connect as one.' ELSE '' END,
           CASE WHEN is_14 THEN '' ELSE format('GRANT SET ON PARAMETER session_replication_role TO %s;', name) END
    FROM me WHERE NOT $3
    UNION ALL
    SELECT 'error', 'the role may not create schema millrace', '', format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), name)
    FROM me WHERE to_regnamespace('millrace') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
    UNION ALL
    SELECT 'error', format('role %s owns schema millrace', nspowner::regrole),
           CASE WHEN nspowner IN (TABLE powerful)
                THEN 'That role is or can become a superuser, so do not grant it. Connect as it, as the other pipelines of this database do.' ELSE '' END,
           CASE WHEN nspowner IN (TABLE powerful) THEN '' ELSE format('GRANT %s TO %s;', nspowner::regrole, name) END
    FROM me, pg_namespace WHERE nspname = 'millrace' AND NOT pg_has_role(nspowner, 'USAGE')
    UNION ALL
    SELECT 'error', format('the role is no member of apply.user %s', writer),
           CASE WHEN writer_oid IN (TABLE powerful) THEN 'That role is or can become a superuser. Choose another.' ELSE '' END,
           CASE WHEN writer_oid IN (TABLE powerful) THEN '' ELSE
               concat(CASE WHEN writer_oid IS NULL THEN format('CREATE ROLE %s; ', writer) END, format('GRANT %s TO %s;', writer, name)) END
    FROM me WHERE pg_has_role(writer_oid, 'MEMBER') IS NOT TRUE
    UNION ALL
    -- From 16 on, whoever creates a role is a member of it without that right.
    SELECT 'error', format('the role may not SET ROLE to apply.user %s', writer), '',
           CASE WHEN writer_oid IN (TABLE powerful) THEN '' ELSE format('GRANT %s TO %s WITH SET TRUE;', writer, name) END
    FROM me WHERE pg_has_role(writer_oid, 'MEMBER')
      AND NOT pg_has_role(writer_oid, CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END)
    UNION ALL
    SELECT 'error', format('apply needs %s connections, more than the server, the database or the role allows', $4::int), 'Lower apply.parallelism, or raise the limit.', ''
    WHERE $4::int > (
        \ir ../../../common/pg/sql/include/connection_limit.sql
    )
    UNION ALL
    SELECT 'missing_table', format('table %s does not exist', label), '"millrace copy-schema" makes it with all its indexes, and is better than this:',
           concat(CASE WHEN schema_oid IS NULL THEN format('CREATE SCHEMA IF NOT EXISTS %I; ', schema) END, 'CREATE TABLE ', label, ' (', k.list, ');')
    FROM wanted JOIN (SELECT label, concat(string_agg(format('%I %s', name, coalesce(type, 'text')), ', ' ORDER BY n),
                                           ', PRIMARY KEY (' || string_agg(quote_ident(name), ', ' ORDER BY n) FILTER (WHERE in_primary_key) || ')'
                                               || CASE WHEN bool_or(primary_key_is_deferrable) THEN ' DEFERRABLE' ELSE '' END,
                                           CASE WHEN bool_or(in_key <> in_primary_key)
                                                THEN ', UNIQUE (' || string_agg(quote_ident(name), ', ' ORDER BY n) FILTER (WHERE in_key) || ')' END) AS list
                      FROM columns GROUP BY label
                      UNION ALL SELECT label, '' FROM wanted WHERE json_array_length(columns) = 0) k USING (label)
    WHERE oid IS NULL
    UNION ALL
    SELECT 'error', format('table %s lacks column %I', label, name), '', format('ALTER TABLE %s ADD COLUMN %I %s;', label, name, coalesce(type, 'text'))
    FROM columns WHERE oid IS NOT NULL AND attnum IS NULL
    UNION ALL
    SELECT 'error', format('column %I of table %s is NOT NULL, and nothing fills it', attname, label), 'Or give it a default.',
           format('ALTER TABLE %s ALTER %I DROP NOT NULL;', label, attname)
    FROM wanted w JOIN pg_attribute ON attrelid = w.oid AND attnum > 0
    WHERE attnotnull AND NOT atthasdef AND attidentity = '' AND (w.oid, attnum) NOT IN (SELECT oid, attnum FROM columns WHERE attnum IS NOT NULL)
    UNION ALL
    SELECT DISTINCT 'error', format('%s may not use schema %I', writer, schema), '', format('GRANT USAGE ON SCHEMA %I TO %s;', schema, writer)
    FROM me, wanted WHERE NOT has_schema_privilege(writer_oid, schema_oid, 'USAGE')
    UNION ALL
    SELECT 'error', format('%s may not write to table %s', writer, label), '', format('GRANT %s ON %s TO %s;', string_agg(needed, ', '), label, writer)
    FROM me, wanted, unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) needed
    WHERE NOT has_table_privilege(writer_oid, oid, needed) GROUP BY label, writer
    UNION ALL
    SELECT 'error', format('row security would hide rows of %s from apply', min(label)), '', format('ALTER ROLE %s BYPASSRLS;', writer)
    FROM me JOIN pg_roles r ON r.oid = writer_oid, wanted
    WHERE relrowsecurity AND NOT rolsuper AND NOT rolbypassrls AND (relforcerowsecurity OR NOT pg_has_role(writer_oid, relowner, 'USAGE'))
    GROUP BY writer
    UNION ALL
    SELECT 'advice', format('column %I of table %s is %s here, and %s on the source', name, label, found, type),
           'A value that does not fit is parked.', format('ALTER TABLE %s ALTER %I TYPE %s;', label, name, type)
    FROM columns WHERE found <> type
    UNION ALL
    SELECT 'advice', format('column %I of table %s is generated on the source only, so nothing fills it', attname, label), 'Make it a generated column here too.', ''
    FROM wanted w JOIN pg_attribute ON attrelid = w.oid AND attname = ANY (generated) AND attgenerated = ''
    UNION ALL
    SELECT 'advice', format('table %s has no index for its key, so each update reads all of it', label), '',
           -- Under a deferrable key, two rows can have the same value in the middle of a transaction.
           format('CREATE %sINDEX ON %s (%s);', CASE WHEN bool_and(lcrs_have_key OR NOT primary_key_is_deferrable) THEN 'UNIQUE ' END,
                  label, string_agg(quote_ident(name), ', ' ORDER BY n))
    FROM columns WHERE in_key AND attnum IS NOT NULL GROUP BY oid, label
    HAVING NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisvalid AND indkey[0] = ANY (array_agg(attnum)))
    UNION ALL
    SELECT 'advice', format('trigger %I on table %s fires for replicated rows too', tgname, label), '', format('ALTER TABLE %s ENABLE TRIGGER %I;', label, tgname)
    FROM wanted w JOIN pg_trigger ON tgrelid = w.oid AND tgenabled IN ('A', 'R') AND tgname NOT LIKE 'TLOG$%'
    UNION ALL
    SELECT 'advice', format('%s does not own table %s, so DDL on it will be parked', writer, min(label)),
           CASE WHEN relowner IN (TABLE powerful)
                THEN format('%s is or can become a superuser, so do not grant it. Give the tables to an ordinary role.', relowner::regrole)
                ELSE '' END,
           CASE WHEN relowner IN (TABLE powerful) THEN '' ELSE format('GRANT %s TO %s;', relowner::regrole, writer) END
    FROM me, wanted WHERE $5 AND NOT pg_has_role(writer_oid, relowner, 'USAGE') GROUP BY relowner, writer
    UNION ALL
    SELECT 'advice', format('%s may not set sequence %s, so it will not be kept up', writer, c.oid::regclass), '',
           format('GRANT SELECT, UPDATE ON SEQUENCE %s TO %s;', c.oid::regclass, writer)
    FROM me, pg_class c
    WHERE relkind = 'S' AND relpersistence = 'p' AND relnamespace IN (SELECT schema_oid FROM wanted)
      AND NOT (has_table_privilege(writer_oid, c.oid, 'UPDATE') AND has_table_privilege(writer_oid, c.oid, 'SELECT'))
) f(level, message, hint, sql)
ORDER BY level = 'advice'
