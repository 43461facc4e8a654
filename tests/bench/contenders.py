"""Millrace and PostgreSQL's built-in replication, each between one source and one target."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from gauge import TIMEOUT_SECONDS, Stopwatch, seconds_until
from rig import Database, Rig
from servers import spawn

Process = subprocess.Popen[bytes]
FORMAT_1, FORMAT_2, NO_BROKER = WAYS = ("format 1", "format 2", "no broker")


def stop(*processes: Process) -> None:
    for process in processes:
        process.terminate()
        process.wait()


class Millrace:
    def __init__(self, rig: Rig, source: Database, target: Database, **config: Any) -> None:
        self.rig = rig
        self.source = source
        self.target = target
        self.log = rig.folder / f"{target.name}.log"
        self.running: list[Process] = []
        self.config: dict[str, Any] = {
            "name": target.name,
            "source": source.url,
            "target": target.url,
            "kafka": {"brokers": rig.kafka.address},
            "capture": {"copy": False},
            "apply": {},
            **config,
        }
        rig.round.callback(self.close)

    def via(self, way: str) -> Millrace:
        if way == NO_BROKER:
            del self.config["kafka"]
        elif way == FORMAT_2:
            self.config["kafka"]["format"] = 2
        return self

    @property
    def jobs(self) -> tuple[str, ...]:
        """The commands that run it end to end."""
        return ("capture", "apply") if "kafka" in self.config else ("run",)

    def command(self, *words: str) -> list[str | Path]:
        path = self.rig.folder / f"{next(self.rig.numbers)}.json"
        path.write_text(json.dumps(self.config))
        return [self.rig.program, *words, "-c", path]

    def start(self, *words: str) -> Process:
        self.running.append(spawn(self.command(*words), self.log))
        return self.running[-1]

    def stop(self) -> None:
        stop(*self.running)
        self.running.clear()

    def close(self) -> None:
        self.stop()
        slots = f"FROM pg_replication_slots WHERE slot_name = 'millrace_{self.config['name']}'"
        seconds_until(lambda: not self.source.value(f"SELECT active {slots}"))
        self.source.value(f"SELECT pg_drop_replication_slot(slot_name) {slots}")

    def finish(self, *words: str, status: int = 0) -> float:
        """Runs a command to its end, and returns its peak megabytes."""
        _, outcome, usage = os.wait4(spawn(self.command(*words), self.log).pid, 0)
        if os.waitstatus_to_exitcode(outcome) != status:
            raise RuntimeError(self.log.read_text()[-4000:])
        return usage.ru_maxrss / 1024

    def wait(self, status: int = 0) -> None:
        self.finish("wait", "--timeout", str(TIMEOUT_SECONDS), status=status)

    def set_up(self) -> Millrace:
        for job in self.jobs:
            self.start(job)
        self.wait()
        self.stop()
        return self

    def await_published(self) -> None:
        lsn = self.source.value("SELECT pg_logical_emit_message(true, 'millrace.wait', '')")
        seconds_until(lambda: self.has_confirmed(lsn))

    def has_confirmed(self, lsn: str) -> bool:
        slot = f"FROM pg_replication_slots WHERE slot_name = 'millrace_{self.config['name']}'"
        return bool(self.source.value(f"SELECT confirmed_flush_lsn >= '{lsn}' {slot}"))

    def has_reached(self, condition: str) -> bool:
        if any(process.poll() is not None for process in self.running):
            raise RuntimeError(self.log.read_text()[-4000:])
        return bool(self.target.value(condition))

    def drain(self, *jobs: str, until: str = "SELECT true FROM finish") -> Stopwatch:
        """From the start of the processes, which it leaves running."""
        self.rig.checkpoint()
        watch = Stopwatch()
        for job in jobs:
            self.start(job)
        return watch.stop_at(lambda: self.has_reached(until))


class BuiltIn:
    def __init__(self, rig: Rig, source: Database, target: Database, copies: bool = False) -> None:
        self.rig = rig
        self.target = target
        tables = source.value(
            "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = 'public'"
        )
        source.script(f"CREATE PUBLICATION builtin FOR TABLE {tables}")
        target.script(
            f"CREATE SUBSCRIPTION {target.name} CONNECTION '{source.url}' PUBLICATION builtin"
            f" WITH (enabled = false, copy_data = {copies})"
        )
        rig.round.callback(self.close)

    def start(self) -> Stopwatch:
        """From the start of its worker, which the launcher may put off for seconds."""
        self.rig.checkpoint()
        self.target.script(f"ALTER SUBSCRIPTION {self.target.name} ENABLE")
        worker = f"SELECT pid FROM pg_stat_subscription WHERE subname = '{self.target.name}'"
        seconds_until(lambda: self.target.value(worker), pause=0.002)
        return Stopwatch()

    def close(self) -> None:
        self.target.script(f"DROP SUBSCRIPTION IF EXISTS {self.target.name}")
