"""Rules that send records to other topics, and the example consumers."""

import json
import sqlite3
import sys

import pytest
from confluent_kafka import Producer

from harness import ROOT, Topic, each_alone, eventually, ids

CONSUMERS = ROOT / "examples/consumers"


def by_partition(pipe, name, count):
    topic = Topic(pipe.kafka, name)
    return [[(m.key(), json.loads(m.value())) for m in topic.messages(p)] for p in range(count)]


def java_partitions(pipe, keys, count):
    topic = Topic(pipe.kafka, f"{pipe.name}.oracle")
    topic.create(count)
    producer = Producer({**topic.client, "partitioner": "murmur2"})
    for key in keys:
        producer.produce(topic.name, b"", key)
    assert producer.flush(60) == 0
    return {m.key(): p for p in range(count) for m in topic.messages(p)}


def first_times(records):
    """Deduplicates as a consumer should: drops each record that is not past the last position."""
    kept, last = [], ()
    for record in records:
        position = (record["scn"], record.get("sub", 0), record["seq"], record.get("step", 0))
        if position > last:
            kept.append(record)
            last = position
    return kept


@pytest.mark.threaded
def test_rows_are_partitioned_by_key_and_table_events_go_to_every_partition(pipe, picky):
    pipe.rules(
        f"positive: [{{enqueue: {{topic: '{pipe.name}.{{schema}}.{{table}}', partitions: 3}}}}]"
    )
    pipe.start_both()
    pipe.source.script("""
        INSERT INTO item SELECT generate_series(4, 30); UPDATE item SET id = 100 WHERE id = 1;
        TRUNCATE item; INSERT INTO item VALUES (2, 'bad')""")
    assert len(pipe.parked()) == 1
    pipe.errors("retry", 1, status=4)
    partitions = by_partition(pipe, f"{pipe.name}.public.item", 3)
    keyed = [
        (key, p, record) for p, records in enumerate(partitions) for key, record in records if key
    ]
    expected = java_partitions(pipe, {key for key, _, _ in keyed}, 3)
    assert len(keyed) == 33 and all(expected[key] == p for key, p, _ in keyed)
    assert all(json.loads(key) == {"id": (r.get("new") or r["old"])["id"]} for key, _, r in keyed)
    moved = [
        (r["op"], r.get("step"))
        for key, _, r in sorted(keyed, key=lambda k: k[0])
        if key in (b'{"id":1}', b'{"id":100}')
    ]
    assert moved == [("insert", 1), ("copy", None), ("delete", None)]
    for records in partitions:
        assert [r["op"] for key, r in records if not key] == ["copy_begin", "copy_end", "truncate"]
        assert not any("prev" in r or "last" in r for _, r in records)


def test_named_columns_are_the_key_and_execute_false_only_routes(pipe, item):
    pipe.source.script('ALTER TABLE item REPLICA IDENTITY FULL; CREATE TABLE "a b" (v text)')
    pipe.rules(f"""
        positive:
          - {{table: item, enqueue: {{topic: {pipe.name}.v, key: v}}, execute: no}}
          - {{enqueue: '{pipe.name}.{{table}}', execute: false}}""")
    pipe.start_both()
    pipe.source.script("""UPDATE item SET v = 'new' WHERE id = 1; INSERT INTO "a b" VALUES ('x')""")
    pipe.wait()
    assert ids(pipe.target) == []
    assert [(key, r["op"]) for key, r in by_partition(pipe, f"{pipe.name}.v", 1)[0][-2:]] == [
        (b'{"v":"seed"}', "delete"),
        (b'{"v":"new"}', "insert"),
    ]
    assert by_partition(pipe, f"{pipe.name}.a_b", 1)[0][-1][0] is None


def test_progress_does_not_pass_what_kafka_has_not_taken(pipe, item):
    routed = Topic(pipe.kafka, f"{pipe.name}.out")
    pipe.rules(f"positive: [{{enqueue: {routed.name}}}]")
    _, apply = pipe.start_both()
    routed.alter(max_message_bytes=10)
    eventually(lambda: not routed.takes(b'{"op":"probe"}'), "the topic to refuse records")
    pipe.source.script("INSERT INTO item VALUES (4)")
    assert "too small a size" in apply.failure()
    assert "size too large" in apply.log and ids(pipe.target) == [
        1,
        2,
        3,
    ]
    routed.alter(max_message_bytes=100000)
    eventually(lambda: routed.takes(b'{"op":"probe"}'), "the topic to take records")
    pipe.start("apply")
    pipe.assert_equal()
    assert [r["new"]["id"] for r in routed.records("insert")] == [4]


