"""Apply against topics written by hand: duplicates, old epochs, gaps and foreign records."""

import pytest

from harness import eventually


def insert(epoch, scn, seq, prev, row, last=True, **more):
    record = {"v": 1, "stream": "s", "epoch": epoch, "scn": scn, "seq": seq, "last": last}
    record |= {"prev": [prev, 0]} if seq == 0 else {}
    return record | {"op": "insert", "schema": "public", "table": "bag", "new": {"n": row}} | more


def rows(pipe):
    return [row[0] for row in pipe.target.rows("SELECT n FROM bag ORDER BY n")]


@pytest.fixture(autouse=True)
def bag(pipe):
    pipe.target.script("CREATE TABLE bag (n int)")
    pipe.topic.create()
    pipe.topic.produce(insert(1, 10, 0, 0, 1))


@pytest.mark.threaded
@pytest.mark.parametrize("spill_threshold", [1, 10000])
@pytest.mark.quick(spill_threshold=1)
def test_duplicates_old_epochs_and_incomplete_transactions_are_not_applied(pipe, spill_threshold):
    pipe.config["apply"]["txn_lcr_spill_threshold"] = spill_threshold
    pipe.topic.produce(
        insert(1, 20, 0, 10, -1, last=False),
        insert(1, 20, 1, 10, -2, last=False),
        insert(2, 10, 0, 0, -3),
        insert(2, 20, 0, 10, 2, last=False),
        insert(1, 20, 2, 10, -4),
        insert(2, 20, 1, 10, 3, unknown_field=[1]),
    )
    apply = pipe.start("apply")
    eventually(lambda: 3 in rows(pipe), "the second transaction")
    apply.stop()
    pipe.topic.produce(insert(1, 30, 0, 20, -5), insert(2, 20, 0, 10, -6), insert(2, 30, 0, 20, 4))
    pipe.start("apply")
    eventually(lambda: 4 in rows(pipe), "the third transaction")
    assert rows(pipe) == [1, 2, 3, 4]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("record", "message"),
    [
        (insert(1, 30, 0, 20, 2), "gap in the topic: the transactions after (10, 0) up to (20, 0)"),
        (insert(1, 20, 1, 10, 2), "gap in the topic: transaction (20, 0) lacks record 0"),
        (insert(1, 20, 0, 10, 2, stream="t"), 'another stream: expected "s", found "t"'),
        (insert(1, 20, 0, 10, 2, v=3), "format version 3"),
        (insert(1, 20, 0, 10, 2, op="merge"), 'cannot apply an LCR whose op is "merge"'),
        (b"\x1b[2Jhello", "not a valid LCR"),
    ],
)
@pytest.mark.quick(record=insert(1, 30, 0, 20, 2))
@pytest.mark.quick(message="not a valid LCR")
def test_an_invalid_or_out_of_sequence_record_stops_apply_after_those_before_it(
    pipe, record, message
):
    pipe.topic.produce(record)
    failure = pipe.start("apply").failure()
    assert message in failure
    assert f'offset 1 of topic "{pipe.topic.name}"' in failure
    assert "HINT: " in failure
    assert "\x1b" not in failure
    assert rows(pipe) == [1]


def test_an_incomplete_spilled_transaction_does_not_block_a_retry(pipe):
    pipe.config["apply"]["txn_lcr_spill_threshold"] = 1
    pipe.target.script("ALTER TABLE bag ADD CONSTRAINT small CHECK (n < 10)")
    pipe.topic.produce(
        insert(1, 20, 0, 10, 10), *(insert(1, 30, seq, 20, 2, last=False) for seq in range(3))
    )
    pipe.start("apply").await_log("as error 1")
    waiting = "SELECT FROM pg_stat_activity WHERE state = 'idle in transaction' AND datname = current_database()"
    eventually(lambda: pipe.target.rows(waiting), "the first parts")
    pipe.errors("edit", 1, "--set", "n=9")
    pipe.errors("retry", 1)
    assert rows(pipe) == [1, 9]


