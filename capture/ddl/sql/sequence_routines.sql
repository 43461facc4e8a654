-- Replicates the values of sequences, which logical decoding does not carry.

-- Of the sequences that a column owns, the one that generates its values. Apply must choose the
-- same one when it advances the target's sequence.
CREATE OR REPLACE FUNCTION millrace.column_sequence(table_oid oid, column_number integer) RETURNS oid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT c.oid FROM pg_depend d
            JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid) AND c.relkind = 'S'
            WHERE (d.refclassid, d.refobjid, d.refobjsubid)
                      = ('pg_class'::regclass, table_oid, column_number)
              AND d.deptype IN ('a', 'i')
            ORDER BY d.deptype = 'i' DESC,
                     EXISTS (SELECT FROM pg_attrdef f
                             JOIN pg_depend u ON (u.classid, u.objid) = (f.tableoid, f.oid)
                             WHERE (f.adrelid, f.adnum, u.refclassid, u.refobjid)
                                       = (table_oid, column_number, c.tableoid, c.oid)) DESC,
                     c.relname
            LIMIT 1);
END $$;

-- Those of the sequences whose value is not the one that was last sent, or all of them if one is
-- locked or gone. It misses a setval(..., false) of a sequence that has never been used.
CREATE OR REPLACE FUNCTION millrace.advanced_sequences(capture_name text, batch oid[]) RETURNS oid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT c.oid FROM unnest(batch) b(oid)
        CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = b.oid OFFSET 0) c
        LEFT JOIN LATERAL (SELECT facts FROM millrace.capture_sequence
                           WHERE (capture, relid) = (capture_name, c.oid) OFFSET 0) sent ON true
        WHERE CASE WHEN c.relpersistence = 'p' AND has_table_privilege(c.oid, 'SELECT')
                   THEN pg_sequence_last_value(c.oid)::text IS DISTINCT FROM sent.facts ->> 'value'
                        OR c.relfilenode::text <> sent.facts ->> 'file' END);
EXCEPTION WHEN lock_not_available OR internal_error OR undefined_table OR insufficient_privilege THEN
    RETURN batch;
END $$;

-- Writes an event for each sequence that has advanced, so that values are in order with DDL.
-- Reading a sequence locks it until the commit, so one call handles a batch with oids above
-- `after`. `last` is where to continue, or 0 at the end. Sequences that DDL has locked are skipped,
-- and `locked` names one of them. With `only_advanced`, it does not look for other news of a
-- sequence, which takes far longer.
CREATE OR REPLACE FUNCTION millrace.emit_sequence_values(capture_name text, after oid,
        only_advanced boolean DEFAULT false, OUT last oid, OUT locked text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    seq           record;
    current_value numeric;
    event         jsonb;
    batch         oid[];
BEGIN
    last := 0;
    IF NOT EXISTS (SELECT FROM millrace.capture WHERE name = capture_name AND sequences) THEN
        RETURN;
    END IF;
    -- `wait` and capture take turns, and the other's batch may be slow.
    PERFORM pg_advisory_xact_lock(hashtextextended('millrace sequences ' || capture_name, 0));

    -- A migration may have locked hundreds.
    SET LOCAL lock_timeout = '5ms';
    batch := ARRAY(SELECT seqrelid FROM pg_sequence WHERE seqrelid > after ORDER BY 1 LIMIT 200);
    last := coalesce(batch[200], 0);
    IF only_advanced THEN
        batch := millrace.advanced_sequences(capture_name, batch);
    END IF;
    FOR seq IN
        SELECT q.*, c.relname, c.relnamespace, c.relfilenode, d.refobjsubid AS attnum,
               CASE WHEN millrace.column_sequence(d.refobjid, d.refobjsubid) = c.oid THEN d.refobjid
                    ELSE c.oid END AS base
        -- OFFSET 0 keeps each join an index lookup, whatever the catalog's statistics say.
        FROM unnest(batch) b(oid)
        CROSS JOIN LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = b.oid OFFSET 0) q
        CROSS JOIN LATERAL (SELECT tableoid, * FROM pg_class WHERE oid = b.oid OFFSET 0) c
        LEFT JOIN LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (c.tableoid, c.oid)
                             AND deptype IN ('a', 'i') OFFSET 0) d ON true
        WHERE c.relpersistence = 'p'
          AND NOT millrace.is_private_schema(c.relnamespace)
          AND (d.deptype IS NOT NULL OR NOT millrace.is_built_in(c.oid) OR millrace.is_shared_sequence(c.oid) OR
               \ir ../../../common/pg/sql/include/table_is_configuration.sql
          )
        ORDER BY q.seqrelid
    LOOP
        IF NOT has_table_privilege(seq.seqrelid, 'SELECT')
            OR NOT has_schema_privilege(seq.relnamespace, 'USAGE') THEN
            event := '{}';
        ELSE
            BEGIN
                EXECUTE format('SELECT CASE WHEN is_called THEN last_value WHEN last_value <> $1 THEN last_value::numeric - $2 END FROM %s',
                               seq.seqrelid::regclass)
                INTO current_value USING seq.seqstart, seq.seqincrement;
            EXCEPTION WHEN lock_not_available THEN
                locked := seq.seqrelid::regclass;
                CONTINUE;
            END;
            CONTINUE WHEN current_value IS NULL;
            event := millrace.table_facts(seq.base) || jsonb_build_object(
                'op', 'sequence',
                'capture', capture_name,
                'value', current_value::text,
                'users', millrace.sequence_users(seq.seqrelid),
                'sequence', (SELECT ARRAY[nspname, seq.relname] FROM pg_namespace WHERE oid = seq.relnamespace),
                'columns', (SELECT ARRAY[attname] FROM pg_attribute
                            WHERE attrelid = seq.base AND attnum = seq.attnum
                              AND seq.base <> seq.seqrelid),
                'attnums', CASE WHEN seq.base <> seq.seqrelid THEN ARRAY[seq.attnum] END,
                'settings', jsonb_build_object('start', seq.seqstart::text,
                                               'increment', seq.seqincrement::text),
                -- RESTART also resets the target's sequence, so an unchanged value must then be
                -- sent again. It shows as a new relfilenode.
                'file', seq.relfilenode);
        END IF;
        CONTINUE WHEN EXISTS (SELECT FROM millrace.capture_sequence
                              WHERE (capture, relid, facts) = (capture_name, seq.seqrelid, event));
        INSERT INTO millrace.capture_sequence VALUES (capture_name, seq.seqrelid, event)
        ON CONFLICT (capture, relid) DO UPDATE SET facts = excluded.facts, noted = DEFAULT;
        IF event = '{}' THEN
            RAISE WARNING 'sequence % is not replicated, as this role may not read it',
                seq.seqrelid::regclass;
        ELSE
            PERFORM millrace.post(event, NULL);
        END IF;
    END LOOP;
    IF last = 0 AND NOT only_advanced THEN
        DELETE FROM millrace.capture_sequence
        WHERE capture = capture_name AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = relid);
    END IF;
EXCEPTION WHEN undefined_table OR invalid_schema_name OR syntax_error OR not_null_violation
    OR undefined_column THEN
    RAISE lock_not_available USING MESSAGE = 'a sequence was renamed or dropped meanwhile';
END $$;

REVOKE ALL ON FUNCTION
    millrace.column_sequence,
    millrace.advanced_sequences,
    millrace.emit_sequence_values
FROM PUBLIC;
