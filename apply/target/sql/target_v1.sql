-- Apply's part of schema "millrace", version 1. It must also run over a schema-only dump of itself,
-- which has every object and no version row.

CREATE TABLE IF NOT EXISTS millrace.apply (
    name        text PRIMARY KEY,
    generation  bigint NOT NULL,  -- Raised at each start; every commit checks it.
    topic       text,
    stream      text,
    -- The low watermark: every transaction up to (scn, sub) is applied.
    epoch       bigint NOT NULL DEFAULT 0,
    scn         bigint NOT NULL DEFAULT 0,
    sub         bigint NOT NULL DEFAULT 0,
    next_offset bigint,
    applied_at  timestamptz
);

-- Above the watermark: the transactions past (after_scn, after_sub), up to (scn, sub), are applied.
CREATE TABLE IF NOT EXISTS millrace.apply_range (
    apply      text,
    generation bigint,
    after_scn  bigint,
    after_sub  bigint,
    scn        bigint NOT NULL,
    sub        bigint NOT NULL,
    PRIMARY KEY (apply, generation, after_scn, after_sub)
);

CREATE TABLE IF NOT EXISTS millrace.apply_table (
    apply       text,
    schema_name text,
    table_name  text,
    -- copying: its first copy is under way. staging: a later one is, into table `stage`.
    state       text NOT NULL CHECK (state IN ('copying', 'copied', 'staging')),
    stage       text NOT NULL,
    PRIMARY KEY (apply, schema_name, table_name)
);

-- Runs in the same transaction as the data. Only the oldest batch moves the watermark.
CREATE OR REPLACE FUNCTION millrace.record_progress(
    apply_name text, my_generation bigint, is_oldest boolean, from_scn bigint, from_sub bigint,
    to_scn bigint, to_sub bigint, to_epoch bigint, to_offset bigint)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_oldest THEN
        DELETE FROM millrace.apply_range WHERE apply = apply_name AND (scn, sub) <= (to_scn, to_sub);
        UPDATE millrace.apply
        SET epoch = to_epoch, scn = to_scn, sub = to_sub, next_offset = to_offset, applied_at = clock_timestamp()
        WHERE name = apply_name AND generation = my_generation AND (scn, sub) <= (from_scn, from_sub);
    ELSE
        INSERT INTO millrace.apply_range
        SELECT name, generation, from_scn, from_sub, to_scn, to_sub
        FROM millrace.apply WHERE name = apply_name AND generation = my_generation;
    END IF;
    IF NOT FOUND THEN
        RAISE object_in_use USING MESSAGE = format('apply "%s" was taken over or reset', apply_name);
    END IF;
END $$;

-- A table's own rows, for after FROM: with its partitions, but without its inheritors.
CREATE OR REPLACE FUNCTION millrace.rows_of(target regclass)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || target::text FROM pg_class WHERE oid = target
$$;

-- The user's CHECK, index and trigger functions expect the session's own search path.
CREATE OR REPLACE FUNCTION millrace.run_in_path(statement text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', user_path, true);
    EXECUTE statement;
END $$;

CREATE OR REPLACE FUNCTION millrace.truncate_tables(targets regclass[], user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.run_in_path('TRUNCATE ' || string_agg(millrace.rows_of(t), ', '), user_path)
    FROM unnest(targets) t;
EXCEPTION WHEN feature_not_supported OR object_in_use THEN
    -- Even a replica may not truncate what a table outside the list refers to, such as the root of
    -- the listed partitions, or a table with deferred triggers still to run.
    PERFORM millrace.run_in_path('DELETE FROM ' || millrace.rows_of(t), user_path) FROM unnest(targets) t;
END $$;

CREATE OR REPLACE FUNCTION millrace.begin_copy(
    apply_name text, schema_ text, table_ text, stage_name text, column_names text[], user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target   regclass := format('%I.%I', schema_, table_);
    has_rows boolean;
    was      text := (SELECT state FROM millrace.apply_table
                      WHERE apply = apply_name AND schema_name = schema_ AND table_name = table_);
BEGIN
    IF was IS NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', millrace.rows_of(target)) INTO has_rows;
        IF has_rows THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('target table %s already has rows', target),
                HINT = 'Empty it. To keep rows that equal the source''s, use a new pipeline name with capture.copy: false.';
        END IF;
    ELSIF was = 'copying' THEN
        -- These rows are all ours, from a copy that was cut short.
        PERFORM millrace.truncate_tables(ARRAY[target], user_path);
    ELSE
        EXECUTE format('DROP TABLE IF EXISTS millrace.%I', stage_name);
        EXECUTE format('CREATE TABLE millrace.%I AS SELECT %s FROM %s WITH NO DATA', stage_name,
                       (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
                        WHERE attrelid = target AND attname = ANY (column_names) AND attgenerated = ''),
                       target);
    END IF;
    INSERT INTO millrace.apply_table
    VALUES (apply_name, schema_, table_, CASE WHEN was <> 'copying' THEN 'staging' ELSE 'copying' END, stage_name)
    ON CONFLICT (apply, schema_name, table_name) DO UPDATE SET state = excluded.state, stage = excluded.stage;
END $$;

-- A second copy_end for the same copy changes nothing.
CREATE OR REPLACE FUNCTION millrace.end_copy(apply_name text, schema_ text, table_ text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target regclass := format('%I.%I', schema_, table_);
    staged regclass := (SELECT format('millrace.%I', stage) FROM millrace.apply_table
                        WHERE apply = apply_name AND schema_name = schema_ AND table_name = table_
                          AND state = 'staging');
BEGIN
    IF staged IS NOT NULL THEN
        -- DELETE, since TRUNCATE would lock readers out and show older snapshots an empty table.
        PERFORM millrace.run_in_path('DELETE FROM ' || millrace.rows_of(target), user_path);
        PERFORM millrace.run_in_path(
            format('INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT * FROM %s', target,
                   '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')', staged), user_path)
        FROM pg_attribute WHERE attrelid = staged AND attnum > 0;
        EXECUTE format('DROP TABLE %s', staged);
    END IF;
    UPDATE millrace.apply_table SET state = 'copied'
    WHERE apply = apply_name AND schema_name = schema_ AND table_name = table_;
END $$;

-- Forgets an apply's place, so that it takes up a new stream from its start. The new copy may
-- replace the rows of any table that is here now, since not every table was filled by a copy.
CREATE OR REPLACE FUNCTION millrace.reset_apply(apply_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE millrace.apply
    SET generation = generation + 1, topic = NULL, stream = NULL, epoch = 0, scn = 0, sub = 0, next_offset = NULL
    WHERE name = apply_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'this database has no apply named "%"', apply_name
            USING HINT = 'Table millrace.apply lists them.';
    END IF;
    DELETE FROM millrace.apply_range WHERE apply = apply_name;
    INSERT INTO millrace.apply_table
    SELECT apply_name, schemaname, tablename, 'copied', '' FROM pg_tables
    WHERE schemaname NOT IN ('pg_catalog', 'information_schema', 'millrace')
    ON CONFLICT DO NOTHING;
END $$;

REVOKE ALL ON FUNCTION millrace.record_progress, millrace.rows_of, millrace.run_in_path,
    millrace.truncate_tables, millrace.begin_copy, millrace.end_copy, millrace.reset_apply FROM PUBLIC;
