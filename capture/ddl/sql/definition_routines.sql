-- Definitions that are generated from the catalog, for a table or a sequence that the target does
-- not get from a statement's text. rules/sql/definition.c and apply's DDL routines recognize these
-- statements by their form.

-- The settings that a generated statement runs under.
CREATE OR REPLACE FUNCTION millrace.definition_settings() RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '{"search_path": "public", "standard_conforming_strings": "on"}'::jsonb
$$;

-- A column's type on the target. A temporary type is not there, so its values are stored as text.
CREATE OR REPLACE FUNCTION millrace.column_type(type_oid oid, typmod integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT CASE WHEN typnamespace <> pg_my_temp_schema() THEN format_type(type_oid, typmod)
                        WHEN typcategory = 'A' THEN 'text[]' ELSE 'text' END
            FROM pg_type WHERE oid = type_oid);
END $$;

-- The table's columns of a temporary type, or NULL.
CREATE OR REPLACE FUNCTION millrace.temporary_columns(table_oid oid) RETURNS name[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT array_agg(attname) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = table_oid AND t.typnamespace = pg_my_temp_schema()
              AND pg_my_temp_schema() <> 0);
END $$;

-- Whether an object depends on a temporary one, and so is dropped when this session ends.
CREATE OR REPLACE FUNCTION millrace.ends_with_session(class oid, object oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pg_my_temp_schema() <> 0 AND EXISTS (
        SELECT FROM pg_depend d, pg_identify_object(d.refclassid, d.refobjid, 0) o
        WHERE (d.classid, d.objid) = (class, object) AND starts_with(o.schema, 'pg_temp'));
END $$;

CREATE OR REPLACE FUNCTION millrace.sequence_options(s pg_sequence) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE',
                  s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
                  CASE WHEN NOT s.seqcycle THEN 'NO ' END)
$$;

-- Gives the target's NOT NULL constraint on the same column this one's name.
CREATE OR REPLACE FUNCTION millrace.name_not_null_sql(k pg_constraint) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT
            \ir ../../../common/pg/sql/include/not_null_rename.sql
            FROM pg_attribute a WHERE attrelid = k.conrelid AND attnum = k.conkey[1]);
END $$;

-- The statements with which role `creator` creates these tables. A table that is `standalone` gets
-- no parent, and all that it inherits as its own. Run them in order of `phase`: tables (from 0,
-- parents first), sequences and defaults (101 to 103), owners (104), constraints and indexes (200 to
-- 202), and the rest.
CREATE OR REPLACE FUNCTION millrace.create_statements(
    tables oid[], creator oid, standalone boolean,
    OUT relid oid, OUT phase integer, OUT command text, OUT statement text)
