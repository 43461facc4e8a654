-- Detects that someone has altered a capture's publication or the event triggers, and repairs that.
--
-- Invariant: a table counts as copied only if the publication has carried all its changes since the
-- copy.
--
-- Decoding looks the publication up as of each change, so a table that was out of it for a moment
-- has lost changes, even if the publication is correct now. The catalog keeps the evidence. A table
-- that is added again, or gets a row filter or a column list, has a new row in pg_publication_rel.
-- Any other alteration gives the publication's own row a new xmin. Freezing changes neither, and
-- pg_upgrade changes both.
--
-- Rejected: watching ALTER PUBLICATION with an event trigger. Not every source has ours, and they
-- can be disabled.

-- Millrace's event triggers, each with a version that changes whenever it is altered or recreated.
CREATE OR REPLACE VIEW millrace.event_trigger_version AS
SELECT evtname, evtenabled, xmin AS written_by, concat_ws(' ', oid, xmin) AS version
FROM pg_event_trigger WHERE evtname LIKE '!millrace\_%';

-- Each WAL capture's publication, and whether it or an event trigger has been altered.
CREATE OR REPLACE VIEW millrace.publication_check AS
SELECT p.name AS capture, p.slot, u.oid AS publication, u.xmin AS publication_xmin, o.publishes_all,
       to_jsonb(u) ->> 'pubgencols' = 'n' AS lacks_generated,  -- New in PostgreSQL 18.
       NOT coalesce(o.publishes_all AND u.oid = s.publication AND u.xmin = s.publication_xmin,
                    false) AS is_altered,
       p.ddl AND NOT coalesce(s.triggers, '{}')
                     <@ ARRAY(SELECT version FROM millrace.event_trigger_version) AS has_altered_trigger
FROM millrace.capture p
LEFT JOIN millrace.publication_state s ON s.capture = p.name
LEFT JOIN pg_publication u ON u.pubname = p.slot
CROSS JOIN LATERAL (SELECT u.pubinsert AND u.pubupdate AND u.pubdelete AND u.pubtruncate
                      AND NOT u.pubviaroot AS publishes_all) o
WHERE p.method = 'wal';

