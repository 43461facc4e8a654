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
