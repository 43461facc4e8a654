"""`status`, the target's views, the HTTP endpoints, the consumer group and JSON logs."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import TIMEOUT, await_blocked_server, eventually, frozen
from monitoring import Endpoint, await_state, await_status, status, view
from servers import free_port

HEALTHY = ("--max-lag", "1h", "--max-errors", "0")


def committed_offset(pipe):
    options = {**pipe.topic.client, "group.id": f"millrace.{pipe.name}"}
    with contextlib.closing(Consumer(options)) as consumer:
        return consumer.committed([TopicPartition(pipe.topic.name, 0)], TIMEOUT)[0].offset


@pytest.mark.threaded
def test_a_pipeline_is_followed_from_before_its_start_to_its_stop(pipe, picky):
    assert "not set up" in status(pipe, *HEALTHY, expect=4)
    assert not pipe.topic.exists()
    pipe.config["log_format"] = "json"
    pipe.config["apply"]["max_errors"] = 2
    at_capture, at_apply = Endpoint(pipe, "capture"), Endpoint(pipe, "apply")
    capture, apply = pipe.start("capture"), pipe.start("apply")
    pipe.wait()
    pipe.source.script("UPDATE item SET v = 'a'; DELETE FROM item WHERE id = 3")
    pipe.wait()
    report = await_status(
        pipe, lambda r: (r["state"], r["apply"]["transactions"]) == ("streaming", 2)
    )
    assert report["capture"]["copy"]["tables_copied"] == 1
    assert report["capture"]["retained_wal_bytes"] > 0
    assert report["apply"]["changes_per_second"] > 0
    assert "1 of 1 table" in status(pipe, *HEALTHY)
    assert [at_capture.metric(f"{n}_total") for n in ("transactions", "changes", "copy_rows")] == [
        2,
        7,
        3,
    ]
    assert at_apply.metric("transactions_total") == 2
    eventually(lambda: at_capture.metric("retained_wal_bytes") > 0)
    for endpoint in (at_capture, at_apply):
        assert (endpoint.get("/readyz")[0], endpoint.get("/other")[0]) == (200, 404)
        subprocess.run(
            ["promtool", "check", "metrics"], input=endpoint.metrics(), text=True, check=True
        )
        eventually(lambda e=endpoint: e.metric("lag_seconds") == 0)
    eventually(lambda: [(committed_offset(pipe),)] == view(pipe, "next_offset", "progress"))

    pipe.source.script("INSERT INTO item VALUES (8, 'bad')")
    pipe.wait(status=4)
    assert "holds 1 transaction, and --max-errors is 0" in status(pipe, *HEALTHY, expect=4)
    assert status(pipe, "--max-errors", "1", "--json")["parked"] == 1
    assert at_apply.metric("parked_transactions") == 1
    assert view(pipe, "table_name, sqlstate", "error") == [("item", "23514")]
    pipe.source.script("UPDATE item SET v = 'held' WHERE id = 8")
    assert "max_errors" in await_state(pipe, "paused")["reason"]
    assert (at_apply.get("/readyz")[0], at_apply.get("/healthz")[0]) == (503, 200)
    pipe.source.script("INSERT INTO item SELECT g FROM generate_series(10, 59) g")
    messages = 1 if pipe.config["kafka"].get("format") == 2 else 50
    eventually(lambda: at_apply.metric("lag_records") >= messages)

    apply.stop()
    capture.kill()
    report = await_status(pipe, lambda r: r["capture"]["state"] == "stopped")
    assert report["capture"]["reason"] == "no process is running"
    assert report["apply"]["reason"] == "it was asked to"
    assert report["apply"]["lag_records"] >= messages
    assert report["apply"]["lag_seconds"] > 0
    assert view(pipe, "state", "status") == [("stopped",)]
    status(pipe, "--max-lag", "1h", expect=4)
    lines = [json.loads(line) for line in apply.log.splitlines()]
    assert any(
        line["level"] == "WARNING" and "errors show" in line.get("hint", "") for line in lines
    )


def test_what_each_server_waits_for_is_shown(pipe, item):
    pipe.config["apply"] |= {"parallelism": 3, "txn_lcr_spill_threshold": 10}
    endpoint = Endpoint(pipe, "apply")
    pipe.start_both()
    with pipe.target.open_transaction("SELECT FROM item WHERE id = 1 FOR UPDATE") as blocker:
        pipe.source.script("UPDATE item SET v = 'first' WHERE id = 1")
        await_blocked_server(pipe)
        pipe.source.script("UPDATE item SET v = 'second' WHERE id = 1")
        first_two = "server WHERE server < 3 ORDER BY server"
        expected = [
            ("executing", None, [blocker.get_backend_pid()]),
            ("waiting for a dependency", 1, []),
        ]
        eventually(lambda: view(pipe, "state, waits_for_server, blocked_by", first_two) == expected)
        eventually(
            lambda: view(pipe, "lag_seconds > 0.5 AND lag_records > 1", "subscriber") == [(True,)]
        )
        text = status(pipe, "--max-lag", "0.5", expect=4)
        assert f"waiting for a lock of pid {blocker.get_backend_pid()}" in text
        assert "waiting for a dependency (server 1)" in text
        assert "and --max-lag is 0.5" in text
        assert endpoint.metric("servers_busy") >= 2
        assert endpoint.metric("lag_seconds") > 0.5
        assert view(pipe, "state", "coordinator") == [("applying",)]
        assert view(pipe, "oldest_xid", "progress") == view(
            pipe, "xid", "transaction WHERE holder = 'server 1'"
        )
    pipe.wait()

    with pipe.target.open_transaction("SELECT FROM item WHERE id = 1 FOR UPDATE"):
        pipe.source.script("""BEGIN; INSERT INTO item SELECT generate_series(10, 39);
                              UPDATE item SET v = 'last' WHERE id = 1; COMMIT""")
        eventually(lambda: view(pipe, "changes, source_time < now()", "spill_txn") == [(31, True)])
    totals = "total_received, total_applied, total_errors, total_dependency_waits > 0"
    eventually(lambda: view(pipe, totals, "coordinator") == [(3, 3, 0, True)])
    assert view(pipe, "total_changes_spilled", "reader") == [(31,)]
    assert not view(pipe, "", "spill_txn")


def test_the_views_show_parameters_and_rules_and_no_secret(pipe, item):
    pipe.schema('CREATE TABLE "o\'dd ""t""" (a int, b int)')
    pipe.config["apply"]["parallelism"] = 2
    odd = 'public."o\'dd ""t"""'
    mask = {
        "mask": {"column": "v", "with": "hmac", "key": "a-secret-that-is-long-enough-to-be-a-key"}
    }
    pipe.rules(
        positive=[
            {
                "name": "out",
                "table": "public.item",
                "enqueue": f"{pipe.name}.out",
                "transform": [mask],
            },
            {"name": "rest", "schema": "public"},
        ],
        tables={odd: {"key_columns": ["b", "a"]}},
        dependencies={
            "value": [{"name": "link", "columns": {"public.item": ["id"], odd: ["a"]}}],
            "object": [{"child": odd, "parent": "public.item"}],
        },
    )
    pipe.start("apply").await_log("waiting to try again")
    parameters = view(pipe, "parameter, value, set_by_user", "parameters")
    assert {("parallelism", "2", True), ("time_limit", "infinite", False)} < set(parameters)
    assert view(pipe, "rule_name, topic", "enqueue") == [("out", f"{pipe.name}.out")]
    assert view(pipe, "rule_name, executes", "execute") == [("out", True), ("rest", True)]
    assert view(pipe, "table_name, column_name", "key_columns") == [(odd, "b"), (odd, "a")]
    assert view(pipe, "table_name, parent_table_name", "object_dependencies") == [
        (odd, "public.item")
    ]
    assert sorted(view(pipe, "dependency_name, column_name", "value_dependencies")) == [
        ("link", "a"),
        ("link", "id"),
    ]
    assert "secret" not in str(view(pipe, "*", "setup"))
    eventually(
        lambda: view(pipe, "state, reason ~ 'does not exist'", "status") == [("waiting", True)]
    )


