"""Replicates a small shop under live load, kills apply once, and compares the two sides."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from servers import CACHE, Kafka, Postgres, example_environment, run, spawn

ROOT = Path(__file__).resolve().parents[2]
SHOP = ROOT / "examples/shop"
PROGRAM = Path(os.environ.get("MILLRACE_PROGRAM", ROOT / "build/release/millrace"))
# Locked for as long as a kept demo is up, and holds its process id.
KEPT = CACHE / "demo.pid"


def step(text: str) -> None:
    print(f"\n== {text}", flush=True)


class Demo:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack = stack
        self.folder = Path(tempfile.mkdtemp(prefix="millrace-demo-"))
        stack.callback(shutil.rmtree, self.folder)
        step("Starting two PostgreSQL servers and Kafka")
        self.source = stack.enter_context(Postgres({"wal_level": "logical"}))
        self.target = stack.enter_context(Postgres())
        kafka = stack.enter_context(Kafka())
        self.config = self.folder / "millrace.yml"
        self.config.write_text(
            f"name: shop\nsource: {self.source.url('shop')}\ntarget: {self.target.url('shop')}\n"
            f"kafka:\n  brokers: {kafka.address}\n"
        )
        print(f"This is the whole configuration:\n\n{self.config.read_text()}", end="")

    def start(self, label: str, *command: str | Path) -> subprocess.Popen[bytes]:
        process = spawn(command, self.folder / f"{label}.log")
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)
        return process

    def start_millrace(self, command: str) -> subprocess.Popen[bytes]:
        return self.start(command, PROGRAM, command, "-c", self.config)

    def millrace(self, *words: str) -> None:
        print(f"$ millrace {' '.join(words)}")
        try:
            print(run([PROGRAM, *words, "-c", self.config]), end="", flush=True)
        except RuntimeError:
            for log in sorted(self.folder.glob("*.log")):
                print(f"--- {log.name}\n{log.read_text()}", file=sys.stderr)
            raise

    def show_orders(self) -> None:
        sides = (self.source, self.target)
        counts = [side.psql("SELECT count(*) FROM orders", "shop") for side in sides]
        print("Orders: {} on the source, {} on the target".format(*counts), flush=True)

    def open_shop(self) -> subprocess.Popen[bytes]:
        step("Opening the shop on the source, with 200 orders a second")
        for server in (self.source, self.target):
            server.psql("CREATE DATABASE shop")
            server.psql((SHOP / "schema.sql").read_text(), "shop")
        self.source.psql((SHOP / "seed.sql").read_text(), "shop")
        options = ["-n", "-c", "4", "-R", "200", "-T", "600", "-f", str(SHOP / "load.sql")]
        return self.start("load", self.source.bindir / "pgbench", *options, self.source.url("shop"))

    def compare(self) -> bool:
        sql = Path(__file__).with_name("fingerprint.sql").read_text()
        source, target = (side.psql(sql, "shop") for side in (self.source, self.target))
        print(f"\n{'table':20} {'source rows':>12} {'target rows':>12}  checksums")
        for ours, theirs in zip(source.splitlines(), target.splitlines(), strict=True):
            (table, rows, _), (_, copied, _) = ours.split("|"), theirs.split("|")
            print(f"{table:20} {rows:>12} {copied:>12}  {'same' if ours == theirs else 'DIFFER'}")
        print("\nBoth sides are equal." if source == target else "\nThe two sides differ.")
        return source == target

    def play(self) -> bool:
        load = self.open_shop()
        step("Starting capture and apply, which copy the rows while the orders go on")
        self.start_millrace("capture")
        apply = self.start_millrace("apply")
        self.millrace("wait", "--timeout", "120")
        time.sleep(1)

        step("The changes on the topic, for people and as they are")
        self.millrace("tail", "-n", "6")
        self.millrace("tail", "-n", "1", "--json")

        step("Killing apply with SIGKILL, and starting it again two seconds later")
        apply.kill()
        time.sleep(2)
        self.show_orders()
        self.start_millrace("apply")
        time.sleep(2)

        step("Closing the shop, and comparing every row")
        if load.poll() is not None:
            raise RuntimeError(f"the load ended:\n{(self.folder / 'load.log').read_text()}")
        load.terminate()
        busy = "SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"
        while self.source.psql(f"SELECT EXISTS ({busy})") == "t":
            time.sleep(0.05)
        self.millrace("wait", "--timeout", "120")
        return self.compare()

    def suggest(self) -> None:
        program = shlex.quote(str(PROGRAM))
        print(f"""
Everything is still running. Try:

  export MILLRACE_CONFIG={shlex.quote(str(self.config))}
  psql {self.source.url("shop")} -c "UPDATE product SET price = 9.99 WHERE id = 1"
  {program} wait
  psql {self.target.url("shop")} -c "SELECT * FROM product WHERE id = 1"
  {program} tail -n 3

The logs are in {self.folder}. To stop it all: scripts/demo --stop""")


def show(afterwards: Callable[[Demo], None] | None = None) -> int:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        with contextlib.ExitStack() as stack:
            demo = Demo(stack)
            equal = demo.play()
            if equal and afterwards:
                afterwards(demo)
            return 0 if equal else 1
    except RuntimeError as error:
        print(f"The demo failed: {error}", file=sys.stderr)
        return 1


@contextlib.contextmanager
def kept_demo() -> Iterator[tuple[int, bool]]:
    """Yields the lock file's descriptor, and whether a kept demo holds it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with KEPT.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_up = False
        except BlockingIOError:
            is_up = True
        yield file.fileno(), is_up


def keep() -> int:
    """Plays in a child that stays behind, since the servers live only as long as their parent."""
    with kept_demo() as (_, is_up):
        if is_up:
            print("A demo is up already; scripts/demo --stop ends it.", file=sys.stderr)
            return 1
        ready, say_ready = os.pipe()
        if os.fork():
            os.close(say_ready)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The child gets it too, and cleans up.
            return 0 if os.read(ready, 1) else 1
        KEPT.write_text(str(os.getpid()))

        def linger(demo: Demo) -> None:
            demo.suggest()
            sys.stdout.flush()
            os.setsid()
            nowhere = os.open(os.devnull, os.O_RDWR)
            for descriptor in (0, 1, 2):
                os.dup2(nowhere, descriptor)
            os.write(say_ready, b".")
            while True:
                signal.pause()

        return show(linger)


def stop() -> int:
    with kept_demo() as (lock, is_up):
        if is_up:
            os.kill(int(KEPT.read_text()), signal.SIGTERM)
            fcntl.flock(lock, fcntl.LOCK_EX)
        print("The demo has stopped." if is_up else "No demo is up.")
    return 0


def show_example(name: str) -> int:
    step("Starting PostgreSQL and Kafka")
    with Postgres({"wal_level": "logical"}) as postgres, Kafka() as kafka:
        step(f"Running examples/{name}/run.sh")
        environment = example_environment(PROGRAM, postgres, kafka)
        return subprocess.call([ROOT / "examples" / name / "run.sh"], env=environment)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__, allow_abbrev=False)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--keep", action="store_true", help="leave everything running afterwards")
    choice.add_argument("--stop", action="store_true", help="end a demo that was kept")
    examples = sorted(script.parent.name for script in ROOT.glob("examples/*/run.sh"))
    choice.add_argument("example", nargs="?", choices=examples, help="run this example instead")
    options = parser.parse_args()
    if options.example:
        return show_example(options.example)
    if options.stop:
        return stop()
    return keep() if options.keep else show()


if __name__ == "__main__":
    sys.exit(main())
