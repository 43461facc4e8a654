-- Gives master $1 a log, in tablespace $2 with storage settings $3. 
SELECT is_new, CASE WHEN is_new THEN millrace.log_store(millrace.log_of($1::regclass), $2, $3) END
FROM millrace.log_ensure($1::regclass, false) is_new
