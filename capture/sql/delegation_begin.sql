-- The script relies on the schema's owner, and no process may continue with routines that are not
-- its own.
SET LOCAL standard_conforming_strings = on;
SET LOCAL client_min_messages = warning;
DO $$
BEGIN
    IF has_schema_privilege(current_setting('millrace.delegate'), 'millrace', 'CREATE') THEN
        RAISE EXCEPTION 'role % may create objects in schema millrace, so event triggers there would let it run code as you',
            current_setting('millrace.delegate')
            USING HINT = 'Run this as an administrator. If capture has created the schema, run "millrace drop" first.';
    END IF;
    IF to_regclass('millrace.capture_process_report') IS NOT NULL THEN
        IF EXISTS (SELECT FROM millrace.capture_process_report WHERE is_alive) THEN
            RAISE EXCEPTION 'a capture is running in this database' USING HINT = 'Stop it first.';
        END IF;
    END IF;
END $$;
