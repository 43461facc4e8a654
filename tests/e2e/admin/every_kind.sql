-- One object of each kind that the schemas are compared in. :app and :reader are roles.
CREATE SCHEMA shop AUTHORIZATION :app;
GRANT USAGE ON SCHEMA shop TO :reader;
COMMENT ON SCHEMA shop IS 'it''s the shop';
CREATE EXTENSION hstore VERSION '1.7';
CREATE EXTENSION pg_trgm;
GRANT EXECUTE ON FUNCTION show_trgm TO :reader;
ALTER DATABASE :"DBNAME" SET search_path = shop, "My Schema", public;
ALTER DATABASE :"DBNAME" SET work_mem = '7MB';
ALTER ROLE :reader IN DATABASE :"DBNAME" SET statement_timeout = '9s';
GRANT CREATE ON DATABASE :"DBNAME" TO :app;

SET ROLE :app;
CREATE TYPE shop.state AS ENUM ('new', 'paid', 'it''s sent');
CREATE TYPE shop.address AS (street text, zip int);
CREATE TYPE shop.span AS RANGE (SUBTYPE = float8);
CREATE DOMAIN shop.code AS varchar(9) DEFAULT 'a' NOT NULL CHECK (VALUE IN ('a', 'b'));
CREATE DOMAIN shop.unused AS int;
CREATE COLLATION shop.bytes (LOCALE = 'C');
CREATE SEQUENCE shop.ticket INCREMENT 5;
CREATE FUNCTION shop.rate(n int DEFAULT 1) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 19 * n';
REVOKE EXECUTE ON FUNCTION shop.rate FROM PUBLIC;
CREATE FUNCTION shop.touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
CREATE FUNCTION shop.is_odd(v varchar) RETURNS boolean LANGUAGE sql RETURN v IN ('1', '3');
CREATE PROCEDURE shop.tidy(INOUT n int) LANGUAGE plpgsql AS 'BEGIN END';
CREATE AGGREGATE shop.total(int) (SFUNC = int4pl, STYPE = int, INITCOND = '0');
CREATE OPERATOR shop.=== (FUNCTION = int4eq, LEFTARG = int, RIGHTARG = int);
CREATE CAST (shop.address AS text) WITH INOUT;
CREATE TEXT SEARCH DICTIONARY shop.words (TEMPLATE = simple, STOPWORDS = english);
CREATE TEXT SEARCH CONFIGURATION shop.search (PARSER = default);
ALTER TEXT SEARCH CONFIGURATION shop.search ADD MAPPING FOR asciiword WITH shop.words;

CREATE TABLE shop.customer (
    id serial PRIMARY KEY,
    email text NOT NULL,
    kind varchar(9) DEFAULT 'a' CHECK (kind IN ('a', 'b')),
    home shop.address,
    tags hstore,
    "Odd ""Name" text COLLATE "C",
    folded text GENERATED ALWAYS AS (lower(email)) STORED);
CREATE UNIQUE INDEX one_email ON shop.customer (email);
CREATE INDEX some_kinds ON shop.customer (lower(email)) WHERE kind IN ('a', 'b');
CREATE INDEX words ON shop.customer USING gin (email gin_trgm_ops);
CREATE STATISTICS shop.pairs ON email, kind FROM shop.customer;
COMMENT ON COLUMN shop.customer.email IS 'unique';
CREATE TABLE shop.orders (
    id bigint GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY,
    customer int REFERENCES shop.customer,
    state shop.state NOT NULL DEFAULT 'new',
    code shop.code,
    ticket bigint DEFAULT nextval('shop.ticket'),
    total int CONSTRAINT sane CHECK (total BETWEEN 0 AND 99 AND total <> 13),
    held int4range,
    EXCLUDE USING gist (held WITH &&) WHERE (total > 0));
CREATE TABLE shop.event (id int PRIMARY KEY, v text DEFAULT 'x' CHECK (v <> '')) PARTITION BY RANGE (id);
CREATE TABLE shop.event_1 PARTITION OF shop.event FOR VALUES FROM (0) TO (10);
CREATE TABLE shop.event_2 PARTITION OF shop.event FOR VALUES FROM (10) TO (20);
CREATE INDEX by_v ON shop.event (v);
CREATE TABLE shop.note (id int PRIMARY KEY);
CREATE TABLE shop.memo (due date) INHERITS (shop.note);
CREATE UNLOGGED TABLE shop.cache (k text PRIMARY KEY);

CREATE VIEW shop.big WITH (security_barrier) AS SELECT id, total FROM shop.orders WHERE total > 9;
CREATE VIEW shop.bigger AS SELECT * FROM shop.big WHERE total > 50 UNION SELECT 1, 2;
CREATE VIEW shop.kinds AS SELECT id FROM shop.customer WHERE kind IN ('a', 'b');
CREATE MATERIALIZED VIEW shop.sales AS SELECT state, sum(total) FROM shop.orders GROUP BY 1;
CREATE UNIQUE INDEX sales_state ON shop.sales (state);
CREATE TRIGGER touch BEFORE UPDATE ON shop.customer FOR EACH ROW WHEN (new.kind IN ('a', 'b')) EXECUTE FUNCTION shop.touch();
CREATE TRIGGER touch AFTER UPDATE ON shop.event FOR EACH ROW EXECUTE FUNCTION shop.touch();
CREATE RULE keep AS ON DELETE TO shop.customer WHERE old.kind IN ('a', 'b') DO INSTEAD NOTHING;
ALTER TABLE shop.customer ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shop.customer FOR SELECT TO :reader USING (kind IN ('a', 'b'));
GRANT SELECT ON shop.orders, shop.big TO :reader;
GRANT SELECT (id, email) ON shop.customer TO :reader;
GRANT USAGE ON SEQUENCE shop.ticket TO :reader WITH GRANT OPTION;
ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT USAGE ON SEQUENCES TO :reader;
RESET ROLE;

CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER cold FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE shop.archive (id int) SERVER cold OPTIONS (place 'attic');
CREATE FUNCTION shop.on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE EVENT TRIGGER on_ddl ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION shop.on_ddl();

INSERT INTO shop.customer (email) VALUES ('a@example.com'), ('b@example.com');
INSERT INTO shop.orders (customer, total) VALUES (1, 5), (2, 60);
INSERT INTO shop.event VALUES (1);
