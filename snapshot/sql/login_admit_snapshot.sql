-- Lets the restricted login refresh the snapshot whose table has oid $1. It may not change the snapshot's query,
-- which the source runs.
SELECT millrace.admit_table(n.nspname, c.relname, true, true),
       CASE WHEN NOT has_column_privilege(millrace.login_name(), 'millrace.snapshot', 'seen', 'UPDATE')
            THEN millrace.grant_for_login('UPDATE (label, seen, epoch, signature, method, reason, refreshed_at)'
                                       ' ON millrace.snapshot') END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1::oid
