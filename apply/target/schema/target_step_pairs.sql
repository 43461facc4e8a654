-- What each apply knows of its source's place in the topology. See routines_two_way.sql.
CREATE TABLE IF NOT EXISTS millrace.apply_source (
    apply       text PRIMARY KEY,
    stream      text NOT NULL,
    adopted_at  timestamptz NOT NULL DEFAULT clock_timestamp(),  -- When the apply first read that stream.
    -- The heartbeat that last named the source's upstream databases.
    scn         bigint NOT NULL,
    sub         bigint NOT NULL,
    -- Table applied_xid lacks this apply's transactions up to this id.
    tracked_xid bigint NOT NULL DEFAULT 0
);

-- The ids of the latest transactions in which an apply wrote to a captured table. A newer id takes
-- over the slot of an older one, which bounds the table.
CREATE TABLE IF NOT EXISTS millrace.applied_xid (
    slot  integer PRIMARY KEY,
    apply text NOT NULL,
    xid   bigint NOT NULL
);

-- The source's last value for each sequence of the target that has not followed it.
CREATE TABLE IF NOT EXISTS millrace.unfollowed_sequence (
    apply     text,
    relid     oid,
    file      oid,
    value     numeric NOT NULL,
    start     numeric,  -- These two are of the source's sequence.
    increment numeric,
    noted_at  timestamptz NOT NULL,
    due_at    timestamptz NOT NULL,  -- When it is next judged.
    PRIMARY KEY (apply, relid)
);

-- Where each sequence of the target stood before apply advanced it, in case a pair comes of the pipeline.
CREATE TABLE IF NOT EXISTS millrace.advanced_sequence (
    apply    text,
    relid    oid,
    file     oid,
    original numeric NOT NULL,
    advanced numeric NOT NULL,
    PRIMARY KEY (apply, relid)
);

-- Version 1 recorded no ids, but it wrote to millrace.origin in each such transaction.
INSERT INTO millrace.apply_source (apply, stream, scn, sub, tracked_xid)
SELECT name, stream, 0, 0,
       greatest(0, pg_current_xact_id()::text::bigint
                   - (SELECT min(age(o.xmin)) FROM millrace.origin o WHERE o.apply = name AND age(o.xmin) > 0))
FROM millrace.apply WHERE stream <> 'enqueued'
ON CONFLICT DO NOTHING;
INSERT INTO millrace.origin SELECT apply, -1, split_part(stream, '-', 1), 'millrace.upstream' FROM millrace.apply_source
ON CONFLICT DO NOTHING;

DROP FUNCTION IF EXISTS millrace.advance_sequence(text, text, text, numeric);
DROP FUNCTION IF EXISTS millrace.find_duplicate();
