-- All that the apply user may do in this schema is to leave notes and to fill a stage.
CREATE OR REPLACE FUNCTION millrace.admit_user(role_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_schema_privilege(role_name, 'millrace', 'USAGE')
       OR NOT has_table_privilege(role_name, 'millrace.row_note', 'INSERT') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA millrace TO %1$I; GRANT INSERT ON millrace.row_note TO %1$I',
                       role_name);
    END IF;
END $$;

-- A table's own rows, for after FROM: with its partitions, but without its inheritors.
CREATE OR REPLACE FUNCTION millrace.rows_of(target regclass)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || target::text FROM pg_class WHERE oid = target
$$;

-- Writes to a user's table: as the apply user, and with the search path that the table's CHECK, index
-- and trigger functions expect. The SET clauses put both back afterwards.
CREATE OR REPLACE FUNCTION millrace.run_in_path(statement text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET role = none AS $$
BEGIN
    PERFORM set_config('role', current_setting('millrace.apply_user'), true),
            set_config('search_path', user_path, true);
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

-- `owned` is a condition on the rows that are this apply's, or '' for all.
CREATE OR REPLACE FUNCTION millrace.owned_rows(target regclass, owned text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT millrace.rows_of(target) || coalesce(' WHERE ' || nullif(owned, ''), '')
$$;

CREATE OR REPLACE FUNCTION millrace.delete_owned(target regclass, owned text, user_path text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT millrace.run_in_path('DELETE FROM ' || millrace.owned_rows(target, owned), user_path)
$$;

-- `entry` is its own id if it comes from the error queue, else 0. With `again`, the rows that are
-- here came from this source. Without a `stage_name`, they go at once.
CREATE OR REPLACE FUNCTION millrace.begin_copy(
    apply_name text, schema_ text, table_ text, stage_name text, column_names text[], entry bigint, again boolean,
    owned text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target   regclass := format('%I.%I', schema_, table_);
    has_rows boolean;
    upto     bigint := coalesce(nullif(entry, 0) - 1, (SELECT max(id) FROM millrace.error), 0);
    was      text := coalesce((SELECT state FROM millrace.apply_table
                               WHERE apply = apply_name AND schema_name = schema_ AND table_name = table_),
                              CASE WHEN again THEN 'copied' END);
BEGIN
    IF was IS NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', millrace.owned_rows(target, owned)) INTO has_rows;
        IF has_rows THEN
            -- Apply stops, rather than park the whole copy. One that is parked already stays so.
            RAISE USING ERRCODE = CASE entry WHEN 0 THEN 'MRSET' ELSE '55000' END,
                MESSAGE = format('target table %s already has rows', target),
                HINT = 'Empty it. To keep rows that equal the source''s, use a new pipeline name with capture.copy: false.';
        END IF;
    ELSIF was = 'copying' AND owned = '' THEN
        -- These rows are all ours, from a copy that was cut short.
        PERFORM millrace.truncate_tables(ARRAY[target], user_path);
    ELSIF was = 'copying' OR stage_name = '' THEN
        PERFORM millrace.delete_owned(target, owned, user_path);
        was := 'copying';
    ELSE
        EXECUTE format('DROP TABLE IF EXISTS millrace.%I', stage_name);
        EXECUTE format('CREATE TABLE millrace.%I AS SELECT %s FROM %s WITH NO DATA', stage_name,
                       (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
                        WHERE attrelid = target AND attname = ANY (column_names) AND attgenerated = ''),
                       target);
        IF current_setting('millrace.apply_user') <> 'none' THEN
            EXECUTE format('GRANT SELECT, INSERT ON millrace.%I TO %I', stage_name,
                           current_setting('millrace.apply_user'));
        END IF;
    END IF;
    INSERT INTO millrace.apply_table
    VALUES (apply_name, schema_, table_, CASE WHEN was <> 'copying' THEN 'staging' ELSE 'copying' END, stage_name, upto)
    ON CONFLICT (apply, schema_name, table_name) DO UPDATE
    SET state = excluded.state, stage = excluded.stage, superseded_upto = upto;
    -- What made these fail is gone, so the rest of each is free to run.
    UPDATE millrace.error SET state = 'held'
    WHERE apply = apply_name AND id <= upto AND state = 'failed' AND schema_name = schema_ AND table_name = table_;
END $$;

-- A second copy_end for the same copy changes nothing.
CREATE OR REPLACE FUNCTION millrace.end_copy(apply_name text, schema_ text, table_ text, owned text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target regclass := format('%I.%I', schema_, table_);
    staged regclass := (SELECT format('millrace.%I', stage) FROM millrace.apply_table
                        WHERE apply = apply_name AND schema_name = schema_ AND table_name = table_
                          AND state = 'staging');
    constraint_ text;
    detail_     text;
BEGIN
    IF staged IS NOT NULL THEN
        -- DELETE, since TRUNCATE would lock readers out and show older snapshots an empty table.
        PERFORM millrace.delete_owned(target, owned, user_path);
        PERFORM millrace.run_in_path(
            format('INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT * FROM %s', target,
                   '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')', staged), user_path)
        FROM pg_attribute WHERE attrelid = staged AND attnum > 0;
        EXECUTE format('DROP TABLE %s', staged);
    END IF;
    UPDATE millrace.apply_table SET state = 'copied'
    WHERE apply = apply_name AND schema_name = schema_ AND table_name = table_;
    PERFORM millrace.validate_pending(apply_name, user_path);
EXCEPTION WHEN integrity_constraint_violation THEN
    GET STACKED DIAGNOSTICS constraint_ = CONSTRAINT_NAME, detail_ = PG_EXCEPTION_DETAIL;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail_, CONSTRAINT = constraint_,
        HINT = format('The rows of the new copy wait in table %s, where you can change them with SQL.', staged);
END $$;

REVOKE ALL ON FUNCTION millrace.admit_user,
    millrace.rows_of, millrace.run_in_path, millrace.truncate_tables, millrace.begin_copy,
    millrace.end_copy, millrace.owned_rows, millrace.delete_owned FROM PUBLIC;
