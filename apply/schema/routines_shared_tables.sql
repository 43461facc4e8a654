-- Target tables that several sources feed.
--
-- Invariant: one source's copy, TRUNCATE or DDL never removes a row, a column or a value of another source.
--
-- Each apply records in millrace.table_writer which source table it writes into which target table, so the
-- invariant holds across restarts and changes of the rule file. The rule file's `owns` condition, passed here
-- as `owned`, says which rows belong to an apply. Without it, anything that could harm another source's rows is
-- parked.
--
-- Rejected: predicting a DDL statement's effect from its text, because a CASCADE can reach any table. Instead
-- the shared tables that it could reach are described before the statement runs, and checked afterwards.

-- Whether the condition is `owns: true`, which means that all writers of the table have the same rows, as in a
-- mesh.
CREATE OR REPLACE FUNCTION millrace.owns_all(owned text)
RETURNS boolean LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT owned ~* '^''t(rue)?''::boolean$'
$$;

-- The table's column names, as an object keyed by attnum.
CREATE OR REPLACE FUNCTION millrace.column_names(target regclass)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(attnum, attname), '{}') FROM pg_attribute
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
$$;

-- The source's name for an LCR's "schema" or "table", as millrace.table_writer stores it: '' unless apply's
-- rules changed it.
CREATE OR REPLACE FUNCTION millrace.source_name(lcr jsonb, part text)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(nullif(lcr -> 'renamed_from' ->> part, lcr ->> part), '')
$$;

-- Records that an apply writes a source table into `target`. `has_written` means that the stream has delivered
-- this source table before, so that it replaces the row which the upgrade from version 1 assumed. `columns_`
-- are those of an LCR's new row.
CREATE OR REPLACE FUNCTION millrace.record_writer(
    apply_name text, target regclass, schema_ text, table_ text, owned_ text, has_written boolean, columns_ text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM millrace.table_writer
               WHERE (relid, apply, source_schema, source_table) = (target, apply_name, schema_, table_)
                 AND owned = owned_ AND NOT is_assumed
                 AND seen_columns @> columns_) THEN
        RETURN;
    END IF;
    DELETE FROM millrace.table_writer
    WHERE (relid, apply) = (target, apply_name) AND is_assumed AND has_written AND NOT EXISTS (
        SELECT FROM millrace.table_writer
        WHERE (relid, apply, source_schema, source_table) = (target, apply_name, schema_, table_) AND NOT is_assumed);
    INSERT INTO millrace.table_writer AS w VALUES (target, apply_name, schema_, table_, owned_, false, columns_)
    ON CONFLICT (relid, apply, source_schema, source_table) DO UPDATE
    SET owned = owned_, is_assumed = false,
        seen_columns = ARRAY(SELECT unnest(w.seen_columns) UNION SELECT unnest(columns_));
END $$;

-- Describes a writer for an error message.
CREATE OR REPLACE FUNCTION millrace.writer_label(w millrace.table_writer)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('apply "%s"', w.apply) || CASE WHEN w.is_assumed THEN '' ELSE format(' from table %I.%I',
               coalesce(nullif(w.source_schema, ''), n.nspname), coalesce(nullif(w.source_table, ''), c.relname)) END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = w.relid
$$;

