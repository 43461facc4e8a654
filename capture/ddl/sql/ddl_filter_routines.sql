-- Recognizes statements that are not replicated: those of Millrace itself, of an extension's script
-- and of pg_repack, and those on kinds of object that are left to the target's owner.

-- The role that the statement runs as, as note_caller() saved it.
CREATE OR REPLACE FUNCTION millrace.caller() RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT oid FROM pg_roles WHERE rolname = current_setting('millrace.caller', true)::name);
END $$;

-- Whether an extension's script is running. PostgreSQL has no function for that, but
-- pg_extension_config_dump() raises a different error outside a script than inside one.
CREATE OR REPLACE FUNCTION millrace.is_in_extension() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_extension_config_dump(0::oid, '');
    RETURN true;
EXCEPTION WHEN feature_not_supported OR undefined_table THEN
    RETURN SQLSTATE = '42P01';
END $$;

-- Whether Millrace itself runs the statement. Any role can set millrace.internal, or imitate
-- context lines in a comment, so each counts only for a role that could replace these functions
-- anyway.
CREATE OR REPLACE FUNCTION millrace.is_own_ddl(context text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF context ~ '"\nPL/pgSQL function millrace\.(set_up_table|restore_identity|replace_identity_index|unpublish_tables|begin_copy|reset_capture|grant_for_login|log_[a-z_]+)\('
       AND has_schema_privilege(millrace.caller(), 'millrace', 'CREATE') THEN
        RETURN true;
    ELSIF current_setting('millrace.internal', true) IS DISTINCT FROM 'on' THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_namespace
                   WHERE nspname = 'millrace' AND pg_has_role(SESSION_USER, nspowner, 'MEMBER')
                     AND pg_has_role(millrace.caller(), nspowner, 'USAGE'));
END $$;

-- Whether the caller could be pg_repack, whose rebuilding of a table's files does not concern the
-- target.
CREATE OR REPLACE FUNCTION millrace.may_repack() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_namespace
                   WHERE nspname = 'repack' AND millrace.is_private_schema(oid)
                     AND has_schema_privilege(millrace.caller(), oid, 'CREATE'));
END $$;

-- Whether the statement creates or enables pg_repack's trigger, or builds its copy of an index.
CREATE OR REPLACE FUNCTION millrace.is_repack_ddl(tag text, class oid, object oid, context text)
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tag NOT IN ('CREATE TRIGGER', 'ALTER TABLE', 'CREATE INDEX') OR NOT millrace.may_repack() THEN
        RETURN false;
    END IF;
    RETURN CASE tag
        WHEN 'ALTER TABLE'
            THEN context = ''
                AND millrace.surrounding_text(context) ~ '^ALTER TABLE ("[^"]*"|[^\s";])+ ENABLE ALWAYS TRIGGER \w*repack_trigger$'
        WHEN 'CREATE TRIGGER' THEN EXISTS (
            SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
            WHERE (t.tableoid, t.oid) = (class, object) AND p.pronamespace = to_regnamespace('repack'))
        ELSE EXISTS (
            SELECT FROM pg_class x JOIN pg_index i ON i.indrelid = millrace.table_of(class, object)
            WHERE x.oid = object AND x.relname = 'index_' || i.indexrelid)
    END;
END $$;

-- The statement's text if the context says that a snapshot log routine runs it, or else NULL. Those
-- routines run as a master table's owner, and any role can imitate a context, so callers must also
-- check which objects the statement touches.
CREATE OR REPLACE FUNCTION millrace.snapshot_log_statement(context text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substring(context FROM '^SQL statement "(.*?)"\nPL/pgSQL function millrace\.log_[a-z_]+\(');
END $$;

-- Whether the statement maintains a snapshot log's function, triggers or grants, none of which the
-- target has.
CREATE OR REPLACE FUNCTION millrace.is_snapshot_log_ddl(tag text, class oid, object oid, context text)
RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement  text := millrace.snapshot_log_statement(context);
    identifier constant text := '(?:"(?:[^"]|"")+"|\w+)';
    plain_text constant text := $r$(?:"[^"]*"|'[^'\\]*'|[\w .,:()<>])+$r$;  -- No comment, no second statement.
BEGIN
    RETURN statement IS NOT NULL AND CASE
        WHEN tag IN ('GRANT', 'REVOKE') THEN statement ~ format(
            '^(GRANT|REVOKE) \w+ ON (FUNCTION )?%1$s\."[mt]log\$_([^"]|"")*"(\(\))? (TO|FROM) %2$s$', identifier, plain_text)
        WHEN tag = 'ALTER TABLE' THEN statement ~ format(
            '^ALTER TABLE ONLY %1$s\.%1$s ENABLE ALWAYS TRIGGER "TLOG\$\w+"$', identifier)
        ELSE EXISTS (
            SELECT FROM pg_proc
            WHERE proname LIKE 'tlog$\_%' AND prorettype = 'trigger'::regtype
              AND oid = CASE class
                  WHEN 'pg_proc'::regclass THEN object
                  WHEN 'pg_trigger'::regclass THEN (SELECT tgfoid FROM pg_trigger WHERE oid = object)
              END)
    END;
END $$;

-- Whether this object type or command tag is left to the target's owner.
CREATE OR REPLACE FUNCTION millrace.is_skipped(kind text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN kind ~* 'foreign|server|user mapping|publication|subscription|security label|large object|access method';
END $$;

REVOKE ALL ON FUNCTION
    millrace.caller,
    millrace.is_in_extension,
    millrace.is_own_ddl,
    millrace.may_repack,
    millrace.is_repack_ddl,
    millrace.snapshot_log_statement,
    millrace.is_snapshot_log_ddl,
    millrace.is_skipped
FROM PUBLIC;
