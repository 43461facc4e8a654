-- Capture's part of schema "millrace", version 1. It must also run over a schema-only dump of
-- itself, which has every object and no version row.

CREATE TABLE IF NOT EXISTS millrace.capture (
    name             text PRIMARY KEY,
    slot             name NOT NULL UNIQUE,  -- The publication has the same name.
    stream           text NOT NULL,
    epoch            bigint NOT NULL DEFAULT 0,
    replica_identity text NOT NULL,
    slot_ready       boolean NOT NULL DEFAULT false,
    -- A transaction that Kafka is known to hold. The slot alone can fall back after a crash.
    published_scn    bigint NOT NULL DEFAULT 0,
    published_sub    bigint NOT NULL DEFAULT 0,
    rewound          boolean NOT NULL DEFAULT false  -- The topic was found to be ahead of the source.
);

-- Captures that have started over. They need a copy, whatever capture.copy says.
CREATE TABLE IF NOT EXISTS millrace.capture_reset (name text PRIMARY KEY);

CREATE TABLE IF NOT EXISTS millrace.capture_table (
    capture           text,
    relid             oid,
    -- new: awaits its copy. sent: Kafka has every row, and perhaps not copy_end. copied: streaming.
    state             text NOT NULL CHECK (state IN ('new', 'sent', 'copied')),
    copied_rows       bigint,
    original_identity "char",  -- relreplident as it was before Millrace changed it, if it did
    PRIMARY KEY (capture, relid)
);
CREATE INDEX IF NOT EXISTS capture_table_uncopied ON millrace.capture_table (capture)
    WHERE state <> 'copied';

-- The index that finds a table's rows, if the stream can carry its columns and it never holds a
-- duplicate. Under FULL that is the primary key.
CREATE OR REPLACE VIEW millrace.table_key AS
SELECT i.indrelid AS relid, (i.indkey::int2[])[0:i.indnkeyatts - 1] AS attnums
FROM pg_index i
JOIN pg_class c ON c.oid = i.indrelid
WHERE CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
  AND i.indimmediate AND i.indisvalid
  -- A generated column shows as a default, and most tables have none to look for.
  AND NOT EXISTS (SELECT FROM pg_attrdef d
                  JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
                  WHERE d.adrelid = i.indrelid AND a.attgenerated <> ''
                    AND d.adnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]));

-- Every table that each capture should carry, and what is still to do about it.
CREATE OR REPLACE VIEW millrace.wanted_table AS
SELECT p.name AS capture, p.slot, p.replica_identity, c.oid AS relid, c.relreplident,
       format('%I.%I', n.nspname, c.relname) AS label,
       t.relid IS NOT NULL AND r.oid IS NOT NULL AS enrolled,
       r.oid IS NOT NULL AS published,
       c.relreplident = 'f' OR (p.replica_identity <> 'full' AND k.relid IS NOT NULL) AS identified
