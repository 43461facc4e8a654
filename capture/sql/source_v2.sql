-- Capture's tables in schema "millrace", from version 1 to version 2.

-- State that one event of a DDL statement passes to the next; see ddl_state_routines.sql.
CREATE UNLOGGED TABLE IF NOT EXISTS millrace.ddl_state (
    name     text COLLATE "C",
    xid      xid8 DEFAULT pg_current_xact_id(),
    value    jsonb,
    previous jsonb,
    noted    timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (name, xid)
);

-- The types that each table's columns have or once had, at any depth; see type_routines.sql.
CREATE TABLE IF NOT EXISTS millrace.type_use (
    typid   oid NOT NULL,
    relid   oid NOT NULL,
    attnum  smallint NOT NULL,  -- 0 for the type of a typed table.
    attname name NOT NULL,
    outline jsonb NOT NULL,  -- The table's names, in case it is dropped.
    PRIMARY KEY (typid, relid, attnum)
);
GRANT SELECT ON millrace.ddl_state, millrace.type_use TO PUBLIC;

-- Whether its stream began without an initial load, as reverse replication does. NULL if it began
-- under version 1.
ALTER TABLE millrace.capture ADD COLUMN IF NOT EXISTS skipped_copy boolean;

-- The index that was the replica identity, where original_identity is 'i'.
ALTER TABLE millrace.capture_table ADD COLUMN IF NOT EXISTS original_index oid;

CREATE INDEX IF NOT EXISTS parent_name_relid ON millrace.parent_name (relid);

-- Functions of version 1 that version 2 lacks, or has with other parameters.
DROP FUNCTION IF EXISTS millrace.detached_check(text, text);
DROP FUNCTION IF EXISTS millrace.enroll(text, oid, boolean);
DROP FUNCTION IF EXISTS millrace.enroll_logged(millrace.candidate_table);
DROP FUNCTION IF EXISTS millrace.enroll_newborn(text, oid);
DROP FUNCTION IF EXISTS millrace.follow_ddl(text);
DROP FUNCTION IF EXISTS millrace.lineage(oid);
DROP FUNCTION IF EXISTS millrace.locate(text);
DROP FUNCTION IF EXISTS millrace.merge_outlines(jsonb, jsonb);
DROP FUNCTION IF EXISTS millrace.note_columns(text, oid);
DROP FUNCTION IF EXISTS millrace.note_parents();
DROP FUNCTION IF EXISTS millrace.note_sequences(text, oid);
DROP FUNCTION IF EXISTS millrace.outline(oid);
DROP FUNCTION IF EXISTS millrace.post_ddl(text, jsonb, text);
DROP FUNCTION IF EXISTS millrace.recall(text);
DROP FUNCTION IF EXISTS millrace.record_drops(text);
DROP FUNCTION IF EXISTS millrace.row_facts(oid, jsonb);
DROP FUNCTION IF EXISTS millrace.step_rows(text, pg_snapshot);
DROP FUNCTION IF EXISTS millrace.step_sql(regclass, text, boolean);
DROP FUNCTION IF EXISTS millrace.strangers(name[]);
DROP FUNCTION IF EXISTS millrace.sweep_logs(text);

-- CREATE OR REPLACE VIEW cannot rename a column.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_attribute
               WHERE attrelid = 'millrace.candidate_table'::regclass AND attname = 'settled') THEN
        ALTER VIEW millrace.candidate_table RENAME COLUMN settled TO up_to_date;
    END IF;
END $$;

-- Whether the rule hides or changes anything.
ALTER TABLE millrace.capture_pattern ADD COLUMN IF NOT EXISTS guards boolean NOT NULL DEFAULT true;

-- The names that each table and its columns have had, a row for each change. The event trigger
-- updates no row, and there is no unique index, so that it never waits here.
CREATE TABLE IF NOT EXISTS millrace.name_history (
    capture    text NOT NULL,
    relid      oid NOT NULL,
    scn        bigint NOT NULL,  -- The WAL position when this row was written.
    name       text[] NOT NULL,
    root       text[],           -- Its topmost parent...
    root_relid oid,              -- ...which has rows of its own here.
    columns    text[] NOT NULL,  -- By attnum. NULL for one that is dropped.
    generated  jsonb,            -- From a generated column's attnum to those that it is computed from.
    swapped    boolean NOT NULL, -- A rename has just given it the name of a table that was replicated.
    -- For a topmost parent: the WAL position at which a partition with these column names first
    -- passed capture's checks.
    checked_scn bigint
);
CREATE INDEX IF NOT EXISTS name_history_relid ON millrace.name_history (relid, scn);
CREATE INDEX IF NOT EXISTS name_history_name ON millrace.name_history (name, scn);
ALTER TABLE millrace.name_history REPLICA IDENTITY FULL;  -- Another publication may be FOR ALL TABLES.
GRANT SELECT ON millrace.name_history TO PUBLIC;

