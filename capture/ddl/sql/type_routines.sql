-- DDL on a type passes the rules if a table that uses the type does. Table millrace.type_use lists
-- those tables. It also keeps former uses, because the target still has the type and must get its
-- DROP TYPE. A type that no table uses cannot pass, so the first statement that uses it carries its
-- definition.

-- A type and every type that it contains, each with its greatest nesting depth.
CREATE OR REPLACE FUNCTION millrace.type_parts(type_oid oid) RETURNS TABLE (typid oid, depth integer)
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE down(part, level) AS (
        SELECT type_oid, 0
        UNION
        SELECT i.inside, level + 1 FROM down, LATERAL (
            SELECT unnest(ARRAY[t.typbasetype, CASE t.typcategory WHEN 'A' THEN t.typelem END]
                          || ARRAY(SELECT atttypid FROM pg_attribute
                                   WHERE attrelid = t.typrelid AND attnum > 0)
                          || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
                          || ARRAY(SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid))
            FROM pg_type t WHERE t.oid = part) i(inside)
        WHERE i.inside <> 0)
    SELECT part, max(level) FROM down GROUP BY part;
END $$;

-- The type that an object is or belongs to, or NULL.
CREATE OR REPLACE FUNCTION millrace.type_of(class oid, object oid) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE class
        WHEN 'pg_type'::regclass THEN object
        WHEN 'pg_class'::regclass
            THEN (SELECT reltype FROM pg_class WHERE oid = object AND relkind = 'c')
        WHEN 'pg_constraint'::regclass
            THEN (SELECT nullif(contypid, 0) FROM pg_constraint WHERE oid = object)
    END;
END $$;

-- The statements that create an enum, domain, composite or range type. NULL for other types, and
-- for an extension's or a temporary one.
CREATE OR REPLACE FUNCTION millrace.type_definition(type_oid oid) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET DateStyle = 'ISO, MDY'
SET IntervalStyle = postgres
SET extra_float_digits = 3 AS $$
DECLARE
    t         pg_type := (SELECT x FROM pg_type x WHERE oid = type_oid);
    type_name text := type_oid::regtype;
BEGIN
    IF t.typnamespace = pg_my_temp_schema() OR EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_type'::regclass, type_oid, 'e')) THEN
        RETURN NULL;
    ELSIF t.typtype = 'e' THEN
        RETURN (SELECT format('CREATE TYPE %s AS ENUM (%s)', type_name,
                              string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder))
                FROM pg_enum WHERE enumtypid = type_oid);
    ELSIF t.typtype = 'd' THEN
        RETURN concat('CREATE DOMAIN ', type_name, ' AS ', format_type(t.typbasetype, t.typtypmod),
            (SELECT ' COLLATE ' || nullif(t.typcollation, b.typcollation)::regcollation FROM pg_type b
             WHERE oid = t.typbasetype),
            ' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), CASE WHEN t.typnotnull THEN ' NOT NULL' END,
            (SELECT string_agg(format('; ALTER DOMAIN %s ADD CONSTRAINT %I %s', type_name, conname,
                                      pg_get_constraintdef(oid)), '' ORDER BY conname)
             FROM pg_constraint WHERE contypid = type_oid AND contype = 'c'));
    ELSIF t.typtype = 'r' THEN
        RETURN (SELECT concat(
                    'CREATE TYPE ', type_name, ' AS RANGE (subtype = ', rngsubtype::regtype,
                    ', multirange_type_name = ', rngmultitypid::regtype,
                    (SELECT format(', subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname)
                     FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
                    (SELECT ', collation = '
                            || nullif(nullif(rngcollation, 0), b.typcollation)::regcollation
                     FROM pg_type b WHERE oid = rngsubtype),
                    (SELECT format(', subtype_diff = %s.%I', pronamespace::regnamespace, proname)
                     FROM pg_proc WHERE oid = rngsubdiff), ')')
                FROM pg_range WHERE rngtypid = type_oid);
    END IF;
    RETURN (SELECT format('CREATE TYPE %s AS (%s)', type_name, (
                SELECT string_agg(
                    concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                           ' COLLATE ' || nullif(attcollation, b.typcollation)::regcollation),
                    ', ' ORDER BY attnum)
                FROM pg_attribute JOIN pg_type b ON b.oid = atttypid
                WHERE attrelid = c.oid AND attnum > 0))
            FROM pg_class c WHERE c.oid = t.typrelid AND c.relkind = 'c');
END $$;

-- Records the types that a table uses, and returns those that are new to a column. ON CONFLICT
-- reads without predicate locks, so this cannot make a SERIALIZABLE migration fail.
CREATE OR REPLACE FUNCTION millrace.record_type_uses(table_oid oid)
RETURNS TABLE (type_oid oid, level integer, column_name name)
LANGUAGE plpgsql ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH used AS (
        SELECT p.typid, p.depth, a.attnum, a.attname
        FROM (SELECT attnum, attname, atttypid FROM pg_attribute
              WHERE attrelid = table_oid AND attnum > 0 AND atttypid >= 16384
              UNION ALL
              SELECT 0::smallint, '', reloftype FROM pg_class
              WHERE oid = table_oid AND reloftype <> 0) a,
             millrace.type_parts(a.atttypid) p
        WHERE p.typid >= 16384),
    inserted AS (
        INSERT INTO millrace.type_use
        SELECT typid, table_oid, attnum, attname,
               (SELECT millrace.table_def_with_former_parents(table_oid) - 'columns' - 'key')
        FROM used
        ON CONFLICT DO NOTHING RETURNING typid, attnum)
    SELECT typid, depth, attname FROM used JOIN inserted USING (typid, attnum);
END $$;

-- Records the types of all tables, to cover those created before the event triggers or while DDL
-- was not captured.
CREATE OR REPLACE FUNCTION millrace.record_all_type_uses() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM (SELECT oid FROM pg_class c
                  WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND oid >= 16384
                    AND relname NOT LIKE 'mlog$\_%'
                    AND NOT millrace.is_private_schema(relnamespace)
                    AND (reloftype <> 0 OR oid IN (SELECT attrelid FROM pg_attribute
                                                   WHERE atttypid >= 16384)) OFFSET 0) c,
                 millrace.record_type_uses(c.oid);
END $$;

-- The definitions of the types that these tables have just begun to use, each after the types it
-- contains.
CREATE OR REPLACE FUNCTION millrace.new_types(tables oid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object('name', type_oid::regtype::text, 'sql', definition,
                                                'columns', names) ORDER BY deepest DESC, type_oid)
            FROM (SELECT type_oid, max(level) AS deepest, array_agg(DISTINCT column_name) AS names,
                         millrace.type_definition(type_oid) AS definition
                  FROM unnest(tables) t(relid), millrace.record_type_uses(t.relid) GROUP BY type_oid) n
            WHERE definition IS NOT NULL);
