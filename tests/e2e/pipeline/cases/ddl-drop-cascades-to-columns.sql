-- PostgreSQL reports a column as named by the DROP if the cascade reaches it and the statement also names its table.
-- schema
CREATE TABLE address (id int PRIMARY KEY, street text);
CREATE TABLE person (id int PRIMARY KEY, home address);
CREATE TABLE shop (id int PRIMARY KEY, site address);
CREATE TABLE branch (other address) INHERITS (shop);
CREATE TYPE inside AS (n int);
CREATE TYPE outside AS (i inside, m int);
CREATE TABLE visit (n int, i inside) PARTITION BY RANGE (n);
CREATE TABLE visit_1 PARTITION OF visit DEFAULT;
CREATE VIEW a AS SELECT 1 AS n;
CREATE VIEW b AS SELECT NULL::a AS whole;
-- seed
INSERT INTO shop VALUES (1, ROW(1, 'High Street'));
-- changes
DROP TABLE address, person CASCADE;
DROP TYPE inside, outside CASCADE;
DROP VIEW a, b;
ALTER TABLE shop ADD name text;
INSERT INTO shop VALUES (2, 'b');
INSERT INTO visit VALUES (1);
