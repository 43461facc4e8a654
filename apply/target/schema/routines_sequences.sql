-- Sequences.
--
-- In a migration the target's sequence must end up past the source's. Where each side draws keys from a range
-- of its own, that would make both give out the same keys, and it cannot be undone. The first direction of a
-- pair runs alone for a while, so the two definitions must tell these cases apart, and the rows check that: a
-- range is not the target's own if its next keys are taken.

-- The sequence of that name, or the one that a table's column owns. It chooses as capture's column_sequence() does.
CREATE OR REPLACE FUNCTION millrace.find_sequence(schema_ text, table_ text, column_ text) RETURNS pg_sequence
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s pg_sequence;
BEGIN
    IF column_ = '' THEN
        SELECT * INTO STRICT s FROM pg_sequence WHERE seqrelid = format('%I.%I', schema_, table_)::regclass;
    ELSE
        SELECT q.* INTO STRICT s FROM pg_attribute a
        JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum) AND d.deptype IN ('a', 'i')
        JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid) JOIN pg_sequence q ON q.seqrelid = c.oid
        WHERE a.attrelid = format('%I.%I', schema_, table_)::regclass AND a.attname = column_
        ORDER BY d.deptype = 'i' DESC,
                 EXISTS (SELECT FROM pg_attrdef f JOIN pg_depend u ON (u.classid, u.objid) = (f.tableoid, f.oid)
                         WHERE (f.adrelid, f.adnum, u.refclassid, u.refobjid) = (a.attrelid, a.attnum, c.tableoid, c.oid)) DESC,
                 c.relname
        LIMIT 1;
    END IF;
    RETURN s;
END $$;

-- Whether a column that draws from the sequence has one of these values.
CREATE OR REPLACE FUNCTION millrace.has_any_key(sequence_ regclass, keys bigint[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c     record;
    taken boolean := false;
BEGIN
    FOR c IN
        SELECT a.attrelid::regclass AS label, a.attname
        FROM (SELECT refobjid, refobjsubid FROM pg_depend
              WHERE (classid, objid, refclassid) = ('pg_class'::regclass, sequence_, 'pg_class'::regclass) AND deptype IN ('a', 'i')
              UNION
              SELECT f.adrelid, f.adnum FROM pg_depend u JOIN pg_attrdef f ON (f.tableoid, f.oid) = (u.classid, u.objid)
              WHERE (u.refclassid, u.refobjid) = ('pg_class'::regclass, sequence_)) d(relid, attnum)
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.relid, d.attnum)
        JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'N'
        WHERE has_column_privilege(a.attrelid, a.attnum, 'SELECT')
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %I = ANY ($1))', c.label, c.attname) INTO taken USING keys;
        EXIT WHEN taken;
    END LOOP;
    RETURN taken;
END $$;

-- How a sequence stands to the source's, whose last value is `value`. The source's start and increment may be NULL.
--   ahead:  its next value is past the source's.
--   behind: it is to be advanced to `goal`.
--   apart:  it has a range of its own.
--   adrift: in a pair, it is defined like the source's, but far from it, as if setval() had given it a range.
CREATE OR REPLACE FUNCTION millrace.judge_sequence(
    s pg_sequence, value numeric, source_start numeric, source_increment numeric, apply_name text, OUT verdict text, OUT goal numeric)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A crash skips 32 values, and a rollback some more.
    near      constant integer := 50;
    direction constant integer := sign(s.seqincrement);
    bound     constant numeric := CASE direction WHEN 1 THEN s.seqmax ELSE s.seqmin END;
    reached   numeric;
    steps     numeric;
    free      numeric;  -- The steps to the end of its own range, if it has one.
