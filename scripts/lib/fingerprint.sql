-- For psql. Prints a line for each user table: its name, its row count, and a checksum of its rows
-- as a multiset of text. Two databases hold the same data exactly when the output is the same.
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = 'UTC';
SET extra_float_digits = 3;
SET bytea_output = hex;
SET lc_monetary = 'C';
SET standard_conforming_strings = on;
SET array_nulls = on;
SET statement_timeout = 0;
SET search_path = '';
SELECT format('SELECT %L, count(*), md5(coalesce(string_agg(h, %L ORDER BY h), %2$L))
               FROM (SELECT md5(ROW(r.*)::text) COLLATE "C" AS h FROM ONLY %1$s r) hashed', c.oid::regclass, '')
FROM pg_class c
WHERE relkind = 'r' AND relpersistence = 'p' AND relname NOT LIKE 'mlog$\_%'
  AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'millrace')
ORDER BY c.oid::regclass::text COLLATE "C"
\gexec
