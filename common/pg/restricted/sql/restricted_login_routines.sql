-- Creates and maintains the restricted login's role; restricted_login.h has the design.

-- Roles belong to the cluster, so the name has the database's oid.
CREATE OR REPLACE FUNCTION millrace.login_name() RETURNS name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ('millrace_login_' || oid)::name FROM pg_database WHERE datname = current_database()
$$;

-- Whether the login may be a member of the role. The owner of one of Millrace's objects could replace what a
-- superuser runs, and before PostgreSQL 16, CREATEROLE can grant any of the predefined roles.
CREATE OR REPLACE FUNCTION millrace.login_may_join(role_ oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT role_ >= 16384 AND NOT EXISTS (
        SELECT FROM pg_roles r
        WHERE pg_has_role(role_, r.oid, 'MEMBER')
          AND (r.rolsuper
               OR r.rolcreaterole AND current_setting('server_version_num')::int < 160000
               OR r.rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files',
                                'pg_read_all_data', 'pg_write_all_data')
               OR r.rolname ~ '^millrace_login_\d+$'
               OR r.oid IN (SELECT nspowner FROM pg_namespace WHERE nspname = 'millrace'
                            UNION SELECT proowner FROM pg_proc
                            WHERE proname IN ('apply_stamp', 'capture_stamp', 'origin_stamp', 'snapshot_stamp',
                                              'snapshot_log_stamp', 'on_ddl')
                              AND pronamespace = 'millrace'::regnamespace)))
$$;

