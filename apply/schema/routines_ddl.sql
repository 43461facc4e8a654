-- Runs replicated DDL on the target.
--
-- Apply makes three calls for each DDL LCR, in one transaction:
--
--   begin_ddl()     as the owner        Reads Millrace's tables, and plans how to run the statement.
--   execute_ddl()   as the apply user   Runs it. A DDL handler is called instead, and may call this itself.
--   end_ddl()       as the owner        Checks the effects, and updates Millrace's tables.
--
-- Invariants:
--   1. The statement runs as the role that routines_ddl_roles.sql chooses, and under the source's settings, so
--      that its text means what it meant there. Those settings are restored afterwards.
--   2. Millrace's records of a table (copy state, writers, postponed statements) change in the same
--      transaction as the table.
--   3. A statement that fails, or harms a shared table, is rolled back with its transaction and parked.
--
-- The case that forces three calls: the statement and the handler are users' code, and the apply user has no
-- privileges on these records. The calls therefore exchange their state in transaction-local settings, which
-- schema.c lists.
--
-- Rejected: predicting the statement's effects from its text. A handler may change the statement, and a CASCADE
-- can reach any table, so end_ddl() compares the catalog with what begin_ddl() saw. The text only narrows down the
-- tables to compare; see routines_ddl_reach.sql.
--
-- The routines_ddl_*.sql scripts have the special cases: tables that await a copy, table swaps, types,
-- money and concurrent index builds.

-- Runs a statement that involves a table which awaits a copy, and whose outdated rows may fail it. A foreign
-- key is then added NOT VALID if possible, and validated after the copy. Other constraints are postponed; see
-- routines_ddl_postponed.sql. The remaining work goes to end_ddl() in setting millrace.ddl_remaining.
CREATE OR REPLACE FUNCTION millrace.run_ddl_awaiting_copy(lcr jsonb, subject regclass, plan jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text := lcr ->> 'sql';
    settings  jsonb := coalesce(lcr -> 'settings', '{}');
    known     oid[] := ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = subject);
    invalid   oid[];
    waiting   jsonb;
    failure   text;
    name_     text;
    detail_   text;
BEGIN
    IF plan -> 'is_queued' = 'false' THEN
        BEGIN
            PERFORM millrace.run_ddl(statement, settings);
            RETURN;
        EXCEPTION WHEN integrity_constraint_violation OR data_exception OR invalid_foreign_key OR undefined_object THEN
            GET STACKED DIAGNOSTICS name_ = CONSTRAINT_NAME, failure = RETURNED_SQLSTATE;
        END;
    END IF;
    IF failure = '23503' AND statement ~* '^[^,]*\mvalidate\s+constraint\M[^,]*$' THEN
        invalid := ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = subject AND conname = name_);
    ELSIF failure = '23503' AND plan ->> 'not_valid_sql' <> ''
          AND (SELECT relkind = 'r' FROM pg_class WHERE oid = subject) THEN
        BEGIN
            PERFORM millrace.run_ddl(plan ->> 'not_valid_sql', settings);
            invalid := ARRAY(SELECT oid FROM pg_constraint
                             WHERE conrelid = subject AND contype = 'f' AND NOT convalidated AND oid <> ALL (known));
        EXCEPTION WHEN integrity_constraint_violation OR data_exception THEN
            NULL;
        END;
    END IF;
    IF coalesce(invalid, '{}') = '{}' THEN
        waiting := millrace.run_or_postpone(plan, subject, settings);
    END IF;
    PERFORM set_config('millrace.ddl_remaining',
                       jsonb_strip_nulls(jsonb_build_object('constraints', invalid, 'parts', waiting))::text, true);
EXCEPTION WHEN integrity_constraint_violation OR data_exception THEN
    GET STACKED DIAGNOSTICS name_ = CONSTRAINT_NAME, detail_ = PG_EXCEPTION_DETAIL;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail_, CONSTRAINT = name_,
        HINT = 'The table has its old rows, and its resync waits behind this statement.'
               ' Change or delete the rows that fail it on the target, or put an UPDATE that does so before the'
               ' statement, and retry. The resync then brings the right values.';
END $$;

