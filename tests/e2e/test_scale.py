"""Large inputs. These check the result and a cap on memory; tests/bench measures."""

import resource

import pytest

from harness import eventually

pytestmark = pytest.mark.slow


def cap(process):
    limit = 512 * 2**20
    resource.prlimit(process.popen.pid, resource.RLIMIT_DATA, (limit, limit))
    return process


def test_a_transaction_larger_than_the_processes_may_be_goes_through(pipe, item):
    capture, apply = pipe.start_both()
    cap(capture)
    cap(apply)
    with pipe.target.open_transaction("LOCK item"):
        pipe.source.script(
            "INSERT INTO item SELECT g, repeat(md5(g::text), 12) FROM generate_series(10, 2000000) g"
        )
        pipe.await_published()
    eventually(
        lambda: apply.assert_running() or pipe.target.rows("SELECT FROM item WHERE id = 10"),
        seconds=600,
    )
    pipe.assert_equal()


def test_such_a_transaction_is_parked_holds_its_rows_and_is_retried(pipe, picky):
    _, apply = pipe.start_both()
    cap(apply)
    pipe.source.script("""
        INSERT INTO item SELECT g, CASE g WHEN 100000 THEN 'bad' ELSE repeat(md5(g::text), 8) END
        FROM generate_series(10, 1500000) g;
        DELETE FROM item WHERE id = 10; DELETE FROM item WHERE id = 1500000; DELETE FROM item WHERE id = 1""")
    eventually(
        lambda: apply.assert_running() or not pipe.target.rows("SELECT FROM item WHERE id = 1"),
        seconds=600,
    )
    assert pipe.parked("state", "lcr_count") == [("failed", 1499991), ("held", 1), ("held", 1)]
    picky()
    retry = cap(pipe.start("errors", "retry", "--all"))
    assert retry.await_exit() == 0
    pipe.assert_equal()


def test_many_tables(pipe):
    each = "DO $$ BEGIN FOR i IN 1..1000 LOOP EXECUTE format('{}', i); COMMIT; END LOOP; END $$"
    pipe.schema(each.format("CREATE TABLE t%s (id int PRIMARY KEY)"))
    pipe.source.script(each.format("INSERT INTO t%s VALUES (1)"))
    pipe.start_both()
    pipe.source.script(each.format("UPDATE t%s SET id = 2"))
    pipe.assert_equal()
