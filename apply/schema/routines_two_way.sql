-- Two-way pairs and rings: detecting the cycle, and telling local writes from applied ones.
--
-- A database is in a cycle if its own changes come back to it. No setting declares that, and apply never
-- contacts its source, so the stream carries the information: each heartbeat names the databases upstream of
-- the source. Apply stores them, with the source itself, in its row of millrace.origin for server -1. A capture
-- of this database reads that row from the WAL and passes the names on. A database that finds its own id in the
-- list is in a cycle, and its capture then sets REPLICA IDENTITY FULL. The middle of a plain chain never finds
-- its id.
--
-- Two changes "cross" if they are made to the same row on two sides, each before the other has arrived. A
-- change from before the cycle was detected has no old values, so it could overwrite a crossing write without a
-- conflict. Such a change may therefore only modify a row whose latest version was not written locally, as its
-- xmin shows.
--
-- Invariant: of two crossing changes, at least one is subject to that check. A change is exempt only if it was
-- made after the other side's apply first read the stream, and before its own side's apply did. That cannot be
-- true of both.

-- Stores the upstream databases that a heartbeat names. `ids` is separated by spaces.
CREATE OR REPLACE FUNCTION millrace.record_upstream(apply_name text, stream_ text, scn_ bigint, sub_ bigint, ids text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM millrace.apply_source WHERE apply = apply_name AND stream <> stream_;
    -- A new session reads some heartbeats again. They must not overwrite a later one.
    INSERT INTO millrace.apply_source AS s (apply, stream, scn, sub) VALUES (apply_name, stream_, scn_, sub_)
    ON CONFLICT (apply) DO UPDATE SET scn = scn_, sub = sub_ WHERE (s.scn, s.sub) < (scn_, sub_);
    IF FOUND THEN
        INSERT INTO millrace.origin AS o VALUES (apply_name, -1, ids, 'millrace.upstream')
        ON CONFLICT (apply, server) DO UPDATE SET origin = ids WHERE o.origin <> ids;
    END IF;
END $$;

-- Whether this database's changes reach the source of that apply, or of any apply if `apply_name` is NULL.
CREATE OR REPLACE FUNCTION millrace.is_in_cycle(apply_name text)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM millrace.origin o, millrace.identity_claim i
                   WHERE o.server = -1 AND o.apply = coalesce(apply_name, o.apply)
                     AND i.id = ANY (string_to_array(o.origin, ' ')))
       AND EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = 'millrace.origin'::regclass);
END $$;