-- Describes the table's other writers whose rows `owned_` does not distinguish from those of the LCR's source
-- table. NULL if there are none.
CREATE OR REPLACE FUNCTION millrace.other_writers(apply_name text, target regclass, lcr jsonb, owned_ text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(DISTINCT millrace.writer_label(w), ' and ') FROM millrace.table_writer w
    WHERE relid = ANY (target || ARRAY(SELECT relid FROM pg_partition_tree(target)
                                       UNION SELECT relid FROM pg_partition_ancestors(target)))
      AND CASE WHEN apply <> apply_name THEN owned_ IN ('', w.owned) AND NOT millrace.owns_all(owned_)
               ELSE relid = target
                    AND (source_schema, source_table)
                        <> (millrace.source_name(lcr, 'schema'), millrace.source_name(lcr, 'table')) END
$$;

-- The hint for an error that is caused by another writer of the table.
CREATE OR REPLACE FUNCTION millrace.shared_table_hint()
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'Give each source an apply of its own, say with "owns" in its rule file which rows belong to it, and retry.'
           ' If the other apply no longer writes here, delete its row from table millrace.table_writer instead.'
$$;

-- Whether the table has a row that satisfies `condition`.
CREATE OR REPLACE FUNCTION millrace.has_rows(target regclass, condition text, user_path text)
RETURNS boolean LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT millrace.count_as_user(
        format('SELECT FROM %s LIMIT 1', millrace.owned_rows(target, condition)), user_path) > 0
$$;

-- Raises an error if a TRUNCATE could remove another writer's rows. `lcr` is the truncate of this table alone.
CREATE OR REPLACE FUNCTION millrace.check_truncate(
    apply_name text, target regclass, lcr jsonb, owned text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    others text := millrace.other_writers(apply_name, target, lcr, owned);
BEGIN
    IF others IS NULL THEN
        RETURN;
    END IF;
    PERFORM millrace.run_as_user(
        format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', millrace.rows_of(target)), user_path);
    IF millrace.has_rows(target, owned, user_path) THEN
        RAISE 'TRUNCATE would empty table %, which is also written by %', target, others USING ERRCODE = 'MR011',
            HINT = millrace.shared_table_hint() || ' Or delete this source''s rows yourself, and skip this LCR.';
    END IF;
END $$;

-- False if shared_tables() would find none of `tables`, as is usual. This is much cheaper.
CREATE OR REPLACE FUNCTION millrace.may_be_shared(apply_name text, lcr jsonb, tables oid[], owned_ text)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN tables <> '{}' AND (owned_ <> '' OR lcr ? 'renamed_from' OR EXISTS (
        SELECT FROM millrace.table_writer
        WHERE relid = ANY (tables) AND (apply, source_schema, source_table, owned) <> (apply_name, '', '', '')));
END $$;

-- Those of `tables` that have, or may get, rows from another source than that of the DDL in `lcr`. `family` is the
-- statement's table followed by its descendants, and `owned_` is that table's condition. `is_separated` means that
-- `owns` distinguishes the writers' rows.
CREATE OR REPLACE FUNCTION millrace.shared_tables(
    apply_name text, lcr jsonb, tables oid[], family regclass[], owned_ text, user_path text)
RETURNS TABLE (relid regclass, others text, is_separated boolean)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH mine AS (SELECT * FROM millrace.table_writer WHERE relid = ANY (tables) AND apply = apply_name),
    found(relid, label, is_separated) AS (
        -- Tables of another apply. One that reads other tables of the same source database does not count,
        -- because this DDL is its DDL too.
        SELECT w.relid, millrace.writer_label(w), owned_ NOT IN ('', w.owned) FROM millrace.table_writer w
        WHERE w.relid = ANY (tables) AND w.apply <> apply_name
          AND NOT (w.relid = ANY (family) AND millrace.owns_all(owned_))
          AND NOT EXISTS (SELECT FROM mine WHERE mine.relid = w.relid AND millrace.owns_all(mine.owned))
          AND (w.relid IN (SELECT mine.relid FROM mine) OR NOT EXISTS (
                  SELECT FROM millrace.apply
                  WHERE name = w.apply AND split_part(stream, '-', 1) = split_part(lcr ->> 'stream', '-', 1)))
        UNION ALL
        -- Tables into which this apply's rules also send another source table.
        SELECT w.relid, millrace.writer_label(w), false
        FROM millrace.table_writer w, LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = w.relid OFFSET 0) c
        WHERE w.relid = ANY (tables) AND w.apply = apply_name AND NOT w.is_assumed
          AND c.relnamespace = to_regnamespace(quote_ident(lcr ->> 'schema'))
          AND (NOT lcr ? 'table' OR w.relid = ANY (family))
          AND (w.source_schema <> millrace.source_name(lcr, 'schema')
               OR c.relname = lcr ->> 'table' AND w.source_table <> millrace.source_name(lcr, 'table'))
        UNION ALL
        -- Other tables of which this apply owns only some rows.
        SELECT mine.relid, NULL, true FROM mine
        WHERE mine.owned <> '' AND NOT millrace.owns_all(mine.owned) AND mine.relid <> ALL (family)
        UNION ALL
        -- The same for descendants of a table that has no condition. Theirs may be outdated, so it is not evaluated.
        SELECT mine.relid, NULL, false FROM mine
        WHERE mine.owned <> '' AND NOT millrace.owns_all(mine.owned) AND mine.relid = ANY (family[2:]) AND owned_ = ''
        UNION ALL
        -- The statement's own tables, if they have rows outside `owns`.
        SELECT t, NULL, true FROM (SELECT unnest(family) INTERSECT SELECT unnest(tables)::regclass) own(t)
        WHERE CASE WHEN owned_ <> '' THEN millrace.has_rows(t, format('(%s) IS NOT TRUE', owned_), user_path) END)
    SELECT relid, coalesce(string_agg(DISTINCT label, ' and '), 'others, as "owns" says'), bool_and(is_separated)
    FROM found
    WHERE (SELECT true FROM pg_class WHERE oid = relid) GROUP BY relid
$$;

-- A checksum of those columns over the rows that this apply does not own.
CREATE OR REPLACE FUNCTION millrace.digest_other_rows(target regclass, columns_ jsonb, owned text, user_path text)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM millrace.run_as_user(
        format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', millrace.rows_of(target)), user_path);
    RETURN millrace.select_as_user(format(
        'SELECT pg_catalog.jsonb_build_array(pg_catalog.sum(pg_catalog.hashtextextended(ROW(%s)::pg_catalog.text,'
        ' 0))) FROM %s',
        (SELECT string_agg(quote_ident(value), ', ' ORDER BY key) FROM jsonb_each_text(columns_)),
        millrace.owned_rows(target, '(' || nullif(owned, '') || ') IS NOT TRUE')), user_path);
END $$;

-- Whether a column of the table has a composite type, also within an array, a domain or a range.
CREATE OR REPLACE FUNCTION millrace.has_composite_column(target regclass)
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE used(type_oid) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = target AND atttypid >= 16384
        UNION
        SELECT refobjid FROM used, LATERAL (
            SELECT refobjid FROM pg_depend
            WHERE (classid, objid, refclassid) = ('pg_type'::regclass, type_oid, 'pg_type'::regclass) OFFSET 0) d)
    SELECT EXISTS (SELECT FROM used WHERE (SELECT typtype = 'c' FROM pg_type WHERE oid = type_oid))
$$;

-- Whether a DDL statement that reaches a table can change the values in the columns that it leaves there. `is_own`
-- means that the table is the statement's own, or a descendant of that.
CREATE OR REPLACE FUNCTION millrace.may_change_values(lcr jsonb, target regclass, is_own boolean)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    command constant text := lcr ->> 'command';
    code    constant text := lcr ->> 'sql';
BEGIN
    RETURN code ~* '\malter\M.*\malter\M.*\m(type|expression)\M'
           -- ALTER TYPE converts the columns of typed tables.
           AND (command = 'ALTER TABLE' AND is_own OR command = 'ALTER TYPE')
        OR command = 'ALTER TYPE' AND code ~* '\mrename\M.*\mvalue\M'
           AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = target AND atttypid >= 16384)
        -- A composite value loses a field with its type's attribute, which may be a table's column.
        OR (code ~* '\mdrop\M.*\mcascade\M'
            OR command IN ('ALTER TABLE', 'ALTER TYPE') AND code ~* '\mdrop\M(?!\s+(default|not|constraint)\M)')
           AND NOT is_own AND millrace.has_composite_column(target);
END $$;

-- Describes the shared ones of `tables` before a DDL statement, for check_shared_tables().
CREATE OR REPLACE FUNCTION millrace.describe_shared_tables(
    apply_name text, lcr jsonb, tables oid[], family regclass[], owned text, user_path text)
RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'relid', s.relid::oid,
        'label', s.relid::text,
        'others', s.others,
        'owned', mine,
        'columns', columns_,
        'is_own', s.relid = ANY (family),
        'is_separated', s.is_separated,
        'parents', ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = s.relid),
        'digest', CASE WHEN millrace.may_change_values(lcr, s.relid, s.relid = ANY (family))
                       THEN millrace.digest_other_rows(s.relid, columns_, mine, user_path) END)
                       ORDER BY s.others), '[]')
    FROM millrace.shared_tables(apply_name, lcr, tables, family, owned, user_path) s,
         LATERAL (SELECT millrace.column_names(s.relid),
                         CASE WHEN s.is_separated AND s.relid = ANY (family) THEN owned ELSE '' END) x(columns_, mine)
