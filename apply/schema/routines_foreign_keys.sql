-- Foreign key checks and actions for enforce_foreign_keys.
--
-- A replica session does not enforce foreign keys. An ordinary session would, but it would also fire the
-- target's triggers and repeat the source's cascades. So the keys are checked here, once all the rows of a
-- source transaction are written, from the queue in millrace.row_note (see routines_deferred_checks.sql).

-- SQL fragments for one foreign key, in terms of parent row p, child row c and queued row n. With `of_parent`,
-- n supplies a parent's old key, and otherwise a child's new key.
CREATE OR REPLACE FUNCTION millrace.foreign_key_sql(
    key_oid oid, of_parent boolean,
    OUT key_changed text, OUT finds_parent text, OUT finds_child text, OUT is_orphan text, OUT key_text text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT format('%s AND ARRAY[%s] IS DISTINCT FROM ARRAY[%s]', string_agg(field || ' IS NOT NULL', ' AND '),
                  string_agg(format('n.old_row ->> %L', key_name), ', '),
                  string_agg(format('n.new_row ->> %L', key_name), ', ')),
           string_agg(format('p.%I %s %s::%s', p.attname, equals, field, type), ' AND '),
           string_agg(format('%s::%s %s c.%I', field, type, equals, c.attname), ' AND '),
           format('%s AND NOT EXISTS (SELECT FROM %s p WHERE %s)',
                  string_agg(format('c.%I IS NOT NULL', c.attname), ' AND '), millrace.rows_of(min(f.confrelid)),
                  string_agg(format('p.%I %s c.%I', p.attname, equals, c.attname), ' AND ')),
           format('format(%L, %L, concat_ws(%L, %s))', 'Key (%s)=(%s)', string_agg(key_name, ', ' ORDER BY k.n), ', ',
                  string_agg(field, ', ' ORDER BY k.n))
    INTO key_changed, finds_parent, finds_child, is_orphan, key_text
    FROM pg_constraint f
    CROSS JOIN LATERAL unnest(f.conkey, f.confkey, f.conpfeqop) WITH ORDINALITY k(child, parent, operator, n)
    JOIN pg_attribute c ON c.attrelid = f.conrelid AND c.attnum = k.child
    JOIN pg_attribute p ON p.attrelid = f.confrelid AND p.attnum = k.parent
    JOIN pg_operator o ON o.oid = k.operator
    CROSS JOIN LATERAL (SELECT CASE WHEN of_parent THEN p.attname ELSE c.attname END,
                               format_type(CASE WHEN of_parent THEN p.atttypid ELSE c.atttypid END, -1),
                               format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)
                       ) a(key_name, type, equals)
    CROSS JOIN LATERAL format('(n.%s ->> %L)', CASE WHEN of_parent THEN 'old_row' ELSE 'new_row' END, key_name) field
    WHERE f.oid = key_oid;
END $$;

