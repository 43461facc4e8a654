-- The names of the tables whose row changes must stay in order with DDL; see millrace.tables_in_order_with(). The
-- statement's own table $1.$2 is among them even if it does not exist yet.
SELECT n.nspname::text, c.relname::text
FROM unnest(millrace.tables_in_order_with($1, $2, $3, $4)) t(relid),
     LATERAL (SELECT relname, relnamespace FROM pg_class WHERE oid = relid OFFSET 0) c,
     LATERAL (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace OFFSET 0) n
UNION
SELECT $1, $2 WHERE $2 <> ''
