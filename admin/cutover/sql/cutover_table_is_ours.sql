-- Whether apply $1's pipeline has written all rows of the unlogged table $4, whose digest is now $3: an earlier
-- cutover has left it so as object $2, or else the stream has filled it while it was logged.
SELECT coalesce((SELECT digest = $3 FROM millrace.carried_object WHERE (apply, object) = ($1, $2)),
                EXISTS (SELECT FROM millrace.table_writer WHERE (apply, relid) = ($1, $4::regclass)))
