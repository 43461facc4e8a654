"""The commands take the same key for a table as capture does, and know its primary key too."""

ACCOUNT = """
    CREATE TABLE account (id int PRIMARY KEY, code text NOT NULL, v int);
    CREATE UNIQUE INDEX account_code ON account (code) INCLUDE (v);
    ALTER TABLE account REPLICA IDENTITY USING INDEX account_code"""
QUEUE = "CREATE TABLE queue (pos int PRIMARY KEY DEFERRABLE, job text)"
SILENT = """
    CREATE TABLE silent (id int PRIMARY KEY, v int);
    ALTER TABLE silent REPLICA IDENTITY NOTHING"""
TABLES = ";".join([ACCOUNT, QUEUE, SILENT])
ROWS = """
    INSERT INTO account VALUES (1, 'a', 0);
    INSERT INTO queue VALUES (1, 'x'), (2, 'y');
    INSERT INTO silent VALUES (1, 0)"""


def differences(pipe):
    return {
        table["table"]: [(row["kind"], row["key"]) for row in table["keys"]]
        for table in pipe.command("verify", "--json", status=4)["tables"]
    }


def test_verify_names_rows_by_the_key_that_capture_publishes_or_else_the_primary_key(pipe):
    pipe.schema(TABLES)
    pipe.source.script(ROWS)
    # Capture has not run, so it has not replaced REPLICA IDENTITY NOTHING yet.
    assert differences(pipe)["public.silent"] == [("missing", {"id": "1"})]
    pipe.start_both()
    pipe.wait()
    published = {r["table"]: r.get("key", []) for r in pipe.topic.records("copy_begin")}
    assert published == {"account": ["code"], "queue": [], "silent": ["id"]}
    pipe.target.script("UPDATE account SET id = 2; UPDATE queue SET job = 'z' WHERE pos = 2")
    assert differences(pipe) == {
        "public.account": [("changed", {"code": "a"})],
        "public.queue": [("changed", {"pos": "2"})],
        "public.silent": [],
    }


def test_rules_check_knows_which_old_values_a_replica_identity_index_logs(pipe):
    pipe.schema(ACCOUNT)
    advice = "ALTER TABLE public.account REPLICA IDENTITY FULL"
    pipe.rules("positive: [{table: account, when: id > 0}]")
    assert advice in pipe.run("rules", "check").stderr
    pipe.rules("positive: [{table: account, when: code = 'a'}]")
    checked = pipe.run("rules", "check")
    assert checked.returncode == 0 and advice not in checked.stderr


def test_check_proposes_tables_that_keep_the_primary_key_and_take_the_changes(pipe):
    pipe.source.script(TABLES)
    pipe.source.script(ROWS)
    pipe.source.script(
        "CREATE TABLE twice (n int, k int GENERATED ALWAYS AS (2 * n) STORED, PRIMARY KEY (n, k))"
    )
    assert "ALTER TABLE public.twice REPLICA IDENTITY FULL" in pipe.run("check").stdout
    script = pipe.run("check", "--print-sql", "--only", "target").stdout
    assert "account (id integer, code text, v integer, PRIMARY KEY (id), UNIQUE (code));" in script
    assert "queue (pos integer, job text, PRIMARY KEY (pos) DEFERRABLE);" in script
    assert "silent (id integer, v integer, PRIMARY KEY (id));" in script
    assert "twice (n integer);" in script
    pipe.target.script(script)
    assert "no index for its key" not in pipe.run("check").stdout
    pipe.start_both()
    pipe.wait()
    pipe.source.script("UPDATE queue SET pos = 3 - pos")
    pipe.wait()
    assert pipe.command("verify", "--rows", "--json")["equal"]


def test_check_advises_an_index_for_the_key_or_else_the_primary_key(pipe):
    pipe.source.script(TABLES)
    pipe.target.script("""
        CREATE TABLE account (id int PRIMARY KEY, code text, v int);
        CREATE TABLE queue (pos int, job text);
        CREATE TABLE silent (id int, v int)""")
    printed = pipe.run("check", "--only", "target").stdout
    assert "CREATE UNIQUE INDEX ON public.account (code);" in printed
    assert "CREATE INDEX ON public.queue (pos);" in printed
    assert "CREATE UNIQUE INDEX ON public.silent (id);" in printed