-- Applies the foreign key's action (CASCADE, SET NULL or SET DEFAULT) to the children that the source's changes
-- did not cover. These writes originate on the target, so its triggers and further cascades fire.
CREATE OR REPLACE FUNCTION millrace.cascade(
    f pg_constraint, action "char", old_row jsonb, new_row jsonb, finds_child text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- ON DELETE SET NULL may name some of the columns, from PostgreSQL 15 on.
    only_these jsonb := CASE WHEN new_row IS NULL THEN nullif(to_jsonb(f) -> 'confdelsetcols', 'null') END;
    statement  text;
BEGIN
    IF action = 'c' AND new_row IS NULL THEN
        statement := format('DELETE FROM %s c USING', millrace.rows_of(f.conrelid));
    ELSE
        SELECT format('UPDATE %s c SET %s FROM', millrace.rows_of(f.conrelid), string_agg(format('%I = %s', c.attname,
                   CASE action WHEN 'n' THEN 'NULL' WHEN 'd' THEN 'DEFAULT'
                               ELSE format('%L::%s', new_row ->> p.attname, format_type(p.atttypid, -1)) END), ', '))
        INTO statement
        FROM unnest(f.conkey, f.confkey) k(child, parent)
        JOIN pg_attribute c ON c.attrelid = f.conrelid AND c.attnum = k.child
        JOIN pg_attribute p ON p.attrelid = f.confrelid AND p.attnum = k.parent
        WHERE coalesce(only_these @> to_jsonb(k.child), true);
    END IF;
    PERFORM millrace.set_replication_role('origin');
    PERFORM millrace.run_as_user(
        format('%s (SELECT %L::pg_catalog.jsonb) n(old_row) WHERE %s', statement, old_row, finds_child), user_path);
    PERFORM millrace.set_replication_role('replica');
END $$;

-- Runs the foreign keys' actions for the queued rows, and returns the first violation, if any.
CREATE OR REPLACE FUNCTION millrace.find_orphan(user_path text)
RETURNS TABLE (relid oid, seq bigint, constraint_name text, message text, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job              record;
    f                pg_constraint;
    sql              record;
    queued           record;
    action           "char";
    no_child_changed boolean;
BEGIN
    -- Parents come first, because a cascade may remove a child that would fail its check.
    FOR job IN
        SELECT k AS key, t.relid, t.truncated_at, side.of_parent
        FROM (SELECT n.relid, min(n.seq) FILTER (WHERE n.old_row IS NULL AND n.new_row IS NULL) AS truncated_at
              FROM millrace.row_note n WHERE n.xid = pg_current_xact_id() GROUP BY n.relid) t
        CROSS JOIN (VALUES (true), (false)) side(of_parent)
        JOIN pg_constraint k ON k.contype = 'f' AND k.conparentid = 0
         AND CASE WHEN side.of_parent THEN k.confrelid ELSE k.conrelid END
             = ANY (t.relid || ARRAY(SELECT a.relid::oid FROM pg_partition_ancestors(t.relid) a))
        ORDER BY side.of_parent DESC, k.oid
    LOOP
        f := job.key;
        SELECT * INTO sql FROM millrace.foreign_key_sql(f.oid, job.of_parent);
        IF job.of_parent AND job.truncated_at IS NOT NULL THEN
            EXECUTE format('SELECT $1 FROM %s c WHERE %s LIMIT 1', millrace.rows_of(f.conrelid), sql.is_orphan)
            INTO seq USING job.truncated_at;
            detail := format('Table %s refers to rows that were truncated.', f.conrelid::regclass);
        END IF;
        IF NOT job.of_parent AND f.confmatchtype = 'f' AND cardinality(f.conkey) > 1 THEN
            EXECUTE format(
                'SELECT min(n.seq) FROM millrace.row_note n WHERE n.xid = pg_current_xact_id() AND n.relid = $1'
                ' AND EXISTS (SELECT FROM %s c WHERE c.tableoid = (n.new_row ->> ''tableoid'')::oid'
                ' AND c.ctid = (n.new_row ->> ''ctid'')::tid'
                ' AND num_nulls(%s) NOT IN (0, $2) OFFSET 0)', millrace.rows_of(job.relid),
                (SELECT string_agg(format('c.%I', attname), ', ') FROM pg_attribute
                 WHERE attrelid = f.conrelid AND attnum = ANY (f.conkey)))
            INTO seq USING job.relid, cardinality(f.conkey);
            detail := 'MATCH FULL does not allow mixing of null and nonnull key values.';
        END IF;
        -- If a key moved from one parent to another and the source changed no child, then the children with
        -- that key still belong to the first parent.
        no_child_changed := job.of_parent AND f.confupdtype IN ('c', 'n', 'd') AND NOT EXISTS (
            SELECT FROM millrace.row_note n
            WHERE n.xid = pg_current_xact_id() AND n.old_row IS NOT NULL
              AND f.conrelid = ANY (n.relid || ARRAY(SELECT a.relid::oid FROM pg_partition_ancestors(n.relid) a)));
        -- FOR KEY SHARE keeps the target's own application from deleting the parent before this transaction
        -- commits.
        FOR queued IN EXECUTE format(
            'SELECT n.*, %1$s AS key_text, EXISTS (SELECT FROM %3$s p WHERE %4$s) AS reused FROM millrace.row_note n'
            ' WHERE n.xid = pg_current_xact_id() AND n.relid = $1 AND CASE WHEN NOT (%2$s) THEN false'
            ' WHEN EXISTS (SELECT FROM %3$s p WHERE %4$s FOR KEY SHARE)'
            ' AND NOT ($2 AND n.new_row IS NOT NULL) THEN false'
            ' ELSE EXISTS (SELECT FROM %5$s c WHERE %6$s OFFSET 0) END ORDER BY n.seq',
            sql.key_text, sql.key_changed, millrace.rows_of(f.confrelid), sql.finds_parent,
            millrace.rows_of(f.conrelid), sql.finds_child) USING job.relid, no_child_changed
        LOOP
            action := CASE WHEN queued.new_row IS NULL THEN f.confdeltype ELSE f.confupdtype END;
            detail := CASE
                WHEN queued.reused
                    THEN format('%s went to another row before its children could follow.', queued.key_text)
                WHEN job.of_parent
                    THEN format('%s is still referenced from table %s.', queued.key_text, f.conrelid::regclass)
                ELSE format('%s is not present in table %s.', queued.key_text, f.confrelid::regclass) END;
            IF job.of_parent AND action IN ('c', 'n', 'd') AND NOT queued.reused THEN
                BEGIN
                    PERFORM millrace.cascade(f, action, queued.old_row, queued.new_row, sql.finds_child, user_path);
                    CONTINUE;
                EXCEPTION WHEN integrity_constraint_violation THEN
                    detail := format('%s could not cascade: %s.', queued.key_text, SQLERRM);
                END;
            END IF;
            seq := queued.seq;
            EXIT;
        END LOOP;
        CONTINUE WHEN seq IS NULL;

        relid := job.relid;
        constraint_name := f.conname;
        message := format('%s on table %s violates foreign key constraint "%s"',
                          CASE WHEN job.of_parent THEN 'update or delete' ELSE 'insert or update' END,
                          relid::regclass, f.conname);
        RETURN NEXT;
        RETURN;
    END LOOP;
END $$;

-- Whether a foreign key's action may have been due at the end of one of the transactions in the queue. It was if a
-- parent had lost a key that a child still had. That child either has the key now, or has left it in a later
-- transaction. The planner takes the queue for empty, so it must not join it to itself in a nested loop.
CREATE OR REPLACE FUNCTION millrace.may_have_missed_cascade()
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = off AS $$
DECLARE
    f      record;
    missed boolean;
BEGIN
    FOR f IN
        SELECT t.relid, k.conrelid, k.confdeltype IN ('c', 'n', 'd') AS on_delete,
               k.confupdtype IN ('c', 'n', 'd') AS on_update, sql.*,
               k.conrelid || ARRAY(SELECT p.relid::oid FROM pg_partition_tree(k.conrelid) p) AS child_tables,
               (SELECT string_agg(format('(m.old_row ->> %L)::%s %s AS %I', attname, format_type(atttypid, -1),
                                         'COLLATE ' || nullif(attcollation, 0)::regcollation, attname), ', ')
                FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)) AS old_child
        FROM (SELECT DISTINCT n.relid FROM millrace.row_note n
              WHERE n.xid = pg_current_xact_id() AND n.old_row IS NOT NULL) t
        JOIN pg_constraint k ON k.contype = 'f' AND k.conparentid = 0
         AND k.confrelid = ANY (t.relid || ARRAY(SELECT a.relid::oid FROM pg_partition_ancestors(t.relid) a))
         AND ARRAY[k.confdeltype, k.confupdtype] && '{c,n,d}'
        CROSS JOIN LATERAL millrace.foreign_key_sql(k.oid, true) sql
    LOOP
        EXECUTE format(
            'WITH n AS MATERIALIZED (SELECT * FROM millrace.row_note n WHERE n.xid = pg_current_xact_id()'
            ' AND n.relid = $1 AND CASE WHEN n.new_row IS NULL THEN $2 ELSE $3 END AND %1$s)'
            ' SELECT EXISTS (SELECT FROM n WHERE EXISTS (SELECT FROM %2$s c WHERE %3$s OFFSET 0))'
            ' OR EXISTS (SELECT FROM n, (SELECT m.seq AS "$seq", %4$s FROM millrace.row_note m'
            ' WHERE m.xid = pg_current_xact_id() AND (m.old_row ->> ''tableoid'')::oid = ANY ($4) OFFSET 0) c'
            ' WHERE %3$s AND c."$seq" > n.seq)',
            f.key_changed, millrace.rows_of(f.conrelid), f.finds_child, f.old_child)
        INTO missed USING f.relid, f.on_delete, f.on_update, f.child_tables;
        IF missed THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

REVOKE ALL ON FUNCTION millrace.foreign_key_sql, millrace.cascade, millrace.find_orphan,
    millrace.may_have_missed_cascade FROM PUBLIC;