-- The columns that each table had from a position of the WAL on; see column_history_routines.sql. It
-- has no unique index, for the same reason.
CREATE TABLE IF NOT EXISTS millrace.column_history (
    relid   oid NOT NULL,
    lsn     pg_lsn NOT NULL,
    columns jsonb,  -- As millrace.present_columns() gives them.
    noted   pg_lsn NOT NULL DEFAULT pg_current_wal_insert_lsn()  -- A table's first row has an `lsn` of 0/0.
);
CREATE INDEX IF NOT EXISTS column_history_relid ON millrace.column_history (relid, lsn);
ALTER TABLE millrace.column_history REPLICA IDENTITY FULL;
GRANT SELECT ON millrace.column_history TO PUBLIC;

-- Start from the names that capture last saw, so that a rename from before the upgrade is detected
-- too.
INSERT INTO millrace.name_history
SELECT capture, relid, 0, ARRAY(SELECT jsonb_array_elements_text(outline -> 'name')),
       nullif(ARRAY(SELECT jsonb_array_elements_text(outline #> '{ancestors,0}')), '{}'), NULL,
       ARRAY(SELECT jsonb_array_elements_text(outline -> 'columns')), NULL, false
FROM millrace.capture_table t
WHERE NOT EXISTS (SELECT FROM millrace.name_history h
                  WHERE h.capture = t.capture AND h.relid = t.relid);

ALTER TABLE millrace.capture
    ADD COLUMN IF NOT EXISTS marker_scn bigint NOT NULL DEFAULT 0,  -- The last sync point that capture has read.
    -- The start time of the server on which its last epoch began.
    ADD COLUMN IF NOT EXISTS server_start timestamptz NOT NULL DEFAULT pg_postmaster_start_time(),
    ADD COLUMN IF NOT EXISTS needs_new_slot boolean NOT NULL DEFAULT false;  -- See capture/source/slot.h.

-- The catalog rows that a capture depends on, as it last checked them. See
-- publication_routines.sql.
CREATE TABLE IF NOT EXISTS millrace.publication_state (
    capture          text PRIMARY KEY,
    system           numeric NOT NULL,  -- The identifier of the server whose oids and xids these are.
    publication      oid NOT NULL,
    publication_xmin xid NOT NULL,
    triggers         text[] NOT NULL DEFAULT '{}'  -- Versions from millrace.event_trigger_version.
);

CREATE TABLE IF NOT EXISTS millrace.publication_entry (
    capture text,
    relid   oid,
    entry   oid NOT NULL,  -- Of its row in pg_publication_rel.
    PRIMARY KEY (capture, relid)
);

-- What has been left out of the stream while a table awaits a copy; see gap_routines.sql.
CREATE TABLE IF NOT EXISTS millrace.copy_gap (
    capture text,
    relid   oid,
    op      text CHECK (op IN ('write', 'delete', 'truncate')),
    PRIMARY KEY (capture, relid, op),
    FOREIGN KEY (capture, relid) REFERENCES millrace.capture_table ON DELETE CASCADE
);

-- DDL that a capture's slot has not yet passed.
CREATE TABLE IF NOT EXISTS millrace.pending_ddl (
    id        uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    capture   text NOT NULL,
    scn       bigint NOT NULL,
    command   text NOT NULL,
    problem   text,  -- Why the stream lacks the statement, if it does.
    in_stream boolean NOT NULL  -- Whether the stream has the statement, or else the problem.
);

GRANT SELECT ON millrace.copy_gap, millrace.publication_state, millrace.publication_entry,
    millrace.pending_ddl TO PUBLIC;

-- Version 1 kept no record of the publication, so its current state is taken as the expected one.
INSERT INTO millrace.publication_state
SELECT p.name, (SELECT system_identifier FROM pg_control_system()), u.oid, u.xmin
FROM millrace.capture p JOIN pg_publication u ON u.pubname = p.slot
WHERE p.method = 'wal'
ON CONFLICT DO NOTHING;

INSERT INTO millrace.publication_entry
SELECT s.capture, t.relid,
       CASE WHEN num_nonnulls(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') = 0
            THEN coalesce(r.oid, 0) ELSE 0 END
FROM millrace.publication_state s
CROSS JOIN LATERAL (SELECT relid, state FROM millrace.capture_table
                    WHERE capture = s.capture AND state <> 'excluded'
                    UNION ALL
                    SELECT oid, 'copied' FROM pg_class
                    WHERE relnamespace = 'millrace'::regnamespace AND relname IN ('origin', 'notice')) t
LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (s.publication, t.relid)
WHERE r.oid IS NOT NULL OR t.state <> 'new'
ON CONFLICT DO NOTHING;
