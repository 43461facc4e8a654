-- DDL recovery: how a statement that ran on the source reaches the stream.
--
-- Logical decoding carries no DDL. So an event trigger inserts a DDL event into table
-- millrace.notice (which has nothing to do with RAISE NOTICE) and deletes it again. That leaves the
-- event in the WAL, in order with its transaction's row changes. PostgreSQL does not give a trigger
-- the text of the statement that fired it, only the client's whole query string or an error
-- context. The trigger therefore counts the statements of that larger text, and cuts its own out
-- (script_routines.sql). Capture checks the result against the command tag (statement_split.h).
--
-- Invariants:
-- - A statement that should be replicated is recorded, or else an event with a "problem" is, which
--   the target parks. An error in these triggers becomes a warning. It fails the application's DDL
--   only if the problem cannot be recorded either.
-- - What an event says about the catalog is read inside the statement's own transaction. By the
--   time capture decodes the event, the object may have been renamed or dropped.
-- - No role can hide a statement, or have another run in its place, by changing a setting. Any role
--   can set any millrace.* setting, even from a function that runs in the middle of a statement. So
--   a setting only carries a value from one of our triggers to the next, with none of the role's
--   code in between, and is always written before it is read. State that must last longer is in
--   table millrace.ddl_state.
-- - A statement costs in proportion to its own text and to the objects that it changes, and not to
--   the size of the database, of its script or of its transaction. So every query here must find its
--   rows through an index.
--
-- The case that forces the design is one query string such as
--     BEGIN; ALTER TABLE t ADD a int; ROLLBACK; ALTER TABLE t ADD b int; UPDATE t SET b = 1
-- Only the second ALTER TABLE may reach the target, and it must come before the UPDATE's rows. Both
-- fire the trigger with the same current_query(), so only a count that survives the rollback tells
-- them apart.
--
-- Rejected:
-- - Replaying current_query(). It would repeat the string's DML and its rolled-back statements.
-- - Deparsing the command. That takes a C extension on the source.
-- - pg_logical_emit_message() in place of the table. Any role may call it, and so could forge a
--   statement for the target to run.
-- - Signed settings. A role could still erase one, or set it back to an earlier value.
--
-- Session settings that hold state. Those marked * last for the session, and the others for the
-- transaction.
--   Setting                  Set by                   Read by
--   millrace.caller          note_caller()            caller(), ddl_settings(), emit_ddl_event()
--   millrace.caller_path     note_caller()            ddl_settings(), record_command()
--   millrace.caller_schema   note_caller()            emit_ddl_event()
--   millrace.caller_schemas  note_caller()            record_command(), schemas_of_names(),
--                                                     prepare_ddl(), schemas_in(), relation_named()
--   millrace.caller_strings  note_caller()            ddl_settings(), has_backslashes()
--   millrace.statement       save_client_statement()  surrounding_text()
--   millrace.ordinal         save_client_statement()  statement_key()
--   millrace.statement_end   find_statement()         locate_statement()
--   millrace.batch           save_batch()             client_statement(), which checks its digest
--   millrace.batch_row *     save_batch()             last_batch(), which checks the row
--   millrace.place_row       nested_statement()       the same, which checks the row
--   millrace.old_columns     save_old_column_types()  record_ddl(), at a table rewrite
--   millrace.indexes *       save_drop_facts()        dropped_index_tables()
--   millrace.internal *      common/pg/connect.c,     is_own_ddl()
--                            schema_begin.sql
--
-- This script has the trigger functions, and event_triggers.sql attaches them. It must be the last
-- script of an upgrade, because on_ddl() calls the others.

-- Saves the role and the name resolution settings of the statement, which on_ddl() cannot see
-- because it is SECURITY DEFINER. It fires just before on_ddl(). It has no search_path of its own,
-- since it must read the caller's, so it runs with the caller's rights and qualifies every name.
CREATE OR REPLACE FUNCTION millrace.note_caller() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('millrace.caller_path',
                                  pg_catalog.current_setting('search_path'), true),
            pg_catalog.set_config('millrace.caller_schema',
                                  COALESCE(pg_catalog.current_schema()::pg_catalog.text, ''), true),
            pg_catalog.set_config('millrace.caller_schemas',
                                  pg_catalog.current_schemas(true)::pg_catalog.text, true),
            pg_catalog.set_config('millrace.caller_strings',
                                  pg_catalog.current_setting('standard_conforming_strings'), true),
            pg_catalog.set_config('millrace.caller', CURRENT_USER, true);
END $$;

-- Whether any capture in this database replicates DDL. An upgrade locks the table briefly, which
-- must not trip a short lock_timeout of the application's.
CREATE OR REPLACE FUNCTION millrace.captures_ddl() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM millrace.capture WHERE ddl);
END $$;

-- Whether this transaction is SERIALIZABLE, and an overlapping SERIALIZABLE transaction has read
-- millrace.capture.
CREATE OR REPLACE FUNCTION millrace.has_serializable_peer() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'serializable' THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_locks l
                   JOIN pg_database d ON d.oid = l.database AND d.datname = current_database()
                   WHERE l.mode = 'SIReadLock' AND l.pid IS DISTINCT FROM pg_backend_pid()
                     AND l.relation = 'millrace.capture'::regclass);
END $$;

