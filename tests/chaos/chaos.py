"""Replicates a load through one fault after another, and checks the guarantees all the while.

The seed fixes the load's and the faults' choices, but not their timing.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import os
import random
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

from faults import Course, Fault, list_faults
from load import WRITERS, Writer
from oracles import Auditor, ViolationError
from servers import spawn
from world import World

ROOT = Path(__file__).resolve().parents[2]
FINGERPRINT = (ROOT / "scripts/lib/fingerprint.sql").read_text()
MEAN_GAP_SECONDS = 0.3
RECOVERY_SECONDS = 3
FAULTS_BETWEEN_CALMS = 40


class Run:
    def __init__(
        self, world: World, options: argparse.Namespace, stack: contextlib.ExitStack
    ) -> None:
        self.world = world
        self.options = options
        self.faults = [
            fault
            for fault in list_faults(options.brokers > 0)
            if not options.only or any(word in fault.name for word in options.only)
        ]
        self.dice = random.Random(options.seed)
        self.diary = stack.enter_context((world.folder / "faults.log").open("w", buffering=1))
        self.deck = self.dice.sample(
            self.faults, len(self.faults)
        )  # Each comes once before any twice.
        self.under_way: dict[str, tuple[float, Course]] = {}
        self.counts: collections.Counter[str] = collections.Counter()
        self.load_done, audit_done = threading.Event(), threading.Event()
        stack.callback(self.load_done.set)
        stack.callback(audit_done.set)
        self.writers = [
            Writer(world.source.url(), n, options.seed, self.load_done) for n in range(WRITERS)
        ]
        self.auditor = Auditor(world.target.url(), options.mode == "full", audit_done)
        for thread in (*self.writers, self.auditor):
            thread.start()

    def advance(self, part: str, course: Course) -> None:
        self.under_way.pop(part, None)
        if (seconds := next(course, None)) is not None:
            self.under_way[part] = (time.monotonic() + seconds, course)

    def tick(self) -> None:
        time.sleep(0.02)
        for part, (due, course) in list(self.under_way.items()):
            if time.monotonic() >= due:
                self.advance(part, course)
        for node in self.world.all_nodes():
            node.check()
        if self.auditor.violation:
            raise ViolationError(self.auditor.violation)
        for writer in self.writers:
            if writer.failure:
                raise ViolationError(f"the application failed: {writer.failure}")

    def choose_fault(self) -> Fault | None:
        if not self.deck:
            self.deck = [fault for fault in self.faults for _ in range(fault.cards)]
            self.dice.shuffle(self.deck)
        fault = next((fault for fault in self.deck if fault.part not in self.under_way), None)
        if fault:
            self.deck.remove(fault)
        return fault

    def let_recover(self) -> None:
        """A fault proves most when it meets transactions on their way."""
        seen, deadline = len(self.auditor.states), time.monotonic() + RECOVERY_SECONDS
        while len(self.auditor.states) == seen and time.monotonic() < deadline:
            self.tick()

    def strike(self) -> None:
        if self.counts.total() >= len(self.faults) and self.dice.random() < 0.6:
            self.let_recover()
        due = time.monotonic() + self.dice.expovariate(1 / MEAN_GAP_SECONDS)
        while time.monotonic() < due or not (fault := self.choose_fault()):
            self.tick()
        print(time.strftime("%H:%M:%S", time.gmtime()), fault.name, file=self.diary)
        self.counts[fault.name] += 1
        self.advance(fault.part, fault.strike(self.world, self.dice))

    def calm_down(self) -> None:
        """Once the faults have healed, the target must catch up with no help."""
        while self.under_way:
            self.tick()
        log = self.world.folder / "wait.log"
        waiter = spawn(self.world.command("wait", "--timeout", str(self.options.timeout)), log)
        while waiter.poll() is None:
            self.tick()
        if waiter.returncode:
            kind = "parked" if waiter.returncode == 4 else "stuck"
            raise ViolationError(f"{kind}: {log.read_text()[-600:]}")

    def go(self) -> None:
        deadline = time.monotonic() + 60 * self.options.minutes
        while (
            time.monotonic() < deadline
            or self.counts.total() < self.options.faults
            or len(self.counts) < len(self.faults)
        ):
            self.strike()
            if self.counts.total() % FAULTS_BETWEEN_CALMS == len(self.faults):
                self.calm_down()
        self.load_done.set()
        while any(writer.is_alive() for writer in self.writers):
            self.tick()
        self.calm_down()
        if self.world.source.psql(FINGERPRINT) != self.world.target.psql(FINGERPRINT):
            raise ViolationError("unequal: the target's rows are not the source's")
        while not self.auditor.states and time.monotonic() < deadline + self.options.timeout:
            self.tick()
        if not self.auditor.states:
            raise ViolationError("unseen: the target was never read")

    def report(self) -> None:
        for name, count in sorted(self.counts.items()):
            print(f"{count:6}  {name}")
        print(
            f"{self.counts.total()} faults, {sum(writer.commits for writer in self.writers)} transactions,"
            f" {self.world.proxies['target'].replies_lost} answers to COMMIT lost,"
            f" {len(self.auditor.states)} states of the target checked."
        )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=1, help="at least this long (default: 1)")
    parser.add_argument("--faults", type=int, default=0, help="and at least this many")
    parser.add_argument("--mode", choices=["full", "dependent"], default="full")
    parser.add_argument("--brokers", type=int, choices=[0, 1, 3], default=3)
    parser.add_argument(
        "--format",
        choices=["1", "2", "both"],
        default="both",
        help="kafka.format; with both, the default, it changes whenever capture is killed",
    )
    parser.add_argument(
        "--only", action="append", metavar="WORD", help="faults with this in their name"
    )
    parser.add_argument("--timeout", type=int, default=180, help="seconds in which to catch up")
    options = parser.parse_args()
    names = [fault.name for fault in list_faults(options.brokers > 0)]
    for word in options.only or []:
        if not any(word in name for name in names):
            parser.error(f"no fault has {word!r} in its name: {', '.join(names)}")
    return options


def main() -> None:
    options = parse()
    program = Path(os.environ.get("MILLRACE_PROGRAM", ROOT / "build/release/millrace"))
    folder = Path(tempfile.mkdtemp(prefix="millrace-chaos-"))
    print(f"Seed {options.seed}; the logs are in {folder} until it has passed.", flush=True)
    with contextlib.ExitStack() as stack:
        run = Run(World(stack, folder, program, options), options, stack)
        stack.callback(run.report)
        try:
            run.go()
        except ViolationError as violation:
            sys.exit(f"FAILED: {violation}")
    shutil.rmtree(folder)
    print("Every guarantee held.")


if __name__ == "__main__":
    main()
