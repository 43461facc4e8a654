-- What the event triggers know of the session that they run in.
--
-- Invariant: no role can hide a statement, or make another one run in its place, by a setting. Any
-- role can set any millrace.* setting, also from a function that runs in the middle of a statement.
-- So a setting only carries a value from one of our triggers to the next, with none of the role's code
-- between them, and is always written first. What must last longer is in table ddl_state.
--
-- Rejected: signed settings, which a role could still erase or set back to an earlier value.

-- The one function without a search path of its own: it is there to see the caller's. It has only
-- the caller's rights, and qualifies every name. It fires just before on_ddl().
CREATE OR REPLACE FUNCTION millrace.note_caller() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('millrace.caller_path', pg_catalog.current_setting('search_path'), true),
            pg_catalog.set_config('millrace.caller_schema', COALESCE(pg_catalog.current_schema()::pg_catalog.text, ''), true),
            pg_catalog.set_config('millrace.caller_schemas', pg_catalog.current_schemas(true)::pg_catalog.text, true),
            pg_catalog.set_config('millrace.caller_strings', pg_catalog.current_setting('standard_conforming_strings'), true),
            pg_catalog.set_config('millrace.caller', CURRENT_USER, true);
END $$;

-- The role that the statement runs as.
CREATE OR REPLACE FUNCTION millrace.caller() RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT oid FROM pg_roles WHERE rolname = current_setting('millrace.caller', true)::name);
END $$;

-- Stores a value for the rest of the transaction, and returns the one that it replaces. ON CONFLICT
-- reads without predicate locks, so it cannot make a SERIALIZABLE migration fail.
CREATE OR REPLACE FUNCTION millrace.exchange_state(name_ text, value_ jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    replaced jsonb;
BEGIN
    INSERT INTO millrace.ddl_state AS s (name, value) VALUES (name_, value_)
    ON CONFLICT (name, xid) DO UPDATE SET value = excluded.value, previous = s.value RETURNING previous INTO replaced;
    RETURN replaced;
END $$;

-- Names the string that the client has sent, which may hold several statements and transactions.
CREATE OR REPLACE FUNCTION millrace.script_name() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN concat_ws(' ', 'script', pg_backend_pid(), extract(epoch FROM statement_timestamp()));
END $$;

-- Counts a statement of the client's string, and returns its number, or NULL if the count is lost. A
-- string may roll some statements back and go on, so the count is a sequence's current value.
CREATE OR REPLACE FUNCTION millrace.count_statement() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lost    constant bigint := (1 << 20) - 1;
    stamp   bigint := (extract(epoch FROM statement_timestamp()) * 1000000)::bigint % (1::bigint << 42);
    ordinal bigint;
BEGIN
    BEGIN
        ordinal := currval('millrace.statement_count');
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        -- The session is new, or has run DISCARD SEQUENCES, perhaps within this very string.
        SELECT last_value INTO ordinal FROM millrace.statement_count;
        -- Another session may have overwritten our count.
        IF ordinal >> 20 > stamp THEN
            ordinal := (SELECT (stamp << 20) + lost FROM millrace.ddl_state WHERE name = millrace.script_name() LIMIT 1);
        END IF;
    END;
    ordinal := CASE WHEN ordinal >> 20 = stamp THEN least(ordinal - (stamp << 20) + 1, lost) ELSE 1 END;
    PERFORM setval('millrace.statement_count', (stamp << 20) + ordinal);
    RETURN nullif(ordinal, lost);
END $$;

-- Whether an extension's script is running. No function says so, but this one refuses to work
-- elsewhere before it looks at its arguments.
CREATE OR REPLACE FUNCTION millrace.is_in_extension() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_extension_config_dump(0::oid, '');
    RETURN true;
EXCEPTION WHEN feature_not_supported OR undefined_table THEN
    RETURN SQLSTATE = '42P01';
END $$;

-- Whether Millrace itself runs the statement. Any role can set millrace.internal, or put the lines of
-- a context into a comment, so each counts only for a role that could change these functions anyway.
CREATE OR REPLACE FUNCTION millrace.is_own_ddl(context text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF context ~ '"\nPL/pgSQL function millrace\.(enroll|restore_identity|replace_identity_index|prepare_ddl|begin_copy|reset_capture|log_[a-z_]+)\('
       AND has_schema_privilege(millrace.caller(), 'millrace', 'CREATE') THEN
        RETURN true;
    ELSIF current_setting('millrace.internal', true) IS DISTINCT FROM 'on' THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_namespace WHERE nspname = 'millrace' AND pg_has_role(SESSION_USER, nspowner, 'MEMBER')
                                              AND pg_has_role(millrace.caller(), nspowner, 'USAGE'));
END $$;

-- A text that has the statement in it, and perhaps others.
CREATE OR REPLACE FUNCTION millrace.surrounding_text(context text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    called text := substring(context FROM '^SQL function "([^\n]*)" statement \d+');
BEGIN
    IF called IS NOT NULL THEN
        RETURN (SELECT coalesce(string_agg(prosrc, ';'), '') FROM pg_proc WHERE proname = called::name);
    END IF;
    RETURN CASE WHEN context = '' THEN current_query() ELSE regexp_replace(context, '^SQL statement "', '') END;
END $$;

-- Every name that the text may spell. It knows no comments or strings, so it also gives some too many.
CREATE OR REPLACE FUNCTION millrace.names_in(text_ text) RETURNS name[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT lower(w[1] COLLATE "C")::name FROM regexp_matches(text_, '((?:[\w$]|[^\x01-\x7f])+)', 'g') w
        -- A stray quote in a string or a comment turns what is inside quotes into what is outside.
        UNION SELECT replace(piece, E'\x01', '"')::name FROM string_to_table(replace(text_, '""', E'\x01'), '"') piece);
END $$;

-- Notes that no open statement can need any more, and those on types that are gone. Of the dropped
-- tables that used a type, the newest speak for all.
CREATE OR REPLACE FUNCTION millrace.purge_ddl_notes() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM millrace.ddl_state WHERE noted < now() - interval '10 minutes';
    DELETE FROM millrace.type_use WHERE NOT EXISTS (SELECT FROM pg_type WHERE oid = typid) OR (typid, relid) IN (
        SELECT typid, relid FROM (SELECT typid, relid, dense_rank() OVER (PARTITION BY typid ORDER BY relid DESC) AS newness
                                  FROM millrace.type_use WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid)) gone
        WHERE newness > 100);
$$;

REVOKE ALL ON FUNCTION millrace.caller, millrace.exchange_state, millrace.script_name, millrace.count_statement,
    millrace.is_in_extension, millrace.is_own_ddl, millrace.surrounding_text, millrace.names_in, millrace.purge_ddl_notes FROM PUBLIC;

-- pg_write_all_data needs no grant, and must not be enough to turn DDL off or to make a statement up.
CREATE OR REPLACE FUNCTION millrace.refuse_write() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME),
        HINT = 'Only Millrace''s own role may write here.';
