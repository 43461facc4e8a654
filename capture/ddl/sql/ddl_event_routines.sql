-- Builds the DDL events that capture/ddl/ddl_event.h reads. ddl_trigger_routines.sql has the
-- design. An event's `facts` are a JSON object: an LCR's fields, and what the catalog said at the
-- time.

-- Adds to a statement's settings whether its role is a superuser. A target that lacks the role must
-- not run an ordinary role's statement with a superuser's rights.
CREATE OR REPLACE FUNCTION millrace.with_author_settings(fields jsonb, author text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF fields ? 'settings' AND EXISTS (SELECT FROM pg_roles WHERE rolname = author::name AND rolsuper) THEN
        RETURN jsonb_set(fields, '{settings,is_superuser}', '"on"');
    END IF;
    RETURN fields;
END $$;

-- Writes one event to the WAL, by inserting it into millrace.notice and deleting it. A sequential
-- scan for the delete would make SERIALIZABLE migrations fail each other.
--
-- This function, record_ddl() and follow_ddl() must keep their names and accept the same arguments:
-- an older on_ddl() that has waited for an upgrade's lock goes on to call them.
CREATE OR REPLACE FUNCTION millrace.post(facts jsonb, text_ text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    row_ctid tid;
BEGIN
    PERFORM millrace.record_pending_ddl(facts ->> 'command')
    WHERE facts ->> 'op' = 'ddl' AND NOT facts ? 'skipped' AND NOT facts ? 'capture';
    facts := millrace.with_author_settings(facts, facts ->> 'user');
    IF jsonb_typeof(facts -> 'definition') = 'array' THEN
        facts := facts || jsonb_build_object('definition', ARRAY(
            SELECT millrace.with_author_settings(statement, coalesce(statement ->> 'user', facts ->> 'user'))
            FROM jsonb_array_elements(facts -> 'definition') statement));
    END IF;
    INSERT INTO millrace.notice (facts, text) VALUES (jsonb_strip_nulls(facts), text_)
    RETURNING ctid INTO row_ctid;
    DELETE FROM millrace.notice WHERE ctid = row_ctid;
END $$;

-- A formatted amount that shows how the session's lc_monetary groups digits and marks decimals. The
-- locale's name would be useless to a server that lacks that locale.
CREATE OR REPLACE FUNCTION millrace.money_sample() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substring(1234.5::money::text FROM '1.*[05]');
EXCEPTION WHEN untranslatable_character THEN
    RETURN NULL;
END $$;

-- The session's settings that affect the meaning of a statement, as a JSON object.
CREATE OR REPLACE FUNCTION millrace.ddl_settings() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
                'search_path', replace(current_setting('millrace.caller_path'), '"$user"',
                                       quote_ident(current_setting('millrace.caller'))),
                'standard_conforming_strings',
                    coalesce(nullif(current_setting('millrace.caller_strings', true), ''), 'on'),
                'money_sample', millrace.money_sample())
                || jsonb_object_agg(name, nullif(current_setting(name), ''))
            FROM unnest('{TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output, array_nulls,
                          xmloption, transform_null_equals, default_tablespace, default_table_access_method}'::text[]) name);
END $$;

-- Whether the statement may evaluate an expression that changes a setting. Index expressions do not
-- count, because PostgreSQL undoes their changes.
CREATE OR REPLACE FUNCTION millrace.may_change_settings(tag text, context text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN tag IN ('ALTER TABLE', 'ALTER DOMAIN', 'ALTER TYPE')
        OR tag = 'CREATE TABLE' AND millrace.surrounding_text(context) ~* 'partition';
END $$;

-- Writes a DDL event, adding the statement's role, current schema and settings to `facts`.
CREATE OR REPLACE FUNCTION millrace.emit_ddl_event(tag text, facts jsonb,
                                                   source_text text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.post(
        jsonb_build_object(
            'op', 'ddl',
            'command', tag,
            'user', current_setting('millrace.caller'),
            'current_schema', nullif(current_setting('millrace.caller_schema'), ''),
            'settings', millrace.ddl_settings()) || facts,
        source_text);
END $$;

-- Writes the event for a statement that has just ended. Drops are left to record_drops().
CREATE OR REPLACE FUNCTION millrace.record_command(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rewritten         jsonb := '{}';
    type_oid          oid;
    found_text        record := millrace.locate_statement(context);
    reached           oid[];
    cmd               record;
    relation          pg_class;
    facts             jsonb;
    settings_at_start jsonb;
    sql_text          text := millrace.surrounding_text(context);
BEGIN
    IF tag IN ('ALTER DEFAULT PRIVILEGES', 'DROP OWNED') THEN
        PERFORM millrace.record_privileges(context);
        RETURN;
    END IF;
    SELECT * INTO cmd FROM pg_event_trigger_ddl_commands() WITH ORDINALITY
    ORDER BY command_tag = tag DESC, ordinality LIMIT 1;

    -- A statement that reports no command has changed nothing.
    IF NOT FOUND OR tag ~ '^(DROP|REFRESH|REINDEX)' OR cmd.schema_name IN ('pg_temp', 'millrace') THEN
        RETURN;
    ELSIF tag = 'CREATE EXTENSION' THEN
        PERFORM millrace.record_new_extension(objid) FROM pg_event_trigger_ddl_commands()
        WHERE object_type = 'extension' ORDER BY objid DESC LIMIT 1;
        RETURN;
    ELSIF tag = 'CREATE INDEX' THEN
        PERFORM millrace.note_valid_index(indexrelid) FROM pg_index
        WHERE indexrelid = ANY (millrace.descendants(ARRAY[cmd.objid])) AND indisvalid;
    END IF;
    SELECT * INTO relation FROM pg_class WHERE oid = millrace.table_of(cmd.classid, cmd.objid);

    -- Skip temporary tables and what is dropped with them, an index whose concurrent build failed, and
    -- the maintenance of snapshot logs and pg_repack. A published table is not a snapshot log, whatever
    -- its name.
    IF relation.relpersistence = 't'
       OR (cmd.object_type NOT IN ('table', 'table column')
           AND millrace.ends_with_session(cmd.classid, cmd.objid))
       OR (cmd.object_type = 'index' AND relation.relkind <> 'p'
           AND EXISTS (SELECT FROM pg_index WHERE indexrelid = cmd.objid AND NOT indisvalid))
       OR (relation.relname LIKE 'mlog$\_%'
           AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = relation.oid))
       OR millrace.is_repack_ddl(tag, cmd.classid, cmd.objid, context)
       OR (cmd.schema_name = 'repack' AND millrace.may_repack())
       OR millrace.is_snapshot_log_ddl(tag, cmd.classid, cmd.objid, context) THEN
        RETURN;
    END IF;

    -- Collect what the catalog says about the statement's object.
    IF tag IN ('ALTER TABLE', 'ALTER TYPE') THEN
        rewritten := coalesce(millrace.exchange_state(millrace.statement_key('rewritten', context), NULL), '{}');
    END IF;
    facts := coalesce(
        millrace.relation_facts(cmd.classid, cmd.objid),
        jsonb_build_object('schema', coalesce(
            cmd.schema_name,
            (SELECT nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
             WHERE (e.tableoid, e.oid) = (cmd.classid, cmd.objid)),
            (SELECT nspname FROM pg_namespace WHERE (tableoid, oid) = (cmd.classid, cmd.objid)))));
    IF millrace.is_skipped(tag) OR millrace.is_skipped(cmd.object_type) OR relation.relkind = 'f' THEN
        PERFORM millrace.emit_ddl_event(tag, facts || '{"sql": "", "skipped": true}');
        RETURN;
    END IF;
    IF relation.relkind IN ('r', 'p') THEN
        -- The target may need these before the statement.
        PERFORM millrace.record_new_sequences(relation.oid) WHERE tag IN ('CREATE TABLE', 'ALTER TABLE');
        PERFORM millrace.record_owned_sequence(cmd.objid)
        WHERE tag = 'ALTER SEQUENCE' AND sql_text ~* '\mowned\M';
        PERFORM millrace.record_attached_table(relation.oid, sql_text)
        WHERE tag = 'ALTER TABLE' AND relation.relkind = 'p';
        reached := millrace.reached_tables(tag, relation.oid, cmd.objid, sql_text);
        facts := facts || millrace.row_facts(
            relation.oid, rewritten, reached, CASE WHEN tag LIKE '% TABLE' THEN sql_text ELSE '' END) || CASE tag
            WHEN 'CREATE TABLE' THEN millrace.model_facts(relation, sql_text)
            WHEN 'ALTER TABLE' THEN jsonb_build_object('linked', millrace.linked_relations(relation, sql_text))
            WHEN 'ALTER INDEX' THEN jsonb_build_object('requires', millrace.invalid_partitions(cmd.objid, sql_text))
            ELSE '{}' END || jsonb_build_object(
            'referred', CASE WHEN tag IN ('CREATE TABLE', 'ALTER TABLE', 'COMMENT')
                             THEN millrace.foreign_keys_of(relation.oid, sql_text) END,
            'new_types', millrace.new_types(ARRAY[relation.oid]),
            'conversion',
            CASE WHEN rewritten <> '{}'
                 THEN millrace.conversion_facts(rewritten -> 'old_columns', sql_text) END);
        -- record_columns() misses a partition that gets its primary key by being attached.
        INSERT INTO millrace.column_history
        SELECT t.oid, pg_current_wal_insert_lsn(), millrace.present_columns(t.oid)
        FROM unnest(reached) r(oid),
             LATERAL (SELECT oid FROM pg_class WHERE oid = r.oid AND relreplident = 'f' OFFSET 0) t,
             LATERAL (SELECT FROM pg_constraint
                      WHERE conrelid = t.oid AND contype = 'p' AND millrace.is_own_write(xmin) OFFSET 0) k
        WHERE t.oid <> relation.oid;
    ELSIF tag !~ '^CREATE' THEN
        type_oid := millrace.type_of(cmd.classid, cmd.objid);
    ELSIF tag = 'CREATE SCHEMA' THEN
        facts := facts || jsonb_build_object('new_types', millrace.new_types(ARRAY(
            SELECT objid FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table')));
    END IF;
    IF type_oid IS NOT NULL THEN
        -- A new attribute may bring in a new type, and CASCADE rewrites the typed tables of this
        -- type.
        facts := facts || jsonb_build_object(
            'users', millrace.type_users(type_oid),
            'new_types', millrace.new_types(ARRAY(
                SELECT DISTINCT u.relid
                FROM millrace.type_use u JOIN pg_type t ON t.oid = u.typid AND t.typtype = 'c'
                WHERE u.typid = type_oid)),
            'relatives', ARRAY(
                SELECT millrace.table_facts(key::oid) - 'outline'
                       || jsonb_build_object('rewritten', value)
                FROM jsonb_each(rewritten - 'old_columns')));
    END IF;
    IF tag IN ('CREATE TABLE AS', 'SELECT INTO') THEN
        PERFORM millrace.emit_ddl_event(
            tag, facts || jsonb_build_object('sql', millrace.empty_table_sql(relation.oid)));
        PERFORM millrace.record_initial_privileges();
        RETURN;
    END IF;

    -- A SQL function's text is read from the catalog. If the function has replaced itself, that
    -- text is not what ran.
    IF cmd.classid = 'pg_proc'::regclass
       AND strpos(context, (SELECT format('SQL function "%s" statement', proname)
                            FROM pg_proc WHERE oid = cmd.objid)) > 0
    THEN
        found_text.source_text := NULL;
    END IF;

    -- Record when a function was replaced, for locate_statement() in other sessions.
    PERFORM millrace.exchange_state('function ' || proname, NULL)
    FROM pg_proc WHERE cmd.classid = tableoid AND oid = cmd.objid;

    -- If a setting changed while the statement ran, it is unknown which of its names and literals
    -- were read under which value.
    IF millrace.may_change_settings(tag, context) THEN
        settings_at_start := millrace.exchange_state(millrace.statement_key('settings', context), NULL);
        facts := facts || coalesce((
            SELECT jsonb_build_object(
                'settings', settings_at_start,
                'problem', 'it changed ' || string_agg(key, ' and ') || ' while it ran')
            FROM jsonb_each(millrace.ddl_settings()) WHERE value <> settings_at_start -> key
            HAVING count(*) > 0), '{}');
    END IF;

    PERFORM millrace.emit_ddl_event(
        tag,
        facts || millrace.result_facts(tag, cmd.classid, cmd.objid) || jsonb_build_object(
            'place', found_text.place,
            'ordinal', found_text.ordinal,
            'is_own', cmd.classid = 'pg_class'::regclass AND cmd.objid = relation.oid,
            'schemas', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN millrace.schemas_of_names(context) END,
            'granted', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN millrace.granted_relations(sql_text) END,
            'strangers', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN
                millrace.skipped_relations(current_setting('millrace.caller_schemas')::name[], sql_text) END),
        found_text.source_text);
    PERFORM millrace.record_numbered_sequences(relation.oid), millrace.record_numbered_not_nulls(relation.oid)
    WHERE tag IN ('CREATE TABLE', 'ALTER TABLE');
    PERFORM millrace.record_initial_privileges() WHERE tag ~ '^(CREATE|ALTER TABLE)';

    -- DETACH PARTITION CONCURRENTLY needs a second statement on the target.
    IF relation.relkind = 'p' AND context = '' AND sql_text ~* '\mdetach\M' THEN
        facts := millrace.detached_partition_check(sql_text, current_setting('millrace.caller_path'));
        PERFORM millrace.emit_ddl_event(tag, facts) WHERE facts IS NOT NULL;
    END IF;
END $$;

-- Saves what the end of a statement needs, and writes the definitions that the statement may need.
CREATE OR REPLACE FUNCTION millrace.record_start(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tag IN ('DROP INDEX', 'DROP EXTENSION', 'DROP OWNED') THEN
        PERFORM millrace.save_drop_facts(tag, context);
    END IF;
    IF tag IN ('ALTER DEFAULT PRIVILEGES', 'DROP OWNED') THEN
        PERFORM millrace.save_privileges(tag, context);
    ELSIF millrace.may_change_settings(tag, context) THEN
        PERFORM millrace.exchange_state(millrace.statement_key('settings', context), millrace.ddl_settings());
    END IF;
    IF tag !~ '^(DROP INDEX|REINDEX|REFRESH)' THEN
        PERFORM millrace.record_missed_ddl(tag, context);
    END IF;
END $$;

-- Dispatches on the trigger's event. A table rewrite only saves state.
CREATE OR REPLACE FUNCTION millrace.record_ddl(event text, tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF event = 'sql_drop' AND tag NOT LIKE 'DROP %' THEN
        RETURN;
    ELSIF event = 'ddl_command_start' THEN
        PERFORM millrace.record_start(tag, context);
    ELSIF event = 'ddl_command_end' THEN
        PERFORM millrace.record_command(tag, context);
    ELSIF event = 'sql_drop' THEN
        -- Unless it only drops parts of a snapshot log.
        PERFORM millrace.record_drops(context)
        WHERE millrace.snapshot_log_statement(context) IS NULL OR EXISTS (
            SELECT FROM pg_event_trigger_dropped_objects() WHERE original AND NOT CASE object_type
                WHEN 'function' THEN address_names[2] LIKE 'tlog$\_%'
                WHEN 'trigger' THEN address_names[3] LIKE 'TLOG$%'
                WHEN 'policy' THEN address_names[2] LIKE 'mlog$\_%'
                WHEN 'table' THEN object_name LIKE 'mlog$\_%'
                    AND objid NOT IN (SELECT relid FROM millrace.capture_table)
                ELSE false END);
    ELSIF tag IN ('ALTER TABLE', 'ALTER TYPE')
          AND (SELECT relpersistence <> 't' FROM pg_class
               WHERE oid = pg_event_trigger_table_rewrite_oid()) THEN
        INSERT INTO millrace.ddl_state AS s (name, value)
        VALUES (millrace.statement_key('rewritten', context), jsonb_build_object(
            pg_event_trigger_table_rewrite_oid()::text, pg_event_trigger_table_rewrite_reason(),
            'old_columns', nullif(current_setting('millrace.old_columns', true), '')::jsonb))
        ON CONFLICT (name, xid) DO UPDATE SET value = excluded.value || coalesce(s.value, '{}');
    END IF;
END $$;

REVOKE ALL ON FUNCTION
    millrace.with_author_settings,
    millrace.post,
    millrace.ddl_settings,
    millrace.may_change_settings,
    millrace.emit_ddl_event,
    millrace.record_command,
    millrace.record_start,
    millrace.record_ddl
FROM PUBLIC;