def test_a_change_of_key_still_holds_its_table_when_it_is_sent_again(pipe):
    pipe.target.script("ALTER TABLE bag ADD m int, ADD CONSTRAINT small CHECK (m < 10)")

    def update(epoch, scn, seq, prev, key, m, last=True):
        return insert(
            epoch,
            scn,
            seq,
            prev,
            1,
            last,
            op="update",
            key=key,
            old={"n": 1, "m": None},
            new={"n": 1, "m": m},
        )

    pipe.topic.produce(
        update(1, 20, 0, 10, ["n"], 10),
        update(1, 30, 0, 20, [], 5, last=False),
        update(2, 30, 0, 20, [], 5),
        insert(2, 40, 0, 30, 0, op="heartbeat"),
    )
    pipe.start("apply").await_log("as error 1")
    eventually(lambda: pipe.target.value("SELECT scn FROM millrace.apply") == 40)
    assert [entry["state"] for entry in pipe.errors("list", "--json")] == ["failed", "held"]


def test_a_recreated_topic_is_a_gap(pipe):
    apply = pipe.start("apply")
    eventually(lambda: rows(pipe), "the first transaction")
    apply.stop()
    pipe.topic.delete()
    pipe.topic.create()
    failure = pipe.start("apply").failure()
    assert "it was read up to offset 1 but now ends at 0" in failure
    assert f"millrace.reset_apply('{pipe.name}')" in failure


def test_records_deleted_before_they_were_read_are_a_gap(pipe):
    apply = pipe.start("apply")
    eventually(lambda: rows(pipe), "the first transaction")
    apply.stop()
    pipe.topic.produce(insert(1, 20, 0, 10, 2), insert(1, 30, 0, 20, 3))
    pipe.topic.expire_all()
    assert "offsets 1 to 2 were deleted before they were read" in pipe.start("apply").failure()


FOREIGN = [
    b"hello",
    b"[" * 100000,
    insert(1, 20, 0, 10, -1, stream="t"),
    insert(1, 20, 0, 10, -1, piece=[0, 10**9], data="x" * 1000),
]


def test_each_foreign_record_is_named_and_can_be_skipped(pipe):
    pipe.topic.produce(*FOREIGN, insert(1, 20, 0, 10, 2))
    skipped = pipe.config["apply"]["skip_offsets"] = []
    for offset in range(1, len(FOREIGN) + 1):
        assert (
            f"add {offset} to apply.skip_offsets" in pipe.start("apply").cap_memory(512).failure()
        )
        skipped.append(offset)
    pipe.start("apply").await_log("skipping offset 4")
    eventually(lambda: rows(pipe) == [1, 2], "the transaction behind them")


def test_skipping_a_real_record_is_a_gap(pipe):
    pipe.topic.produce(insert(1, 20, 0, 10, 2), insert(1, 30, 0, 20, 3))
    pipe.config["apply"]["skip_offsets"] = 1
    assert "gap in the topic" in pipe.start("apply").failure()


def test_a_record_damaged_on_the_brokers_disk_stops_apply_and_can_be_skipped(pipe):
    pipe.topic.produce(insert(1, 20, 0, 10, 2222, last=False), insert(1, 20, 1, 10, 2))
    pipe.topic.produce(insert(1, 30, 0, 20, 3))
    pipe.topic.damage(b"2222")
    assert f'at offset 1 of topic "{pipe.topic.name}" are damaged' in pipe.start("apply").failure()
    pipe.config["apply"]["skip_offsets"] = 1
    assert "transactions after (10, 0) up to (20, 0) are missing" in pipe.start("apply").failure()
    pipe.config["apply"]["start_scn"] = 20
    pipe.start("apply")
    eventually(lambda: rows(pipe) == [1, 3], "the transaction behind it")
    pipe.topic.delete()  # The broker would find the damage at its next restart.


def test_each_damaged_enqueued_record_is_parked(pipe):
    pipe.config["apply"] |= {"captured": False, "skip_offsets": [0, 1]}
    rows_of = [{"op": "insert", "table": "bag", "new": {"n": n}} for n in (2222, 3, 4, 5)]
    pipe.topic.produce(*rows_of[:3])
    pipe.topic.produce(rows_of[3])
    pipe.topic.damage(b"2222")
    pipe.start("apply")
    lost = len(pipe.parked())
    assert lost > 0
    assert rows(pipe) == [2222, 3, 4, 5][lost:]
    pipe.topic.delete()
