"""Each file in cases/ must end with equal rows on both sides; cases/README.md has the format."""

import re
from pathlib import Path

import pytest

from harness import each_alone

CASES = sorted(Path(__file__).with_name("cases").glob("*.sql"))
assert CASES
# Their own SQL fails on 14: a negative scale, an interval's range, a build without ICU.
SINCE_15 = {
    "datetime-and-interval-extremes",
    "numeric-float-money-extremes",
    "unique-partial-expression-collated",
}
assert SINCE_15.issubset(case.stem for case in CASES)


def parts_of(case):
    pieces = re.split(r"^-- (schema|seed|changes)\n", case.read_text(), flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def prepare(pipe, case):
    parts = parts_of(case)
    pipe.schema("CREATE TABLE padding (n int);" + parts["schema"])
    pipe.source.script(parts.get("seed", ""))
    return parts


def run_case(pipe, case, backlog, paused="apply"):
    parts = prepare(pipe, case)
    capture, apply = pipe.start_both()
    if backlog:
        (apply if paused == "apply" else capture).stop()
    # Apply coalesces changes across transactions only in a batch of many.
    padding = each_alone("INSERT INTO public.padding VALUES (i)", 20 * backlog)
    for sql in (padding, parts["changes"], padding):
        pipe.source.script(sql)
    if backlog and paused == "apply":
        pipe.await_published()
    if backlog:
        pipe.start(paused)
    (pipe.assert_same if case.stem.startswith("ddl-") else pipe.assert_equal)()


def param(case):
    marks = [pytest.mark.since_15] if case.stem in SINCE_15 else []
    return pytest.param(case, id=case.stem, marks=marks)


@pytest.mark.parametrize("case", [param(case) for case in CASES])
@pytest.mark.quick(
    "commit-order-differs-from-start-order",
    "ddl-objects-of-every-kind",
    "replica-identity-changes",
    "savepoints-in-streamed-transaction",
)
def test_live(pipe, case):
    run_case(pipe, case, backlog=False)


@pytest.mark.parametrize("case", [param(case) for case in CASES])
class TestCase:
    @pytest.mark.sanitized
    @pytest.mark.quick(
        "collapse-every-operation-sequence",
        "ddl-add-column-mid-transaction",
        "ddl-add-column-volatile-default",
        "ddl-create-table-as",
        "ddl-partition-attach-detach",
        "deferrable-primary-key-shift",
        "foreign-key-cascade",
        "keyless-duplicate-rows",
        "odd-identifiers",
        "partition-row-movement",
        "rare-types-as-keys-and-values",
        "text-escapes-and-null-lookalikes",
        "toast-unchanged-collapse",
        "truncate-variants",
        "unique-value-swap",
    )
    def test_backlog(self, pipe, case):
        # One server takes the largest batches, and so coalesces the most.
        pipe.config["apply"]["parallelism"] = 1
        run_case(pipe, case, backlog=True)

    @pytest.mark.slow
    def test_parallel_backlog(self, pipe, case, either_mode):
        run_case(pipe, case, backlog=True)

    @pytest.mark.slow
    def test_without_a_broker(self, pipe, case):
        parts = prepare(pipe, case)
        del pipe.config["kafka"]
        pipe.start("run")
        pipe.wait()
        pipe.source.script(parts["changes"])
        pipe.assert_equal()
        assert not pipe.run("verify").returncode

    @pytest.mark.slow
    def test_in_format_2(self, pipe, case):
        pipe.via("format-2")
        run_case(pipe, case, backlog=True, paused="capture")

    @pytest.mark.slow
    def test_in_parts(self, pipe, case):
        pipe.config["apply"]["txn_lcr_spill_threshold"] = 9
        run_case(pipe, case, backlog=True)


@pytest.mark.parametrize("backlog", [False, True], ids=["live", "backlog"])
@pytest.mark.parametrize("case", [param(c) for c in CASES if not c.stem.startswith("ddl-")])
@pytest.mark.quick("key-update-chain-backlog", "toast-unchanged-key-update-backlog")
def test_from_snapshot_logs(pipe, case, backlog):
    pipe.config["capture"]["method"] = "snapshot_log"
    run_case(pipe, case, backlog, paused="capture")
    if not re.search(r"\b(ALTER|CREATE) TABLE\b", parts_of(case)["changes"]):
        assert not any(r.get("again") for r in pipe.topic.records("copy_begin")), "a copy hid it"


@pytest.mark.parametrize("case", [param(c) for c in CASES if c.stem.startswith("ddl-")])
@pytest.mark.quick("ddl-drop-and-recreate-table", "ddl-text-means-something-else")
def test_ddl_that_ran_while_capture_was_down(pipe, case):
    run_case(pipe, case, backlog=True, paused="capture")
