"""Runs the benchmarks on real servers, and prints each figure's median and range."""

from __future__ import annotations

import argparse
import contextlib
import functools
import statistics
from collections.abc import Callable

import backlog
import chart
import first_copy
import latency
import retry
import rules
import scale
import slow_target
import snapshots
from gauge import Figures
from rig import ROOT, Rig
from workloads import WORKLOADS

BENCHMARKS: dict[str, Callable[[Rig], Figures]] = {
    **{name: functools.partial(backlog.measure, workload) for name, workload in WORKLOADS.items()},
    "copy": first_copy.measure,
    "latency": latency.measure,
    "slow-target": slow_target.measure,
    "scale": scale.measure,
    "retry": retry.measure,
    "rules": rules.measure,
    "refresh": snapshots.measure_refresh,
    "log-cost": snapshots.measure_cost,
}


def shown(figure: float) -> str:
    return f"{figure:,.2f}" if figure < 20 else f"{figure:,.0f}"


def run_round(rig: Rig, name: str) -> Figures:
    with rig.round:
        return BENCHMARKS[name](rig)


def report(name: str, rounds: list[Figures]) -> None:
    print(f"{name}, median of {len(rounds)}:")
    for label in rounds[0]:
        figures = [one[label] for one in rounds]
        spread = f"{shown(min(figures))} to {shown(max(figures))}"
        print(f"  {label:52} {shown(statistics.median(figures)):>9}  ({spread})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"some of: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", action="store_true", help="redraw docs/speed.svg")
    options = parser.parse_args()
    names = options.names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {unknown.pop()}")
    if options.rounds < 1 or (options.chart and set(WORKLOADS) - set(names)):
        parser.error(f"it takes a round or more, and for a chart all of: {', '.join(WORKLOADS)}")
    results = {}
    with contextlib.ExitStack() as stack:
        rig = Rig(stack)
        run_round(rig, "shop" if set(names) & set(WORKLOADS) else "copy")  # To warm the JVMs up.
        for name in names:
            results[name] = [run_round(rig, name) for _ in range(options.rounds)]
            report(name, results[name])
    if options.chart:
        (ROOT / "docs/speed.svg").write_text(chart.draw(results))


if __name__ == "__main__":
    main()
