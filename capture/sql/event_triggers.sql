-- ENABLE ALWAYS, so that they also fire under session_replication_role = replica.
DO $$
BEGIN
    PERFORM pg_advisory_xact_lock(x'6d696c6c72616365'::bigint);
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'millrace_ddl_command_end') THEN
        CREATE EVENT TRIGGER millrace_ddl_command_end ON ddl_command_end
            EXECUTE FUNCTION millrace.on_ddl();
        ALTER EVENT TRIGGER millrace_ddl_command_end ENABLE ALWAYS;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'millrace_sql_drop') THEN
        CREATE EVENT TRIGGER millrace_sql_drop ON sql_drop EXECUTE FUNCTION millrace.on_ddl();
        ALTER EVENT TRIGGER millrace_sql_drop ENABLE ALWAYS;
    END IF;
END $$;
