"""Applies independent rows to a target that takes 2 ms for each, with more and more servers."""

from __future__ import annotations

from contenders import Millrace
from gauge import Figures
from rig import Database, Rig
from workloads import Workload, set_up_narrow, write_inserts

SINGLE_ROWS = Workload(
    set_up_narrow, lambda database, count: write_inserts(database, count, 1), 3000
)
SLOW = """
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.002); RETURN NULL; END $$;
CREATE TRIGGER dawdle AFTER INSERT ON entry FOR EACH ROW EXECUTE FUNCTION dawdle();
ALTER TABLE entry ENABLE REPLICA TRIGGER dawdle"""


def set_up_slow(database: Database) -> None:
    set_up_narrow(database)
    database.script(SLOW)


def measure(rig: Rig) -> Figures:
    source = rig.database(rig.source, set_up_narrow)
    first = Millrace(rig, source, rig.database(rig.target, set_up_narrow)).set_up()
    rows = SINGLE_ROWS.load(source)
    first.drain("capture", "apply")
    first.stop()
    figures: Figures = {}
    for mode in ("full", "dependent"):
        rates = {}
        for servers in (1, 2, 4, 8):
            apply = {"parallelism": servers, "commit_serialization": mode}
            pipe = Millrace(
                rig,
                source,
                rig.database(rig.target, set_up_slow),
                name=first.config["name"],
                apply=apply,
            )
            count = "SELECT count(*) + (SELECT count(*) FROM finish) FROM entry"
            rates[servers] = rows / pipe.drain("apply", until=f"SELECT ({count}) = {rows}").seconds
            pipe.stop()
            source.check_copies(pipe.target)
        figures[f"{mode}, 1 server, rows/s"] = rates[1]
        figures |= {f"{mode}, {n} servers, times that": rates[n] / rates[1] for n in (2, 4, 8)}
    return figures
