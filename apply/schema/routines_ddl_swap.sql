-- A table swap: on the source, another table takes the name of a replicated one. See capture/tables/swap.h.

-- Whether the LCR is part of the definition of a swapped-in table, which millrace.create_statements() generated on the
-- source. Such statements run like other DDL, apart from the cases in run_swap_definition().
CREATE OR REPLACE FUNCTION millrace.is_swap_definition(lcr jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM jsonb_array_elements_text(lcr -> 'former') name WHERE starts_with(name, 'definition '))
$$;

-- Fills an empty table with the rows of the table that it replaces, so that readers have rows until its copy
-- ends. A column whose values cannot be converted counts as a new one. Those columns go to end_ddl() in setting
-- millrace.ddl_remaining.
CREATE OR REPLACE FUNCTION millrace.copy_replaced_rows(subject regclass, replaced regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' SET enable_seqscan = on AS $$
DECLARE
    path       jsonb := '{"search_path": "public"}';
    -- Inheritance children are filled from the tables that they replace themselves.
    rows_      text := CASE WHEN EXISTS (SELECT FROM pg_class WHERE oid = subject AND relkind = 'r' AND relhassubclass)
                            THEN 'ONLY ' ELSE '' END || replaced;
    bounds     text := (SELECT string_agg(coalesce(pg_get_partition_constraintdef(relid), 'true'), ' OR ')
                        FROM pg_partition_tree(subject) WHERE isleaf);
    needs_rows boolean;
    c          record;
    names      text[];
    casts      text[];
    unfilled   text[] := '{}';
    insert_    text;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s) AND NOT EXISTS (SELECT FROM %s)', rows_, subject) INTO needs_rows;
    IF NOT needs_rows THEN
        RETURN;
    END IF;
    FOR c IN SELECT n.attname, format('old.%I::%s', n.attname, format_type(n.atttypid, n.atttypmod)) AS value,
                    (n.atttypid, n.atttypmod) = (o.atttypid, o.atttypmod) AS is_same, o.attname IS NULL AS is_new
             FROM pg_attribute n LEFT JOIN pg_attribute o ON (o.attrelid, o.attname) = (replaced, n.attname)
             WHERE n.attrelid = subject AND n.attnum > 0 AND NOT n.attisdropped AND n.attgenerated = ''
    LOOP
        BEGIN
            IF c.is_new THEN
                RAISE undefined_column;  -- Otherwise PostgreSQL would read old.count as count(old).
            END IF;
            PERFORM millrace.run_ddl(format('SELECT count(%s) FROM %s old', c.value, rows_), path)
            WHERE c.is_same IS NOT TRUE;
            names := names || quote_ident(c.attname);
            casts := casts || format('%s AS %I', c.value, c.attname);
        EXCEPTION WHEN undefined_column OR cannot_coerce OR data_exception OR integrity_constraint_violation THEN
            unfilled := unfilled || c.attname::text;
        END;
    END LOOP;
    IF names IS NULL THEN
        RAISE data_exception USING MESSAGE = format('table %s has no column of the table that it replaces', subject);
    END IF;
    insert_ := format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT * FROM (SELECT %s FROM %s old) converted',
                      subject, array_to_string(names, ', '), array_to_string(casts, ', '), rows_);
    BEGIN
        PERFORM millrace.run_ddl(insert_, path);
    EXCEPTION WHEN check_violation THEN
        IF bounds IS NULL THEN
            RAISE;
        END IF;
        -- Leave out the rows that fit no partition. The source's table cannot have them either.
        PERFORM millrace.run_ddl(insert_ || ' WHERE ' || bounds, path);
    END;
    PERFORM set_config('millrace.ddl_remaining', jsonb_build_object('unfilled', unfilled)::text, true);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR undefined_column THEN
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT =
        'The rows of the old table do not fit the one that is swapped in. Change or delete them on the target,'
        ' and retry. Or skip this statement, and readers see an empty table until its copy has ended.';
END $$;

