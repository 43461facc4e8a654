-- Statements that would fail on the target as they were typed, or would do something else there.
-- schema
CREATE TABLE item (id int PRIMARY KEY, v text);
CREATE TABLE other (n int);
-- seed
INSERT INTO item VALUES (1, 'same'), (2, 'same');
-- changes
CREATE SCHEMA report;
CREATE MATERIALIZED VIEW report.item AS SELECT 1;
CREATE MATERIALIZED VIEW m AS SELECT 1;
CREATE TEMP TABLE other (a int, b int);
GRANT SELECT ON item TO PUBLIC;
GRANT INSERT, UPDATE ON m, public.item, report.item, other, public.other, pg_temp.other TO PUBLIC;
REVOKE UPDATE ON TABLE public.other, m FROM PUBLIC;
SET search_path = report, public;
GRANT DELETE ON item, other TO PUBLIC;
RESET search_path;
DROP MATERIALIZED VIEW m, report.item;

CREATE DOMAIN stamp AS timestamptz DEFAULT now();
ALTER TABLE item ADD at stamp, ALTER id TYPE bigint;
