"""Drains one backlog with the built-in replication, Millrace and Debezium's capture, in turn."""

from __future__ import annotations

import time

from contenders import BuiltIn, Millrace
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


def measure(workload: Workload, rig: Rig) -> Figures:
    source = rig.database(rig.source, workload.setup)
    targets = [rig.database(rig.target, workload.setup) for _ in range(3)]
    whole = Millrace(rig, source, targets[0]).set_up()
    halves = Millrace(rig, source, targets[1]).set_up()
    builtin = BuiltIn(rig, source, targets[2])
    connect = rig.debezium()
    connect.add_paused(rig.source, source.name)
    rows = workload.load(source)

    debezium, debezium_cpu = drain_with_debezium(rig, source, rows)
    connect.remove(rig.source, source.name)
    built_in = builtin.start().stop_at(builtin.target.is_finished)
    builtin.close()
    end_to_end = whole.drain("capture", "apply")
    peaks = [megabytes(process.pid) for process in whole.running]
    whole.stop()

    topics, topic = Topics(rig.kafka), f"millrace.{halves.config['name']}"
    before = topics.count(topic)
    rig.checkpoint()
    capturing, capture = Stopwatch(), halves.start("capture")
    capturing.stop_at(lambda: topics.count(topic) > before + rows)
    capture_cpu = cpu_seconds(capture.pid)
    halves.await_published()
    peaks[0] = max(peaks[0], megabytes(capture.pid))
    halves.stop()
    applying = halves.drain("apply")
    assert connect.process
    figures = {
        "built-in, rows/s": rows / built_in.seconds,
        "Millrace end to end, rows/s": rows / end_to_end.seconds,
        "Millrace apply alone, rows/s": rows / applying.seconds,
        "Millrace capture alone, rows/s": rows / capturing.seconds,
        "Debezium capture alone, rows/s": rows / debezium.seconds,
        "apply alone, times the built-in": built_in.seconds / applying.seconds,
        "end to end, times the built-in": built_in.seconds / end_to_end.seconds,
        "capture alone, times Debezium": debezium.seconds / capturing.seconds,
        "built-in, CPU seconds of the machine": built_in.cpu,
        "end to end, CPU seconds of the machine": end_to_end.cpu,
        "apply, its own CPU seconds": cpu_seconds(halves.running[0].pid),
        "capture, its own CPU seconds": capture_cpu,
        "Debezium, its own CPU seconds": debezium_cpu,
        "apply, peak MB": max(peaks[1], megabytes(halves.running[0].pid)),
        "capture, peak MB": peaks[0],
        "Debezium, peak MB": megabytes(connect.process.pid),
    }
    source.check_copies(*targets)
    time.sleep(2)
    return figures | {"apply, MB once idle again": megabytes(halves.running[0].pid, "VmRSS")}
