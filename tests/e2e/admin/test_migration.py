"""check, copy-schema, export-snapshot, resync, cutover and drop."""

import json
import subprocess

import pytest

from harness import eventually
from servers import Postgres

pytestmark = pytest.mark.sanitized

SHOP = """
    CREATE SCHEMA "S ales"; CREATE TYPE mood AS ENUM ('ok');
    CREATE TABLE secret (id int PRIMARY KEY);
    CREATE TABLE "S ales".person (id serial PRIMARY KEY, email text NOT NULL, card text UNIQUE, m mood,
                                  s int REFERENCES secret, region text);
    CREATE TABLE event (id int, at date) PARTITION BY RANGE (id);
    CREATE TABLE event_1 PARTITION OF event DEFAULT;
    CREATE VIEW secrets AS TABLE secret;
    CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$ SELECT 'a;
\\restrict x' $$;
    INSERT INTO "S ales".person (email, card, region) VALUES ('a', '1', 'EU'), ('b', '2', 'US');
    INSERT INTO event VALUES (1)"""


def findings(pipe, status):
    return pipe.command("check", "--json", status=status)["findings"]


@pytest.mark.since_15
def test_check_changes_nothing_and_its_sql_fixes_what_it_finds(pipe):
    role = f"{pipe.name}_role"
    for server in {pipe.source.server, pipe.target.server}:
        server.psql(f"CREATE ROLE {role} LOGIN; CREATE ROLE {role}_owner")
    pipe.source.script(f"""
        CREATE SCHEMA s; CREATE TABLE s."a\nb" (id int PRIMARY KEY, v text); CREATE TABLE s.c (id int, n int);
        ALTER TABLE s."a\nb" OWNER TO {role}_owner; ALTER TABLE s.c OWNER TO {role}_owner;
        CREATE UNLOGGED TABLE fleeting (); CREATE MATERIALIZED VIEW summary AS SELECT 1; SELECT lo_create(0);
        INSERT INTO s.c VALUES (1, 2)""")
    pipe.target.script("CREATE SCHEMA s; CREATE TABLE s.c (id bigint, own int NOT NULL)")
    pipe.config["source"] = pipe.source.server.url(pipe.name, role)
    pipe.config["target"] = pipe.target.server.url(pipe.name, role)
    found = findings(pipe, 4)
    left_out = " ".join(f["message"] for f in found if f["level"] == "left_out")
    assert all(word in left_out for word in ("fleeting", "summary", "large objects"))
    assert any("bigint here" in f["message"] for f in found if f["level"] == "advice")
    assert "ERROR: table s.c lacks column n" in pipe.command("check", status=4)
    assert not pipe.topic.exists()
    for side in (pipe.source, pipe.target):
        assert side.value("SELECT to_regnamespace('millrace')") is None

    for _ in range(2):  # A new table needs its grants.
        for name in ("source", "target"):
            getattr(pipe, name).script(pipe.run("check", "--print-sql", "--only", name).stdout)
    findings(pipe, 0)
    pipe.start("run")
    pipe.wait()
    assert pipe.target.rows("SELECT id, n FROM s.c") == [(1, 2)]
    findings(pipe, 0)


def test_check_reports_settings_a_foreign_topic_existing_rows_and_an_unreachable_server(
    new_pipeline, own
):
    pipe = new_pipeline(own(Postgres({"max_replication_slots": "1"})))
    pipe.schema("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1)")
    pipe.topic.create()
    pipe.topic.produce(b"a stranger's")
    said = pipe.command("check", status=4)
    for text in ("wal_level = logical", "slots = 2", "another stream", "already has rows"):
        assert text in said
    pipe.source.server.stop()
    assert "could not connect to the source" in pipe.command("check", status=4)


