-- Capture's tables in schema "millrace", version 1. It must also run over a schema-only dump of
-- itself, which has every object and no version row.

CREATE TABLE IF NOT EXISTS millrace.capture (
    name             text PRIMARY KEY,
    slot             name NOT NULL UNIQUE,  -- The publication has the same name.
    method text NOT NULL CHECK (method IN ('wal', 'snapshot_log')),
    stream text NOT NULL,
    epoch            bigint NOT NULL DEFAULT 0,
    replica_identity text NOT NULL,
    rules            numeric NOT NULL,  -- A hash of its rules, or 0 for none.
    ddl              boolean NOT NULL,
    sequences        boolean NOT NULL,
    late_copies      bigint NOT NULL DEFAULT 0,  -- Those that something in the stream has called for.
    changed_scn bigint NOT NULL DEFAULT 0, -- The last change to a table, as of the last `wait`.
    slot_ready boolean NOT NULL DEFAULT false,
    -- A transaction that Kafka is known to hold. The slot alone can fall back after a crash.
    published_scn    bigint NOT NULL DEFAULT 0,
    published_sub    bigint NOT NULL DEFAULT 0,
    -- With snapshot logs: where the last step that Kafka holds has ended, and the one under way.
    stepped pg_snapshot,
    next pg_snapshot,
    next_scn bigint,
    system numeric NOT NULL DEFAULT 0,
    timeline         bigint NOT NULL DEFAULT 0,  -- Of the WAL that the topic's last records are from.
    rewound          boolean NOT NULL DEFAULT false  -- The topic was found to be ahead of the source.
);

-- Captures that have started over. They need a copy, whatever capture.copy says.
CREATE TABLE IF NOT EXISTS millrace.capture_reset (name text PRIMARY KEY);

-- As much of the rules as the event trigger needs for a new table, until capture has judged it.
CREATE TABLE IF NOT EXISTS millrace.capture_pattern (
    capture     text,
    number      integer,
    schema_like text NOT NULL,
    table_like  text NOT NULL,
    admits      boolean,  -- NULL for a negative rule that leaves some changes.
    needs_old   boolean NOT NULL,
    PRIMARY KEY (capture, number)
);

CREATE TABLE IF NOT EXISTS millrace.capture_table (
    capture           text,
    relid             oid,
    -- new: awaits its copy. sent: Kafka has every row, and perhaps not copy_end. copied: streaming.
    state             text NOT NULL CHECK (state IN ('new', 'sent', 'copied', 'excluded')),
    copied_rows       bigint,
    original_identity "char",  -- relreplident as it was before Millrace changed it, if it did
    -- The rest is as capture last judged the table by its rules, or as it was born.
    rules             numeric NOT NULL,
    stamp             text NOT NULL DEFAULT '',
    needs_old         boolean NOT NULL,
    shape             numeric,  -- A hash of its subset and transformation; NULL until judged.
    guarded           boolean NOT NULL DEFAULT true,  -- Whether the rules may hide a column.
    outline           jsonb NOT NULL,
    outputs           text[] NOT NULL,  -- Its names in the stream...
    past_outputs      text[] NOT NULL DEFAULT '{}',  -- ...and all those that readers have rows of.
    PRIMARY KEY (capture, relid)
);
CREATE INDEX IF NOT EXISTS capture_table_uncopied ON millrace.capture_table (capture) WHERE state IN ('new', 'sent');

-- Every name that a parent table has had. A rule that knows it by one goes on holding for its children.
CREATE TABLE IF NOT EXISTS millrace.parent_name (relid oid NOT NULL, names text[] NOT NULL);

-- How DDL and sequences' values get into the WAL, in their place. Each row is deleted at once. No other
-- role can write here, so none can make up a statement for the target to run.
CREATE TABLE IF NOT EXISTS millrace.notice (
    id    uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    facts text NOT NULL,  -- JSON: an LCR's fields, and those of capture/ddl/notice.h.
    text  text
);
-- Only each session's own current value counts: it is the one thing that a rollback does not undo.
CREATE SEQUENCE IF NOT EXISTS millrace.statement_count MINVALUE 0;

-- Under FULL the stream does not name a table's key, and today's did not hold before it was added.
CREATE TABLE IF NOT EXISTS millrace.key_birth (
    relid oid,
    scn   bigint,
    xid   bigint NOT NULL,
    PRIMARY KEY (relid, scn)
);

-- What has been noticed of each sequence.
CREATE TABLE IF NOT EXISTS millrace.capture_sequence (
    capture text,
    relid   oid,
    facts jsonb NOT NULL,
    noted xid8 NOT NULL DEFAULT pg_current_xact_id(),
    PRIMARY KEY (capture, relid)
);

