"""A new program takes over what an older one has stored, and an older one then stops."""

import collections
import contextlib
import itertools
import re
import threading

import pytest

from harness import PROGRAM, RELEASE, ROOT, eventually, ids
from servers import run


def own_objects(database):
    """Schema millrace as pg_dump prints it, with its event triggers."""
    dump = run(
        [database.server.bindir / "pg_dump", "--schema-only", "-n", "millrace", database.url]
    )
    triggers = database.rows(
        "SELECT evtname, evtevent, evtenabled FROM pg_event_trigger ORDER BY 1"
    )
    return re.sub(r"^(--.*|\\(un)?restrict .*|)\n", "", dump, flags=re.MULTILINE), triggers


def versions(database):
    return database.rows("SELECT * FROM millrace.schema_version ORDER BY 1, 2")


@contextlib.contextmanager
def application(database, statements):
    """Runs one statement after another meanwhile. None of them may fail."""
    stop, failures = threading.Event(), []

    def work():
        with database.connect() as connection:
            for sql in statements:
                try:
                    connection.cursor().execute(sql)
                except Exception as error:
                    failures.append(f"{sql}: {error}")
                if stop.wait(0.02):
                    return

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert failures == []


def writes_and_migrations():
    for n in itertools.count(100):
        yield f"INSERT INTO item VALUES ({n}, 'load'); UPDATE person SET visits = visits + 1"
        yield f"INSERT INTO journal VALUES ({n}); UPDATE big SET v = 'written' WHERE id = {n}"
        if n % 4 == 0:
            yield f"CREATE INDEX passing_{n} ON item (v)"
            yield f"DROP INDEX passing_{n}"


RULES = """
positive:
  - {table: person, transform: [mask: {column: email, with: hmac, key: k}]}
  - {schema: public}
"""


@pytest.mark.slow
def test_all_that_the_release_stored_is_upgraded_under_load(pipe, picky, release):
    pipe.schema("""
        CREATE TABLE person (id int PRIMARY KEY, email text, visits int);
        CREATE TABLE journal (n int); CREATE TABLE big (id int PRIMARY KEY, v text)""")
    pipe.source.script("INSERT INTO person VALUES (1, 'ann@example.org', 0)")
    pipe.capture_rules(RULES)
    pipe.program = release
    pipe.command("snapshot-log", "create", "item")
    pipe.command("snapshot", "create", "items", "--as", "SELECT id, v FROM item")
    for process in pipe.start_both():
        process.stop()
    capture, apply = pipe.start("capture"), pipe.start("apply")
    pipe.target.script("ALTER TABLE person ADD CONSTRAINT few CHECK (id < 10)")
    pipe.source.script("INSERT INTO person VALUES (10, 'bob@example.org', 0)")
    pipe.source.script("DELETE FROM person WHERE id = 10")
    queue = pipe.parked("id", "state", "sqlstate")
    assert [state for _, state, _ in queue] == ["failed", "held"]
    masked = pipe.target.value("SELECT email FROM person")

    with application(pipe.source, writes_and_migrations()):
        pipe.schema("SET millrace.internal = on; CREATE TABLE late (id int PRIMARY KEY, v text)")
        eventually(lambda: len(ids(pipe.target)) > 10, "the load to arrive")
        pipe.source.script("""
            SET millrace.internal = on; BEGIN; DROP TABLE late;
            CREATE TABLE late AS SELECT g AS id, md5(g::text) AS v FROM generate_series(1, 600000) g;
            ALTER TABLE late ADD PRIMARY KEY (id); COMMIT""")
        eventually(
            lambda: pipe.target.rows("SELECT FROM millrace.apply_table WHERE state <> 'copied'")
        )
        apply.kill()
        capture.kill()
        state = "SELECT state FROM millrace.capture_table WHERE relid = 'late'::regclass"
        assert pipe.source.value(state) == "new", "the copy is not under way"
        assert pipe.target.value("SELECT next_offset FROM millrace.apply") < len(pipe.topic.raw())

        pipe.program = PROGRAM
        capture, apply = pipe.start("capture"), pipe.start("apply")
        assert pipe.parked("id", "state", "sqlstate") == queue
    for process in (capture, apply):
        assert "upgraded the " in process.log
        assert "WARNING" not in process.log.replace("WARNING: waiting to try again", "")

    pipe.target.script("ALTER TABLE person DROP CONSTRAINT few")
    pipe.errors("retry", "--all")
    pipe.wait()
    assert "fast" in pipe.command("snapshot", "refresh", "items", "--fast")
    for table in ("item", "journal", "big", "late"):
        sql = f"SELECT count(*), sum(hashtext(t::text)) FROM {table} t"
        assert pipe.target.rows(sql) == pipe.source.rows(sql)
    assert ids(pipe.target, "items") == ids(pipe.source)
    visits = pipe.source.value("SELECT visits FROM person")
    assert pipe.target.rows("TABLE person") == [(1, masked, visits)]
    begun = [raw for raw in pipe.topic.raw() if b'"op":"copy_begin"' in raw]
    copies = collections.Counter(re.search(rb'"table":"(\w+)"', raw)[1].decode() for raw in begun)
    assert copies == {"item": 1, "person": 1, "journal": 1, "big": 1, "late": 2}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["wal", "snapshot_log"])
