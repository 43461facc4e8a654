-- Copy-schema's table in schema "millrace" on the target, version 1; see copy_record.h.
CREATE TABLE IF NOT EXISTS millrace.copied_object (
    apply  text PRIMARY KEY,
    source text NOT NULL,      -- The source database's name and OID.
    titles bigint[] NOT NULL,  -- A hash of each entry's title...
    states bigint[] NOT NULL   -- ...and of its value.
);
