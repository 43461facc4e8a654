-- The source's part of the stamp of each of the tables $2, for capture $1. Capture writes a table's row in
-- millrace.capture_table when it copies the table, and when its rules or the table's columns change.
SELECT concat_ws(' ', (SELECT stream FROM millrace.capture WHERE name = $1), c.oid, c.relfilenode, t.xmin,
    \ir ../../../common/pg/sql/include/table_row_shape.sql
) AS stamp
FROM unnest($2::text[]) WITH ORDINALITY u(label, n) CROSS JOIN parse_ident(label) name
LEFT JOIN pg_namespace s ON s.nspname = name[1]::name
LEFT JOIN pg_class c ON (c.relnamespace, c.relname) = (s.oid, name[2]::name)
LEFT JOIN millrace.capture_table t ON (t.capture, t.relid) = ($1, c.oid)
ORDER BY n