-- Runs a statement in the way that begin_ddl() has planned.
CREATE OR REPLACE FUNCTION millrace.run_ddl_plan(lcr jsonb, subject regclass, plan jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF plan ? 'may_postpone' THEN
        PERFORM millrace.run_index_build(lcr, subject, plan);
    ELSIF plan ? 'instead' THEN
        PERFORM millrace.check_rewrite_rules(subject, 'DELETE');
        PERFORM millrace.run_ddl(plan ->> 'instead', plan -> 'settings');
    ELSIF plan ? 'parts' THEN
        PERFORM millrace.run_ddl_awaiting_copy(lcr, subject, plan);
    ELSIF plan ? 'postponed_tables' THEN
        PERFORM millrace.run_dependent_ddl(lcr, plan -> 'postponed_tables');
    ELSE
        PERFORM millrace.run_ddl(lcr ->> 'sql', coalesce(lcr -> 'settings', '{}'));
    END IF;
END $$;

-- Whether apply may write the rows of a DDL LCR's table itself, besides running the statement.
CREATE OR REPLACE FUNCTION millrace.may_write_rows(lcr jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN lcr ?| '{new, tables}' OR lcr ? 'former' AND millrace.is_swap_definition(lcr);
END $$;

-- Executes a DDL LCR, with the privileges of its caller. Apply calls it, and so may a DDL handler.
CREATE OR REPLACE FUNCTION millrace.execute_ddl(lcr jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' AS $$
DECLARE
    label   text := quote_ident(lcr ->> 'schema') || '.' || quote_ident(lcr ->> 'table');
    subject regclass := to_regclass(label);
    known   integer := (SELECT relnatts FROM pg_class WHERE oid = subject);
    -- NULL if a handler has changed the statement since begin_ddl().
    plan    jsonb := nullif(current_setting('millrace.ddl_plan', true), '')::jsonb -> (lcr ->> 'sql');
    fills   text;
BEGIN
    lcr := lcr || jsonb_build_object('settings', millrace.settings_with_author(lcr));
    IF lcr ? 'problem' THEN
        RAISE '% cannot be replayed: %', lcr ->> 'command', lcr ->> 'problem' USING ERRCODE = 'MR005';
    ELSIF millrace.is_sequence_range_ddl(lcr) THEN
        RETURN;
    ELSIF NOT millrace.prepare_types(lcr) THEN
        RETURN;
    ELSIF millrace.is_swap_definition(lcr) THEN
        PERFORM millrace.run_swap_definition(lcr, subject, plan);
    ELSE
        PERFORM millrace.run_ddl_plan(lcr, subject, plan);
    END IF;

    -- The statement may have created the table's schema.
    IF millrace.is_restricted_login(current_user) THEN
        PERFORM millrace.claim_table(lcr ->> 'schema', lcr ->> 'table', millrace.may_write_rows(lcr));
    END IF;
    PERFORM millrace.check_money_literals(lcr, to_regclass(label));

    -- LIKE, or a rule that adds a column, can leave a new table without a column that its rows will have.
    SELECT string_agg(quote_ident(name), ', ') INTO fills FROM jsonb_array_elements_text(lcr -> 'columns') name
    WHERE lcr ->> 'command' IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(label) AND attname = name);
    IF fills IS NOT NULL THEN
        RAISE 'the statement leaves table % without column %', label, fills USING ERRCODE = 'MR005';
    END IF;

    -- A default such as now() has given the existing rows another value than on the source. Set the source's.
    SELECT string_agg(format('%I = %L', a.attname, millrace.added_column_value(lcr, a.attname, a.atttypid)), ', ')
    INTO fills FROM pg_attribute a
    WHERE a.attrelid = subject AND a.attnum > known AND lcr -> 'new' ? a.attname AND EXISTS (
        SELECT FROM pg_attribute l
        WHERE l.attrelid = ANY (subject || ARRAY(SELECT relid FROM pg_partition_tree(subject)))
          AND l.attname = a.attname AND (SELECT relkind = 'r' FROM pg_class WHERE oid = l.attrelid)
          AND array_to_string(l.attmissingval, '')
              IS DISTINCT FROM millrace.added_column_value(lcr, a.attname, a.atttypid));
    PERFORM millrace.check_rewrite_rules(subject, 'UPDATE') WHERE fills IS NOT NULL;
    PERFORM millrace.run_ddl(format('UPDATE %s SET %s', subject, fills),
                             jsonb_build_object('search_path', lcr #>> '{settings,search_path}'))
    WHERE fills IS NOT NULL;
END $$;

-- Prepares for a DDL statement. Saves what end_ddl() needs in setting millrace.ddl_before, and the plan for
-- execute_ddl() in millrace.ddl_plan. `variants` has the statement's `parts`, and in `not_valid_sql` its text
-- with its foreign keys NOT VALID, or ''. The plan is one of:
--
--   {}                   Run the statement as it is.
--   {instead}            Run this DELETE instead of dropping a shared table.
--   {parts, ...}         A table awaits a copy, so parts may be postponed. With `is_queued`, earlier
--                        statements on the table already are.
--   {postponed_tables}   These tables have postponed DDL, which the statement may depend on.
--
-- limit_index_build() may add `may_postpone`. With `is_handled`, a handler runs instead of the statement.
CREATE OR REPLACE FUNCTION millrace.begin_ddl(
    apply_name text, lcr jsonb, variants jsonb, owned text, is_handled boolean, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command   text := lcr ->> 'command';
    subject_  regclass := to_regclass(quote_ident(lcr ->> 'schema') || '.' || quote_ident(lcr ->> 'table'));
    at_risk   oid[] := '{}';
    family    regclass[] := '{}';
    may_share boolean := false;
    is_queued boolean := EXISTS (
        SELECT FROM millrace.postponed_ddl
        WHERE apply = apply_name AND kind NOT LIKE '%index\_build'
          AND (subject = subject_ OR subject IS NULL AND command = 'ALTER DOMAIN'));
    shared    jsonb := '[]';
    plan      jsonb := '{}';
BEGIN
    PERFORM millrace.await_index_builds(apply_name, lcr, subject_, user_path);
    IF command ~ '^(ALTER (TABLE|SCHEMA|INDEX|TYPE)|DROP )' THEN
        at_risk := coalesce(CASE WHEN NOT is_handled THEN millrace.tables_at_risk(lcr, subject_) END,
                            millrace.recorded_tables(apply_name, subject_));
        may_share := millrace.may_be_shared(apply_name, lcr, at_risk, owned);
    END IF;
    IF may_share OR lcr ? 'tables' THEN
        family := coalesce(millrace.with_descendants(subject_), '{}');
    END IF;
    IF millrace.is_restricted_login(current_user) AND (may_share OR is_handled OR millrace.may_write_rows(lcr)) THEN
        PERFORM millrace.claim_table(lcr ->> 'schema', lcr ->> 'table', true);
    END IF;
    IF may_share THEN
        shared := millrace.describe_shared_tables(apply_name, lcr, at_risk, family, owned, user_path);
    END IF;
    IF command = 'DROP TABLE' AND (SELECT bool_and(t -> 'is_separated' = 'true') FROM jsonb_array_elements(shared) t
                                   WHERE t -> 'is_own' = 'true') THEN
        -- Keep the table for its other writers. The last of them drops it.
        plan := jsonb_build_object('instead', format('DELETE FROM %s WHERE %s', subject_, owned),
                                   'settings', jsonb_build_object('search_path', user_path));
        DELETE FROM millrace.table_writer WHERE apply = apply_name AND relid = ANY (family);
    ELSIF is_queued
          OR lcr ? 'tables'
          OR command = 'ALTER DOMAIN' AND EXISTS (SELECT FROM millrace.awaited_copy WHERE apply = apply_name) THEN
        plan := variants || jsonb_build_object(
            'is_queued', is_queued,
            'any_postponed', EXISTS (SELECT FROM millrace.postponed_ddl
                                     WHERE apply = apply_name AND kind NOT LIKE '%index\_build'));
    END IF;
    IF plan = '{}' OR command = 'CREATE TABLE' THEN
        plan := coalesce((SELECT jsonb_build_object('postponed_tables', jsonb_agg(DISTINCT c.relname))
                          FROM millrace.postponed_ddl p, LATERAL (SELECT * FROM pg_class WHERE oid = p.subject OFFSET 0) c
                          WHERE p.apply = apply_name AND p.kind NOT LIKE '%index\_build'
                          HAVING count(*) > 0), plan);
    END IF;
    PERFORM set_config('millrace.ddl_remaining', '{}', true),
            set_config('millrace.ddl_plan', jsonb_build_object(lcr ->> 'sql', plan)::text, true),
            set_config('millrace.ddl_before', jsonb_build_object(
                'subject', subject_::oid,
                'shared', shared,
                'at_risk', at_risk::text,
                'copied', millrace.copied_table_names(apply_name, at_risk),
                -- Filenodes and the ctids of pg_attribute rows, to detect a rewrite and the columns that it affects.
                'storage', (SELECT jsonb_object_agg(c.oid, jsonb_build_object(
                                'file', c.relfilenode,
                                'columns', (SELECT jsonb_object_agg(attnum, ctid) FROM pg_attribute
                                            WHERE attrelid = c.oid AND attnum > 0)))
                            FROM pg_class c
                            WHERE c.oid = ANY (family::oid[]) AND lcr ? 'tables'))::text, true);
END $$;

-- The oid, schema and name of each of those tables that is in millrace.apply_table.
CREATE OR REPLACE FUNCTION millrace.copied_table_names(apply_name text, tables oid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_jsonb(ARRAY(
        SELECT jsonb_build_array(t, n.schema_, n.table_) FROM unnest(tables) t, millrace.name_of_table(t) n
        WHERE (SELECT true FROM millrace.apply_table
               WHERE (apply, schema_name, table_name) = (apply_name, n.schema_, n.table_))));
END $$;

-- Updates millrace.apply_table, which is keyed by table name, after a rename or a drop. `before` is what
-- copied_table_names() returned before the statement.
CREATE OR REPLACE FUNCTION millrace.follow_table_names(apply_name text, before jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moved record;
    saved millrace.apply_table;
BEGIN
    FOR moved IN
        SELECT t ->> 1 AS old_schema, t ->> 2 AS old_table, n.schema_ AS nspname, n.table_ AS relname
        FROM jsonb_array_elements(before) t, millrace.name_of_table((t ->> 0)::oid) n
        WHERE (n.schema_, n.table_) IS DISTINCT FROM (t ->> 1, t ->> 2)
    LOOP
        DELETE FROM millrace.apply_table
        WHERE (apply, schema_name, table_name) = (apply_name, moved.old_schema, moved.old_table)
        RETURNING * INTO saved;
        -- DDL never arrives during a copy, so this copy was interrupted.
        IF saved.state = 'staging' THEN
            EXECUTE format('DROP TABLE IF EXISTS millrace.%I', saved.stage);
        END IF;
        INSERT INTO millrace.apply_table (apply, schema_name, table_name, state, stage)
        SELECT apply_name, moved.nspname, moved.relname,
               CASE WHEN saved.is_first THEN 'copying' ELSE replace(saved.state, 'staging', 'copied') END, saved.stage
        WHERE moved.relname IS NOT NULL
        ON CONFLICT (apply, schema_name, table_name) DO UPDATE SET state = excluded.state;
    END LOOP;
END $$;

-- Finishes a DDL statement: checks the shared tables, and records renames, drops, rewrites and postponed work.
CREATE OR REPLACE FUNCTION millrace.end_ddl(apply_name text, lcr jsonb, user_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before    jsonb := current_setting('millrace.ddl_before');
    remaining jsonb := current_setting('millrace.ddl_remaining');
    related   regclass[] := ARRAY(
        SELECT relid FROM jsonb_array_elements(lcr -> 'tables') t,
                          to_regclass(format('%I.%I', t ->> 'schema', t ->> 'table')) relid
        WHERE relid IS NOT NULL);
    dropped   regclass;
BEGIN
    SET LOCAL statement_timeout = 0;  -- limit_index_build() may have set it.
    SET millrace.owners_checked_at = '';  -- The statement may have given something to an ordinary role.
    PERFORM millrace.check_shared_tables(before -> 'shared', user_path);
    PERFORM millrace.follow_table_names(apply_name, before -> 'copied');
    UPDATE millrace.apply_table
    SET filled_columns = ARRAY(SELECT unnest(filled_columns) UNION SELECT jsonb_array_elements_text(lcr -> 'columns'))
    WHERE (apply, schema_name, table_name) = (apply_name, lcr ->> 'schema', lcr ->> 'table')
      AND lcr ->> 'command' = 'ALTER TABLE' AND NOT to_jsonb(filled_columns) @> (lcr -> 'columns');

    -- Record the tables that await a copy. If the statement rewrote one, the target has computed the values of the
    -- added columns, and of those whose pg_attribute row changed.
    INSERT INTO millrace.awaited_copy AS w
    SELECT apply_name, c.oid,
           ARRAY(SELECT attnum FROM pg_attribute
                 WHERE attrelid = c.oid AND attnum > 0 AND is_rewritten AND saved -> 'columns' -> attnum::text IS NULL),
           ARRAY(SELECT attnum FROM pg_attribute
                 WHERE attrelid = c.oid AND is_rewritten AND saved -> 'columns' ->> attnum::text <> ctid::text),
           CASE WHEN is_rewritten THEN c.xmin END
    FROM pg_class c,
         LATERAL (SELECT before -> 'storage' -> c.oid::text) b(saved),
         LATERAL (SELECT (saved ->> 'file')::oid <> c.relfilenode) r(is_rewritten)
    WHERE c.oid = ANY (related::oid[])
    ON CONFLICT (apply, relid) DO UPDATE
    SET added = w.added || excluded.added,
        converted = w.converted || excluded.converted,
        rewritten_by = coalesce(excluded.rewritten_by, w.rewritten_by);

    PERFORM millrace.await_swapped_copy(apply_name, (before ->> 'subject')::oid, remaining -> 'unfilled')
    WHERE remaining ? 'unfilled';
    INSERT INTO millrace.unvalidated
    SELECT apply_name, o::oid FROM jsonb_array_elements_text(remaining -> 'constraints') o
    ON CONFLICT DO NOTHING;
    PERFORM millrace.postpone_ddl(apply_name, (before ->> 'subject')::oid, related, remaining -> 'parts');
    PERFORM millrace.postpone_index_build(apply_name, lcr, (before ->> 'subject')::oid) WHERE remaining ? 'index_build';

    FOR dropped IN SELECT t FROM unnest((before ->> 'at_risk')::oid[]) t
                   WHERE (SELECT oid FROM pg_class WHERE oid = t) IS NULL
    LOOP
        DELETE FROM millrace.table_writer WHERE (relid, apply) = (dropped, apply_name);
        DELETE FROM millrace.awaited_copy WHERE (apply, relid) = (apply_name, dropped);
    END LOOP;
    IF lcr ->> 'command' ~ '^DROP (TABLE|SCHEMA|TYPE|OWNED)' OR dropped IS NOT NULL AND lcr ->> 'command' ~ '^DROP ' THEN
        -- A postponed statement may also wait for a table that someone has dropped on the target.
        DELETE FROM millrace.awaited_copy
        WHERE apply = apply_name AND (SELECT oid FROM pg_class WHERE oid = relid) IS NULL
          AND EXISTS (SELECT FROM millrace.postponed_ddl WHERE apply = apply_name);
        DELETE FROM millrace.postponed_ddl
        WHERE apply = apply_name AND subject IS NOT NULL AND (SELECT oid FROM pg_class WHERE oid = subject) IS NULL;
        -- A dropped table will get no copy, so the statements that waited for it can run.
        PERFORM millrace.run_postponed(apply_name, user_path);
    END IF;
END $$;

-- Validates the foreign keys that were added NOT VALID, at the end of each copy. One that fails may need
-- another table's copy, and is tried again then.
CREATE OR REPLACE FUNCTION millrace.validate_foreign_keys(apply_name text, user_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
BEGIN
    FOR k IN SELECT u.constraint_oid, c.conrelid::regclass, c.conname FROM millrace.unvalidated u
             LEFT JOIN pg_constraint c ON c.oid = u.constraint_oid WHERE u.apply = apply_name
    LOOP
        BEGIN
            IF millrace.is_restricted_login(session_user) AND current_setting('millrace.apply_user') = 'none' THEN
                PERFORM millrace.validate_login_foreign_key(k.constraint_oid) WHERE k.conname IS NOT NULL;
            ELSE
                PERFORM millrace.run_as_user(format('ALTER TABLE %s VALIDATE CONSTRAINT %I', k.conrelid, k.conname),
                                             user_path) WHERE k.conname IS NOT NULL;
            END IF;
            DELETE FROM millrace.unvalidated WHERE (apply, constraint_oid) = (apply_name, k.constraint_oid);
        EXCEPTION WHEN foreign_key_violation THEN
            RAISE WARNING 'foreign key % of table % stays NOT VALID until another copy has ended',
                quote_ident(k.conname), k.conrelid;
        END;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION millrace.begin_ddl, millrace.copied_table_names, millrace.follow_table_names, millrace.end_ddl,
    millrace.validate_foreign_keys FROM PUBLIC;
