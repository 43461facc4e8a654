-- Who may read a snapshot log.
--
-- Invariant: a change is logged only while every role that can read the log may read that much of
-- the master. Otherwise the trigger function writes a mark, which has no key and no value.
--
-- A REVOKE on the master, row security or a new owner may come while no process of ours runs, and
-- only a superuser could add an event trigger. But each of them discards the trigger function's
-- plans, so the function checks whenever it is planned, at no cost for each row. If a role is left
-- over on the log, the function revokes its SELECT, which takes no lock. What does take a lock, a
-- new owner or row security on the log, is left to the next command: see log_update.c.
--
-- Rejected: a policy on every log that asks about the master at each read. It would need no upkeep,
-- but pg_dump fails on a table with row security, for every role but its owner. So a log has row
-- security only where its master has, as pg_read_all_data is a grant that cannot be revoked.

-- Whether that role, or PUBLIC for 0, has privileges on all of the master that the log has. Old and
-- new rows take SELECT on the whole master, as no column of the master has those names.
CREATE OR REPLACE FUNCTION millrace.log_may_show(m pg_class, g pg_class, reader oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $f$
BEGIN
    RETURN (m.relnamespace = g.relnamespace OR has_schema_privilege(reader, m.relnamespace, 'USAGE'))
       AND (has_table_privilege(reader, m.oid, 'SELECT') OR (has_any_column_privilege(reader, m.oid, 'SELECT') AND NOT EXISTS (
                SELECT FROM pg_attribute c LEFT JOIN pg_attribute a ON (a.attrelid, a.attname) = (m.oid, c.attname)
                WHERE c.attrelid = g.oid AND c.attnum > 0 AND NOT c.attisdropped
                  AND c.attname NOT IN ('dmltype$$', 'old_new$$', 'change_vector$$', 'xid$$')
                  AND has_column_privilege(reader, m.oid, a.attnum, 'SELECT') IS NOT TRUE)));
END $f$;

-- The roles, besides its owner, to which the log's grants give more than the master would. Row
-- security on the log stops such a role. Still `is_exposed` holds for one that lacks privileges on
-- the master, if its grant can be revoked: it, or a member, may have BYPASSRLS.
CREATE OR REPLACE FUNCTION millrace.log_excess_readers(master regclass, log regclass)
RETURNS TABLE (reader text, is_revocable boolean, is_exposed boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT CASE r.grantee WHEN 0 THEN 'PUBLIC' ELSE r.grantee::regrole::text END, r.grantor = g.relowner,
           NOT millrace.log_has_row_security(log) OR (r.grantor = g.relowner AND NOT is_privileged)
    FROM pg_class m, pg_class g, LATERAL (
        SELECT a.grantee, a.grantor
        FROM (SELECT g.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = g.oid) acls(acl), aclexplode(acl) a
        WHERE a.privilege_type = 'SELECT'
        UNION
        SELECT member, 0 FROM pg_auth_members WHERE roleid = 'pg_read_all_data'::regrole AND m.relrowsecurity) r,
        millrace.log_may_show(m, g, r.grantee) is_privileged
    WHERE m.oid = master AND g.oid = log AND r.grantee <> g.relowner
      -- A writer's snapshot may be old enough to show a grant that is gone.
      AND has_any_column_privilege(r.grantee, g.oid, 'SELECT')
      AND (NOT is_privileged OR (m.relrowsecurity AND NOT EXISTS (
               SELECT FROM pg_roles WHERE oid = r.grantee AND (rolbypassrls OR pg_has_role(oid, m.relowner, 'USAGE')))));
END $$;

CREATE OR REPLACE FUNCTION millrace.log_has_row_security(log regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class c JOIN pg_policy p ON p.polrelid = c.oid
                   WHERE c.oid = log AND c.relrowsecurity AND p.polname = 'hidden_like_its_master');
END $$;

CREATE OR REPLACE FUNCTION millrace.log_may_select(log regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT (has_table_privilege(log, 'SELECT') AND NOT row_security_active(log)) IS TRUE
$$;

-- The invariant, for a trigger function, whose owner can read the log too.
CREATE OR REPLACE FUNCTION millrace.log_is_private(master regclass, log regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (((has_table_privilege(master, 'SELECT') AND NOT row_security_active(master)) OR millrace.is_mine(master))
            AND NOT EXISTS (SELECT FROM millrace.log_excess_readers(master, log) WHERE is_exposed)) IS TRUE;
END $$;

-- The same, and not really immutable: like log_shapes(), it is to run only when a plan is made.
CREATE OR REPLACE FUNCTION millrace.log_is_private_when_planned(master regclass, log regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN millrace.log_is_private(master, log);
EXCEPTION WHEN OTHERS THEN
    RETURN false;
END $$;

-- Leaves it to another transaction that is at it already: waiting for that would end in an error.
CREATE OR REPLACE FUNCTION millrace.log_revoke_readers(master regclass, log regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' SET client_min_messages = error AS $$
DECLARE
    readers text := string_agg(reader, ', ') FROM millrace.log_excess_readers(master, log) WHERE is_revocable AND is_exposed;
BEGIN
    IF readers IS NOT NULL AND pg_try_advisory_xact_lock(hashtextextended('millrace revoke ' || log::oid, 0)) THEN
        EXECUTE format('REVOKE SELECT ON %s FROM %s CASCADE', log, readers);
    END IF;
END $$;

-- For a trigger function that finds the invariant broken. Returns whether it holds now.
CREATE OR REPLACE FUNCTION millrace.log_make_private(master regclass, log regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM millrace.log_revoke_readers(master, log);
    RETURN millrace.log_is_private(master, log);
EXCEPTION WHEN OTHERS THEN
    RETURN false;
END $$;

-- pg_dump locks every table, which takes SELECT. So whoever has that on the master gets it on the log.
CREATE OR REPLACE FUNCTION millrace.log_grant_readers(master regclass, log regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    readers text := string_agg(CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, ', ')
                    FROM pg_class m, aclexplode(m.relacl) a
                    WHERE m.oid = master AND a.grantee <> m.relowner AND a.privilege_type = 'SELECT';
BEGIN
    IF readers IS NOT NULL THEN
        EXECUTE format('GRANT SELECT ON %s TO %s', log, readers);
    END IF;
END $$;

-- Gives the log row security that shows no row, or takes that away, as its master's rights ask.
CREATE OR REPLACE FUNCTION millrace.log_set_row_security(l millrace.snapshot_log) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' SET client_min_messages = warning AS $$
DECLARE
    is_needed boolean := relrowsecurity OR EXISTS (SELECT FROM millrace.log_excess_readers(l.master, l.log) WHERE NOT is_revocable)
                         FROM pg_class WHERE oid = l.master;
BEGIN
    IF is_needed AND NOT millrace.log_has_row_security(l.log) THEN
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS hidden_like_its_master ON %1$s;'
                       ' CREATE POLICY hidden_like_its_master ON %1$s AS RESTRICTIVE USING (false)', l.log);
        PERFORM millrace.log_grant_readers(l.master, l.log);
    ELSIF NOT is_needed AND millrace.log_has_row_security(l.log) THEN
        EXECUTE format('ALTER TABLE %s DISABLE ROW LEVEL SECURITY; DROP POLICY hidden_like_its_master ON %1$s', l.log);
        PERFORM millrace.log_revoke_readers(l.master, l.log);
    END IF;
END $$;

-- Gives the log and its trigger function to the master's owner.
CREATE OR REPLACE FUNCTION millrace.log_hand_over(l millrace.snapshot_log) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    holder regrole := relowner FROM pg_class WHERE oid = l.master;
    routine regprocedure;
BEGIN
    EXECUTE format('ALTER TABLE %s OWNER TO %s, NO FORCE ROW LEVEL SECURITY; GRANT ALL ON %1$s TO %2$s', l.log, holder);
    FOR routine IN SELECT p.oid FROM pg_proc p JOIN pg_class g ON g.relnamespace = p.pronamespace
                   WHERE p.proname = l.routine AND g.oid = l.log LOOP
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', routine, holder);
    END LOOP;
END $$;
