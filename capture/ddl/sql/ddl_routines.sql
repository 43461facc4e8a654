-- The event triggers, which run inside the application's own DDL. They let it fail only if they can
-- neither record it nor tell the target so. session_routines.sql says what they may trust.

-- A scan of the whole table would make SERIALIZABLE migrations fail each other.
CREATE OR REPLACE FUNCTION millrace.post(facts jsonb, text_ text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    place tid;
BEGIN
    PERFORM millrace.note_ddl(facts ->> 'command') WHERE facts ->> 'op' = 'ddl' AND NOT facts ? 'skipped' AND NOT facts ? 'capture';
    INSERT INTO millrace.notice (facts, text) VALUES (jsonb_strip_nulls(facts), text_) RETURNING ctid INTO place;
    DELETE FROM millrace.notice WHERE ctid = place;
END $$;

-- How the session's lc_monetary groups digits and marks decimals. Its name would tell nothing to a server that lacks it.
CREATE OR REPLACE FUNCTION millrace.money_sample() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substring(1234.5::money::text FROM '1.*[05]');
EXCEPTION WHEN untranslatable_character THEN
    RETURN NULL;
END $$;

-- The session's settings that affect what a statement means.
CREATE OR REPLACE FUNCTION millrace.ddl_settings() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
                'search_path', replace(current_setting('millrace.caller_path'), '"$user"', quote_ident(current_setting('millrace.caller'))),
                'standard_conforming_strings', coalesce(nullif(current_setting('millrace.caller_strings', true), ''), 'on'),
                'money_sample', millrace.money_sample())
                || jsonb_object_agg(name, nullif(current_setting(name), ''))
            FROM unnest('{TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output, array_nulls,
                          xmloption, transform_null_equals, default_tablespace, default_table_access_method}'::text[]) name);
END $$;

-- Whether the statement may evaluate an expression that changes a setting. An index's expressions cannot, as
-- PostgreSQL takes their changes back.
CREATE OR REPLACE FUNCTION millrace.may_change_settings(tag text, context text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN tag IN ('ALTER TABLE', 'ALTER DOMAIN', 'ALTER TYPE') OR tag = 'CREATE TABLE' AND millrace.surrounding_text(context) ~* 'partition';
END $$;

-- Whether this transaction is SERIALIZABLE, and so is another that overlaps it and has read our tables.
CREATE OR REPLACE FUNCTION millrace.has_serializable_peer() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'serializable' THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database AND d.datname = current_database()
                   WHERE l.mode = 'SIReadLock' AND l.pid IS DISTINCT FROM pg_backend_pid() AND l.relation = 'millrace.capture'::regclass);
END $$;

