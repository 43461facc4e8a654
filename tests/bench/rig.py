"""What the benchmarks share: the servers, and databases on them."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg2

from debezium import Connect
from servers import Kafka, Postgres, run

ROOT = Path(__file__).resolve().parents[2]
# For each table, its rows' count and the sum of their hashes.
FINGERPRINT = r"""
SELECT format('SELECT count(*), sum(hashtextextended(t::text, 0)) FROM %I t', tablename)
FROM pg_tables WHERE schemaname = 'public' ORDER BY tablename \gexec"""
SETTINGS = {
    "wal_level": "logical",
    "shared_buffers": "512MB",
    "max_wal_size": "8GB",
    "max_replication_slots": "20",
    # It would work through one contender's target while the next one is being timed.
    "autovacuum": "off",
}
# Its one row is the last that a backlog writes.
FINISH = "CREATE TABLE finish (id int PRIMARY KEY, lsn pg_lsn)"


class Database:
    def __init__(self, server: Postgres, name: str, template: str = "template0") -> None:
        self.server = server
        self.name = name
        self.url = server.url(name)
        server.psql(f"CREATE DATABASE {name} TEMPLATE {template}")
        self.connection = psycopg2.connect(self.url)
        self.connection.autocommit = True

    def script(self, sql: str) -> str:
        return self.server.psql(sql, self.name)

    def value(self, sql: str) -> Any:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        row = cursor.fetchone()
        return row and row[0]

    def pgbench(self, *options: str) -> None:
        run([self.server.bindir / "pgbench", *options, self.url])

    def is_finished(self) -> bool:
        return bool(self.value("SELECT true FROM finish"))

    def check_copies(self, *copies: Database) -> None:
        expected = self.script(FINGERPRINT)
        for copy in copies:
            if copy.script(FINGERPRINT) != expected:
                raise RuntimeError(f"{copy.name} differs from {self.name}")

    def drop(self) -> None:
        self.connection.close()
        self.server.psql(f"DROP DATABASE {self.name} WITH (FORCE)")


Setup = Callable[[Database], object]


class Rig:
    def __init__(self, stack: contextlib.ExitStack, program: Path) -> None:
        self.stack = stack
        self.program = program  # The build of Millrace that the next round runs.
        self.round = contextlib.ExitStack()
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.source = stack.enter_context(Postgres(SETTINGS))
        self.target = stack.enter_context(Postgres(SETTINGS))
        self.kafka = stack.enter_context(Kafka(brief=False))
        self.numbers = itertools.count(1)
        self.templates: dict[tuple[Postgres, Setup], str] = {}
        self.connect: Connect | None = None

    def debezium(self) -> Connect:
        self.connect = self.connect or self.stack.enter_context(Connect(self.kafka))
        return self.connect

    def database(self, server: Postgres, setup: Setup) -> Database:
        """A new one that lasts for this round. `setup` must give the same rows each time."""
        if (server, setup) not in self.templates:
            template = Database(server, f"template_{next(self.numbers)}")
            template.script(FINISH)
            setup(template)
            template.script("VACUUM ANALYZE")
            template.connection.close()
            self.templates[server, setup] = template.name
        database = Database(server, f"bench_{next(self.numbers)}", self.templates[server, setup])
        self.round.callback(database.drop)
        return database

    def checkpoint(self) -> None:
        for server in (self.source, self.target):
            server.psql("CHECKPOINT")
