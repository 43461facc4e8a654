-- Constraint checks that run at the end of each source transaction.
--
-- With session_replication_role = replica, PostgreSQL checks neither foreign keys nor DEFERRABLE unique and
-- exclusion constraints. So apply's statements insert each row that they change into millrace.row_note, and
-- run_deferred_checks() checks those rows. Despite its name, row_note is simply the queue of pending checks: it
-- has the tableoid and ctid of each row's new version, and its old and new values in foreign keys. A row with
-- neither old nor new values records a TRUNCATE. No row of it is ever committed.

-- Returns the first row of a query that contains index expressions. Those are users' code, so it runs as the
-- apply user, in the session's default search path. The SET clauses restore both on return.
CREATE OR REPLACE FUNCTION millrace.query_index_as_user(
    query text, row_ids tid[], OUT ordinal bigint, OUT key_text text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET role = none AS $$
BEGIN
    PERFORM set_config('role', current_setting('millrace.apply_user'), true);
    SET LOCAL search_path TO DEFAULT;
    EXECUTE query INTO ordinal, key_text USING row_ids;
END $$;

-- Returns the first violation of a DEFERRABLE key or exclusion constraint by a queued row, if any. A row that
-- was changed again is no longer at its queued ctid, and is checked through its later entry.
CREATE OR REPLACE FUNCTION millrace.find_deferred_violation()
RETURNS TABLE (code text, relid oid, seq bigint, constraint_name text, message text, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k        record;
    query    text;
    ordinal  bigint;
    key_text text;
BEGIN
    FOR k IN
        SELECT changed.*, u.conname, u.contype, keys.*,
               format('SELECT t.ctid AS row_id, %s FROM ONLY %s t WHERE %s', keys.columns, u.conrelid::regclass,
                      coalesce(pg_get_expr(i.indpred, i.indrelid), 'true')) AS indexed,
               i.indexprs IS NULL AND i.indpred IS NULL AS is_plain
        FROM (SELECT n.relid, (n.new_row ->> 'tableoid')::oid AS leaf, array_agg(n.seq ORDER BY n.seq) AS seqs,
                     array_agg((n.new_row ->> 'ctid')::tid ORDER BY n.seq) AS row_ids
              FROM millrace.row_note n WHERE n.xid = pg_current_xact_id() AND n.new_row IS NOT NULL
              GROUP BY 1, 2) changed
        JOIN pg_constraint u ON u.conrelid = changed.leaf AND u.contype IN ('p', 'u', 'x') AND u.condeferrable
        JOIN pg_index i ON i.indexrelid = u.conindid
        CROSS JOIN LATERAL (
            SELECT string_agg(e.key, ', ' ORDER BY c.n) AS names,
                   string_agg(format('%s AS k%s', e.key, c.n), ', ') AS columns,
                   string_agg(format('coalesce(a.k%s::pg_catalog.text, ''null'')', c.n), ', ' ORDER BY c.n) AS fields,
                   string_agg(format('(b.k%1$s OPERATOR(%2$s.%3$s) a.k%1$s%4$s)', c.n,
                                     o.oprnamespace::regnamespace, o.oprname,
                                     -- pg_index has this column from PostgreSQL 15 on.
                                     CASE WHEN to_jsonb(i) ->> 'indnullsnotdistinct' = 'true'
                                          THEN format(' OR a.k%1$s IS NULL AND b.k%1$s IS NULL', c.n) END),
                              ' AND ') AS conflicts
            FROM unnest(i.indclass::oid[], u.conexclop) WITH ORDINALITY c(opclass, operator, n)
            CROSS JOIN LATERAL pg_get_indexdef(i.indexrelid, c.n::integer, false) e(key)
            JOIN pg_opclass l ON l.oid = c.opclass
            JOIN pg_operator o ON o.oid = coalesce(c.operator, (
                SELECT p.amopopr FROM pg_amop p
                WHERE (p.amopfamily, p.amoplefttype, p.amoprighttype, p.amopstrategy)
                    = (l.opcfamily, l.opcintype, l.opcintype, 3)))) keys
    LOOP
        query := format(
            'SELECT n.ordinal, pg_catalog.concat_ws('', '', %1$s)'
            ' FROM pg_catalog.unnest($1) WITH ORDINALITY n(row_id, ordinal),'
            ' LATERAL (%2$s AND t.ctid OPERATOR(pg_catalog.=) n.row_id OFFSET 0) a'
            ' WHERE EXISTS (SELECT FROM (%2$s) b WHERE %3$s AND b.row_id OPERATOR(pg_catalog.<>) a.row_id OFFSET 0)'
            ' ORDER BY 1 DESC LIMIT 1', k.fields, k.indexed, k.conflicts);
        IF k.is_plain THEN
            EXECUTE query INTO ordinal, key_text USING k.row_ids;
        ELSE
            SELECT r.ordinal, r.key_text INTO ordinal, key_text FROM millrace.query_index_as_user(query, k.row_ids) r;
        END IF;
        CONTINUE WHEN ordinal IS NULL;
        RETURN QUERY SELECT
            CASE k.contype WHEN 'x' THEN '23P01' ELSE '23505' END, k.relid, k.seqs[ordinal], k.conname::text,
            format(CASE k.contype WHEN 'x' THEN 'conflicting key value violates exclusion constraint "%s"'
                                  ELSE 'duplicate key value violates unique constraint "%s"' END, k.conname),
            format('Key (%s)=(%s) %s.', k.names, key_text,
                   CASE k.contype WHEN 'x' THEN 'conflicts with an existing key' ELSE 'already exists' END);
        RETURN;
    END LOOP;
END $$;

-- Checks the queued rows, empties the queue, and returns the first violation, if any.
CREATE OR REPLACE FUNCTION millrace.run_deferred_checks(foreign_keys boolean, user_path text)
RETURNS TABLE (code text, schema_name name, table_name name, seq bigint, constraint_name text,
               message text, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    violation record;
BEGIN
    SELECT * INTO violation FROM millrace.find_deferred_violation();
    IF NOT FOUND AND foreign_keys THEN
        SELECT '23503' AS code, * INTO violation FROM millrace.find_orphan(user_path);
    END IF;
    IF FOUND THEN
        RETURN QUERY
        SELECT violation.code, n.nspname, c.relname, violation.seq, violation.constraint_name, violation.message,
               violation.detail
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = violation.relid;
    END IF;
    DELETE FROM millrace.row_note n WHERE n.xid = pg_current_xact_id();
END $$;

-- The same for the rows of several source transactions, under enforce_foreign_keys. Their `seq` is the number of
-- their transaction. After false, the caller must roll back, and check the transactions one at a time.
CREATE OR REPLACE FUNCTION millrace.pass_shared_checks(user_path text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF millrace.may_have_missed_cascade() THEN
        RETURN false;
    END IF;
    PERFORM FROM millrace.run_deferred_checks(true, user_path);
    RETURN NOT FOUND;
END $$;

REVOKE ALL ON FUNCTION millrace.query_index_as_user, millrace.find_deferred_violation,
    millrace.run_deferred_checks, millrace.pass_shared_checks FROM PUBLIC;
