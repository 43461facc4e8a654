-- Chooses the role that a replicated statement runs as.
--
-- Its *author* is the role that ran it on the source. It runs as the target's role of that name, so that what it
-- creates has the same owner and gets that role's default privileges. execute_ddl() adds the author to the
-- statement's settings, which then travel with every part of it, also a postponed one.
--
--   The caller is           The statement runs as
--   a superuser             its author. If the target lacks that role, as the owner of its table or schema
--                           if that is an ordinary role, and otherwise as the restricted login.
--   the restricted login    the same, if the statement is approved; see apply/login/sql/approved_ddl_routines.sql
--   any other role          its author, if the caller is a member of that role and the role may run it. Otherwise
--                           as the caller, with a warning.
--
-- Invariant: a superuser never runs what an ordinary role wrote. That holds for a superuser's own statement too,
-- if it would evaluate such code; see routines_ddl_code.sql.
--
-- Rejected: running it as apply's role, and changing the owner afterwards. That misses default privileges, and
-- the statement itself may run its author's code.

-- Whether the role cannot take a superuser's rights.
CREATE OR REPLACE FUNCTION millrace.is_ordinary(role_ oid) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN role_ <> 10 AND NOT EXISTS (SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(role_, oid, 'MEMBER'));
END $$;

-- Whether another, ordinary role owns something in this database that could be code or hold some.
CREATE OR REPLACE FUNCTION millrace.has_ordinary_owner() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    owners   oid[];
    owner_   oid;
    here     constant oid := oid FROM pg_database WHERE datname = current_database();
    has_many constant boolean := EXISTS (SELECT FROM pg_shdepend WHERE dbid = here OFFSET 200);
BEGIN
    -- Each transaction may ask. So go by the database's dependencies only if they are few, and otherwise by role.
    IF has_many THEN
        owners := ARRAY(
            SELECT r.oid FROM pg_roles r, LATERAL (
                SELECT FROM (SELECT dbid, deptype FROM pg_shdepend
                             WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid OFFSET 0) s
                WHERE dbid = here AND deptype = 'o' LIMIT 1) owned
            WHERE NOT r.rolsuper);
    ELSE
        owners := ARRAY(SELECT DISTINCT refobjid FROM pg_shdepend WHERE dbid = here AND deptype = 'o');
    END IF;
    FOREACH owner_ IN ARRAY owners LOOP
        CONTINUE WHEN pg_get_userbyid(owner_) = session_user OR NOT millrace.is_ordinary(owner_);
        PERFORM FROM (SELECT * FROM pg_shdepend WHERE dbid = here AND NOT has_many
                      UNION ALL
                      SELECT * FROM pg_shdepend WHERE refclassid = 'pg_authid'::regclass AND refobjid = owner_ AND has_many
                      OFFSET 0) s
        WHERE CASE WHEN classid NOT IN ('pg_largeobject'::regclass, 'pg_default_acl'::regclass,
                                        'pg_user_mapping'::regclass, 'pg_publication'::regclass)
                        AND (dbid, refobjid, deptype) = (here, owner_, 'o')
                   THEN (pg_identify_object(classid, objid, 0)).identity !~ '^(millrace|pg_temp(_\d+)?)(\.|$)' END
        LIMIT 1;
        IF FOUND THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

-- Begins each transaction of an apply server with a superuser's rights. The next round has the restricted login.
--
-- pg_shdepend has no index that tells owners from grantees, so the search reads every grant. It is skipped if the
-- only transaction that has ended since the last call is the one that made that call. No ordinary role can have
-- written code meanwhile, and so none can have changed the setting either. A rollback restores the setting.
CREATE OR REPLACE FUNCTION millrace.check_no_ordinary_owner() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    snapshot constant pg_snapshot := pg_current_snapshot();
    ended    constant bigint := pg_snapshot_xmax(snapshot)::text::bigint
                                - cardinality(string_to_array(split_part(snapshot::text, ':', 3), ','));
    is_first constant boolean := pg_current_xact_id_if_assigned() IS NULL;  -- A dry run is one long transaction.
    ignored  text;
BEGIN
    IF NOT is_first OR current_setting('millrace.owners_checked_at', true) IS DISTINCT FROM (ended - 1)::text THEN
        IF millrace.has_ordinary_owner() THEN
            RAISE 'an ordinary role now owns something on the target' USING ERRCODE = 'MRAGN';
        END IF;
    END IF;
    -- Only a transaction with an id is counted. An assignment is much cheaper than PERFORM.
    ignored := pg_current_xact_id()::text
               || set_config('millrace.owners_checked_at', CASE WHEN is_first THEN ended::text ELSE '' END, false);
