-- What a role that may not create event triggers has of schema millrace, and of the triggers.
SELECT n.oid IS NULL AS is_missing,
       pg_has_role(n.nspowner, 'USAGE') AS is_own,
       EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'notice'
                                      AND has_table_privilege(oid, 'INSERT')) AS may_write,
       EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'create_publication' AND prosecdef) AS is_delegated,
       EXISTS (SELECT FROM pg_event_trigger WHERE evtname LIKE '!millrace%') AS has_triggers
FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = 'millrace'
