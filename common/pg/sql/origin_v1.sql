-- The part of schema "millrace" that capture and apply share, version 1. It must also run over a
-- schema-only dump of itself, which has every object and no version row.

CREATE TABLE IF NOT EXISTS millrace.identity (
    one  boolean PRIMARY KEY DEFAULT true CHECK (one),
    id   text NOT NULL,
    home oid NOT NULL  -- This table's own oid, which a restored dump does not keep.
);

-- Each apply server writes its row in every transaction, and captures read that from the WAL. No
-- other role can write here, so none can pass its changes off as replicated ones.
CREATE TABLE IF NOT EXISTS millrace.origin (
    apply  text,
    server integer,
    origin text NOT NULL,  -- The ids of the databases that the changes have been in, with spaces between.
    tag    text NOT NULL,
    PRIMARY KEY (apply, server)
);
REVOKE ALL ON millrace.identity, millrace.origin FROM PUBLIC;
GRANT SELECT ON millrace.identity, millrace.origin TO PUBLIC;
