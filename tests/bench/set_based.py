"""Drains backlogs on tables without a key or an index, or with deferred checks, at two sizes."""

from __future__ import annotations

from dataclasses import dataclass

from contenders import Millrace
from gauge import Figures
from rig import Database, Rig
from workloads import Workload

ROWS = 10_000  # At the smaller size.
TABLE = """CREATE TABLE t (id int {key}, u int {unique}, note text, v int);
           INSERT INTO t SELECT g, g, md5(g::text), 0 FROM generate_series(1, {rows}) g;"""
ALL_ROWS = "UPDATE t SET v = 1"
EACH_ROW = "DO $$ BEGIN FOR i IN 1..{{rows}} LOOP {}; COMMIT; END LOOP; END $$"
UPDATES = EACH_ROW.format("UPDATE t SET v = 1 WHERE id = i")


@dataclass(frozen=True)
class Shape:
    changes: str
    key: str = "PRIMARY KEY"
    unique: str = ""
    on_both: str = ""
    on_target: str = ""
    enforces_foreign_keys: bool = False


SHAPES = {
    "no key, one update": Shape(ALL_ROWS, key="", on_both="ALTER TABLE t REPLICA IDENTITY FULL"),
    "no index, a backlog": Shape(UPDATES, on_target="ALTER TABLE t DROP CONSTRAINT t_pkey"),
    "deferrable constraint": Shape(UPDATES, unique="UNIQUE DEFERRABLE"),
    "enforce_foreign_keys": Shape(
        EACH_ROW.format("INSERT INTO child VALUES (i, i); UPDATE t SET v = 1 WHERE id = i"),
        on_both="CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE)",
        enforces_foreign_keys=True,
    ),
}


def drain(rig: Rig, shape: Shape, rows: int) -> float:
    """Returns the seconds that apply takes."""

    def set_up(database: Database) -> None:
        database.script(TABLE.format(key=shape.key, unique=shape.unique, rows=rows) + shape.on_both)

    def write(database: Database, _: int) -> int:
        database.script(shape.changes.format(rows=rows))
        return rows

    source, target = rig.database(rig.source, set_up), rig.database(rig.target, set_up)
    target.script(shape.on_target)
    settings = {"enforce_foreign_keys": shape.enforces_foreign_keys}
    pipe = Millrace(rig, source, target, apply=settings).set_up()
    Workload(set_up, write, 1).load(source)
    pipe.start("capture")
    pipe.await_published()
    seconds = pipe.drain("apply").seconds
    source.check_copies(target)
    rig.round.close()
    return seconds


def measure(rig: Rig) -> Figures:
    figures: Figures = {}
    for label, shape in SHAPES.items():
        small, large = drain(rig, shape, ROWS), drain(rig, shape, 10 * ROWS)
        figures[f"{label}, seconds"] = small
        figures[f"{label}, ten times the rows, times as long"] = large / small
    return figures
