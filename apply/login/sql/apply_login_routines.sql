-- What the restricted login needs in schema millrace in order to apply. It owns none of the functions there and
-- may create none, because superusers and capture's event triggers call them.

-- Creates a staging table, which the role that writes it then owns. Only the login may call it.
CREATE OR REPLACE FUNCTION millrace.create_login_stage(stage_name text, target regclass, names text[], writer name)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stage_name !~ '^stage_[0-9a-f]{16}$' OR NOT pg_has_role(millrace.login_name(), writer, 'USAGE') THEN
        RAISE insufficient_privilege;
    END IF;
    PERFORM millrace.create_stage(stage_name, target, names);
    EXECUTE format('ALTER TABLE millrace.%I OWNER TO %I', stage_name, writer);
END $$;

-- Validates a foreign key of a table that the login writes and does not own. Only the login may call it.
CREATE OR REPLACE FUNCTION millrace.validate_login_foreign_key(key_oid oid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    k record;
BEGIN
    SELECT format('ALTER TABLE %s VALIDATE CONSTRAINT %I', c.oid::regclass, f.conname) AS statement,
           jsonb_build_object('author', pg_get_userbyid(c.relowner), 'schema', n.nspname, 'table', c.relname,
                              'search_path', 'pg_catalog') AS settings
    INTO STRICT k
    FROM pg_constraint f JOIN pg_class c ON c.oid = f.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE f.oid = key_oid AND f.contype = 'f';
    PERFORM millrace.run_ddl_for_superuser(k.statement, k.settings);
END $$;

-- Runs at the start of each round, since an upgrade may have added functions.
CREATE OR REPLACE FUNCTION millrace.set_up_apply_login(apply_name text, apply_user text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    login constant name := millrace.login_name();
    stage regclass;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('millrace login', 0));
    IF apply_user <> '' THEN
        IF NOT millrace.join_role(quote_ident(apply_user)::regrole) THEN
            RAISE 'the code of ordinary roles would run as apply.user %, which has or can gain a superuser''s rights',
                quote_ident(apply_user)
                USING ERRCODE = 'MRSET', HINT = 'Remove apply.user, or name a role that has only the rights it needs.';
        END IF;
    END IF;

    -- Until now, only the administrator could write what waits in these tables. A row records that this is over.
    IF NOT EXISTS (SELECT FROM millrace.approved_ddl WHERE statement = '') THEN
        INSERT INTO millrace.approved_ddl VALUES ('', 0, '', '{}');
        PERFORM millrace.approve_parked_lcr(error_id, lcr) FROM millrace.error_lcr WHERE strpos(lcr::text, '"ddl"') > 0;
        INSERT INTO millrace.approved_ddl SELECT apply, 0, statement, settings FROM millrace.postponed_ddl;
        PERFORM millrace.admit_table(schema_, table_, false, false) FROM millrace.parked_tables();
    END IF;
    PERFORM millrace.purge_approvals(apply_name);
    FOR stage IN SELECT c.oid FROM pg_class c
                 WHERE relnamespace = 'millrace'::regnamespace AND relname ~ '^stage_[0-9a-f]{16}$' AND relkind = 'r'
                   AND NOT pg_has_role(login, relowner, 'USAGE')
                   AND relname IN (SELECT t.stage FROM millrace.apply_table t WHERE apply = apply_name)
    LOOP
        EXECUTE format('ALTER TABLE %s OWNER TO %I', stage, login);
    END LOOP;

    PERFORM millrace.grant_for_login(format('%s ON millrace.%I', rights, name))
    FROM (VALUES ('SELECT', '{apply_source}'::text[]),
                 ('SELECT, UPDATE', '{apply, error_id_seq}'),
                 ('SELECT, INSERT, UPDATE, DELETE',
                  '{advanced_sequence, applied_file, applied_xid, apply_range, apply_table, awaited_copy, conflict,'
                  ' conflict_count, copy_difference, cycling_sequence, error, error_lcr, origin, postponed_ddl,'
                  ' row_note, table_writer, unfollowed_sequence, unvalidated}')) g(rights, names), unnest(names) name
    WHERE NOT EXISTS (SELECT FROM pg_class, aclexplode(relacl)
                      WHERE oid = ('millrace.' || name)::regclass AND grantee = login::text::regrole);
    -- A function that runs with its caller's rights gives the login nothing that it does not have.
    PERFORM millrace.grant_for_login('EXECUTE ON FUNCTION ' || string_agg(oid::regprocedure::text, ', '))
    FROM pg_proc
    WHERE pronamespace = 'millrace'::regnamespace AND prokind = 'f' AND NOT has_function_privilege(login, oid, 'EXECUTE')
      AND (NOT prosecdef OR proname IN ('run_approved_ddl', 'add_approved_columns', 'create_login_stage',
                                        'validate_login_foreign_key'))
      AND pg_get_userbyid(proowner) IN (
          SELECT pg_get_userbyid(relowner) FROM pg_class
          WHERE oid IN ('millrace.apply'::regclass, 'millrace.approved_ddl'::regclass))
    HAVING count(*) > 0;
END $$;

-- The tables that the LCRs in the error queue name.
CREATE OR REPLACE FUNCTION millrace.parked_tables(OUT schema_ text, OUT table_ text) RETURNS SETOF record
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT t ->> 'schema', t ->> 'table'
    FROM (SELECT lcr FROM millrace.error_lcr WHERE strpos(lcr::text, '\u') = 0
          UNION ALL
          -- The target's encoding may lack an escaped character, and no text has a zero byte.
          SELECT regexp_replace(lcr::text, CASE getdatabaseencoding() WHEN 'UTF8' THEN '\\u0000' ELSE '\\u\w{4}' END,
                                '\\u003f', 'g')::json
          FROM millrace.error_lcr WHERE strpos(lcr::text, '\u') > 0) l,
         LATERAL (SELECT lcr UNION ALL SELECT json_array_elements(lcr -> 'tables')
                  WHERE json_typeof(lcr -> 'tables') = 'array') n(t)
    WHERE t ->> 'schema' IS NOT NULL AND t ->> 'table' IS NOT NULL
$$;

SELECT millrace.revoke_default_privileges(
    '{approved_ddl}', '{run_approved_ddl, add_approved_columns, create_login_stage, validate_login_foreign_key}');
