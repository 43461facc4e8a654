"""One failure on a hot pgbench row holds a backlog; `errors retry` drains it, against plain apply."""

from __future__ import annotations

from contenders import Millrace
from gauge import Figures, Stopwatch, megabytes
from rig import Rig
from workloads import TPCB

# Every pgbench transaction updates one of these rows.
FAILING = "BEGIN; UPDATE pgbench_branches SET bbalance = bbalance; INSERT INTO pgbench_history (filler) VALUES ('bad'); COMMIT"
SHARE = 0.5


def measure(rig: Rig) -> Figures:
    source = rig.database(rig.source, TPCB.setup)
    plain = Millrace(rig, source, rig.database(rig.target, TPCB.setup)).set_up()
    held = Millrace(
        rig, source, rig.database(rig.target, TPCB.setup), name=plain.config["name"]
    ).set_up()
    held.target.script("ALTER TABLE pgbench_history ADD CONSTRAINT picky CHECK (filler <> 'bad')")
    source.script(FAILING)
    TPCB.load(source, SHARE)
    plain.start("capture")
    plain.await_published()
    plain.stop()

    applying, holding = plain.drain("apply"), held.drain("apply")
    transactions = TPCB.transactions * SHARE
    if held.target.value("SELECT count(*) FROM millrace.error") != transactions + 1:
        raise RuntimeError("the error queue is not as planned")
    hold_megabytes = megabytes(held.running[0].pid)
    held.target.script("ALTER TABLE pgbench_history DROP CONSTRAINT picky")
    rig.checkpoint()
    retrying = Stopwatch()
    retry_megabytes = held.finish("errors", "retry", "--all")
    retrying.stop_at(lambda: True)
    source.check_copies(plain.target, held.target)
    return {
        "plain apply, transactions/s": transactions / applying.seconds,
        "holding, times plain apply": applying.seconds / holding.seconds,
        "retry --all, times plain apply": applying.seconds / retrying.seconds,
        "apply while holding, peak MB": hold_megabytes,
        "retry --all, peak MB": retry_megabytes,
    }
