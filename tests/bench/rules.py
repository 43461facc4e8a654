"""Drains one pgbench backlog without rules, with 1,000 of them, and through a handler."""

from __future__ import annotations

from rig import Pipe, Rig, stop

TRANSACTIONS = 50_000
MANY = (
    "positive:\n"
    + "".join(f"- {{table: other_{i}, when: id > {i}}}\n" for i in range(999))
    + "- table: pgbench_*\n"
)
HANDLED = "handlers: {dml: millrace.execute_lcr}\n"


def with_rules(pipe: Pipe, stage: str, text: str) -> Pipe:
    path = pipe.config.with_suffix(f".{stage}.yml")
    path.write_text(text)
    with pipe.config.open("a") as config:
        config.write(f"{stage}: {{rules: {path.name}}}\n")
    return pipe


def measure(rig: Rig) -> dict[str, float]:
    plain, ruled = Pipe(rig, rig.new_source()), Pipe(rig, rig.new_source())
    with_rules(with_rules(ruled, "capture", MANY), "apply", MANY)
    handled = Pipe(rig, ruled.source)
    for pipe in (plain, ruled):
        running = [pipe.start("capture"), pipe.start("apply")]
        pipe.wait()
        if pipe is ruled:
            running.append(handled.start("apply"))
            handled.wait()
        stop(*running)
        rig.load(pipe.source, TRANSACTIONS)
    with_rules(handled, "apply", HANDLED)
    seconds = []
    for pipe in (plain, ruled, handled):
        rig.checkpoint()
        running = [pipe.start("capture"), pipe.start("apply")]
        seconds.append(pipe.wait())
        stop(*running)
        rig.check_equal(pipe.source, pipe.target)
    return {
        "without rules, rows/s": 4 * TRANSACTIONS / seconds[0],
        "1,000 rules in capture and in apply, times that": seconds[0] / seconds[1],
        "every row through execute_lcr, times that": seconds[0] / seconds[2],
    }
