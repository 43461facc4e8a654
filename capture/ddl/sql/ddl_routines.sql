-- The event triggers, which run inside the application's own DDL and must never make it fail.
-- What one event must tell the next goes into settings. Their session can change those too, so
-- they only ever choose among statements that it has really run.

-- The one function without a search path of its own: it is there to see the caller's. It has only
-- the caller's rights, and qualifies every name.
CREATE OR REPLACE FUNCTION millrace.note_caller() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('millrace.caller_path', pg_catalog.current_setting('search_path'), true),
            pg_catalog.set_config('millrace.caller_schema', pg_catalog.current_schema(), true),
            pg_catalog.set_config('millrace.caller_schemas', pg_catalog.current_schemas(true)::pg_catalog.text, true),
            pg_catalog.set_config('millrace.caller', CURRENT_USER, true);
END $$;

CREATE OR REPLACE FUNCTION millrace.recall(name text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(nullif(current_setting('millrace.' || name, true), ''), '{}')::jsonb
$$;

CREATE OR REPLACE FUNCTION millrace.post(facts jsonb, text_ text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    place tid;
BEGIN
    INSERT INTO millrace.notice (facts, text) VALUES (jsonb_strip_nulls(facts), text_) RETURNING ctid INTO place;
    DELETE FROM millrace.notice WHERE ctid = place;
END $$;

CREATE OR REPLACE FUNCTION millrace.post_ddl(tag text, facts jsonb, text_ text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller text := current_setting('millrace.caller');
BEGIN
    PERFORM millrace.post(jsonb_build_object(
        'op', 'ddl', 'command', tag, 'user', caller, 'current_schema', nullif(current_setting('millrace.caller_schema'), ''),
        'settings', jsonb_build_object('search_path', replace(current_setting('millrace.caller_path'), '"$user"', quote_ident(caller)))
            || jsonb_object_agg(name, nullif(current_setting(name), ''))) || facts, text_)
    FROM unnest('{TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output, standard_conforming_strings, array_nulls,
                  xmloption, transform_null_equals, default_tablespace, default_table_access_method}'::text[]) name;
END $$;

-- Where the statement's text is: which of the client's statements that define something it is, or
-- the same within what a function ran. It must be called once for each of them.
CREATE OR REPLACE FUNCTION millrace.locate(context text, OUT place text, OUT ordinal bigint, OUT text_ text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stamp  bigint := (extract(epoch FROM statement_timestamp()) * 1000000)::bigint % (1::bigint << 42);
    called text[] := regexp_match(context, '^SQL function "([^\n]*)" statement (\d+)');
    key_   text;
BEGIN
    place := CASE WHEN context = '' THEN 'client' WHEN called IS NULL THEN 'context' ELSE 'function' END;
    text_ := CASE WHEN context = '' THEN current_query() ELSE context END;
    ordinal := 1;
    IF called IS NOT NULL THEN
        SELECT CASE count(DISTINCT prosrc) WHEN 1 THEN min(prosrc) END, called[2] INTO text_, ordinal
        FROM pg_proc WHERE proname = called[1]::name AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql');
    ELSIF strpos(rtrim(text_, E'; \t\r\n'), ';') = 0 THEN
        RETURN;
    ELSIF context <> '' THEN
        -- An error takes a function's whole string back, and this count with it.
        key_ := hashtextextended(context, 0);
        ordinal := 1 + coalesce((millrace.recall('counts') -> key_)::bigint, 0);
        PERFORM set_config('millrace.counts', (millrace.recall('counts') || jsonb_build_object(key_, ordinal))::text, true);
    ELSE
        -- A client's string may roll some statements back, and go on.
        BEGIN
            ordinal := currval('millrace.statement_count');
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            ordinal := 0;
        END;
        ordinal := CASE WHEN ordinal >> 20 = stamp THEN ordinal - (stamp << 20) + 1 ELSE 1 END;
        PERFORM setval('millrace.statement_count', (stamp << 20) + ordinal);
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
        SELECT d.*, upper(replace(object_type, ' object', '')) AS kind, millrace.recall('indexes') -> objid::text AS indexed,
               CASE WHEN object_type IN ('trigger', 'policy', 'rule', 'table', 'view', 'sequence', 'materialized view', 'foreign table')
                    THEN address_names[1:2] WHEN object_type = 'schema' THEN address_names ELSE ARRAY[schema_name] END AS names
        FROM pg_event_trigger_dropped_objects() d WHERE original AND NOT is_temporary AND object_type <> 'default acl'
    LOOP
        CONTINUE WHEN o.names[1] IN ('pg_temp', 'millrace') OR o.object_identity ~ '^millrace_' AND o.kind = 'PUBLICATION';
        PERFORM millrace.post_ddl('DROP ' || o.kind,
            jsonb_build_object('schema', o.names[1], 'table', o.names[2], 'outline',
                (SELECT outline - 'name' FROM millrace.capture_table WHERE relid = o.objid AND o.kind = 'TABLE' LIMIT 1))
            || coalesce(o.indexed, '{}')
            || CASE WHEN millrace.is_skipped(o.kind) OR o.indexed ? 'skipped' THEN '{"sql": "", "skipped": true}' ELSE jsonb_build_object('sql', concat(
                   -- The target never had an index whose concurrent build failed, nor statistics on a temporary table.
                   'DROP ', o.kind, CASE WHEN lenient OR o.kind IN ('INDEX', 'STATISTICS') THEN ' IF EXISTS ' ELSE ' ' END,
                   CASE o.kind WHEN 'AGGREGATE' THEN regexp_replace(o.object_identity, '\(\)$', '(*)') ELSE o.object_identity END,
                   CASE WHEN spreads THEN ' CASCADE' END)) END);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION millrace.record_command(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rewritten jsonb := millrace.recall('rewritten');
    source    record;
    c         record;
    base      pg_class;
    facts     jsonb;
BEGIN
    PERFORM set_config('millrace.rewritten', '', true);
    IF tag ~ '^(CREATE|ALTER|DROP|COMMENT|GRANT|REVOKE)' THEN
        source := millrace.locate(context);
    END IF;
    SELECT * INTO c FROM pg_event_trigger_ddl_commands() WITH ORDINALITY ORDER BY command_tag = tag DESC, ordinality LIMIT 1;
    -- Without a row it has changed nothing.
    IF NOT FOUND OR tag ~ '^(DROP|REFRESH|REINDEX)' OR c.schema_name IN ('pg_temp', 'millrace') THEN
        RETURN;
    END IF;
    SELECT * INTO base FROM pg_class WHERE oid = millrace.table_of(c.classid, c.objid);
    IF base.relpersistence = 't' OR base.relname LIKE 'mlog$\_%' THEN
        RETURN;
    END IF;
    facts := coalesce(millrace.table_facts(base.oid), jsonb_build_object('schema', coalesce(
        c.schema_name, (SELECT nspname FROM pg_namespace WHERE (tableoid, oid) = (c.classid, c.objid)))));
    IF millrace.is_skipped(tag) OR millrace.is_skipped(c.object_type) OR base.relkind IN ('m', 'f') THEN
        PERFORM millrace.post_ddl(tag, facts || '{"sql": "", "skipped": true}');
        RETURN;
    END IF;
    IF base.relkind IN ('r', 'p') THEN
        facts := facts || millrace.row_facts(base.oid, rewritten);
        INSERT INTO millrace.key_birth
        SELECT t.oid, pg_current_wal_insert_lsn() - '0/0', pg_current_xact_id()::text::numeric % 4294967296
        FROM pg_class t JOIN pg_constraint k ON k.conrelid = t.oid AND k.contype = 'p' AND age(k.xmin) <= 0
        WHERE t.oid = ANY (millrace.descendants(ARRAY[base.oid])) AND t.relreplident = 'f' ON CONFLICT DO NOTHING;
    END IF;
    IF tag IN ('CREATE TABLE AS', 'SELECT INTO') THEN
        PERFORM millrace.post_ddl(tag, facts || jsonb_build_object('sql', millrace.empty_table_sql(base.oid)));
        RETURN;
    END IF;
    -- A long script goes into the WAL once in each transaction, and not with each of its statements.
    IF source.place = 'client' THEN
        source.text_ := CASE WHEN current_setting('millrace.script', true) IS DISTINCT FROM extract(epoch FROM statement_timestamp())::text THEN source.text_ END;
        PERFORM set_config('millrace.script', extract(epoch FROM statement_timestamp())::text, true);
    END IF;
    PERFORM millrace.post_ddl(tag, facts || jsonb_build_object(
        'place', source.place, 'ordinal', source.ordinal, 'is_own', c.classid = 'pg_class'::regclass AND c.objid = base.oid,
        'strangers', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN millrace.strangers(current_setting('millrace.caller_schemas')::name[]) END), source.text_);
    IF base.relkind = 'p' AND context = '' AND source.ordinal = 1 THEN
        facts := millrace.detached_check(current_query(), current_setting('millrace.caller_path'));
        PERFORM millrace.post_ddl(tag, facts) WHERE facts IS NOT NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION millrace.record_ddl(event text, tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text := CASE WHEN context = '' THEN current_query() ELSE context END;
BEGIN
    -- An extension's script runs on the target too.
    IF tag IN ('CREATE EXTENSION', 'ALTER EXTENSION') AND event LIKE 'ddl_command%' THEN
        PERFORM set_config('millrace.in_extension', CASE event WHEN 'ddl_command_start' THEN 'on' ELSE '' END, true);
    END IF;
    IF current_setting('millrace.in_extension', true) = 'on' THEN
        RETURN;
    ELSIF event = 'ddl_command_end' THEN
        PERFORM millrace.record_command(tag, context);
    ELSIF event = 'sql_drop' AND tag LIKE 'DROP %' THEN
        PERFORM millrace.record_drops(statement);
    ELSIF event = 'table_rewrite' THEN
        PERFORM set_config('millrace.rewritten', (millrace.recall('rewritten') || jsonb_build_object(
            pg_event_trigger_table_rewrite_oid()::text, pg_event_trigger_table_rewrite_reason()))::text, true);
    ELSIF event = 'ddl_command_start' AND tag = 'DROP INDEX' THEN
        -- Once it is gone, nothing says whose it was. CONCURRENTLY commits in between.
        PERFORM set_config('millrace.indexes', jsonb_object_agg(i.indexrelid::text, millrace.table_facts(i.indrelid)
                    || CASE t.relkind WHEN 'm' THEN '{"skipped": true}' ELSE '{}' END::jsonb)::text, false)
        FROM pg_class x JOIN pg_index i ON i.indexrelid = x.oid JOIN pg_class t ON t.oid = i.indrelid
        WHERE x.relname = ANY (ARRAY(
            SELECT coalesce(replace(w[1], '""', '"'), lower(w[2]))::name
            FROM regexp_matches(regexp_replace(statement, '^SQL statement "', ''), '"((?:[^"]|"")+)"|([^\s"().,;]+)', 'g') w));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION millrace.on_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    context  text;
    language text := current_setting('lc_messages');
BEGIN
    BEGIN
        IF EXISTS (SELECT FROM millrace.capture WHERE ddl) AND NOT (
            current_setting('millrace.internal', true) IS NOT DISTINCT FROM 'on' AND has_schema_privilege(SESSION_USER, 'millrace', 'CREATE'))
        THEN
            -- The lines after our own say what ran the statement, in the session's language.
            PERFORM set_config('lc_messages', 'C', true) WHERE language !~ '^(C|POSIX|en_)';
            GET DIAGNOSTICS context = PG_CONTEXT;
            PERFORM set_config('lc_messages', language, true) WHERE language !~ '^(C|POSIX|en_)';
            context := regexp_replace(context, '^[^\n]*\n?', '');
            PERFORM millrace.record_ddl(TG_EVENT, TG_TAG, context)
            WHERE context !~ '"\nPL/pgSQL function millrace\.(enroll|begin_copy|reset_capture|log_[a-z_]+)\(';
        END IF;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'Millrace could not record this change of schema: %', SQLERRM;
        BEGIN
            PERFORM millrace.post(jsonb_build_object('op', 'ddl', 'command', TG_TAG, 'sql', '', 'problem',
                                                     format('the event trigger failed, with SQLSTATE %s', SQLSTATE)), NULL);
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'Millrace could not tell the target so either: %', SQLERRM;
        END;
    END;
    BEGIN
        PERFORM millrace.follow_ddl(TG_EVENT) WHERE TG_EVENT IN ('ddl_command_end', 'sql_drop');
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'Millrace could not follow this change of schema: %', SQLERRM;
    END;
END $$;

REVOKE ALL ON FUNCTION millrace.recall, millrace.post, millrace.post_ddl, millrace.locate, millrace.record_drops,
                       millrace.record_command, millrace.record_ddl, millrace.on_ddl FROM PUBLIC;
