-- The part of schema "millrace" that lets the restricted login apply, version 1. It must also run over a
-- schema-only dump of itself, which has every object and no version row.

-- The statements that the login may run as their authors; see approved_ddl_routines.sql.
CREATE TABLE IF NOT EXISTS millrace.approved_ddl (
    apply     text NOT NULL,
    scn       bigint NOT NULL,
    statement text NOT NULL,
    settings  jsonb NOT NULL
);
CREATE INDEX IF NOT EXISTS approved_ddl_statement ON millrace.approved_ddl USING hash (statement);
ALTER TABLE millrace.approved_ddl REPLICA IDENTITY FULL;  -- A user's publication may be FOR ALL TABLES.
