"""Drains one backlog with the built-in replication, Millrace and Debezium's capture, in turn."""

from __future__ import annotations

import time

from contenders import FORMAT_1, FORMAT_2, WAYS, BuiltIn, Millrace
from debezium import Topics
from gauge import Figures, Stopwatch, cpu_seconds, megabytes, seconds_until
from rig import Database, Rig
from workloads import Workload


def drain_with_debezium(rig: Rig, source: Database, rows: int) -> tuple[Stopwatch, float]:
    connect, topics = rig.debezium(), Topics(rig.kafka)
    assert connect.process
    tables = source.value(
        "SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'public'"
    )
    names = [f"{source.name}.public.{table}" for table in tables]
    topics.create(names)
    rig.checkpoint()
    cpu_before, watch = cpu_seconds(connect.process.pid), Stopwatch()
    connect.call("PUT", f"connectors/{source.name}/resume")
    watch.stop_at(lambda: topics.count(f"{source.name}.public.finish"), pause=0.05)
    cpu = cpu_seconds(connect.process.pid) - cpu_before
    seconds_until(lambda: sum(map(topics.count, names)) >= rows)
    if sum(map(topics.count, names)) != rows:
        raise RuntimeError("Debezium has published too many records")
    return watch, cpu


def drain_whole(pipe: Millrace, way: str, built_in: Stopwatch, rows: int) -> Figures:
    watch = pipe.drain(*pipe.jobs)
    figures = {
        f"{way}, rows/s": rows / watch.seconds,
        f"{way}, times the built-in": built_in.seconds / watch.seconds,
        f"{way}, machine's CPU, times the built-in's": watch.cpu / built_in.cpu,
        f"{way}, peak MB of a process": max(megabytes(process.pid) for process in pipe.running),
    }
    time.sleep(2)
    figures[f"{way}, MB once idle again"] = megabytes(pipe.running[-1].pid, "VmRSS")
    pipe.stop()
    return figures


def publish(rig: Rig, pipe: Millrace, last_lsn: str) -> float:
    """Returns the seconds until the topic had its last message. The slot shows that only later."""
    topics, topic = Topics(rig.kafka), f"millrace.{pipe.config['name']}"
    first_seen: dict[int, float] = {}
    rig.checkpoint()
    started = time.monotonic()
    pipe.start("capture")

    def is_published() -> bool:
        is_confirmed = pipe.has_confirmed(last_lsn)
        first_seen.setdefault(topics.count(topic), time.monotonic())
        return is_confirmed

    seconds_until(is_published, pause=0.02)
    return first_seen[max(first_seen)] - started


def drain_halves(
    rig: Rig, pipe: Millrace, way: str, last_lsn: str, baselines: tuple[Stopwatch, Stopwatch]
) -> Figures:
    built_in, debezium = baselines
    capturing = publish(rig, pipe, last_lsn)
    capture_cpu = cpu_seconds(pipe.running[0].pid)
    pipe.stop()
    applying = pipe.drain("apply")
    figures = {
        f"{way}, capture alone, times the built-in": built_in.seconds / capturing,
        f"{way}, capture alone, times Debezium": debezium.seconds / capturing,
        f"{way}, apply alone, times the built-in": built_in.seconds / applying.seconds,
        f"{way}, capture's own CPU seconds": capture_cpu,
        f"{way}, apply's own CPU seconds": cpu_seconds(pipe.running[0].pid),
    }
    pipe.stop()
    return figures


def measure(workload: Workload, rig: Rig) -> Figures:
    source = rig.database(rig.source, workload.setup)

    def set_up(way: str) -> Millrace:
        return Millrace(rig, source, rig.database(rig.target, workload.setup)).via(way).set_up()

    wholes = {way: set_up(way) for way in WAYS}
    halves = {way: set_up(way) for way in (FORMAT_1, FORMAT_2)}
    builtin = BuiltIn(rig, source, rig.database(rig.target, workload.setup))
    connect = rig.debezium()
    connect.add_paused(rig.source, source.name)
    rows = workload.load(source)
    last_lsn = source.value("SELECT lsn FROM finish")

    debezium, debezium_cpu = drain_with_debezium(rig, source, rows)
    connect.remove(rig.source, source.name)
    built_in = builtin.start().stop_at(builtin.target.is_finished)
    builtin.close()
    assert connect.process
    figures = {
        "built-in, rows/s": rows / built_in.seconds,
        "built-in, CPU seconds of the machine": built_in.cpu,
        "Debezium's capture, rows/s": rows / debezium.seconds,
        "Debezium's own CPU seconds": debezium_cpu,
        "Debezium, peak MB": megabytes(connect.process.pid),
    }
    for way, pipe in wholes.items():
        figures |= drain_whole(pipe, way, built_in, rows)
    for way, pipe in halves.items():
        figures |= drain_halves(rig, pipe, way, last_lsn, (built_in, debezium))
    pipes = [*wholes.values(), *halves.values()]
    source.check_copies(builtin.target, *(pipe.target for pipe in pipes))
    return figures