def test_without_a_broker_the_backlog_is_taken_over(pipe, item, release, method):
    del pipe.config["kafka"]
    pipe.config["capture"]["method"] = method
    pipe.program = release
    process = pipe.start("run")
    pipe.wait()
    process.stop()
    pipe.source.script("UPDATE item SET v = 'meanwhile' WHERE id = 2")
    pipe.program = PROGRAM
    process = pipe.start("run")
    pipe.assert_equal()
    pipe.source.script("DELETE FROM item WHERE id = 1")
    pipe.assert_equal()
    assert "copied table" not in process.log


@pytest.mark.slow
def test_a_copy_that_the_release_parked_deletes_no_row_of_an_archive(pipe, item, release):
    del pipe.config["kafka"]
    pipe.rules("negative: [{table: item, ops: [delete]}]")
    pipe.program = release
    process = pipe.start("run")
    pipe.wait()
    pipe.source.script("DELETE FROM item WHERE id = 1")
    pipe.target.script("ALTER TABLE item ADD CONSTRAINT picky CHECK (id <> 3) NOT VALID")
    pipe.command("resync", "item")
    pipe.wait(status=4)
    process.stop()
    pipe.target.script("ALTER TABLE item DROP CONSTRAINT picky")

    pipe.program = PROGRAM
    pipe.start("run")
    pipe.wait(status=4)
    pipe.errors("retry", "--all", status=4)
    assert pipe.parked("sqlstate") == [("MR010",)]
    pipe.target.script(f"SELECT millrace.resolve_copy('{pipe.name}', 'public', 'item', 'merge')")
    pipe.errors("retry", "--all")
    pipe.wait()
    assert ids(pipe.target) == [1, 2, 3]


@pytest.mark.slow
def test_an_upgraded_schema_equals_a_new_one(new_pipeline, release):
    found = []
    for first in (release, PROGRAM):
        pipe = new_pipeline()
        pipe.schema("CREATE TABLE item (id int PRIMARY KEY, v text)")
        for program in (first, PROGRAM):
            pipe.program = program
            for process in pipe.start_both():
                process.stop()
            pipe.command("snapshot-log", "create", "item")
            pipe.command("snapshot", "create", "items", "--as", "SELECT id FROM item")
            pipe.command("snapshot", "drop", "items", "--yes")
            pipe.command("snapshot-log", "drop", "item", "--yes")
        found.append([own_objects(side) for side in (pipe.source, pipe.target)])
    for upgraded, new in zip(*found, strict=True):
        assert upgraded[0].splitlines() == new[0].splitlines()
        assert upgraded[1] == new[1]


