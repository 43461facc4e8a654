-- The tables whose replica identity capture $1 should change now. It also forgets a FULL of
-- Millrace's that the user has replaced, so that a later FULL counts as the user's. Without event
-- triggers, nothing else detects that. Without $2, it finds only those that a statement waits for.
WITH ours AS MATERIALIZED (
    SELECT t.relid, t.state, t.needs_old, t.original_index,
           (SELECT relreplident FROM pg_class WHERE oid = t.relid)
    FROM millrace.capture_table t WHERE $2::boolean AND t.capture = $1 AND t.original_identity IS NOT NULL
      AND (SELECT replica_identity <> 'keep' FROM millrace.capture WHERE name = $1)),
forgotten AS (
    UPDATE millrace.capture_table SET original_identity = NULL, original_index = NULL
    WHERE capture = $1 AND relid = ANY (ARRAY(
        SELECT relid FROM millrace.capture_table
        WHERE capture = $1 AND relid = ANY (ARRAY(SELECT relid FROM ours WHERE relreplident <> 'f'))
        FOR UPDATE SKIP LOCKED)))
SELECT relid, relid::regclass AS label, true AS is_requested FROM millrace.identity_request
UNION ALL
SELECT relid, relid::regclass, false FROM ours
-- The cheap tests come first, because every table may be under FULL permanently.
WHERE CASE WHEN state = 'excluded' THEN true
           WHEN needs_old OR (SELECT replica_identity = 'full' OR millrace.is_two_way()
                              FROM millrace.capture WHERE name = $1) THEN false
           ELSE original_index IS NOT NULL
               OR EXISTS (SELECT FROM pg_index WHERE indrelid = relid AND indisprimary OFFSET 0) END
  AND millrace.identity_to_restore(relid) IS NOT NULL