-- The tables whose row in pg_publication_rel is not the one that capture recorded. prqual and
-- prattrs are new in PostgreSQL 15.
CREATE OR REPLACE VIEW millrace.altered_entry AS
SELECT p.name AS capture, t.relid, r.oid AS entry,
       num_nonnulls(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') > 0 AS is_filtered
FROM millrace.capture p
CROSS JOIN LATERAL (SELECT relid FROM millrace.capture_table
                    WHERE capture = p.name AND state <> 'excluded'
                    UNION ALL
                    VALUES ('millrace.origin'::regclass::oid), ('millrace.notice'::regclass::oid)) t
LEFT JOIN pg_publication u ON u.pubname = p.slot
LEFT JOIN LATERAL (SELECT entry FROM millrace.publication_entry
                   WHERE (capture, relid) = (p.name, t.relid) OFFSET 0) e ON true
LEFT JOIN LATERAL (SELECT * FROM pg_publication_rel
                   WHERE (prrelid, prpubid) = (t.relid, u.oid) OFFSET 0) r ON true
WHERE p.method = 'wal' AND r.oid IS DISTINCT FROM e.entry
  AND EXISTS (SELECT FROM pg_class c WHERE c.oid = t.relid AND c.relpersistence = 'p' OFFSET 0);

-- Records a table's row in pg_publication_rel. Call it in the transaction that adds the table. An
-- earlier record is kept, as evidence that the table has been out of the publication.
CREATE OR REPLACE FUNCTION millrace.record_publication_entry(capture_name text, table_oid oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO millrace.publication_entry
    SELECT p.name, r.prrelid, r.oid
    FROM millrace.capture p JOIN pg_publication u ON u.pubname = p.slot
    JOIN (SELECT * FROM pg_publication_rel WHERE prrelid = table_oid OFFSET 0) r ON r.prpubid = u.oid
    WHERE p.name = capture_name
      AND NOT EXISTS (SELECT FROM millrace.publication_entry
                      WHERE (capture, relid) = (capture_name, table_oid));
END $$;

-- Records a DDL event in millrace.pending_ddl until the slot has passed it, so that its loss is
-- detected if the publication or the slot could not carry it.
CREATE OR REPLACE FUNCTION millrace.record_pending_ddl(tag text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO millrace.pending_ddl (capture, scn, command, in_stream)
    SELECT p.name, pg_current_wal_insert_lsn() - '0/0', tag, EXISTS (
               SELECT FROM pg_publication u
               JOIN (SELECT * FROM pg_publication_rel WHERE prrelid = 'millrace.notice'::regclass OFFSET 0) r
                   ON r.prpubid = u.oid
               WHERE u.pubname = p.slot AND u.pubinsert
                 AND num_nonnulls(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') = 0)
    FROM millrace.capture p WHERE p.method = 'wal' AND p.ddl AND p.slot_ready;
END $$;

-- Creates the publication with only Millrace's own tables in it, replacing any of the same name.
CREATE OR REPLACE FUNCTION millrace.create_publication(capture_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- From PostgreSQL 18 on, an unpublished generated column under FULL makes the application's
    -- updates fail.
    EXECUTE format('DROP PUBLICATION IF EXISTS %1$I; CREATE PUBLICATION %1$I FOR TABLE millrace.origin, millrace.notice%2$s',
                   (SELECT slot FROM millrace.capture WHERE name = capture_name),
                   CASE WHEN current_setting('server_version_num')::int >= 180000
                        THEN ' WITH (publish_generated_columns = stored)' END);
    DELETE FROM millrace.publication_entry WHERE capture = capture_name;
    PERFORM millrace.record_publication_entry(capture_name, t)
    FROM unnest('{millrace.origin, millrace.notice}'::regclass[]) t;
    PERFORM millrace.accept_publication(capture_name);
END $$;

-- Records the publication's current catalog row as the expected one.
CREATE OR REPLACE FUNCTION millrace.accept_publication(capture_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO millrace.publication_state
    SELECT capture, (SELECT system_identifier FROM pg_control_system()), publication, publication_xmin
    FROM millrace.publication_check WHERE capture = capture_name
    ON CONFLICT (capture) DO UPDATE SET publication = excluded.publication,
        publication_xmin = excluded.publication_xmin;
END $$;

-- After pg_upgrade, records the new oids and xmins as the expected ones. pg_upgrade writes every
-- catalog row anew and then creates the slot, so a row that is older than the slot has not been
-- altered since. Without a slot, every table is resynced anyway.
CREATE OR REPLACE FUNCTION millrace.accept_upgraded_catalog(capture_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slot_age integer := coalesce((SELECT age(s.catalog_xmin) FROM millrace.capture p
                                  JOIN pg_replication_slots s ON s.slot_name = p.slot
                                  WHERE p.name = capture_name AND NOT p.needs_new_slot), 0);
BEGIN
    UPDATE millrace.publication_state s
    SET system = (SELECT system_identifier FROM pg_control_system()),
        publication = CASE WHEN age(c.publication_xmin) > slot_age THEN c.publication ELSE 0 END,
        publication_xmin = coalesce(c.publication_xmin, '0'),
        triggers = CASE WHEN EXISTS (SELECT FROM millrace.event_trigger_version
                                     WHERE age(written_by) <= slot_age)
                        THEN s.triggers ELSE '{}' END
    FROM millrace.publication_check c WHERE s.capture = capture_name AND c.capture = capture_name;
    UPDATE millrace.publication_entry e SET entry = coalesce((
        SELECT r.oid
        FROM millrace.publication_state s JOIN pg_publication_rel r ON r.prpubid = s.publication
        WHERE s.capture = capture_name AND r.prrelid = e.relid AND age(r.xmin) > slot_age
          AND num_nonnulls(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') = 0), 0)
    WHERE e.capture = capture_name;
END $$;

-- Restores the publication's name and options. Returns a log line for each repair.
CREATE OR REPLACE FUNCTION millrace.repair_options(capture_name text)
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checked   millrace.publication_check := x FROM millrace.publication_check x
        WHERE capture = capture_name;
    statement text;
BEGIN
    IF checked.publication IS NULL THEN
        SELECT format('ALTER PUBLICATION %I RENAME TO %I', u.pubname, checked.slot) INTO statement
        FROM millrace.publication_state s JOIN pg_publication u ON u.oid = s.publication
        WHERE s.capture = capture_name;
        EXECUTE coalesce(statement, format('SELECT millrace.create_publication(%L)', capture_name));
    ELSIF (SELECT puballtables FROM pg_publication WHERE oid = checked.publication) THEN
        PERFORM millrace.create_publication(capture_name);
    END IF;
    IF checked.is_altered OR checked.lacks_generated THEN
        EXECUTE format('ALTER PUBLICATION %I SET (publish = ''insert, update, delete, truncate'', publish_via_partition_root = false%s)', checked.slot,
                       CASE WHEN current_setting('server_version_num')::int >= 180000
                            THEN ', publish_generated_columns = stored' END);
        PERFORM millrace.accept_publication(capture_name);
    END IF;
    IF checked.is_altered THEN
        PERFORM millrace.copy_all_again(capture_name);
        RETURN NEXT format('publication "%s" has been altered or dropped, so every table will be resynced', checked.slot);
    END IF;

    -- A whole schema may include tables without a replica identity, whose updates would then fail.
    IF to_regclass('pg_publication_namespace') IS NOT NULL THEN
        FOR statement IN SELECT format('ALTER PUBLICATION %I DROP TABLES IN SCHEMA %s', checked.slot,
                                       n.pnnspid::regnamespace)
                         FROM pg_publication_namespace n JOIN pg_publication u ON u.oid = n.pnpubid
                         WHERE u.pubname = checked.slot
        LOOP
            EXECUTE statement;
            RETURN NEXT format('a schema was added to publication "%s", and has been taken out again',
                               checked.slot);
        END LOOP;
    END IF;
END $$;

-- Requests a copy of each table whose publication entry was altered. It publishes Millrace's own
-- tables again, and leaves a user's table for capture to add together with its replica identity.
-- Returns a log line for each repair.
CREATE OR REPLACE FUNCTION millrace.repair_entries(capture_name text)
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    publication  name := (SELECT slot FROM millrace.capture WHERE name = capture_name);
    altered      record;
    was_recorded boolean;
BEGIN
    DELETE FROM millrace.publication_entry e
    WHERE capture = capture_name
      AND relid NOT IN ('millrace.origin'::regclass, 'millrace.notice'::regclass)
      AND NOT EXISTS (SELECT FROM millrace.capture_table k JOIN pg_class c ON c.oid = k.relid
                      WHERE (k.capture, k.relid) = (e.capture, e.relid)
                        AND k.state <> 'excluded' OFFSET 0);
    FOR altered IN
        SELECT relid::regclass, entry, is_filtered,
               relid IN ('millrace.origin'::regclass, 'millrace.notice'::regclass) AS is_ours
        FROM millrace.altered_entry WHERE capture = capture_name
    LOOP
        DELETE FROM millrace.publication_entry WHERE (capture, relid) = (capture_name, altered.relid);
        was_recorded := FOUND;
        IF altered.is_filtered THEN
            EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', publication, altered.relid);
        ELSIF altered.entry IS NOT NULL THEN
            INSERT INTO millrace.publication_entry VALUES (capture_name, altered.relid, altered.entry);
        END IF;
        -- Someone merely added the table before capture did.
        CONTINUE WHEN NOT was_recorded AND NOT altered.is_filtered;
        IF altered.is_ours AND (altered.is_filtered OR altered.entry IS NULL) THEN
            EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', publication, altered.relid);
            PERFORM millrace.record_publication_entry(capture_name, altered.relid);
        END IF;
        IF NOT altered.is_ours THEN
            PERFORM millrace.record_copy_gap(capture_name, altered.relid),
                millrace.copy_again(capture_name, altered.relid);
            RETURN NEXT format('table %s has been out of publication "%s", or filtered, so it will be resynced', altered.relid, publication);
        ELSIF altered.relid = 'millrace.origin'::regclass
              AND to_regclass('millrace.apply') IS NOT NULL THEN
            -- Meanwhile, changes written by an apply were taken for this database's own.
            PERFORM millrace.copy_all_again(capture_name);
            RETURN NEXT format('table %s has been out of publication "%s", so every table will be resynced', altered.relid, publication);
        ELSE
            DELETE FROM millrace.capture_sequence WHERE capture = capture_name;
            RETURN NEXT format('table %s has been out of publication "%s", and is back in it',
                               altered.relid, publication);
        END IF;
    END LOOP;
END $$;

-- Enables the event triggers again, and reports DDL that the stream lacks. No copy can make up for
-- that, so the target is told to park it. Returns a log line for each report.
CREATE OR REPLACE FUNCTION millrace.repair_ddl(capture_name text)
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_capture millrace.capture := c FROM millrace.capture c WHERE name = capture_name;
    versions    text[];
    item        record;
BEGIN
    IF (SELECT has_altered_trigger FROM millrace.publication_check WHERE capture = capture_name) THEN
        INSERT INTO millrace.pending_ddl (capture, scn, command, problem, in_stream)
        VALUES (capture_name, 0, 'DDL',
                'an event trigger on the source was disabled or dropped, so any DDL of that time is missing', false);
    END IF;
    FOR item IN
        SELECT evtname FROM millrace.event_trigger_version JOIN pg_event_trigger t USING (evtname)
        WHERE own_capture.ddl AND t.evtenabled <> 'A' AND pg_has_role(t.evtowner, 'USAGE')
    LOOP
        EXECUTE format('ALTER EVENT TRIGGER %I ENABLE ALWAYS', item.evtname);
    END LOOP;
    versions := ARRAY(SELECT version FROM millrace.event_trigger_version WHERE own_capture.ddl
                      ORDER BY 1);
    UPDATE millrace.publication_state SET triggers = versions
    WHERE capture = capture_name AND triggers <> versions;
    IF own_capture.needs_new_slot OR NOT own_capture.slot_ready THEN
        RETURN;
    END IF;
    DELETE FROM millrace.pending_ddl WHERE capture = capture_name AND in_stream
       AND scn < (SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots
                  WHERE slot_name = own_capture.slot);
    FOR item IN
        SELECT * FROM millrace.pending_ddl WHERE capture = capture_name AND NOT in_stream ORDER BY scn
    LOOP
        item.problem := coalesce(
            item.problem, 'it ran on the source while the publication or the slot could not carry it');
        PERFORM millrace.post(jsonb_build_object(
            'op', 'ddl', 'capture', capture_name, 'command', item.command, 'sql', '',
            'problem', item.problem), NULL);
        UPDATE millrace.pending_ddl
        SET in_stream = true, problem = item.problem, scn = pg_current_wal_insert_lsn() - '0/0'
        WHERE id = item.id;
        RETURN NEXT format('the target will park %s: %s', item.command, item.problem);
    END LOOP;
END $$;

-- Runs all the repairs and returns their log lines. Concurrent DDL shows as lock_not_available, so
-- that capture retries.
CREATE OR REPLACE FUNCTION millrace.repair_publication(capture_name text)
RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    repairs text[];
BEGIN
    PERFORM millrace.accept_upgraded_catalog(capture) FROM millrace.publication_state
    WHERE capture = capture_name AND system <> (SELECT system_identifier FROM pg_control_system());
    repairs := ARRAY(SELECT millrace.repair_options(capture_name));
    repairs := repairs || ARRAY(SELECT millrace.repair_entries(capture_name));
    repairs := repairs || ARRAY(SELECT millrace.repair_ddl(capture_name));

    -- A running `millrace wait` must start over.
    UPDATE millrace.capture SET late_copies = late_copies + 1
    WHERE name = capture_name AND repairs <> '{}';
    RETURN QUERY SELECT unnest(repairs);
EXCEPTION WHEN internal_error OR undefined_table OR undefined_object OR duplicate_object
    OR unique_violation OR syntax_error THEN
    RAISE lock_not_available
        USING MESSAGE = format('the publication or one of its tables was altered meanwhile (%s)',
                               SQLERRM);
END $$;

GRANT SELECT ON millrace.event_trigger_version, millrace.publication_check, millrace.altered_entry
TO PUBLIC;

REVOKE ALL ON FUNCTION
    millrace.record_publication_entry,
    millrace.record_pending_ddl,
    millrace.create_publication,
    millrace.accept_publication,
    millrace.accept_upgraded_catalog,
    millrace.repair_options,
    millrace.repair_entries,
    millrace.repair_ddl,
    millrace.repair_publication
FROM PUBLIC;
