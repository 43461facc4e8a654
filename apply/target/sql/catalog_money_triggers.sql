-- The statements that give the database's own lc_monetary to the triggers that fire for apply on table $1.
SELECT string_agg(DISTINCT format('ALTER FUNCTION %s SET lc_monetary = %L;', p.oid::regprocedure,
                                  (SELECT reset_val FROM pg_settings WHERE name = 'lc_monetary')), ' ')
FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid AND p.oid >= 16384
WHERE t.tgrelid = ANY (millrace.table_tree($1::oid)) AND t.tgenabled IN ('A', 'R')
  AND NOT EXISTS (SELECT FROM unnest(p.proconfig) setting WHERE starts_with(setting, 'lc_monetary='))