def test_while_kafka_is_silent_nothing_is_ready(pipe, item):
    pipe.skip_without_a_broker("it stops Kafka")
    at_capture, at_apply = Endpoint(pipe, "capture"), Endpoint(pipe, "apply")
    pipe.start_both()
    with frozen(pipe.kafka):
        pipe.source.script("UPDATE item SET v = 'late'")
        assert "Kafka" in status(pipe, *HEALTHY, expect=4)
        at_apply.await_ready(503, "apply: waiting")
        at_capture.await_ready(503, "capture: waiting")
        assert at_capture.metric("lag_seconds") > 4
        assert at_capture.metric("unacknowledged_records") >= 3
    at_capture.await_ready(200, "capture: streaming")
    at_apply.await_ready(200, "apply: streaming")


@pytest.mark.slow
def test_apply_stops_when_asked_though_kafka_is_silent(pipe, item):
    endpoint = Endpoint(pipe, "apply")
    _, apply = pipe.start_both()
    with frozen(pipe.kafka):
        endpoint.await_ready(503, "apply: waiting")
        apply.stop()


@pytest.mark.slow
def test_capture_lags_while_its_walsender_is_silent(pipe, item):
    endpoint = Endpoint(pipe, "capture")
    pipe.start_both()
    sql = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s"
    walsender = pipe.source.value(sql, pipe.slot)
    os.kill(walsender, signal.SIGSTOP)
    try:
        pipe.source.script("UPDATE item SET v = 'unheard'")
        await_status(pipe, lambda report: report["capture"]["lag_seconds"] > 3)
        assert "and --max-lag is 3" in status(pipe, "--max-lag", "3", expect=4)
    finally:
        os.kill(walsender, signal.SIGCONT)
    pipe.assert_equal()
    eventually(lambda: endpoint.metric("lag_seconds") == 0)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["wal", "snapshot_log"])
