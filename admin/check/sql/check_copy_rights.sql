-- After check_powerful_roles.sql: the rights that copy-schema lacks for creating the objects in $1.
me AS (
    SELECT quote_ident(current_user) AS name,
           CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END AS to_become
), missing AS (
    SELECT m.*, r.oid AS owner_oid, n.oid AS schema_oid, r.oid IN (TABLE powerful) AS is_powerful
    FROM ROWS FROM (json_to_recordset($1) AS (title text, kind text, label text, schema text, owner text, version text, "create" text))
        WITH ORDINALITY m
    LEFT JOIN pg_roles r ON r.oid = to_regrole(owner) LEFT JOIN pg_namespace n ON n.nspname = m.schema
), extension AS (
    -- Its script needs a superuser unless it is marked as trusted. A managed service may allow more.
    SELECT m.*, v.name AS available, v.requires,
           v.superuser AND NOT v.trusted AND NOT current_setting('is_superuser')::boolean AS needs_superuser
    FROM missing m
    LEFT JOIN pg_available_extension_versions v ON (quote_ident(v.name), quote_literal(v.version)) = (label, m.version)
    WHERE kind = 'extension'
), lacked AS (
    SELECT * FROM me, missing
    WHERE owner IS NOT NULL AND NOT current_setting('is_superuser')::boolean
      AND (pg_has_role(owner_oid, to_become) AND pg_has_role(owner_oid, 'USAGE')) IS NOT TRUE
)
SELECT * FROM (
    SELECT 'error', format('copy-schema may not give %s to its owner %s', min(title), owner), '', format('GRANT %s TO %s;', owner, name)
    FROM lacked WHERE is_powerful IS NOT TRUE AND owner <> 'pg_database_owner' GROUP BY owner, name
    UNION ALL
    SELECT 'advice', format('copy-schema may not give %s to its owner %s, who is or can become a superuser', min(title), owner),
           'Give such objects to an ordinary role on the source, or have an administrator run what "millrace verify --print-sql" prints.', ''
    FROM lacked WHERE is_powerful GROUP BY owner
    UNION ALL
    SELECT 'error', format('copy-schema may not create %s', min(title)), '', format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), name)
    FROM me, missing WHERE kind IN ('schema', 'extension') AND NOT has_database_privilege(current_database(), 'CREATE') GROUP BY name
    UNION ALL
    -- An object's new owner needs CREATE for a moment too.
    SELECT 'error', format('copy-schema may not create %s', min(title)), '',
           format('GRANT USAGE, CREATE ON SCHEMA %I TO %s WITH GRANT OPTION;', schema, name)
    FROM me, missing
    WHERE NOT has_schema_privilege(schema_oid, 'CREATE')
       OR NOT has_schema_privilege(schema_oid, 'CREATE WITH GRANT OPTION') AND NOT has_schema_privilege(owner_oid, schema_oid, 'CREATE')
    GROUP BY schema, name
    UNION ALL
   (SELECT CASE WHEN available IS NULL OR NOT $2 THEN 'error' ELSE 'advice' END,
           CASE WHEN available IS NULL THEN format('the server has no version %s of %s', version, title)
                WHEN needs_superuser THEN format('copy-schema may not create %s', title)
                ELSE format('another extension needs %s first', title) END,
           CASE WHEN available IS NULL THEN 'Install its package there, or update the extension on the source.' ELSE '' END,
           CASE WHEN available IS NULL THEN '' ELSE concat(
               CASE WHEN schema_oid IS NULL THEN format('CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %s; ', e.schema, coalesce(
                   (SELECT owner FROM missing WHERE (kind, schema) = ('schema', e.schema)), me.name)) END,
               "create", ';') END
    FROM me, extension e
    WHERE available IS NULL OR needs_superuser
       OR available IN (SELECT unnest(requires) FROM extension) AND EXISTS (SELECT FROM extension WHERE needs_superuser)
    ORDER BY ordinality)
    UNION ALL
    SELECT 'advice', format('only a superuser may create %s', title),
           'After copy-schema, have an administrator run what "millrace verify --print-sql" prints.', ''
    FROM missing
    WHERE NOT $2 AND (kind IN ('event trigger', 'foreign data wrapper', 'language', 'access method', 'operator class', 'operator family')
                      OR kind = 'function' AND "create" ~ '\n LANGUAGE (c|internal)\n')
) f(level, message, hint, sql)
