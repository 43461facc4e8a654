-- A row if a capture reads table $1, for apply $2. Outside a known pair or ring, only the changes from before
-- this apply first read its stream can cross a local one unseen; routines_two_way.sql says why.
SELECT format('NOT millrace.is_local_write(t.xmin, %s, %L)', greatest(since, s.tracked_xid), s.apply) AS is_applied_sql,
       CASE WHEN millrace.is_in_cycle(s.apply) THEN 'infinity'
            ELSE to_char(s.adopted_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') END AS crosses_until
FROM millrace.apply_source s, millrace.captured_since($1::oid) since
WHERE s.apply = $2 AND since IS NOT NULL
