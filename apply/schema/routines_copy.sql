-- A table's copy on the target: the initial load, and a resync.
--
-- A copy arrives as a copy_begin, its rows and a copy_end, and may be committed in many target transactions.
-- millrace.apply_table has its state:
--
--   state before   LCR          state after   where the rows go
--   (no row)       copy_begin   copying       Initial load: straight into the table, which must be empty.
--   any            copy_begin   staging       Resync: into a new staging table, named by column `stage`.
--   copying        copy_end     copied
--   staging        copy_end     copied        The staging table is merged into the table, and dropped.
--
-- A copy_begin with "again" is staged even if the table has no row yet. An initial load that was interrupted
-- starts over as a resync, with is_first set.
--
-- Invariants:
--   1. An initial load never adds to existing rows, other than those that `owns` assigns to another source.
--   2. During a resync, readers see the table's previous rows. It changes in one transaction, at copy_end.
--   3. A copy replaces the table's LCRs in the error queue's entries up to `superseded_upto`, so that a
--      retry of those entries cannot overwrite the copy's newer rows.
--
-- The case that forces staging: a resync replaces a table that is in use, and it may take hours or be
-- interrupted.
--
-- Rejected: truncating and reloading the table. Readers would see it empty or be blocked, rows that rules kept
-- would be lost, and handlers and triggers would see every row again. Also rejected: staging the initial load,
-- which would write every row twice for a table that has nothing to preserve.

