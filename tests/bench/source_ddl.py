"""What the application's DDL costs on the source, at one size and at a larger one."""

from __future__ import annotations

import functools
from pathlib import Path

from contenders import Millrace
from gauge import Figures, cpu_seconds
from rig import Database, Rig, Setup

ROUNDS = 20
# "#" stands for the round's number.
STATEMENTS = {
    "CREATE TABLE": "CREATE TABLE n# (id int PRIMARY KEY, v int)",
    "ADD COLUMN": "ALTER TABLE n# ADD c int",
    "CREATE INDEX": "CREATE INDEX x# ON n# (v)",
    "GRANT": "GRANT SELECT ON n# TO PUBLIC",
    "DROP INDEX": "DROP INDEX x#",
    "DROP COLUMN": "ALTER TABLE n# DROP c",
    "ATTACH PARTITION": "ALTER TABLE p ATTACH PARTITION n# FOR VALUES IN (-#)",
    "DROP TABLE": "DROP TABLE n#",
}
FUNCTION = "CREATE FUNCTION f#() RETURNS text LANGUAGE sql AS $$ SELECT 'one; two' $$"


@functools.cache
def partitions(count: int) -> Setup:
    return lambda database: database.script(f"""
        CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
        SELECT format('CREATE TABLE p%s PARTITION OF p FOR VALUES IN (%1$s)', i)
        FROM generate_series(1, {count}) i \\gexec""")


def captured(rig: Rig, setup: Setup) -> Millrace:
    """A pipeline that is set up and stopped, so that only the event triggers work."""
    return Millrace(rig, rig.database(rig.source, setup), rig.database(rig.target, setup)).set_up()


def cost(database: Database, sql: str) -> tuple[float, float]:
    """Returns the milliseconds of the backend's CPU, and the bytes of WAL."""
    # Unlike cpu_seconds(), this is finer than a tick.
    clock = Path(f"/proc/{database.value('SELECT pg_backend_pid()')}/schedstat")
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
    lsn, nanoseconds = database.value(position), int(clock.read_text().split()[0])
    database.connection.cursor().execute(sql)
    milliseconds = (int(clock.read_text().split()[0]) - nanoseconds) / 1e6
    return milliseconds, float(database.value(position) - lsn)


def each_statement(rig: Rig, tables: int) -> Figures:
    source = captured(rig, partitions(tables)).source
    rounds = [
        [cost(source, sql.replace("#", str(number))) for sql in STATEMENTS.values()]
        for number in range(1, ROUNDS + 1)
    ]
    figures: Figures = {}
    for label, costs in zip(STATEMENTS, zip(*rounds, strict=True), strict=True):
        milliseconds, wal = (sorted(values)[ROUNDS // 2] for values in zip(*costs, strict=True))
        figures[f"{label} among {tables:,} partitions, ms of CPU"] = milliseconds
        if label == "ATTACH PARTITION":
            figures[f"{label} among {tables:,} partitions, bytes of WAL"] = wal
    rig.round.close()
    return figures


def one_string(rig: Rig, count: int) -> Figures:
    pipe = captured(rig, partitions(1))
    script = ";".join(FUNCTION.replace("#", str(number)) for number in range(count))
    milliseconds, wal = cost(pipe.source, script)
    capture = pipe.start("capture")
    pipe.await_published()
    label = f"each of {count:,} statements in one string"
    figures = {
        f"{label}, ms of CPU": milliseconds / count,
        f"{label}, bytes of WAL": wal / count,
        f"{label}, ms of capture's CPU": 1000 * cpu_seconds(capture.pid) / count,
    }
    rig.round.close()
    return figures


def measure(rig: Rig) -> Figures:
    return (
        each_statement(rig, 50)
        | each_statement(rig, 5000)
        | one_string(rig, 1000)
        | one_string(rig, 10_000)
    )
