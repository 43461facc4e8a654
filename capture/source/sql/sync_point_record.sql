-- Records that capture $1 has read a sync point at SCN $2, and that a table was last changed at $3.
-- Returns no row if the capture's row is locked.
UPDATE millrace.capture SET marker_scn = greatest(marker_scn, $2), changed_scn = greatest(changed_scn, $3)
WHERE name = (SELECT name FROM millrace.capture WHERE name = $1 FOR NO KEY UPDATE SKIP LOCKED)
RETURNING true
