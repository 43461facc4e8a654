-- Lets capture's role use the schema, without letting it change any code in it. The functions by
-- which capture alters its publication and replica identities run as the administrator, so no other
-- role may call them.
DO $$
DECLARE
    delegate text := current_setting('millrace.delegate');
    routine  record;
    holder   text;
BEGIN
    FOR routine IN
        SELECT oid::regprocedure AS name, proacl, proowner FROM pg_proc
        WHERE pronamespace = 'millrace'::regnamespace
          AND proname IN ('create_publication', 'repair_publication', 'set_up_table', 'restore_identity',
                          'replace_identity_index', 'reset_capture')
    LOOP
        FOR holder IN
            SELECT grantee::regrole FROM aclexplode(routine.proacl) WHERE grantee NOT IN (0, routine.proowner)
        LOOP
            EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', routine.name, holder);
        END LOOP;
        EXECUTE format('REVOKE ALL ON FUNCTION %1$s FROM PUBLIC; ALTER FUNCTION %1$s SECURITY DEFINER', routine.name);
    END LOOP;
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA millrace TO %1$I;'
                   'GRANT USAGE ON ALL SEQUENCES IN SCHEMA millrace TO %1$I;'
                   'GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA millrace TO %1$I', delegate);
END $$;
