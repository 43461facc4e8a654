-- Lets two statements work on a published table. PostgreSQL refuses SET UNLOGGED for one, and
-- refuses its updates while DROP INDEX CONCURRENTLY removes its replica identity index.

-- The tables that the text may set UNLOGGED, of those that the caller owns.
CREATE OR REPLACE FUNCTION millrace.tables_set_unlogged(sql_text text) RETURNS SETOF oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    identifier constant text := '(?:"(?:[^"]|"")+"|[^\s"''.,;()*]+)';
    parts      text[];
BEGIN
    -- What looks like a comment may be inside a string, so search both with and without comments.
    FOR parts IN
        SELECT DISTINCT parse_ident(m[1], false) FROM regexp_matches(
            sql_text || ';' || regexp_replace(sql_text, '/\*(?:[^*]|\*+[^*/])*\*+/|--[^\n]*', ' ', 'g'),
            format('\malter\s+table\M\s*(?:if\s+exists\M\s*)?(?:only\M\s*\(?\s*)?(?=["_[:alpha:]])(%1$s(?:\s*\.\s*%1$s)*)[^;]*\mset\s+unlogged\M', identifier), 'gi') m
    LOOP
        RETURN QUERY SELECT oid FROM pg_class
        WHERE oid = millrace.relation_named(parts) AND pg_has_role(millrace.caller(), relowner, 'USAGE');
    END LOOP;
END $$;

-- Asks capture, through an advisory lock, to give the table another replica identity, and waits for
-- that. The trigger cannot do it itself, because DROP INDEX CONCURRENTLY must be the first write of
-- its transaction. If capture does not answer, this has at least waited for the transactions that
-- the drop would otherwise wait for while the table has no identity.
CREATE OR REPLACE FUNCTION millrace.await_other_identity(table_oid oid, index_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline             timestamptz := clock_timestamp() + interval '10 seconds';
    earlier_transactions text[] := ARRAY(
        SELECT virtualtransaction FROM pg_locks
        WHERE relation = table_oid AND pid IS DISTINCT FROM pg_backend_pid()
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database()));
BEGIN
    PERFORM pg_advisory_xact_lock_shared(x'6d696c6c'::integer, table_oid::integer);

    -- Unlike a query of the catalog, this sees the change under any isolation level.
    WHILE pg_get_replica_identity_index(table_oid) = index_oid LOOP
        IF EXISTS (SELECT FROM pg_locks
                   WHERE relation = table_oid AND virtualtransaction = ANY (earlier_transactions)) THEN
            deadline := clock_timestamp() + interval '10 seconds';
        ELSIF clock_timestamp() > deadline OR NOT EXISTS (
            SELECT FROM millrace.capture JOIN pg_replication_slots ON slot_name = slot WHERE active)
        THEN
            RAISE WARNING 'table % has no replica identity until this command ends, as Millrace''s capture is not streaming', table_oid::regclass;
            RETURN;
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;

-- The tables whose owners are waiting in await_other_identity().
CREATE OR REPLACE VIEW millrace.identity_request AS
SELECT DISTINCT c.oid AS relid
FROM pg_locks l JOIN pg_class c ON c.oid = l.objid AND c.relreplident = 'i'
WHERE (l.locktype, l.classid, l.objsubid) = ('advisory', x'6d696c6c'::integer::oid, 2)
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND pg_has_role((SELECT usesysid FROM pg_stat_get_activity(l.pid)), c.relowner, 'MEMBER');

