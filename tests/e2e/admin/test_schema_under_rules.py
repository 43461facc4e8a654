"""What `copy-schema` makes of renames and of rules, and what the comparison says of that."""

import pytest


@pytest.mark.parametrize("rename", ["RENAME TO new", "RENAME id TO number"])
@pytest.mark.parametrize("key", ["serial", "int GENERATED ALWAYS AS IDENTITY (INCREMENT 5)"])
def test_a_rename_before_the_first_run_reaches_the_target(pipe, key, rename):
    pipe.config.pop("kafka", None)
    pipe.source.script(f"""
        CREATE TABLE old (id {key} PRIMARY KEY, v int); CREATE INDEX by_both ON old (v, id);
        GRANT USAGE ON old_id_seq TO PUBLIC; CREATE TABLE child (parent int REFERENCES old);
        CREATE VIEW w AS SELECT id FROM old; INSERT INTO old DEFAULT VALUES; INSERT INTO child VALUES (1)""")
    pipe.command("copy-schema")
    pipe.source.script(f"ALTER TABLE old {rename}")
    pipe.start("run")
    pipe.wait()
    pipe.cutover()
    assert pipe.target.rows("TABLE w") == [(1,)]
    following = "SELECT nextval('old_id_seq')"
    assert pipe.target.value(following) == pipe.source.value(following)