$$;

-- After a DDL statement: raises an error if it has dropped, renamed, detached or altered a shared table.
CREATE OR REPLACE FUNCTION millrace.check_shared_tables(described jsonb, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t      jsonb;
    target regclass;
    effect text;
BEGIN
    FOR t IN SELECT jsonb_array_elements(described) LOOP
        target := (SELECT oid FROM pg_class WHERE oid = (t ->> 'relid')::oid);
        effect := CASE
            WHEN target IS NULL THEN 'drop'
            WHEN target::text <> t ->> 'label' THEN 'rename'
            WHEN NOT to_jsonb(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = target)) @> (t -> 'parents')
                THEN 'detach'
            WHEN NOT millrace.column_names(target) @> (t -> 'columns') THEN 'drop or rename a column of' END;
        IF effect IS NULL AND t -> 'digest' <> 'null' THEN
            effect := CASE WHEN t -> 'digest' <> millrace.digest_other_rows(
                target, t -> 'columns', t ->> 'owned', user_path) THEN 'change values in' END;
        END IF;
        IF effect IS NOT NULL THEN
            RAISE 'the statement would % table %, which is also written by %', effect, t ->> 'label', t ->> 'others'
                USING ERRCODE = 'MR011',
                HINT = 'Once it is right for all the table''s writers, run it on the target yourself,'
                       ' and skip this LCR.'
                       ' If the other apply no longer writes there,'
                       ' delete its row from table millrace.table_writer, and retry.';
        END IF;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION millrace.owns_all, millrace.column_names, millrace.source_name, millrace.record_writer,
    millrace.writer_label, millrace.other_writers, millrace.shared_table_hint, millrace.has_rows,
    millrace.check_truncate, millrace.may_be_shared, millrace.shared_tables, millrace.digest_other_rows,
    millrace.has_composite_column, millrace.may_change_values, millrace.describe_shared_tables,
    millrace.check_shared_tables FROM PUBLIC;
