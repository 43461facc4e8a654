-- Advances the target's sequences to follow the source's.
--
-- In a migration, the target's sequence must end up past the source's. But where each side generates keys from
-- its own range, advancing it would make both sides generate the same keys, which cannot be undone. The first
-- direction of a two-way pair runs alone for a while and looks like a migration. So the two sequences'
-- definitions must distinguish the cases, and the table's rows confirm the result: a sequence always skips keys
-- that are in use, and a range that is full of such keys is not the target's own.

-- The sequence `table_` if `column_` is '', and otherwise the one that the column owns. Among several it
-- chooses as capture's column_sequence() does.
CREATE OR REPLACE FUNCTION millrace.find_sequence(schema_ text, table_ text, column_ text) RETURNS pg_sequence
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s pg_sequence;
BEGIN
    IF column_ = '' THEN
        SELECT * INTO STRICT s FROM pg_sequence WHERE seqrelid = format('%I.%I', schema_, table_)::regclass;
    ELSE
        SELECT q.* INTO STRICT s FROM pg_attribute a
        JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
            AND d.deptype IN ('a', 'i')
        JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid) JOIN pg_sequence q ON q.seqrelid = c.oid
        WHERE a.attrelid = format('%I.%I', schema_, table_)::regclass AND a.attname = column_
        ORDER BY d.deptype = 'i' DESC,
                 EXISTS (SELECT FROM pg_attrdef f JOIN pg_depend u ON (u.classid, u.objid) = (f.tableoid, f.oid)
                         WHERE (f.adrelid, f.adnum, u.refclassid, u.refobjid)
                             = (a.attrelid, a.attnum, c.tableoid, c.oid)) DESC,
                 c.relname
        LIMIT 1;
    END IF;
    RETURN s;
END $$;

-- The sequence's next value minus its increment.
CREATE OR REPLACE FUNCTION millrace.sequence_position(s pg_sequence, OUT reached numeric)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT last_value::numeric - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', s.seqrelid::regclass)
    INTO reached USING s.seqincrement;
END $$;

-- Looks at the sequence's `steps` values after `after`, and returns the number (from 1) of the last that a row
-- already uses, or 0. `is_past` means that the sequence is known to be beyond all of them.
CREATE OR REPLACE FUNCTION millrace.last_used_step(
    s pg_sequence, after numeric, steps numeric, is_past boolean DEFAULT false) RETURNS numeric
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys bigint[] := ARRAY(SELECT after + n * s.seqincrement FROM generate_series(1, steps) n
                           WHERE after + n * s.seqincrement BETWEEN s.seqmin AND s.seqmax);
    c    record;
    step numeric;
    used numeric := 0;
BEGIN
    FOR c IN
        SELECT a.attrelid::regclass AS label, a.attname
        FROM (SELECT refobjid, refobjsubid FROM pg_depend
              WHERE (classid, objid, refclassid) = ('pg_class'::regclass, s.seqrelid, 'pg_class'::regclass)
                AND deptype IN ('a', 'i')
              UNION
              SELECT f.adrelid, f.adnum FROM pg_depend u JOIN pg_attrdef f ON (f.tableoid, f.oid) = (u.classid, u.objid)
              WHERE (u.refclassid, u.refobjid) = ('pg_class'::regclass, s.seqrelid)) d(relid, attnum)
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.relid, d.attnum)
        JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'N' AND t.oid <> 'money'::regtype
        WHERE has_column_privilege(a.attrelid, a.attnum, 'SELECT')
          -- Do not scan a large table that has no index on the column.
          AND (EXISTS (SELECT FROM pg_index WHERE indrelid = a.attrelid AND a.attnum = ANY (indkey))
               OR (SELECT relpages < 1000 FROM pg_class WHERE oid = a.attrelid))
    LOOP
        EXECUTE format('SELECT max(div(%1$I::numeric - $2, $3)) FROM %2$s WHERE %1$I = ANY ($1)', c.attname, c.label)
        INTO step USING keys, after, s.seqincrement;
        used := greatest(used, step);
    END LOOP;
    -- Ignore keys that the target's own application has generated in the meantime.
    RETURN CASE WHEN is_past OR used > div(millrace.sequence_position(s) - after, s.seqincrement) THEN used ELSE 0 END;
END $$;