def test_hashed_columns_that_other_objects_read(pipe):
    pipe.source.script("""
        CREATE TABLE c (id int PRIMARY KEY, email text COLLATE "C" UNIQUE CHECK (email LIKE '%@%'),
                        pin int CHECK (pin > 0), twice int GENERATED ALWAYS AS (pin * 2) STORED);
        INSERT INTO c VALUES (1, 'a@b', 7); CREATE INDEX ON c ((pin + 1));
        CREATE VIEW mails AS SELECT id, email FROM c; CREATE VIEW ids AS SELECT id FROM mails;
        CREATE FUNCTION mail() RETURNS text RETURN (SELECT email FROM c);
        CREATE VIEW pins AS SELECT pin + 1 AS n FROM c; CREATE MATERIALIZED VIEW kept AS TABLE pins;
        CREATE FUNCTION pin() RETURNS int RETURN (SELECT pin FROM c); CREATE POLICY p ON c USING (pin > 1);
        CREATE TRIGGER g BEFORE UPDATE OF pin ON c FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    pipe.capture_rules("""
        positive:
          - table: c
            transform: [mask: {column: email, with: hmac, key: k}, mask: {column: pin, with: hmac, key: k}]
          - schema: public""")
    pipe.migrate()
    pipe.command("verify")
    assert pipe.target.rows(
        "SELECT id, length(email), length(mail()) FROM mails NATURAL JOIN ids"
    ) == [(1, 64, 64)]
    assert pipe.target.rows("SELECT length(pin), to_regclass('pins') FROM c") == [(64, None)]


def test_what_the_rules_make_impossible_is_named(pipe):
    pipe.source.script("""
        CREATE TABLE c (id int PRIMARY KEY, email text, pin int); CREATE TABLE secret (id int PRIMARY KEY);
        CREATE VIEW v AS SELECT id, email FROM c; CREATE VIEW w AS SELECT id FROM v; CREATE VIEW unwanted AS TABLE v;
        CREATE MATERIALIZED VIEW m AS TABLE secret; CREATE POLICY p ON c USING (pin > 1);
        CREATE FUNCTION f() RETURNS int RETURN (SELECT pin FROM c); CREATE VIEW fine AS SELECT id FROM c;
        ALTER TABLE c ADD CONSTRAINT known FOREIGN KEY (id) REFERENCES secret;
        CREATE TRIGGER g BEFORE UPDATE OF email ON c FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    pipe.capture_rules("""
        negative: [{table: [secret, unwanted]}]
        positive:
          - {table: c, transform: [delete_column: email, mask: {column: pin, with: hmac, key: k}]}
          - schema: public""")
    reasons = {
        "view public.v": "column public.c.email, which the rules leave out",
        "view public.w": "view public.v, which is left out too",
        "materialized view public.m": "table public.secret, which the rules leave out",
        "constraint known ON public.c": "table public.secret, which the rules leave out",
        "function public.f()": "column public.c.pin, which the rules mask",
        "policy p ON public.c": "column public.c.pin, which the rules mask",
        "trigger g ON public.c": "column public.c.email, which the rules leave out",
    }
    pipe.config.pop("kafka", None)
    copied = pipe.command("copy-schema")
    pipe.start("run")
    pipe.wait()
    for output in (copied, pipe.command("verify"), pipe.cutover()):
        said = " ".join(output.split())
        assert said.count("It needs") == len(reasons) and "has all of" not in said
        for title, reason in reasons.items():
            assert f"{title} is left out It needs {reason}." in said
    assert {item["object"] for item in pipe.command("copy-schema", "--json")["tolerated"]} == set(
        reasons
    )


SCHEMA_A = """
    CREATE SCHEMA a; CREATE TYPE a.e AS ENUM ('x'); CREATE SEQUENCE a.s; CREATE DOMAIN a.d AS int CHECK (VALUE > 0);
    CREATE FUNCTION a.price(a.e) RETURNS int RETURN 1; CREATE FUNCTION a.old() RETURNS int RETURN 1;
    CREATE TEXT SEARCH CONFIGURATION a.words (COPY = simple);
    CREATE TABLE a.t (id serial PRIMARY KEY, e a.e, n a.d DEFAULT nextval('a.s'), p int DEFAULT a.price('x'), v text);
    CREATE INDEX ON a.t USING gin (to_tsvector('a.words', v));
    CREATE FUNCTION a.t() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER g BEFORE INSERT ON a.t FOR EACH ROW EXECUTE FUNCTION a.t();
    CREATE VIEW a.v AS TABLE a.t; CREATE MATERIALIZED VIEW a.m AS SELECT id FROM a.v"""
RENAMES_A = "positive: [{schema: a, transform: [rename_schema: b]}]"


def assert_ddl_finds_its_objects(pipe):
    left = "SELECT pg_describe_object(classid, objid, 0) FROM pg_depend WHERE refobjid = 'a'::regnamespace"
    assert pipe.target.rows(left) == []
    pipe.source.script("""
        DROP FUNCTION a.old; DROP VIEW a.v CASCADE; ALTER SEQUENCE a.s CACHE 2; ALTER TYPE a.e ADD VALUE 'y';
        CREATE OR REPLACE FUNCTION a.price(a.e) RETURNS int RETURN 2""")
    pipe.source.script("INSERT INTO a.t (e) VALUES ('y')")
    pipe.wait()
    pipe.cutover()
    assert pipe.target.rows("INSERT INTO b.t (e) VALUES ('y') RETURNING id, p") == [(2, 2)]


def test_objects_are_created_in_the_renamed_schema(pipe):
    pipe.source.script(SCHEMA_A)
    pipe.capture_rules(RENAMES_A)
    assert pipe.command("copy-schema", "--json")["skipped"] == []
    pipe.source.script("CREATE TABLE a.later (e a.e, n int DEFAULT nextval('a.s'))")
    pipe.migrate()
    assert_ddl_finds_its_objects(pipe)


def test_objects_that_stayed_in_the_old_schema_are_moved_by_the_printed_sql(pipe):
    pipe.config.pop("kafka", None)
    pipe.schema(SCHEMA_A)
    pipe.target.script("CREATE SCHEMA b; ALTER TABLE a.t SET SCHEMA b")
    pipe.capture_rules(RENAMES_A)
    pipe.start("run")
    pipe.wait()
    found = pipe.command("verify", "--schema", "--json", status=4)["schema"]
    assert [item["state"] for item in found["differences"]] == ["misplaced"] * 9
    pipe.target.script(found["sql"])
    assert_ddl_finds_its_objects(pipe)
