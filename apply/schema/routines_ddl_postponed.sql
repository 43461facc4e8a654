-- Postpones DDL on a table that awaits a copy.
--
-- Such a table receives no row changes, so its outdated rows may fail a statement that succeeded on the source.
-- For example, the source fills a column's NULLs and then sets it NOT NULL. A statement that only adds a
-- constraint or an index is therefore stored in millrace.postponed_ddl, and runs in the transaction that ends
-- the copy. Later such statements on the table queue behind it, in order. A statement that changes columns
-- cannot wait, because the copy has the new columns; if it fails, it is parked.
--
-- Rejected: emptying the table first, which would leave readers with nothing. Also rejected: parking the
-- statement, which would hold the very copy that brings the right rows.
--
-- The first three functions run as the apply user, under execute_ddl(). Apply has split the statement into
-- `parts`, whose kinds apply/bind/ddl_parts.h describes.

-- Identifies the table's indexes and constraints, and with `not_nulls` its NOT NULL columns, so that callers
-- can see what a statement added or dropped.
CREATE OR REPLACE FUNCTION millrace.constraint_ids(subject regclass, not_nulls boolean) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT 'index ' || indexrelid FROM pg_index WHERE indrelid = subject
                 UNION SELECT 'constraint ' || oid FROM pg_constraint WHERE conrelid = subject AND contype <> 'n'
                 UNION SELECT 'column ' || attnum FROM pg_attribute
                 WHERE attrelid = subject AND attnotnull AND not_nulls ORDER BY 1)
$$;

