-- Turns the target's triggers, rules and cascades off for the session. PostgreSQL 14 cannot grant that, so the
-- restricted login has a function for it.
DO $$
BEGIN
    IF pg_catalog.starts_with(session_user, 'millrace_login_') THEN
        PERFORM millrace.set_login_replication_role('replica', false);
    ELSE
        SET session_replication_role = replica;
    END IF;
END $$
