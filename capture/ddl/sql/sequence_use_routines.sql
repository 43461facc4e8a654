-- A sequence that a column draws from follows that column's table through the rules, as a type does
-- (type_routines.sql). Table millrace.type_use lists these uses too, with the sequence as `typid`.
-- A table's own sequences need no entry, since their DDL and values are already that table's.

-- The columns whose default, or whose domain's, draws from a sequence that their table does not
-- own. A partition's parent stands for it.
CREATE OR REPLACE VIEW millrace.sequence_use AS
SELECT d.refobjid AS seqrelid, a.attrelid AS relid, a.attnum, a.attname
FROM (SELECT d.refobjid, f.adrelid AS relid, f.adnum AS attnum
      FROM pg_attrdef f
      JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_attrdef'::regclass, f.oid, 'pg_class'::regclass)
      UNION ALL
      SELECT d.refobjid, u.objid, u.objsubid
      FROM pg_depend d
      JOIN pg_depend u ON (u.refclassid, u.refobjid, u.classid) = ('pg_type'::regclass, d.objid, 'pg_class'::regclass)
      WHERE d.classid = 'pg_type'::regclass AND d.refclassid = 'pg_class'::regclass) d
JOIN pg_sequence s ON s.seqrelid = d.refobjid
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.relid, d.attnum)
JOIN pg_class c ON c.oid = a.attrelid
WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND NOT c.relispartition
  AND NOT EXISTS (SELECT FROM pg_depend o
                  WHERE (o.classid, o.objid, o.refclassid, o.refobjid)
                      = ('pg_class'::regclass, s.seqrelid, 'pg_class'::regclass, c.oid));
GRANT SELECT ON millrace.sequence_use TO PUBLIC;

CREATE OR REPLACE FUNCTION millrace.is_shared_sequence(sequence_oid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM millrace.sequence_use WHERE seqrelid = sequence_oid);
END $$;

CREATE OR REPLACE FUNCTION millrace.user_outline(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN millrace.table_def_with_former_parents(table_oid) - 'columns' - 'key' || jsonb_build_object(
        'partitioned', EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = table_oid));
END $$;

-- The tables that draw from a sequence now, in the form of type_users(). With `table_oid`, only
-- that one.
CREATE OR REPLACE FUNCTION millrace.sequence_users(sequence_oid oid, table_oid oid DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'relid', relid::bigint, 'columns', names, 'attnums', attnums,
                'outline', millrace.user_outline(relid)) ORDER BY relid)
            FROM (SELECT relid, array_agg(attname ORDER BY attnum) AS names,
                         array_agg(attnum ORDER BY attnum) AS attnums
                  FROM millrace.sequence_use
                  WHERE seqrelid = sequence_oid AND relid = coalesce(table_oid, relid)
                  GROUP BY relid) users);
END $$;

-- The table that owns a sequence, in the same form, or [].
CREATE OR REPLACE FUNCTION millrace.sequence_owner(sequence_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object(
                'relid', attrelid::bigint, 'columns', ARRAY[attname], 'attnums', ARRAY[attnum],
                'outline', millrace.user_outline(attrelid))), '[]')
            FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE (classid, objid, refclassid) = ('pg_class'::regclass, sequence_oid, 'pg_class'::regclass)
              AND deptype IN ('a', 'i'));
END $$;

-- Records the sequences that a table draws from, and returns those that are new to a column.
CREATE OR REPLACE FUNCTION millrace.record_sequence_uses(table_oid oid) RETURNS SETOF oid
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH inserted AS (
        INSERT INTO millrace.type_use
        SELECT seqrelid, relid, attnum, attname,
               millrace.table_def_with_former_parents(relid) - 'columns' - 'key'
        FROM millrace.sequence_use WHERE relid = table_oid
        ON CONFLICT DO NOTHING RETURNING typid)
    SELECT DISTINCT typid FROM inserted;
END $$;

-- Writes the definition of each sequence that a table has just begun to draw from. Capture sends it
-- if the rules left the sequence's own CREATE out.
CREATE OR REPLACE FUNCTION millrace.record_new_sequences(table_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence_oid oid;
BEGIN
    FOR sequence_oid IN SELECT millrace.record_sequence_uses(table_oid) LOOP
        PERFORM millrace.emit_ddl_event('CREATE SEQUENCE', millrace.table_facts(oid) || jsonb_build_object(
            'users', millrace.sequence_users(oid, table_oid),
            'definition', millrace.sequence_definition(oid, table_oid),
            'if_left_out', millrace.table_def_with_former_parents(millrace.table_of(tableoid, oid))))
        FROM pg_class WHERE oid = sequence_oid AND relpersistence <> 't' AND NOT millrace.is_built_in(oid);
    END LOOP;
END $$;

-- The same before ALTER SEQUENCE ... OWNED BY, which passes as DDL on the column's table.
CREATE OR REPLACE FUNCTION millrace.record_owned_sequence(sequence_oid oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.emit_ddl_event('CREATE SEQUENCE', millrace.table_facts(objid) || jsonb_build_object(
        'users', millrace.sequence_owner(objid),
        'definition', millrace.sequence_definition(objid, refobjid),
        'if_left_out', millrace.table_def(objid)))
    FROM pg_depend
    WHERE (classid, objid, refclassid, deptype) = ('pg_class'::regclass, sequence_oid, 'pg_class'::regclass, 'a')
      AND millrace.is_own_write(xmin);
END $$;

REVOKE ALL ON FUNCTION
    millrace.is_shared_sequence,
    millrace.user_outline,
    millrace.sequence_users,
    millrace.sequence_owner,
    millrace.record_sequence_uses,
    millrace.record_new_sequences,
    millrace.record_owned_sequence
FROM PUBLIC;
