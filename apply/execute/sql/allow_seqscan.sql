-- Lets the planner read table $1.$2 in one pass, for a statement that looks for $3 of its rows. Without statistics the
-- planner underrates an index, so a few rows then still use any that there is.
SELECT pg_catalog.set_config('enable_seqscan', 'on', true)
WHERE $3::pg_catalog.int8 OPERATOR(pg_catalog.>=) 256
   OR EXISTS (SELECT FROM pg_catalog.pg_stats
              WHERE schemaname OPERATOR(pg_catalog.=) $1::pg_catalog.name
                AND tablename OPERATOR(pg_catalog.=) $2::pg_catalog.name)
