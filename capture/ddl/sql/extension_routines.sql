-- Extensions, and the rows of their configuration tables.
--
-- An extension's script runs on the target too, so neither its statements nor the rows that it
-- writes are replicated. Its configuration tables are therefore out of the publication while it
-- runs, and in it by the end of the statement. No other transaction sees them unpublished, and the
-- rows that are added later precede the rows of any table that needs them.

-- Writes a CREATE EXTENSION with the version and the schema that the source chose. The extensions
-- that CASCADE has created get theirs first.
CREATE OR REPLACE FUNCTION millrace.record_new_extension(extension_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    created record;
BEGIN
    FOR created IN
        WITH RECURSIVE required(oid, depth) AS (
            SELECT extension_oid, 0
            UNION
            SELECT e.oid, depth + 1
            FROM required r
            JOIN pg_depend d ON (d.classid, d.objid) = ('pg_extension'::regclass, r.oid)
            JOIN pg_extension e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
            WHERE millrace.is_own_write(e.xmin))
        SELECT e.extname, e.extversion, n.nspname,
               -- Such a schema need not exist yet, unless the statement names it.
               EXISTS (SELECT FROM pg_available_extension_versions v
                       WHERE (v.name, v.version) = (e.extname, e.extversion)
                         AND v.schema IS NOT NULL) AS has_fixed_schema
        FROM (SELECT oid, max(depth) AS depth FROM required GROUP BY oid) r
        JOIN pg_extension e USING (oid) JOIN pg_namespace n ON n.oid = e.extnamespace
        WHERE n.oid <> pg_my_temp_schema()
        ORDER BY depth DESC, e.oid
    LOOP
        PERFORM millrace.emit_ddl_event('CREATE EXTENSION', jsonb_build_object(
            'schema', created.nspname,
            'sql', concat('CREATE EXTENSION IF NOT EXISTS ', quote_ident(created.extname),
                          CASE WHEN NOT created.has_fixed_schema
                               THEN ' SCHEMA ' || quote_ident(created.nspname) END,
                          ' VERSION ', quote_literal(created.extversion), ' CASCADE')));
    END LOOP;
END $$;

-- Before ALTER EXTENSION, takes the configuration tables of each extension that the text may update
-- out of our publications. republish_tables() puts them back.
CREATE OR REPLACE FUNCTION millrace.unpublish_configuration(context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sql_text text := millrace.surrounding_text(context);
BEGIN
    IF sql_text ~* '\mupdate\M' THEN
        PERFORM millrace.unpublish_tables(context, ARRAY(
            SELECT unnest(extconfig) FROM pg_extension
            WHERE (strpos(lower(sql_text), lower(extname)) > 0 OR sql_text ~* '\mU&"')
              AND pg_has_role(millrace.caller(), extowner, 'USAGE')));
    END IF;
END $$;

-- After CREATE or ALTER EXTENSION, publishes the configuration tables that this transaction has
-- created. They need no copy.
CREATE OR REPLACE FUNCTION millrace.publish_new_configuration() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT millrace.is_in_extension() THEN
        PERFORM millrace.publish_new_table(p.name, c.oid)
        FROM pg_extension e
        JOIN pg_class c ON c.oid = ANY (e.extconfig)
        JOIN pg_type t ON t.oid = c.reltype AND millrace.is_own_write(t.xmin)
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (c.tableoid, c.oid, 'e')
            AND millrace.is_own_write(d.xmin)
        JOIN millrace.capture p ON p.method = 'wal' AND p.slot_ready AND p.ddl;
    END IF;
END $$;

REVOKE ALL ON FUNCTION
    millrace.record_new_extension,
    millrace.unpublish_configuration,
    millrace.publish_new_configuration
FROM PUBLIC;
