"""kafka.format: 2, alone and mixed with format 1 in one topic."""

import json
import sqlite3
import sys

import jsonschema
import pytest

from harness import ROOT, Topic, each_alone, eventually, ids

pytestmark = pytest.mark.own_transport

PACKED = jsonschema.Draft7Validator(json.loads((ROOT / "docs/packed.schema.json").read_text()))
RECORD = jsonschema.Draft7Validator(json.loads((ROOT / "docs/lcr.schema.json").read_text()))


def messages(pipe):
    return [json.loads(raw) for raw in pipe.topic.raw()]


def publish_backlog(pipe, sql, version=2):
    """Capture finds all of `sql` waiting, and so packs it."""
    pipe.config["kafka"]["format"] = version
    pipe.source.script(sql)
    capture = pipe.start("capture")
    pipe.await_published()
    capture.stop()


@pytest.fixture
def stopped(pipe, item):
    for process in pipe.start_both():
        process.stop()


@pytest.mark.sanitized
def test_every_reader_gets_the_same_records_from_a_topic_that_changes_format(pipe, stopped):
    for round_, version in enumerate((2, 1, 2), 1):
        publish_backlog(
            pipe,
            each_alone(f"INSERT INTO item VALUES ({round_}000 + i, E'\"é\\n' || i)", 300)
            + f"""BEGIN; UPDATE item SET id = -id WHERE id = {round_};
                  ALTER TABLE item ADD c{round_} boolean DEFAULT true;
                  INSERT INTO item VALUES ({round_}0, repeat('x', 1200000)), ({round_}1, NULL); COMMIT;
                  UPDATE item SET c{round_} = false WHERE id = {round_}0;
                  DELETE FROM item WHERE id = {round_}001""",
            version,
        )
    pipe.start("capture")
    pipe.start("apply")
    pipe.assert_equal()

    packed = [m for m in messages(pipe) if m["v"] == 2]
    assert max(len(m["transactions"]) for m in packed) > 50
    for message in packed:
        PACKED.validate(message)
    for record in pipe.topic.records():
        RECORD.validate(record)
    assert not PACKED.is_valid({**packed[0], "transactions": []})

    consumer = [sys.executable, ROOT / "examples/consumers/transactions.py", pipe.kafka.address]
    assert (
        pipe.launch([*consumer, pipe.topic.name, pipe.folder / "db"], "example").await_exit() == 0
    )
    rows = sqlite3.connect(pipe.folder / "db").execute("SELECT lcr FROM change ORDER BY rowid")
    consumed = [json.loads(lcr) for (lcr,) in rows]
    printed = [
        json.loads(line) for line in pipe.run("tail", "--json", "--offset", "0").stdout.splitlines()
    ]
    assert sum(r["op"] == "insert" for r in consumed) == 3 * 302
    assert [r for r in printed if r["op"] != "sequence"] == [
        r for r in consumed if r["op"] != "sequence"
    ]
    last = pipe.run("tail", "--json", "-n", "305").stdout.splitlines()
    assert [json.loads(line) for line in last] == printed[-305:]


def test_apply_and_the_router_stop_and_resume_in_the_middle_of_a_message(pipe, stopped):
    publish_backlog(pipe, each_alone("INSERT INTO item VALUES (100 + i)", 40))
    [middle] = [r for r in pipe.topic.records("insert") if r["new"]["id"] == 120]
    assert any(
        middle["scn"] in [t["scn"] for t in m.get("transactions", [])[1:-1]] for m in messages(pipe)
    )

    def run_to_the_middle_and_on(has_reached):
        pipe.config["apply"]["maximum_scn"] = middle["scn"]
        pipe.start("apply").await_exit()
        assert has_reached(119)
        del pipe.config["apply"]["maximum_scn"]
        apply = pipe.start("apply")
        eventually(lambda: has_reached(140), "the rest")
        apply.stop()

    run_to_the_middle_and_on(lambda last: ids(pipe.target)[3:] == list(range(101, last + 1)))

    routed = Topic(pipe.kafka, f"{pipe.name}.routed")
    del pipe.config["target"]
    pipe.config["apply"]["name"] = f"{pipe.name}_router"
    pipe.rules(positive=[{"table": "item", "ops": ["insert"], "enqueue": {"topic": routed.name}}])
    run_to_the_middle_and_on(
        lambda last: [r["new"]["id"] for r in routed.records("insert")]
        == list(range(101, last + 1))
    )
    assert {json.loads(raw)["v"] for raw in routed.raw()} == {1}


@pytest.mark.sanitized
@pytest.mark.parametrize("way", ["format-2", "no-broker"])
def test_a_packed_transaction_is_parked_as_plain_records_and_its_neighbours_are_applied(
    pipe, picky, way
):
    pipe.via(way)
    pipe.config["apply"]["txn_lcr_spill_threshold"] = 1000
    pipe.backlog(f"""{each_alone("INSERT INTO item VALUES (100 + i, CASE i WHEN 20 THEN 'bad' END)", 40)}
        INSERT INTO item SELECT g, CASE g WHEN 9000 THEN 'bad' ELSE md5(g::text) END
        FROM generate_series(1000, 9000) g;
        INSERT INTO item VALUES (4)""")
    pipe.start("apply")
    assert len(pipe.parked()) == 2
    assert ids(pipe.target) == [1, 2, 3, 4, *range(101, 120), *range(121, 141)]
    first = pipe.target.value("SELECT lcr FROM millrace.error_lcr ORDER BY error_id, seq LIMIT 1")
    RECORD.validate(first)
    assert (first["new"], first["not_null"]) == ({"id": 120, "v": "bad"}, ["id"])
    picky()
    pipe.retry_all()


@pytest.mark.slow
def test_a_lone_transaction_is_not_held_back_by_a_large_one_that_the_rules_drop(pipe, item):
    pipe.via("format-2")
    pipe.schema("CREATE TABLE noise (id int PRIMARY KEY)")
    pipe.capture_rules("negative: [{table: noise, when: id > 0}]")
    capture, _ = pipe.start_both()
    capture.stop()
    pipe.source.script("""INSERT INTO item VALUES (4);
        INSERT INTO noise SELECT generate_series(1, 20000); INSERT INTO item VALUES (5)""")
    pipe.start("capture")
    eventually(lambda: ids(pipe.target)[-1] == 5, "the rows, without any wait command")
    inserts = [m for m in messages(pipe) if any(t["op"] == "insert" for t in m["templates"])]
    assert len(inserts) == 2
