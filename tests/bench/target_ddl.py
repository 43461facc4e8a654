"""The target's CPU for replicated DDL and for commits, and then with ten times the tables or statements.

Only the target has the many tables, and its server's CPU is counted alone, so the source's share is
left out.
"""

from __future__ import annotations

import functools
from pathlib import Path

from contenders import Millrace
from gauge import TICK, Figures, seconds_until
from rig import Database, Rig, Setup

FEW_TABLES = 200
SHORT_SCRIPT = 200
MIGRATIONS = 10
COMMITS = 300

OWNER = """DO $$ BEGIN CREATE ROLE bench_owner; EXCEPTION WHEN duplicate_object THEN END $$;
           GRANT CREATE ON SCHEMA public TO bench_owner;"""
BASE = (
    """CREATE TABLE item (id int PRIMARY KEY); CREATE TABLE part (id int) PARTITION BY LIST (id);"""
)
MIGRATION = """
    CREATE TABLE n (id int PRIMARY KEY, v int REFERENCES item); INSERT INTO n VALUES (1);
    ALTER TABLE n ADD c int; CREATE INDEX ON n (c); ALTER TABLE n RENAME c TO d;
    GRANT SELECT ON n TO PUBLIC; COMMENT ON TABLE part IS 'all'; DROP TABLE n CASCADE;
    CREATE TYPE e AS ENUM ('a'); DROP TYPE e;
    CREATE TABLE p PARTITION OF part FOR VALUES IN (0); ALTER TABLE part DETACH PARTITION p; DROP TABLE p;"""


def role(is_ordinary: bool) -> str:
    return "SET ROLE bench_owner;" if is_ordinary else ""


@functools.cache
def with_tables(count: int, is_ordinary: bool) -> Setup:
    """Half of them are partitions, and the others have a grant."""
    tables = "".join(
        f"CREATE TABLE t{i} (id int); GRANT SELECT ON t{i} TO bench_owner;"
        f"CREATE TABLE p{i} PARTITION OF part FOR VALUES IN ({i});"
        for i in range(1, count // 2 + 1)
    )
    return lambda database: database.script(OWNER + role(is_ordinary) + BASE + tables)


def server_seconds(rig: Rig) -> float:
    """Of the target's processes, with those that have ended."""
    assert rig.target.process
    top = rig.target.process.pid
    ticks = 0
    for pid in [top, *map(int, Path(f"/proc/{top}/task/{top}/children").read_text().split())]:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            continue
        ticks += sum(map(int, fields[11:15]))
    return ticks / TICK


def start(rig: Rig, tables: int, is_ordinary: bool) -> Millrace:
    source = rig.database(rig.source, with_tables(0, is_ordinary))
    target = rig.database(rig.target, with_tables(tables, is_ordinary))
    pipe = Millrace(rig, source, target)
    pipe.start("run")
    pipe.wait()
    # As after their initial load.
    target.script(f"""
        CREATE TEMP VIEW added AS SELECT oid, relname FROM pg_class WHERE relname ~ '^[tp][0-9]+$';
        INSERT INTO millrace.apply_table SELECT '{target.name}', 'public', relname, 'copied', '' FROM added;
        INSERT INTO millrace.table_writer SELECT oid, '{target.name}', '', '' FROM added""")
    return pipe


def seconds_for_script(pipe: Millrace, sql: str) -> float:
    before = server_seconds(pipe.rig)
    pipe.source.script(sql)
    pipe.wait()
    return server_seconds(pipe.rig) - before


def await_row(target: Database, number: int) -> None:
    seconds_until(lambda: target.value(f"SELECT true FROM item WHERE id = {number}"), 0.002)


def seconds_for_commits(pipe: Millrace) -> float:
    before = server_seconds(pipe.rig)
    for number in range(COMMITS):
        pipe.source.value(f"INSERT INTO item VALUES ({number}) RETURNING id")
        await_row(pipe.target, number)
    return server_seconds(pipe.rig) - before


def among_tables(rig: Rig, tables: int, is_ordinary: bool) -> dict[str, float]:
    """Milliseconds for each statement, and for each commit."""
    pipe = start(rig, tables, is_ordinary)
    script = MIGRATION * MIGRATIONS
    each = {
        "statement": seconds_for_script(pipe, role(is_ordinary) + script) / script.count(";"),
        "commit": seconds_for_commits(pipe) / COMMITS,
    }
    rig.round.close()
    return {name: 1000 * seconds for name, seconds in each.items()}


def one_transaction(rig: Rig, statements: int, is_ordinary: bool) -> float:
    script = "".join(
        f"CREATE TABLE s{i} (id int); ALTER TABLE s{i} ADD v int; INSERT INTO s{i} VALUES (1);"
        f"COMMENT ON TABLE s{i} IS 'new'; GRANT SELECT ON s{i} TO PUBLIC;"
        for i in range(statements // 4)
    )
    pipe = start(rig, 0, is_ordinary)
    seconds = seconds_for_script(pipe, f"{role(is_ordinary)} BEGIN; {script} COMMIT")
    rig.round.close()
    return seconds


def measure(rig: Rig) -> Figures:
    figures: Figures = {}
    for owner, is_ordinary in (("superuser", False), ("ordinary owner", True)):
        few, many = (among_tables(rig, FEW_TABLES * times, is_ordinary) for times in (1, 10))
        for name in few:
            figures[f"{owner}, {name}, CPU ms"] = few[name]
            figures[f"{owner}, {name}, ten times the tables, times the CPU"] = (
                many[name] / few[name]
            )
        short, long = (one_transaction(rig, SHORT_SCRIPT * times, is_ordinary) for times in (1, 10))
        figures[f"{owner}, script, CPU seconds"] = short
        figures[f"{owner}, ten times the script, times the CPU"] = long / short
    return figures