FROM millrace.capture p
CROSS JOIN pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN millrace.table_key k ON k.relid = c.oid
LEFT JOIN millrace.capture_table t ON t.capture = p.name AND t.relid = c.oid
LEFT JOIN pg_publication u ON u.pubname = p.slot
LEFT JOIN pg_publication_rel r ON r.prpubid = u.oid AND r.prrelid = c.oid
WHERE c.relkind = 'r' AND c.relpersistence = 'p'
  AND c.oid >= 16384 AND n.nspname NOT IN ('millrace', 'information_schema')
  AND NOT EXISTS (SELECT FROM pg_depend d
                  WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e');

-- Gives a table a replica identity and publishes it, in that order and in one transaction, since a
-- published table without one refuses the application's updates. `first_state` is the state for a
-- table that is not enrolled yet; NULL leaves such a table alone.
CREATE OR REPLACE FUNCTION millrace.enroll(capture_name text, table_oid oid, first_state text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    w millrace.wanted_table;
BEGIN
    SELECT * INTO w FROM millrace.wanted_table WHERE capture = capture_name AND relid = table_oid;
    IF NOT FOUND OR (NOT w.published AND first_state IS NULL) THEN
        RETURN;
    END IF;

    IF NOT w.identified AND w.replica_identity = 'keep' THEN
        IF w.published THEN
            EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', w.slot, w.label);
        END IF;
        RETURN;
    END IF;

    IF NOT w.identified THEN
        EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', w.label);
    END IF;
    IF NOT w.published THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', w.slot, w.label);
    END IF;
    IF NOT w.enrolled THEN
        INSERT INTO millrace.capture_table (capture, relid, state)
        VALUES (capture_name, table_oid, coalesce(first_state, 'new'))
        ON CONFLICT (capture, relid) DO UPDATE SET state = excluded.state;
    END IF;
    IF NOT w.identified THEN
        UPDATE millrace.capture_table SET original_identity = w.relreplident
        WHERE capture = capture_name AND relid = table_oid AND original_identity IS NULL;
    END IF;
END $$;

-- Adding a table locks the publication until the commit, so a second CREATE TABLE would wait for
-- the first. It is left for capture to copy instead.
CREATE OR REPLACE FUNCTION millrace.enroll_newborn(capture_name text, table_oid oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
BEGIN
    PERFORM millrace.enroll(capture_name, table_oid, 'copied');
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;

-- Runs inside the application's own DDL. Whatever it leaves undone, capture finds within seconds.
CREATE OR REPLACE FUNCTION millrace.on_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job record;
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        -- The dropped objects no longer say which table they belonged to.
        IF EXISTS (SELECT FROM pg_event_trigger_dropped_objects()
                   WHERE object_type IN ('index', 'table column', 'table constraint')
                     AND (original OR normal) AND NOT is_temporary) THEN
            PERFORM millrace.enroll(capture, relid, NULL)
            FROM millrace.wanted_table WHERE published AND NOT identified;
        END IF;
        RETURN;
    END IF;

    FOR job IN
        SELECT p.name, d.objid,
               -- A table that is born empty needs no copy. The rows of CREATE TABLE AS are already
               -- past, so that one is left for capture to copy.
               p.slot_ready AND d.command_tag = 'CREATE TABLE' AND pg_relation_size(d.objid) = 0 AS newborn
        FROM pg_event_trigger_ddl_commands() d, millrace.capture p
        WHERE d.object_type = 'table' AND d.classid = 'pg_class'::regclass AND d.schema_name <> 'pg_temp'
    LOOP
        IF job.newborn THEN
            PERFORM millrace.enroll_newborn(job.name, job.objid);
        ELSE
            PERFORM millrace.enroll(job.name, job.objid, NULL);
        END IF;
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'Millrace could not follow this change of schema: %', SQLERRM;
END $$;

-- Forgets a capture, so that its next start begins a new stream with a new copy.
CREATE OR REPLACE FUNCTION millrace.reset_capture(capture_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slot_to_drop name;
BEGIN
    DELETE FROM millrace.capture WHERE name = capture_name RETURNING slot INTO slot_to_drop;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'this database has no capture named "%"', capture_name
            USING HINT = 'Table millrace.capture lists them.';
    END IF;
    DELETE FROM millrace.capture_table WHERE capture = capture_name;
    INSERT INTO millrace.capture_reset VALUES (capture_name) ON CONFLICT DO NOTHING;
    EXECUTE format('DROP PUBLICATION IF EXISTS %I', slot_to_drop);
    -- Last, because it cannot be rolled back. It fails while capture is streaming.
    PERFORM pg_drop_replication_slot(slot_name)
    FROM pg_replication_slots WHERE slot_name = slot_to_drop AND database = current_database();
END $$;

REVOKE ALL ON FUNCTION millrace.enroll, millrace.enroll_newborn, millrace.on_ddl,
    millrace.reset_capture FROM PUBLIC;

-- These hold no user data, and whoever could run pg_dump before must still be able to.
GRANT USAGE ON SCHEMA millrace TO PUBLIC;
GRANT SELECT ON millrace.schema_version, millrace.capture, millrace.capture_reset,
    millrace.capture_table TO PUBLIC;
