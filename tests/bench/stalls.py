"""What idle sequences, idle tables and an open CREATE TABLE cost the stream and the source."""

from __future__ import annotations

import contextlib
import functools
import itertools
import time

import psycopg2

from contenders import Millrace
from gauge import Figures, cpu_seconds, seconds_until
from rig import Database, Rig, Setup

SECONDS = 6  # Longer than the time between two readings of the sequences.
CREATE_TABLE = "EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY)', i)"
CREATE_SEQUENCE = "EXECUTE 'CREATE SEQUENCE s' || i; PERFORM nextval('s' || i)"


@functools.cache
def repeated(statement: str, count: int) -> Setup:
    sql = f"DO $$ BEGIN FOR i IN 1..{count} LOOP {statement}; COMMIT; END LOOP; END $$"
    return lambda database: database.script(f"SET synchronous_commit = off; {sql}")


EMPTY = repeated("NULL", 0)


def start(rig: Rig, source: Setup, target: Setup) -> Millrace:
    pipe = Millrace(rig, rig.database(rig.source, source), rig.database(rig.target, target))
    for job in ("capture", "apply"):
        pipe.start(job)
    pipe.wait()
    return pipe


def backends_cpu_seconds(source: Database) -> float:
    pids = source.value("""SELECT array_agg(pid) FROM pg_stat_activity
                           WHERE datname = current_database() AND application_name ~ '^millrace'""")
    return sum(map(cpu_seconds, pids))


def trickle(pipe: Millrace) -> tuple[float, float]:
    """Returns the longest that a row took in ms, and capture's share of a core on the source."""
    cpu, started = backends_cpu_seconds(pipe.source), time.monotonic()
    longest = 0.0
    for number in itertools.count():
        time.sleep(0.05)
        pipe.source.value(f"INSERT INTO finish VALUES ({number}) RETURNING id")
        arrived = functools.partial(
            pipe.has_reached, f"SELECT true FROM finish WHERE id = {number}"
        )
        longest = max(longest, seconds_until(arrived, pause=0.002))
        if time.monotonic() > started + SECONDS:
            break
    return 1000 * longest, (backends_cpu_seconds(pipe.source) - cpu) / (time.monotonic() - started)


def beside_idle(rig: Rig, statement: str, count: int) -> tuple[float, float]:
    setup = repeated(statement, count)
    pipe = start(rig, setup, setup if statement == CREATE_SEQUENCE else EMPTY)
    time.sleep(2)  # Capture examines the tables once more after it has set them up.
    figures = trickle(pipe)
    rig.round.close()
    return figures


def beside_open_create_table(rig: Rig, count: int) -> tuple[float, float]:
    pipe = start(rig, EMPTY, EMPTY)
    with contextlib.closing(psycopg2.connect(pipe.source.url)) as other:
        other.cursor().execute("CREATE TABLE uncommitted (id int PRIMARY KEY)")
        repeated(CREATE_TABLE, count)(pipe.source)
        seconds_until(lambda: pipe.has_reached(f"SELECT to_regclass('t{count}')"))
        figures = trickle(pipe)
    rig.round.close()
    return figures


def measure(rig: Rig) -> Figures:
    results = {}
    for times in (1, 10):
        results[f"{300 * times} idle sequences"] = beside_idle(rig, CREATE_SEQUENCE, 300 * times)
        results[f"{200 * times} idle tables"] = beside_idle(rig, CREATE_TABLE, 200 * times)
        results[f"{10 * times} tables behind an open CREATE TABLE"] = beside_open_create_table(
            rig, 10 * times
        )
    figures: Figures = {}
    for label, (longest_ms, share) in results.items():
        figures[f"{label}, longest ms for a row"] = longest_ms
        figures[f"{label}, % of a core on the source"] = 100 * share
    return figures
