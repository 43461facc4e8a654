"""Times single transactions from commit to visible, among 1,000 others a second; and then idles."""

from __future__ import annotations

import select
import statistics
import time

from contenders import FORMAT_1, WAYS, BuiltIn, Millrace, stop
from gauge import TIMEOUT_SECONDS, Figures, Stopwatch, cpu_seconds, megabytes
from rig import Database, Rig
from servers import spawn
from workloads import NARROW

WARM_UP_SECONDS, SECONDS, IDLE_SECONDS = 5, 10, 10
PROBES_A_SECOND = 100
LOAD = "INSERT INTO entry VALUES (nextval('numbers'), 1, 1.00, 'entry', now())"
# PostgreSQL sends a notification once its transaction is visible.
PROBE = """
CREATE SEQUENCE numbers; CREATE TABLE probe (id bigint PRIMARY KEY);
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_notify('arrived', NEW.id::text); RETURN NULL; END $$;
CREATE TRIGGER tell AFTER INSERT ON probe FOR EACH ROW EXECUTE FUNCTION tell();
ALTER TABLE probe ENABLE REPLICA TRIGGER tell"""


def set_up(database: Database) -> None:
    database.script(f"{NARROW.format('entry')}; {PROBE}")


def probe_for(seconds: int, source: Database, target: Database) -> list[float]:
    """On a fixed schedule, so that a stall counts for all the transactions that it delays."""
    committed: list[float] = []
    arrived: list[float] = []
    started = time.monotonic()
    while len(arrived) < seconds * PROBES_A_SECOND:
        is_sending = len(committed) < seconds * PROBES_A_SECOND
        pause = (
            started + len(committed) / PROBES_A_SECOND - time.monotonic()
            if is_sending
            else TIMEOUT_SECONDS
        )
        if select.select([target.connection], [], [], max(pause, 0))[0]:
            target.connection.poll()
            arrived += [time.monotonic()] * len(target.connection.notifies)
            target.connection.notifies.clear()
        elif is_sending:
            source.value("INSERT INTO probe VALUES (nextval('numbers')) RETURNING id")
            committed.append(time.monotonic())
        else:
            raise RuntimeError("a row did not arrive")
    return [1000 * (end - start) for start, end in zip(committed, arrived, strict=True)]


def under_load(rig: Rig, label: str, source: Database, target: Database) -> Figures:
    (rig.folder / "load.sql").write_text(LOAD)
    options = [
        "-n",
        "-M",
        "prepared",
        "-c",
        "4",
        "-R",
        "1000",
        "-T",
        "999",
        "-f",
        f"{rig.folder}/load.sql",
    ]
    load = spawn([rig.source.bindir / "pgbench", *options, source.url], rig.folder / "pgbench.log")
    rig.round.callback(stop, load)
    target.connection.cursor().execute("LISTEN arrived")
    probe_for(WARM_UP_SECONDS, source, target)
    watch, before = Stopwatch(), source.value("SELECT count(*) FROM entry")
    percentiles = statistics.quantiles(probe_for(SECONDS, source, target), n=100)
    watch.stop_at(lambda: True)
    rate = (source.value("SELECT count(*) FROM entry") - before) / watch.seconds
    stop(load)
    time.sleep(0.5)
    source.script("INSERT INTO finish VALUES (1)")
    Stopwatch().stop_at(target.is_finished)
    source.check_copies(target)
    return {
        f"{label}, p50 ms": percentiles[49],
        f"{label}, p99 ms": percentiles[98],
        f"{label}, transactions/s": rate,
        f"{label}, cores busy": watch.cpu / watch.seconds,
    }


def idle(processes: dict[str, int]) -> Figures:
    figures = {}
    before = {job: cpu_seconds(pid) for job, pid in processes.items()}
    time.sleep(IDLE_SECONDS)
    for job, pid in processes.items():
        figures[f"idle {job}, % of a core"] = 100 * (cpu_seconds(pid) - before[job]) / IDLE_SECONDS
        figures[f"idle {job}, MB"] = megabytes(pid, "VmRSS")
    return figures


def measure(rig: Rig) -> Figures:
    source, target = rig.database(rig.source, set_up), rig.database(rig.target, set_up)
    builtin = BuiltIn(rig, source, target)
    builtin.start()
    figures = under_load(rig, "built-in", source, target)
    builtin.close()

    for way in WAYS:
        source, target = rig.database(rig.source, set_up), rig.database(rig.target, set_up)
        millrace = Millrace(rig, source, target).via(way)
        processes = {job: millrace.start(job).pid for job in millrace.jobs}
        millrace.wait()
        figures |= under_load(rig, way, source, target)
        if way == FORMAT_1:
            figures |= idle(processes)
        millrace.close()
    return figures