-- Compares a sequence with the source's, whose last value is `value`. The source's start and increment may be
-- NULL. The result is one of:
--
--   ahead       Its next value is past the source's.
--   behind      It must be advanced to `goal`, which may be within its own range.
--   own_range   It has its own range, and stays there.
--   diverged    In a pair, it is defined like the source's but is far from it, as if setval() had given it a range.
CREATE OR REPLACE FUNCTION millrace.compare_sequence(
    s pg_sequence, value numeric, source_start numeric, source_increment numeric, apply_name text,
    OUT verdict text, OUT goal numeric)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The largest gap between used keys that is considered normal. A crash skips 32 values, and rollbacks skip
    -- more.
    max_gap   constant integer := 50;
    direction constant integer := sign(s.seqincrement);
    bound     constant numeric := CASE direction WHEN 1 THEN s.seqmax ELSE s.seqmin END;
    reached   constant numeric := millrace.sequence_position(s);
    steps     constant numeric := div(value - reached, s.seqincrement);
    in_cycle  boolean;
    free      numeric := steps;  -- The steps to the end of its own range.
    skipped   numeric := 0;
    used      numeric;
BEGIN
    verdict := CASE WHEN steps > 0 THEN 'behind' ELSE 'ahead' END;
    goal := reached + steps * s.seqincrement;
    IF steps <= 0 THEN
        RETURN;
    END IF;

    in_cycle := millrace.is_in_cycle(apply_name);
    -- The first two branches find a range of its own: the source's sequence starts further on, or the two
    -- definitions are incompatible.
    IF (source_start - s.seqstart) * direction > 0 AND (source_start - reached - s.seqincrement) * direction > 0
       AND (value - source_start) * direction >= -abs(source_increment) THEN
        free := least(steps, div(source_start - direction - reached, s.seqincrement));
    ELSIF sign(source_increment) <> direction
          OR ((value - bound) * direction > 0 AND bound NOT IN (32767, -32768, 2147483647, -2147483648))
          OR (in_cycle AND (source_start <> s.seqstart OR source_increment <> s.seqincrement)) THEN
        NULL;
    ELSE
        IF in_cycle AND steps > max_gap AND millrace.last_used_step(s, reached, max_gap) = 0 THEN
            verdict := 'diverged';
        END IF;
        RETURN;
    END IF;

    -- Within its own range, skip the keys that rows already use.
    LOOP
        used := millrace.last_used_step(s, reached + skipped * s.seqincrement, least(max_gap, free - skipped));
        EXIT WHEN used = 0;
        skipped := skipped + used;
    END LOOP;
    IF skipped = 0 THEN
        verdict := 'own_range';
    ELSIF in_cycle OR free - skipped >= max_gap THEN
        goal := reached + skipped * s.seqincrement;
    END IF;
END $$;

-- Advances a sequence if it is behind. A source value that it does not reach is saved for review_sequences(),
-- because the value can arrive before the rows that use the keys up to it.
CREATE OR REPLACE FUNCTION millrace.follow_sequence(saved millrace.unfollowed_sequence) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    compared record;
BEGIN
    SELECT j.* INTO compared
    FROM pg_sequence s, millrace.compare_sequence(s, saved.value, saved.start, saved.increment, saved.apply) j
    WHERE s.seqrelid = saved.relid;
    IF compared.verdict = 'behind' THEN
        -- Remember its position. If the target has used it since the last advance, `file` becomes NULL, and it
        -- is never restored.
        INSERT INTO millrace.advanced_sequence AS a
        SELECT saved.apply, saved.relid, saved.file, millrace.sequence_position(s), compared.goal, compared.goal
        FROM pg_sequence s
        WHERE s.seqrelid = saved.relid AND NOT millrace.is_in_cycle(saved.apply)
        ON CONFLICT (apply, relid) DO UPDATE
        SET advanced = excluded.advanced,
            file = CASE WHEN (a.file, a.advanced) = (excluded.file, excluded.original) THEN a.file END;
        PERFORM setval(saved.relid, compared.goal::bigint);
    END IF;
    IF compared.verdict IN ('own_range', 'diverged')
       OR (compared.verdict = 'behind' AND abs(saved.value - compared.goal) > abs(saved.increment)) THEN
        INSERT INTO millrace.unfollowed_sequence SELECT saved.*
        ON CONFLICT (apply, relid) DO UPDATE
        SET (file, value, start, increment, noted_at, due_at)
          = (saved.file, saved.value, saved.start, saved.increment, saved.noted_at, saved.due_at);
    ELSE
        DELETE FROM millrace.unfollowed_sequence WHERE (apply, relid) = (saved.apply, saved.relid);
    END IF;
END $$;

