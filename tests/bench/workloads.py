"""The backlogs: what is there before, and the transactions that follow."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rig import Database, Setup

SHOP = Path(__file__).with_name("shop.sql").read_text()
NARROW = "CREATE TABLE {} (id bigint PRIMARY KEY, account int, amount numeric, note text, at timestamptz)"
NARROW_ROWS = (
    "SELECT g, g % 1000, g * 0.01, 'entry ' || g, clock_timestamp() FROM generate_series({}) g"
)
PAYMENT = """CREATE TABLE payment (
    id bigserial PRIMARY KEY, account int NOT NULL, amount numeric(12,2) NOT NULL, note text, at timestamptz)"""
TEN_PAYMENTS = """INSERT INTO payment (account, amount, note, at)
SELECT random() * 100000, random() * 10000, left(md5(random()::text), 8 + (random() * 24)::int), clock_timestamp()
FROM generate_series(1, 10)"""


@dataclass(frozen=True)
class Workload:
    setup: Setup
    write: Callable[[Database, int], int]  # Takes transactions, and returns the rows changed.
    transactions: int

    def load(self, source: Database, share: float = 1) -> int:
        source.script(f"ALTER DATABASE {source.name} SET synchronous_commit = off")
        rows = self.write(source, int(self.transactions * share))
        source.script(
            "SET synchronous_commit = on; INSERT INTO finish VALUES (1, pg_current_wal_insert_lsn())"
        )
        return rows + 1


def set_up_tpcb(database: Database) -> None:
    database.pgbench("-i", "-q", "-s", "10")


def writers(transactions: int) -> list[str]:
    """The options with which four clients of pgbench share that many transactions."""
    return ["-n", "-M", "prepared", "-c", "4", "-t", str(transactions // 4)]


def write_tpcb(database: Database, transactions: int) -> int:
    database.pgbench(*writers(transactions))
    return 4 * transactions


def set_up_narrow(database: Database) -> None:
    database.script(NARROW.format("entry"))


def write_inserts(database: Database, transactions: int, each: int = 10) -> int:
    rows = NARROW_ROWS.format(f"i * {each}, i * {each} + {each - 1}")
    database.script(
        f"DO $$ BEGIN FOR i IN 1..{transactions} LOOP INSERT INTO entry {rows}; COMMIT; END LOOP; END $$"
    )
    return each * transactions


def set_up_payments(database: Database) -> None:
    database.script(PAYMENT)


def write_payments(database: Database, transactions: int) -> int:
    """The writers' keys interleave, so they do not arrive in order."""
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(TEN_PAYMENTS)
        script.flush()
        database.pgbench(*writers(transactions), "-f", script.name)
    return 10 * transactions


def set_up_shop(database: Database) -> None:
    database.script(SHOP)


def write_shop(database: Database, transactions: int) -> int:
    return int(database.script(f"CALL trade({transactions}, 0)"))


TPCB = Workload(set_up_tpcb, write_tpcb, 100_000)
INSERTS = Workload(set_up_payments, write_payments, 100_000)
WORKLOADS = {"tpcb": TPCB, "inserts": INSERTS, "shop": Workload(set_up_shop, write_shop, 60_000)}