CREATE OR REPLACE FUNCTION millrace.post_ddl(tag text, facts jsonb, text_ text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.post(jsonb_build_object(
        'op', 'ddl', 'command', tag, 'user', current_setting('millrace.caller'),
        'current_schema', nullif(current_setting('millrace.caller_schema'), ''), 'settings', millrace.ddl_settings()) || facts, text_);
END $$;

-- Where the statement's text is: which of the client's statements that define something it is, or
-- the same within what a function ran. It must be called once for each of them.
CREATE OR REPLACE FUNCTION millrace.locate(context text, OUT place text, OUT ordinal bigint, OUT text_ text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    called text[] := regexp_match(context, '^SQL function "([^\n]*)" statement (\d+)');
BEGIN
    place := CASE WHEN context = '' THEN 'client' WHEN called IS NULL THEN 'statement' ELSE 'function' END;
    text_ := CASE WHEN context = '' THEN current_query() END;
    ordinal := 1;
    IF called IS NULL AND context <> '' THEN
        text_ := substring(left(context, current_setting('millrace.statement_end')::integer) FROM '^SQL statement "(.*)"$');
    END IF;
    IF called IS NOT NULL THEN
        SELECT CASE count(DISTINCT prosrc) WHEN 1 THEN min(prosrc) END, called[2] INTO text_, ordinal
        FROM pg_proc WHERE proname = called[1]::name AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql');
        -- Another function's name may imitate the line.
        IF EXISTS (SELECT FROM pg_proc WHERE proname > (called[1] || '" statement ')::name AND proname < (called[1] || '" statement!')::name) THEN
            text_ := NULL;
        END IF;
        -- Another session may have replaced it since it was called. A transaction's snapshot would not show that.
        IF current_setting('transaction_isolation') = 'read committed' THEN
            text_ := CASE WHEN NOT EXISTS (SELECT FROM millrace.ddl_state WHERE name = 'function ' || called[1]
                                           AND noted > statement_timestamp() AND xid <> pg_current_xact_id()) THEN text_ END;
        END IF;
    ELSIF strpos(rtrim(text_, E'; \t\r\n'), ';') = 0 THEN
        RETURN;
    ELSIF context <> '' THEN
        -- An error takes a function's whole string back, and this count with it.
        INSERT INTO millrace.ddl_state AS s (name, value) VALUES ('count ' || hashtextextended(context, 0), '1')
        ON CONFLICT (name, xid) DO UPDATE SET value = to_jsonb(s.value::bigint + 1) RETURNING value::bigint INTO ordinal;
    ELSE
        ordinal := millrace.count_statement();
    END IF;
END $$;

-- A drop is made anew from the catalog, an object at a time, since one statement may name temporary
-- ones too, and ones that the rules treat differently.
CREATE OR REPLACE FUNCTION millrace.record_drops(statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    o       record;
    several boolean := (SELECT count(*) > 1 FROM pg_event_trigger_dropped_objects() WHERE original);
    spreads boolean := EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE normal) AND (several OR statement ~* '\mcascade\M');
    lenient boolean := several OR statement ~* '\mif\s+exists\M';
BEGIN
    FOR o IN
        SELECT d.*, upper(replace(object_type, ' object', '')) AS kind,
               CASE WHEN object_type = 'index' THEN nullif(current_setting('millrace.indexes', true), '')::jsonb -> objid::text END AS indexed,
               CASE WHEN classid = 'pg_type'::regclass THEN millrace.type_users(objid) END AS users,
               CASE WHEN object_type IN ('trigger', 'policy', 'rule', 'table', 'view', 'sequence', 'materialized view', 'foreign table')
                    THEN address_names[1:2] WHEN object_type = 'schema' THEN address_names ELSE ARRAY[schema_name] END AS names
        FROM pg_event_trigger_dropped_objects() d WHERE original AND NOT is_temporary AND object_type <> 'default acl'
    LOOP
        CONTINUE WHEN o.names[1] IN ('pg_temp', 'millrace') OR o.object_identity ~ '^millrace_' AND o.kind = 'PUBLICATION';
        IF o.names[1] = 'repack' OR o.kind = 'TRIGGER' AND o.address_names[3] LIKE '%repack\_trigger'
           OR o.kind = 'INDEX' AND o.object_name = ANY (ARRAY(
               SELECT 'index_' || indexrelid FROM pg_index WHERE indrelid = (o.indexed ->> 'relid')::oid)) THEN
            CONTINUE WHEN millrace.may_repack();
        END IF;
        PERFORM millrace.post_ddl('DROP ' || o.kind,
            jsonb_build_object('schema', o.names[1], 'table', o.names[2], 'users', o.users, 'outline',
                (SELECT outline - 'name' FROM millrace.capture_table WHERE relid = o.objid AND o.kind = 'TABLE' LIMIT 1))
            || coalesce(o.indexed, '{}')
            || CASE WHEN millrace.is_skipped(o.kind) OR o.indexed ? 'skipped' THEN '{"sql": "", "skipped": true}' ELSE jsonb_build_object('sql', concat(
                   -- The target never had an index whose concurrent build failed, nor statistics on a temporary table,
                   -- and may keep a type's values as text.
                   'DROP ', o.kind, CASE WHEN lenient OR o.users IS NOT NULL OR o.kind IN ('INDEX', 'STATISTICS') THEN ' IF EXISTS ' ELSE ' ' END,
                   CASE o.kind WHEN 'AGGREGATE' THEN regexp_replace(o.object_identity, '\(\)$', '(*)') ELSE o.object_identity END,
                   CASE WHEN spreads THEN ' CASCADE' END)) END);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION millrace.record_command(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rewritten jsonb := '{}';
    type_oid  oid;
    source    record;
    c         record;
    base      pg_class;
    facts     jsonb;
    at_start  jsonb;
BEGIN
    IF tag ~ '^(CREATE|ALTER|DROP|COMMENT|GRANT|REVOKE)' THEN
        source := millrace.locate(context);
    END IF;
    SELECT * INTO c FROM pg_event_trigger_ddl_commands() WITH ORDINALITY ORDER BY command_tag = tag DESC, ordinality LIMIT 1;
    -- Without a row it has changed nothing.
    IF NOT FOUND OR tag ~ '^(DROP|REFRESH|REINDEX)' OR c.schema_name IN ('pg_temp', 'millrace') THEN
        RETURN;
    END IF;
    SELECT * INTO base FROM pg_class WHERE oid = millrace.table_of(c.classid, c.objid);
    -- A published table is no snapshot log, whatever it has been renamed to.
    IF base.relpersistence = 't' OR (base.relname LIKE 'mlog$\_%' AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = base.oid))
       OR millrace.is_repack_work(tag, c.classid, c.objid, context) OR (c.schema_name = 'repack' AND millrace.may_repack())
       OR millrace.is_log_work(tag, c.classid, c.objid, context) THEN
        RETURN;
    END IF;
    IF tag IN ('ALTER TABLE', 'ALTER TYPE') THEN
        rewritten := coalesce(millrace.exchange_state('rewritten ' || hashtextextended(context, 0), NULL), '{}');
    END IF;
    facts := coalesce(millrace.table_facts(base.oid), jsonb_build_object('schema', coalesce(
        c.schema_name, (SELECT nspname FROM pg_namespace WHERE (tableoid, oid) = (c.classid, c.objid)))));
    IF millrace.is_skipped(tag) OR millrace.is_skipped(c.object_type) OR base.relkind IN ('m', 'f') THEN
        PERFORM millrace.post_ddl(tag, facts || '{"sql": "", "skipped": true}');
        RETURN;
    END IF;
    IF base.relkind IN ('r', 'p') THEN
        facts := facts || millrace.row_facts(base.oid, rewritten) || jsonb_build_object(
            'new_types', millrace.new_types(ARRAY[base.oid]),
            'conversion', CASE WHEN rewritten <> '{}' THEN millrace.conversion_facts(rewritten -> 'old_columns', millrace.surrounding_text(context)) END);
        INSERT INTO millrace.key_birth
        SELECT t.oid, pg_current_wal_insert_lsn() - '0/0', pg_current_xact_id()::text::numeric % 4294967296
        FROM pg_class t JOIN pg_constraint k ON k.conrelid = t.oid AND k.contype = 'p' AND millrace.is_own_write(k.xmin)
        WHERE t.oid = ANY (millrace.descendants(ARRAY[base.oid])) AND t.relreplident = 'f' ON CONFLICT DO NOTHING;
    ELSIF tag !~ '^CREATE' THEN
        type_oid := millrace.type_of(c.classid, c.objid);
    ELSIF tag = 'CREATE SCHEMA' THEN
        facts := facts || jsonb_build_object('new_types', millrace.new_types(ARRAY(
            SELECT objid FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table')));
    END IF;
    IF type_oid IS NOT NULL THEN
        -- An attribute may bring a new type, and CASCADE rewrites the tables that are OF this one.
        facts := facts || jsonb_build_object('users', millrace.type_users(type_oid), 'new_types', millrace.new_types(ARRAY(
            SELECT DISTINCT u.relid FROM millrace.type_use u JOIN pg_type t ON t.oid = u.typid AND t.typtype = 'c' WHERE u.typid = type_oid)),
            'relatives', ARRAY(SELECT millrace.table_facts(key::oid) - 'outline' || jsonb_build_object('rewritten', value)
                               FROM jsonb_each(rewritten - 'old_columns')));
    END IF;
    IF tag IN ('CREATE TABLE AS', 'SELECT INTO') THEN
        PERFORM millrace.post_ddl(tag, facts || jsonb_build_object('sql', millrace.empty_table_sql(base.oid)));
        RETURN;
    END IF;
    -- A SQL function's statements are read from the catalog, so one that replaces itself could pass others off.
    IF c.classid = 'pg_proc'::regclass AND strpos(context, (SELECT format('SQL function "%s" statement', proname) FROM pg_proc WHERE oid = c.objid)) > 0 THEN
        source.text_ := NULL;
    END IF;
    PERFORM millrace.exchange_state('function ' || proname, NULL) FROM pg_proc WHERE c.classid = tableoid AND oid = c.objid;
    -- Some of its names and values were then read one way and some another, and nothing says which.
    IF millrace.may_change_settings(tag, context) THEN
        at_start := millrace.exchange_state('settings ' || hashtextextended(context, 0), NULL);
        facts := facts || coalesce((
            SELECT jsonb_build_object('settings', at_start, 'problem', 'it changed ' || string_agg(key, ' and ') || ' while it ran')
            FROM jsonb_each(millrace.ddl_settings()) WHERE value <> at_start -> key HAVING count(*) > 0), '{}');
    END IF;
    -- A long script goes into the WAL once in each transaction, and not with each of its statements.
    IF source.place = 'client' AND strpos(rtrim(source.text_, E'; \t\r\n'), ';') > 0 THEN
        INSERT INTO millrace.ddl_state (name) VALUES (millrace.script_name()) ON CONFLICT DO NOTHING;
        source.text_ := CASE WHEN FOUND THEN source.text_ END;
    END IF;
    PERFORM millrace.post_ddl(tag, facts || jsonb_build_object(
        'place', source.place, 'ordinal', source.ordinal, 'is_own', c.classid = 'pg_class'::regclass AND c.objid = base.oid,
        'schemas', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN millrace.schemas_of_names(context) END,
        'strangers', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN millrace.strangers(current_setting('millrace.caller_schemas')::name[]) END), source.text_);
    IF base.relkind = 'p' AND context = '' AND source.ordinal = 1 THEN
        facts := millrace.detached_check(current_query(), current_setting('millrace.caller_path'));
        PERFORM millrace.post_ddl(tag, facts) WHERE facts IS NOT NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION millrace.record_ddl(event text, tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF event = 'ddl_command_start' AND tag = 'DROP INDEX' THEN
        -- Once it is gone, nothing says whose it was. CONCURRENTLY commits in between, and lets nothing be
        -- written before it, so this is a setting. None of the role's code runs until it is read.
        PERFORM set_config('millrace.indexes', coalesce(jsonb_object_agg(i.indexrelid::text, millrace.table_facts(i.indrelid)
                    || CASE t.relkind WHEN 'm' THEN '{"skipped": true}' ELSE '{}' END::jsonb), '{}')::text, false)
        FROM millrace.indexes_in(millrace.surrounding_text(context)) x(oid)
        JOIN pg_index i ON i.indexrelid = x.oid JOIN pg_class t ON t.oid = i.indrelid;
    ELSIF event = 'ddl_command_start' AND millrace.may_change_settings(tag, context) THEN
        PERFORM millrace.exchange_state('settings ' || hashtextextended(context, 0), millrace.ddl_settings());
    ELSIF event = 'ddl_command_start' OR (event = 'sql_drop' AND tag NOT LIKE 'DROP %') THEN
        RETURN;
    ELSIF millrace.is_in_extension() THEN
        RETURN;  -- Its script runs on the target too.
    ELSIF event = 'ddl_command_end' THEN
        PERFORM millrace.record_command(tag, context);
    ELSIF event = 'sql_drop' THEN
        PERFORM millrace.record_drops(millrace.surrounding_text(context))
        WHERE millrace.log_statement(context) IS NULL OR EXISTS (
            SELECT FROM pg_event_trigger_dropped_objects() WHERE original AND NOT CASE object_type
                WHEN 'function' THEN address_names[2] LIKE 'tlog$\_%'
                WHEN 'trigger' THEN address_names[3] LIKE 'TLOG$%'
                WHEN 'policy' THEN address_names[2] LIKE 'mlog$\_%'
                WHEN 'table' THEN object_name LIKE 'mlog$\_%' AND objid NOT IN (SELECT relid FROM millrace.capture_table)
                ELSE false END);
    ELSIF tag IN ('ALTER TABLE', 'ALTER TYPE')
          AND (SELECT relpersistence <> 't' FROM pg_class WHERE oid = pg_event_trigger_table_rewrite_oid()) THEN
        -- By context, since the rewrite may call a function that runs DDL of its own.
        INSERT INTO millrace.ddl_state AS s (name, value) VALUES ('rewritten ' || hashtextextended(context, 0), jsonb_build_object(
            pg_event_trigger_table_rewrite_oid()::text, pg_event_trigger_table_rewrite_reason(),
            'old_columns', nullif(current_setting('millrace.old_columns', true), '')::jsonb))
        ON CONFLICT (name, xid) DO UPDATE SET value = excluded.value || coalesce(s.value, '{}');
    END IF;
END $$;

-- An upgrade locks the table for a moment, which an application's short lock_timeout must not notice.
CREATE OR REPLACE FUNCTION millrace.captures_ddl() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM millrace.capture WHERE ddl);
END $$;

-- Our functions' regular expressions need standard strings, whatever the session has set.
CREATE OR REPLACE FUNCTION millrace.on_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off AS $$
DECLARE
    context  text;
    callers  text;
    own_end  integer := 0;
    language text := current_setting('lc_messages');
    records  boolean;
    is_own   boolean := false;
BEGIN
    BEGIN
        records := millrace.captures_ddl();
        -- The lines after our own say what ran the statement, in the session's language.
        PERFORM set_config('lc_messages', 'C', true) WHERE language !~ '^(C|POSIX|en_)';
        GET DIAGNOSTICS context = PG_CONTEXT;
        context := regexp_replace(context, '^[^\n]*\n?', '');
        -- A statement's text is not escaped there, so it can imitate the lines that follow it. But an error
        -- with a position leaves the innermost statement out of its context, which shows where that ends.
        -- It must come from a cast that PL/pgSQL itself makes, here, or the innermost would be one of ours.
        IF starts_with(context, 'SQL statement "') THEN
            BEGIN
                DECLARE
                    probe regtype := '+'::text;
                BEGIN
                END;
            EXCEPTION WHEN syntax_error THEN
                GET STACKED DIAGNOSTICS callers = PG_EXCEPTION_CONTEXT;
            END;
            callers := regexp_replace(callers, '^invalid type name [^\n]*\n[^\n]*', '');
            IF right(context, length(callers) + 1) = '"' || callers THEN
                own_end := length(context) - length(callers);
            END IF;
        END IF;
        PERFORM set_config('lc_messages', language, true) WHERE language !~ '^(C|POSIX|en_)';
        PERFORM set_config('millrace.statement_end', own_end::text, true);
        -- At a rewrite, the role's own code may have run since the caller was noted.
        is_own := TG_EVENT <> 'table_rewrite' AND millrace.is_own_ddl(substr(context, own_end));
        PERFORM millrace.record_ddl(TG_EVENT, TG_TAG, context) WHERE records AND NOT is_own;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'Millrace could not record this change of schema: %', SQLERRM;
        BEGIN
            PERFORM millrace.post(jsonb_build_object('op', 'ddl', 'command', TG_TAG, 'sql', '', 'problem',
                                                     format('the event trigger failed, with SQLSTATE %s', SQLSTATE)), NULL);
        EXCEPTION WHEN undefined_table OR undefined_function OR invalid_schema_name THEN
            RAISE WARNING 'Millrace could not tell the target so either: %', SQLERRM;
        END;
    END;
    BEGIN
        IF TG_EVENT = 'ddl_command_start' THEN
            PERFORM millrace.prepare_ddl(TG_TAG, context) WHERE TG_TAG IN ('ALTER TABLE', 'DROP INDEX') AND NOT is_own;
        ELSIF TG_EVENT <> 'table_rewrite' THEN
            IF (TG_EVENT, TG_TAG) = ('ddl_command_end', 'ALTER TABLE') AND NOT is_own THEN
                PERFORM millrace.republish_logged(context);
                PERFORM millrace.note_chosen_identity(context);
            END IF;
            -- Publishing a new table reads and writes our tables, by which SERIALIZABLE migrations would fail each other.
            -- Beside another one it is left for capture to publish and copy, as when the publication is locked.
            IF (TG_EVENT, TG_TAG) <> ('ddl_command_end', 'CREATE TABLE') OR NOT millrace.has_serializable_peer() THEN
                PERFORM millrace.follow_ddl(TG_EVENT);
            ELSE
                PERFORM millrace.note_parents() FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
                WHERE c.relkind = 'p' AND EXISTS (SELECT FROM millrace.capture WHERE rules <> 0);
            END IF;
        END IF;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'Millrace could not follow this change of schema: %', SQLERRM;
    END;
    IF TG_EVENT = 'ddl_command_end' THEN
        BEGIN
            PERFORM millrace.follow_names();
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'Millrace could not note the names in this change of schema: %', SQLERRM;
        END;
    END IF;
END $$;

REVOKE ALL ON FUNCTION millrace.post, millrace.ddl_settings, millrace.may_change_settings, millrace.post_ddl, millrace.locate,
                       millrace.record_drops, millrace.record_command, millrace.record_ddl, millrace.captures_ddl, millrace.on_ddl FROM PUBLIC;