END $$;

-- The settings of a DDL LCR, with the facts that decide who runs it. The statement that saves a swapped table's
-- rows has no author, because apply's role reads them afterwards.
CREATE OR REPLACE FUNCTION millrace.settings_with_author(lcr jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(lcr -> 'settings', '{}') - 'author' || CASE
        WHEN starts_with(lcr ->> 'sql', 'CREATE TEMP TABLE millrace_replaced_') THEN '{}'
        ELSE jsonb_strip_nulls(jsonb_build_object(
            'author', coalesce(lcr ->> 'user', ''), 'table', lcr ->> 'table',
            'schema', coalesce(lcr ->> 'schema', lcr ->> 'current_schema'))) END
$$;

-- Runs one statement under the source's settings, and then restores the session's. With `role_name`, the caller
-- must restore the role. run_ddl_as() copies this function.
CREATE OR REPLACE FUNCTION millrace.run_in_settings(statement text, settings jsonb, role_name text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s'
SET enable_seqscan = on SET check_function_bodies = off AS $$
DECLARE
    names  text[] := ARRAY(
        SELECT unnest('{TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output,'
                      ' standard_conforming_strings, array_nulls, xmloption, transform_null_equals,'
                      ' default_tablespace, default_table_access_method}'::text[])
        INTERSECT SELECT jsonb_object_keys(settings));
    before text[] := ARRAY(SELECT current_setting(name) FROM unnest(names) name);
    path   text := coalesce(settings ->> 'search_path', 'public');
BEGIN
    PERFORM set_config(name, settings ->> name, true) FROM unnest(names) name;
    PERFORM set_config('role', role_name, true) WHERE role_name IS NOT NULL;
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
    SET LOCAL search_path = pg_catalog, pg_temp;
    PERFORM set_config(name, value, true) FROM unnest(names, before) s(name, value);
EXCEPTION WHEN undefined_file OR object_in_use THEN
    -- Apply treats these errors as transient and would retry forever. For DDL they are permanent.
    RAISE USING ERRCODE = 'MR006', MESSAGE = SQLERRM;
END $$;

-- Runs a statement in a SECURITY DEFINER function of that role, where RESET ROLE is refused. Unlike SET ROLE, this
-- also works within another such function. The caller must be a superuser, and must run nothing after it: the
-- statement may have changed the search path for the session, which overrides a function's own.
--
-- A dropped function stays locked until the transaction ends, so a long script would run out of locks. After its first
-- statements it therefore uses each function many times, and takes it back from the role in between. It cannot keep
-- to one, because each lookup reads all the versions that the transaction has made of it.
CREATE OR REPLACE FUNCTION millrace.run_ddl_as(role_ oid, statement text, settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' SET enable_seqscan = on
SET check_function_bodies = off SET row_security = on AS $f$
DECLARE
    uses      constant integer := 64;
    runs      constant integer := coalesce(nullif(current_setting('millrace.ddl_runs', true), ''), '0');
    name_     constant text := format('pg_temp.%I', 'millrace_run_ddl_' || runs / uses);
    signature constant text := name_ || '(text, jsonb, text)';
    body      constant text := prosrc FROM pg_proc WHERE oid = 'millrace.run_in_settings'::regproc;
    runner    oid;
    version   tid;
BEGIN
    IF pg_get_userbyid(role_) = current_user THEN
        PERFORM millrace.run_in_settings(statement, settings);
        RETURN;
    END IF;
    PERFORM set_config('millrace.ddl_runs', (runs + 1)::text, true);
    -- Creating it fails if another role has taken the name.
    IF NOT EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure(signature)
                   AND pg_get_userbyid(proowner) = current_user AND prosrc = body) THEN
        -- The role need not have USAGE on schema millrace, so the function is a copy.
        EXECUTE format('CREATE FUNCTION %s(statement text, settings jsonb, role_name text) RETURNS void'
                       ' LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS %L', name_, body);
    END IF;
    EXECUTE format('ALTER FUNCTION %1$s OWNER TO %2$s; ALTER FUNCTION %1$s SECURITY DEFINER', signature, role_::regrole);
    SELECT oid, ctid INTO runner, version FROM pg_proc WHERE oid = to_regprocedure(signature);
    EXECUTE format('SELECT %s($1, $2, NULL::text)', name_) USING statement, settings;
    SET LOCAL search_path = pg_catalog, pg_temp;
    -- The role may have altered its function, which must then never become a superuser's.
    IF runs >= uses AND (runs + 1) % uses <> 0 AND (SELECT ctid FROM pg_proc WHERE oid = runner) = version THEN
        EXECUTE format('ALTER FUNCTION %1$s SECURITY INVOKER; ALTER FUNCTION %1$s OWNER TO CURRENT_USER', signature);
    ELSE
        EXECUTE 'DROP FUNCTION IF EXISTS ' || signature;
    END IF;
END $f$;

-- Warns that what a statement has created does not belong to its author.
CREATE OR REPLACE FUNCTION millrace.warn_of_owner(statement text, settings jsonb, owner_ name, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF settings ->> 'author' <> '' AND statement ~* '^\s*(create(?!\s+(unique\s+)?index\M)|alter\s+default)\M' THEN
        RAISE WARNING 'a statement of role "%" has run as %, which owns what it created: %',
            settings ->> 'author', quote_ident(owner_), reason;
    END IF;
END $$;

-- The role that stands in for an author whom the target lacks.
CREATE OR REPLACE FUNCTION millrace.replace_author(settings jsonb, subject regclass) RETURNS oid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here   constant pg_database := d FROM pg_database d WHERE datname = current_database();
    owner_ oid := coalesce((SELECT relowner FROM pg_class WHERE oid = subject),
                           (SELECT nspowner FROM pg_namespace WHERE nspname = settings ->> 'schema'));
BEGIN
    IF settings ->> 'author' = '' OR settings ->> 'is_superuser' = 'on' THEN
        RETURN (SELECT oid FROM pg_roles WHERE rolname = current_user);
    ELSIF owner_ = 'pg_database_owner'::regrole THEN
        owner_ := here.datdba;
    END IF;
    IF millrace.is_ordinary(owner_) IS NOT TRUE THEN
        owner_ := ('millrace_login_' || here.oid)::regrole;
    END IF;
    RETURN owner_;
END $$;

-- What the restricted login must be granted CREATE on in order to stand in for an author, or NULL. The author has
-- that right on the source, or the statement would not be here.
CREATE OR REPLACE FUNCTION millrace.missing_create_right(role_ oid, statement text, settings jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN statement ~* '^\s*create\s+schema\M' THEN format('CREATE ON DATABASE %I', current_database())
                ELSE (SELECT format('CREATE ON SCHEMA %I', nspname) FROM pg_namespace
                      WHERE nspname = settings ->> 'schema' AND nspname !~ '^(millrace$|pg_)'
                        AND NOT has_schema_privilege(role_, oid, 'CREATE')) END
    WHERE millrace.is_restricted_login(pg_get_userbyid(role_))
      AND (statement ~* '^\s*create\M' OR settings ->> 'table' IS NOT NULL AND statement ~* '^\s*alter\s+table\M')
$$;

-- Adds pg_temp to the end of the search path if another role has something there. Code that ran earlier in this
-- session may have left a temporary table or type with a name that the statement uses.
CREATE OR REPLACE FUNCTION millrace.with_temp_last(settings jsonb, role_ oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_depend d,
                    LATERAL (SELECT * FROM pg_shdepend
                             WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
                               AND (classid, objid) = (d.classid, d.objid) OFFSET 0) s
               WHERE (d.refclassid, d.refobjid) = ('pg_namespace'::regclass, pg_my_temp_schema())
                 AND d.classid <> 'pg_proc'::regclass  -- The search path never finds a temporary function.
                 AND s.deptype = 'o' AND s.refobjid <> role_) THEN
        RETURN settings || jsonb_build_object(
            'search_path', concat_ws(', ', nullif(coalesce(settings ->> 'search_path', 'public'), ''), 'pg_temp'));
    END IF;
    RETURN settings;
END $$;

-- Raises an error for a GRANT or a REVOKE on a table that the role has no right to make. PostgreSQL would only warn.
CREATE OR REPLACE FUNCTION millrace.check_grantor(role_ oid, statement text, subject regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF statement ~* '^\s*(grant|revoke)\M' AND NOT EXISTS (
        SELECT FROM (SELECT relacl FROM pg_class WHERE oid = subject
                     UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = subject) acls(acl), aclexplode(acl) a
        WHERE CASE WHEN a.is_grantable THEN pg_has_role(role_, a.grantee, 'USAGE') END)
       AND NOT (SELECT pg_has_role(role_, relowner, 'USAGE') FROM pg_class WHERE oid = subject) THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', subject);
    END IF;
END $$;

-- Runs a statement for a caller that is a superuser, which must run nothing after it.
CREATE OR REPLACE FUNCTION millrace.run_ddl_for_superuser(statement text, settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subject constant regclass := to_regclass(
        quote_ident(settings ->> 'schema') || '.' || quote_ident(settings ->> 'table'));
    author  constant oid := oid FROM pg_roles WHERE rolname = settings ->> 'author';
    role_   oid := coalesce(author, millrace.replace_author(settings, subject));
    lent    constant text := millrace.missing_create_right(role_, statement, settings);
    coder   oid;
    advice  text := format('The statement runs as %s. Give that role the objects and the rights that it has on the'
                           ' source, and retry.', role_::regrole);
    detail_ text;
BEGIN
    IF NOT millrace.is_ordinary(role_) THEN
        coder := millrace.ordinary_code_owner(statement, subject) WHERE millrace.has_ordinary_owner();
    ELSIF author IS NULL THEN
        advice := format('Role "%s" ran the statement on the source, and what it wrote must not run as a superuser.'
                         ' Create that role on the target, give it what it owns on the source, and retry.',
                         settings ->> 'author');
    END IF;
    IF coder IS NOT NULL THEN
        role_ := coder;
        advice := format('The statement would run code of role %s, so it runs as that role and not as a superuser.'
                         ' Give the role the right and retry, or run the statement yourself and skip it.',
                         coder::regrole);
    END IF;
    BEGIN
        PERFORM millrace.check_grantor(role_, statement, subject);
        IF lent IS NOT NULL THEN
            PERFORM millrace.grant_for_login(lent);
        END IF;
        PERFORM millrace.run_ddl_as(role_, statement, millrace.with_temp_last(settings, role_));
        SET LOCAL search_path = pg_catalog, pg_temp;
        IF lent IS NOT NULL THEN
            PERFORM millrace.grant_for_login(lent, true);
        END IF;
    EXCEPTION WHEN insufficient_privilege THEN
        GET STACKED DIAGNOSTICS detail_ = PG_EXCEPTION_DETAIL;
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail_, HINT = advice;
    END;
    SET LOCAL search_path = pg_catalog, pg_temp;
    PERFORM millrace.warn_of_owner(
        statement, settings, pg_get_userbyid(role_),
        CASE WHEN coder IS NULL THEN 'the target lacks that role' ELSE 'it runs that role''s code' END)
    WHERE role_ IS DISTINCT FROM author;
END $$;

-- Runs a statement for any other caller.
CREATE OR REPLACE FUNCTION millrace.run_ddl_for_member(statement text, settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    author constant oid := oid FROM pg_roles WHERE rolname = settings ->> 'author';
    before constant text := current_setting('role');
    reason text := 'the target lacks that role';
BEGIN
    -- A GRANT that the author has no right to would only warn, and the caller has all of the author's rights.
    IF settings ->> 'author' IN ('', current_user) OR statement ~* '^\s*(grant|revoke)\M' THEN
        reason := NULL;
    ELSIF pg_has_role(author, 'MEMBER') THEN
        BEGIN
            SET LOCAL row_security = on;
            PERFORM millrace.run_in_settings(statement, settings, settings ->> 'author');
            PERFORM pg_catalog.set_config('role', before, true);
            SET LOCAL row_security = off;
            RETURN;
        EXCEPTION WHEN insufficient_privilege THEN
            reason := SQLERRM;
        END;
    ELSIF author IS NOT NULL THEN
        reason := 'it is no member of that role';
    END IF;
    PERFORM millrace.run_in_settings(statement, settings);
    PERFORM millrace.warn_of_owner(statement, settings, current_user, reason) WHERE reason IS NOT NULL;
END $$;

-- Runs one statement under `settings`, as the author if they name one, and otherwise as the caller.
CREATE OR REPLACE FUNCTION millrace.run_ddl(statement text, settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT settings ? 'author' THEN
        PERFORM millrace.run_in_settings(statement, settings);
        RETURN;
    ELSIF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        PERFORM millrace.run_ddl_for_superuser(statement, settings);
        RETURN;
    ELSIF millrace.is_restricted_login(current_user) THEN
        IF millrace.run_approved_ddl(statement, settings) THEN
            RETURN;
        END IF;
    END IF;
    PERFORM millrace.run_ddl_for_member(statement, settings);
END $$;
