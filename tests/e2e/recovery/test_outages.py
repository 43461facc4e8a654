"""Servers that go away, and processes that take over from one another."""

import select
import signal
import subprocess

import pytest

from harness import PROGRAM, eventually

CONFIRMED = "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = %s"


@pytest.fixture
def bag(pipe):
    """Keyless, so that a change applied twice shows."""
    pipe.schema("CREATE TABLE bag (n int)")
    return lambda: pipe.source.script("INSERT INTO bag SELECT generate_series(1, 50);" * 10)


def test_everything_may_start_in_any_order(pipe, bag):
    bag()
    pipe.source.server.stop(signal.SIGINT)
    pipe.target.server.stop(signal.SIGINT)
    waiter = pipe.start("wait")
    waiter.may_end = True
    capture = pipe.start("capture").await_log("could not connect to the source")
    apply = pipe.start("apply").await_log("could not connect to the target")
    pipe.target.server.start()
    apply.await_log("does not exist; capture creates it")
    pipe.source.server.start()
    assert waiter.await_exit() == 0
    assert pipe.target.fingerprint() == pipe.source.fingerprint()
    capture.assert_running()


@pytest.mark.threaded
def test_crashes_of_either_database_lose_and_double_nothing(pipe, bag):
    pipe.start_both()
    for server in (pipe.target.server, pipe.source.server):
        bag()
        server.stop()
        server.start()
        bag()
        pipe.assert_equal()


def test_what_wait_has_seen_survives_a_crash_of_the_target(pipe, bag):
    _, apply = pipe.start_both()
    bag()
    pipe.wait()
    apply.kill()
    pipe.target.server.stop()
    pipe.target.server.start()
    assert pipe.target.fingerprint() == pipe.source.fingerprint()


def await_connections(database, count, other_than):
    sql = """SELECT pid FROM pg_stat_activity
             WHERE application_name ~ '^millrace (capture|apply)' AND datname = current_database()
               AND pid <> ALL (%s) AND backend_start < now() - interval '0.3 s'
             ORDER BY backend_start"""

    def settled():
        pids = [pid for (pid,) in database.rows(sql, other_than)]
        return len(pids) == count and pids

    return eventually(settled, f"{count} new connections")


@pytest.mark.threaded
def test_the_loss_of_any_one_connection_is_survived(pipe, bag):
    pipe.config["apply"]["parallelism"] = 1
    pipe.start_both()
    for database, count in [(pipe.source, 4), (pipe.target, 3)]:
        pids = await_connections(database, count, other_than=[])
        for n in range(count):
            assert database.value("SELECT pg_terminate_backend(%s)", pids[n])
            bag()
            pipe.assert_equal()
            # An idle one is missed only when it is next needed.
            database.rows(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = ANY (%s)", pids
            )
            pids = await_connections(database, count, other_than=pids)


@pytest.mark.slow
def test_without_kafka_nothing_is_confirmed_and_the_source_can_still_shut_down(pipe, bag):
    capture, apply = pipe.start_both()
    pipe.kafka.stop()
    before = pipe.source.value("SELECT pg_current_wal_lsn()")
    bag()
    capture.await_log("waiting for Kafka to acknowledge")
    apply.await_log("waiting for Kafka")
    assert pipe.source.value(f"SELECT ({CONFIRMED}) <= %s", pipe.slot, before)

    pipe.source.server.stop(signal.SIGINT)
    pipe.source.server.start()
    capture.await_log("could not reach Kafka").stop()
    pipe.start("capture").await_log("could not reach Kafka")
    pipe.kafka.start()
    pipe.assert_equal()


@pytest.mark.slow
def test_standbys_take_over_from_killed_processes(pipe, bag):
    first = pipe.start_both()
    standbys = [pipe.start(command).await_log("standing by") for command in ("capture", "apply")]
    pipe.start("apply").await_log("standing by").stop()
    bag()
    for process in first:
        process.kill()
    bag()
    pipe.assert_equal()
    assert "epoch 2" in standbys[0].log


def test_standbys_take_over_from_frozen_processes_which_do_no_harm_on_resuming(pipe, bag):
    zombies = pipe.start_both()
    for command in ("capture", "apply"):
        pipe.start(command).await_log("standing by")
    bag()
    for process in zombies:
        process.popen.send_signal(signal.SIGSTOP)
    bag()
    pipe.assert_equal()
    for process in zombies:
        process.popen.send_signal(signal.SIGCONT)
        process.await_log("standing by")
    bag()
    pipe.assert_equal()


def test_a_commit_of_an_old_generation_is_refused(pipe, bag):
    _, apply = pipe.start_both()
    pipe.target.script("UPDATE millrace.apply SET generation = generation + 1")
    bag()
    pipe.assert_equal()
    assert "was taken over or reset" in apply.log


def test_a_restart_between_prepare_and_commit_delivers_the_transaction_once(pipe, bag):
    # Later, a skip would leave the prepared transaction to block every new slot on the server.
    pipe.skip_without_a_broker("it kills capture alone")
    capture, _ = pipe.start_both()
    pipe.source.script("BEGIN; INSERT INTO bag VALUES (-1); PREPARE TRANSACTION 'pending'")
    bag()
    pipe.await_published()
    capture.kill()
    capture = pipe.start("capture")
    eventually(lambda: "streaming" in capture.log, "capture")
    pipe.source.script("COMMIT PREPARED 'pending'")
    pipe.assert_equal()


@pytest.mark.slow
def test_a_reader_in_mid_backlog_stops_although_the_broker_is_frozen(pipe, item):
    pipe.start("capture").await_log("streaming changes")
    pipe.source.script("INSERT INTO item SELECT generate_series(4, 80000)")
    pipe.await_published()
    command = [PROGRAM, "tail", "--from-beginning", "--follow", "-c", pipe.config_file()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tail:
        tail.stdout.readline()
        pipe.kafka.process.send_signal(signal.SIGSTOP)
        try:
            while select.select([tail.stdout], [], [], 1)[0]:
                assert tail.stdout.read1()
            tail.terminate()
            assert tail.wait(30) == 0
        finally:
            pipe.kafka.process.send_signal(signal.SIGCONT)
            tail.kill()