-- Answers a request in millrace.identity_request: the primary key becomes the replica identity, or
-- else set_up_table() sets FULL or unpublishes the table. Returns whether it changed anything.
CREATE OR REPLACE FUNCTION millrace.replace_identity_index(table_oid oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.lock_table(table_oid, 'ACCESS EXCLUSIVE');
    IF (SELECT relreplident <> 'i' FROM pg_class WHERE oid = table_oid) THEN
        RETURN false;
    END IF;
    EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY DEFAULT', table_oid::regclass);
    PERFORM millrace.set_up_table(name, table_oid, false) FROM millrace.capture WHERE method = 'wal';
    RETURN true;
END $$;

-- Takes tables out of our publications until republish_tables(), at the end of the statement.
CREATE OR REPLACE FUNCTION millrace.unpublish_tables(context text, tables oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    published_table record;
    unpublished     jsonb := '[]';
BEGIN
    FOR published_table IN
        SELECT DISTINCT w.capture, w.slot, w.relid, w.label, r.oid AS entry
        FROM unnest(tables) t(relid),
             LATERAL (SELECT * FROM millrace.candidate_table WHERE relid = t.relid OFFSET 0) w
        JOIN pg_publication u ON u.pubname = w.slot
        JOIN pg_publication_rel r ON (r.prrelid, r.prpubid) = (w.relid, u.oid)
        WHERE w.method = 'wal'
    LOOP
        EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', published_table.slot,
                       published_table.label);
        unpublished := unpublished || to_jsonb(published_table);
    END LOOP;
    PERFORM millrace.exchange_state(millrace.statement_key('unpublished', context), unpublished)
    WHERE unpublished <> '[]';
END $$;

-- Runs before the application's statement. For SET UNLOGGED it removes the table from our
-- publications, and for DROP INDEX CONCURRENTLY it waits for another replica identity.
CREATE OR REPLACE FUNCTION millrace.prepare_ddl(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_text text := millrace.surrounding_text(context);
BEGIN
    IF tag = 'ALTER TABLE' AND sql_text ~* 'unlogged' THEN
        PERFORM millrace.unpublish_tables(context, ARRAY(SELECT millrace.tables_set_unlogged(sql_text)));
    ELSIF tag = 'DROP INDEX' AND context = '' AND sql_text ~* '\mconcurrently\M'
        AND NOT millrace.may_be_script(current_query()) THEN
        PERFORM millrace.await_other_identity(t.oid, x.oid)
        FROM pg_class x JOIN pg_index i ON i.indexrelid = x.oid AND i.indisreplident
        JOIN pg_class t ON t.oid = i.indrelid
        WHERE x.oid = ANY (ARRAY(SELECT millrace.indexes_in(sql_text))) AND t.relreplident = 'i'
          AND NOT i.indisprimary
          AND pg_has_role(millrace.caller(), t.relowner, 'USAGE')
          AND (strpos(sql_text, '.') > 0 OR x.relnamespace IN (SELECT oid FROM pg_namespace
                      WHERE nspname = ANY (current_setting('millrace.caller_schemas')::name[])))
          AND EXISTS (SELECT FROM millrace.candidate_table
                      WHERE relid = t.oid AND method = 'wal' AND published OFFSET 0);
    END IF;
END $$;

-- Publishes again each table that unpublish_tables() removed, if it is still logged: a match of SET
-- UNLOGGED may have been in a comment, a function body or another statement. No other transaction
-- has seen the table unpublished, so it needs no copy.
CREATE OR REPLACE FUNCTION millrace.republish_tables(context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unpublished jsonb := millrace.exchange_state(millrace.statement_key('unpublished', context), NULL);
    removed     record;
BEGIN
    FOR removed IN
        SELECT * FROM jsonb_to_recordset(unpublished) t(capture text, relid oid, label text, entry oid)
    LOOP
        IF (SELECT relpersistence = 'p' FROM pg_class WHERE oid = removed.relid) THEN
            DELETE FROM millrace.publication_entry
            WHERE (capture, relid, entry) = (removed.capture, removed.relid, removed.entry);
            PERFORM millrace.set_up_table(removed.capture, removed.relid, true);
        ELSIF EXISTS (SELECT FROM pg_class WHERE oid = removed.relid) THEN
            RAISE WARNING 'Millrace does not replicate the rows of table % while it is unlogged',
                removed.label;
        END IF;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION
    millrace.tables_set_unlogged,
    millrace.await_other_identity,
    millrace.replace_identity_index,
    millrace.unpublish_tables,
    millrace.prepare_ddl,
    millrace.republish_tables
FROM PUBLIC;