def test_copy_schema_follows_the_rules_and_omits_millraces_objects(pipe):
    pipe.source.script(SHOP)
    pipe.capture_rules("""
        negative: [{table: secret}]
        positive:
          - table: '"S ales".person'
            transform: [{delete_column: card}, {mask: {column: email, with: hmac, key: k}}]
          - {schema: public}""")
    pipe.rules("""
        positive:
          - {table: '"S ales".person', subset: "region = 'EU'",
             transform: [{rename_table: eu.people}, {rename_column: {from: m, to: mood}}]}
          - {table: '"S ales".person', subset: "region = 'US'", transform: [{rename_table: us.people}]}
          - {schema: public}""")
    pipe.command("snapshot-log", "create", '"S ales".person')
    pipe.start("capture").await_log("streaming")
    assert "CREATE TYPE public.mood" in pipe.command("copy-schema", "--print")
    outcome = pipe.command("copy-schema", "--json")
    assert (outcome["created"], len(outcome["skipped"])) == (3, 2)
    assert pipe.target.value("SELECT f()") == pipe.source.value("SELECT f()")
    assert pipe.target.rows("SELECT FROM pg_event_trigger UNION ALL SELECT FROM pg_trigger") == []
    assert pipe.command("copy-schema", "--json")["created"] == 0
    findings(pipe, 0)
    pipe.start("apply")
    pipe.wait()
    assert pipe.target.rows("SELECT id, length(email), mood FROM eu.people") == [(1, 64, None)]
    assert len(pipe.command("verify", "--json")["tables"]) == 3


@pytest.mark.parametrize("method", ["wal", "snapshot_log"])
@pytest.mark.quick("wal")
def test_a_restored_target_joins_at_the_exported_snapshot(pipe, method):
    pipe.schema("CREATE TABLE entry (n int)")
    pipe.config["capture"] |= {"copy": False, "method": method}
    pipe.source.script("INSERT INTO entry VALUES (1)")
    pipe.command("export-snapshot", "--run", "false", status=1)
    pipe.source.script("INSERT INTO entry VALUES (2)")
    bindir = pipe.source.server.bindir
    pipe.command("export-snapshot", "--run", f"""
        psql -c 'INSERT INTO entry VALUES (3)' {pipe.source.url} &&
        {bindir}/pg_dump -a -t entry --snapshot $MILLRACE_SNAPSHOT {pipe.source.url} |
        {bindir}/psql {pipe.target.url}""")  # fmt: skip
    assert pipe.target.value("SELECT count(*) FROM entry") == 2
    run = pipe.start("run")
    pipe.assert_equal()
    run.stop()
    assert "has run before" in pipe.command("export-snapshot", "--run", "true", status=1)


@pytest.mark.parametrize("method", ["wal", "snapshot_log"])
@pytest.mark.quick("wal")
def test_cutover_refuses_writes_and_errors_but_not_idle_sessions(pipe, picky, method):
    pipe.config["capture"]["method"] = method
    pipe.schema("CREATE SEQUENCE ticket")
    pipe.start("run")
    pipe.wait()
    quick = ["cutover", "--quiet-for", "0"]
    for write in ("UPDATE item SET v = 'open'", "SELECT 1 INTO newborn"):
        with pipe.source.open_transaction(write) as writer:
            assert "have written and not committed" in pipe.command(*quick, status=4)
            writer.rollback()

    cutover = pipe.start("cutover", "--quiet-for", "1").await_log("watching")
    cutover.may_end = True
    eventually(lambda: pipe.source.script("UPDATE item SET v = 'late'") or cutover.popen.poll())
    assert (cutover.await_exit(), "still being written to" in cutover.log) == (4, True)

    pipe.source.script("UPDATE item SET v = 'bad'; SELECT setval('ticket', 41)")
    assert "error queue" in pipe.command(*quick, "--json", status=4)["reason"]
    picky()
    pipe.retry_all()
    with pipe.source.open_transaction("TABLE item"):
        assert "It is safe" in pipe.command(*quick)
    assert pipe.target.value("SELECT nextval('ticket')") == 42
    pipe.target.script("SELECT setval('ticket', 7)")
    assert "public.ticket of the target is behind" in pipe.command(*quick, status=4)
    pipe.processes[0].stop()
    pipe.command(*quick, "--timeout", "0.3", status=3)


def test_drop_leaves_the_databases_as_they_were_and_the_name_free(pipe, picky):
    pipe.schema("CREATE TABLE bare (n int)")

    def state():
        dump = [pipe.target.server.bindir / "pg_dump", "--schema-only"]
        texts = [subprocess.check_output([*dump, side.url]) for side in (pipe.source, pipe.target)]
        slots = pipe.source.rows("SELECT FROM pg_replication_slots WHERE slot_name = %s", pipe.slot)
        return [line for line in b"".join(texts).splitlines() if b"restrict" not in line], slots

    before = state()
    run = pipe.start("run")
    pipe.wait()
    pipe.source.script("UPDATE item SET v = 'bad'")
    pipe.wait(status=4)
    assert "still running" in pipe.command("drop", "--yes", status=1)
    run.stop()
    during = state()
    assert "DISCARD the error queue, with 1 parked" in pipe.command("drop", "--dry-run")
    pipe.command("drop", status=2)
    assert state() == during != before
    pipe.command("drop", "--yes")
    assert state() == before
    assert pipe.target.value("SELECT count(*) FROM item") == 3
    eventually(lambda: not pipe.topic.exists())
    assert "nothing to drop" in pipe.command("drop", "--yes")

    picky()
    pipe.target.script("TRUNCATE item")
    pipe.start("run")
    pipe.assert_equal()