END $$;

-- The definitions of all user types in a table's columns, in the same form as new_types().
CREATE OR REPLACE FUNCTION millrace.all_types(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object('name', typid::regtype::text, 'sql', definition,
                                                'columns', names) ORDER BY deepest DESC, typid)
            FROM (SELECT typid, max(depth) AS deepest, array_agg(DISTINCT attname) AS names,
                         millrace.type_definition(typid) AS definition
                  FROM pg_attribute, millrace.type_parts(atttypid)
                  WHERE attrelid = table_oid AND attnum > 0 AND atttypid >= 16384 AND typid >= 16384
                  GROUP BY typid) n
            WHERE definition IS NOT NULL);
END $$;

-- The tables that use a type or once did, with the columns concerned.
CREATE OR REPLACE FUNCTION millrace.type_users(type_oid oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_build_object(
            'relid', relid::bigint,
            'columns', names,
            'attnums', attnums,
            'dropped', dropped,
            'outline', coalesce(millrace.table_def_with_former_parents(relid) - 'columns' - 'key',
                                last_known)
                || jsonb_build_object('partitioned', EXISTS (SELECT FROM pg_partitioned_table
                                                             WHERE partrelid = relid))) ORDER BY relid)
        FROM (SELECT u.relid, (array_agg(u.outline))[1] AS last_known,
                     array_agg(coalesce(a.attname, u.attname) ORDER BY u.attnum) AS names,
                     array_agg(u.attnum ORDER BY u.attnum) AS attnums,
                     array_agg(a.attname IS NULL ORDER BY u.attnum) AS dropped
              FROM millrace.type_use u
              LEFT JOIN pg_attribute a
                  ON (a.attrelid, a.attnum) = (u.relid, u.attnum) AND NOT a.attisdropped
              WHERE u.typid = type_oid GROUP BY u.relid) users);
END $$;

REVOKE ALL ON FUNCTION
    millrace.type_parts,
    millrace.type_of,
    millrace.type_definition,
    millrace.record_type_uses,
    millrace.record_all_type_uses,
    millrace.new_types,
    millrace.all_types,
    millrace.type_users
FROM PUBLIC;
