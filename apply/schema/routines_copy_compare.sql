-- Compares a staged copy with its table, and lists the differences in millrace.copy_difference.
-- routines_copy_merge.sql has the design, and writes them.

-- Formats `pattern` once for each name, which %1$I refers to, and joins the results.
CREATE OR REPLACE FUNCTION millrace.format_each(pattern text, names jsonb, separator text DEFAULT ', ')
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(pattern, name), separator ORDER BY n)
    FROM jsonb_array_elements_text(names) WITH ORDINALITY e(name, n)
$$;

-- SQL for a jsonb object with those columns of row `alias`, in the form that values have in an LCR.
CREATE OR REPLACE FUNCTION millrace.row_image_sql(alias text, relation regclass, names jsonb)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_agg(format(
               CASE WHEN atttypid IN ('bool'::regtype, 'int2'::regtype, 'int4'::regtype)
                    THEN 'pg_catalog.jsonb_build_object(%2$L, %1$s.%2$I)'
                    ELSE 'pg_catalog.jsonb_build_object(%2$L, CASE pg_catalog.num_nulls(%1$s.%2$I) WHEN 0 THEN'
                         ' pg_catalog.format(''%%s'', %1$s.%2$I) END)' END,
               alias, attname), ' OPERATOR(pg_catalog.||) '), '''{}''::pg_catalog.jsonb')
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND names ? attname
$$;

-- SQL for a hash of those columns of row `alias`. Rows are compared as text, because some types have no
-- equality operator, and for others it accepts values that differ.
CREATE OR REPLACE FUNCTION millrace.digest_sql(alias text, names jsonb)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN names = '[]' THEN '''''::pg_catalog.bytea'
                ELSE format('pg_catalog.sha256(pg_catalog.textsend(ROW(%s)::pg_catalog.text))',
                            millrace.format_each(alias || '.%1$I', names)) END
$$;

-- Gathers what the merge needs to know. The result is `setup` (see merge_copy) with these keys added:
--
--   target, rows         the table's name, and its FROM clause; NULL if only handlers take its rows
--   stage, staged, new   the staging table's name; a subquery on it with the table's columns; SQL for its
--                        row s as the "new" of an LCR
--   lcr                  the fields shared by all LCRs that are made for handlers
--   copied               the table's columns that the copy has values for
--   added, converted     those of them that a table rewrite on the target filled, or converted
--   compared             the copied columns, without the added ones
--   identities           the copied columns that are GENERATED ALWAYS AS IDENTITY
--   matched              the columns by which rows are paired: the key if `has_key`, else all that were
--                        neither added nor converted
--   key_is_rewritten     a key column is added or converted
--   rewritten_by         the transaction of that rewrite
--   lacks_columns        the copy has columns that the table lacks, or that have an incompatible type
--   omits, omits_some    the operations that rules always, or sometimes, keep from the table
--   missed               the operations that capture did not send while the table awaited the copy
--   others               the table's other writers, for messages, or NULL
--   is_in_pair           local writes to the table are known to be replicated back to the source
--   may_replicate_back   they are, or may be
--   has_triggers         the table has triggers that fire for apply
CREATE OR REPLACE FUNCTION millrace.plan_merge(copy_ millrace.apply_table, lcr jsonb, setup jsonb, user_path text)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target   regclass := (
        SELECT oid FROM pg_class
        WHERE relkind IN ('r', 'p') AND oid = to_regclass(format('%I.%I', copy_.schema_name, copy_.table_name)));
    stage    regclass := format('millrace.%I', copy_.stage);
    sent     text[] := CASE WHEN copy_.stages_lcrs THEN copy_.column_names
                            ELSE ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = stage AND attnum > 0) END;
    key_     text[] := coalesce(copy_.key_columns, ARRAY(
                 SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                 WHERE conrelid = target AND contype = 'p'));
    awaited  millrace.awaited_copy := (SELECT a FROM millrace.awaited_copy a
                                       WHERE (apply, relid) = (copy_.apply, target));
    c        record;
    has_key  boolean;
    mismatch text[] := '{}';
