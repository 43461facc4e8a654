-- Creates and checks the user-defined types that replicated DDL refers to.

-- Raises an error if ALTER TYPE ... RENAME VALUE would leave rows with the old label. That happens where the
-- target stores as text a column that is an enum on the source.
CREATE OR REPLACE FUNCTION millrace.check_label_rename(lcr jsonb, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
DECLARE
    renamed text[] := regexp_match(
        lcr ->> 'sql', $r$^alter\s+type\s+((?:"[^"]*"|[\w$.])+)\s+rename\s+value\s+'((?:[^']|'')*)'$r$, 'i');
    label   text := replace(renamed[2], '''''', '''');
    type_   regtype;
    column_ record;
    has_it  boolean;
BEGIN
    PERFORM set_config('search_path', path, true);
    type_ := pg_catalog.to_regtype(renamed[1]);
    SET LOCAL search_path = pg_catalog, pg_temp;
    FOR column_ IN
        WITH RECURSIVE users(class, object) AS (
            SELECT 'pg_type'::regclass::oid, type_::oid
            UNION
            SELECT next.* FROM users u, LATERAL (
                SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (u.class, u.object)
                UNION ALL
                SELECT 'pg_type'::regclass, reltype FROM pg_class
                WHERE (tableoid, oid, relkind) = (u.class, u.object, 'c')) next
            WHERE next.classid = 'pg_type'::regclass
               OR next.classid = 'pg_class'::regclass AND u.class = 'pg_type'::regclass)
        SELECT attrelid::regclass AS relation, attname, t.typcategory
        FROM jsonb_array_elements(lcr -> 'used_by') used
        JOIN pg_attribute ON attrelid = to_regclass(format('%I.%I', used ->> 'schema', used ->> 'table')) AND attnum > 0
        JOIN pg_type t ON t.oid = atttypid AND t.typcategory IN ('S', 'A')
        WHERE type_ IS NOT NULL AND attrelid NOT IN (SELECT object FROM users WHERE class = 'pg_class'::regclass)
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE $1 = ANY (%s::text[]))', column_.relation,
                       format(CASE column_.typcategory WHEN 'A' THEN '%I' ELSE 'ARRAY[%I]' END, column_.attname))
        INTO has_it USING label;
        IF has_it THEN
            RAISE 'column % of table % keeps the label % as text, and would not follow its rename',
                quote_ident(column_.attname),
                column_.relation, quote_literal(label)
                USING ERRCODE = 'MR005', HINT = 'Give those rows the new label on the target, and retry.';
        END IF;
    END LOOP;
END $$;

-- The statements that create the types of a DDL LCR and their schemas, in order. Each is needed only if the
-- target lacks the schema, or with a `type_name`, that type.
CREATE OR REPLACE FUNCTION millrace.type_statements(lcr jsonb)
RETURNS TABLE (schema_name name, type_name name, statement text, settings jsonb)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT schema_name, s.type_name, s.statement, millrace.settings_with_author(lcr) || jsonb_build_object(
               'search_path', 'public', 'standard_conforming_strings', 'on', 'DateStyle', 'ISO, MDY',
               'IntervalStyle', 'postgres')
    FROM (SELECT (parse_ident(name))[1], (parse_ident(name))[2], definition, n
          FROM ROWS FROM (jsonb_array_elements_text(lcr -> 'types'), jsonb_array_elements_text(lcr -> 'definitions'))
               WITH ORDINALITY t(name, definition, n)
          UNION ALL
          SELECT lcr ->> 'schema', NULL, NULL, NULL WHERE lcr ? 'used_by' AND lcr ->> 'sql' ~* '\mset\s+schema\M'
         ) t(schema_name, type_name, definition, n),
         LATERAL (VALUES (NULL, 'CREATE SCHEMA ' || quote_ident(schema_name)), (type_name, definition)) s(type_name, statement)
    WHERE s.statement IS NOT NULL
    ORDER BY n, s.type_name NULLS FIRST
$$;

-- Creates the types that a statement needs and the target lacks. Returns false if the statement itself has
-- nothing to do on this target.
--
-- Rules that list tables let no CREATE TYPE through, because a new type belongs to no table yet. So the LCR of
-- a statement carries the definitions of the types that it starts to use.
CREATE OR REPLACE FUNCTION millrace.prepare_types(lcr jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path     text := coalesce(lcr #>> '{settings,search_path}', 'public');
    extended text := substring(lcr ->> 'sql' FROM '(?i)^alter\s+type\s+((?:"[^"]*"|[\w$.])+)\s+add\s+value\M');
    needed   record;
    found_   regtype;
BEGIN
    FOR needed IN SELECT * FROM millrace.type_statements(lcr) WHERE lcr ?| '{types, used_by}' LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_namespace n
                              WHERE nspname = needed.schema_name AND (needed.type_name IS NULL OR EXISTS (
                                  SELECT FROM pg_type WHERE (typnamespace, typname) = (n.oid, needed.type_name))));
        PERFORM millrace.run_ddl(needed.statement, needed.settings);
    END LOOP;
    IF NOT lcr ? 'used_by' THEN
        RETURN true;
    END IF;
    PERFORM millrace.check_label_rename(lcr, path) WHERE lcr ->> 'sql' ~* '\mrename\s+value\M';
    -- ADD VALUE is skipped if the target lacks the type: a text column accepts the new label anyway.
    PERFORM set_config('search_path', path, true);
    found_ := pg_catalog.to_regtype(extended);
    SET LOCAL search_path = pg_catalog, pg_temp;
    RETURN extended IS NULL OR found_ IS NOT NULL;
END $$;
