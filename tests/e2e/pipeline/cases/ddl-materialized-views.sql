-- A materialized view that the target lacks parks the views on it, and one that the target keeps blocks changes to its table.
-- schema
CREATE TABLE sale (id int PRIMARY KEY, amount int);
CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM sale;
-- seed
INSERT INTO sale VALUES (1, 5);
-- changes
DROP MATERIALIZED VIEW total;
ALTER TABLE sale ALTER amount TYPE bigint;
CREATE MATERIALIZED VIEW total AS SELECT sum(sale.amount), 1. AS data FROM sale, sale other -- No clause.
;
CREATE MATERIALIZED VIEW IF NOT EXISTS total AS SELECT 1;
CREATE MATERIALIZED VIEW filled (n) WITH (fillfactor = 70) AS SELECT id FROM sale JOIN sale other USING (id) WITH DATA;
CREATE MATERIALIZED VIEW empty AS SELECT 1 AS data with /* ! */ no data;
CREATE VIEW report AS SELECT count(*) FROM total;
CREATE UNIQUE INDEX ON filled (n);
CREATE INDEX CONCURRENTLY gone ON total (sum);
DROP INDEX gone;
GRANT SELECT ON total, sale, filled TO PUBLIC;
COMMENT ON MATERIALIZED VIEW total IS 'all';
COMMENT ON COLUMN filled.n IS 'one';
REFRESH MATERIALIZED VIEW CONCURRENTLY filled;
REFRESH MATERIALIZED VIEW empty;
CREATE SCHEMA old;
ALTER MATERIALIZED VIEW filled RENAME n TO id;
ALTER MATERIALIZED VIEW empty RENAME TO full_;
ALTER MATERIALIZED VIEW full_ SET SCHEMA old;
ALTER TABLE sale ADD note text;
INSERT INTO sale VALUES (2, 6, 'a');
