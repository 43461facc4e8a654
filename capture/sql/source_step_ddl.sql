-- What one event of a statement tells the next; see session_routines.sql. Capture purges it.
CREATE UNLOGGED TABLE IF NOT EXISTS millrace.ddl_state (
    name     text,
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
    outline jsonb NOT NULL,  -- The table's names, for when it is gone.
    PRIMARY KEY (typid, relid, attnum)
);
GRANT SELECT ON millrace.ddl_state, millrace.type_use TO PUBLIC;

-- The index that was the replica identity, where original_identity is 'i'.
ALTER TABLE millrace.capture_table ADD COLUMN IF NOT EXISTS original_index oid;

DROP FUNCTION IF EXISTS millrace.recall(text);
