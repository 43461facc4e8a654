-- Selects and removes all the rows of a table, or those that an apply owns.

-- SQL for a FROM clause that reads the table with its partitions, but without its inheritance children.
CREATE OR REPLACE FUNCTION millrace.rows_of(target regclass)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || target::text FROM pg_class WHERE oid = target
$$;

-- The table, its partitions and its inheritance children, at any depth.
CREATE OR REPLACE FUNCTION millrace.with_descendants(target regclass)
RETURNS regclass[] LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE down(relid) AS (
            SELECT target::oid
            UNION SELECT inhrelid FROM down, LATERAL (SELECT * FROM pg_inherits WHERE inhparent = relid OFFSET 0) i)
        SELECT relid::regclass FROM down);
END $$;

-- A table's schema and name, or NULLs if it does not exist.
CREATE OR REPLACE FUNCTION millrace.name_of_table(target oid, OUT schema_ text, OUT table_ text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname INTO schema_, table_
    FROM pg_class WHERE oid = target;
END $$;

-- Truncates the tables, or deletes their rows if PostgreSQL refuses the TRUNCATE.
CREATE OR REPLACE FUNCTION millrace.truncate_tables(targets regclass[], user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.run_as_user('TRUNCATE ' || string_agg(millrace.rows_of(t), ', '), user_path)
    FROM unnest(targets) t;
EXCEPTION WHEN feature_not_supported OR object_in_use THEN
    -- Even a replica session cannot truncate a table that is referenced from outside the list, as by the root
    -- of the listed partitions, or a table with pending trigger events.
    PERFORM millrace.check_rewrite_rules(t, 'DELETE') FROM unnest(targets) t;
    PERFORM millrace.run_as_user('DELETE FROM ' || millrace.rows_of(t), user_path) FROM unnest(targets) t;
END $$;

-- SQL for a FROM clause, and perhaps a WHERE clause, that reads the rows which satisfy `owned`. '' means all
-- rows.
CREATE OR REPLACE FUNCTION millrace.owned_rows(target regclass, owned text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT millrace.rows_of(target) || coalesce(' WHERE ' || nullif(owned, ''), '')
$$;

-- Deletes the rows that satisfy `owned`. This is what a TRUNCATE does to a table that several sources feed.
CREATE OR REPLACE FUNCTION millrace.delete_owned(target regclass, owned text, user_path text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT millrace.check_rewrite_rules(target, 'DELETE');
    SELECT millrace.run_as_user('DELETE FROM ' || millrace.owned_rows(target, owned), user_path)
$$;

REVOKE ALL ON FUNCTION millrace.rows_of, millrace.with_descendants, millrace.truncate_tables,
    millrace.owned_rows, millrace.delete_owned FROM PUBLIC;
