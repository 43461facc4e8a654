-- Moves a sequence, or the one that a table's column owns, so that its next value is past `value`.
-- It keeps to the sequence's own steps, and never goes back. No row is at stake, so nothing is parked.
CREATE OR REPLACE FUNCTION millrace.advance_sequence(schema_ text, table_ text, column_ text, value numeric) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label   text := concat_ws('.', quote_ident(schema_), quote_ident(table_), quote_ident(nullif(column_, '')));
    s       pg_sequence;
    reached numeric;
BEGIN
    IF column_ = '' THEN
        SELECT * INTO STRICT s FROM pg_sequence WHERE seqrelid = label::regclass;
    ELSE
        -- A column may own several. This chooses as capture's column_sequence() does.
        SELECT q.* INTO STRICT s FROM pg_attribute a
        JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum) AND d.deptype IN ('a', 'i')
        JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid) JOIN pg_sequence q ON q.seqrelid = c.oid
        WHERE a.attrelid = format('%I.%I', schema_, table_)::regclass AND a.attname = column_
        ORDER BY d.deptype = 'i' DESC,
                 EXISTS (SELECT FROM pg_attrdef f JOIN pg_depend u ON (u.classid, u.objid) = (f.tableoid, f.oid)
                         WHERE (f.adrelid, f.adnum, u.refclassid, u.refobjid) = (a.attrelid, a.attnum, c.tableoid, c.oid)) DESC,
                 c.relname
        LIMIT 1;
    END IF;
    EXECUTE format('SELECT last_value::numeric - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', s.seqrelid::regclass)
    INTO reached USING s.seqincrement;
    PERFORM setval(s.seqrelid, (reached + steps * s.seqincrement)::bigint)
    FROM div(value - reached, s.seqincrement) steps WHERE steps > 0;
EXCEPTION WHEN no_data_found OR syntax_error_or_access_rule_violation OR invalid_schema_name OR data_exception THEN
    IF strpos(coalesce(current_setting('millrace.warned', true), ''), ' ' || label || ' ') = 0 THEN
        RAISE WARNING 'the sequence of % is not kept up: %', label, CASE SQLSTATE WHEN 'P0002' THEN 'there is none' ELSE SQLERRM END;
        PERFORM set_config('millrace.warned', concat(current_setting('millrace.warned', true), ' ', label, ' '), false);
    END IF;
END $$;

REVOKE ALL ON FUNCTION millrace.advance_sequence FROM PUBLIC;
