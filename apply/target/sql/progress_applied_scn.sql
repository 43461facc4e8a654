-- How far apply $1 has come without a hole: the watermark, and the ranges that join on to it.
WITH RECURSIVE reach AS (
    SELECT generation, scn, sub FROM millrace.apply WHERE name = $1
    UNION
    SELECT r.generation, r.scn, r.sub
    FROM reach
    JOIN millrace.apply_range r
      ON (r.apply, r.generation, r.after_scn, r.after_sub) = ($1, reach.generation, reach.scn, reach.sub)
)
SELECT max(scn) AS scn, (SELECT stream FROM millrace.apply WHERE name = $1) FROM reach