-- The function of the event triggers. It records the statement, keeps the publication and replica
-- identities up to date, and updates the name history. Each of the three has its own exception
-- block, so that one failure does not undo the others. It sets standard_conforming_strings because
-- the regular expressions of the functions it calls depend on that. It asks for index lookups, whatever
-- the statistics say, because a migration fills the catalog while the session keeps its plans.
CREATE OR REPLACE FUNCTION millrace.on_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
DECLARE
    context        text;
    outer_context  text;
    message_locale text := current_setting('lc_messages');
    should_record  boolean;
    is_own         boolean := false;
    in_extension   boolean := false;
    statement      text;
    ordinal        text;
BEGIN
    BEGIN
        should_record := millrace.captures_ddl();
        -- The context's lines after the first say what ran the statement. They must be in English
        -- to be parsed.
        PERFORM set_config('lc_messages', 'C', true) WHERE message_locale !~ '^(C|POSIX|en_)';
        GET DIAGNOSTICS context = PG_CONTEXT;
        -- A statement's text is not escaped in the context, so it could imitate the lines that
        -- follow it. But an error that has a position omits the innermost statement from its
        -- context, which shows where that statement ends. The error must come from a cast that
        -- PL/pgSQL itself makes in this function, or the innermost statement would be one of ours.
        IF strpos(context, E'\nSQL statement "') = nullif(strpos(context, E'\n'), 0) THEN
            BEGIN
                DECLARE
                    probe regtype := '+'::text;
                BEGIN
                END;
            EXCEPTION WHEN syntax_error THEN
                GET STACKED DIAGNOSTICS outer_context = PG_EXCEPTION_CONTEXT;
            END;
            outer_context := regexp_replace(outer_context, '^invalid type name [^\n]*\n[^\n]*', '');
        END IF;
        PERFORM set_config('lc_messages', message_locale, true)
        WHERE message_locale !~ '^(C|POSIX|en_)';
        SELECT * INTO context, is_own, in_extension
        FROM millrace.find_statement(TG_EVENT, TG_TAG, context, outer_context);
        statement := current_setting('millrace.statement', true);
        ordinal := current_setting('millrace.ordinal', true);
        -- An extension's script runs on the target too.
        IF should_record AND NOT is_own AND NOT in_extension THEN
            PERFORM millrace.record_ddl(TG_EVENT, TG_TAG, context);
        END IF;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'Millrace could not record this change of schema: %', SQLERRM;
        -- The rollback has undone these, and the blocks below need them.
        PERFORM set_config('millrace.statement', statement, true), set_config('millrace.ordinal', ordinal, true)
        WHERE context = '';
        BEGIN
            PERFORM millrace.post(jsonb_build_object(
                'op', 'ddl', 'command', TG_TAG, 'sql', '',
                'problem', format('the event trigger failed, with SQLSTATE %s', SQLSTATE)), NULL);
        EXCEPTION WHEN undefined_table OR undefined_function OR invalid_schema_name THEN
            RAISE WARNING 'Millrace could not tell the target so either: %', SQLERRM;
        END;
    END;
    BEGIN
        -- Keep the publication and the replica identities up to date.
        IF TG_EVENT = 'ddl_command_start' THEN
            PERFORM millrace.prepare_ddl(TG_TAG, context)
            WHERE TG_TAG IN ('ALTER TABLE', 'DROP INDEX') AND NOT is_own;
            -- follow_drops() needs these too.
            PERFORM millrace.save_drop_facts(TG_TAG, context) WHERE TG_TAG = 'DROP INDEX' AND NOT should_record;
            PERFORM millrace.unpublish_configuration(context)
            WHERE TG_TAG = 'ALTER EXTENSION' AND should_record AND NOT is_own AND NOT in_extension;
        ELSIF TG_EVENT = 'sql_drop' THEN
            PERFORM millrace.follow_ddl(TG_EVENT);
        ELSIF TG_EVENT = 'ddl_command_end' THEN
            IF TG_TAG = 'ALTER TABLE' AND NOT is_own THEN
                PERFORM millrace.republish_tables(context);
                PERFORM millrace.record_user_identity(context);
            ELSIF TG_TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION') THEN
                PERFORM millrace.republish_tables(context) WHERE NOT in_extension;
                PERFORM millrace.publish_new_configuration();
            END IF;
            -- Publishing a new table reads and writes our tables, which would make concurrent
            -- SERIALIZABLE migrations fail each other. In that case capture publishes and copies
            -- the table later.
            IF TG_TAG <> 'CREATE TABLE' OR NOT millrace.has_serializable_peer() THEN
                PERFORM millrace.follow_ddl(TG_EVENT, context);
            ELSE
                PERFORM millrace.record_parent_name(c.oid) FROM pg_event_trigger_ddl_commands() d
                JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
                WHERE c.relkind = 'p' AND EXISTS (SELECT FROM millrace.capture WHERE rules <> 0);
            END IF;
        END IF;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'Millrace could not follow this change of schema: %', SQLERRM;
    END;

    -- Update the histories of names and of columns.
    IF TG_EVENT IN ('ddl_command_end', 'sql_drop') THEN
        BEGIN
            PERFORM millrace.update_name_history(context) WHERE TG_EVENT = 'ddl_command_end';
            PERFORM millrace.record_columns(TG_EVENT, TG_TAG, context);
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'Millrace could not record the names in this change of schema: %', SQLERRM;
        END;
    END IF;
    -- Other roles' code may run later in the transaction, and the text may have a password.
    IF context = '' THEN
        PERFORM set_config('millrace.statement', '', true);
    END IF;
END $$;

REVOKE ALL ON FUNCTION
    millrace.captures_ddl,
    millrace.on_ddl
FROM PUBLIC;
