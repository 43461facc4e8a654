"""A fast refresh against REFRESH MATERIALIZED VIEW, and what a snapshot log costs its writers."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable

from gauge import Figures
from rig import ROOT, Database, Rig
from servers import run
from workloads import TPCB

ROWS = 5_000_000
CHANGED = ROWS // 1000
QUERY = "SELECT id, customer, total FROM orders WHERE status <> 'void'"
PGBENCH_TURNS = 4


def orders(count: int) -> Callable[[Database], object]:
    return lambda database: database.script(f"""
        CREATE TABLE orders AS
        SELECT g AS id, g % 50000 AS customer, g % 977 * 1.25 AS total, 'open' AS status, md5(g::text) AS note
        FROM generate_series(1, {count}) g;
        ALTER TABLE orders ADD PRIMARY KEY (id)""")


SETUPS = {count: orders(count) for count in (ROWS, ROWS // 10)}


def millrace(rig: Rig, database: Database, *words: str) -> None:
    config = rig.folder / "snapshots.json"
    config.write_text(json.dumps({"name": "bench", "source": database.url, "target": database.url}))
    run([ROOT / "build/release/millrace", *words, "-c", config])


def seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def fast_refresh(rig: Rig, database: Database, rows: int, changed: int) -> float:
    """The changes are spread evenly over the first `rows`: in a large table, one to a page."""
    ids = f"SELECT generate_series(1, {rows}, {rows // changed})"
    database.script(f"UPDATE orders SET total = total + 1 WHERE id IN ({ids})")
    return seconds(lambda: millrace(rig, database, "snapshot", "refresh", "copy", "--fast"))


def with_snapshot(rig: Rig, rows: int) -> Database:
    database = rig.database(rig.source, SETUPS[rows])
    millrace(rig, database, "snapshot-log", "create", "orders")
    millrace(rig, database, "snapshot", "create", "copy", "--as", QUERY)
    database.script("VACUUM copy; CHECKPOINT")
    return database


def measure_refresh(rig: Rig) -> Figures:
    small = fast_refresh(rig, with_snapshot(rig, ROWS // 10), ROWS // 10, CHANGED)
    database = with_snapshot(rig, ROWS)
    cold = fast_refresh(rig, database, ROWS, CHANGED)
    warm = fast_refresh(rig, database, ROWS, CHANGED)
    adjacent = fast_refresh(rig, database, CHANGED, CHANGED)
    more = fast_refresh(rig, database, ROWS, 10 * CHANGED)
    database.script(f"""
        CREATE MATERIALIZED VIEW whole AS {QUERY} WITH NO DATA; CREATE UNIQUE INDEX ON whole (id);
        CHECKPOINT""")
    whole = seconds(lambda: database.script("REFRESH MATERIALIZED VIEW whole"))
    checksum = "SELECT sum(hashtextextended(t::text, 0)) FROM {} t"
    if database.value(checksum.format("copy")) != database.value(checksum.format("whole")):
        raise RuntimeError("the snapshot differs from its query")
    return {
        "REFRESH MATERIALIZED VIEW, ms": 1000 * whole,
        "adjacent rows, times as fast": whole / adjacent,
        "a row to a page, times as fast": whole / warm,
        "the same, first after a checkpoint": whole / cold,
        "ten times the table, times the time": cold / small,
        "ten times the change, times the time": more / warm,
    }


def tps(database: Database) -> float:
    said = run([database.server.bindir / "pgbench", "-n", "-c", "2", "-T", "3", database.url])
    found = re.search(r"tps = ([\d.]+)", said)
    assert found
    return float(found[1])


def measure_cost(rig: Rig) -> Figures:
    """The databases take short turns, so that a change in the machine's pace hits all alike."""
    logged = {"no log": [], "one": ["accounts"], "three": ["accounts", "tellers", "branches"]}
    databases = {label: rig.database(rig.source, TPCB.setup) for label in logged}
    for label, tables in logged.items():
        for table in tables:
            millrace(rig, databases[label], "snapshot-log", "create", f"pgbench_{table}")
    rig.checkpoint()
    totals = dict.fromkeys(logged, 0.0)
    for _ in range(PGBENCH_TURNS):
        for label, database in databases.items():
            totals[label] += tps(database)
    return {
        "pgbench with no log, transactions/s": totals["no log"] / PGBENCH_TURNS,
        "a log on pgbench_accounts, % lost": 100 * (1 - totals["one"] / totals["no log"]),
        "logs on all three updated tables, % lost": 100 * (1 - totals["three"] / totals["no log"]),
    }
