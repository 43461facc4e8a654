-- Whether sequence $2 stands where apply $1 has put it, and nothing else has drawn from it or follows a source with it.
SELECT a.file IS NOT NULL AND a.advanced = millrace.sequence_position(s)
       AND NOT EXISTS (SELECT FROM millrace.apply WHERE name <> $1)
FROM millrace.advanced_sequence a JOIN pg_sequence s ON s.seqrelid = a.relid
WHERE (a.apply, a.relid) = ($1, $2)
