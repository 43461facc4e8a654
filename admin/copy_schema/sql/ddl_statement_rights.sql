-- How to lend the login what it needs to run one statement. $1 is the new object's owner, and the others
-- are code_use.h's: $2 the schema, $3 the owned objects, $4 whether it recurses, $5 the referenced table, $6 the
-- trigger's function, $7 the server, $8 the evaluated objects, $9 whether it retypes.
WITH login AS MATERIALIZED (
    SELECT oid, rolname FROM pg_roles WHERE rolname = (SELECT millrace.login_name())
),
relations AS (
    WITH RECURSIVE tree(oid) AS (
        SELECT to_regclass(name)::oid FROM unnest($3::text[]) name
        UNION
        SELECT i.inhrelid FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid WHERE $4::boolean
    )
    -- An index, and a column's sequence, change hands with their table.
    SELECT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = tree.oid),
                    (SELECT refobjid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
                     WHERE (classid, objid, refclassid) = ('pg_class'::regclass, tree.oid, classid)), oid) AS oid
    FROM tree
    UNION
    SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint
    WHERE $9::boolean AND contype = 'f' AND (conrelid IN (TABLE tree) OR confrelid IN (TABLE tree))
),
owned(label, owner_, schema_) AS (
    -- The statement may drop the table.
    SELECT 'TABLE IF EXISTS ' || oid::regclass, relowner, relnamespace FROM pg_class WHERE oid = ANY (ARRAY(TABLE relations))
    UNION ALL
    SELECT 'DOMAIN ' || oid::regtype, typowner, typnamespace FROM pg_type
    WHERE typtype = 'd' AND oid = ANY (ARRAY(SELECT to_regtype(name)::oid FROM unnest($3::text[]) name))
),
owners AS (
    SELECT owner_ FROM owned UNION SELECT oid FROM pg_roles WHERE rolname = $1
),
-- The login owns an object for the time of the statement if it may not join the owner.
unjoined AS MATERIALIZED (
    SELECT owner_, millrace.login_may_join(owner_) AS may_join
    FROM owners, login WHERE NOT pg_has_role(login.oid, owner_, 'USAGE')
),
used AS (
    SELECT to_regnamespace($2)::oid AS schema_, to_regclass(nullif($5, ''))::oid AS referenced,
           to_regprocedure(nullif($6, '') || '()')::oid AS function_
),
lacked(what) AS (
    SELECT format('%s ON SCHEMA %s', needed, s.oid::regnamespace)
    FROM login, used, LATERAL (
        SELECT schema_, 'CREATE' UNION SELECT schema_, 'USAGE'
        UNION SELECT o.schema_, unnest('{CREATE, USAGE}'::text[]) FROM owned o
        UNION SELECT to_regnamespace(quote_ident((parse_ident(name))[1])), 'USAGE' FROM unnest($8::text[]) name) s(oid, needed)
    WHERE NOT has_schema_privilege(login.oid, s.oid, needed)
    UNION ALL
    -- Without SELECT, PostgreSQL validates a foreign key as the owner of the referenced table.
    SELECT format('%s ON %s', needed, referenced::regclass) FROM login, used, unnest('{REFERENCES, SELECT}'::text[]) needed
    WHERE NOT has_table_privilege(login.oid, referenced, needed) AND referenced NOT IN (TABLE relations)
    UNION ALL
    -- These have only their caller's rights.
    SELECT 'EXECUTE ON ROUTINE ' || p.oid::regprocedure
    FROM login, unnest($8::text[]) name, parse_ident(name) part, pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE (p.proname, p.pronamespace) = (part[2]::name, to_regnamespace(quote_ident(part[1]))) AND p.oid >= 16384
      AND l.lanpltrusted AND NOT p.prosecdef AND NOT has_function_privilege(login.oid, p.oid, 'EXECUTE')
    UNION ALL
    SELECT 'EXECUTE ON FUNCTION ' || function_::regprocedure FROM login, used
    WHERE NOT has_function_privilege(login.oid, function_, 'EXECUTE')
    UNION ALL
    SELECT format('USAGE ON FOREIGN SERVER %I', srvname) FROM login, pg_foreign_server s
    WHERE srvname = $7 AND NOT has_server_privilege(login.oid, s.oid, 'USAGE')
),
steps(to_lend, to_take_back) AS (
    SELECT format('SELECT millrace.join_role(%s);', owner_), '' FROM unjoined WHERE may_join
    UNION ALL
    SELECT format('ALTER %s OWNER TO %I;', label, rolname), format('ALTER %s OWNER TO %s;', label, owner_::regrole)
    FROM owned JOIN unjoined USING (owner_), login WHERE NOT may_join
    UNION ALL
    -- The statement may release a column's sequence, which then does not return with its table.
    SELECT '', format('ALTER SEQUENCE IF EXISTS %s OWNER TO %s;', s.oid::regclass, s.relowner::regrole)
    FROM pg_depend d JOIN pg_class s ON s.oid = d.objid JOIN unjoined ON owner_ = s.relowner
    WHERE (d.classid, d.refclassid) = ('pg_class'::regclass, 'pg_class'::regclass)
      AND d.refobjid = ANY (ARRAY(TABLE relations)) AND s.relkind = 'S' AND NOT may_join
    UNION ALL
    SELECT format('SELECT millrace.grant_for_login(%L);', what), format('SELECT millrace.grant_for_login(%L, true);', what)
    FROM lacked
)
SELECT string_agg(to_lend, '') AS to_lend, string_agg(to_take_back, '') AS to_take_back,
       -- The dump's own SET statements run in this session.
       (SELECT string_agg(format('SET %I = %L;', name, current_setting(name)), '')
        FROM unnest('{default_tablespace, default_table_access_method, check_function_bodies, xmloption, row_security,
                      standard_conforming_strings, client_min_messages, statement_timeout, lock_timeout}'::text[]) name
       ) AS settings
FROM steps
