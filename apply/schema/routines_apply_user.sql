-- Runs statements on users' tables as the apply user.
--
-- Defaults, CHECKs, index expressions and triggers are users' code, so they must not run as the role that owns
-- schema millrace. They also expect the database's own search path, which callers pass as `user_path`.

-- Whether the role is the restricted login, which has SECURITY DEFINER functions for what it may not do itself.
CREATE OR REPLACE FUNCTION millrace.is_restricted_login(role_name name) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT starts_with(role_name, 'millrace_login_')
$$;

-- Sets session_replication_role until the end of the transaction.
CREATE OR REPLACE FUNCTION millrace.set_replication_role(value_ text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF millrace.is_restricted_login(session_user) THEN
        PERFORM millrace.set_login_replication_role(value_, true);
    ELSE
        PERFORM set_config('session_replication_role', value_, true);
    END IF;
END $$;

-- Grants the apply user what it needs in this schema: to queue rows for deferred checks, and to compare a
-- staging table with its table. begin_copy() grants the rights on each staging table.
CREATE OR REPLACE FUNCTION millrace.grant_apply_user(role_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_schema_privilege(role_name, 'millrace', 'USAGE')
       OR NOT has_table_privilege(role_name, 'millrace.row_note', 'INSERT')
       OR NOT has_table_privilege(role_name, 'millrace.copy_difference', 'INSERT') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA millrace TO %1$I; GRANT INSERT ON millrace.row_note TO %1$I;'
                       'GRANT SELECT, INSERT, UPDATE, DELETE ON millrace.copy_difference TO %1$I', role_name);
    END IF;
END $$;

-- Runs a statement as the apply user, in `user_path`. The SET clauses restore the role and the path on return.
CREATE OR REPLACE FUNCTION millrace.run_as_user(statement text, user_path text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET role = none AS $$
BEGIN
    PERFORM set_config('role', current_setting('millrace.apply_user'), true),
            set_config('search_path', user_path, true);
    EXECUTE statement;
END $$;

-- Like run_as_user(), but allows sequential scans, and returns the row count.
CREATE OR REPLACE FUNCTION millrace.count_as_user(statement text, user_path text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET role = none SET enable_seqscan = on AS $$
DECLARE
    count_ bigint;
BEGIN
    PERFORM set_config('role', current_setting('millrace.apply_user'), true),
            set_config('search_path', user_path, true);
    EXECUTE statement;
    GET DIAGNOSTICS count_ = ROW_COUNT;
    RETURN count_;
END $$;

-- Like count_as_user(), for a query with one jsonb column. Timestamps are printed in UTC, as in an LCR.
CREATE OR REPLACE FUNCTION millrace.select_as_user(query text, user_path text)
RETURNS SETOF jsonb LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET role = none SET enable_seqscan = on SET TimeZone = 'UTC' AS $$
BEGIN
    PERFORM set_config('role', current_setting('millrace.apply_user'), true),
            set_config('search_path', user_path, true);
    RETURN QUERY EXECUTE query;
END $$;

REVOKE ALL ON FUNCTION millrace.grant_apply_user, millrace.run_as_user, millrace.count_as_user,
    millrace.select_as_user FROM PUBLIC;