BEGIN
    -- A handler may store values of another type than the source's. Such a column cannot be compared.
    FOR c IN SELECT attname::text, format_type(atttypid, atttypmod) AS type FROM pg_attribute
             WHERE attrelid = target AND attnum > 0 AND attname = ANY (sent) AND copy_.stages_lcrs
    LOOP
        BEGIN
            PERFORM millrace.count_as_user(
                format('SELECT pg_catalog.count((lcr #>> %L)::%s) FROM %s', ARRAY['new', c.attname], c.type, stage),
                user_path);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
            mismatch := mismatch || c.attname;
        END;
    END LOOP;
    SELECT coalesce(array_agg(name), '{}') AS copied,
           coalesce(array_agg(name) FILTER (WHERE is_added), '{}') AS added,
           coalesce(array_agg(name) FILTER (WHERE is_converted AND NOT is_added), '{}') AS converted,
           coalesce(array_agg(name) FILTER (WHERE NOT is_added), '{}') AS compared,
           coalesce(array_agg(name) FILTER (WHERE NOT is_added AND NOT is_converted), '{}') AS not_rewritten,
           coalesce(array_agg(name) FILTER (WHERE attidentity = 'a'), '{}') AS identities,
           string_agg(format('(lcr #>> %L)::%s AS %I', ARRAY['new', name], format_type(atttypid, atttypmod), name),
                      ', ') AS casts
    INTO c
    FROM pg_attribute,
         LATERAL (SELECT attname::text,
                         coalesce(attnum = ANY (awaited.added), false),
                         coalesce(attnum = ANY (awaited.converted), false)) a(name, is_added, is_converted)
    WHERE attrelid = target AND attnum > 0 AND attname = ANY (sent) AND attname <> ALL (mismatch) AND attgenerated = '';
    -- Key values that a rewrite computed on the target may not match those in the staging table.
    has_key := key_ <> '{}' AND key_ <@ c.not_rewritten;
    RETURN setup || jsonb_build_object(
        'apply', copy_.apply, 'schema', copy_.schema_name, 'table', copy_.table_name,
        'resolution', copy_.resolution,
        'path', user_path,
        'target', target::text,
        'rows', millrace.rows_of(target),
        'stage', stage::text,
        'staged', format('(SELECT %s FROM %s)',
                         CASE WHEN copy_.stages_lcrs THEN concat_ws(', ', 'ctid', 'lcr AS "millrace lcr"', c.casts)
                              ELSE 'ctid, *' END,
                         stage),
        'new', CASE WHEN copy_.stages_lcrs THEN 's."millrace lcr" OPERATOR(pg_catalog.->) ''new'''
                    ELSE millrace.row_image_sql('s', stage, to_jsonb(sent)) END,
        'lcr', lcr - '{rows, omits, omits_some, kept_when, missed, last, prev, last_commit}'::text[]
                   || copy_.described
                   || jsonb_build_object('key', CASE WHEN has_key OR target IS NULL THEN key_ ELSE '{}' END),
        'has_key', has_key,
        'key_is_rewritten', key_ && (c.added || c.converted),
        'matched', CASE WHEN has_key THEN key_ ELSE c.not_rewritten END,
        'copied', c.copied,
        'compared', c.compared,
        'added', c.added,
        'converted', c.converted,
        'identities', c.identities,
        'rewritten_by', awaited.rewritten_by::text,
        'lacks_columns', mismatch <> '{}' OR EXISTS (
            SELECT unnest(sent) EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = target),
        'omits', CASE WHEN copy_.is_first THEN '[]' ELSE coalesce(lcr -> 'omits', '[]') END,
        'omits_some', CASE WHEN copy_.is_first THEN '[]' ELSE coalesce(lcr -> 'omits_some', '[]') END,
        'missed', coalesce(lcr -> 'missed', '[]'),
        'is_first', copy_.is_first,
        'others', millrace.other_writers(copy_.apply, target, lcr, setup ->> 'owned'),
        'is_in_pair', target IS NOT NULL AND millrace.replicates_back(copy_.apply, target),
        'may_replicate_back', target IS NOT NULL
                              AND (millrace.replicates_back(copy_.apply, target)
                                   OR millrace.may_replicate_back(target)),
        'has_triggers', EXISTS (SELECT FROM pg_trigger
                                WHERE tgrelid = ANY (millrace.with_descendants(target)::oid[])
                                  AND tgenabled IN ('A', 'R')));
END $$;

-- The number of differences of one kind.
CREATE OR REPLACE FUNCTION millrace.count_differences(kind_ text)
RETURNS bigint LANGUAGE sql SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
    SELECT count(*) FROM millrace.copy_difference WHERE kind = kind_
$$;

