-- EXPLAIN ANALYZE creates a table, and REINDEX makes an index valid, and no event trigger fires for either.
-- schema
CREATE TYPE size AS ENUM ('big');
CREATE TABLE sale (id int PRIMARY KEY, amount int);
CREATE TABLE member (id int PRIMARY KEY, email text, phone text, code text);
-- seed
INSERT INTO sale VALUES (1, 5), (2, 6);
INSERT INTO member VALUES (1, 'a', 'a', 'a'), (2, 'a', 'a', 'a');
-- changes
EXPLAIN ANALYZE CREATE TABLE large AS SELECT *, 'big'::size FROM sale WHERE amount > 5;
INSERT INTO large VALUES (3, 7);
BEGIN;
EXPLAIN (ANALYZE) SELECT * INTO keyed FROM sale;
ALTER TABLE keyed ADD PRIMARY KEY (id);
EXPLAIN ANALYZE CREATE TABLE brief AS TABLE sale;
DROP TABLE brief;
EXPLAIN ANALYZE CREATE TABLE viewed AS TABLE sale;
CREATE VIEW v AS SELECT count(*) FROM viewed;
COMMIT;

\set ON_ERROR_STOP off
CREATE UNIQUE INDEX CONCURRENTLY ON member (email);
CREATE UNIQUE INDEX CONCURRENTLY one_phone ON member (phone) WHERE id > 0;
CREATE UNIQUE INDEX CONCURRENTLY one_code ON member (code);
CREATE UNIQUE INDEX CONCURRENTLY abandoned ON member (code, email);
\set ON_ERROR_STOP on
DELETE FROM member WHERE id = 2;
-- The second attempt is member_email_idx1.
CREATE UNIQUE INDEX CONCURRENTLY ON member (email);
DROP INDEX member_email_idx;
ALTER INDEX abandoned RENAME TO left_invalid;
REINDEX INDEX CONCURRENTLY one_phone;
REINDEX INDEX one_code;
ALTER TABLE member ADD UNIQUE USING INDEX one_code;

CREATE TABLE pair (a int, b int) PARTITION BY RANGE (a);
CREATE TABLE pair_1 PARTITION OF pair DEFAULT;
INSERT INTO pair VALUES (1, 1), (1, 2);
CREATE UNIQUE INDEX whole ON ONLY pair (a);
\set ON_ERROR_STOP off
CREATE UNIQUE INDEX CONCURRENTLY part ON pair_1 (a);
\set ON_ERROR_STOP on
ALTER INDEX whole ATTACH PARTITION part;
DELETE FROM pair WHERE b = 2;
REINDEX INDEX part;
ALTER INDEX whole ATTACH PARTITION part;