@pytest.mark.sanitized
def test_a_router_needs_no_target_and_a_standby_resumes_at_its_offset(pipe, item):
    del pipe.config["target"]
    pipe.config["kafka"]["properties"] = {"heartbeat.interval.ms": 100}
    routed = Topic(pipe.kafka, f"{pipe.name}.out")
    pipe.rules(f"positive: [{{enqueue: {routed.name}}}]")
    _, first = pipe.start_both()
    first.stop()
    second = pipe.start("apply")
    pipe.source.script("INSERT INTO item VALUES (4)")
    pipe.wait()
    assert [r["op"] for r in routed.records()] == [
        "copy_begin",
        "copy",
        "copy",
        "copy",
        "copy_end",
        "insert",
    ]

    pipe.rules(f"positive: [{{enqueue: {routed.name}, transform: {{delete_column: v}}}}]")
    second.reload()
    pipe.start("apply")
    pipe.source.script(each_alone("INSERT INTO item VALUES (i + 4)", 500))
    second.stop()
    pipe.wait()
    assert [r["new"] for r in first_times(routed.records("insert"))[1:]] == [
        {"id": i} for i in range(5, 505)
    ]


@pytest.mark.slow
def test_a_killed_router_loses_nothing(pipe, item):
    del pipe.config["target"]
    routed = Topic(pipe.kafka, f"{pipe.name}.out")
    pipe.rules(f"positive: [{{enqueue: {routed.name}}}]")
    pipe.backlog(each_alone("INSERT INTO item SELECT i * 10 + generate_series(0, 9)", 5000))
    pipe.start("apply").await_log("routing topic").kill()
    pipe.start("apply")
    pipe.wait()
    assert [r["new"]["id"] for r in first_times(routed.records("insert"))] == list(range(10, 50010))


def test_the_group_consumer_prints_each_change_once(pipe, item):
    routed = Topic(pipe.kafka, f"{pipe.name}.out")
    routed.create(2, max_message_bytes=20000)
    pipe.rules(f"positive: [{{enqueue: {routed.name}}}]")
    pipe.start_both()

    def consume_up_to(value):
        pipe.source.script(f"UPDATE item SET v = '{value}'")
        command = [
            sys.executable,
            CONSUMERS / "routed.py",
            pipe.kafka.address,
            routed.name,
            pipe.name,
        ]
        consumer = pipe.launch(command, "routed").await_log(value + '"}, "column_types"', 3)
        consumer.stop()
        printed = [json.loads(line) for line in consumer.log.splitlines() if line.startswith("{")]
        return sorted((r["op"], r["new"]["id"]) for r in printed if "new" in r)

    assert consume_up_to("x" * 50000) == [(op, i) for op in ("copy", "update") for i in (1, 2, 3)]
    routed.produce(*routed.raw())
    assert consume_up_to("later") == [("update", i) for i in (1, 2, 3)]
    routed.expire_all()
    assert consume_up_to("last") == [("update", i) for i in (1, 2, 3)]


def test_the_transaction_consumer_stores_whole_transactions_exactly_once(pipe, item):
    pipe.topic.create(max_message_bytes=20000)
    capture = pipe.start("capture").await_log("streaming changes")
    command = [
        sys.executable,
        CONSUMERS / "transactions.py",
        pipe.kafka.address,
        pipe.topic.name,
        pipe.folder / "out.db",
    ]

    def stored():
        rows = sqlite3.connect(pipe.folder / "out.db").execute(
            "SELECT lcr FROM change ORDER BY rowid"
        )
        return [r["new"] for r in (json.loads(row[0]) for row in rows) if r["op"] == "insert"]

    assert pipe.launch(command, "transactions").await_exit() == 0
    follower = pipe.launch([*command, "--follow"], "transactions")
    pipe.source.script(each_alone("INSERT INTO item VALUES (i * 10), (i * 10 + 1)", 300))
    eventually(stored, "a first transaction")
    follower.kill()
    assert len(stored()) % 2 == 0
    capture.kill()
    pipe.topic.produce(*pipe.topic.raw()[-20:])
    pipe.source.script("INSERT INTO item VALUES (4, repeat('é', 50000))")
    pipe.start("capture")
    pipe.await_published()
    assert pipe.launch(command, "transactions").await_exit() == 0
    assert stored() == [{"id": i * 10 + j, "v": None} for i in range(1, 301) for j in (0, 1)] + [
        {"id": 4, "v": "é" * 50000}
    ]
