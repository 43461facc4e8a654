-- Changes whenever anything does that apply's statements or dependencies are built from. Foreign
-- keys show as triggers, on both of their tables.
CREATE OR REPLACE FUNCTION millrace.table_version(schema_ text, table_ text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((
        SELECT hashtextextended(concat(c.oid, c.relispartition,
            ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated)
                  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
            ARRAY(SELECT (indexrelid, indisvalid) FROM pg_index
                  WHERE indrelid = c.oid AND (indisunique OR indisexclusion) ORDER BY indexrelid),
            ARRAY(SELECT (oid, tgenabled) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY tgname),
            ARRAY(SELECT (oid, ev_enabled) FROM pg_rewrite WHERE ev_class = c.oid ORDER BY rulename)), 0)::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = schema_ AND c.relname = table_), '');
END $$;

CREATE OR REPLACE FUNCTION millrace.check_versions(schemas text[], tables text[], versions text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR i IN 1..cardinality(tables) LOOP
        IF millrace.table_version(schemas[i], tables[i]) <> versions[i] THEN
            RAISE 'the definition of target table %.% has changed', quote_ident(schemas[i]), quote_ident(tables[i])
                USING ERRCODE = 'MRAGN';
        END IF;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION millrace.table_version, millrace.check_versions FROM PUBLIC;
