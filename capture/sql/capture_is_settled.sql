-- A number that grows when capture $1 may have found more to copy, and
-- the first thing that keeps it from simply streaming, in words.
SELECT (SELECT epoch + late_copies FROM millrace.capture WHERE name = $1) AS version, coalesce(
    (SELECT 'capture to set the source up'
     WHERE NOT EXISTS (SELECT FROM millrace.capture WHERE name = $1 AND published_scn > 0)),
    (SELECT CASE WHEN NOT identified AND replica_identity = 'keep' THEN 'a replica identity on table '
                 WHEN state = 'excluded' THEN 'capture to apply its rules to table '
                 ELSE 'capture to copy table ' END || label
     FROM millrace.candidate_table WHERE capture = $1 AND (NOT settled OR state IN ('new', 'sent')) LIMIT 1)) AS reason
