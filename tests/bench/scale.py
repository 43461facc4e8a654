"""Drains a backlog end to end, and then one with ten times the transactions, tables or rows in one."""

from __future__ import annotations

import functools
from collections.abc import Callable

from contenders import Millrace
from gauge import Figures, Stopwatch, megabytes
from rig import Database, Rig
from workloads import NARROW, NARROW_ROWS, Workload, set_up_narrow, write_inserts


def many_transactions(times: int) -> Workload:
    return Workload(set_up_narrow, write_inserts, 20_000 * times)


def one_transaction(times: int) -> Workload:
    return Workload(
        set_up_narrow, lambda database, _: write_inserts(database, 1, 200_000 * times), 1
    )


@functools.cache
def many_tables(times: int) -> Workload:
    tables = [f"entry_{number}" for number in range(500 * times)]

    def write(database: Database, _: int) -> int:
        database.script(
            ";".join(
                f"INSERT INTO {t} {NARROW_ROWS.format(f'{i}0, {i}9')}"
                for i in range(4)
                for t in tables
            )
        )
        return 40 * len(tables)

    return Workload(
        lambda database: database.script(";".join(map(NARROW.format, tables))), write, 1
    )


def drain(rig: Rig, workload: Workload) -> tuple[float, float, float]:
    """Returns the seconds for the first start, those for the backlog, and the larger process's MB."""
    source, target = (
        rig.database(rig.source, workload.setup),
        rig.database(rig.target, workload.setup),
    )
    pipe, starting = Millrace(rig, source, target, capture={}), Stopwatch()
    starting.stop_at(pipe.set_up)
    workload.load(source)
    seconds = pipe.drain("capture", "apply").seconds
    peak = max(megabytes(process.pid) for process in pipe.running)
    source.check_copies(target)
    rig.round.close()
    return starting.seconds, seconds, peak


def measure(rig: Rig) -> Figures:
    figures: Figures = {}
    kinds: dict[str, Callable[[int], Workload]] = {
        "backlog": many_transactions,
        "transaction": one_transaction,
        "tables": many_tables,
    }
    for label, sized in kinds.items():
        small, large = drain(rig, sized(1)), drain(rig, sized(10))
        if sized is many_tables:
            figures["tables, seconds for the first start"] = small[0]
            figures["ten times the tables, first start, times as long"] = large[0] / small[0]
        figures[f"{label}, seconds"] = small[1]
        figures[f"ten times the {label}, times as long"] = large[1] / small[1]
        figures[f"ten times the {label}, peak MB"] = large[2]
    return figures
