-- The types, the nullability and the primary key that a table had at any point of the WAL.
--
-- pgoutput sends a column's type as an OID, and does not say whether the column is NOT NULL. Under
-- REPLICA IDENTITY FULL it does not name the key either. By the time capture decodes a change, the
-- catalog may have moved on. So the event trigger adds a row to millrace.column_history after each
-- statement that can alter columns. Such a statement locks its table against writers, so comparing
-- its position in the WAL with a change's gives their order.
--
-- A change that no row follows gets the catalog's answer. That is also all there is without event
-- triggers, which is why capture still checks each row for NULLs (lcr_from_datums()).

CREATE OR REPLACE FUNCTION millrace.type_name(type_oid oid, typmod integer)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- format_type() gives "???" for a dropped type, and SQL_ASCII allows names that are not UTF-8.
    SELECT CASE WHEN name = '???' OR current_setting('server_encoding') = 'SQL_ASCII' AND name ~ '[^ -~]'
                THEN 'unknown' ELSE name END
    FROM format_type(type_oid, typmod) name
$$;

-- [type's OID, typmod, type's name, is NOT NULL, is generated, is in the primary key] for each column
-- that the WAL can have. NULL if the table has been dropped. A deferrable key does not count.
-- A partitioned table's invalid key does, since it becomes valid without an ALTER TABLE.
CREATE OR REPLACE FUNCTION millrace.present_columns(table_oid oid)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_array(
                       atttypid::bigint, atttypmod, millrace.type_name(atttypid, atttypmod),
                       attnotnull AND attnum <> ALL (ARRAY(
                           SELECT conkey[1] FROM pg_constraint
                           WHERE conrelid = table_oid AND contype = 'n' AND NOT convalidated)),
                       attgenerated <> '',
                       attnum = ANY (ARRAY(
                           SELECT unnest((indkey::int2[])[0:indnkeyatts - 1]) FROM pg_index
                           WHERE indrelid = table_oid AND indisprimary AND indimmediate)))
                   ORDER BY attnum)
            FROM pg_attribute
            WHERE attrelid = table_oid AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v');
END $$;

-- For the event trigger. It reads the history only for a table with children, since a read could
-- make concurrent SERIALIZABLE migrations fail each other.
CREATE OR REPLACE FUNCTION millrace.record_columns(event text, tag text, context text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables oid[];
    types  oid[];
    parent oid;
BEGIN
    IF event = 'sql_drop' THEN
        -- A cascade drops columns of tables that the statement does not name.
        tables := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects()
                        WHERE object_type = 'table column' AND tag <> 'ALTER TABLE');
    ELSIF tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA', 'ALTER TABLE') THEN
        tables := ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands()
                        WHERE object_type IN ('table', 'table column'));
        -- A statement that leaves the parent's columns alone, such as ATTACH PARTITION, must not
        -- cost a row for each partition. Only NOT NULL can change in a child without its parent.
        FOR parent IN SELECT oid FROM pg_class WHERE oid = ANY (tables) AND relhassubclass LOOP
            IF millrace.present_columns(parent) IS DISTINCT FROM (
                SELECT columns FROM millrace.column_history WHERE relid = parent ORDER BY lsn DESC LIMIT 1)
               OR millrace.surrounding_text(context) ~* '\m(set|drop)\s+not\s+null\M' THEN
                tables := tables || millrace.descendants(ARRAY[parent]);
            END IF;
        END LOOP;
    ELSIF tag IN ('ALTER TYPE', 'ALTER DOMAIN', 'ALTER SCHEMA', 'ALTER EXTENSION') THEN
        -- OFFSET 0 makes the planner use an index lookup for a join.
        types := ARRAY(
            SELECT unnest(ARRAY[t.oid, t.typarray])
            FROM pg_event_trigger_ddl_commands() d
            CROSS JOIN LATERAL (SELECT d.objid WHERE d.classid = 'pg_type'::regclass
                                UNION ALL
                                SELECT objid FROM pg_depend
                                WHERE (refclassid, refobjid) = (d.classid, d.objid) AND classid = 'pg_type'::regclass
                                  AND d.classid <> 'pg_type'::regclass OFFSET 0) renamed(oid)
            CROSS JOIN LATERAL (SELECT oid, typarray FROM pg_type WHERE oid = renamed.oid OFFSET 0) t);
        tables := ARRAY(
            SELECT used.objid FROM unnest(types) t(oid)
            CROSS JOIN LATERAL (SELECT * FROM pg_depend
                                WHERE (refclassid, refobjid) = ('pg_type'::regclass, t.oid) OFFSET 0) used
            WHERE used.classid = 'pg_class'::regclass AND used.objsubid > 0);
        -- pgoutput does not describe those tables again; see column_types.h.
        PERFORM pg_logical_emit_message(true, 'millrace.types', '') WHERE tables <> '{}';
        -- A cascade alters the typed tables of a composite type.
        tables := tables || ARRAY(
            SELECT unnest(millrace.descendants(ARRAY[typed.objid]))
            FROM pg_event_trigger_ddl_commands() d
            CROSS JOIN LATERAL (SELECT objid FROM pg_depend
                                WHERE refclassid = 'pg_type'::regclass AND classid = 'pg_class'::regclass AND objsubid = 0
                                  AND refobjid = (SELECT reltype FROM pg_class WHERE oid = d.objid) OFFSET 0) typed
            WHERE d.classid = 'pg_class'::regclass);
    END IF;
    IF tables <> '{}' THEN
        INSERT INTO millrace.column_history
        SELECT c.oid, pg_current_wal_insert_lsn(), millrace.present_columns(c.oid)
        FROM (SELECT DISTINCT unnest(tables)) t(oid)
        CROSS JOIN LATERAL (SELECT oid, relkind, relpersistence FROM pg_class WHERE oid = t.oid OFFSET 0) c
        WHERE c.relkind IN ('r', 'p') AND c.relpersistence = 'p';
    END IF;