-- Runs the parts of a statement that can run now, and returns those that must be postponed. `plan` comes from
-- begin_ddl().
CREATE OR REPLACE FUNCTION millrace.run_or_postpone(plan jsonb, subject regclass, settings jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_queued boolean := plan -> 'is_queued' = 'true';
    waiting   jsonb := '[]';
    part      jsonb;
    before    text[];
    waits     boolean;
BEGIN
    FOR part IN SELECT jsonb_array_elements(plan -> 'parts') LOOP
        waits := is_queued AND part ->> 'kind' = 'adds_constraint';
        before := millrace.constraint_ids(subject, false);
        BEGIN
            PERFORM millrace.run_ddl(part ->> 'sql', settings) WHERE NOT waits;
            -- A drop runs at once, because the copy's rows may need it. If it dropped nothing, it is also
            -- queued: a postponed statement may yet create its object.
            waits := waits
                OR is_queued AND part ->> 'kind' = 'drops_constraint'
                   AND before = millrace.constraint_ids(subject, false);
        EXCEPTION WHEN integrity_constraint_violation OR data_exception THEN
            IF part ->> 'kind' <> 'adds_constraint' THEN
                RAISE;
            END IF;
            waits := true;
        WHEN undefined_object OR undefined_table OR invalid_foreign_key OR object_not_in_prerequisite_state
            OR wrong_object_type THEN
            IF part ->> 'kind' = 'changes_columns'
               OR NOT (is_queued OR plan -> 'any_postponed' = 'true' AND SQLSTATE IN ('42830', '42704')) THEN
                RAISE;
            END IF;
            waits := true;
        END;
        IF waits THEN
            waiting := waiting || jsonb_build_array(part || jsonb_build_object('settings', settings));
            is_queued := true;
        END IF;
    END LOOP;
    RETURN waiting;
END $$;

-- Runs a statement on another object while DDL is postponed for `postponed_tables`. It may depend on a
-- postponed constraint or index, so its error gets a hint. CREATE TABLE ... LIKE is refused, because it would
-- silently omit them.
CREATE OR REPLACE FUNCTION millrace.run_dependent_ddl(lcr jsonb, postponed_tables jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := ARRAY(SELECT jsonb_array_elements_text(postponed_tables));
BEGIN
    IF lcr ->> 'command' = 'CREATE TABLE' AND EXISTS (
        SELECT FROM regexp_matches(lcr ->> 'sql', '[(,]\s*like\s([^,)]*)', 'gi') m, unnest(names) name
        WHERE strpos(lower(m[1]), lower(name)) > 0) THEN
        RAISE undefined_object USING MESSAGE = 'LIKE would copy a definition that is not complete yet';
    END IF;
    PERFORM millrace.run_ddl(lcr ->> 'sql', coalesce(lcr -> 'settings', '{}'));
EXCEPTION WHEN undefined_object OR undefined_table OR invalid_foreign_key THEN
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = format(
        'A constraint or an index of table %s waits for a resync, as the old rows fail it. Retry once that has ended.'
        ' If the resync is held behind this statement, change or delete those rows on the target, and retry.',
        array_to_string(names, ', '));
END $$;

-- Stores the postponed parts of a statement, with the names that its tables and columns have now. `related` are
-- the tables whose copies it waits for; if empty, all that await one.
CREATE OR REPLACE FUNCTION millrace.postpone_ddl(apply_name text, subject_ regclass, related regclass[], parts jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part jsonb;
BEGIN
    FOR part IN SELECT jsonb_array_elements(parts) LOOP
        INSERT INTO millrace.postponed_ddl (apply, subject, awaits, statement, kind, settings, names)
        VALUES (apply_name, subject_,
                coalesce(nullif(related, '{}'),
                         ARRAY(SELECT relid FROM millrace.awaited_copy WHERE apply = apply_name)),
                part ->> 'sql', part ->> 'kind', part -> 'settings',
                (SELECT coalesce(jsonb_object_agg(oid, jsonb_build_object(
                            'schema', relnamespace::regnamespace::text,
                            'table', relname,
                            'columns', millrace.column_names(oid))), '{}')
                 FROM pg_class WHERE oid = ANY ((subject_ || related)::oid[])));
        RAISE WARNING 'a statement% waits in table millrace.postponed_ddl until a resync has ended,'
                      ' as the old rows fail it',
            coalesce(' on table ' || subject_::text, '');
    END LOOP;
END $$;

-- Temporarily gives tables and columns the names and schemas that they had when a statement was postponed.
-- Returns the statements that undo this, in the order to run them.
CREATE OR REPLACE FUNCTION millrace.restore_names(names jsonb) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    undo  text[] := '{}';
    saved record;
    step  record;
BEGIN
    FOR saved IN
        SELECT c.oid AS relid, c.relnamespace, n.attnum, n.name FROM jsonb_each(names) t
        JOIN pg_class c ON c.oid = t.key::oid,
        LATERAL (SELECT key::smallint, value FROM jsonb_each_text(t.value -> 'columns')
                 UNION ALL SELECT NULL, t.value ->> 'table') n(attnum, name)
    LOOP
        -- If another object has that name now, rename it first.
        FOR step IN
            SELECT attnum = saved.attnum AS is_subject, coalesce(pg_partition_root(attrelid), attrelid) AS relid,
                   attname AS name, 'millrace ' || attnum AS new_name
            FROM pg_attribute
            WHERE attrelid = saved.relid AND NOT attisdropped AND (attnum = saved.attnum) <> (attname = saved.name)
            UNION ALL
            SELECT oid = saved.relid, oid, relname, 'millrace ' || oid FROM pg_class
            WHERE saved.attnum IS NULL
              AND (oid = saved.relid OR (relname, relnamespace) = (saved.name, saved.relnamespace))
              AND (oid = saved.relid) <> (relname = saved.name)
            ORDER BY 1
        LOOP
            step.new_name := CASE WHEN step.is_subject THEN saved.name ELSE step.new_name END;
            EXECUTE format('ALTER TABLE %s RENAME %s TO %I', step.relid::regclass,
                           CASE WHEN saved.attnum IS NOT NULL THEN quote_ident(step.name) END, step.new_name);
            undo := format('ALTER TABLE %s RENAME %s TO %I', step.relid::regclass,
                           CASE WHEN saved.attnum IS NOT NULL THEN quote_ident(step.new_name) END, step.name) || undo;
        END LOOP;
    END LOOP;
    FOR saved IN
        SELECT c.oid AS relid, c.relname, c.relnamespace::regnamespace::text AS schema_now,
               t.value ->> 'schema' AS schema_name
        FROM jsonb_each(names) t JOIN pg_class c ON c.oid = t.key::oid
        WHERE c.relnamespace::regnamespace::text <> t.value ->> 'schema'
    LOOP
        FOR step IN
            SELECT 1, 'CREATE SCHEMA ' || saved.schema_name AS do_sql, 'DROP SCHEMA ' || saved.schema_name AS undo_sql
            WHERE to_regnamespace(saved.schema_name) IS NULL
            UNION ALL
            SELECT 2, format('ALTER TABLE %s RENAME TO %I', oid::regclass, 'millrace ' || oid),
                   format('ALTER TABLE %s.%I RENAME TO %I', saved.schema_name, 'millrace ' || oid, relname)
            -- SET SCHEMA also moves the table's indexes and sequences, so their names must be free too.
            FROM pg_class WHERE relnamespace = to_regnamespace(saved.schema_name) AND relname IN (
                SELECT relname FROM pg_class
                WHERE oid = saved.relid
                   OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = saved.relid)
                   OR relkind = 'S' AND oid IN (
                       SELECT objid FROM pg_depend
                       WHERE (classid, refclassid, refobjid)
                           = ('pg_class'::regclass, 'pg_class'::regclass, saved.relid)))
            UNION ALL
            SELECT 3, format('ALTER TABLE %s.%I SET SCHEMA %s', saved.schema_now, saved.relname, saved.schema_name),
                   format('ALTER TABLE %s.%I SET SCHEMA %s', saved.schema_name, saved.relname, saved.schema_now)
            ORDER BY 1
        LOOP
            EXECUTE step.do_sql;
            undo := step.undo_sql || undo;
        END LOOP;
    END LOOP;
    RETURN undo;
END $$;

-- Runs a statement under the names that it was written for.
CREATE OR REPLACE FUNCTION millrace.run_under_names(statement text, settings jsonb, names jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
DECLARE
    undo text[];
    step text;
BEGIN
    IF millrace.is_restricted_login(current_user) THEN
        IF millrace.run_approved_ddl(statement, settings, names) THEN
            RETURN;
        END IF;
    END IF;
    undo := millrace.restore_names(names);
    PERFORM millrace.run_ddl(statement, settings);
    SET LOCAL search_path = pg_catalog, pg_temp;
    FOREACH step IN ARRAY undo LOOP
        EXECUTE step;
    END LOOP;
END $$;

-- Runs one postponed statement, as the apply user.
CREATE OR REPLACE FUNCTION millrace.run_postponed_statement(p millrace.postponed_ddl, user_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.run_as_user(
        format('SELECT millrace.run_under_names(%L, %L, %L)', p.statement, p.settings, p.names), user_path);
EXCEPTION WHEN undefined_column OR undefined_table OR undefined_object THEN
    -- Ignore the error if the statement is a drop, or if one of the columns has been dropped since, which would
    -- have removed what the statement creates.
    IF p.kind <> 'drops_constraint' AND NOT EXISTS (
        SELECT FROM jsonb_each(p.names) t, jsonb_object_keys(t.value -> 'columns') number
        WHERE NOT millrace.column_names(t.key::oid) ? number) THEN
        RAISE;
    END IF;
END $$;

-- Whether later postponed statements drop everything that this one creates. It finds out by running them all on
-- the emptied table, and rolling back.
CREATE OR REPLACE FUNCTION millrace.is_undone_later(p millrace.postponed_ddl, user_path text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    created text[] := millrace.constraint_ids(p.subject, true);
    undone  boolean := false;
BEGIN
    IF p.subject IS NULL OR NOT EXISTS (
        SELECT FROM millrace.postponed_ddl
        WHERE (apply, subject, kind) = (p.apply, p.subject, 'drops_constraint') AND id > p.id) THEN
        RETURN false;
    END IF;
    PERFORM millrace.count_as_user('DELETE FROM ' || p.subject, user_path);
    PERFORM millrace.run_postponed_statement(p, user_path);
    created := ARRAY(SELECT unnest(millrace.constraint_ids(p.subject, true)) EXCEPT SELECT unnest(created));
    PERFORM millrace.run_postponed_statement(q, user_path)
    FROM (SELECT q FROM millrace.postponed_ddl q WHERE (apply, subject) = (p.apply, p.subject) AND id > p.id
          AND kind NOT LIKE '%index\_build' ORDER BY id) later;
    undone := created <> '{}' AND NOT created && millrace.constraint_ids(p.subject, true);
    RAISE SQLSTATE 'MRUND';
EXCEPTION WHEN SQLSTATE 'MRUND' THEN
    RETURN undone;
END $$;

-- Runs an apply's postponed statements in order, at the end of each copy. One that fails stays queued if it
-- still awaits another table's copy.
CREATE OR REPLACE FUNCTION millrace.run_postponed(apply_name text, user_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p       millrace.postponed_ddl;
    blocked oid[] := '{}';
    detail_ text;
BEGIN
    FOR p IN SELECT * FROM millrace.postponed_ddl WHERE apply = apply_name AND kind NOT LIKE '%index\_build' ORDER BY id LOOP
        CONTINUE WHEN coalesce(p.subject::oid, 0) = ANY (blocked);
        BEGIN
            PERFORM millrace.run_postponed_statement(p, user_path);
        EXCEPTION WHEN integrity_constraint_violation OR data_exception OR syntax_error_or_access_rule_violation
            OR SQLSTATE 'MR006' THEN
            GET STACKED DIAGNOSTICS detail_ = PG_EXCEPTION_DETAIL;
            IF EXISTS (SELECT FROM millrace.awaited_copy WHERE apply = apply_name AND relid = ANY (p.awaits)) THEN
                blocked := blocked || coalesce(p.subject::oid, 0);
                CONTINUE;
            ELSIF SQLSTATE LIKE '42%' OR NOT millrace.is_undone_later(p, user_path) THEN
                RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
                    DETAIL = concat_ws(' ', nullif(detail_, ''), 'The statement was postponed until this copy:',
                                       p.statement),
                    HINT = format('Fix the rows that fail it,'
                                  ' or change or delete row %s of table millrace.postponed_ddl, and retry.', p.id);
            END IF;
        END;
        DELETE FROM millrace.postponed_ddl WHERE id = p.id;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION millrace.postpone_ddl, millrace.run_postponed_statement,
    millrace.is_undone_later, millrace.run_postponed FROM PUBLIC;
