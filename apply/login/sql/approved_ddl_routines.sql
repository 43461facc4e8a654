-- Lets the restricted login run replicated DDL as its author, who may be a superuser.
--
-- The reader has the administrator's connection. It approves each statement that it reads from the topic, by
-- storing it here. A SECURITY DEFINER function then runs it in the apply server's transaction, so it commits
-- together with its rows.
--
-- Invariants:
--   1. That function runs only a statement that is stored, under the settings that are stored with it, and once.
--   2. Nothing that the login can write leads to an approval. That includes the error queue, so a parked
--      statement keeps the approval that it got when it was read, and an edit is approved only if a superuser
--      makes it.
--
-- The case that forces this: any code that the login runs can call every function that apply calls, with any
-- arguments, and can replace the session's prepared statements.
--
-- Rejected: running a transaction with DDL on the administrator's connection, where its rows would run ordinary
-- roles' code. Also rejected: a secret that apply passes to the function, which an error's context can reveal.

-- Approves all that execute_ddl() may run for an LCR. `variants` is as for begin_ddl().
CREATE OR REPLACE FUNCTION millrace.approve_ddl(apply_name text, scn_ bigint, lcr jsonb, variants jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO millrace.approved_ddl
    SELECT apply_name, scn_, statement, settings FROM millrace.type_statements(lcr) WHERE lcr ?| '{types, used_by}'
    UNION
    SELECT apply_name, scn_, statement, millrace.settings_with_author(lcr)
    FROM (SELECT lcr ->> 'sql' UNION SELECT variants ->> 'not_valid_sql'
          UNION SELECT part ->> 'sql' FROM jsonb_array_elements(variants -> 'parts') part) s(statement)
    WHERE statement <> '';
    -- run_or_postpone() may run a drop and then postpone it too.
    INSERT INTO millrace.approved_ddl
    SELECT apply_name, scn_, part ->> 'sql', millrace.settings_with_author(lcr)
    FROM jsonb_array_elements(variants -> 'parts') part WHERE part ->> 'kind' = 'drops_constraint';
END $$;

-- Deletes the approvals that nothing can need any more, such as those of a statement's unused variants.
CREATE OR REPLACE FUNCTION millrace.purge_approvals(apply_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM millrace.approved_ddl WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM millrace.approved_ddl
        WHERE apply = apply_name AND scn <= (SELECT scn FROM millrace.apply WHERE name = apply_name)
          AND scn NOT IN (SELECT scn FROM millrace.error WHERE apply = apply_name)
          AND statement NOT IN (SELECT statement FROM millrace.postponed_ddl)
        FOR UPDATE SKIP LOCKED));
END $$;