-- Adds the columns of a generated CREATE TABLE that an existing table lacks. A table to which a rule gives a
-- fixed name is not swapped on the target, and only needs the new columns.
CREATE OR REPLACE FUNCTION millrace.add_defined_columns(definition text, settings jsonb, names jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subject  regclass := format('%I.%I', settings ->> 'schema', settings ->> 'table');
    columns_ text := substring(definition FROM '^CREATE TABLE IF NOT EXISTS (?:"[^"]*"|[^" ])+ (\(.*)$');
    missing  text[] := ARRAY(SELECT jsonb_array_elements_text(names)
                             EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = subject);
    adding   text;
BEGIN
    IF missing = '{}' OR columns_ IS NULL THEN
        RETURN;
    ELSIF millrace.is_restricted_login(current_user) THEN
        IF millrace.add_approved_columns(definition, settings, names) THEN
            RETURN;
        END IF;
    END IF;
    PERFORM millrace.run_ddl('CREATE TEMP TABLE millrace_defined ' || columns_, settings);
    SET LOCAL search_path = pg_catalog, pg_temp;  -- The statement may have set the session's.
    SELECT string_agg(format('ADD %I %s', attname, format_type(atttypid, atttypmod))
                          || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''), ', ' ORDER BY attnum)
    INTO adding FROM pg_attribute
    WHERE attrelid = to_regclass('pg_temp.millrace_defined') AND attname = ANY (missing) AND attgenerated = '';
    DROP TABLE pg_temp.millrace_defined;
    PERFORM millrace.run_ddl(format('ALTER TABLE %s %s', subject, adding), settings) WHERE adding IS NOT NULL;
END $$;

-- Runs one statement of a swapped-in table's definition, as the apply user. Setting millrace.swap_created lists
-- the tables that such statements have created in this transaction.
CREATE OR REPLACE FUNCTION millrace.run_swap_definition(lcr jsonb, subject regclass, plan jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    created  oid[] := coalesce(nullif(current_setting('millrace.swap_created', true), ''), '{}');
    replaced text := substring(lcr ->> 'sql' FROM '^INSERT INTO (?:"[^"]*"|[^" ])+ TABLE (.*)$');
    hint_    text;
BEGIN
    IF replaced IS NOT NULL THEN
        PERFORM millrace.copy_replaced_rows(subject, to_regclass(replaced)) WHERE to_regclass(replaced) IS NOT NULL;
    ELSIF subject IS NOT NULL AND lcr ->> 'command' = 'CREATE TABLE' THEN
        PERFORM millrace.add_defined_columns(lcr ->> 'sql', lcr -> 'settings', lcr -> 'columns');
    ELSIF subject IS NOT NULL OR NOT starts_with(lcr ->> 'sql', 'CREATE TEMP TABLE') THEN
        PERFORM millrace.run_ddl_plan(lcr, subject, plan);
    END IF;
    PERFORM set_config('millrace.swap_created',
                       (created || format('%I.%I', lcr ->> 'schema', lcr ->> 'table')::regclass::oid)::text, true)
    WHERE subject IS NULL AND lcr ->> 'command' = 'CREATE TABLE';
EXCEPTION WHEN duplicate_object THEN
    NULL;  -- The table already has a constraint, a trigger or a policy of that name.
WHEN duplicate_table OR invalid_table_definition OR object_not_in_prerequisite_state THEN
    -- These errors are expected for a table that existed before, which already has its keys and identities, and
    -- for a sequence, which cannot be OWNED BY another role's table.
    IF subject = ANY (created) AND lcr ->> 'command' <> 'ALTER SEQUENCE' THEN
        RAISE;
    END IF;
WHEN insufficient_privilege THEN
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT =
        'The statement is part of a table that is swapped in, which also needs TEMPORARY on the database.'
        ' Grant what is missing, and retry.';
WHEN undefined_table OR undefined_column OR undefined_object OR undefined_function OR invalid_schema_name THEN
    GET STACKED DIAGNOSTICS hint_ = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = CASE WHEN replaced IS NULL THEN
        'The statement is part of a table that is swapped in. Create what it refers to on the target,'
        ' or skip it, and retry.' ELSE hint_ END;
END $$;

-- Marks a swapped-in table as copied. It has the rows of the table that it replaced, so even its initial load
-- must be merged. The `unfilled` columns are recorded as added.
CREATE OR REPLACE FUNCTION millrace.await_swapped_copy(apply_name text, subject regclass, unfilled jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaves oid[] := ARRAY(
        SELECT oid FROM pg_class
        WHERE relkind = 'r' AND (oid = subject OR oid IN (SELECT relid FROM pg_partition_tree(subject))));
BEGIN
    INSERT INTO millrace.apply_table (apply, schema_name, table_name, state, stage)
    SELECT apply_name, n.nspname, c.relname, 'copied', '' FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = ANY (leaves)
    ON CONFLICT DO NOTHING;
    UPDATE millrace.awaited_copy
    SET added = added || ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = relid AND unfilled ? attname)
    WHERE apply = apply_name AND relid = ANY (leaves);
END $$;

REVOKE ALL ON FUNCTION millrace.await_swapped_copy FROM PUBLIC;
