-- Passes the differences of a merge (routines_copy_merge.sql) to handlers.
--
-- A handler that runs instead of the write may leave the table different from the source: it may alter rows,
-- drop them, or only mark them as deleted. A difference then does not show whether the handler has already seen
-- that change. So the handler is tried in a subtransaction. If the call changes the table's row, the change was
-- new. If it leaves the row as it was, the call is rolled back. If it only writes to other tables, the answer
-- is unknown.

-- Prepares the handlers' statements, so that the server infers the parameter types as it does for streamed
-- changes.
CREATE OR REPLACE FUNCTION millrace.prepare_handlers(handling jsonb, user_path text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT millrace.run_as_user(format('PREPARE %I AS %s', name, sql), user_path)
    FROM (SELECT DISTINCT 'millrace ' || hashtextextended(s ->> 'sql', 0), s ->> 'sql'
          FROM jsonb_array_elements(handling -> 'statements') s) x(name, sql)
    WHERE name NOT IN (SELECT p.name FROM pg_prepared_statements p)
$$;

-- Runs the handlers' prepared statements for one LCR. Each parameter is a JSON path into the LCR, and the empty
-- path is the whole LCR.
CREATE OR REPLACE FUNCTION millrace.call_handlers(handling jsonb, lcr jsonb, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement jsonb;
    arguments text;
    missing   text;
BEGIN
    FOR statement IN SELECT jsonb_array_elements(handling -> 'statements') LOOP
        SELECT string_agg(quote_nullable(lcr #>> path), ', ' ORDER BY n),
               min(path[2]) FILTER (WHERE lcr ? path[1] AND lcr #> path IS NULL)
        INTO arguments, missing
        FROM jsonb_array_elements(statement -> 'parameters') WITH ORDINALITY p(steps, n),
             LATERAL (SELECT ARRAY(SELECT jsonb_array_elements_text(steps))) x(path);
        IF missing IS NOT NULL THEN
            RAISE 'a statement handler needs column "%", which the resync lacks', missing USING ERRCODE = 'MR002';
        END IF;
        PERFORM millrace.run_as_user(format('EXECUTE %I%s', 'millrace ' || hashtextextended(statement ->> 'sql', 0),
                                            '(' || arguments || ')'), user_path);
    END LOOP;
END $$;

-- The number of transaction ids that this backend holds. It grows by one when a subtransaction first writes.
CREATE OR REPLACE FUNCTION millrace.count_own_xids()
RETURNS bigint LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(*) FROM pg_locks WHERE locktype = 'transactionid' AND pid = pg_backend_pid()
$$;

-- Those of the columns `names` whose values differ between two images of a row.
CREATE OR REPLACE FUNCTION millrace.changed_columns(a jsonb, b jsonb, names jsonb)
RETURNS text[] LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT name FROM jsonb_array_elements_text(names) name WHERE a -> name <> b -> name)
$$;

-- Calls the handlers if they have not seen the change. Returns false if that cannot be determined. `plan`
-- includes the keys that send_differences_to_handlers() adds.
CREATE OR REPLACE FUNCTION millrace.call_handlers_if_new(plan jsonb, handling jsonb, lcr jsonb)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path       text := plan ->> 'path';
    key_values jsonb := coalesce(lcr -> 'old', lcr -> 'new');
    by_key     text := (
        SELECT string_agg(format('t.%I %s', name, coalesce('= ' || quote_literal(key_values ->> name), 'IS NULL')),
                            ' AND ')
        FROM jsonb_array_elements_text(lcr -> 'key') name);
    lookup     text := format('SELECT %s FROM %s t WHERE %s', plan ->> 'whole_row', plan ->> 'rows', by_key);
    before     jsonb := (SELECT r FROM millrace.select_as_user(lookup, path) r LIMIT 1);
    after      jsonb;
    repeated   jsonb;
    outcome    text;
BEGIN
    BEGIN
        PERFORM millrace.call_handlers(handling, lcr, path);
        after := (SELECT r FROM millrace.select_as_user(lookup, path) r LIMIT 1);
        IF (before IS NULL) <> (after IS NULL)
           OR lcr ->> 'op' = 'update' AND millrace.changed_columns(before, after, plan -> 'significant') <> '{}' THEN
            RETURN true;
        ELSIF before IS NOT DISTINCT FROM after THEN
            outcome := CASE WHEN millrace.count_own_xids() > (plan ->> 'xids')::bigint THEN 'unknown' ELSE 'seen' END;
        ELSIF lcr ->> 'op' = 'update' THEN
            outcome := 'seen';
        ELSE
            -- The handler has marked the row. Call it again with another SCN and time: a mark that differs with
            -- each call, such as a timestamp, proves the change new only if it was unset before.
            PERFORM millrace.call_handlers(
                handling,
                lcr || jsonb_build_object('scn', (lcr ->> 'scn')::bigint + 1, 'time', '2000-01-01T00:00:00.000000Z'),
                path);
            repeated := (SELECT r FROM millrace.select_as_user(lookup, path) r LIMIT 1);
            SELECT CASE WHEN bool_or(coalesce(before ->> name, 'infinity') = 'infinity'
                                     OR NOT plan -> 'times' ? name AND after -> name = repeated -> name) THEN 'new'
                        WHEN bool_or(NOT plan -> 'times' ? name) THEN 'unknown'
                        ELSE 'seen' END
            INTO outcome
            FROM unnest(millrace.changed_columns(before, after, plan -> 'all')) name;
        END IF;
        RAISE SQLSTATE 'MRUND';
    EXCEPTION WHEN SQLSTATE 'MRUND' THEN
        NULL;
    WHEN unique_violation THEN
        outcome := 'unknown';
    WHEN SQLSTATE 'MR001' THEN
        -- The LCR's old values come from the table, so the handler may have transformed them once already and
        -- now a second time. Try again with only the key.
        key_values := (SELECT jsonb_object_agg(key, value) FROM jsonb_each(lcr -> 'old') WHERE lcr -> 'key' ? key);
        IF key_values IS NULL OR key_values = lcr -> 'old' THEN
            RAISE;
        END IF;
        RETURN millrace.call_handlers_if_new(plan, handling, lcr || jsonb_build_object('old', key_values));
    END;
    IF outcome = 'new' THEN
        PERFORM millrace.call_handlers(handling, lcr, path);
    ELSIF outcome = 'seen' AND lcr ->> 'op' = 'update' THEN
        -- Columns that DDL added still get the values that the handler computed.
        PERFORM millrace.run_as_user(format('UPDATE %s t SET %s WHERE %s', plan ->> 'rows',
                                            string_agg(format('%I = %L', name, after ->> name), ', '), by_key), path)
        FROM unnest(millrace.changed_columns(before, after, plan -> 'added')) name HAVING count(*) > 0;
    END IF;
    RETURN outcome <> 'unknown';
END $$;

-- Makes an LCR of each difference of one kind, and passes it to the handlers. `lcr_count` is the number of LCRs
-- made so far, and the new number is returned.
CREATE OR REPLACE FUNCTION millrace.send_differences_to_handlers(plan jsonb, kind text, lcr_count bigint)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    handling jsonb := plan #> ARRAY['handlers', kind];
    target   regclass := plan ->> 'target';
    is_trial boolean := handling -> 'replaces' = 'true' AND plan -> 'has_key' = 'true';
    images   jsonb;
    lcr      jsonb;
BEGIN
    -- An update counts as new if it changes a `significant` column. `times` are the date and time columns.
    SELECT plan || jsonb_build_object(
               'all', jsonb_agg(attname),
               'times', coalesce(jsonb_agg(attname) FILTER (WHERE typcategory = 'D'), '[]'),
               'significant', jsonb_agg(attname) FILTER (
                   WHERE plan -> 'compared' ? attname
                      OR plan -> 'lacks_columns' = 'true' AND typcategory <> 'D' AND NOT plan -> 'added' ? attname),
               'whole_row', millrace.row_image_sql('t', target, jsonb_agg(attname))
                            || ' OPERATOR(pg_catalog.||) pg_catalog.jsonb_build_object(''ctid'', t.ctid)',
               'xids', millrace.count_own_xids())
    INTO plan
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = target AND attnum > 0;
    PERFORM millrace.prepare_handlers(handling, plan ->> 'path');
    FOR images IN SELECT * FROM millrace.select_as_user(format(
        'SELECT pg_catalog.jsonb_build_object(%s) FROM millrace.copy_difference d %s %s'
        ' WHERE d.kind OPERATOR(pg_catalog.=) %L ORDER BY d.stage_tid, d.row_tid',
        concat_ws(', ', CASE WHEN kind <> 'insert'
                             THEN '''old'', ' || millrace.row_image_sql('t', target, plan -> 'copied') END,
                        CASE WHEN kind <> 'delete' THEN '''new'', ' || (plan ->> 'new') END),
        CASE WHEN kind <> 'insert' THEN format('JOIN %s t ON %s', plan ->> 'rows', millrace.table_join_sql()) END,
        CASE WHEN kind <> 'delete' THEN format('JOIN %s s ON %s', plan ->> 'staged', millrace.stage_join_sql()) END,
        kind), plan ->> 'path')
    LOOP
        lcr := (plan -> 'lcr') || images || jsonb_build_object('op', replace(kind, 'insert', 'copy'), 'seq', lcr_count);
        -- The old values are the target's, whose columns may allow NULL.
        IF lcr ?& '{old, not_null}' THEN
            lcr := jsonb_set(lcr, '{not_null}', (lcr -> 'not_null') - ARRAY(
                SELECT key FROM jsonb_each(lcr -> 'old') WHERE value = 'null'));
        END IF;
        lcr_count := lcr_count + 1;
        IF is_trial THEN
            CONTINUE WHEN millrace.call_handlers_if_new(plan, handling, lcr);
            CONTINUE WHEN NOT millrace.resolve_ambiguity(plan, format('give %ss to a handler', kind),
                                                         'the table does not show whether it has already seen them');
        END IF;
        PERFORM millrace.call_handlers(handling, lcr, plan ->> 'path');
    END LOOP;
    RETURN lcr_count;
END $$;

-- Passes every staged row to the insert handlers. This is for a table that does not exist on the target.
CREATE OR REPLACE FUNCTION millrace.send_stage_to_handlers(plan jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lcr jsonb;
BEGIN
    PERFORM millrace.prepare_handlers(plan #> '{handlers,insert}', plan ->> 'path');
    FOR lcr IN EXECUTE format('SELECT lcr FROM %s', plan ->> 'stage') LOOP
        PERFORM millrace.call_handlers(plan #> '{handlers,insert}', lcr, plan ->> 'path');
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION millrace.prepare_handlers, millrace.call_handlers, millrace.count_own_xids,
    millrace.changed_columns, millrace.call_handlers_if_new, millrace.send_differences_to_handlers,
    millrace.send_stage_to_handlers FROM PUBLIC;
