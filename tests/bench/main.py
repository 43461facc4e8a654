"""Runs the benchmarks on real servers, and prints each figure's median and range."""

from __future__ import annotations

import argparse
import statistics

import backlog
import retry
import rules
from rig import open_rig

BENCHMARKS = {"backlog": backlog.measure, "retry": retry.measure, "rules": rules.measure}


def shown(figure: float) -> str:
    return f"{figure:,.2f}" if figure < 20 else f"{figure:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="run only this one")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in [options.name] if options.name else BENCHMARKS:
        with open_rig() as rig:
            rounds = [BENCHMARKS[name](rig) for _ in range(options.rounds)]
        print(f"{name}, median of {options.rounds}:")
        for label in rounds[0]:
            figures = [one[label] for one in rounds]
            spread = f"{shown(min(figures))} to {shown(max(figures))}"
            print(f"  {label:48} {shown(statistics.median(figures)):>8}  ({spread})", flush=True)


if __name__ == "__main__":
    main()
