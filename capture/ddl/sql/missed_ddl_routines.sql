-- Two objects come into use without an event trigger firing: a table that EXPLAIN ANALYZE creates,
-- and an index whose concurrent build failed and that REINDEX then makes valid. Their definitions
-- are written when capture finds them, or just before a statement that may name them, whichever
-- comes first. Both may happen, so the definitions have IF NOT EXISTS.

-- Writes a table's definition if it has no name history, which the event trigger begins for every
-- table that it sees created, and capture for those that are older than the slot.
CREATE OR REPLACE FUNCTION millrace.record_unseen_table(capture_name text, table_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_owner oid;
BEGIN
    IF EXISTS (SELECT FROM millrace.name_history WHERE capture = capture_name AND relid = table_oid) THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM millrace.capture WHERE name = capture_name AND ddl AND slot_ready)
       OR NOT EXISTS (SELECT FROM millrace.event_trigger_version)
       OR NOT EXISTS (SELECT FROM millrace.candidate_table
                      WHERE capture = capture_name AND relid = table_oid)
       OR millrace.is_built_in(table_oid)
       OR NOT EXISTS (SELECT FROM pg_class WHERE oid = table_oid AND has_table_privilege(oid, 'SELECT')
                                             AND has_schema_privilege(relnamespace, 'USAGE')) THEN
        RETURN;
    END IF;
    -- The lock keeps the definition in order with other DDL on the table.
    PERFORM millrace.lock_table(table_oid, 'ACCESS SHARE');
    IF EXISTS (SELECT FROM millrace.name_history WHERE capture = capture_name AND relid = table_oid) THEN
        RETURN;
    END IF;
    table_owner := (SELECT relowner FROM pg_class WHERE oid = table_oid);
    PERFORM millrace.record_type_uses(table_oid);
    PERFORM millrace.post(millrace.definition_facts(table_oid) || jsonb_build_object(
        'op', 'ddl', 'command', 'CREATE TABLE', 'capture', capture_name,
        'user', pg_get_userbyid(table_owner),
        'definition', millrace.table_definition(table_oid, table_owner, true)), NULL);
    PERFORM millrace.record_names(capture_name, table_oid);
END $$;

