"""Sources with awkward settings, contents and neighbours."""

import random
import threading

import pytest

from harness import each_alone, eventually, frozen
from servers import Postgres

QUICK = {"wal_level": "logical", "fsync": "off"}
SLOT = "FROM pg_replication_slots WHERE slot_name = %s"


def noise(megabytes):
    return f"""CREATE TABLE IF NOT EXISTS noise (v text); ALTER TABLE noise ALTER v SET STORAGE EXTERNAL;
               INSERT INTO noise SELECT repeat('x', 1024 * 1024) FROM generate_series(1, {megabytes})"""


@pytest.mark.slow
def test_the_slot_releases_wal_that_has_no_captured_changes(pipe, item, new_pipeline):
    pipe.capture_rules("negative: [{table: noise*}]")
    pipe.start_both()
    for database in (pipe.source, new_pipeline().source):
        database.script(noise(100))
        lsn = database.value("SELECT pg_current_wal_lsn()")

        def is_released(lsn=lsn):
            # A slot can restart only where the server has listed its running transactions.
            pipe.source.script("CHECKPOINT")
            return pipe.source.value(f"SELECT restart_lsn >= %s {SLOT}", lsn, pipe.slot)

        eventually(is_released, "the slot to let the WAL go")


@pytest.mark.slow
def test_a_paused_broker_outlasting_the_sender_timeout_causes_no_reconnect(pipe, item):
    pipe.source.script(f"ALTER DATABASE {pipe.name} SET wal_sender_timeout = '2s'")
    capture, _ = pipe.start_both()
    capture.cap_memory(256)
    walsender = pipe.source.value(f"SELECT active_pid {SLOT}", pipe.slot)
    with frozen(pipe.kafka):
        pipe.source.script(
            each_alone(
                "INSERT INTO item SELECT i * 1000 + g, repeat('x', 4000) FROM generate_series(1, 1000) g",
                70,
            )
        )
        pipe.source.script("SELECT pg_sleep(10)")
    pipe.wait()
    assert pipe.target.value("SELECT count(*) FROM item") == 70003
    assert pipe.source.value(f"SELECT active_pid {SLOT}", pipe.slot) == walsender