-- Tables that FULL would break: such a publication's list must cover the replica identity.
CREATE OR REPLACE VIEW millrace.column_list AS
SELECT c.oid AS relid, u.pubname
FROM pg_class c
CROSS JOIN LATERAL (SELECT c.oid UNION ALL SELECT pg_partition_ancestors(c.oid)::oid WHERE c.relispartition) a(relid)
-- The column is new in PostgreSQL 15. OFFSET keeps this a lookup by index.
CROSS JOIN LATERAL (SELECT r.prpubid FROM pg_publication_rel r
                    WHERE r.prrelid = a.relid AND to_jsonb(r) ->> 'prattrs' IS NOT NULL OFFSET 0) listed
JOIN pg_publication u ON u.oid = listed.prpubid AND (u.pubupdate OR u.pubdelete);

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

-- Whether a table's snapshot log has all that the capture needs. Only that method has those tables.
CREATE OR REPLACE FUNCTION millrace.is_logged(capture_name text, table_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM millrace.snapshot_log l JOIN millrace.snapshot_reader r USING (master)
        WHERE master = table_oid AND r.id = 'capture:' || capture_name AND l.has_values AND millrace.log_is_sound(l));
END $$;

-- Every table that each capture could carry, and what is still to do about it. These tables fill faster
-- than their statistics, so OFFSET 0 keeps each join a lookup by index.
CREATE OR REPLACE VIEW millrace.candidate_table AS
SELECT p.name AS capture, p.slot, p.method, c.oid AS relid, c.relreplident, t.state,
       coalesce((SELECT 'keep' FROM millrace.column_list l WHERE l.relid = c.oid AND NOT s.identified LIMIT 1),
                p.replica_identity) AS replica_identity,
       format('%I.%I', n.nspname, c.relname) AS label, s.stamp, s.published, s.identified,
       coalesce(t.stamp = s.stamp AND CASE t.state WHEN 'excluded' THEN NOT s.published
                                      ELSE s.published AND s.identified END, false) AS settled
FROM millrace.capture p
CROSS JOIN pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN LATERAL (SELECT relid FROM millrace.table_key WHERE relid = c.oid OFFSET 0) k ON true
LEFT JOIN LATERAL (SELECT * FROM millrace.capture_table WHERE capture = p.name AND relid = c.oid OFFSET 0) t ON true
LEFT JOIN pg_publication u ON u.pubname = p.slot
LEFT JOIN LATERAL (SELECT oid, prpubid FROM pg_publication_rel WHERE prrelid = c.oid OFFSET 0) r ON r.prpubid = u.oid
CROSS JOIN LATERAL (SELECT
    -- When this changes, the table is judged again.
    concat_ws(' ', p.rules, n.nspname, c.relname, c.relnatts,
              CASE WHEN c.relispartition THEN pg_identify_object(c.tableoid, pg_partition_root(c.oid), 0)::text END,
              CASE WHEN p.rules <> 0 THEN ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1) END,
              CASE WHEN p.rules <> 0 AND t.guarded
                   THEN md5(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)::text)
              END) AS stamp,
    CASE p.method WHEN 'wal' THEN r.oid IS NOT NULL ELSE millrace.is_logged(p.name, c.oid) END AS published,
           p.method <> 'wal' OR c.relreplident = 'f' OR (p.replica_identity <> 'full' AND k.relid IS NOT NULL AND t.needs_old IS NOT TRUE) AS identified) s
WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND c.oid >= 16384 AND c.relname NOT LIKE 'mlog$\_%'
  AND n.nspname NOT IN ('millrace', 'information_schema')
  AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e' OFFSET 0);

-- What each process of a capture last said of itself. It is rewritten every second under load.
CREATE UNLOGGED TABLE IF NOT EXISTS millrace.capture_process (
    capture     text,
    process     bigint,  -- It holds this advisory lock for as long as it lives.
    reported_at timestamptz NOT NULL,
    report      jsonb NOT NULL,
    PRIMARY KEY (capture, process)
);

CREATE OR REPLACE VIEW millrace.capture_process_report AS
SELECT capture AS capture_name, process, reported_at, report,
       process IN (SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory') AS is_alive
FROM millrace.capture_process;

-- These hold no user data, and whoever could run pg_dump before must still be able to.
GRANT USAGE ON SCHEMA millrace TO PUBLIC;
GRANT SELECT ON millrace.schema_version, millrace.capture, millrace.capture_reset, millrace.capture_pattern,
                millrace.capture_table, millrace.parent_name, millrace.notice, millrace.statement_count, millrace.capture_sequence,
    millrace.key_birth, millrace.capture_process, millrace.capture_process_report TO PUBLIC;
-- Default privileges may have granted more.
DO $$
DECLARE
    holder text;
BEGIN
    FOR holder IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.relnamespace = 'millrace'::regnamespace AND c.relname IN ('notice', 'statement_count') AND a.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON millrace.notice FROM %1$s;'
                       ' REVOKE USAGE, UPDATE ON SEQUENCE millrace.statement_count FROM %1$s', holder);
    END LOOP;
END $$;