-- Lists these tables' valid indexes in millrace.ddl_state, for as long as they have an invalid one.
-- The list of a concurrent build commits together with its invalid index.
CREATE OR REPLACE FUNCTION millrace.watch_indexes(tables oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.exchange_state('valid indexes ' || t.oid, to_jsonb(ARRAY(
        SELECT relname FROM pg_index JOIN pg_class x ON x.oid = indexrelid
        WHERE indrelid = t.oid AND indisvalid)))
    FROM pg_class t WHERE t.oid = ANY (tables) AND relkind IN ('r', 'm') AND relpersistence <> 't';
END $$;

-- Adds an index that the stream has to its table's lists. Missing that only repeats the index, so
-- this neither waits nor risks a serialization failure.
CREATE OR REPLACE FUNCTION millrace.note_valid_index(index_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'read committed' THEN
        UPDATE millrace.ddl_state SET value = value || (SELECT to_jsonb(relname) FROM pg_class WHERE oid = index_oid)
        WHERE (name, xid) IN (
            SELECT name, xid FROM millrace.ddl_state
            WHERE name = (SELECT 'valid indexes ' || indrelid FROM pg_index WHERE indexrelid = index_oid)
            FOR UPDATE SKIP LOCKED);
    END IF;
END $$;

-- The invalid indexes that an ALTER INDEX may have attached to this one, and that the target lacks.
CREATE OR REPLACE FUNCTION millrace.invalid_partitions(index_oid oid, sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object('schema', n.nspname, 'table', x.relname))
            FROM millrace.relations_in(sql_text) x JOIN pg_namespace n ON n.oid = x.relnamespace
            WHERE x.relkind = 'i' AND (SELECT NOT indisvalid FROM pg_index WHERE indexrelid = x.oid)
              AND (SELECT inhparent FROM pg_inherits WHERE inhrelid = x.oid) = index_oid);
END $$;

-- Writes a CREATE INDEX for each valid index that a list of watch_indexes() lacks. With `sql_text`,
-- it takes only those that the text may name. A locked table is left for the next call.
CREATE OR REPLACE FUNCTION millrace.record_rebuilt_indexes(sql_text text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '5ms'
SET standard_conforming_strings = on
SET DateStyle = 'ISO, MDY'
SET IntervalStyle = postgres
SET extra_float_digits = 3 AS $$
DECLARE
    rebuilt record;
BEGIN
    IF NOT EXISTS (SELECT FROM millrace.ddl_state WHERE name LIKE 'valid indexes %') THEN
        RETURN;
    END IF;
    FOR rebuilt IN
        SELECT DISTINCT i.indexrelid, i.indrelid, t.relowner
        FROM millrace.ddl_state s
        JOIN pg_index i ON i.indrelid = substring(s.name FROM '^valid indexes (\d+)$')::oid AND i.indisvalid
        JOIN pg_class x ON x.oid = i.indexrelid AND NOT s.value ? x.relname
        JOIN pg_class t ON t.oid = i.indrelid
        WHERE s.name LIKE 'valid indexes %'
          AND (sql_text IS NULL OR x.relname = ANY (millrace.names_in(sql_text)))
          AND NOT EXISTS (SELECT FROM pg_constraint
                          WHERE conrelid = t.oid AND conindid = x.oid AND contype <> 'f')
    LOOP
        BEGIN
            PERFORM millrace.post(
                millrace.relation_facts('pg_class'::regclass, rebuilt.indexrelid)
                || millrace.row_facts(rebuilt.indrelid, '{}') - '{partition, new}'::text[]
                || jsonb_build_object(
                    'op', 'ddl', 'command', 'CREATE INDEX', 'concurrently', true,
                    'user', pg_get_userbyid(rebuilt.relowner),
                    'current_schema', 'public', 'settings', millrace.definition_settings(),
                    'sql', regexp_replace(definition, ' INDEX ', ' INDEX IF NOT EXISTS ')), NULL)
            FROM pg_get_indexdef(rebuilt.indexrelid) definition WHERE definition IS NOT NULL;
            PERFORM millrace.post(
                millrace.relation_facts('pg_class'::regclass, inhparent) || jsonb_build_object(
                    'op', 'ddl', 'command', 'ALTER INDEX', 'user', pg_get_userbyid(rebuilt.relowner),
                    'current_schema', 'public', 'settings', millrace.definition_settings(),
                    'requires', (SELECT jsonb_agg(jsonb_build_object('schema', nspname, 'table', relname))
                                 FROM pg_class x JOIN pg_namespace n ON n.oid = x.relnamespace
                                 WHERE x.oid = inhrelid),
                    'sql', format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, inhrelid::regclass)),
                NULL)
            FROM pg_inherits WHERE inhrelid = rebuilt.indexrelid;
            PERFORM millrace.note_valid_index(rebuilt.indexrelid);
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END LOOP;
    -- A list is done with once it has every index, so none is invalid.
    DELETE FROM millrace.ddl_state WHERE (name, xid) IN (
        SELECT name, xid FROM millrace.ddl_state s
        WHERE sql_text IS NULL AND s.name LIKE 'valid indexes %' AND NOT EXISTS (
            SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
            WHERE i.indrelid = substring(s.name FROM '^valid indexes (\d+)$')::oid
              AND NOT (s.value ? x.relname AND i.indisvalid)
              AND NOT EXISTS (SELECT FROM pg_constraint
                              WHERE conrelid = i.indrelid AND conindid = x.oid AND contype <> 'f'))
        FOR UPDATE SKIP LOCKED);
END $$;

-- Runs at the start of a statement. It reads Millrace's tables, which would make SERIALIZABLE
-- migrations fail each other. A long script is searched only if it has an EXPLAIN itself.
CREATE OR REPLACE FUNCTION millrace.record_missed_ddl(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_text text := millrace.surrounding_text(context);
    named    oid[];
BEGIN
    IF current_setting('transaction_isolation') = 'serializable'
       OR millrace.is_long_script(sql_text) AND sql_text !~* '\mexplain\M' THEN
        RETURN;
    END IF;
    named := ARRAY(SELECT oid FROM millrace.relations_in(sql_text) WHERE relkind IN ('r', 'm'));
    PERFORM millrace.record_unseen_table(p.name, t) FROM millrace.capture p, unnest(named) t;
    IF tag ~ '^(ALTER|COMMENT|CREATE TABLE$)' AND current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM millrace.record_rebuilt_indexes(sql_text);
    ELSIF tag = 'CREATE INDEX' AND context = '' AND sql_text ~* '\mconcurrently\M' THEN
        PERFORM millrace.watch_indexes(named);
    END IF;
END $$;

REVOKE ALL ON FUNCTION
    millrace.record_unseen_table,
    millrace.watch_indexes,
    millrace.note_valid_index,
    millrace.invalid_partitions,
    millrace.record_rebuilt_indexes,
    millrace.record_missed_ddl
FROM PUBLIC;
