"""A short run of the chaos runner, and the proof that it notices a broken product."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import PROGRAM, ROOT
from servers import run

# For each: the edits that break it, the faults that bring that out, and what must be noticed.
# The edits break what an assertion relies on too, so that it is the chaos runner that notices.
MUTANTS = {
    "no dedupe": (
        [
            (
                "common/format/sequencer.c",
                "return !position_before(sequencer->finished, position);",
                "return !position_before(sequencer->finished, position) && false;",
            ),
            (
                "apply/schema/routines_progress.sql",
                " AND (scn, sub) <= (from_scn, from_sub)",
                "",
            ),
        ],
        "kill capture",
        ("doubled", "parked"),
    ),
    "progress outside the transaction": (
        [
            (
                "apply/execute/server.c",
                "!mark_origin(s, task, err)",
                '!pipeline_send(&s->pipeline, "COMMIT", NULL, err) || !pipeline_sync(&s->pipeline, err)',
            )
        ],
        "after COMMIT",
        ("doubled", "parked"),
    ),
    "commits out of turn": (
        [
            (
                "apply/schedule/scheduler.c",
                "s->in_order = in_order;",
                "s->in_order = in_order && false;",
            )
        ],
        "freeze apply",
        ("out of order",),
    ),
    "parts commit alone": (
        [("apply/execute/server.c", '"RELEASE part"', '"COMMIT AND CHAIN"')],
        "freeze apply",
        ("torn",),
    ),
}


def chaos(program, *options):
    environment = {**os.environ, "MILLRACE_PROGRAM": program, "PYTHONPATH": ROOT / "scripts/lib"}
    command = [sys.executable, ROOT / "tests/chaos/chaos.py", *options]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.own_transport
def test_the_guarantees_hold_through_every_kind_of_fault():
    status, said = chaos(PROGRAM, "--seed", "1", "--minutes", "0", "--faults", "40")
    assert (status, "Every guarantee held." in said) == (0, True), said


@pytest.mark.slow
def test_the_guarantees_hold_under_dependent_commit_serialization():
    status, said = chaos(PROGRAM, "--seed", "2", "--mode", "dependent", "--brokers", "1")
    assert status == 0, said


@pytest.mark.slow
@pytest.mark.parametrize("way", ["--format=1", "--format=2", "--brokers=0"])
def test_the_guarantees_hold_in_each_format_and_without_a_broker(way):
    status, said = chaos(PROGRAM, "--seed", "3", "--brokers", "1", way)
    assert status == 0, said


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutant")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build"), dirs_exist_ok=True)
    run(["cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug"], cwd=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", MUTANTS)
def test_the_oracles_notice_a_product_that_is_broken_on_purpose(tree, name):
    edits, fault, signs = MUTANTS[name]
    try:
        for path, before, after in edits:
            text = (ROOT / path).read_text()
            assert text.count(before) == 1
            (tree / path).write_text(text.replace(before, after))
        run(["cmake", "--build", "build"], cwd=tree)
    finally:
        for path, _, _ in edits:
            (tree / path).write_text((ROOT / path).read_text())
    status, said = chaos(
        tree / "build/millrace", "--only", fault, "--minutes", "10", "--brokers", "1"
    )
    assert status == 1, said
    assert any(sign in said.partition("FAILED: ")[2] for sign in signs), said
    shutil.rmtree(said.partition("the logs are in ")[2].split()[0])
