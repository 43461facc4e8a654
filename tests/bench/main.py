"""Runs the benchmarks on real servers, and prints each figure's median and range."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import statistics
from collections.abc import Callable
from pathlib import Path

import backlog
import chart
import initial_load
import latency
import retry
import rules
import scale
import set_based
import slow_target
import snapshots
import source_ddl
import stalls
import target_ddl
from gauge import Figures
from rig import ROOT, Rig
from workloads import WORKLOADS

PROGRAM = Path(os.environ.get("MILLRACE_PROGRAM", ROOT / "build/release/millrace"))

BENCHMARKS: dict[str, Callable[[Rig], Figures]] = {
    **{name: functools.partial(backlog.measure, workload) for name, workload in WORKLOADS.items()},
    "copy": initial_load.measure,
    "latency": latency.measure,
    "slow-target": slow_target.measure,
    "scale": scale.measure,
    "source-ddl": source_ddl.measure,
    "target-ddl": target_ddl.measure,
    "stalls": stalls.measure,
    "set-based": set_based.measure,
    "retry": retry.measure,
    "rules": rules.measure,
    "refresh": snapshots.measure_refresh,
    "log-cost": snapshots.measure_cost,
}


def shown(figure: float) -> str:
    return f"{figure:,.2f}" if figure < 20 else f"{figure:,.0f}"


def run_round(rig: Rig, name: str, program: Path) -> Figures:
    rig.program = program
    with rig.round:
        return BENCHMARKS[name](rig)


def run_rounds(rig: Rig, name: str, programs: list[Path], count: int) -> list[list[Figures]]:
    """Returns each program's rounds. They take turns to go first, so that drift favours neither."""
    rounds: list[list[Figures]] = [[] for _ in programs]
    turns = list(enumerate(programs))
    for _ in range(count):
        for index, program in turns:
            rounds[index].append(run_round(rig, name, program))
        turns.reverse()
    return rounds


def summary(figures: list[float]) -> str:
    spread = f"({shown(min(figures))} to {shown(max(figures))})"
    return f"{shown(statistics.median(figures)):>9}  {spread:24}"


def report(name: str, rounds_by_program: list[list[Figures]]) -> None:
    own = rounds_by_program[0]
    columns = ", this build and then the other" if len(rounds_by_program) > 1 else ""
    print(f"{name}, median of {len(own)}{columns}:")
    for label in own[0]:
        cells = [summary([one[label] for one in rounds]) for rounds in rounds_by_program]
        print(f"  {label:52} {' '.join(cells)}".rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"some of: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", action="store_true", help="redraw docs/speed.svg")
    parser.add_argument(
        "--against", type=Path, metavar="PROGRAM", help="also run this other build of millrace"
    )
    options = parser.parse_args()
    names = options.names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {unknown.pop()}")
    if options.rounds < 1 or (options.chart and set(WORKLOADS) - set(names)):
        parser.error(f"it takes a round or more, and for a chart all of: {', '.join(WORKLOADS)}")
    programs = [PROGRAM]
    if options.against:
        if not (options.against.is_file() and os.access(options.against, os.X_OK)):
            parser.error(f"{options.against} is not a program")
        programs.append(options.against.resolve())
    results = {}
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, PROGRAM)
        warm_up = "shop" if set(names) & set(WORKLOADS) else "copy"  # For the JVMs.
        run_round(rig, warm_up, PROGRAM)
        for name in names:
            rounds_by_program = run_rounds(rig, name, programs, options.rounds)
            results[name] = rounds_by_program[0]
            report(name, rounds_by_program)
    if options.chart:
        (ROOT / "docs/speed.svg").write_text(chart.draw(results))


if __name__ == "__main__":
    main()