def test_capture_lags_while_it_waits_for_a_lock(pipe, item, method):
    pipe.config["capture"]["method"] = method
    endpoint = Endpoint(pipe, "capture")
    pipe.start_both()
    with pipe.source.open_transaction("LOCK millrace.capture"):
        eventually(lambda: pipe.source.rows("SELECT FROM pg_locks WHERE NOT granted"))
        pipe.source.script("UPDATE item SET v = 'unread'")
        eventually(lambda: endpoint.metric("lag_seconds") > 2)
    pipe.assert_equal()
    eventually(lambda: endpoint.metric("lag_seconds") == 0)


@pytest.mark.slow
def test_rows_that_waited_in_a_snapshot_log_count_from_before_the_restart(pipe, item):
    pipe.config["capture"]["method"] = "snapshot_log"
    pipe.start_both()[0].stop()
    pipe.source.script("UPDATE item SET v = 'waited'")
    written = time.monotonic()
    endpoint = Endpoint(pipe, "capture")
    with pipe.source.open_transaction("LOCK mlog$_item"):
        pipe.start("capture")
        endpoint.await_ready(200, "capture: streaming")
        age = time.monotonic() - written
        assert endpoint.metric("lag_seconds") >= age
    pipe.assert_equal()
    eventually(lambda: endpoint.metric("lag_seconds") == 0)


def test_status_names_an_unreachable_server_and_shows_the_rest(pipe, item):
    pipe.config["capture"]["method"] = "snapshot_log"
    pipe.config["target"] = f"postgresql://app:hunter2@127.0.0.1:{free_port()}/none"
    at_apply = Endpoint(pipe, "apply")
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        pipe.config["capture"]["http"] = f"127.0.0.1:{taken.getsockname()[1]}"
        pipe.start("capture").await_log("streaming changes").await_log("Address already in use")
    pipe.start("apply")
    at_apply.await_ready(503, "apply: waiting")
    assert at_apply.metric("retries_total") > 0
    report = await_status(pipe, lambda r: r["capture"]["state"] == "streaming")
    assert (report["state"], report["capture"]["retained_wal_bytes"]) == ("unreachable", None)
    text = status(pipe, *HEALTHY, expect=4)
    assert "could not connect to the target" in text
    assert "hunter2" not in text

    at_standby = Endpoint(pipe, "capture")
    pipe.start("capture")
    at_standby.await_ready(503, "capture: standby")
    assert at_standby.metric("standby") == 1
    del pipe.config["target"], pipe.config["kafka"]
    report = await_status(pipe, lambda r: r["capture"]["standbys"] == 1)
    assert (report["state"], report["apply"], report["topic"]) == ("streaming", None, None)
    pipe.start("status", "--watch", "--json", "--max-lag", "1h").await_log(
        '"pipeline"', times=2
    ).stop()


@pytest.mark.slow
def test_a_router_does_not_start_from_the_offset_that_apply_committed_for_monitoring(pipe, item):
    _, apply = pipe.start_both()
    eventually(lambda: committed_offset(pipe) > 0)
    apply.stop()
    del pipe.config["target"]
    pipe.rules(positive=[{"table": "public.item", "enqueue": f"{pipe.name}.out"}])
    assert status(pipe, "--json")["apply"]["state"] == "not set up"
    endpoint = Endpoint(pipe, "apply")
    pipe.start("apply")
    eventually(lambda: endpoint.metric("changes_total") == 3)
    await_status(pipe, lambda r: (r["state"], r["apply"]["lag_records"]) == ("streaming", 0))


def test_a_limit_on_errors_is_refused_where_it_could_never_be_passed(pipe):
    del pipe.config["target"]
    assert "names no target" in status(pipe, "--max-errors", "0", expect=2)
