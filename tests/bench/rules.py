"""Drains one pgbench backlog without rules, with 1,000 of them, and through a handler."""

from __future__ import annotations

from contenders import Millrace
from gauge import Figures
from rig import Rig
from workloads import TPCB

OTHERS = "".join(f"- {{table: other_{i}, when: id > {i}}}\n" for i in range(999))
MANY = f"positive:\n{OTHERS}- schema: public\n"
HANDLED = "handlers: {dml: millrace.execute_lcr}\n"


def rates(rig: Rig, share: float, stages: list[str], rules: str) -> tuple[float, float]:
    """End to end, without the rules and with them."""
    (rig.folder / "rules.yml").write_text(rules)
    source = rig.database(rig.source, TPCB.setup)
    plain, ruled = (Millrace(rig, source, rig.database(rig.target, TPCB.setup)) for _ in range(2))
    for stage in stages:
        ruled.config[stage]["rules"] = "rules.yml"
    plain.set_up()
    ruled.set_up()
    rows = TPCB.load(source, share)
    without = plain.drain("capture", "apply").seconds
    plain.stop()
    with_rules = ruled.drain("capture", "apply").seconds
    source.check_copies(plain.target, ruled.target)
    rig.round.close()
    return rows / without, rows / with_rules


def measure(rig: Rig) -> Figures:
    plain, ruled = rates(rig, 0.5, ["capture", "apply"], MANY)
    return {
        "without rules, rows/s": plain,
        "1,000 rules in capture and in apply, times that": ruled / plain,
        "every row through execute_lcr, rows/s": rates(rig, 0.025, ["apply"], HANDLED)[1],
    }