-- Creates a staging table with the columns `names` of `target`, or for whole LCRs if `names` is NULL.
CREATE OR REPLACE FUNCTION millrace.create_stage(stage_name text, target regclass, names text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE CASE WHEN names IS NULL THEN format('CREATE TABLE millrace.%I (lcr jsonb NOT NULL)', stage_name)
            ELSE format('CREATE TABLE millrace.%I AS SELECT %s FROM %s WITH NO DATA', stage_name,
                        (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
                         WHERE attrelid = target AND attname = ANY (names) AND attgenerated = ''), target) END;
END $$;

-- Starts a copy. `lcr` is the copy_begin, and `entry` is its id in the error queue, or 0 if it comes from the
-- stream. With `is_handled`, a handler takes the rows, and the table need not exist.
CREATE OR REPLACE FUNCTION millrace.begin_copy(
    apply_name text, lcr jsonb, stage_name text, key_names text[], is_handled boolean, entry bigint, owned text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema_      text := lcr ->> 'schema';
    table_       text := lcr ->> 'table';
    target       regclass := to_regclass(format('%I.%I', schema_, table_));
    names        text[] := ARRAY(SELECT jsonb_array_elements_text(lcr -> 'columns'));
    upto         bigint := coalesce(nullif(entry, 0) - 1, (SELECT max(id) FROM millrace.error), 0);
    writer       name := nullif(current_setting('millrace.apply_user'), 'none');
    previous     millrace.apply_table;
    others       text;
    uses_stage   boolean;
    is_not_empty boolean;
BEGIN
    SELECT * INTO previous FROM millrace.apply_table
    WHERE (apply, schema_name, table_name) = (apply_name, schema_, table_);
    uses_stage := FOUND OR coalesce(lcr -> 'again' = 'true', false);
    -- If the table keeps deleted rows, the copy cannot replace parked LCRs: it lacks the rows that the source
    -- has deleted since.
    IF lcr -> 'omits' ? 'delete' OR lcr ? 'kept_when' THEN
        upto := coalesce(previous.superseded_upto, 0);
    END IF;
    IF uses_stage THEN
        EXECUTE format('DROP TABLE IF EXISTS millrace.%I', stage_name);
        IF millrace.is_restricted_login(session_user) THEN
            PERFORM millrace.create_login_stage(stage_name, target, CASE WHEN NOT is_handled THEN names END,
                                                coalesce(writer, session_user));
        ELSE
            PERFORM millrace.create_stage(stage_name, target, CASE WHEN NOT is_handled THEN names END);
            IF writer IS NOT NULL THEN
                EXECUTE format('GRANT SELECT, INSERT ON millrace.%I TO %I', stage_name, writer);
            END IF;
        END IF;
    ELSIF target IS NOT NULL THEN
        -- This runs as the owner, because the apply user may only have the INSERT privilege.
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', millrace.owned_rows(target, owned)) INTO is_not_empty;
    END IF;
    IF is_not_empty THEN
        others := millrace.other_writers(apply_name, target, lcr, owned);
        -- MRSET stops apply, which is better than parking the whole copy. A copy that is already parked stays
        -- parked.
        RAISE USING ERRCODE = CASE entry WHEN 0 THEN 'MRSET' ELSE '55000' END,
            MESSAGE = format('target table %s already has rows', target)
                || coalesce(', and is also written by ' || others, ''),
            HINT = CASE WHEN others IS NULL
                THEN 'Empty it. To keep rows that equal the source''s,'
                     ' use a new pipeline name with capture.copy: false.'
                ELSE 'Say with "owns" in the rule file which rows are this apply''s.'
                     ' If none of them is needed, empty it.' END;
    END IF;
    INSERT INTO millrace.apply_table (apply, schema_name, table_name, state, stage, superseded_upto, column_names,
                                      key_columns, stages_lcrs, is_first, described)
    VALUES (apply_name, schema_, table_, CASE WHEN uses_stage THEN 'staging' ELSE 'copying' END, stage_name, upto,
            names, key_names, is_handled, coalesce(previous.state = 'copying' OR previous.is_first, false),
            jsonb_strip_nulls(jsonb_build_object('column_types', lcr -> 'column_types', 'not_null', lcr -> 'not_null')))
    ON CONFLICT (apply, schema_name, table_name) DO UPDATE
    SET state = excluded.state, stage = excluded.stage, superseded_upto = upto,
        column_names = names, key_columns = key_names, stages_lcrs = is_handled,
        is_first = excluded.is_first, described = excluded.described, resolution = NULL;
    -- The copy replaces the LCRs on which these entries failed, so their other LCRs can be retried.
    UPDATE millrace.error SET state = 'held'
    WHERE apply = apply_name AND id <= upto AND state = 'failed' AND schema_name = schema_ AND table_name = table_;
END $$;

-- Ends a copy: merges it if it was staged, and runs the DDL that was waiting for it. `lcr` is the copy_end, and
-- a repeated one does nothing. merge_copy() describes `setup`.
CREATE OR REPLACE FUNCTION millrace.end_copy(apply_name text, lcr jsonb, setup jsonb, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copy_       millrace.apply_table;
    constraint_ text;
    detail_     text;
BEGIN
    SELECT * INTO copy_ FROM millrace.apply_table
    WHERE (apply, schema_name, table_name) = (apply_name, lcr ->> 'schema', lcr ->> 'table') AND state <> 'copied';
    IF NOT FOUND THEN
        RETURN;
    ELSIF copy_.state = 'staging' THEN
        BEGIN
            PERFORM millrace.merge_copy(copy_, lcr, setup, user_path);
        EXCEPTION WHEN integrity_constraint_violation THEN
            GET STACKED DIAGNOSTICS constraint_ = CONSTRAINT_NAME, detail_ = PG_EXCEPTION_DETAIL;
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail_, CONSTRAINT = constraint_,
                HINT = format('The rows of the resync wait in table millrace.%I, where you can change them with SQL.',
                              copy_.stage);
        END;
        EXECUTE format('DROP TABLE millrace.%I', copy_.stage);
    END IF;
    UPDATE millrace.apply_table
    SET state = 'copied', is_first = false, resolution = NULL, filled_columns = coalesce(column_names, '{}')
    WHERE (apply, schema_name, table_name) = (apply_name, copy_.schema_name, copy_.table_name);
    DELETE FROM millrace.awaited_copy
    WHERE apply = apply_name AND relid = to_regclass(format('%I.%I', copy_.schema_name, copy_.table_name));
    PERFORM millrace.run_postponed(apply_name, user_path);
    PERFORM millrace.validate_foreign_keys(apply_name, user_path);
END $$;

-- For the administrator: chooses what the retry of a copy that is parked with SQLSTATE MR010 will do.
CREATE OR REPLACE FUNCTION millrace.resolve_copy(apply_name text, schema_name text, table_name text, choice text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF choice IS NULL OR choice NOT IN ('overwrite', 'merge', 'keep') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the choice must be overwrite, merge or keep';
    END IF;
    UPDATE millrace.apply_table t SET resolution = choice
    WHERE (t.apply, t.schema_name, t.table_name, t.state)
        = (apply_name, resolve_copy.schema_name, resolve_copy.table_name, 'staging');
    IF NOT FOUND THEN
        RAISE 'apply "%" has no resync of table %.% waiting', apply_name, quote_ident(schema_name),
            quote_ident(table_name);
    END IF;
END $$;

REVOKE ALL ON FUNCTION millrace.create_stage, millrace.begin_copy, millrace.end_copy, millrace.resolve_copy FROM PUBLIC;
