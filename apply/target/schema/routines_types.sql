-- Under rules that list tables no CREATE TYPE passes, since a new type belongs to no table yet. So a
-- statement brings the definitions of the types that it starts to use, and those that are missing are
-- created here. Returns false if the statement itself has nothing to do on this target.
CREATE OR REPLACE FUNCTION millrace.prepare_types(lcr jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path     text := coalesce(lcr #>> '{settings,search_path}', 'public');
    extended text := substring(lcr ->> 'sql' FROM '(?i)^alter\s+type\s+((?:"[^"]*"|[\w$.])+)\s+add\s+value\M');
    needed   record;
    found_   regtype;
BEGIN
    FOR needed IN
        SELECT name, definition, (parse_ident(name))[1] AS schema_name
        FROM ROWS FROM (jsonb_array_elements_text(lcr -> 'types'), jsonb_array_elements_text(lcr -> 'definitions')) t(name, definition)
    LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
                              WHERE n.nspname = needed.schema_name::name AND t.typname = (parse_ident(needed.name))[2]::name);
        PERFORM millrace.run_ddl(format('CREATE SCHEMA %I', needed.schema_name), '{}')
        WHERE to_regnamespace(quote_ident(needed.schema_name)) IS NULL;
        PERFORM millrace.run_ddl(needed.definition, '{"standard_conforming_strings": "on", "DateStyle": "ISO, MDY", "IntervalStyle": "postgres"}');
    END LOOP;
    IF NOT lcr ? 'used_by' THEN
        RETURN true;
    END IF;
    PERFORM millrace.run_ddl(format('CREATE SCHEMA %I', lcr ->> 'schema'), '{}')
    WHERE lcr ->> 'sql' ~* '\mset\s+schema\M' AND to_regnamespace(quote_ident(lcr ->> 'schema')) IS NULL;

    -- A target that keeps the labels as text takes a new one as it is.
    PERFORM set_config('search_path', path, true);
    found_ := pg_catalog.to_regtype(extended);
    SET LOCAL search_path = pg_catalog, pg_temp;
    RETURN extended IS NULL OR found_ IS NOT NULL;
END $$;
