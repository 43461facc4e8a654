-- The tables that table `c.oid` is a partition of or inherits from. A parent has depth 1. OFFSET 0
-- keeps it an index lookup.
WITH RECURSIVE up(relid, depth) AS (
    SELECT c.oid, 0
    UNION SELECT inhparent, depth + 1
          FROM up, LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = relid OFFSET 0) parent)
SELECT relid, depth FROM up WHERE depth > 0