@pytest.mark.parametrize("times", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_copies_that_start_under_load_miss_and_double_no_row(pipe, item, times):
    pipe.schema("CREATE TABLE bag (n int)")
    done = threading.Event()

    def write(seed):
        dice = random.Random(seed)
        with pipe.source.connect() as connection:
            while not done.wait(0.002):
                n = dice.randrange(500) * 2 + seed
                connection.cursor().execute(
                    f"INSERT INTO item VALUES ({n}, '') ON CONFLICT (id) DO UPDATE SET v = item.v || 'x';"
                    + dice.choice(
                        [f"INSERT INTO bag VALUES ({n}), ({n})"] * 3
                        + [f"DELETE FROM bag WHERE n = {n}"]
                    )
                )

    for round_ in range(times):
        # Each round is an initial load, of a new stream into emptied tables.
        name = pipe.config["name"] = f"{pipe.name}_{round_}"
        pipe.target.script("TRUNCATE item, bag")
        done.clear()
        writers = [threading.Thread(target=write, args=[seed]) for seed in (0, 1)]
        for writer in writers:
            writer.start()
        try:
            processes = pipe.start_both()
            assert all(writer.is_alive() for writer in writers)
        finally:
            done.set()
            for writer in writers:
                writer.join()
        pipe.assert_equal()
        for process in processes:
            process.stop()
        eventually(
            lambda name=name: not pipe.source.value(f"SELECT active {SLOT}", f"millrace_{name}")
        )
        pipe.source.script(f"SELECT millrace.reset_capture('{name}')")


def test_a_half_published_transaction_is_not_mixed_with_its_resend_under_new_rules(pipe, item):
    pipe.skip_without_a_broker("it stops Kafka")
    pipe.schema("CREATE TABLE log (n int, v text)")
    capture, _ = pipe.start_both()
    with frozen(pipe.kafka):
        pipe.source.script("""
            BEGIN; INSERT INTO log SELECT g, repeat('x', 500) FROM generate_series(1, 50000) g;
            UPDATE item SET v = 'changed'; COMMIT""")
        capture.await_log("waiting for Kafka to acknowledge").kill()
    sent = eventually(lambda: pipe.topic.records("insert"), "the start of the transaction")
    assert not any(record.get("last") for record in sent)
    pipe.capture_rules("negative: [{table: log}]")
    pipe.start("capture")
    pipe.wait()
    assert pipe.target.rows("SELECT count(*) FROM log") == [(0,)]
    assert pipe.target.rows("SELECT DISTINCT v FROM item") == [("changed",)]


def test_a_slot_that_has_lost_its_wal_is_refused_and_never_made_anew(new_pipeline, own):
    pipe = new_pipeline(own(Postgres(QUICK | {"max_slot_wal_keep_size": "1MB"})))
    pipe.schema("CREATE TABLE t (id int)")
    pipe.start_both()[0].stop()
    pipe.source.script("INSERT INTO t VALUES (1); SELECT pg_switch_wal(); CHECKPOINT;" * 3)
    for _ in range(2):
        failure = pipe.start("capture").failure()
        assert "is lost: the source removed WAL that it needed" in failure
        assert "millrace.reset_capture" in failure
    assert pipe.source.value(f"SELECT wal_status {SLOT}", pipe.slot) == "lost"


def test_sql_ascii_passes_what_is_utf8_and_names_the_column_of_what_is_not(new_pipeline):
    pipe = new_pipeline(source_options="TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
    pipe.schema("CREATE TABLE word (id int PRIMARY KEY, spelling text)")
    spoil = "SET client_encoding = SQL_ASCII; INSERT INTO word VALUES (9, E'SECRET\\351')"
    fix = f"DELETE FROM word WHERE id = 9; SELECT millrace.copy_again('{pipe.name}', 'word')"
    pipe.source.script(f"INSERT INTO word VALUES (1, 'café'); {spoil}")
    capture = pipe.start("capture")
    pipe.start("apply")
    for then in (
        spoil,
        "INSERT INTO word VALUES (2, 'ÿ£')",
    ):  # First in the copy, then in the stream.
        failure = capture.failure()
        assert 'column "spelling" of table public.word: a value is not UTF-8' in failure
        assert "SECRET" not in failure
        pipe.source.script(fix)
        capture = pipe.start("capture")
        pipe.wait()
        pipe.source.script(then)
    pipe.wait()
    assert pipe.target.rows("SELECT spelling FROM word ORDER BY id") == [("café",), ("ÿ£",)]


@pytest.mark.slow
def test_a_bare_byte_from_postgresql_14_never_reaches_the_topic(new_pipeline, own):
    pipe = new_pipeline(source=own(Postgres(QUICK, "14")))
    pipe.schema('CREATE TABLE flag (id int PRIMARY KEY, c "char")')
    capture, _ = pipe.start_both()
    pipe.source.script('INSERT INTO flag VALUES (1, (-127)::"char")')
    assert 'column "c" of table public.flag: a value is not UTF-8' in capture.failure()
    pipe.source.script(
        f"UPDATE flag SET c = 'x'; SELECT millrace.copy_again('{pipe.name}', 'flag')"
    )
    pipe.start("capture")
    pipe.assert_equal()


def test_a_copy_under_row_security_is_refused_rather_than_short(pipe, item):
    role = f"secured_{pipe.name}"
    pipe.source.script(f"""
        CREATE ROLE {role} LOGIN REPLICATION; GRANT CREATE ON DATABASE {pipe.name} TO {role};
        ALTER TABLE item OWNER TO {role}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY few ON item USING (id = 1)""")
    pipe.config["source"] = pipe.source.server.url(pipe.name, role)
    failure = pipe.start("capture").failure()
    assert "could not copy table public.item" in failure
    assert "BYPASSRLS" in failure
    pipe.source.script(f"ALTER ROLE {role} BYPASSRLS")
    pipe.start_both()
    pipe.assert_equal()


@pytest.mark.parametrize("has_rules", [True, False])
@pytest.mark.quick(has_rules=True)
def test_a_name_that_no_record_carries_need_not_be_utf8(new_pipeline, has_rules):
    pipe = new_pipeline(source_options="TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
    pipe.source.script(r"""DO $$ BEGIN
        EXECUTE E'CREATE DOMAIN caf\351 AS text; CREATE TABLE word (id int PRIMARY KEY, v caf\351,
                  doubl\351 int GENERATED ALWAYS AS (2 * id) STORED)'; END $$;
        INSERT INTO word VALUES (1, 'copied')""")
    pipe.target.script("CREATE TABLE word (id int PRIMARY KEY, v text)")
    if has_rules:
        pipe.capture_rules("positive: [{table: word}]")
    pipe.start_both()
    pipe.source.script("INSERT INTO word VALUES (2, 'streamed')")
    pipe.wait()
    assert pipe.target.rows("TABLE word ORDER BY id") == [(1, "copied"), (2, "streamed")]


@pytest.mark.slow
def test_a_name_that_is_not_utf8_never_reaches_the_topic(new_pipeline):
    pipe = new_pipeline(source_options="TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
    pipe.schema("CREATE TABLE word (id int PRIMARY KEY)")
    pipe.start_both()[0].stop()
    pipe.source.script(r"""DO $$ BEGIN
        EXECUTE E'ALTER TABLE word ADD caf\351 int; INSERT INTO word VALUES (1); ALTER TABLE word DROP caf\351'; END $$""")
    assert (
        r'column "caf\xe9" of table public.word: a name is not UTF-8'
        in pipe.start("capture").failure()
    )
    assert pipe.topic.records("insert") == []
