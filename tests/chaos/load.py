"""The source's application: writers that carry on through its crashes."""

from __future__ import annotations

import contextlib
import random
import threading

import psycopg2

WRITERS = 4
KINDS = {"transfer": 400, "pass_token": 200, "tend_family": 200, "append": 200, "replace_bulk": 0.5}
PAUSE_SECONDS = 0.02


class Writer(threading.Thread):
    def __init__(self, url: str, number: int, seed: int, done: threading.Event) -> None:
        super().__init__(daemon=True)
        self.url = url
        self.number = number
        self.dice = random.Random(f"{seed} {number}")
        self.done = done
        self.commits = 0
        self.failure: Exception | None = None

    def write(self) -> None:
        with contextlib.closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute("SELECT setseed(%s)", [self.dice.random()])
            while not self.done.wait(self.dice.uniform(0, 2 * PAUSE_SECONDS)):
                [kind] = self.dice.choices(list(KINDS), list(KINDS.values()))
                other = self.dice.randrange(WRITERS)
                cursor.execute(f"SELECT {kind}(), note({self.number}, {other})")
                self.commits += 1

    def run(self) -> None:
        while not self.done.wait(0.1):
            try:
                self.write()
            except psycopg2.Error as error:
                # Only a crash may fail the application's statements, and it has no SQLSTATE.
                if error.pgcode and not error.pgcode.startswith("57P"):
                    self.failure = error
                    return
