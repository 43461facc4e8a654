-- The database, roles, schemas and extensions, and the privileges that belong to those; see entries_scope.sql.
SELECT d.tableoid, d.oid, 0, datdba, datacl, acldefault('d', datdba), json_build_object(
    'kind', 'database', 'label', database, 'identity', '',
    -- Any superuser will do for another, and a managed service has its own.
    'ignores_owner', (SELECT rolsuper FROM pg_roles WHERE oid = datdba),
    'properties', ARRAY[
        json_build_object('kind', 'encoding', 'value', pg_encoding_to_char(encoding), 'hint', how),
        json_build_object('kind', 'collation', 'value', collation_, 'hint', how)] || ARRAY(
        SELECT json_build_object(
            'kind', 'setting', 'identity', concat(quote_literal(lower(name)), ' ', nullif(setrole, 0)::regrole),
            'title', concat('setting ', name, ' of ', 'role ' || nullif(setrole, 0)::regrole || ' in ', 'database ', database),
            'value', quote_literal(value), 'role', nullif(setrole, 0)::regrole, 'roles', ARRAY[setrole::bigint],
            'only_if_expected', true, 'phase', 3,
            -- Nobody could log in if the target lacked the library.
            'is_manual', name ~ '_preload_libraries$',
            'alter', format('%s SET %I = %s', head, name, CASE
                -- These lists are stored as SQL.
                WHEN name ~ '^(search_path|temp_tablespaces|\w+_preload_libraries)$' AND value NOT IN ('""', '') THEN value
                WHEN value = '""' THEN '''''' ELSE quote_literal(value) END),
            'drop', format('%s RESET %I', head, name))
        FROM pg_db_role_setting, unnest(setconfig) item, split_part(item, '=', 1) name, substr(item, length(name) + 2) value,
             concat('ALTER ', 'ROLE ' || nullif(setrole, 0)::regrole || ' IN ', 'DATABASE ', database) head
        -- That one is how writes are stopped for a cutover.
        WHERE setdatabase = d.oid AND name <> 'default_transaction_read_only'
        ORDER BY setrole::regrole::text, name))
FROM context, pg_database d,
     -- The columns for locale providers vary with the version.
     LATERAL (SELECT coalesce(j ->> 'datlocprovider', 'c'), coalesce(j ->> 'datlocale', j ->> 'daticulocale'), j ->> 'daticurules'
              FROM to_jsonb(d) j) p(provider, locale, rules),
     LATERAL (SELECT array_agg(regexp_replace(regexp_replace(name, '(?i)\.utf-?8$', '.UTF-8'), '^POSIX$', 'C') ORDER BY n)
              FROM unnest(ARRAY[datcollate, datctype]::text[]) WITH ORDINALITY u(name, n)) l(libc),
     concat(CASE provider WHEN 'c' THEN format('LC_COLLATE %L LC_CTYPE %L', libc[1], libc[2])
                          WHEN 'i' THEN format('LOCALE_PROVIDER icu ICU_LOCALE %L', locale)
                          ELSE format('LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', locale) END,
            ' ICU_RULES ' || quote_literal(rules)) collation_,
     format('Only a new database can have another: CREATE DATABASE ... TEMPLATE template0 ENCODING %L %s',
            pg_encoding_to_char(encoding), collation_) how
WHERE datname = current_database()

UNION ALL
SELECT 'pg_authid'::regclass, oid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'role', 'label', oid::regrole, 'is_manual', true,
    'create', format('CREATE ROLE %s', oid::regrole),
    'hint', CASE WHEN rolcanlogin THEN 'It can log in on the source. Give it LOGIN, a password and its memberships.' END)
FROM pg_roles

UNION ALL
SELECT n.tableoid, n.oid, 0, nspowner, nspacl, acldefault('n', nspowner), json_build_object(
    'kind', 'schema', 'label', n.oid::regnamespace, 'schema', n.nspname,
    'create', format('CREATE SCHEMA %s', n.oid::regnamespace),
    -- As initdb leaves it before 15. Later it belongs to pg_database_owner.
    'ignores_owner', n.nspname = 'public' AND nspowner = 10 AND (SELECT version FROM context) < 150000)
FROM pg_namespace n JOIN user_schema USING (oid)
WHERE n.nspname <> 'pg_catalog' AND (n.tableoid, n.oid) NOT IN (SELECT classid, objid FROM dependent)

