"""Each file in cases/ must end with equal rows on both sides; cases/README.md has the format."""

import re
from pathlib import Path

import pytest

from harness import each_alone

CASES = sorted(Path(__file__).with_name("cases").glob("*.sql"))
assert CASES


def parts_of(case):
    pieces = re.split(r"^-- (schema|seed|changes)\n", case.read_text(), flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def run_case(pipe, case, backlog):
    parts = parts_of(case)
    pipe.schema("CREATE TABLE padding (n int);" + parts["schema"])
    pipe.source.script(parts.get("seed", ""))
    _, apply = pipe.start_both()
    if backlog:
        apply.stop()
    # Only a batch of many transactions folds one into another.
    padding = each_alone("INSERT INTO public.padding VALUES (i)", 20 * backlog)
    for sql in (padding, parts["changes"], padding):
        pipe.source.script(sql)
    if backlog:
        pipe.await_published()
        pipe.start("apply")
    pipe.assert_equal()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
class TestCase:
    def test_live(self, pipe, case):
        run_case(pipe, case, backlog=False)

    @pytest.mark.sanitized
    def test_backlog(self, pipe, case):
        # One server takes the largest batches, and so folds the most.
        pipe.config["apply"]["parallelism"] = 1
        run_case(pipe, case, backlog=True)

    @pytest.mark.slow
    def test_parallel_backlog(self, pipe, case, either_mode):
        run_case(pipe, case, backlog=True)

    @pytest.mark.slow
    def test_in_parts(self, pipe, case):
        pipe.config["apply"]["txn_lcr_spill_threshold"] = 9
        run_case(pipe, case, backlog=True)
