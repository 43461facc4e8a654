-- A replica's session skips the recheck of a DEFERRABLE key, and would let a duplicate in.
CREATE OR REPLACE FUNCTION millrace.find_duplicate()
RETURNS TABLE (relid oid, seq bigint, constraint_name text, message text, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
BEGIN
    FOR k IN
        SELECT u.conrelid, u.conname, string_agg(a.attname, ', ' ORDER BY c.n) AS names,
               string_agg(format('n.new_row ->> %L', a.attname), ', ' ORDER BY c.n) AS fields,
               string_agg(format('t.%I OPERATOR(%s.%s) (n.new_row ->> %L)::%s', a.attname, o.oprnamespace::regnamespace,
                                 o.oprname, a.attname, format_type(a.atttypid, -1)), ' AND ') AS finds
        FROM pg_constraint u
        JOIN pg_index i ON i.indexrelid = u.conindid
        CROSS JOIN LATERAL unnest(u.conkey, i.indclass::oid[]) WITH ORDINALITY c(attnum, opclass, n)
        JOIN pg_attribute a ON a.attrelid = u.conrelid AND a.attnum = c.attnum
        JOIN pg_opclass l ON l.oid = c.opclass
        JOIN pg_amop p ON (p.amopfamily, p.amoplefttype, p.amoprighttype, p.amopstrategy)
                        = (l.opcfamily, l.opcintype, l.opcintype, 3)
        JOIN pg_operator o ON o.oid = p.amopopr
        WHERE u.contype IN ('p', 'u') AND u.condeferrable
          AND u.conrelid = ANY (ARRAY(SELECT DISTINCT n.relid FROM millrace.row_note n WHERE n.xid = pg_current_xact_id()))
        GROUP BY u.conrelid, u.conname
    LOOP
        RETURN QUERY EXECUTE format(
            'SELECT $1, n.seq, $2, $3, format(%L, $4, concat_ws(%L, %s)) FROM millrace.row_note n'
            ' WHERE n.xid = pg_current_xact_id() AND n.relid = $1 AND EXISTS (SELECT FROM %s t WHERE %s OFFSET 1)'
            ' ORDER BY n.seq DESC LIMIT 1',
            'Key (%s)=(%s) already exists.', ', ', k.fields, millrace.rows_of(k.conrelid), k.finds)
        USING k.conrelid, k.conname::text, format('duplicate key value violates unique constraint "%s"', k.conname), k.names;
        EXIT WHEN FOUND;
    END LOOP;
END $$;

-- Ends a source transaction. Returns the first violation, if there is one.
CREATE OR REPLACE FUNCTION millrace.check_notes(foreign_keys boolean, user_path text)
RETURNS TABLE (code text, schema_name name, table_name name, seq bigint, constraint_name text, message text, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault record;
BEGIN
    SELECT '23505' AS code, * INTO fault FROM millrace.find_duplicate();
    IF NOT FOUND AND foreign_keys THEN
        SELECT '23503' AS code, * INTO fault FROM millrace.find_orphan(user_path);
    END IF;
    IF FOUND THEN
        RETURN QUERY
        SELECT fault.code, n.nspname, c.relname, fault.seq, fault.constraint_name, fault.message, fault.detail
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = fault.relid;
    END IF;
    DELETE FROM millrace.row_note n WHERE n.xid = pg_current_xact_id();
END $$;

REVOKE ALL ON FUNCTION millrace.find_duplicate, millrace.check_notes FROM PUBLIC;
