-- Gives the restricted login its rights on users' tables.
--
-- The login gets rights one table at a time, when Millrace first needs them, so that the code which it runs
-- cannot reach a superuser's other tables. It joins the table's owner where it may, and otherwise gets plain
-- grants.
--
-- Invariant: only a superuser's session chooses a table, by writing its name to millrace.admitted_table.
--
-- The case that forces two steps: a table that a transaction creates is visible only to that transaction. So the
-- administrator's connection admits the name, and the login claims the table once it exists.

-- The words of SQL text that could be names, also those inside literals.
CREATE OR REPLACE FUNCTION millrace.names_in_code(code text) RETURNS name[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
    SELECT ARRAY(SELECT replace(m[1], '""', '"')::name FROM regexp_matches(code, '"((?:[^"]|"")+)"', 'g') m
                 UNION SELECT lower(m[1])::name FROM regexp_matches(code, '([\w$]+)', 'g') m)
$$;

CREATE OR REPLACE FUNCTION millrace.grant_schemas(schemas oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.grant_for_login(format('USAGE ON SCHEMA %I', nspname)) FROM pg_namespace
    WHERE oid = ANY (schemas) AND nspname !~ '^pg_' AND NOT has_schema_privilege(millrace.login_name(), oid, 'USAGE');
END $$;

-- The schemas of the types, collations and operator classes that a statement on the tables may have to name.
CREATE OR REPLACE FUNCTION millrace.schemas_used_by(tables oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE used(class, object) AS (
            SELECT 'pg_class'::regclass::oid, unnest(tables)
            UNION SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = ANY (tables)
            UNION SELECT refclassid, refobjid
                  FROM used, LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (class, object) OFFSET 0) d
                  WHERE refclassid IN ('pg_type'::regclass, 'pg_collation'::regclass, 'pg_opclass'::regclass,
                                       'pg_namespace'::regclass))
        SELECT object FROM used WHERE class = 'pg_namespace'::regclass);
END $$;

-- Lets the login use the relations, with `rights` on those that are tables, and call the functions.
CREATE OR REPLACE FUNCTION millrace.grant_to_login(relations oid[], functions oid[], rights text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    login constant name := millrace.login_name();
    o     record;
BEGIN
    FOR o IN
        SELECT u.* FROM (
            SELECT oid, relnamespace, relowner, relkind, relname, relrowsecurity FROM pg_class
            WHERE oid = ANY (relations) AND relkind IN ('r', 'p', 'S', 'v', 'm', 'f')
            UNION ALL
            SELECT oid, pronamespace, proowner, NULL, proname, false FROM pg_proc WHERE oid = ANY (functions)
        ) u(oid, schema_oid, owner, kind, name, has_policies),
             LATERAL (SELECT nspname FROM pg_namespace WHERE oid = u.schema_oid OFFSET 0) n
        WHERE n.nspname !~ '^(pg_|information_schema$)' AND (n.nspname <> 'millrace' OR u.name ~ '^mlog\$_')
          -- Row security is what keeps ordinary roles from scheduling a superuser's job in pg_cron.
          AND NOT (u.has_policies AND EXISTS (
              SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, u.oid, 'e') OFFSET 0))
    LOOP
        -- Usually there is nothing to do, and these tests are much cheaper than the calls.
        IF NOT pg_has_role(login, o.owner, 'USAGE') AND o.owner >= 16384 THEN
            PERFORM millrace.join_role(o.owner);
        END IF;
        IF NOT has_schema_privilege(login, o.schema_oid, 'USAGE') THEN
            PERFORM millrace.grant_schemas(ARRAY[o.schema_oid]);
        END IF;
        IF o.kind IS NULL THEN
            PERFORM millrace.grant_for_login('EXECUTE ON ROUTINE ' || o.oid::regprocedure)
            WHERE NOT has_function_privilege(login, o.oid, 'EXECUTE');
        ELSE
            PERFORM millrace.grant_for_login(format('%s ON %s', string_agg(needed, ', '), o.oid::regclass))
            FROM unnest(rights) needed
            WHERE (o.kind <> 'S' OR needed IN ('SELECT', 'UPDATE')) AND NOT has_table_privilege(login, o.oid, needed)
            HAVING count(*) > 0;
        END IF;
    END LOOP;
    PERFORM millrace.grant_schemas(millrace.schemas_used_by(relations));
END $$;

-- Lets the login run `code`, which a superuser wrote, and the `functions`. A function's body has no
-- dependencies in the catalog, so this goes by the names in it. Only a superuser's functions and views are
-- searched, or an ordinary role could name any table.
CREATE OR REPLACE FUNCTION millrace.admit_code(code text, functions oid[], rights text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names name[] := millrace.names_in_code(code);
    known integer := -1;
BEGIN
    WHILE cardinality(functions) + cardinality(names) > known LOOP
        known := cardinality(functions) + cardinality(names);
        names := ARRAY(
            SELECT unnest(names)
            UNION
            SELECT unnest(millrace.names_in_code(coalesce(pg_get_function_sqlbody(p.oid), p.prosrc)))
            FROM pg_proc p JOIN pg_roles r ON r.oid = p.proowner JOIN pg_language l ON l.oid = p.prolang
            WHERE p.oid = ANY (functions) AND r.rolsuper AND NOT p.prosecdef AND l.lanname NOT IN ('c', 'internal')
            UNION
            SELECT unnest(millrace.names_in_code(pg_get_viewdef(c.oid))) FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
            WHERE c.relname = ANY (names) AND c.relkind = 'v' AND c.oid >= 16384 AND r.rolsuper);
        functions := ARRAY(
            SELECT unnest(functions)
            UNION
            SELECT oid FROM pg_proc
            WHERE proname = ANY (names) AND oid >= 16384 AND pronamespace <> 'millrace'::regnamespace
              -- An extension revokes EXECUTE on a function that reaches the server's files or network.
              AND prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c'));
    END LOOP;
    PERFORM millrace.grant_to_login(
        ARRAY(WITH named AS (SELECT oid FROM pg_class WHERE relname = ANY (names))
              TABLE named UNION SELECT millrace.sequences_of(ARRAY(TABLE named))),
        functions, rights);
END $$;

-- The sequences that the tables own, and those that the defaults of a superuser's table use.
CREATE OR REPLACE FUNCTION millrace.sequences_of(tables oid[]) RETURNS SETOF oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT seqrelid FROM pg_sequence WHERE seqrelid = ANY (ARRAY(
        -- A sequence depends on a column. What depends on the whole table includes all its partitions.
        SELECT objid FROM unnest(tables) t,
             LATERAL (SELECT * FROM pg_depend
                      WHERE refclassid = 'pg_class'::regclass AND refobjid = t AND refobjsubid > 0 OFFSET 0) d
        WHERE classid = 'pg_class'::regclass
        UNION
        SELECT d.refobjid FROM pg_attrdef f,
             LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (f.tableoid, f.oid) OFFSET 0) d
        WHERE f.adrelid = ANY (tables) AND d.refclassid = 'pg_class'::regclass
          AND (SELECT (SELECT rolsuper FROM pg_roles WHERE oid = relowner) FROM pg_class WHERE oid = f.adrelid)));
END $$;

-- Gives the login what it needs to write an admitted table, if that exists. An empty name stands for the
-- schema alone. DDL that leaves the rows alone does without `with_descendants`. Only the login may call it.
CREATE OR REPLACE FUNCTION millrace.claim_table(schema_ text, table_ text, with_descendants boolean DEFAULT true)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    rights    constant text[] := '{SELECT, INSERT, UPDATE, DELETE, TRUNCATE}';
    enforced  boolean;
    tables    oid[];
    functions oid[];
BEGIN
    SELECT is_enforced INTO enforced FROM millrace.admitted_table WHERE (schema_name, table_name) = (schema_, table_);
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- Even to find that the table does not exist, the login must look into its schema.
    PERFORM millrace.join_role(nspowner), millrace.grant_schemas(ARRAY[oid]) FROM pg_namespace
    WHERE nspname = schema_::name AND NOT has_schema_privilege(millrace.login_name(), oid, 'USAGE');
    SELECT ARRAY[oid] INTO tables FROM pg_class
    WHERE relname = table_::name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema_::name)
      AND relkind IN ('r', 'p', 'S');
    IF NOT FOUND THEN
        RETURN;
    END IF;
    tables := ARRAY(
        WITH RECURSIVE down(relid) AS (
            SELECT tables[1]
            UNION SELECT inhrelid FROM down,
                       LATERAL (SELECT * FROM pg_inherits WHERE inhparent = relid AND with_descendants OFFSET 0) i
        ), up(relid) AS (
            SELECT tables[1]
            UNION SELECT inhparent FROM up, LATERAL (SELECT * FROM pg_inherits WHERE inhrelid = relid OFFSET 0) i)
        TABLE down UNION TABLE up);
    -- A foreign key depends on columns of both its tables, and pg_constraint has no index on confrelid.
    IF enforced THEN
        tables := ARRAY(
            SELECT unnest(tables)
            UNION
            SELECT unnest(ARRAY[conrelid, confrelid]) FROM unnest(tables) t,
                 LATERAL (SELECT * FROM pg_depend
                          WHERE refclassid = 'pg_class'::regclass AND refobjid = t AND refobjsubid > 0 OFFSET 0) d,
                 LATERAL (SELECT * FROM pg_constraint WHERE oid = d.objid OFFSET 0) f
            WHERE d.classid = 'pg_constraint'::regclass AND contype = 'f');
    END IF;
    PERFORM millrace.grant_to_login(tables || ARRAY(SELECT millrace.sequences_of(tables)), '{}', rights);

    -- What a superuser has attached to its own table may use its other tables.
    tables := ARRAY(SELECT oid FROM pg_class
                    WHERE oid = ANY (tables) AND (SELECT rolsuper FROM pg_roles WHERE oid = relowner));
    IF tables = '{}' THEN
        RETURN;
    END IF;
    functions := ARRAY(
        SELECT tgfoid FROM pg_trigger
        WHERE tgrelid = ANY (tables) AND NOT tgisinternal AND (tgenabled IN ('A', 'R') OR enforced)
        UNION
        SELECT used.refobjid
        FROM (SELECT 'pg_class'::regclass::oid, unnest(tables)
              UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = ANY (tables)
              UNION ALL SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = ANY (tables)
              UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = ANY (tables) AND contype IN ('c', 'x')
              UNION ALL SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = ANY (tables)
              UNION ALL SELECT tableoid, oid FROM pg_policy WHERE polrelid = ANY (tables)
              UNION ALL SELECT tableoid, oid FROM pg_statistic_ext WHERE stxrelid = ANY (tables)) part(class, object),
             LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (class, object) OFFSET 0) used
        WHERE used.refclassid = 'pg_proc'::regclass);
    PERFORM millrace.admit_code('', functions, rights) WHERE functions <> '{}';
END $$;

-- Admits a table by name. With `claims`, the login also gets its rights at once.
CREATE OR REPLACE FUNCTION millrace.admit_table(schema_ text, table_ text, enforced boolean, claims boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Whatever relies on this commits later, and so flushes it.
    SET LOCAL synchronous_commit = off;
    INSERT INTO millrace.admitted_table AS a SELECT schema_, table_, enforced
    WHERE NOT EXISTS (SELECT FROM millrace.admitted_table
                      WHERE (schema_name, table_name) = (schema_, table_) AND is_enforced >= enforced)
    ON CONFLICT (schema_name, table_name) DO UPDATE SET is_enforced = a.is_enforced OR enforced;
    PERFORM millrace.claim_table(schema_, table_, true) WHERE claims;
END $$;

CREATE OR REPLACE TRIGGER require_superuser BEFORE INSERT OR UPDATE ON millrace.admitted_table
EXECUTE FUNCTION millrace.require_superuser();
ALTER TABLE millrace.admitted_table ENABLE ALWAYS TRIGGER require_superuser;
SELECT millrace.revoke_default_privileges('{admitted_table}', '{claim_table, set_login_replication_role}');