def test_drop_keeps_the_schema_for_another_pipeline_or_a_users_view(pipe, item):
    run = pipe.start("run")
    pipe.wait()
    run.stop()
    pipe.target.script("CREATE VIEW mine AS SELECT id FROM millrace.error")
    first = json.loads(json.dumps(pipe.config))
    pipe.config["name"] += "b"
    capture = pipe.start("capture").await_log("streaming")
    pipe.config = first
    said = pipe.command("drop", "--yes", "--keep", "topic")
    assert f"keep schema millrace, for capture {pipe.name}b" in said
    assert pipe.target.rows("TABLE mine") == pipe.target.rows("TABLE millrace.apply_table") == []
    assert pipe.topic.exists()
    capture.assert_running()


@pytest.mark.slow
def test_drop_keeps_a_users_table_and_another_sources_apply(pipe, new_pipeline):
    pipe.schema("CREATE TABLE bare (n int)")
    other = new_pipeline()
    other.config |= {"target": pipe.target.url, "apply": {"name": pipe.name}}
    for each, name in ((pipe, pipe.name), (pipe, f"{pipe.name}b"), (other, other.name)):
        each.config["name"] = name
        each.config["capture"]["copy"] = False
        each.command("export-snapshot", "--run", "true")
    del pipe.config["kafka"]
    pipe.config["name"] = pipe.name
    run = pipe.start("run")
    pipe.wait()
    assert "follows another stream" in other.command("check", status=4)
    assert f"keep apply {pipe.name}" in other.command("drop", "--yes")
    run.stop()

    pipe.target.script("CREATE TABLE millrace.mine AS SELECT 1")
    for name in (pipe.name, f"{pipe.name}b"):
        pipe.config["name"] = name
        pipe.command("drop", "--yes")
    assert pipe.target.rows("TABLE millrace.mine") == [(1,)]
    assert pipe.source.value("SELECT relreplident FROM pg_class WHERE relname = 'bare'") == "d"


@pytest.mark.since_15
def test_cutover_refuses_a_sequence_that_apply_may_not_set(pipe):
    role = f"{pipe.name}_role"
    pipe.schema("CREATE TABLE item (id serial PRIMARY KEY)")
    pipe.source.script("INSERT INTO item DEFAULT VALUES")
    pipe.target.script(f"""
        CREATE ROLE {role} LOGIN; GRANT ALL ON item TO {role}; GRANT CREATE ON DATABASE {pipe.name} TO {role};
        GRANT SET ON PARAMETER session_replication_role TO {role}; GRANT SELECT ON item_id_seq TO {role}""")
    pipe.config["target"] = pipe.target.server.url(pipe.name, role)
    del pipe.config["kafka"]
    pipe.start("run")
    pipe.wait()
    assert "item_id_seq of the target" in pipe.command("cutover", "--quiet-for", "0", status=4)
    pipe.target.script("SELECT setval('item_id_seq', 2, false)")
    pipe.command("cutover", "--quiet-for", "0")


def test_copy_schema_hides_passwords_and_never_loses_a_key(pipe):
    pipe.source.script("""
        CREATE TABLE item (id int PRIMARY KEY); CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
        CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (password 'SECRET')""")
    pipe.target.script("""
        CREATE TABLE old (id int CONSTRAINT item_pkey PRIMARY KEY);
        CREATE FUNCTION deny() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE insufficient_privilege; END';
        CREATE EVENT TRIGGER deny ON ddl_command_start WHEN TAG IN ('CREATE USER MAPPING') EXECUTE FUNCTION deny()""")
    said = pipe.command("copy-schema", status=4)
    assert '"item_pkey" already exists' in said
    assert "USER MAPPING" in said
    assert "SECRET" not in said
