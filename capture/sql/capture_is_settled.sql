-- The first thing that keeps capture $1 from simply streaming, in words, or no row.
SELECT 'capture to set the source up' AS reason
WHERE NOT EXISTS (SELECT FROM millrace.capture WHERE name = $1 AND published_scn > 0)
UNION ALL
SELECT CASE WHEN NOT w.identified AND w.replica_identity = 'keep' THEN 'a replica identity on table '
            ELSE 'capture to copy table ' END || w.label
FROM millrace.wanted_table w
LEFT JOIN millrace.capture_table t USING (capture, relid)
WHERE w.capture = $1 AND (NOT w.enrolled OR t.state <> 'copied')
LIMIT 1
