-- Keeps other roles from writing to capture's tables, by which they could turn DDL capture off or
-- forge a statement.

-- Rejects a write by a member of pg_write_all_data, which needs no grant.
CREATE OR REPLACE FUNCTION millrace.refuse_write() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE insufficient_privilege
        USING MESSAGE = format('permission denied for table %I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME),
        HINT = 'Only Millrace''s own role may write here.';
END $$;

-- Attaches refuse_write() to the tables.
DO $$
DECLARE
    protected regclass;
BEGIN
    FOREACH protected IN ARRAY '{millrace.notice, millrace.capture, millrace.capture_table, millrace.ddl_state, millrace.type_use}'::regclass[] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_trigger
                              WHERE tgrelid = protected AND tgname = 'refuse_write');
        EXECUTE format($t$CREATE TRIGGER refuse_write BEFORE INSERT OR UPDATE OR DELETE ON %s
                          WHEN (NOT has_schema_privilege('millrace', 'CREATE') AND pg_has_role('pg_write_all_data', 'USAGE'))
                          EXECUTE FUNCTION millrace.refuse_write()$t$, protected);
    END LOOP;
END $$;

-- Revokes the write access that default privileges may have given to the application's roles.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT DISTINCT d.defaclobjtype AS kind,
               CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS holder
        FROM pg_default_acl d JOIN pg_namespace n ON n.nspname = 'millrace'
            AND d.defaclnamespace IN (0, n.oid), aclexplode(d.defaclacl) a
        WHERE pg_has_role(d.defaclrole, n.nspowner, 'USAGE')
          AND a.grantee NOT IN (d.defaclrole, n.nspowner)
    LOOP
        IF granted.kind = 'n' THEN
            EXECUTE format('REVOKE CREATE ON SCHEMA millrace FROM %s', granted.holder);
        ELSIF granted.kind = 'r' THEN
            EXECUTE format('REVOKE INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON millrace.capture, millrace.capture_reset,'
                           ' millrace.capture_pattern, millrace.capture_table, millrace.capture_sequence, millrace.parent_name,'
                           ' millrace.column_history, millrace.key_birth, millrace.ddl_state, millrace.type_use FROM %s',
                           granted.holder);
        END IF;
    END LOOP;
END $$;
