-- The tables whose copy by capture $1 is not finished. A dropped table stays listed, so that its
-- changes still in the WAL are skipped. They are in order of creation, because a CHECK function
-- most likely reads an older table. Extensions' tables come first, because a type's input function
-- may read them, as PostGIS's does.
SELECT t.relid, t.state, t.copied_rows, n.nspname, c.relname,
       EXISTS (SELECT FROM millrace.candidate_table w
               WHERE w.capture = $1 AND w.relid = t.relid AND w.up_to_date) AS ready,
       EXISTS (SELECT FROM millrace.copy_gap g WHERE g.capture = $1 AND g.relid = t.relid) AS has_gap,
       CASE WHEN c.reltuples > 0 AND c.relpages > 0 THEN c.reltuples::bigint
            ELSE pg_stat_get_live_tuples(c.oid) END AS estimated_rows
FROM millrace.capture_table t
LEFT JOIN pg_class c ON c.oid = t.relid
LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE t.capture = $1 AND t.state IN ('new', 'sent')
ORDER BY millrace.is_built_in(t.relid) DESC, t.relid
