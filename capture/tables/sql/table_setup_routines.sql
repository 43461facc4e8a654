-- Adds tables to a capture's publication with a sufficient replica identity, and removes them.
-- Capture calls these after it has evaluated the rules, and the event trigger calls them after DDL.

-- Locks a table by oid. Raises lock_not_available if its name has passed to another table during
-- the wait, so that the caller retries.
CREATE OR REPLACE FUNCTION millrace.lock_table(table_oid oid, mode text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_name text := (SELECT oid::regclass FROM pg_class WHERE oid = table_oid);
BEGIN
    EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', table_name, mode);
    IF to_regclass(table_name) IS DISTINCT FROM table_oid THEN
        RAISE undefined_table;
    END IF;
EXCEPTION WHEN undefined_table OR invalid_schema_name OR syntax_error OR wrong_object_type THEN
    RAISE lock_not_available USING MESSAGE = 'a table was renamed or dropped meanwhile';
END $$;

-- Makes a table's replica identity and its membership of the publication agree with
-- millrace.capture_table. It does so in that order and in one transaction, because PostgreSQL
-- refuses updates of a published table that has no replica identity. Without `adds`, an unpublished
-- table is left alone.
CREATE OR REPLACE FUNCTION millrace.set_up_table(capture_name text, table_oid oid, adds boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    candidate millrace.candidate_table;
    index_oid oid;
BEGIN
    SELECT * INTO candidate FROM millrace.candidate_table
    WHERE capture = capture_name AND relid = table_oid;
    IF NOT FOUND OR NOT (candidate.published OR adds) THEN
        RETURN;
    ELSIF candidate.method = 'snapshot_log' THEN
        PERFORM millrace.set_up_snapshot_log(candidate);
        RETURN;
    ELSIF (CASE candidate.state WHEN 'excluded' THEN NOT candidate.published
                ELSE candidate.published AND candidate.identified END) THEN
        RETURN;
    END IF;
    IF adds THEN
        -- The table may be altered or dropped until it is locked, so read its state again.
        PERFORM millrace.lock_table(table_oid, CASE
            WHEN candidate.identified OR candidate.state = 'excluded'
                 OR candidate.replica_identity = 'keep'
                THEN 'SHARE UPDATE EXCLUSIVE'
            ELSE 'ACCESS EXCLUSIVE' END);
        SELECT * INTO candidate FROM millrace.candidate_table
        WHERE capture = capture_name AND relid = table_oid;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    IF (candidate.state = 'excluded' AND (adds OR NOT candidate.identified))
        OR (NOT candidate.identified AND candidate.replica_identity = 'keep') THEN
        IF candidate.published THEN
            EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', candidate.slot, candidate.label);
        END IF;
        RETURN;
    END IF;
    IF NOT candidate.identified THEN
        index_oid := (SELECT indexrelid FROM pg_index WHERE indrelid = table_oid AND indisreplident);
        EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', candidate.label);
        PERFORM millrace.forget_identity(table_oid);
        UPDATE millrace.capture_table
        SET original_identity = candidate.relreplident, original_index = index_oid
        WHERE capture = capture_name AND relid = table_oid;
    END IF;
    IF NOT candidate.published THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', candidate.slot, candidate.label);
        PERFORM millrace.record_publication_entry(capture_name, table_oid);
    END IF;
END $$;

-- A provisional answer from the rules' name patterns, for a table that capture has not evaluated
-- yet: whether it is captured, needs old values, and may have something hidden.
CREATE OR REPLACE FUNCTION millrace.match_patterns(capture_name text, definition jsonb,
        OUT admits boolean, OUT needs_old boolean, OUT guards boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT bool_and(p.admits), bool_or(p.needs_old), bool_or(p.guards OR p.admits IS NOT TRUE)
    INTO admits, needs_old, guards
    FROM millrace.capture_pattern p,
         jsonb_array_elements(definition -> 'ancestors' || jsonb_build_array(definition -> 'name')) n
    WHERE p.capture = capture_name AND n ->> 0 LIKE p.schema_like AND n ->> 1 LIKE p.table_like;
END $$;

-- Publishes an empty table in the transaction that creates it, so that it needs no initial load.
-- Adding a table locks the publication until the commit. A concurrent CREATE TABLE does not wait
-- for that lock, and leaves its table for capture to publish and copy.
CREATE OR REPLACE FUNCTION millrace.publish_new_table(capture_name text, table_oid oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
DECLARE
    definition jsonb := millrace.table_def_with_former_parents(table_oid);
    matched    record := millrace.match_patterns(capture_name, definition);
BEGIN
    IF matched.admits AND EXISTS (SELECT FROM millrace.candidate_table
                                  WHERE capture = capture_name AND relid = table_oid AND NOT published)
    THEN
        -- Oids are reused, so a dropped table may have left a row.
        DELETE FROM millrace.capture_table WHERE capture = capture_name AND relid = table_oid;
        INSERT INTO millrace.capture_table
            (capture, relid, state, rules, needs_old, guarded, outline, outputs)
        SELECT name, table_oid, 'copied', rules, matched.needs_old, matched.guards, definition,
               ARRAY[concat(definition #>> '{name,0}', '.', definition #>> '{name,1}')]
        FROM millrace.capture WHERE name = capture_name;
        PERFORM millrace.set_up_table(capture_name, table_oid, true);
    END IF;
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;

-- Adds new columns to the stored definition of a table whose rules may hide something, because a
-- column may be added and then renamed while capture is down. It also flags a new table that has
-- been renamed to match such a rule. `reached` has the table, and the descendants that may be affected.
CREATE OR REPLACE FUNCTION millrace.record_new_columns(capture_name text, table_oid oid, reached oid[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
DECLARE
    reached_oid oid;
BEGIN
    FOREACH reached_oid IN ARRAY reached LOOP
        UPDATE millrace.capture_table t SET guarded = true
        WHERE t.capture = capture_name AND t.relid = reached_oid AND t.shape IS NULL AND NOT t.guarded
          AND (millrace.match_patterns(capture_name,
                                       millrace.table_def_with_former_parents(t.relid))).guards;
        UPDATE millrace.capture_table t
        SET outline = millrace.merge_table_defs(t.outline, millrace.table_def(t.relid))
        FROM pg_class c
        WHERE t.capture = capture_name AND t.relid = reached_oid AND t.guarded AND t.rules <> 0
          AND c.oid = t.relid AND (c.oid = table_oid OR c.relispartition)
          AND jsonb_array_length(t.outline -> 'columns') < c.relnatts;
    END LOOP;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    RETURN;
END $$;

-- Updates the publication and replica identities after DDL. Capture finds whatever this leaves
-- undone within seconds.
CREATE OR REPLACE FUNCTION millrace.follow_ddl(event text, context text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    affected record;
BEGIN
    IF event = 'sql_drop' THEN
        PERFORM millrace.follow_drops();
        RETURN;
    END IF;

    -- A virtual column, or another publication's column list, makes updates fail under FULL.
    FOR affected IN
        SELECT t.relid
        FROM pg_event_trigger_ddl_commands() d, unnest(CASE
            WHEN d.command_tag LIKE '% PUBLICATION' THEN millrace.descendants(ARRAY(
                SELECT prrelid
                FROM (SELECT * FROM pg_publication_rel WHERE oid = d.objid
                      UNION ALL
                      SELECT * FROM pg_publication_rel
                      WHERE prpubid = d.objid AND d.classid = 'pg_publication'::regclass) r
                WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL))
            WHEN d.command_tag = 'ALTER TABLE' AND millrace.has_virtual_column(d.objid)
                THEN millrace.descendants(ARRAY[d.objid]) END) t(relid)
        WHERE (SELECT relreplident = 'f' FROM pg_class WHERE oid = t.relid)
    LOOP
        PERFORM millrace.restore_identity(affected.relid);
        PERFORM millrace.set_up_table(name, affected.relid, false) FROM millrace.capture
        WHERE method = 'wal';
    END LOOP;
    FOR affected IN
        SELECT p.name, p.rules, d.objid, d.command_tag, d.in_extension,
               -- A table that is created empty needs no copy. CREATE TABLE AS has already written
               -- its rows, so capture must copy that table.
               p.slot_ready AND d.command_tag = 'CREATE TABLE'
                   AND pg_relation_size(d.objid) = 0 AS is_new_and_empty
        FROM pg_event_trigger_ddl_commands() d, millrace.capture p
        WHERE p.method = 'wal' AND d.object_type = 'table' AND d.classid = 'pg_class'::regclass
          AND d.schema_name <> 'pg_temp'
    LOOP
        PERFORM millrace.record_parent_name(oid) FROM pg_class
        WHERE oid = affected.objid AND relkind = 'p' AND affected.rules <> 0;
        IF affected.is_new_and_empty THEN
            PERFORM millrace.publish_new_table(affected.name, affected.objid);
        ELSE
            PERFORM millrace.set_up_table(affected.name, affected.objid, false);
            PERFORM millrace.record_new_columns(affected.name, affected.objid, CASE
                -- A new name or parent counts for all descendants.
                WHEN context IS NULL OR affected.in_extension
                     OR millrace.surrounding_text(context) ~* '\m(?:rename|schema|inherit)\M'
                    THEN millrace.descendants(ARRAY[affected.objid])
                ELSE millrace.reached_tables(affected.command_tag, affected.objid, affected.objid,
                                             millrace.surrounding_text(context)) END)
            WHERE affected.rules <> 0;
        END IF;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION
    millrace.lock_table,
    millrace.set_up_table,
    millrace.match_patterns,
    millrace.publish_new_table,
    millrace.record_new_columns,
    millrace.follow_ddl
FROM PUBLIC;
