"""Drains one pgbench backlog with Millrace and with PostgreSQL's built-in replication, in turn."""

from __future__ import annotations

from rig import Pipe, Rig, peak_megabytes, seconds_until, stop

TRANSACTIONS = 100_000
ROWS = 4 * TRANSACTIONS


def subscribe(rig: Rig, source: str) -> str:
    target = rig.new_target()
    tables = ", ".join(f"pgbench_{t}" for t in ("accounts", "branches", "tellers", "history"))
    rig.source.psql(f"CREATE PUBLICATION builtin FOR TABLE {tables}", source)
    connection = f"CONNECTION '{rig.source.url(source)}'"
    rig.target.psql(f"CREATE SUBSCRIPTION builtin {connection} PUBLICATION builtin", target)
    synced = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"
    seconds_until(lambda: rig.target.psql(synced, target) == "t")
    rig.target.psql("ALTER SUBSCRIPTION builtin DISABLE", target)
    return target


def drain_builtin(rig: Rig, target: str) -> float:
    """Timed from its first row, since the launcher may take seconds to start the worker."""
    rig.target.psql("ALTER SUBSCRIPTION builtin ENABLE", target)
    arrived = "SELECT EXISTS (SELECT FROM {})"
    seconds_until(lambda: rig.target.psql(arrived.format("pgbench_history"), target) == "t")
    last = arrived.format("pgbench_branches WHERE filler = 'end'")
    seconds = seconds_until(lambda: rig.target.psql(last, target) == "t")
    rig.target.psql("DROP SUBSCRIPTION builtin", target)
    return seconds


def measure(rig: Rig) -> dict[str, float]:
    source = rig.new_source()
    whole, late = Pipe(rig, source), Pipe(rig, source)
    running = [whole.start("capture"), whole.start("apply"), late.start("apply")]
    whole.wait()
    late.wait()
    stop(*running)
    builtin = subscribe(rig, source)
    rig.load(source, TRANSACTIONS)
    rig.source.psql("UPDATE pgbench_branches SET filler = 'end' WHERE bid = 1", source)

    rig.checkpoint()
    builtin_seconds = drain_builtin(rig, builtin)
    rig.checkpoint()
    capture, apply = whole.start("capture"), whole.start("apply")
    whole_seconds = whole.wait()
    stop(apply)
    rig.checkpoint()
    apply = late.start("apply")
    apply_seconds = late.wait()
    figures = {
        "built-in replication, rows/s": ROWS / builtin_seconds,
        "capture, Kafka and apply, times the built-in": builtin_seconds / whole_seconds,
        "apply on a full topic, times the built-in": builtin_seconds / apply_seconds,
        "capture, peak MB": peak_megabytes(capture),
        "apply, peak MB": peak_megabytes(apply),
    }
    stop(capture, apply)
    for target in (builtin, whole.target, late.target):
        rig.check_equal(source, target)
    return figures
