ALTER TABLE millrace.capture
    ADD COLUMN IF NOT EXISTS marker_scn bigint NOT NULL DEFAULT 0,  -- The last marker of `wait` that capture has read.
    -- When the server had started on which its last epoch began.
    ADD COLUMN IF NOT EXISTS server_start timestamptz NOT NULL DEFAULT pg_postmaster_start_time(),
    ADD COLUMN IF NOT EXISTS needs_new_slot boolean NOT NULL DEFAULT false;  -- See capture/slot_renewal.h.

-- The catalog rows that a capture depends on, as it last checked them. See history_routines.sql.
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

-- DDL that a capture's slot has not yet passed.
CREATE TABLE IF NOT EXISTS millrace.pending_ddl (
    id        uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    capture   text NOT NULL,
    scn       bigint NOT NULL,
    command   text NOT NULL,
    problem   text,  -- Why the stream lacks the statement, if it does.
    in_stream boolean NOT NULL  -- Whether the stream has the statement, or else the problem.
);

GRANT SELECT ON millrace.publication_state, millrace.publication_entry, millrace.pending_ddl TO PUBLIC;

-- Of a running pipeline's past nothing is known, so its publication is taken as it is now.
INSERT INTO millrace.publication_state
SELECT p.name, (SELECT system_identifier FROM pg_control_system()), u.oid, u.xmin
FROM millrace.capture p JOIN pg_publication u ON u.pubname = p.slot
WHERE p.method = 'wal'
ON CONFLICT DO NOTHING;

INSERT INTO millrace.publication_entry
SELECT s.capture, t.relid,
       CASE WHEN num_nonnulls(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') = 0 THEN coalesce(r.oid, 0) ELSE 0 END
FROM millrace.publication_state s
CROSS JOIN LATERAL (SELECT relid, state FROM millrace.capture_table WHERE capture = s.capture AND state <> 'excluded'
                    UNION ALL
                    SELECT oid, 'copied' FROM pg_class
                    WHERE relnamespace = 'millrace'::regnamespace AND relname IN ('origin', 'notice')) t
LEFT JOIN pg_publication_rel r ON (r.prpubid, r.prrelid) = (s.publication, t.relid)
WHERE r.oid IS NOT NULL OR t.state <> 'new'
ON CONFLICT DO NOTHING;
