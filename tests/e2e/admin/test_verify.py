"""`millrace verify`, and `resync` to fix what it finds."""

import subprocess

import pytest

from harness import eventually, on_each_insert


def differences(pipe, *words, status=4):
    tables = pipe.command("verify", "--rows", "--json", *words, status=status)["tables"]
    return {
        (table["target_table"], key["kind"], *key["key"].values())
        for table in tables
        for key in table.get("keys", [])
    }


@pytest.mark.sanitized
def test_verify_names_differing_keys_and_resync_fixes_them_under_a_reader(pipe, item):
    pipe.schema("""
        CREATE TABLE pair (a text, b bool, v json, PRIMARY KEY (a, b)) PARTITION BY LIST (b);
        CREATE TABLE pair_1 PARTITION OF pair DEFAULT; CREATE TABLE bare (n int); CREATE TABLE void ()""")
    pipe.source.script("""
        INSERT INTO pair VALUES ('x"y', true, '{}'), ('', false, NULL); INSERT INTO bare VALUES (1), (1), (2);
        INSERT INTO void DEFAULT VALUES""")
    pipe.start("run")
    pipe.wait()
    assert "No difference" in pipe.command("verify")
    pipe.target.script("""
        UPDATE item SET v = NULL WHERE id = 1; DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (9);
        UPDATE pair SET v = '{ }' WHERE b; INSERT INTO bare VALUES (1)""")
    assert differences(pipe) == {
        ("public.item", "changed", "1"),
        ("public.item", "missing", "2"),
        ("public.item", "extra", "9"),
        ("public.pair_1", "changed", 'x"y', "t"),
        ("public.bare", "changed", "(1)"),
    }
    assert "missing: id=2" in pipe.command("verify", "item", status=4)
    assert "no table of the source named nothing" in pipe.command("resync", "nothing", status=1)
    with pipe.target.open_transaction("TABLE item"):
        for table in ("item", "pair", "public.bare"):
            pipe.command("resync", table)
        pipe.assert_equal()
    assert not differences(pipe, status=0)
    pipe.target.script("DROP TABLE void")
    assert "no such table" in pipe.command("verify", status=4)