UNION ALL
SELECT e.tableoid, e.oid, 0, NULL, NULL, NULL, json_build_object(
    'kind', 'extension', 'label', quote_ident(extname), 'schema', nspname,
    'value', quote_literal(extversion), 'holds_data', true,
    'create', CASE WHEN is_ordinary THEN format('DO %L', format(
        'DECLARE lacks boolean := NOT has_database_privilege(%1$s, current_database(), ''CREATE''); BEGIN'
        ' IF lacks THEN GRANT CREATE ON DATABASE %3$s TO %2$s; END IF; SET LOCAL ROLE %2$s; %4$s; RESET ROLE;'
        ' IF lacks THEN REVOKE CREATE ON DATABASE %3$s FROM %2$s; END IF; END',
        quote_literal(o.rolname), extowner::regrole, database, creation)) ELSE creation END,
    'roles', CASE WHEN is_ordinary THEN ARRAY[extowner::bigint] END,
    'alter', format('ALTER EXTENSION %I UPDATE TO %L', extname, extversion),
    'has_no_comment', true,
    'properties', ARRAY[json_build_object(
        'kind', 'schema', 'value', format('SCHEMA %I', nspname), 'definition', '', 'is_manual', true,
        'alter', format('ALTER EXTENSION %I SET SCHEMA %I', extname, nspname)),
        json_build_object(
        'kind', 'owner', 'value', extowner::regrole, 'definition', '', 'only_if_expected', true, 'is_optional', NOT is_ordinary,
        'is_manual', true, 'phase', 2,
        'hint', 'Only its owner can update or drop it. PostgreSQL has no ALTER for that, so the SQL writes the catalog.',
        'alter', format(
            'WITH e AS (UPDATE pg_catalog.pg_extension SET extowner = %1$L::pg_catalog.regrole WHERE extname = %2$L RETURNING tableoid, oid, extowner),'
            ' d AS (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()),'
            ' gone AS (DELETE FROM pg_catalog.pg_shdepend USING e, d WHERE (dbid, classid, objid, deptype) = (d.oid, e.tableoid, e.oid, ''o''))'
            ' INSERT INTO pg_catalog.pg_shdepend SELECT d.oid, e.tableoid, e.oid, 0, ''pg_catalog.pg_authid''::pg_catalog.regclass, extowner, ''o'' FROM e, d',
            extowner::regrole, extname))])
FROM context, pg_extension e JOIN pg_namespace n ON n.oid = extnamespace JOIN pg_roles o ON o.oid = extowner,
     format('CREATE EXTENSION %I SCHEMA %I VERSION %L', extname, nspname, extversion) creation,
     -- An ordinary role can have installed it. Any administrator will do for another.
     LATERAL (SELECT NOT o.rolsuper AND EXISTS (SELECT FROM pg_available_extension_versions v
                                                WHERE (v.name, v.version) = (extname, extversion) AND (trusted OR NOT superuser))) t(is_ordinary)
WHERE e.oid >= 16384

-- Privileges on an extension's members, beyond those that its script has granted.
UNION ALL
SELECT m.classid, m.oid, 0, m.owner, m.acl, coalesce(initprivs, acldefault(m.acl_kind::"char", m.owner)), json_build_object(
    'only_privileges', true, 'parent', ARRAY[refclassid, refobjid, 0]::bigint[], 'grant_on', m.object)
FROM (SELECT tableoid, oid, relowner, relacl, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END,
             CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || oid::regclass FROM pg_class WHERE relacl IS NOT NULL
      UNION ALL
      SELECT tableoid, oid, proowner, proacl, 'f', 'ROUTINE ' || oid::regprocedure FROM pg_proc WHERE proacl IS NOT NULL
      UNION ALL
      SELECT tableoid, oid, fdwowner, fdwacl, 'F', 'FOREIGN DATA WRAPPER ' || quote_ident(fdwname)
      FROM pg_foreign_data_wrapper WHERE fdwacl IS NOT NULL) m(classid, oid, owner, acl, acl_kind, object)
JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (m.classid, m.oid, 'e')
LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (m.classid, m.oid, 0)

-- Default privileges. Those of a schema add to the database's, which replace the built-in ones.
UNION ALL
SELECT a.tableoid, a.oid, 0, NULL, defaclacl,
       CASE defaclnamespace WHEN 0 THEN acldefault(CASE defaclobjtype WHEN 'S' THEN 's' ELSE defaclobjtype END, defaclrole) END,
       json_build_object(
    'only_privileges', true, 'role', defaclrole::regrole, 'roles', ARRAY[defaclrole::bigint],
    'parent', CASE defaclnamespace
        WHEN 0 THEN (SELECT ARRAY[tableoid, oid, 0] FROM pg_database WHERE datname = current_database())
        ELSE ARRAY['pg_namespace'::regclass::oid, defaclnamespace, 0] END::bigint[],
    'default_for', concat('FOR ROLE ', defaclrole::regrole, ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace),
    'grant_on', CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS'
                                   WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END)
FROM pg_default_acl a