-- The SQL condition that joins a difference d to its row t of the table.
CREATE OR REPLACE FUNCTION millrace.table_join_sql()
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 't.tableoid OPERATOR(pg_catalog.=) d.table_oid AND t.ctid OPERATOR(pg_catalog.=) d.row_tid'
$$;

-- The SQL condition that joins a difference d to its row s of the staging table.
CREATE OR REPLACE FUNCTION millrace.stage_join_sql()
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 's.ctid OPERATOR(pg_catalog.=) d.stage_tid'
$$;

-- Fills millrace.copy_difference. Rows are paired by key, or by their values if there is no key. Duplicates are
-- paired in order.
CREATE OR REPLACE FUNCTION millrace.find_differences(plan jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
DECLARE
    side     text :=
        '(SELECT *, pg_catalog.row_number() OVER (PARTITION BY matched ORDER BY compared, added) AS n FROM '
        '(SELECT %s AS table_oid, r.ctid AS tid, %s AS matched, %s AS compared, %s AS added FROM %s r %s) x)';
    matched  text := millrace.digest_sql('r', plan -> 'matched');
    compared text := millrace.digest_sql('r', CASE WHEN plan -> 'has_key' = 'true' THEN plan -> 'compared'
                                                   ELSE plan -> 'converted' END);
    added    text := millrace.digest_sql('r', plan -> 'added');
BEGIN
    DELETE FROM millrace.copy_difference;
    PERFORM millrace.count_as_user(format(
        'INSERT INTO millrace.copy_difference SELECT * FROM (SELECT CASE'
        ' WHEN t.tid IS NULL THEN ''insert'''
        ' WHEN s.tid IS NULL THEN ''delete'''
        ' WHEN %L OR t.compared OPERATOR(pg_catalog.<>) s.compared THEN ''update'''
        ' WHEN %L OR t.added OPERATOR(pg_catalog.<>) s.added THEN ''fill'' END AS kind,'
        ' t.table_oid, t.tid, s.tid'
        ' FROM %s t FULL JOIN %s s ON t.matched OPERATOR(pg_catalog.=) s.matched AND t.n OPERATOR(pg_catalog.=) s.n) d'
        ' WHERE kind IS NOT NULL',
        -- Only a handler knows where the values of a missing column go, so every row may differ.
        plan -> 'lacks_columns' = 'true',
        -- The next database of a chain has computed its own values for the added columns. It needs every row's,
        -- even where this database's happen to be right.
        plan -> 'added' <> '[]' AND plan -> 'is_in_pair' = 'false' AND millrace.is_captured(),
        format(side, 'r.tableoid', matched, compared, added, plan ->> 'rows', 'WHERE ' || nullif(plan ->> 'owned', '')),
        format(side, '0', matched, compared, added, plan ->> 'staged', '')), plan ->> 'path');
END $$;

-- Discards the differences that rules are certain to have caused.
CREATE OR REPLACE FUNCTION millrace.exclude_kept_rows(plan jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
BEGIN
    IF plan -> 'omits' ? 'delete' THEN
        DELETE FROM millrace.copy_difference WHERE kind = 'delete';
    ELSIF plan -> 'omits_some' ? 'delete' AND plan ? 'kept_when' THEN
        BEGIN
            PERFORM millrace.count_as_user(format(
                'DELETE FROM millrace.copy_difference d WHERE kind OPERATOR(pg_catalog.=) ''delete'' AND EXISTS '
                '(SELECT FROM %s t WHERE %s AND EXISTS (SELECT FROM (SELECT t.*) old WHERE %s))',
                plan ->> 'rows', millrace.table_join_sql(), plan ->> 'kept_when'), plan ->> 'path');
        EXCEPTION WHEN undefined_column OR undefined_function OR cannot_coerce OR data_exception THEN
            NULL;  -- The condition does not fit the table's columns, so these rows stay ambiguous.
        END;
    END IF;
    IF plan -> 'omits' ? 'update' AND plan -> 'converted' = '[]' THEN
        UPDATE millrace.copy_difference SET kind = 'fill' WHERE kind = 'update';
    END IF;
END $$;

REVOKE ALL ON FUNCTION millrace.format_each, millrace.row_image_sql, millrace.digest_sql, millrace.plan_merge,
    millrace.count_differences, millrace.table_join_sql, millrace.stage_join_sql, millrace.find_differences,
    millrace.exclude_kept_rows FROM PUBLIC;
