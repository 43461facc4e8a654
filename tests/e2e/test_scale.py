"""Large inputs. These check the result and a cap on memory; tests/bench measures."""

import resource

import pytest

from harness import eventually

pytestmark = pytest.mark.slow


def test_a_transaction_larger_than_the_processes_may_be_goes_through(pipe, item):
    def cap(process):
        limit = 512 * 2**20
        resource.prlimit(process.popen.pid, resource.RLIMIT_DATA, (limit, limit))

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


def test_many_tables(pipe):
    each = "DO $$ BEGIN FOR i IN 1..1000 LOOP EXECUTE format('{}', i); COMMIT; END LOOP; END $$"
    pipe.schema(each.format("CREATE TABLE t%s (id int PRIMARY KEY)"))
    pipe.source.script(each.format("INSERT INTO t%s VALUES (1)"))
    pipe.start_both()
    pipe.source.script(each.format("UPDATE t%s SET id = 2"))
    pipe.assert_equal()
