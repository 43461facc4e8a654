-- What the source chose by itself while it ran a statement, and the target might choose otherwise.
-- capture/ddl/ddl_pin.h writes those results into the statement.

-- The table's new constraints, oldest first, if PostgreSQL had to number a name to make it unique.
-- The name that was taken may be free on the target.
CREATE OR REPLACE FUNCTION millrace.numbered_constraints(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'name', conname, 'type', contype,
                'columns', ARRAY(SELECT attname FROM pg_attribute
                                 WHERE attrelid = table_oid AND attnum = ANY (conkey))) ORDER BY oid)
            FROM pg_constraint
            WHERE conrelid = table_oid AND contype IN ('p', 'u', 'x', 'f', 'c') AND conislocal
              AND conparentid = 0 AND millrace.is_own_write(xmin)
            HAVING bool_or(conname ~ '_(pkey|key|excl|fkey|check)\d+$'));
END $$;

-- The same for the sequence of a serial or an identity column. A serial cannot name its sequence,
-- so a second statement finds the target's through the column, and renames it.
CREATE OR REPLACE FUNCTION millrace.record_numbered_sequences(table_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.emit_ddl_event('ALTER SEQUENCE', millrace.table_facts(table_oid) || jsonb_build_object(
        'settings', millrace.definition_settings(),
        'sql', 'DO ' || quote_literal(format(
            'DECLARE s text := (SELECT pg_get_serial_sequence(%1$L, attname) FROM pg_attribute'
            ' WHERE attrelid = to_regclass(%1$L) AND attname = %2$L); BEGIN'
            ' IF s IS NOT NULL AND to_regclass(%3$L) IS NULL THEN'
            ' EXECUTE concat(''ALTER SEQUENCE '', s, '' RENAME TO '', %4$L); END IF; END',
            table_oid::regclass, a.attname, s.oid::regclass, quote_ident(s.relname)))))
    -- OFFSET 0 keeps each join an index lookup.
    FROM pg_depend d,
         LATERAL (SELECT oid, relname FROM pg_class
                  WHERE oid = d.objid AND relkind = 'S' AND relname ~ '_seq\d+$' OFFSET 0) s,
         LATERAL (SELECT attname FROM pg_attribute
                  WHERE (attrelid, attnum) = (d.refobjid, d.refobjsubid) AND millrace.is_own_write(d.xmin)
                  OFFSET 0) a
    WHERE (d.refclassid, d.refobjid, d.classid) = ('pg_class'::regclass, table_oid, 'pg_class'::regclass)
      AND d.refobjsubid > 0 AND d.deptype IN ('a', 'i');
END $$;

-- The same for NOT NULL constraints, which a serial or a primary key adds without a clause.
CREATE OR REPLACE FUNCTION millrace.record_numbered_not_nulls(table_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.emit_ddl_event('ALTER TABLE', millrace.table_facts(table_oid) || jsonb_build_object(
        'settings', millrace.definition_settings(), 'sql', millrace.name_not_null_sql(k)))
    FROM pg_constraint k
    WHERE conrelid = table_oid AND contype = 'n' AND coninhcount = 0 AND conname ~ '_not_null\d+$'
      AND millrace.is_own_write(xmin);
END $$;

-- Maps each new column whose existing rows hold its default to that default's expression. It omits
-- money, whose text depends on the locale.
CREATE OR REPLACE FUNCTION millrace.new_defaults(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET DateStyle = 'ISO, MDY'
SET IntervalStyle = postgres
SET extra_float_digits = 3 AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(attname, pg_get_expr(adbin, adrelid))
            FROM pg_attribute a JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = table_oid AND attgenerated = '' AND millrace.is_own_write(d.xmin)
              AND pg_get_expr(adbin, adrelid) !~ '::money'
              AND NOT EXISTS (SELECT FROM millrace.type_parts(atttypid) WHERE typid = 'money'::regtype));
END $$;

-- The facts for ddl_pin_results(). `class` and `object` are those of the statement's object.
CREATE OR REPLACE FUNCTION millrace.result_facts(tag text, class oid, object oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN jsonb_build_object('session_user', SESSION_USER) || CASE
        WHEN tag = 'CREATE INDEX'
            THEN jsonb_build_object('index', (SELECT relname FROM pg_class WHERE oid = object))
        WHEN tag = 'ALTER EXTENSION'
            THEN jsonb_build_object('version', (SELECT extversion FROM pg_extension WHERE oid = object))
        WHEN tag IN ('CREATE TABLE', 'ALTER TABLE') AND class = 'pg_class'::regclass
            THEN jsonb_build_object(
                'constraints', millrace.numbered_constraints(object),
                'temporary_columns', millrace.temporary_columns(object),
                'defaults', CASE tag WHEN 'ALTER TABLE' THEN millrace.new_defaults(object) END)
        ELSE '{}' END;
END $$;

REVOKE ALL ON FUNCTION
    millrace.numbered_constraints,
    millrace.record_numbered_sequences,
    millrace.record_numbered_not_nulls,
    millrace.new_defaults,
    millrace.result_facts
FROM PUBLIC;
