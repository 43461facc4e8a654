-- The target's part of the stamp of each of the tables $2, for apply $1. Apply writes its row in
-- millrace.apply_setup when its rules or parameters change, and a table's in millrace.apply_table for each copy.
SELECT concat_ws(' ', (SELECT xmin FROM millrace.apply_setup WHERE apply = $1),
                 (SELECT stamp FROM millrace.verification WHERE (apply, source_table) = ($1, '')),
                 c.oid, c.relfilenode, t.xmin,
                 (SELECT sum(resolved) FROM millrace.conflict_count
                  WHERE (apply, schema_name, table_name) = ($1, name[1], name[2])),
                 \ir ../../../common/pg/sql/include/table_row_shape.sql
) AS stamp
FROM unnest($2::text[]) WITH ORDINALITY u(label, n) CROSS JOIN parse_ident(label) name
LEFT JOIN pg_namespace s ON s.nspname = name[1]::name
LEFT JOIN pg_class c ON (c.relnamespace, c.relname) = (s.oid, name[2]::name)
LEFT JOIN millrace.apply_table t ON (t.apply, t.schema_name, t.table_name) = ($1, name[1], name[2])
ORDER BY n
