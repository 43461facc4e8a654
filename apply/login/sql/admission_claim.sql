-- Claims the tables with the schemas $1 and the names $2.
SELECT millrace.claim_table(schema_, table_)
FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.text[]), pg_catalog.unnest($2::pg_catalog.text[])) t(schema_, table_)