RETURNS SETOF record
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET DateStyle = 'ISO, MDY'
SET IntervalStyle = postgres
SET TimeZone = 'UTC'
SET extra_float_digits = 3 AS $$
BEGIN
    -- Each OFFSET 0 keeps a join an index lookup.
    RETURN QUERY
    WITH t AS (
        SELECT oid, oid::regclass AS label, relnamespace, relkind, relpersistence, relam,
               relispartition AND NOT standalone AS relispartition, relpartbound,
               reloptions, relacl, relowner, relrowsecurity, relforcerowsecurity,
               (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = c.oid AND NOT standalone)::regclass AS parent
        FROM pg_class c
        WHERE oid = ANY (tables) AND relkind IN ('r', 'p')
    ), col AS (
        SELECT t.oid, t.label, t.relispartition, a.attnum, quote_ident(attname) AS name,
               atttypid, attnotnull, attidentity, attgenerated, attacl,
               millrace.column_type(atttypid, atttypmod) AS type,
               nullif(attstorage, y.typstorage) AS storage, attcompression,
               nullif(attcollation, y.typcollation)::regcollation AS collated,
               d.oid AS default_oid, pg_get_expr(d.adbin, d.adrelid) AS expression
        FROM t
        JOIN pg_attribute a ON attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_type y ON y.oid = atttypid
        LEFT JOIN LATERAL (SELECT tableoid, * FROM pg_attrdef WHERE (adrelid, adnum) = (t.oid, a.attnum) OFFSET 0) d
            ON NOT millrace.ends_with_session(d.tableoid, d.oid)
    ), seq AS (
        -- The sequences that a column owns, and those that its default uses.
        SELECT col.oid, col.label, col.name, col.attidentity, col.atttypid AS column_type, u.deptype,
               seqrelid::regclass AS sequence, seqtypid::regtype AS type,
               millrace.sequence_options(s::pg_sequence) AS options
        FROM col
        CROSS JOIN LATERAL (
            SELECT objid, deptype FROM pg_depend
            WHERE (classid, refclassid, refobjid, refobjsubid)
                      = ('pg_class'::regclass, 'pg_class'::regclass, col.oid, col.attnum)
            UNION
            SELECT refobjid, deptype FROM pg_depend
            WHERE (classid, objid, refclassid)
                      = ('pg_attrdef'::regclass, col.default_oid, 'pg_class'::regclass)) u
        CROSS JOIN LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = u.objid OFFSET 0) s
        WHERE NOT col.relispartition
    )

    -- Tables.
    SELECT oid, cardinality(millrace.ancestors(oid)), 'CREATE TABLE', concat(
        'CREATE ', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, 'TABLE IF NOT EXISTS ', label,
        CASE WHEN relispartition
            THEN format(' PARTITION OF %s %s', parent, pg_get_expr(relpartbound, oid))
        ELSE concat(
            ' (',
            (SELECT string_agg(concat(
                        name, ' ', type, ' COLLATE ' || collated,
                        CASE WHEN attgenerated <> '' THEN format(
                            ' GENERATED ALWAYS AS (%s) %s', expression,
                            CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END),
                    ', ' ORDER BY attnum)
             FROM col WHERE col.oid = t.oid),
            ')', ' INHERITS (' || parent || ')')
        END,
        ' PARTITION BY ' || pg_get_partkeydef(oid),
        (SELECT ' USING ' || quote_ident(amname) FROM pg_am m WHERE m.oid = relam AND amname <> 'heap'),
        (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
         FROM pg_options_to_table(reloptions)))
    FROM t

    -- Sequences, NOT NULL, defaults and identity columns.
    UNION ALL
    SELECT oid, 101, 'CREATE SEQUENCE',
           format('CREATE SEQUENCE IF NOT EXISTS %s AS %s %s', sequence, type, options)
    FROM seq WHERE deptype <> 'i' GROUP BY oid, sequence, type, options
    UNION ALL
    SELECT oid, CASE attidentity WHEN '' THEN 200 ELSE 102 END, 'ALTER TABLE',
           format('ALTER TABLE %s ALTER %s SET NOT NULL', label, name)
    FROM col WHERE attnotnull AND NOT relispartition
    UNION ALL
    SELECT oid, 102, 'ALTER TABLE',
           format('ALTER TABLE %s ALTER %s SET DEFAULT %s', label, name, expression)
    FROM col WHERE expression IS NOT NULL AND attgenerated = '' AND NOT relispartition
    UNION ALL
    SELECT oid, 103, 'ALTER SEQUENCE', format('ALTER SEQUENCE %s OWNED BY %s.%s', sequence, label, name)
    FROM seq WHERE deptype = 'a'
    UNION ALL
    SELECT oid, 103, 'ALTER TABLE',
           format('ALTER TABLE %s ALTER %s ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
                  label, name, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
                  sequence, options)
    FROM seq WHERE deptype = 'i'
    UNION ALL
    SELECT oid, 104, 'ALTER SEQUENCE', format('ALTER SEQUENCE %s AS %s %s', sequence, type, options)
    FROM seq WHERE deptype = 'i' AND type <> column_type

    -- Storage, and the owner. A sequence must have the owner of its table, and changes with it.
    UNION ALL
    SELECT oid, 102, 'ALTER TABLE',
           format('ALTER TABLE %s ALTER %s SET STORAGE %s', label, name,
                  CASE storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN'
                               ELSE 'EXTENDED' END)
    FROM col WHERE storage IS NOT NULL
    UNION ALL
    SELECT oid, 102, 'ALTER TABLE',
           format('ALTER TABLE %s ALTER %s SET COMPRESSION %s', label, name,
                  CASE attcompression WHEN 'p' THEN 'pglz' ELSE 'lz4' END)
    FROM col WHERE attcompression <> ''
    UNION ALL
    SELECT oid, 104, 'ALTER TABLE', format('ALTER TABLE %s OWNER TO %s', label, relowner::regrole)
    FROM t WHERE relowner <> creator

    -- Constraints and indexes. That includes foreign keys to these tables from one that was swapped
    -- in earlier, and so arrived without them.
    UNION ALL
    SELECT conrelid, CASE contype WHEN 'f' THEN 203 ELSE 201 END, 'ALTER TABLE',
           format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                  conrelid::regclass, conname, pg_get_constraintdef(k.oid))
    FROM (SELECT oid FROM pg_constraint WHERE conrelid = ANY (tables)
          UNION
          SELECT objid FROM pg_depend
          WHERE (refclassid, classid) = ('pg_class'::regclass, 'pg_constraint'::regclass)
            AND refobjid = ANY (tables) AND NOT standalone) near,
         LATERAL (SELECT tableoid, * FROM pg_constraint WHERE oid = near.oid OFFSET 0) k
    WHERE contype IN ('p', 'u', 'c', 'x', 'f') AND NOT millrace.ends_with_session(k.tableoid, k.oid)
      AND (conislocal AND conparentid = 0 OR standalone AND contype <> 'f')
      AND (conrelid = ANY (tables)
           OR confrelid = ANY (tables)
              AND EXISTS (SELECT FROM millrace.name_history h WHERE h.relid = conrelid AND h.swapped OFFSET 0))
    UNION ALL
    SELECT t.oid, 202, 'CREATE INDEX',
           replace(pg_get_indexdef(indexrelid), ' ON ONLY ' || label, ' ON ' || label)
    FROM t
    JOIN pg_index ON indrelid = t.oid AND indisvalid
    JOIN pg_class i ON i.oid = indexrelid AND (standalone OR NOT i.relispartition)
    WHERE NOT millrace.ends_with_session(i.tableoid, i.oid)
      AND NOT EXISTS (SELECT FROM pg_constraint
                      WHERE conrelid = t.oid AND conindid = indexrelid AND contype <> 'f')
    UNION ALL
    SELECT stxrelid, 202, 'CREATE STATISTICS',
           regexp_replace(pg_get_statisticsobjdef(x.oid), 'STATISTICS ', 'STATISTICS IF NOT EXISTS ')
    FROM pg_statistic_ext x WHERE stxrelid = ANY (tables) AND standalone

    -- The names of NOT NULL constraints, unless the target generates the same.
    UNION ALL
    SELECT conrelid, 203, 'ALTER TABLE', millrace.name_not_null_sql(k)
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
    JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
    WHERE conrelid = ANY (tables) AND contype = 'n' AND (conislocal OR standalone)
      AND conname <> concat_ws('_', relname, attname, 'not_null')

    -- Triggers, except those of snapshot logs. None may fire in apply's sessions, whose
    -- session_replication_role is replica, because the stream has the rows that it writes.
    UNION ALL
    SELECT t.oid, 203, 'CREATE TRIGGER', pg_get_triggerdef(g.oid)
    FROM t JOIN LATERAL (SELECT * FROM pg_trigger WHERE tgrelid = t.oid OFFSET 0) g
      ON NOT tgisinternal AND tgparentid = 0 AND tgname !~* '^tlog\$_'
    UNION ALL
    SELECT t.oid, 204, 'ALTER TABLE', format('ALTER TABLE %s DISABLE TRIGGER %I', label, tgname)
    FROM t JOIN LATERAL (SELECT * FROM pg_trigger WHERE tgrelid = t.oid OFFSET 0) g
      ON NOT tgisinternal AND tgparentid = 0 AND tgenabled IN ('D', 'R')
         AND tgname !~* '^tlog\$_'

    -- Row security.
    UNION ALL
    SELECT oid, 203, 'ALTER TABLE', format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', label)
    FROM t WHERE relrowsecurity
    UNION ALL
    SELECT oid, 203, 'ALTER TABLE', format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', label)
    FROM t WHERE relforcerowsecurity
    UNION ALL
    SELECT t.oid, 203, 'CREATE POLICY', concat(
        'CREATE POLICY ', quote_ident(polname), ' ON ', label,
        CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
        ' FOR ', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                             WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        ' TO ', (SELECT string_agg(millrace.grantee_name(r), ', ')
                 FROM unnest(polroles) r),
        ' USING (' || pg_get_expr(polqual, t.oid) || ')',
        ' WITH CHECK (' || pg_get_expr(polwithcheck, t.oid) || ')')
    FROM t, LATERAL (SELECT * FROM pg_policy WHERE polrelid = t.oid OFFSET 0) p

    -- Privileges. Default privileges on the target may grant what has been revoked from this table.
    UNION ALL
    SELECT t.oid, 203, 'REVOKE',
           format('REVOKE ALL ON TABLE %s FROM %s', label, millrace.grantee_name(grantee))
    FROM t JOIN pg_default_acl ON defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace),
         aclexplode(defaclacl) a
    WHERE grantee NOT IN (relowner, defaclrole)
      AND (grantee, privilege_type) NOT IN (SELECT g.grantee, g.privilege_type FROM aclexplode(relacl) g)
    GROUP BY t.oid, label, grantee
    UNION ALL
    SELECT t.oid, 204, 'GRANT',
           format('GRANT %s ON TABLE %s TO %s%s',
                  string_agg(concat(privilege_type, ' (' || name || ')'), ', '), label, millrace.grantee_name(grantee),
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM t,
         LATERAL (SELECT NULL, relacl
                  UNION ALL
                  SELECT name, attacl FROM col WHERE col.oid = t.oid) held(name, acl),
         aclexplode(acl)
    WHERE grantee <> relowner
    GROUP BY t.oid, label, name, grantee, is_grantable

    -- Comments.
    UNION ALL
    SELECT t.oid, 204, 'COMMENT',
           CASE objsubid
               WHEN 0 THEN format('COMMENT ON TABLE %s IS %L', label, description)
               ELSE format('COMMENT ON COLUMN %s.%s IS %L', label,
                           (SELECT name FROM col WHERE (col.oid, attnum) = (t.oid, objsubid)),
                           description)
           END
    FROM t, LATERAL (SELECT * FROM pg_description WHERE objoid = t.oid AND classoid = 'pg_class'::regclass OFFSET 0) d;
END $$;

-- The facts that the statements of a table's definition share.
CREATE OR REPLACE FUNCTION millrace.definition_facts(table_oid oid) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN millrace.table_facts(table_oid) || millrace.row_facts(table_oid, '{}') - '{partition, new}'::text[]
        || jsonb_build_object('new_types', millrace.all_types(table_oid));
END $$;

-- The definition of one table, as the LCR fields of each statement. The table is created without a
-- parent. With `inherits`, it then inherits from those of its parents that the target has.
CREATE OR REPLACE FUNCTION millrace.table_definition(table_oid oid, creator oid, inherits boolean)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'command', command, 'sql', statement, 'requires', requires,
                'current_schema', 'public', 'settings', millrace.definition_settings(),
                'former', ARRAY['definition ' || table_oid::regclass]) ORDER BY phase, statement)
            FROM (SELECT phase, command, statement, NULL::jsonb AS requires
                  FROM millrace.create_statements(ARRAY[table_oid], creator, true)
                  UNION ALL
                  SELECT 300 + inhseqno, 'ALTER TABLE',
                         format('ALTER TABLE %s INHERIT %s', table_oid::regclass, inhparent::regclass),
                         jsonb_build_array(jsonb_build_object('schema', n.nspname, 'table', p.relname))
                  FROM pg_inherits JOIN pg_class p ON p.oid = inhparent AND p.relkind <> 'p'
                  JOIN pg_namespace n ON n.oid = p.relnamespace
                  WHERE inherits AND inhrelid = table_oid) statements);
