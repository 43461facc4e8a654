-- Runs the statement alone under the source's settings.
CREATE OR REPLACE FUNCTION millrace.run_ddl(statement text, settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' SET enable_seqscan = on SET check_function_bodies = off AS $$
DECLARE
    names  text[] := ARRAY(SELECT unnest('{TimeZone, DateStyle, IntervalStyle, extra_float_digits, bytea_output, standard_conforming_strings,
                                           array_nulls, xmloption, transform_null_equals, default_tablespace, default_table_access_method}'::text[])
                           INTERSECT SELECT jsonb_object_keys(settings));
    before text[] := ARRAY(SELECT current_setting(name) FROM unnest(names) name);
    path   text := coalesce(settings ->> 'search_path', 'public');
BEGIN
    PERFORM set_config(name, settings ->> name, true) FROM unnest(names) name;
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
    SET LOCAL search_path = pg_catalog, pg_temp;
    PERFORM set_config(name, value, true) FROM unnest(names, before) s(name, value);
EXCEPTION WHEN undefined_file OR object_in_use THEN
    -- Apply would wait for these to pass, and they will not.
    RAISE USING ERRCODE = 'MR006', MESSAGE = SQLERRM;
END $$;

-- The tables that await a copy have stale rows, which a statement may trip over. If they are only
-- referred to, the foreign key is validated after the copy. If it is about them, they are given up.
CREATE OR REPLACE FUNCTION millrace.run_ddl_over_stale(lcr jsonb, subject regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text := lcr ->> 'sql';
    settings  jsonb := coalesce(lcr -> 'settings', '{}');
    own       regclass[] := ARRAY(
        WITH RECURSIVE down(relid) AS (SELECT subject::oid UNION SELECT inhrelid FROM down JOIN pg_inherits ON inhparent = relid)
        SELECT relid FROM down INTERSECT SELECT to_regclass(format('%I.%I', t ->> 'schema', t ->> 'table')) FROM jsonb_array_elements(lcr -> 'tables') t);
    -- A handler may have changed the statement since begin_ddl().
    lenient   text := nullif(nullif(current_setting('millrace.lenient', true), '')::jsonb ->> statement, '');
    known     oid[] := ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = subject);
    name_     text;
    stale     regclass;
BEGIN
    PERFORM millrace.run_ddl(statement, settings);
EXCEPTION WHEN integrity_constraint_violation OR data_exception THEN
    GET STACKED DIAGNOSTICS name_ = CONSTRAINT_NAME;
    IF SQLSTATE = '23503' AND statement ~* '^[^,]*\mvalidate\s+constraint\M[^,]*$' THEN
        PERFORM set_config('millrace.unvalidated', oid::text, true) FROM pg_constraint WHERE conrelid = subject AND conname = name_;
    ELSIF SQLSTATE = '23503' AND lenient IS NOT NULL AND (SELECT relkind = 'r' FROM pg_class WHERE oid = subject) THEN
        PERFORM millrace.run_ddl(lenient, settings);
        PERFORM set_config('millrace.unvalidated', string_agg(oid::text, ','), true) FROM pg_constraint
        WHERE conrelid = subject AND contype = 'f' AND NOT convalidated AND oid <> ALL (known);
    ELSIF own = '{}' THEN
        RAISE;
    ELSE
        FOREACH stale IN ARRAY own LOOP
            RAISE WARNING 'table % is empty until its new copy arrives, as its old rows do not suit a statement', stale;
            PERFORM millrace.run_ddl('DELETE FROM ONLY ' || stale, settings);
        END LOOP;
        PERFORM millrace.run_ddl(statement, settings);
    END IF;
END $$;

-- For apply, and for a DDL handler. It has the rights of its caller.
CREATE OR REPLACE FUNCTION millrace.execute_ddl(lcr jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' AS $$
DECLARE
    label   text := quote_ident(lcr ->> 'schema') || '.' || quote_ident(lcr ->> 'table');
    subject regclass := to_regclass(label);
    known   integer := (SELECT relnatts FROM pg_class WHERE oid = subject);
    fills   text;
BEGIN
    IF lcr ? 'problem' THEN
        RAISE '% cannot be replayed: %', lcr ->> 'command', lcr ->> 'problem' USING ERRCODE = 'MR005';
    ELSIF NOT millrace.prepare_types(lcr) THEN
        RETURN;
    ELSIF lcr ? 'tables' THEN
        PERFORM millrace.run_ddl_over_stale(lcr, subject);
    ELSE
        PERFORM millrace.run_ddl(lcr ->> 'sql', coalesce(lcr -> 'settings', '{}'));
    END IF;

    -- LIKE, or a rule that adds a column, can leave a new table without one that its rows will have.
    SELECT string_agg(quote_ident(name), ', ') INTO fills FROM jsonb_array_elements_text(lcr -> 'columns') name
    WHERE lcr ->> 'command' IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(label) AND attname = name);
    IF fills IS NOT NULL THEN
        RAISE 'the statement leaves table % without column %', label, fills USING ERRCODE = 'MR005';
    END IF;

    -- A default such as now() has given the rows that were there another value than on the source.
    SELECT string_agg(format('%I = %L', a.attname, lcr -> 'new' ->> a.attname), ', ') INTO fills FROM pg_attribute a
    WHERE a.attrelid = subject AND a.attnum > known AND lcr -> 'new' ? a.attname AND EXISTS (
        SELECT FROM pg_attribute l JOIN pg_class c ON c.oid = l.attrelid AND c.relkind = 'r'
        WHERE l.attrelid = ANY (subject || ARRAY(SELECT relid FROM pg_partition_tree(subject))) AND l.attname = a.attname
          AND array_to_string(l.attmissingval, '') IS DISTINCT FROM lcr -> 'new' ->> a.attname);
    PERFORM millrace.run_ddl(format('UPDATE %s SET %s', subject, fills), jsonb_build_object('search_path', lcr #>> '{settings,search_path}'))
    WHERE fills IS NOT NULL;
END $$;

-- What is known of a table's copy is kept under its name, and must follow a rename or a drop.
-- `lenient` is the statement with its foreign keys NOT VALID, for run_ddl_over_stale(), or empty.
CREATE OR REPLACE FUNCTION millrace.begin_ddl(apply_name text, command text, statement text, lenient text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT set_config('millrace.unvalidated', '', true),
           set_config('millrace.lenient', jsonb_build_object(statement, lenient)::text, true),
           set_config('millrace.named', coalesce(jsonb_agg(jsonb_build_array(c.oid, n.nspname, c.relname)), '[]')::text, true)
    FROM millrace.apply_table t JOIN pg_namespace n ON n.nspname = t.schema_name
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.table_name
    WHERE t.apply = apply_name AND command ~ '^(ALTER|DROP) (TABLE|SCHEMA|INDEX|TYPE)'
$$;

CREATE OR REPLACE FUNCTION millrace.end_ddl(apply_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moved record;
    was   millrace.apply_table;
BEGIN
    INSERT INTO millrace.unvalidated SELECT apply_name, o::oid FROM unnest(string_to_array(current_setting('millrace.unvalidated'), ',')) o
    ON CONFLICT DO NOTHING;
    FOR moved IN
        SELECT t ->> 1 AS old_schema, t ->> 2 AS old_table, n.nspname, c.relname
        FROM jsonb_array_elements(current_setting('millrace.named')::jsonb) t
        LEFT JOIN pg_class c ON c.oid = (t ->> 0)::oid LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE (n.nspname::text, c.relname::text) IS DISTINCT FROM (t ->> 1, t ->> 2)
    LOOP
        DELETE FROM millrace.apply_table WHERE (apply, schema_name, table_name) = (apply_name, moved.old_schema, moved.old_table)
        RETURNING * INTO was;
        -- DDL comes only between copies, so this one was cut short.
        IF was.state = 'staging' THEN
            EXECUTE format('DROP TABLE IF EXISTS millrace.%I', was.stage);
        END IF;
        INSERT INTO millrace.apply_table
        SELECT apply_name, moved.nspname, moved.relname, replace(was.state, 'staging', 'copied'), was.stage WHERE moved.relname IS NOT NULL
        ON CONFLICT (apply, schema_name, table_name) DO UPDATE SET state = excluded.state;
    END LOOP;
END $$;

-- At the end of each copy. One that fails may be waiting for another table's.
CREATE OR REPLACE FUNCTION millrace.validate_pending(apply_name text, user_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
BEGIN
    FOR k IN SELECT u.constraint_oid, c.conrelid::regclass, c.conname FROM millrace.unvalidated u
             LEFT JOIN pg_constraint c ON c.oid = u.constraint_oid WHERE u.apply = apply_name
    LOOP
        BEGIN
            PERFORM millrace.run_in_path(format('ALTER TABLE %s VALIDATE CONSTRAINT %I', k.conrelid, k.conname), user_path) WHERE k.conname IS NOT NULL;
            DELETE FROM millrace.unvalidated WHERE (apply, constraint_oid) = (apply_name, k.constraint_oid);
        EXCEPTION WHEN foreign_key_violation THEN
            RAISE WARNING 'foreign key % of table % stays NOT VALID until another copy has ended', quote_ident(k.conname), k.conrelid;
        END;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION millrace.begin_ddl, millrace.end_ddl, millrace.validate_pending FROM PUBLIC;