END $$;

DO $$
DECLARE
    guarded regclass;
BEGIN
    FOREACH guarded IN ARRAY '{millrace.notice, millrace.capture, millrace.capture_table, millrace.ddl_state, millrace.type_use}'::regclass[] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = guarded AND tgname = 'refuse_write');
        EXECUTE format($t$CREATE TRIGGER refuse_write BEFORE INSERT OR UPDATE OR DELETE ON %s
                          WHEN (NOT has_schema_privilege('millrace', 'CREATE') AND pg_has_role('pg_write_all_data', 'USAGE'))
                          EXECUTE FUNCTION millrace.refuse_write()$t$, guarded);
    END LOOP;
END $$;

-- Default privileges may have let the application's roles write here, and so turn DDL off.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT DISTINCT d.defaclobjtype AS kind, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS holder
        FROM pg_default_acl d JOIN pg_namespace n ON n.nspname = 'millrace' AND d.defaclnamespace IN (0, n.oid), aclexplode(d.defaclacl) a
        WHERE pg_has_role(d.defaclrole, n.nspowner, 'USAGE') AND a.grantee NOT IN (d.defaclrole, n.nspowner)
    LOOP
        IF granted.kind = 'n' THEN
            EXECUTE format('REVOKE CREATE ON SCHEMA millrace FROM %s', granted.holder);
        ELSIF granted.kind = 'r' THEN
            EXECUTE format('REVOKE INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON millrace.capture, millrace.capture_reset,'
                           ' millrace.capture_pattern, millrace.capture_table, millrace.capture_sequence, millrace.parent_name,'
                           ' millrace.key_birth, millrace.ddl_state, millrace.type_use FROM %s', granted.holder);
        END IF;
    END LOOP;
END $$;