END $$;

-- The same for a sequence that table `user_oid` draws from. The role that alters the table may have no
-- right to create the sequence or its schema, so their owners do.
CREATE OR REPLACE FUNCTION millrace.sequence_definition(sequence_oid oid, user_oid oid)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c     pg_class := x FROM pg_class x WHERE oid = sequence_oid;
    label text := sequence_oid::regclass;
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_object(
                'command', command, 'sql', statement, 'user', pg_get_userbyid(author),
                'settings', millrace.definition_settings()) ORDER BY phase, statement)
            FROM (SELECT 0, n.nspowner, 'CREATE SCHEMA', 'CREATE SCHEMA IF NOT EXISTS ' || quote_ident(n.nspname)
                  FROM pg_namespace n JOIN pg_class t ON t.oid = user_oid AND t.relnamespace <> n.oid
                  WHERE n.oid = c.relnamespace AND n.nspname <> 'public'
                  UNION ALL
                  SELECT 1, c.relowner, 'CREATE SEQUENCE',
                         format('CREATE SEQUENCE IF NOT EXISTS %s AS %s %s', label, s.seqtypid::regtype,
                                millrace.sequence_options(s))
                  FROM pg_sequence s WHERE seqrelid = sequence_oid
                  UNION ALL
                  SELECT 2, c.relowner, split_part(action, ' ', 1), action
                  FROM millrace.acl_changes(millrace.acl_items(acldefault('s', c.relowner)),
                                            millrace.acl_items(c.relacl), 'SEQUENCE ' || label) action
                  WHERE c.relacl IS NOT NULL) statements(phase, author, command, statement));
END $$;

REVOKE ALL ON FUNCTION
    millrace.column_type,
    millrace.temporary_columns,
    millrace.ends_with_session,
    millrace.name_not_null_sql,
    millrace.create_statements,
    millrace.definition_facts,
    millrace.table_definition,
    millrace.sequence_definition
FROM PUBLIC;