@pytest.mark.sanitized
def test_verify_allows_for_subsets_transformations_types_and_encodings(new_pipeline):
    pipe = new_pipeline(target_options="ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    pipe.source.script("""
        CREATE TABLE person (email text PRIMARY KEY, region text, card text, owes numeric(6, 2), ok bool);
        INSERT INTO person SELECT g, (ARRAY['EU', 'US'])[1 + g % 2], 'SECRET', g, true FROM generate_series(1, 6) g;
        CREATE TABLE word (id int PRIMARY KEY, w text); INSERT INTO word VALUES (1, 'é');
        CREATE TABLE history (id int PRIMARY KEY)""")
    pipe.target.script("""
        CREATE TABLE eu (email text PRIMARY KEY, region text, debt numeric(9, 4), ok text, at text, own serial);
        CREATE TABLE word (w text, id int PRIMARY KEY); CREATE TABLE history (id int PRIMARY KEY)""")
    pipe.capture_rules("""
        negative: [{table: history, ops: [delete]}]
        positive:
          - {table: person, subset: "region = 'EU'",
             transform: [{delete_column: card}, {mask: {column: email, with: hmac, key: k}}]}
          - {table: word}
          - {table: history}""")
    pipe.rules("""
        positive:
          - {table: person,
             transform: [{rename_table: eu}, {rename_column: {from: owes, to: debt}}, {add_column: {column: at, from: time}}]}
          - {schema: public}""")
    pipe.start("run")
    pipe.wait()
    tables = pipe.command("verify", "--rows", "--json")["tables"]
    assert [(t["state"], t.get("rows")) for t in tables] == [
        ("equal", 0),
        ("equal", 3),
        ("equal", 1),
    ]
    masked = pipe.target.value("UPDATE eu SET debt = 0 WHERE debt = 2 RETURNING email")
    assert differences(pipe) == {("public.eu", "changed", masked)}


def test_verify_waits_for_lag_instead_of_reporting_a_difference(pipe, item):
    _, apply = pipe.start_both()
    apply.stop()
    pipe.source.script("UPDATE item SET v = 'new'; DELETE FROM item WHERE id = 1")
    verify = pipe.start("verify").await_log("waiting for")
    pipe.start("apply")
    assert verify.await_exit() == 0, verify.log


@pytest.mark.parametrize("scale", [1, pytest.param(50, marks=pytest.mark.slow)])
def test_one_changed_row_is_found_under_load_and_none_otherwise(pipe, scale):
    subprocess.run(pipe.source.pgbench("-iq", f"-s{scale}"), check=True, capture_output=True)
    # pgbench never updates this row, so replication cannot repair it by chance.
    pipe.source.script("INSERT INTO pgbench_accounts VALUES (0, 1, 0)")
    pipe.command("copy-schema")
    pipe.start("run")
    pipe.wait()
    load = pipe.launch(pipe.source.pgbench("-n", "-c2", "-R300", "-T3600"), "pgbench")
    load.may_end = True
    eventually(lambda: pipe.target.rows("TABLE pgbench_history"))
    assert not differences(pipe, status=0)
    pipe.target.script("UPDATE pgbench_accounts SET abalance = 1 WHERE aid = 0")
    assert differences(pipe) == {("public.pgbench_accounts", "changed", "0")}
    assert load.popen.poll() is None


@pytest.mark.slow
def test_verify_handles_unusual_keys_and_skips_generated_columns(pipe):
    pipe.schema("""
        CREATE EXTENSION ltree; CREATE TABLE tree (path ltree PRIMARY KEY); CREATE TABLE pair (k int PRIMARY KEY)""")
    pipe.source.script("""
        CREATE TABLE word (w text PRIMARY KEY, a text, b text GENERATED ALWAYS AS (w) STORED, c int);
        INSERT INTO tree VALUES ('a.b'); INSERT INTO pair VALUES (1); INSERT INTO word VALUES ('x', 'x', DEFAULT, 1)""")
    pipe.target.script(
        "CREATE TABLE word (w text UNIQUE, a text GENERATED ALWAYS AS (w) STORED, b text, c int)"
    )
    assert "column b of table public.word is generated" in pipe.command("check")
    del pipe.config["kafka"]
    pipe.start("run")
    pipe.wait()
    pipe.target.script("DELETE FROM tree; DELETE FROM pair; INSERT INTO word (w) VALUES (NULL)")
    assert differences(pipe) == {
        ("public.tree", "missing", "a.b"),
        ("public.pair", "missing", "1"),
        ("public.word", "extra", None),
    }


@pytest.mark.parametrize("rules", [None, "positive: [{table: item, subset: id > 0}]"])
@pytest.mark.threaded
def test_a_row_that_is_always_being_written_is_compared(pipe, item, rules):
    if rules:
        pipe.capture_rules(rules)
    pipe.migrate()
    script = pipe.folder / "hot.sql"
    script.write_text("UPDATE item SET v = random() WHERE id = 1;")
    load = pipe.launch(pipe.source.pgbench("-n", "-R500", "-T3600", "-f", script), "pgbench")
    load.may_end = True
    eventually(lambda: pipe.target.value("SELECT v <> 'seed' FROM item WHERE id = 1"))
    [table] = pipe.command("verify", "--json")["tables"]
    assert (table["state"], table["changing"]) == ("equal", 0)
    assert load.popen.poll() is None


@pytest.mark.slow
def test_a_busy_row_that_always_arrives_wrong_is_not_passed(pipe, item):
    pipe.migrate()
    pipe.target.script(on_each_insert("item", "new.v := 'wrong'").replace("INSERT", "UPDATE"))
    script = pipe.folder / "hot.sql"
    script.write_text("UPDATE item SET v = random() WHERE id = 1;")
    pipe.launch(
        pipe.source.pgbench("-n", "-R500", "-T3600", "-f", script), "pgbench"
    ).may_end = True
    eventually(lambda: pipe.target.value("SELECT v = 'wrong' FROM item WHERE id = 1"))
    assert not pipe.command("verify", "--json", status=4)["equal"]


def test_tables_under_rules_that_choose_among_changes_are_compared_as_far_as_they_can_be(pipe):
    tables = ("archive", "some", "ledger", "plain")
    for table in tables:
        pipe.source.script(f'''
            CREATE TABLE "{table}" (id int PRIMARY KEY, v int); INSERT INTO "{table}" SELECT g, g FROM generate_series(1, 4) g''')
    pipe.capture_rules("""
        negative:
          - {table: archive, ops: [delete]}
          - {table: some, ops: [delete], when: old.v = 1}
          - {table: ledger, ops: [update]}""")
    pipe.migrate()
    pipe.source.script('DELETE FROM archive WHERE id < 3; DELETE FROM "some" WHERE id < 3')

    def outcome(status):
        found = pipe.command("verify", "--json", status=status)
        assert found["equal"] == (status == 0)
        return {
            t["table"][7:]: (t["state"], t["differences"], t["undecided"], t["kept"])
            for t in found["tables"]
        }

    assert outcome(0)["archive"] == ("equal", 0, 0, 2)
    pipe.source.script("UPDATE ledger SET v = 0 WHERE id = 1")
    assert outcome(4)["ledger"] == ("incomplete", 0, 1, 0)
    assert "not all rows of table public.ledger could be compared" in " ".join(
        pipe.cutover(status=4).split()
    )
    pipe.target.script("""
        UPDATE archive SET v = 0 WHERE id = 3; DELETE FROM archive WHERE id = 4;
        INSERT INTO "some" VALUES (2, 2); DELETE FROM ledger WHERE id = 2""")
    assert outcome(4) == {
        "archive": ("different", 2, 0, 2),
        "some": ("different", 1, 0, 1),
        "ledger": ("different", 1, 1, 0),
        "plain": ("equal", 0, 0, 0),
    }


def test_tables_are_compared_on_several_connections(pipe, item):
    pipe.source.script("CREATE TABLE other (n int)")
    pipe.migrate()
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation IN ('item'::regclass, 'other'::regclass)"
    with pipe.target.open_transaction("LOCK item, other"):
        verify = pipe.start("verify", "--rows")
        eventually(lambda: pipe.target.value(waiting) == 2, "both tables to be read at once")
    assert verify.await_exit() == 0, verify.log