-- Converts a 32-bit transaction id to the 64-bit id that is nearest to `current_xid`.
CREATE OR REPLACE FUNCTION millrace.widen_xid(short xid, current_xid bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT current_xid + ((short::text::bigint - current_xid + 2147483648) & 4294967295) - 2147483648
$$;

-- The id of the transaction that added the table, or a partition of it, to a capture's publication. NULL if no
-- capture reads the table.
CREATE OR REPLACE FUNCTION millrace.captured_since(target regclass)
RETURNS bigint LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    captures    oid[] := ARRAY(SELECT prpubid FROM pg_publication_rel WHERE prrelid = 'millrace.origin'::regclass);
    current_xid bigint;
BEGIN
    IF captures = '{}' THEN
        RETURN NULL;
    END IF;
    current_xid := pg_snapshot_xmax(pg_current_snapshot())::text;
    -- An id that appears to be in the future is so old that it has wrapped around.
    RETURN (SELECT min(CASE WHEN since <= current_xid THEN since ELSE 0 END)
            FROM pg_publication_rel r, millrace.widen_xid(r.xmin, current_xid) since
            WHERE r.prpubid = ANY (captures) AND r.prrelid = ANY (millrace.table_tree(target)));
END $$;

-- Whether a capture here reads the table and was set up without an initial load. The reverse pipeline of a
-- pair always is, and the next link of a chain rarely. Until the cycle is detected, this is the only way to
-- tell them apart. It is SECURITY DEFINER because the restricted login may not read capture's tables.
CREATE OR REPLACE FUNCTION millrace.may_replicate_back(target regclass)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF millrace.captured_since(target) IS NULL THEN
        RETURN false;
    END IF;
    -- Capture's part of the schema may still be at version 1, which has no skipped_copy. The state of the
    -- tables that are older than the publication then gives the answer.
    RETURN EXISTS (SELECT FROM pg_publication u JOIN millrace.capture p ON p.slot = u.pubname
                   WHERE u.oid IN (SELECT prpubid FROM pg_publication_rel
                                   WHERE prrelid = ANY (millrace.table_tree(target)))
                     AND coalesce((to_jsonb(p) ->> 'skipped_copy')::boolean, EXISTS (
                         SELECT FROM millrace.capture_table t
                         WHERE t.capture = p.name AND t.relid < u.oid AND t.state = 'copied'
                           AND t.copied_rows IS NULL)));
END $$;

-- The transaction id after which a row that applied_xid does not list counts as a local write.
--
-- Version 1 recorded no ids, so a row from before the upgrade may be local or applied, and a local write may
-- still have been in transit at the upgrade. Such rows count as local where a reverse pipeline is likely; it
-- is enough that one side of a pair assumes so. The exception is replica_identity "keep", where changes never
-- get old values and the assumption would never expire.
CREATE OR REPLACE FUNCTION millrace.local_write_horizon(s millrace.apply_source, target regclass)
RETURNS bigint LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF s.tracked_xid > 0 AND millrace.may_replicate_back(target) THEN
        IF NOT (millrace.is_in_cycle(s.apply)
                AND EXISTS (SELECT FROM millrace.capture WHERE replica_identity = 'keep')) THEN
            RETURN millrace.captured_since(target);
        END IF;
    END IF;
    RETURN greatest(millrace.captured_since(target), s.tracked_xid);
END $$;

-- Whether local changes to the table are replicated back to the source of that apply.
CREATE OR REPLACE FUNCTION millrace.replicates_back(apply_name text, target regclass)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN millrace.is_in_cycle(apply_name) AND millrace.captured_since(target) IS NOT NULL;
END $$;

-- Records that the rows which this transaction or subtransaction writes are not local writes.
CREATE OR REPLACE FUNCTION millrace.record_applied_xid(apply_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_xid bigint := pg_current_xact_id()::text;
    writer  bigint;
BEGIN
    -- A subtransaction's id is visible only in the xmin of a row that it writes, so it needs a second
    -- iteration.
    LOOP
        INSERT INTO millrace.applied_xid AS a VALUES (own_xid % 65536, apply_name, own_xid)
        ON CONFLICT (slot) DO UPDATE SET apply = excluded.apply, xid = excluded.xid
        RETURNING millrace.widen_xid(a.xmin, own_xid) INTO writer;
        EXIT WHEN writer = own_xid;
        own_xid := writer;
    END LOOP;
END $$;

-- Whether a visible row with that xmin was written after transaction `horizon`, and not by that apply. It is
-- VOLATILE so that it takes a new snapshot: a statement that has waited for a row lock sees a newer row
-- version.
CREATE OR REPLACE FUNCTION millrace.is_local_write(row_xmin xid, horizon bigint, apply_name text)
RETURNS boolean LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    current_xid bigint := pg_snapshot_xmax(pg_current_snapshot())::text;
    writer      bigint := millrace.widen_xid(row_xmin, current_xid);
BEGIN
    IF writer <= horizon OR writer >= current_xid
       OR EXISTS (SELECT FROM millrace.applied_xid
                  WHERE slot = writer % 65536 AND xid = writer AND apply = apply_name) THEN
        RETURN false;
    END IF;
    -- A visible row of a transaction in progress was written by this transaction.
    RETURN pg_xact_status(writer::text::xid8) IS DISTINCT FROM 'in progress';
END $$;

REVOKE ALL ON FUNCTION millrace.record_upstream, millrace.record_applied_xid FROM PUBLIC;
