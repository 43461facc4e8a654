-- A table's definition as JSON, which common/pg/table_def.h reads. Stored columns and JSON keys
-- call it "outline".

-- The tables that a table is a partition of or inherits from, topmost first.
CREATE OR REPLACE FUNCTION millrace.ancestors(table_oid oid)
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT relid FROM (SELECT table_oid AS oid) c CROSS JOIN LATERAL (
                     \ir ../../../common/pg/sql/include/table_ancestors.sql
                 ) ancestor
                 ORDER BY depth DESC, relid);
END $$;

-- The given tables, and all their partitions and inheritance children at any depth. Where one parent
-- has thousands of them, the planner expects as many of any table, and would scan pg_inherits.
CREATE OR REPLACE FUNCTION millrace.descendants(tables oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    generation oid[] := tables;
BEGIN
    -- A recursive query would first allocate a hash table for the rows that it expects.
    WHILE generation <> '{}' LOOP
        generation := ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (generation));
        tables := tables || generation;
    END LOOP;
    RETURN ARRAY(SELECT DISTINCT unnest(tables));
END $$;

-- A table's names, columns and key. NULL if the table has been dropped.
CREATE OR REPLACE FUNCTION millrace.table_def(table_oid oid)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
        \ir ../../../common/pg/sql/include/table_def_row.sql
        ,
        \ir ../../../common/pg/sql/include/table_def_rules.sql
    )
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = table_oid);
END $$;

-- Definition `a`, plus the columns and ancestors that only `b` has. The WAL may still hold changes
-- from before a column was dropped or a partition detached.
CREATE OR REPLACE FUNCTION millrace.merge_table_defs(a jsonb, b jsonb)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(a, b) || jsonb_build_object(
        'ancestors', ARRAY(SELECT jsonb_array_elements(a -> 'ancestors'))
                     || ARRAY(SELECT x FROM jsonb_array_elements(b -> 'ancestors') x
                              WHERE x NOT IN (SELECT jsonb_array_elements(a -> 'ancestors'))),
        'columns', ARRAY(SELECT coalesce(x, y)
                         FROM ROWS FROM (jsonb_array_elements_text(a -> 'columns'),
                                                               jsonb_array_elements_text(b -> 'columns')) c(x, y)));
END $$;

-- A table's definition, whose ancestors also include every former name of those ancestors.
CREATE OR REPLACE FUNCTION millrace.table_def_with_former_parents(table_oid oid)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition jsonb := millrace.table_def(table_oid);
BEGIN
    IF definition IS NULL OR definition -> 'ancestors' = '[]' THEN
        RETURN definition;
    END IF;
    RETURN millrace.merge_table_defs(definition, jsonb_build_object('ancestors', ARRAY(
        SELECT DISTINCT names FROM millrace.parent_name
        WHERE relid = ANY (millrace.ancestors(table_oid)))));
END $$;

-- Adds the current names of all parent tables to millrace.parent_name. That table has no unique
-- index, so this never waits.
CREATE OR REPLACE FUNCTION millrace.record_parent_names()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO millrace.parent_name
    SELECT c.oid, ARRAY[n.nspname, c.relname]::text[] COLLATE "default"
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relpersistence <> 't' AND (c.relkind = 'p' OR (c.relkind = 'r' AND c.relhassubclass))
    EXCEPT TABLE millrace.parent_name;
END $$;

-- The same for one partitioned table.
CREATE OR REPLACE FUNCTION millrace.record_parent_name(table_oid oid)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO millrace.parent_name
    SELECT c.oid, ARRAY[n.nspname, c.relname]::text[] COLLATE "default"
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = table_oid AND c.relpersistence <> 't'
    EXCEPT SELECT * FROM millrace.parent_name WHERE relid = table_oid;
END $$;

REVOKE ALL ON FUNCTION
    millrace.ancestors,
    millrace.descendants,
    millrace.table_def,
    millrace.merge_table_defs,
    millrace.table_def_with_former_parents,
    millrace.record_parent_names,
    millrace.record_parent_name
FROM PUBLIC;