BEGIN
    EXECUTE format('SELECT last_value::numeric - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', s.seqrelid::regclass)
    INTO reached USING s.seqincrement;
    steps := div(value - reached, s.seqincrement);
    goal := reached + steps * s.seqincrement;
    IF steps <= 0 THEN
        verdict := 'ahead';
        RETURN;
    END IF;

    verdict := 'apart';
    IF sign(source_increment) <> direction THEN
        free := steps;
    ELSIF (source_start - s.seqstart) * direction > 0 AND (source_start - reached - s.seqincrement) * direction > 0
          AND (value - source_start) * direction >= -abs(source_increment) THEN
        free := div(source_start - direction - reached, s.seqincrement);
    ELSIF (value - bound) * direction > 0 AND bound NOT IN (32767, -32768, 2147483647, -2147483648) THEN
        free := steps;
    ELSIF NOT millrace.is_in_cycle(apply_name) THEN
        free := 0;
    ELSIF source_start <> s.seqstart OR source_increment <> s.seqincrement THEN
        free := steps;
    ELSE
        verdict := 'adrift';
        free := CASE WHEN steps > near THEN steps ELSE 0 END;
    END IF;
    free := least(free, steps, near, div(bound - reached, s.seqincrement));
    IF free <= 0 OR millrace.has_any_key(s.seqrelid, ARRAY(SELECT (reached + n * s.seqincrement)::bigint FROM generate_series(1, free) n)) THEN
        verdict := 'behind';
    END IF;
END $$;

-- Moves a sequence so that its next value is past `value`, unless it has a range of its own. It keeps to the
-- sequence's own steps, and never goes back. No row is at stake, so nothing is parked.
CREATE OR REPLACE FUNCTION millrace.advance_sequence(
    schema_ text, table_ text, column_ text, value numeric, source_settings json DEFAULT '{}', apply_name text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label text := concat_ws('.', quote_ident(schema_), quote_ident(table_), quote_ident(nullif(column_, '')));
    s     pg_sequence;
BEGIN
    s := millrace.find_sequence(schema_, table_, column_);
    PERFORM setval(s.seqrelid, goal::bigint)
    FROM millrace.judge_sequence(s, value, (source_settings ->> 'start')::numeric, (source_settings ->> 'increment')::numeric, apply_name)
    WHERE verdict = 'behind';
EXCEPTION WHEN no_data_found OR syntax_error_or_access_rule_violation OR invalid_schema_name OR data_exception THEN
    IF strpos(coalesce(current_setting('millrace.warned', true), ''), ' ' || label || ' ') = 0 THEN
        RAISE WARNING 'the sequence of % is not kept up: %', label, CASE SQLSTATE WHEN 'P0002' THEN 'there is none' ELSE SQLERRM END;
        PERFORM set_config('millrace.warned', concat(current_setting('millrace.warned', true), ' ', label, ' '), false);
    END IF;
END $$;

-- In a pair, a statement that gives a sequence its range is about one side. Returns whether this is one, and
-- so is not to run here. One that does more besides is refused.
CREATE OR REPLACE FUNCTION millrace.sets_range_of_source(lcr jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name_   constant text := '\w+(?:\s*\.\s*\w+)*\s+';
    option_ constant text := '(?:set\s+)?(?:restart|start|increment|(?:no\s+)?m(?:in|ax)value)(?:\s+with|\s+by)?(?:\s*[-+]?\s*\d+)?\s*';
    -- Without comments, literals and quoted names, whose words do not count.
    words   text := btrim(regexp_replace(regexp_replace(lcr ->> 'sql', '"[^"]*"|''[^'']*''', 'n', 'g'), '--[^\n]*|/\*(?:[^*]|\*(?!/))*\*/', ' ', 'g'), E' \t\r\n;');
BEGIN
    IF lcr ->> 'command' NOT IN ('ALTER SEQUENCE', 'ALTER TABLE') OR NOT millrace.is_in_cycle(NULL) THEN
        RETURN false;
    ELSIF words ~* format('^alter\s+sequence\s+(?:if\s+exists\s+)?%s(?:%s)+$', name_, option_)
          OR words ~* format('^alter\s+table\s+(?:if\s+exists\s+)?(?:only\s+)?%s(?:,?\s*alter\s+(?:column\s+)?\w+\s+(?:%s)+)+$', name_, option_) THEN
        RAISE WARNING 'not running % on %, as each side of a two-way pair keeps its own range', lcr ->> 'command', lcr ->> 'table';
        RETURN true;
    ELSIF words ~* '\s(restart(\s+with)?|set\s+start(\s+with)?)\s*[-+]?\d' THEN
        RAISE '% would give this side of a two-way pair the other side''s range of keys', lcr ->> 'command' USING ERRCODE = 'MR005',
            HINT = 'Take START and RESTART out of the statement with "millrace errors edit --sql", and retry it.';
    END IF;
    RETURN false;
END $$;

REVOKE ALL ON FUNCTION millrace.advance_sequence FROM PUBLIC;
