"""One failure on a hot pgbench row holds a backlog; `errors retry` drains it, against plain apply."""

from __future__ import annotations

import json
import time

from rig import PROGRAM, Pipe, Rig, peak_megabytes, stop
from servers import run

TRANSACTIONS = 50_000


def measure(rig: Rig) -> dict[str, float]:
    source = rig.new_source()
    plain, held = Pipe(rig, source), Pipe(rig, source)
    running = [plain.start("capture"), plain.start("apply"), held.start("apply")]
    plain.wait()
    held.wait()
    stop(*running[1:])
    rig.target.psql(
        "ALTER TABLE pgbench_history ADD CONSTRAINT picky CHECK (filler <> 'bad')", held.target
    )
    # Every pgbench transaction updates one of these rows.
    rig.source.psql(
        "BEGIN; UPDATE pgbench_branches SET bbalance = bbalance;"
        "INSERT INTO pgbench_history (filler) VALUES ('bad'); COMMIT",
        source,
    )
    rig.load(source, TRANSACTIONS)
    rig.await_capture(source)

    rig.checkpoint()
    apply = plain.start("apply")
    plain_seconds = plain.wait()
    stop(apply)
    rig.checkpoint()
    apply = held.start("apply")
    hold_seconds = held.wait(status=4)
    hold_megabytes = peak_megabytes(apply)
    [cause] = json.loads(run([PROGRAM, "errors", "summary", "--json", "-c", held.config]))
    if (cause["failed"], cause["held"]) != (1, TRANSACTIONS):
        raise RuntimeError(f"the error queue is not as planned: {cause}")

    rig.target.psql("ALTER TABLE pgbench_history DROP CONSTRAINT picky", held.target)
    rig.checkpoint()
    started = time.monotonic()
    retry_megabytes = held.finish("errors", "retry", "--all")
    retry_seconds = time.monotonic() - started
    stop(apply, running[0])
    for pipe in (plain, held):
        rig.check_equal(source, pipe.target)
    return {
        "plain apply, transactions/s": TRANSACTIONS / plain_seconds,
        "holding, times plain apply": plain_seconds / hold_seconds,
        "retry --all, times plain apply": plain_seconds / retry_seconds,
        "apply while holding, peak MB": hold_megabytes,
        "retry --all, peak MB": retry_megabytes,
    }
