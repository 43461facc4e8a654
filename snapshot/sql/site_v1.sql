-- The snapshots that this database holds, version 1. It must also run over a schema-only dump of
-- itself, which has every object and no version row.

CREATE TABLE IF NOT EXISTS millrace.snapshot (
    relation regclass PRIMARY KEY,
    label text NOT NULL,     -- The table's name, for when it is gone.
    id text NOT NULL UNIQUE, -- As its master's log knows it.
    pipeline text NOT NULL,  -- The configuration's name, which stands for its source.
    query text NOT NULL,
    columns text[] NOT NULL,
    refresh_group text,
    -- The rest is of the last refresh, and is written with its rows.
    seen pg_snapshot,
    epoch uuid,
    signature text,
    method text CHECK (method IN ('fast', 'complete')),
    reason text,
    refreshed_at timestamptz
);

GRANT USAGE ON SCHEMA millrace TO PUBLIC;
GRANT SELECT ON millrace.schema_version, millrace.snapshot TO PUBLIC;
