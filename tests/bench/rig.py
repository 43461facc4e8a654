"""What the benchmarks share: servers, a pgbench backlog, and Millrace's processes."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from servers import Kafka, Postgres, run, spawn

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build/release/millrace"
FINGERPRINT = (ROOT / "scripts/lib/fingerprint.sql").read_text()
SETTINGS = {"wal_level": "logical", "shared_buffers": "512MB", "max_wal_size": "8GB"}
PATIENCE_SECONDS = 900


def seconds_until(condition: Callable[[], bool]) -> float:
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > PATIENCE_SECONDS:
            raise RuntimeError("the benchmark is stuck")
        time.sleep(0.05)
    return time.monotonic() - started


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def stop(*processes: subprocess.Popen[bytes]) -> None:
    for process in processes:
        process.terminate()
        process.wait()


class Rig:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.source = stack.enter_context(Postgres(SETTINGS))
        self.target = stack.enter_context(Postgres(SETTINGS))
        self.kafka = stack.enter_context(Kafka())
        self.numbers = itertools.count(1)

    def pgbench(self, server: Postgres, database: str, *options: str) -> None:
        run([server.bindir / "pgbench", *options, server.url(database)])

    def new_source(self) -> str:
        name = f"bank{next(self.numbers)}"
        self.source.psql(f"CREATE DATABASE {name}")
        self.source.psql(f"ALTER DATABASE {name} SET synchronous_commit = off")
        self.pgbench(self.source, name, "-i", "-q", "-s", "10")
        return name

    def new_target(self) -> str:
        name = f"copy{next(self.numbers)}"
        self.target.psql(f"CREATE DATABASE {name}")
        self.pgbench(self.target, name, "-i", "-I", "dtp")
        return name

    def load(self, source: str, transactions: int) -> None:
        self.pgbench(
            self.source, source, "-n", "-M", "prepared", "-c", "4", "-t", str(transactions // 4)
        )

    def await_capture(self, source: str) -> None:
        lsn = self.source.psql("SELECT pg_current_wal_insert_lsn()")
        slot = f"FROM pg_replication_slots WHERE database = '{source}'"
        seconds_until(
            lambda: self.source.psql(f"SELECT confirmed_flush_lsn >= '{lsn}' {slot}") == "t"
        )

    def checkpoint(self) -> None:
        for server in (self.source, self.target):
            server.psql("CHECKPOINT")

    def check_equal(self, source: str, target: str) -> None:
        if self.source.psql(FINGERPRINT, source) != self.target.psql(FINGERPRINT, target):
            raise RuntimeError(f"{target} differs from {source}")


class Pipe:
    """A source database and one of its targets."""

    def __init__(self, rig: Rig, source: str) -> None:
        self.rig = rig
        self.source = source
        self.target = rig.new_target()
        self.config = rig.folder / f"{self.target}.yml"
        self.config.write_text(
            f"name: {source}\nsource: {rig.source.url(source)}\n"
            f"target: {rig.target.url(self.target)}\nkafka: {{brokers: '{rig.kafka.address}'}}\n"
        )

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        process = spawn([PROGRAM, *words, "-c", self.config], self.rig.folder / "log")
        self.rig.stack.callback(stop, process)
        return process

    def finish(self, *words: str) -> float:
        """Runs a command that must succeed, and returns its peak megabytes."""
        process = self.start(*words)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError((self.rig.folder / "log").read_text()[-4000:])
        return usage.ru_maxrss / 1024

    def wait(self, status: int = 0) -> float:
        """Returns the seconds that `millrace wait` took."""
        started = time.monotonic()
        if self.start("wait", "--timeout", str(PATIENCE_SECONDS)).wait() != status:
            raise RuntimeError((self.rig.folder / "log").read_text()[-4000:])
        return time.monotonic() - started


@contextlib.contextmanager
def open_rig() -> Iterator[Rig]:
    with contextlib.ExitStack() as stack:
        yield Rig(stack)
