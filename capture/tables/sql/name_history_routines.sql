-- Keeps millrace.name_history, by which rules follow a table and its columns through renames.
-- rules/renames.h has the design.

-- The names, with any that is not valid UTF-8 escaped. An SQL_ASCII database allows such a name.
-- The history would keep it even after it was corrected, and capture could then never read the
-- history.
CREATE OR REPLACE FUNCTION millrace.readable_names(names name[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readable text[] := names;
BEGIN
    FOR i IN 1..CASE current_setting('server_encoding') WHEN 'SQL_ASCII' THEN cardinality(names)
                     ELSE 0 END LOOP
        BEGIN
            PERFORM convert_from(convert_to(names[i], 'SQL_ASCII'), 'UTF8');
        EXCEPTION WHEN character_not_in_repertoire THEN
            readable[i] := encode(convert_to(names[i], 'SQL_ASCII'), 'escape');
        END;
    END LOOP;
    RETURN readable;
END $$;

-- A history row with the current names of a table and its columns. All NULL if the table has been
-- dropped.
CREATE OR REPLACE FUNCTION millrace.current_names(capture_name text, table_oid oid)
RETURNS millrace.name_history
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names_now millrace.name_history;
    root_oid  oid := (millrace.ancestors(table_oid))[1];
BEGIN
    SELECT capture_name, c.oid, pg_current_wal_insert_lsn() - '0/0',
           millrace.readable_names(ARRAY[n.nspname, c.relname]),
           (SELECT millrace.readable_names(ARRAY[m.nspname, r.relname]) FROM pg_class r
            JOIN pg_namespace m ON m.oid = r.relnamespace WHERE r.oid = root_oid), root_oid,
           millrace.readable_names(ARRAY(SELECT CASE WHEN NOT attisdropped THEN attname END
                                         FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
                                         ORDER BY attnum)),
           -- In PostgreSQL 14 the generated column depends on its inputs. In later versions its
           -- expression does.
           (SELECT jsonb_object_agg(a.attnum, ARRAY(
                       SELECT refobjsubid FROM pg_depend
                       WHERE refclassid = c.tableoid AND refobjid = c.oid AND refobjsubid > 0
                         AND refobjsubid <> a.attnum
                         AND (classid, objid, objsubid) IN ((d.tableoid, d.oid, 0),
                                                            (c.tableoid, c.oid, a.attnum)) ORDER BY 1))
            FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
            WHERE d.adrelid = c.oid AND a.attgenerated <> ''), false
    INTO names_now FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = table_oid;
    RETURN names_now;
END $$;

-- The row to add to the history, if the table's names differ from its latest row. Otherwise all
-- NULL.
CREATE OR REPLACE FUNCTION millrace.changed_names(capture_name text, table_oid oid)
RETURNS millrace.name_history
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names_now millrace.name_history := millrace.current_names(capture_name, table_oid);
    latest    millrace.name_history;
BEGIN
    SELECT * INTO latest FROM millrace.name_history WHERE capture = capture_name AND relid = table_oid
    ORDER BY scn DESC LIMIT 1;
    IF names_now.relid IS NULL
       OR (names_now.name, names_now.root, names_now.root_relid, names_now.columns, names_now.generated)
          IS NOT DISTINCT FROM
          (latest.name, latest.root, latest.root_relid, latest.columns, latest.generated)
    THEN
        RETURN NULL;
    END IF;
    names_now.scn := greatest(names_now.scn, latest.scn + 1);

    -- A partitioned table has no row in capture_table.
    names_now.swapped := coalesce(names_now.name <> latest.name, false) AND EXISTS (
        SELECT FROM millrace.name_history h LEFT JOIN millrace.capture_table t USING (capture, relid)
        WHERE h.capture = capture_name AND h.name = names_now.name AND h.relid <> table_oid
          AND (t.state IS DISTINCT FROM 'excluded' OR t.past_outputs <> '{}'));
    RETURN names_now;
END $$;

-- Adds a history row if the table's names have changed, and likewise for its topmost parent.
-- Returns the table's new row, or all NULL.
CREATE OR REPLACE FUNCTION millrace.record_names(capture_name text, table_oid oid)
RETURNS millrace.name_history
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names_now millrace.name_history := millrace.changed_names(capture_name, table_oid);
BEGIN
    IF names_now.relid IS NOT NULL THEN
        PERFORM millrace.record_names(capture_name, names_now.root_relid)
        WHERE names_now.root_relid IS NOT NULL;
        INSERT INTO millrace.name_history SELECT names_now.*;
    END IF;
    RETURN names_now;
END $$;

-- Records the names of a table that has passed capture's checks with definition `checked`. Its
-- parent's column renames up to now then need no check in a partition that is created later.
CREATE OR REPLACE FUNCTION millrace.record_checked_names(capture_name text, table_oid oid,
                                                         checked jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    root_oid oid := (millrace.ancestors(table_oid))[1];
BEGIN
    PERFORM millrace.record_unseen_table(capture_name, table_oid);
    PERFORM millrace.record_names(capture_name, table_oid);
    IF root_oid IS NULL THEN
        RETURN;
    END IF;
    UPDATE millrace.name_history h SET checked_scn = pg_current_wal_insert_lsn() - '0/0'
    WHERE capture = capture_name AND relid = root_oid AND checked_scn IS NULL
      AND scn = (SELECT max(scn) FROM millrace.name_history
                 WHERE capture = capture_name AND relid = root_oid)
      -- A column may have been renamed since the checks.
      AND NOT EXISTS (SELECT FROM unnest(h.columns) WITH ORDINALITY c(name, attnum)
                      WHERE NOT checked -> 'columns' ? c.name AND h.generated -> c.attnum::text IS NULL);
END $$;

-- Begins the history of each partitioned table that has no partitions. That of any other begins when
-- capture decides on one of its partitions.
CREATE OR REPLACE FUNCTION millrace.record_empty_parents(capture_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.record_names(capture_name, c.oid)
    FROM pg_partitioned_table p JOIN pg_class c ON c.oid = p.partrelid
    WHERE c.relpersistence <> 't' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
      AND NOT EXISTS (SELECT FROM millrace.name_history
                      WHERE capture = capture_name AND relid = c.oid);
END $$;

-- A table's name history up to now and its topmost parent's, as capture/tables/name_history.h reads
-- them. In the call for the parent, `child_scn` is where the table's own history begins.
CREATE OR REPLACE FUNCTION millrace.name_history_json(capture_name text, table_oid oid,
                                                      child_scn bigint DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names_now millrace.name_history := millrace.changed_names(capture_name, table_oid);
    versions  jsonb;
    root_oid  oid;
    first_scn bigint;
BEGIN
    SELECT jsonb_agg(jsonb_build_object(
               'name', name, 'root', root, 'columns', columns, 'generated', generated,
               'swapped', swapped, 'checked', checked_scn <= child_scn,
               'replaced', (SELECT columns FROM millrace.name_history o
                            WHERE h.swapped AND o.capture = capture_name AND o.name = h.name
                              AND o.scn < h.scn AND o.relid <> h.relid
                            ORDER BY o.scn DESC LIMIT 1),
               'taken', EXISTS (SELECT FROM millrace.name_history o
                                WHERE o.capture = capture_name AND o.name = h.name AND o.scn > h.scn
                                  AND o.relid <> h.relid AND o.swapped))
               ORDER BY scn),
           (array_agg(root_relid ORDER BY scn DESC))[1], min(scn)
    INTO versions, root_oid, first_scn
    FROM (SELECT * FROM millrace.name_history WHERE capture = capture_name AND relid = table_oid
          UNION ALL SELECT names_now.* WHERE names_now.relid IS NOT NULL) h;
    RETURN jsonb_build_object('table', versions, 'root',
        CASE WHEN child_scn IS NULL AND root_oid IS NOT NULL
             THEN millrace.name_history_json(capture_name, root_oid, first_scn) -> 'table' END);
END $$;

-- Updates the history at the end of a DDL statement. Without event triggers, names are recorded
-- only when capture evaluates the rules for a table.
CREATE OR REPLACE FUNCTION millrace.update_name_history(context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    affected         record;
    old_columns      text[];
    names_now        millrace.name_history;
    swapped          oid[] := '{}';
    sql_text         text := millrace.surrounding_text(context);
    may_read_history boolean;
BEGIN
    -- SERIALIZABLE migrations that both read and write the history would fail each other. Only a
    -- rename has to read it.
    may_read_history := current_setting('transaction_isolation') <> 'serializable'
        OR sql_text ~* '\m(rename\s+to|set\s+schema)\M';
    FOR affected IN
        SELECT DISTINCT p.name, p.ddl, c.oid, d.command_tag
        FROM pg_event_trigger_ddl_commands() d CROSS JOIN millrace.capture p CROSS JOIN LATERAL (
            SELECT d.objid
            WHERE d.classid = 'pg_class'::regclass AND d.object_type IN ('table', 'table column')
            -- ATTACH PARTITION is reported for the parent, and the partition may be detached again
            -- before capture sees it. The text of an extension's script is not known.
            UNION ALL SELECT unnest(millrace.descendants(ARRAY[millrace.attached_partition(
                d.objid, CASE WHEN d.in_extension THEN 'attach' ELSE sql_text END)]))
            WHERE d.command_tag = 'ALTER TABLE' AND d.object_type = 'table'
            UNION ALL SELECT objid FROM pg_depend
            WHERE d.command_tag = 'ALTER SCHEMA'
              AND (refclassid, refobjid, classid) = (d.classid, d.objid, 'pg_class'::regclass)) t(relid)
        CROSS JOIN LATERAL (SELECT oid FROM pg_class
                            WHERE oid = t.relid AND relkind IN ('r', 'p') AND relpersistence <> 't'
                              AND relnamespace <> 'millrace'::regnamespace OFFSET 0) c
    LOOP
        IF NOT may_read_history THEN
            INSERT INTO millrace.name_history SELECT *
            FROM millrace.current_names(affected.name, affected.oid);
            CONTINUE;
        END IF;
        -- Oids are reused.
        DELETE FROM millrace.name_history WHERE affected.command_tag ~ '^(CREATE TABLE|SELECT INTO)'
            AND capture = affected.name AND relid = affected.oid;
        SELECT columns INTO old_columns FROM millrace.name_history
        WHERE capture = affected.name AND relid = affected.oid ORDER BY scn DESC LIMIT 1;
        names_now := millrace.record_names(affected.name, affected.oid);
        IF names_now.columns <> old_columns THEN
            PERFORM millrace.record_names(affected.name, child)
            FROM unnest(millrace.descendants(ARRAY[affected.oid])) child WHERE child <> affected.oid;
        END IF;
        IF names_now.swapped AND affected.ddl THEN
            swapped := swapped || affected.oid;
        END IF;
    END LOOP;
    IF swapped <> '{}' THEN
        PERFORM millrace.emit_create_statements(swapped, affected.command_tag = 'ALTER SCHEMA');
    END IF;
END $$;

REVOKE ALL ON FUNCTION
    millrace.readable_names,
    millrace.current_names,
    millrace.changed_names,
    millrace.record_names,
    millrace.record_checked_names,
    millrace.record_empty_parents,
    millrace.name_history_json,
    millrace.update_name_history
FROM PUBLIC;