@pytest.mark.slow
def test_the_released_steps_are_unchanged():
    released = run(["git", "ls-tree", "-r", "--name-only", RELEASE], cwd=ROOT).split()
    steps = [path for path in released if path.endswith("_v1.sql")]
    assert len(steps) == 5
    for path in steps:
        (today,) = ROOT.glob(f"{path.partition('/')[0]}/**/{path.rpartition('/')[2]}")
        assert today.read_text() == run(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT)


@pytest.mark.slow
def test_read_only_commands_leave_an_older_pipeline_running(pipe, picky, release):
    pipe.program = release
    pipe.command("snapshot-log", "create", "item")
    pipe.command("snapshot", "create", "items", "--as", "SELECT id, v FROM item")
    pipe.start_both()
    pipe.source.script("INSERT INTO item VALUES (4, 'bad')")
    pipe.wait(status=4)
    before = [(versions(side), own_objects(side)) for side in (pipe.source, pipe.target)]

    pipe.program = PROGRAM
    assert pipe.command("status").count("0.1.0") >= 2
    assert [entry["id"] for entry in pipe.errors("list", "--json")] == [1]
    assert "(4, bad)" in pipe.command("errors", "show", "1")
    for words in ("errors summary", "errors conflicts", "check", "rules check"):
        pipe.command(*words.split())
    for words in ("snapshot list", "snapshot-log list", "drop --dry-run", "tail -n 1"):
        pipe.command(*words.split())
    for words in ("errors retry 1 --dry-run", "errors edit 1 --skip", "errors delete 1 --yes"):
        assert "does not upgrade it" in pipe.command(*words.split(), status=1)
    for words in ("wait --timeout 1", "verify --timeout 8", "cutover --timeout 1"):
        done = pipe.run(*words.split())
        assert (done.returncode != 0, "upgrade" in done.stderr) == (True, True), done.stderr

    assert [(versions(side), own_objects(side)) for side in (pipe.source, pipe.target)] == before
    pipe.program = release
    picky()
    pipe.errors("retry", "--all")
    pipe.wait()


@pytest.mark.slow
def test_an_older_pipeline_in_the_same_databases_stops_and_loses_nothing(pipe, item, release):
    pipe.schema("CREATE TABLE other (id int PRIMARY KEY)")
    pipe.capture_rules("positive: [table: item]")
    pipe.program = release
    older = pipe.start_both()
    first = {**pipe.config, "capture": dict(pipe.config["capture"])}
    for process in older:
        process.may_end = True

    pipe.program = PROGRAM
    pipe.config["name"] += "_b"
    pipe.config["capture"]["rules"] = "other.yml"
    (pipe.folder / "other.yml").write_text("positive: [table: other]")
    inserts = (f"INSERT INTO item VALUES ({n}, 'load')" for n in itertools.count(4))
    with application(pipe.source, inserts):
        pipe.start_both()
        for process in older:
            assert "Run the newer Millrace" in process.failure()

    pipe.config = first
    assert "copied table" not in pipe.start_both()[0].log
    pipe.assert_equal()


@pytest.mark.slow
def test_objects_that_a_superuser_upgrades_stay_usable_by_the_pipelines_role(pipe, item, release):
    role = f"{pipe.name}_owner"
    pipe.schema(f"""
        CREATE ROLE {role} LOGIN REPLICATION; GRANT CREATE ON DATABASE {pipe.name} TO {role};
        GRANT SET ON PARAMETER session_replication_role TO {role}; ALTER TABLE item OWNER TO {role}""")
    for program, user in ((release, role), (PROGRAM, "postgres"), (PROGRAM, role)):
        pipe.program = program
        for side in ("source", "target"):
            pipe.config[side] = getattr(pipe, side).server.url(pipe.name, user)
        processes = pipe.start_both()
        pipe.source.script("UPDATE item SET v = v || '+'")
        pipe.assert_equal()
        for process in processes:
            process.stop()