-- Moves sequences back to their own ranges once the pipeline is known to be part of a pair. A range that was
-- set only by setval() or RESTART looks like a migration until then. A column's sequence moves back if its own
-- keys are still unused, and the target has not called nextval() since.
--
-- The keys of a migrated table are also unused once its old rows are purged, and must never be generated again.
-- So the source's sequence must also have looked as if just set by hand: at a round number, with no rows just
-- below it.
CREATE OR REPLACE FUNCTION millrace.restore_sequence_ranges(apply_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    a millrace.advanced_sequence;
    s pg_sequence;
BEGIN
    FOR a IN DELETE FROM millrace.advanced_sequence WHERE apply = apply_name RETURNING * LOOP
        SELECT * INTO s FROM pg_sequence WHERE seqrelid = a.relid AND pg_relation_filenode(seqrelid) = a.file;
        CONTINUE WHEN NOT FOUND OR div(a.advanced - a.original, s.seqincrement) <= 50 OR NOT EXISTS (
            SELECT FROM pg_depend
            WHERE (classid, objid, refclassid) = ('pg_class'::regclass, a.relid, 'pg_class'::regclass)
              AND deptype IN ('a', 'i'));
        CONTINUE WHEN a.first % 1000 <> 0 AND (a.first + s.seqincrement) % 1000 <> 0;
        CONTINUE WHEN millrace.last_used_step(s, a.original, 50, true) > 0
                      OR millrace.last_used_step(s, a.first - 1000 * s.seqincrement, 1000, true) > 0;
        CONTINUE WHEN millrace.sequence_position(s) <> a.advanced;
        PERFORM setval(a.relid, (a.original + s.seqincrement)::bigint, false);
        RAISE WARNING 'sequence % goes back from % to its own range at %, as the target is now in a two-way pair',
            a.relid::regclass, a.advanced, a.original + s.seqincrement;
    END LOOP;
END $$;

-- Compares the saved source values again: all of them, or with `only_due` those whose interval, which doubles
-- each time, has passed. Apply's reader calls it, so it must not wait for locks.
CREATE OR REPLACE FUNCTION millrace.review_sequences(apply_name text, only_due boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
DECLARE
    saved millrace.unfollowed_sequence;
    login constant oid := to_regrole('millrace_login_' || oid) FROM pg_database WHERE datname = current_database();
BEGIN
    IF NOT EXISTS (SELECT FROM millrace.unfollowed_sequence WHERE apply = apply_name)
       AND NOT millrace.is_in_cycle(apply_name) THEN
        RETURN;
    -- "millrace wait" calls this as the administrator, and even planning a query on a table can run its code.
    ELSIF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
          AND has_table_privilege(login, 'millrace.unfollowed_sequence', 'UPDATE') THEN
        PERFORM millrace.run_ddl_as(login, format('SELECT millrace.review_sequences(%L, %L)', apply_name, only_due), '{}');
        SET search_path = '';  -- That code may have changed the session's.
        RETURN;
    END IF;
    IF millrace.is_in_cycle(apply_name) THEN
        BEGIN
            PERFORM millrace.restore_sequence_ranges(apply_name);
        EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN
            IF NOT only_due THEN
                RAISE;
            END IF;
        END;
    END IF;
    PERFORM FROM millrace.unfollowed_sequence WHERE apply = apply_name AND NOT only_due FOR UPDATE;
    FOR saved IN
        SELECT * FROM millrace.unfollowed_sequence WHERE apply = apply_name AND (NOT only_due OR due_at <= now())
        ORDER BY due_at LIMIT CASE WHEN only_due THEN 50 END FOR UPDATE SKIP LOCKED
    LOOP
        saved.due_at := now() + (now() - saved.noted_at);
        BEGIN
            -- A sequence that was dropped or restarted has another filenode.
            IF pg_relation_filenode(saved.relid) IS DISTINCT FROM saved.file THEN
                DELETE FROM millrace.unfollowed_sequence WHERE (apply, relid) = (saved.apply, saved.relid);
            ELSE
                PERFORM millrace.follow_sequence(saved);
            END IF;
        EXCEPTION WHEN lock_not_available OR syntax_error_or_access_rule_violation OR data_exception THEN
            UPDATE millrace.unfollowed_sequence SET due_at = saved.due_at
            WHERE (apply, relid) = (saved.apply, saved.relid);
        END;
    END LOOP;
END $$;

-- Sets a sequence that cycles to the source's value if the source's has wrapped around since its previous one. It
-- has if it went back, or on by something other than whole increments. The target's own position does not show
-- that: capture sends a value again when it restarts, and the application may be using the target by then.
CREATE OR REPLACE FUNCTION millrace.follow_wraparound(
    s pg_sequence, value_ numeric, source_settings json, apply_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moved numeric := value_ - value FROM millrace.cycling_sequence WHERE (apply, relid) = (apply_name, s.seqrelid);
BEGIN
    INSERT INTO millrace.cycling_sequence VALUES (apply_name, s.seqrelid, value_)
    ON CONFLICT (apply, relid) DO UPDATE SET value = value_;
    -- A sequence that is defined differently has a range of its own.
    IF (moved * s.seqincrement < 0 OR moved % s.seqincrement <> 0) AND value_ BETWEEN s.seqmin AND s.seqmax
       AND ((source_settings ->> 'start')::numeric, (source_settings ->> 'increment')::numeric)
           = (s.seqstart, s.seqincrement)
       AND NOT millrace.is_in_cycle(apply_name) THEN
        PERFORM setval(s.seqrelid, value_::bigint);
    END IF;
END $$;

-- Applies a sequence LCR: advances the sequence past `value`, unless it has its own range. It keeps to the
-- sequence's own increment, and moves back only to follow a wraparound. No row can be lost, so a failure is a
-- warning and parks nothing.
CREATE OR REPLACE FUNCTION millrace.advance_sequence(
    schema_ text, table_ text, column_ text, value numeric, source_settings json, apply_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label text := concat_ws('.', quote_ident(schema_), quote_ident(table_), quote_ident(nullif(column_, '')));
    s     pg_sequence;
BEGIN
    s := millrace.find_sequence(schema_, table_, column_);
    PERFORM millrace.follow_wraparound(s, value, source_settings, apply_name) WHERE s.seqcycle;
    PERFORM millrace.follow_sequence(ROW(
        apply_name, s.seqrelid, pg_relation_filenode(s.seqrelid), value, (source_settings ->> 'start')::numeric,
        (source_settings ->> 'increment')::numeric, now(), now() + interval '1 second'));
EXCEPTION WHEN no_data_found OR syntax_error_or_access_rule_violation OR invalid_schema_name OR data_exception THEN
    IF strpos(coalesce(current_setting('millrace.warned_sequences', true), ''), ' ' || label || ' ') = 0 THEN
        RAISE WARNING 'the sequence of % is not kept up: %',
            label, CASE SQLSTATE WHEN 'P0002' THEN 'there is none' ELSE SQLERRM END;
        PERFORM set_config('millrace.warned_sequences',
                           concat(current_setting('millrace.warned_sequences', true), ' ', label, ' '), false);
    END IF;
END $$;

-- Whether the statement only sets a sequence's range in a two-way pair. It then concerns one side, and must not
-- run here. A statement that sets the range and also does something else raises an error.
CREATE OR REPLACE FUNCTION millrace.is_sequence_range_ddl(lcr jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name_   constant text := '\w+(?:\s*\.\s*\w+)*\s+';
    option_ constant text := '(?:set\s+)?(?:restart|start|increment|(?:no\s+)?m(?:in|ax)value)'
                             '(?:\s+with|\s+by)?(?:\s*[-+]?\s*\d+)?\s*';
    -- The statement without comments, literals and quoted names, in which keywords mean nothing.
    words   text := btrim(regexp_replace(regexp_replace(lcr ->> 'sql', '"[^"]*"|''[^'']*''', 'n', 'g'),
                                         '--[^\n]*|/\*(?:[^*]|\*(?!/))*\*/', ' ', 'g'),
                          E' \t\r\n;');
BEGIN
    IF lcr ->> 'command' NOT IN ('ALTER SEQUENCE', 'ALTER TABLE') OR NOT millrace.is_in_cycle(NULL) THEN
        RETURN false;
    ELSIF words ~* format('^alter\s+sequence\s+(?:if\s+exists\s+)?%s(?:%s)+$', name_, option_)
          OR words ~* format(
              '^alter\s+table\s+(?:if\s+exists\s+)?(?:only\s+)?%s(?:,?\s*alter\s+(?:column\s+)?\w+\s+(?:%s)+)+$',
              name_, option_) THEN
        RAISE WARNING 'not running % on %, as each side of a two-way pair keeps its own range', lcr ->> 'command',
            lcr ->> 'table';
        RETURN true;
    ELSIF words ~* '\s(restart(\s+with)?|set\s+start(\s+with)?)\s*[-+]?\d' THEN
        RAISE '% would give this side of a two-way pair the other side''s range of keys', lcr ->> 'command'
            USING ERRCODE = 'MR005',
            HINT = 'Take START and RESTART out of the statement with "millrace errors edit --sql", and retry it.';
    END IF;
    RETURN false;
END $$;

REVOKE ALL ON FUNCTION millrace.follow_sequence, millrace.restore_sequence_ranges, millrace.review_sequences,
    millrace.follow_wraparound, millrace.advance_sequence FROM PUBLIC;