-- The reader calls this for each DDL LCR. Of one from the error queue, it approves only the variants of a
-- statement that is approved already.
CREATE OR REPLACE FUNCTION millrace.approve_read_ddl(
    apply_name text, scn_ bigint, lcr jsonb, variants jsonb, is_queued boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Whatever relies on this commits later, and so flushes it.
    SET LOCAL synchronous_commit = off;
    -- An unused approval lasts a while, so the variants get one only if begin_ddl() may choose them.
    IF NOT (lcr ? 'tables' OR lcr ->> 'command' = 'ALTER DOMAIN' OR EXISTS (SELECT FROM millrace.postponed_ddl)) THEN
        variants := '{}';
    END IF;
    IF NOT is_queued THEN
        PERFORM millrace.approve_ddl(apply_name, scn_, lcr, variants);
        RETURN;
    END IF;
    INSERT INTO millrace.approved_ddl
    SELECT DISTINCT a.apply, a.scn, v.statement, a.settings
    FROM millrace.approved_ddl a,
         (SELECT variants ->> 'not_valid_sql'
          UNION SELECT part ->> 'sql' FROM jsonb_array_elements(variants -> 'parts') part) v(statement)
    WHERE (a.statement, a.settings) = (lcr ->> 'sql', millrace.settings_with_author(lcr)) AND v.statement <> ''
      AND NOT EXISTS (SELECT FROM millrace.approved_ddl b
                      WHERE (b.statement, b.settings, b.scn) = (v.statement, a.settings, a.scn));
END $$;

-- Approves a parked LCR if it is DDL. Most are rows, and some are not even valid jsonb.
CREATE OR REPLACE FUNCTION millrace.approve_parked_lcr(entry bigint, lcr json) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.approve_ddl(apply, scn, lcr::jsonb, '{}') FROM millrace.error WHERE id = entry AND lcr ->> 'op' = 'ddl';
EXCEPTION WHEN data_exception THEN
    NULL;
END $$;

CREATE OR REPLACE FUNCTION millrace.approve_edit() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        PERFORM millrace.approve_parked_lcr(NEW.error_id, NEW.lcr);
    END IF;
    RETURN NULL;
END $$;

-- Deletes one approval of the statement, and returns whether there was any.
CREATE OR REPLACE FUNCTION millrace.take_approval(statement_ text, settings_ jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM millrace.approved_ddl
    WHERE ctid = (SELECT ctid FROM millrace.approved_ddl
                  WHERE (statement, settings) = (statement_, settings_) AND settings ? 'author'
                  ORDER BY scn LIMIT 1 FOR UPDATE SKIP LOCKED);
    RETURN FOUND;
END $$;

-- Runs the statement if it is approved, and returns whether it was. Only the login may call it.
--
-- `names` are those of a postponed statement. No approval covers them, so they are restored here only for a
-- superuser's statement, and for tables that the login could empty anyway.
CREATE OR REPLACE FUNCTION millrace.run_approved_ddl(statement_ text, settings_ jsonb, names jsonb DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on SET array_nulls = on SET transform_null_equals = off
SET backslash_quote = safe_encoding AS $$
BEGIN
    IF names IS NOT NULL AND (
        EXISTS (SELECT FROM pg_roles WHERE rolname = settings_ ->> 'author' AND millrace.is_ordinary(oid))
        OR NOT EXISTS (SELECT FROM pg_roles WHERE rolname = settings_ ->> 'author')
           AND settings_ ->> 'is_superuser' IS DISTINCT FROM 'on'
        OR EXISTS (SELECT FROM jsonb_each(names) t
                   WHERE NOT has_table_privilege(millrace.login_name(), t.key::oid, 'TRUNCATE')
                      -- It goes into SQL as it is.
                      OR t.value ->> 'schema' !~ '^(\w+|"([^"]|"")+")$')) THEN
        RETURN false;
    END IF;
    IF NOT millrace.take_approval(statement_, settings_) THEN
        RETURN false;
    END IF;
    PERFORM millrace.run_under_names(statement_, settings_, coalesce(names, '{}'));
    RETURN true;
END $$;

-- Runs add_defined_columns() if the definition is approved, and returns whether it was. Only the login may call it.
CREATE OR REPLACE FUNCTION millrace.add_approved_columns(definition text, settings jsonb, names jsonb)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on SET array_nulls = on SET transform_null_equals = off
SET backslash_quote = safe_encoding AS $$
BEGIN
    IF NOT millrace.take_approval(definition, settings) THEN
        RETURN false;
    END IF;
    PERFORM millrace.add_defined_columns(definition, settings, names);
    RETURN true;
END $$;

CREATE OR REPLACE TRIGGER require_superuser BEFORE INSERT OR UPDATE ON millrace.approved_ddl
EXECUTE FUNCTION millrace.require_superuser();
ALTER TABLE millrace.approved_ddl ENABLE ALWAYS TRIGGER require_superuser;
CREATE OR REPLACE TRIGGER approve_edit AFTER UPDATE OF lcr ON millrace.error_lcr FOR EACH ROW
WHEN (NEW.lcr::text <> OLD.lcr::text) EXECUTE FUNCTION millrace.approve_edit();