def restamp(database, part, **fields):
    """Makes it look as if another build had installed that part."""
    stamp = database.value(f"SELECT millrace.{part}_stamp()::text")
    for name, value in fields.items():
        stamp = re.sub(f'"{name}": "[^"]*"', f'"{name}": "{value}"', stamp)
    database.script(f"""CREATE OR REPLACE FUNCTION millrace.{part}_stamp() RETURNS jsonb
                        LANGUAGE sql AS $$SELECT '{stamp}'::jsonb$$""")


def test_a_fixed_routine_reaches_an_installed_database(pipe, item):
    for process in pipe.start_both():
        process.stop()
    before = [own_objects(side) for side in (pipe.source, pipe.target)]
    broken = "RETURNS void LANGUAGE sql AS 'SELECT'"
    pipe.source.script(
        f"CREATE OR REPLACE FUNCTION millrace.reset_capture(capture_name text) {broken}"
    )
    pipe.target.script(f"CREATE OR REPLACE FUNCTION millrace.reset_apply(apply_name text) {broken}")
    restamp(pipe.source, "capture", routines="0123", program="0.1.9")
    restamp(pipe.target, "apply", routines="0123", program="0.1.9")
    assert "does not upgrade it" in pipe.errors("retry", "--all", "--dry-run", status=1)
    pipe.start_both()
    assert [own_objects(side) for side in (pipe.source, pipe.target)] == before


def test_newer_routines_are_refused_by_every_command(pipe, item):
    for process in pipe.start_both():
        process.stop()
    restamp(pipe.source, "capture", routines="0123", program="10.0.0")
    restamp(pipe.target, "apply", routines="0123", program="10.0.0")
    for words in (
        "capture",
        "apply",
        "wait --timeout 60",
        "errors list",
        "verify",
        "resync item",
        "drop --yes",
    ):
        assert "Millrace 10.0.0 has upgraded them" in pipe.command(*words.split(), status=1)
    assert "newer than this program" in pipe.command("check", status=4)


def test_an_upgrade_that_waits_keeps_no_ddl_waiting(pipe, item):
    pipe.start_both()[0].stop()
    restamp(pipe.source, "capture", routines="0123", program="0.1.9")
    migration = "SET application_name = migration; CREATE TABLE slow (id int PRIMARY KEY)"
    with pipe.source.open_transaction(migration):
        capture = pipe.start("capture").await_log("(migration) to release a lock")
        # Were the upgrade to queue for its lock, this would wait for the open transaction.
        pipe.source.script("SET statement_timeout = '60s'; ALTER TABLE item ADD extra int")
    capture.await_log("upgraded the capture part")
    pipe.assert_same()


def test_a_schema_only_restore_of_both_databases_starts_a_new_pipeline(new_pipeline):
    first, second = new_pipeline(), new_pipeline()
    first.schema("CREATE TABLE item (id int PRIMARY KEY, v text)")
    first.start_both()
    for side in ("source", "target"):
        database = getattr(first, side)
        dump = run([database.server.bindir / "pg_dump", "--schema-only", database.url])
        getattr(second, side).script(dump)
    second.source.script("INSERT INTO item VALUES (1, 'one')")
    second.start_both()
    second.assert_equal()
    assert versions(second.source) == versions(first.source)
    assert versions(second.target) == versions(first.target)


@pytest.mark.slow
def test_a_renamed_table_may_be_truncated_before_any_row_comes(pipe, item, release):
    pipe.target.script("ALTER TABLE item RENAME TO thing")
    pipe.rules("positive: [{table: item, transform: [{rename_table: thing}]}]")
    pipe.program = release
    for process in pipe.start_both():
        process.stop()
    pipe.program = PROGRAM
    for stage in ("capture", "apply"):
        pipe.start(stage).await_log("streaming" if stage == "capture" else "INFO: ")
    pipe.source.script("TRUNCATE item")
    eventually(lambda: ids(pipe.target, "thing") == [])
