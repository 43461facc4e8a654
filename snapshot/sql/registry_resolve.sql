-- The oid of each table that the array $1 names, or NULL.
SELECT ARRAY(SELECT pg_catalog.to_regclass(name)::pg_catalog.oid FROM pg_catalog.unnest($1::pg_catalog.text[]) name)