END $$;

-- Gives every table a first row, marks the dropped ones, and deletes what no slot can need.
CREATE OR REPLACE FUNCTION millrace.maintain_column_history()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    oldest_needed pg_lsn := (SELECT min(restart_lsn) FROM pg_replication_slots
                             WHERE database = current_database() AND starts_with(slot_name, 'millrace_'));
BEGIN
    INSERT INTO millrace.column_history
    SELECT c.oid, '0/0', millrace.present_columns(c.oid)
    FROM pg_class c
    WHERE c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AND c.oid >= 16384
      AND c.relnamespace <> 'millrace'::regnamespace
      AND NOT EXISTS (SELECT FROM millrace.column_history WHERE relid = c.oid);

    INSERT INTO millrace.column_history
    SELECT relid, pg_current_wal_insert_lsn(), NULL
    FROM millrace.column_history
    WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid)
    GROUP BY relid HAVING every(columns IS NOT NULL);

    DELETE FROM millrace.column_history
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM millrace.column_history h
        WHERE lsn < oldest_needed
          AND (columns IS NULL OR EXISTS (SELECT FROM millrace.column_history later
                                          WHERE later.relid = h.relid AND later.lsn > h.lsn
                                            AND later.lsn < oldest_needed))
        FOR UPDATE SKIP LOCKED));
END $$;

-- Describes the columns that a change at `change_lsn` has, given their types. If that is NULL, it
-- describes them as they are now. `in_key` is NULL where the present catalog is all there is to go by,
-- since only the columns' names can then show whether the change had today's key.
CREATE OR REPLACE FUNCTION millrace.columns_at(table_oid oid, change_lsn pg_lsn, types oid[], typmods integer[])
RETURNS TABLE (type text, not_null boolean, in_key boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    recorded    jsonb := millrace.present_columns(table_oid);
    is_followed boolean := EXISTS (SELECT FROM millrace.column_history WHERE relid = table_oid AND lsn > change_lsn);
    is_exact    boolean;
BEGIN
    IF recorded IS NULL OR is_followed THEN
        -- A table's first row may be younger than the change, as after an upgrade.
        SELECT columns, noted <= change_lsn AND (is_followed OR EXISTS (
                   SELECT FROM pg_event_trigger WHERE starts_with(evtname, '!millrace_')))
        INTO recorded, is_exact
        FROM millrace.column_history WHERE relid = table_oid AND lsn <= change_lsn ORDER BY lsn DESC LIMIT 1;
    END IF;
    RETURN QUERY
    SELECT coalesce(known.facts ->> 2, millrace.type_name(sent.type_oid, sent.typmod)),
           coalesce((known.facts -> 3)::boolean, false),
           -- As in view millrace.table_key, a key with a generated column is none.
           CASE WHEN is_exact AND every(known.facts IS NOT NULL) OVER ()
                THEN (known.facts -> 5)::boolean AND NOT EXISTS (
                    SELECT FROM jsonb_array_elements(recorded) c WHERE c -> 4 = 'true' AND c -> 5 = 'true') END
    FROM unnest(types, typmods) WITH ORDINALITY sent(type_oid, typmod, place)
    LEFT JOIN (SELECT facts, row_number() OVER (ORDER BY n) AS place
               FROM jsonb_array_elements(recorded) WITH ORDINALITY e(facts, n)
               -- Only PostgreSQL 18 sends generated columns, and only in changes.
               WHERE NOT (facts -> 4)::boolean OR jsonb_array_length(recorded) = cardinality(types)) known
        ON known.place = sent.place AND (known.facts ->> 0)::oid = sent.type_oid
           AND (known.facts -> 1)::integer = sent.typmod
    ORDER BY sent.place;
END $$;

REVOKE ALL ON FUNCTION
    millrace.type_name,
    millrace.present_columns,
    millrace.record_columns,
    millrace.maintain_column_history,
    millrace.columns_at
FROM PUBLIC;