-- Runs a GRANT or a REVOKE. An apply server may ask for one, and a capture of this database must not replicate
-- it. Capture's is_own_ddl() recognizes this function by its name.
CREATE OR REPLACE FUNCTION millrace.grant_for_login(what text, revokes boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Of two concurrent grants on one object, one would fail.
    PERFORM pg_advisory_xact_lock(hashtextextended('millrace login grant', 0));
    EXECUTE format(CASE WHEN revokes THEN 'REVOKE %s FROM %I' ELSE 'GRANT %s TO %I' END, what, millrace.login_name());
END $$;

-- Makes the login a member of the role if it may be one, and returns whether it is.
CREATE OR REPLACE FUNCTION millrace.join_role(role_ oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
BEGIN
    IF pg_has_role(millrace.login_name(), role_, 'USAGE') THEN
        RETURN true;
    ELSIF NOT millrace.login_may_join(role_) THEN
        RETURN false;
    END IF;
    PERFORM millrace.grant_for_login(role_::regrole::text);
    RETURN true;
END $$;

-- Gives the login one of the administrator's settings. FROM CURRENT spares quoting the value of a list.
CREATE OR REPLACE FUNCTION millrace.copy_login_setting(name_ text, value_ text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before    text := current_setting(name_, true);
    statement text := format('ALTER ROLE %I IN DATABASE %I SET %I FROM CURRENT',
                             millrace.login_name(), current_database(), name_);
BEGIN
    PERFORM pg_catalog.set_config(name_, value_, true);
    EXECUTE statement;
    PERFORM pg_catalog.set_config(name_, before, true);
END $$;

-- Sets session_replication_role. Only the login may call it.
CREATE OR REPLACE FUNCTION millrace.set_login_replication_role(value_ text, is_local boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('session_replication_role', value_, is_local);
END $$;

-- Creates the role, or takes from it whatever it has gained since that it must not have.
CREATE OR REPLACE FUNCTION millrace.set_up_login() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    login     constant name := millrace.login_name();
    statement text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('millrace login', 0));
    EXECUTE format('%s ROLE %I NOLOGIN PASSWORD NULL NOSUPERUSER NOCREATEROLE NOCREATEDB NOREPLICATION INHERIT'
                   ' BYPASSRLS', CASE WHEN to_regrole(login) IS NULL THEN 'CREATE' ELSE 'ALTER' END, login);
    FOR statement IN
        SELECT format('REVOKE %s FROM %s', roleid::regrole, member::regrole)
               || CASE WHEN current_setting('server_version_num')::int < 160000 THEN ''
                       ELSE format(' GRANTED BY %s CASCADE', grantor::regrole) END
        FROM pg_auth_members
        WHERE CASE WHEN member = to_regrole(login) THEN NOT millrace.login_may_join(roleid)
                   ELSE roleid = to_regrole(login) END
    LOOP
        EXECUTE statement;
    END LOOP;

    -- The users' code expects the settings that the configured role would have given it.
    EXECUTE format('ALTER ROLE %1$I RESET ALL; ALTER ROLE %1$I IN DATABASE %2$I RESET ALL', login, current_database());
    PERFORM millrace.copy_login_setting(
        name, CASE name WHEN 'search_path' THEN replace(value, '"$user"', quote_ident(session_user)) ELSE value END)
    FROM (SELECT DISTINCT ON (name) name, substr(setting, length(name) + 2) AS value
          FROM pg_db_role_setting s, unnest(s.setconfig) setting, split_part(setting, '=', 1) name
          WHERE s.setrole = (SELECT oid FROM pg_roles WHERE rolname = session_user)
            AND s.setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
            AND name NOT IN ('role', 'session_authorization', 'temp_buffers') AND name NOT LIKE 'transaction\_%'
          ORDER BY name, s.setdatabase DESC) settings;

    PERFORM millrace.grant_for_login(format('%s ON DATABASE %I', needed, current_database()))
    FROM unnest('{CONNECT, TEMPORARY}'::text[]) needed
    WHERE NOT has_database_privilege(login, current_database(), needed);
    PERFORM millrace.grant_for_login('USAGE ON SCHEMA millrace') WHERE NOT has_schema_privilege(login, 'millrace', 'USAGE');
    PERFORM millrace.grant_for_login('EXECUTE ON FUNCTION ' || f)
    FROM unnest('{millrace.claim_table, millrace.set_login_replication_role}'::regproc[]) f
    WHERE NOT has_function_privilege(login, f, 'EXECUTE');
    -- Default privileges may have given it more, through PUBLIC or a role that it joins. A function in this schema,
    -- or a trigger on one of its tables, would run as a superuser. A staging table and a snapshot log have
    -- ordinary owners.
    FOR statement IN
        SELECT format('REVOKE %s ON %s FROM %s CASCADE', a.privilege_type, o.label,
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (SELECT 'SCHEMA millrace', nspacl, nspowner FROM pg_namespace WHERE nspname = 'millrace'
              UNION ALL
              SELECT oid::regclass::text, relacl, relowner FROM pg_class WHERE relnamespace = 'millrace'::regnamespace
             ) o(label, acl, owner_), aclexplode(o.acl) a
        WHERE a.privilege_type IN ('CREATE', 'TRIGGER') AND a.grantee <> o.owner_
          AND CASE WHEN a.grantee = 0 THEN true
                   WHEN a.privilege_type = 'TRIGGER' THEN (SELECT rolsuper FROM pg_roles WHERE oid = o.owner_)
                   -- Another pipeline's role may need CREATE. If it has objects here, the login never joins it.
                   ELSE millrace.login_may_join(a.grantee) END
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Rejects a write to a table that decides what the login may do. Revoking is not enough, because
-- pg_write_all_data needs no grant.
CREATE OR REPLACE FUNCTION millrace.require_superuser() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege
            USING MESSAGE = format('permission denied for table %I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME);
    END IF;
    RETURN NULL;
END $$;

-- Takes away what default privileges have granted on the tables and functions of schema millrace: all rights on
-- `routines`, and on the tables all but SELECT, which pg_dump needs. A trigger there would run as a superuser.
CREATE OR REPLACE FUNCTION millrace.revoke_default_privileges(tables name[], routines name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE %s FROM %s CASCADE', what,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT format('%s ON %s', a.privilege_type, c.oid::regclass), a.grantee
              FROM pg_class c, aclexplode(c.relacl) a
              WHERE c.relnamespace = 'millrace'::regnamespace AND c.relname = ANY (tables)
                AND a.grantee <> c.relowner AND a.privilege_type <> 'SELECT'
              UNION ALL
              SELECT format('ALL ON FUNCTION %s', p.oid::regprocedure), a.grantee
              FROM pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) a
              WHERE p.pronamespace = 'millrace'::regnamespace AND p.proname = ANY (routines)
                AND a.grantee <> p.proowner) granted(what, grantee)
        WHERE grantee IS DISTINCT FROM to_regrole(millrace.login_name())
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
