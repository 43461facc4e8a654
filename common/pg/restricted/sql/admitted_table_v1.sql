-- The restricted login's part of schema "millrace", version 1. It must also run over a schema-only dump of
-- itself, which has every object and no version row.

-- The names of the tables that the restricted login may get rights on; see admitted_table_routines.sql.
CREATE TABLE IF NOT EXISTS millrace.admitted_table (
    schema_name text,
    table_name  text,
    -- Whether its foreign keys and ordinary triggers are in force for the login's writes.
    is_enforced boolean NOT NULL,
    PRIMARY KEY (schema_name, table_name)
);
