-- Of the sequences that a column owns, the one that it draws from. Apply's advance_sequence() must choose alike.
CREATE OR REPLACE FUNCTION millrace.column_sequence(table_oid oid, column_number integer) RETURNS oid
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT c.oid FROM pg_depend d JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid) AND c.relkind = 'S'
            WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, table_oid, column_number) AND d.deptype IN ('a', 'i')
            ORDER BY d.deptype = 'i' DESC,
                     EXISTS (SELECT FROM pg_attrdef f JOIN pg_depend u ON (u.classid, u.objid) = (f.tableoid, f.oid)
                             WHERE (f.adrelid, f.adnum, u.refclassid, u.refobjid) = (table_oid, column_number, c.tableoid, c.oid)) DESC,
                     c.relname
            LIMIT 1);
END $$;

-- Puts the sequences that have moved into the WAL, where they keep their place among the DDL. Each is
-- locked until the commit, so it takes only some after oid `after`, and gives the last, or 0 at the end.
-- It passes over those that DDL has locked, and names one of them.
CREATE OR REPLACE FUNCTION millrace.note_sequences(capture_name text, after oid, OUT last oid, OUT locked text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    s      record;
    value_ numeric;
    facts_ jsonb;
    taken  integer := 0;
BEGIN
    last := 0;
    IF NOT EXISTS (SELECT FROM millrace.capture WHERE name = capture_name AND sequences) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended('millrace sequences ' || capture_name, 0));
    -- A migration may hold hundreds, and the stream stands still meanwhile.
    SET LOCAL lock_timeout = '5ms';
    FOR s IN
        SELECT q.*, c.relfilenode, d.refobjsubid AS attnum,
               CASE WHEN millrace.column_sequence(d.refobjid, d.refobjsubid) = c.oid THEN d.refobjid ELSE c.oid END AS base
        FROM pg_sequence q JOIN pg_class c ON c.oid = q.seqrelid
        LEFT JOIN pg_depend d ON (d.classid, d.objid) = (c.tableoid, c.oid) AND d.deptype IN ('a', 'i', 'e')
        WHERE q.seqrelid > after AND c.relpersistence = 'p' AND NOT millrace.is_private_schema(c.relnamespace)
          AND d.deptype IS DISTINCT FROM 'e'
        ORDER BY q.seqrelid LIMIT 200
    LOOP
        taken := taken + 1;
        IF NOT has_table_privilege(s.seqrelid, 'SELECT') OR NOT has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = s.seqrelid), 'USAGE') THEN
            facts_ := '{}';
        ELSE
            BEGIN
                EXECUTE format('SELECT CASE WHEN is_called THEN last_value WHEN last_value <> $1 THEN last_value::numeric - $2 END FROM %s',
                               s.seqrelid::regclass) INTO value_ USING s.seqstart, s.seqincrement;
            EXCEPTION WHEN lock_not_available THEN
                locked := s.seqrelid::regclass;
                CONTINUE;
            END;
            CONTINUE WHEN value_ IS NULL;
            facts_ := millrace.table_facts(s.base) || jsonb_build_object('op', 'sequence', 'capture', capture_name, 'value', value_::text,
                'columns', (SELECT ARRAY[attname] FROM pg_attribute WHERE attrelid = s.base AND attnum = s.attnum AND s.base <> s.seqrelid),
                'settings', jsonb_build_object('start', s.seqstart::text, 'increment', s.seqincrement::text),
                -- A restart takes the target's back too, so the same value is then news. It makes a new file.
                'file', s.relfilenode);
        END IF;
        CONTINUE WHEN EXISTS (SELECT FROM millrace.capture_sequence WHERE (capture, relid, facts) = (capture_name, s.seqrelid, facts_));
        INSERT INTO millrace.capture_sequence VALUES (capture_name, s.seqrelid, facts_)
        ON CONFLICT (capture, relid) DO UPDATE SET facts = excluded.facts, noted = DEFAULT;
        IF facts_ = '{}' THEN
            RAISE WARNING 'sequence % is not replicated, as this role may not read it', s.seqrelid::regclass;
        ELSE
            PERFORM millrace.post(facts_, NULL);
        END IF;
    END LOOP;
    IF taken < 200 THEN
        DELETE FROM millrace.capture_sequence WHERE capture = capture_name AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = relid);
    ELSE
        last := s.seqrelid;
    END IF;
EXCEPTION WHEN undefined_table OR invalid_schema_name OR syntax_error OR not_null_violation OR undefined_column THEN
    RAISE lock_not_available USING MESSAGE = 'a sequence was renamed or dropped meanwhile';
END $$;

REVOKE ALL ON FUNCTION millrace.column_sequence, millrace.note_sequences FROM PUBLIC;
