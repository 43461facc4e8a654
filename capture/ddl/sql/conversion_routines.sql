-- What capture/ddl/type_conversion.c needs to decide whether the target can repeat a change of a
-- column's type. The event trigger collects it, because a cast or a type may have been dropped by
-- the time capture decodes the statement.

-- Saves the column types from before a table rewrite. It fires just before on_ddl(), when the
-- catalog already has the new types. Being STABLE, it reads with the statement's snapshot and still
-- sees the old ones.
CREATE OR REPLACE FUNCTION millrace.save_old_column_types() RETURNS event_trigger
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('millrace.old_columns',
                       coalesce(jsonb_object_agg(attname, atttypid)::text, 'null'), true)
    FROM pg_attribute
    WHERE attrelid = pg_event_trigger_table_rewrite_oid() AND attnum > 0 AND NOT attisdropped;
END $$;

-- User-defined casts, operators and input functions that may give a different result on the target,
-- with the types that they involve. IMMUTABLE is trusted only for C and internal functions.
CREATE OR REPLACE VIEW millrace.varying_operation AS
SELECT o.types, o.oprname
FROM (SELECT ARRAY[castsource, casttarget], castfunc, NULL::name FROM pg_cast
      WHERE oid >= 16384 AND castmethod <> 'b'
      UNION ALL SELECT ARRAY[oprleft, oprright], oprcode, oprname FROM pg_operator WHERE oid >= 16384
      -- pg_type has a row for each table, and no index that finds the base types.
      UNION ALL SELECT ARRAY[t.oid], t.typinput, NULL
                FROM pg_depend d, LATERAL (SELECT * FROM pg_type WHERE oid = d.objid OFFSET 0) t
                WHERE (d.refclassid, d.classid) = ('pg_proc'::regclass, 'pg_type'::regclass)
                  AND t.oid >= 16384 AND t.typtype = 'b' AND t.typcategory <> 'A') o(types, routine, oprname)
WHERE NOT EXISTS (SELECT FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
                  WHERE p.oid = o.routine AND p.provolatile = 'i' AND l.lanname IN ('c', 'internal'));

-- Classifies the columns, types and functions that a type conversion may use, or returns NULL if
-- that cannot be done reliably. `old_columns` has each column's type before the statement, and
-- `sql_text` contains the statement.
CREATE OR REPLACE FUNCTION millrace.conversion_facts(old_columns jsonb, sql_text text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names   name[] := millrace.names_in(sql_text);
    schemas oid[] := millrace.schemas_in(sql_text, names);
    -- Types whose text or casts depend on the database, or on settings that the event does not
    -- carry.
    varying oid[] := '{money, aclitem, regclass, regcollation, regconfig, regdictionary, regnamespace, regoper, regoperator,
                       regproc, regprocedure, regrole, regtype}'::regtype[]::oid[]
                     || ARRAY(SELECT t FROM millrace.varying_operation, unnest(types) t
                              WHERE t >= 16384);
BEGIN
    IF jsonb_typeof(old_columns) IS DISTINCT FROM 'object' OR sql_text ~* '@@|\mU&["'']'
       OR current_setting('timezone_abbreviations') <> 'Default'
       OR current_setting('xmlbinary') <> 'base64'
       -- The text does not show when a user's cast between built-in types is used, and CASE, IN and
       -- LIKE use operators without naming them.
       OR EXISTS (SELECT FROM millrace.varying_operation
                  WHERE 16384 > ALL (types)
                    AND (oprname IS NULL
                         OR oprname IN ('=', '<>', '<', '<=', '>', '>=',
                                        '~', '!~', '~~', '!~~', '~~*', '!~~*')
                         OR strpos(sql_text, oprname) > 0))
    THEN
        RETURN NULL;
    END IF;
    RETURN (
        WITH word AS (
            SELECT w.name, w.is_column, bool_or(p.typid = ANY (varying)) AS varies,
                   bool_or(t.typcategory = 'D') AS is_temporal,
                   bool_or(t.typtype IN ('b', 'e')
                           AND t.typcategory NOT IN ('A', 'B', 'D', 'N', 'T')) AS is_textual
            FROM (SELECT key, value::oid, true FROM jsonb_each_text(old_columns)
                  UNION ALL
                  SELECT typname, oid, false FROM pg_type
                  WHERE typname = ANY (names) AND typnamespace = ANY (schemas)
                    AND NOT EXISTS (SELECT FROM pg_class WHERE oid = typrelid AND relkind <> 'c')
                 ) w(name, typid, is_column),
                 millrace.type_parts(w.typid) p JOIN pg_type t ON t.oid = p.typid
            GROUP BY w.name, w.is_column)
        SELECT jsonb_build_object(
            'varying', ARRAY(
                SELECT name FROM word WHERE varies
                UNION
                -- A call f(x) may be written as x.f.
                SELECT proname FROM pg_proc
                WHERE proname = ANY (names) AND oid >= 16384
                  AND strpos(lower(regexp_replace(sql_text, '[\s"]', '', 'g')),
                             '.' || lower(proname::text COLLATE "default")) > 0),
            'temporal', ARRAY(SELECT name FROM word WHERE is_temporal AND NOT is_column),
            'textual', ARRAY(SELECT name FROM word WHERE is_textual AND is_column)));
END $$;

REVOKE ALL ON FUNCTION millrace.conversion_facts FROM PUBLIC;
