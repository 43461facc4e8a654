-- An index that the source built concurrently must not stop the stream while the target builds it.
--
-- Apply first runs the statement like any other, but with a time limit. A small index is then done, and a
-- statement that is wrong is parked. If the time runs out, the statement is stored in millrace.postponed_ddl, in the
-- same transaction as apply's progress, and apply/index_build/ builds the index concurrently.
--
-- Invariants:
--   1. The row stays until the index is valid, so the build survives a crash and "millrace wait" waits for it.
--   2. Later DDL that may involve the index or its table does not run while the row exists. It waits, or is parked
--      if the build has failed.
--
-- Such a row has kind "index_build", or "failed_index_build" after a failure.
--
-- Rejected: choosing by the table's size, which says nothing of a slow expression or of a lock that is held.

-- The name that a CREATE INDEX gives, or NULL. Only by its name can an interrupted build be found.
CREATE OR REPLACE FUNCTION millrace.index_name_in(statement text) RETURNS name
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT (parse_ident(substring(
        statement FROM '(?i)^\s*create\s+(?:unique\s+)?index\s+(?:if\s+not\s+exists\s+)?("(?:[^"]|"")+"|[\w$]+)\s+on\M')))[1]
$$;

-- Called before a CREATE INDEX that has no handler, once begin_ddl() has planned it. Sets the time limit if the index
-- could be built in the background.
CREATE OR REPLACE FUNCTION millrace.limit_index_build(lcr jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name_  constant name := millrace.index_name_in(lcr ->> 'sql');
    writer constant name := coalesce(nullif(current_setting('millrace.apply_user'), 'none'), session_user);
    plan   constant jsonb := current_setting('millrace.ddl_plan')::jsonb -> (lcr ->> 'sql');
BEGIN
    -- The build could not be marked with its origin, so a capture of this database would send it back.
    IF lcr -> 'concurrently' IS DISTINCT FROM 'true' OR name_ IS NULL OR plan - 'postponed_tables' <> '{}'
       OR current_setting('millrace.builds_indexes') <> 'on' OR millrace.is_captured() THEN
        RETURN;
    END IF;
    PERFORM set_config('millrace.ddl_plan',
                       jsonb_build_object(lcr ->> 'sql', plan || '{"may_postpone": true}')::text, true),
            set_config('statement_timeout', '800ms', true)
    FROM pg_class c
    WHERE c.oid = to_regclass(format('%I.%I', lcr ->> 'schema', lcr ->> 'table')) AND c.relkind = 'r'
      AND NOT EXISTS (SELECT FROM pg_class WHERE (relname, relnamespace) = (name_, c.relnamespace))
      AND (pg_has_role(writer, c.relowner, 'USAGE') AND has_schema_privilege(writer, c.relnamespace, 'CREATE')
           OR millrace.is_restricted_login(writer)
              AND EXISTS (SELECT FROM pg_roles WHERE rolname = lcr ->> 'user' AND NOT millrace.is_ordinary(oid)));
END $$;

-- Runs a statement that has the time limit. If that runs out, the build goes to end_ddl() in setting
-- millrace.ddl_remaining.
CREATE OR REPLACE FUNCTION millrace.run_index_build(lcr jsonb, subject regclass, plan jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.run_ddl_plan(lcr, subject, plan - 'may_postpone');
EXCEPTION WHEN query_canceled THEN
    PERFORM set_config('millrace.ddl_remaining', '{"index_build": true}', true);
END $$;

CREATE OR REPLACE FUNCTION millrace.postpone_index_build(apply_name text, lcr jsonb, subject regclass)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO millrace.postponed_ddl (apply, subject, awaits, statement, kind, settings, names)
    VALUES (apply_name, subject, '{}', lcr ->> 'sql', 'index_build', millrace.settings_with_author(lcr), '{}')
$$;

-- Keeps a statement from running before an index that it may involve is built. A build waits for open transactions,
-- so this raises an error that makes apply roll back and try again.
--
-- A statement is independent if it is another concurrent build, or if it names neither the index nor a relative of
-- its table, and either creates something or is about another table and cannot cascade.
CREATE OR REPLACE FUNCTION millrace.await_index_builds(apply_name text, lcr jsonb, subject_ regclass, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    text_ constant text := lower(replace(lcr ->> 'sql', '""', '"'));
    b     record;
BEGIN
    FOR b IN
        SELECT p, p.id, p.kind, p.subject, millrace.index_name_in(p.statement) AS name, p.xmin,
               ARRAY(WITH RECURSIVE up(relid) AS (SELECT p.subject::oid
                                                  UNION SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = relid)
                     TABLE up) AS relatives
        FROM millrace.postponed_ddl p WHERE p.apply = apply_name AND p.kind LIKE '%index\_build' ORDER BY p.id
    LOOP
        CONTINUE WHEN lcr -> 'concurrently' = 'true';
        CONTINUE WHEN NOT coalesce(subject_::oid = ANY (b.relatives), false)
            AND NOT EXISTS (
                SELECT FROM (SELECT b.name UNION ALL SELECT relname FROM pg_class WHERE oid = ANY (b.relatives)) n(name)
                WHERE text_ ~ ('(^|[^\w$])' || regexp_replace(lower(name), '(\W)', '\\\1', 'g') || '($|[^\w$])'))
            AND (lcr ->> 'command' ~ '^(CREATE |GRANT|REVOKE|COMMENT)' AND text_ !~ '\mor\s+replace\s+function\M'
                 OR subject_ IS NOT NULL AND text_ !~ '\mcascade\s*;?\s*$');
        -- The builder cannot see a row of this very transaction.
        IF pg_xact_status(millrace.widen_xid(b.xmin, pg_current_xact_id()::text::bigint)::text::xid8) = 'in progress' THEN
            PERFORM millrace.run_postponed_statement(b.p, user_path);
            DELETE FROM millrace.postponed_ddl WHERE id = b.id;
            CONTINUE;
        ELSIF b.kind = 'failed_index_build' THEN
            RAISE 'index % of table %, which precedes the statement, could not be built', quote_ident(b.name), b.subject
                USING ERRCODE = 'MR006', HINT = format(
                    'Apply''s log has the reason, and apply keeps trying. Fix that, or delete row %s of table'
                    ' millrace.postponed_ddl, and retry.', b.id);
        END IF;
        RAISE lock_not_available
            USING MESSAGE = format('apply has yet to finish building index %I of table %s', b.name, b.subject);
    END LOOP;
END $$;

-- For the builder: the next index to build, with those that have not failed first. `is_trusted` says that a
-- superuser may run the statement although the database has a restricted login, which can write the row.
CREATE OR REPLACE FUNCTION millrace.next_index_build(apply_name text, has_login boolean, skipped bigint[])
RETURNS TABLE (id bigint, label text, statement text, settings jsonb, is_valid boolean, is_trusted boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p millrace.postponed_ddl;
BEGIN
    DELETE FROM millrace.postponed_ddl d
    WHERE apply = apply_name AND kind LIKE '%index\_build' AND NOT EXISTS (SELECT FROM pg_class WHERE oid = d.subject);
    SELECT * INTO p FROM millrace.postponed_ddl d
    WHERE apply = apply_name AND kind LIKE '%index\_build' AND d.id <> ALL (skipped)
      AND millrace.index_name_in(d.statement) IS NOT NULL
    ORDER BY kind DESC, d.id LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    is_trusted := has_login
        AND EXISTS (SELECT FROM pg_roles WHERE rolname = p.settings ->> 'author' AND NOT millrace.is_ordinary(oid));
    IF is_trusted THEN
        is_trusted := EXISTS (SELECT FROM millrace.approved_ddl a
                              WHERE (a.statement, a.settings) = (p.statement, p.settings))
            AND p.subject = to_regclass(format('%I.%I', p.settings ->> 'schema', p.settings ->> 'table'))
            AND millrace.ordinary_code_owner(p.statement, p.subject) IS NULL;
    END IF;
    RETURN QUERY
    SELECT p.id, format('%s.%I', t.relnamespace::regnamespace, millrace.index_name_in(p.statement)),
           regexp_replace(p.statement, '^(\s*create\s+(?:unique\s+)?index)\s', '\1 CONCURRENTLY ', 'i'), p.settings,
           (SELECT indisvalid FROM pg_index JOIN pg_class x ON x.oid = indexrelid
            WHERE indrelid = t.oid AND x.relname = millrace.index_name_in(p.statement)),
           next_index_build.is_trusted
    FROM pg_class t WHERE t.oid = p.subject;
END $$;

REVOKE ALL ON FUNCTION millrace.limit_index_build, millrace.postpone_index_build, millrace.await_index_builds,
    millrace.next_index_build FROM PUBLIC;
