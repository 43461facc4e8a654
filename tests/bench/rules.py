"""Drains one pgbench backlog without rules, with 1,000 of them, and through a handler."""

from __future__ import annotations

from contenders import Millrace
from gauge import Figures
from rig import Rig
from workloads import TPCB

OTHERS = "".join(f"- {{table: other_{i}, when: id > {i}}}\n" for i in range(999))
MANY = f"positive:\n{OTHERS}- schema: public\n"
HANDLED = "handlers: {dml: millrace.execute_lcr}\n"


def measure(rig: Rig) -> Figures:
    (rig.folder / "many.yml").write_text(MANY)
    (rig.folder / "handled.yml").write_text(HANDLED)
    source = rig.database(rig.source, TPCB.setup)
    plain, ruled, handled = (
        Millrace(rig, source, rig.database(rig.target, TPCB.setup)) for _ in range(3)
    )
    ruled.config["capture"]["rules"] = ruled.config["apply"]["rules"] = "many.yml"
    handled.config["apply"]["rules"] = "handled.yml"
    for pipe in (plain, ruled, handled):
        pipe.set_up()
    rows = TPCB.load(source, 0.5)
    seconds = []
    for pipe in (plain, ruled, handled):
        seconds.append(pipe.drain("capture", "apply").seconds)
        pipe.stop()
    source.check_copies(plain.target, ruled.target, handled.target)
    return {
        "without rules, rows/s": rows / seconds[0],
        "1,000 rules in capture and in apply, times that": seconds[0] / seconds[1],
        "every row through execute_lcr, times that": seconds[0] / seconds[2],
    }
