-- Whether the rule hides or changes anything.
ALTER TABLE millrace.capture_pattern ADD COLUMN IF NOT EXISTS guards boolean NOT NULL DEFAULT true;

-- The names that each table and its columns have had, a row for each change. Rows are only inserted,
-- and there is no unique index, so that the event trigger never waits here.
CREATE TABLE IF NOT EXISTS millrace.name_history (
    capture    text NOT NULL,
    relid      oid NOT NULL,
    scn        bigint NOT NULL,  -- Where the WAL was when this was noted.
    name       text[] NOT NULL,
    root       text[],           -- Its topmost parent...
    root_relid oid,              -- ...which has rows of its own here.
    columns    text[] NOT NULL,  -- By attnum. NULL for one that is dropped.
    generated  jsonb,            -- From a generated column's attnum to those that it is computed from.
    swapped    boolean NOT NULL  -- A rename has just given it the name of a table that was replicated.
);
CREATE INDEX IF NOT EXISTS name_history_relid ON millrace.name_history (relid, scn);
CREATE INDEX IF NOT EXISTS name_history_name ON millrace.name_history (name, scn);
ALTER TABLE millrace.name_history REPLICA IDENTITY FULL;  -- Another's publication may be FOR ALL TABLES.
GRANT SELECT ON millrace.name_history TO PUBLIC;

-- As capture last saw them, so that a rename from before the upgrade is noticed too.
INSERT INTO millrace.name_history
SELECT capture, relid, 0, ARRAY(SELECT jsonb_array_elements_text(outline -> 'name')),
       nullif(ARRAY(SELECT jsonb_array_elements_text(outline #> '{ancestors,0}')), '{}'), NULL,
       ARRAY(SELECT jsonb_array_elements_text(outline -> 'columns')), NULL, false
FROM millrace.capture_table t
WHERE NOT EXISTS (SELECT FROM millrace.name_history h WHERE h.capture = t.capture AND h.relid = t.relid);
