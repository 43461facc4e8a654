-- Creates the event triggers that are missing. ddl_trigger_routines.sql has the design. They are
-- ENABLE ALWAYS, so that they also fire under session_replication_role = replica. Triggers on one
-- event fire in name order, and "!" puts ours first: another trigger may run DDL on the new object,
-- which must be recorded after the statement that created it.
DO $$
DECLARE
    t record;
BEGIN
    PERFORM pg_advisory_xact_lock(x'6d696c6c72616365'::bigint);
    FOR t IN
        SELECT * FROM (VALUES
            ('!millrace_caller_start', 'ddl_command_start', 'note_caller'),
            ('!millrace_caller_end', 'ddl_command_end', 'note_caller'),
            ('!millrace_caller_drop', 'sql_drop', 'note_caller'),
            ('!millrace_old_columns', 'table_rewrite', 'save_old_column_types'),
            ('!millrace_ddl_command_start', 'ddl_command_start', 'on_ddl'),
            ('!millrace_ddl_command_end', 'ddl_command_end', 'on_ddl'),
            ('!millrace_sql_drop', 'sql_drop', 'on_ddl'),
            ('!millrace_table_rewrite', 'table_rewrite', 'on_ddl')) v(name, event, routine)
        WHERE name NOT IN (SELECT evtname FROM pg_event_trigger)
    LOOP
        EXECUTE format('CREATE EVENT TRIGGER %I ON %I EXECUTE FUNCTION millrace.%I(); ALTER EVENT TRIGGER %1$I ENABLE ALWAYS',
                       t.name, t.event, t.routine);
    END LOOP;
    PERFORM millrace.record_all_type_uses();
    PERFORM millrace.record_sequence_uses(relid) FROM (SELECT DISTINCT relid FROM millrace.sequence_use) u;
    PERFORM millrace.watch_indexes(ARRAY(SELECT indrelid FROM pg_index WHERE NOT indisvalid));
END $$;
