#!/usr/bin/env python3
"""Copies whole transactions from a Millrace topic into SQLite, exactly once, in either format.

The place in the topic is stored in the same SQLite transaction as the changes, so the program may
be killed at any moment. Put your own writes where it inserts into table "change".
"""

import argparse
import json
import sqlite3
import sys
from collections.abc import Iterator
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

Lcr = dict[str, Any]

SCHEMA = f"""
CREATE TABLE IF NOT EXISTS change (scn, sub, seq, lcr);
CREATE TABLE IF NOT EXISTS place AS
SELECT NULL AS stream, 0 AS epoch, 0 AS scn, 0 AS sub, {OFFSET_BEGINNING} AS next_offset;
"""


def unpack(message: dict[str, Any]) -> Iterator[Lcr]:
    """Gives the records of format 1 that a message stands for."""
    if message["v"] != 2:
        yield message
        return
    shared = {"v": 1} | {name: message[name] for name in ("stream", "epoch", "source")}
    for transaction in message["transactions"]:
        header = shared | transaction
        changes, ends = header.pop("changes"), header.pop("last", False)
        for index, change in enumerate(changes):
            lcr = header | {"seq": header["seq"] + index}
            if isinstance(change, list):
                values = iter(change[1:])
                lcr |= message["templates"][change[0]]
                for row in ("old", "new"):
                    if row in lcr:
                        lcr[row] = {name: next(values) for name in lcr[row]}
            else:
                lcr |= change
            if lcr["seq"]:
                lcr.pop("prev", None)
                lcr.pop("last_commit", None)
            if ends and index == len(changes) - 1:
                lcr["last"] = True
            yield lcr


def records(brokers: str, topic: str, offset: int, follow: bool) -> Iterator[tuple[int, Lcr]]:
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "never-joined",
            "enable.auto.commit": False,
            "enable.partition.eof": not follow,
            "auto.offset.reset": "error",  # Expired records are a gap, not something to skip.
        }
    )
    consumer.assign([TopicPartition(topic, 0, offset)])
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        if not message.error():
            for lcr in unpack(json.loads(message.value())):
                yield message.offset(), lcr
        elif message.error().code() == KafkaError._PARTITION_EOF:
            return
        else:
            raise KafkaException(message.error())


def consume(database: sqlite3.Connection, brokers: str, topic: str, follow: bool) -> None:
    stream, epoch, scn, sub, start = database.execute("SELECT * FROM place").fetchone()
    finished = current = (scn, sub)
    seq = 0
    pieces: list[str] = []
    for offset, lcr in records(brokers, topic, start, follow):
        stream = stream or lcr["stream"]
        if (lcr["v"], lcr["stream"]) != (1, stream):
            sys.exit(f"offset {offset} has another stream or format")
        if lcr["epoch"] > epoch:  # A new capture sends the unfinished transaction again.
            database.rollback()
            epoch, current, seq, pieces = lcr["epoch"], finished, 0, []
        position = (lcr["scn"], lcr.get("sub", 0))
        piece, piece_count = lcr.get("piece", (0, 0))
        here, expected = (lcr["seq"], piece), (seq, len(pieces))
        if (
            lcr["epoch"] < epoch
            or position <= finished
            or (position == current and here < expected)
        ):
            continue
        skipped = tuple(lcr.get("prev", finished)) > finished
        if skipped or here != expected or current not in (finished, position):
            sys.exit(f"records are missing before offset {offset}")
        current = position
        if piece_count:
            pieces.append(lcr["data"])
            if len(pieces) < piece_count:
                continue
            lcr, pieces = json.loads("".join(pieces)), []
        if lcr["op"] != "heartbeat":
            database.execute(
                "INSERT INTO change VALUES (?, ?, ?, ?)", (*position, seq, json.dumps(lcr))
            )
        seq += 1
        if lcr.get("last"):
            # The message may have more transactions, so a restart reads it again.
            database.execute(
                "UPDATE place SET (stream, epoch, scn, sub, next_offset) = (?, ?, ?, ?, ?)",
                (stream, epoch, *position, offset),
            )
            database.commit()
            finished, seq = position, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brokers")
    parser.add_argument("topic")
    parser.add_argument("file", help="the SQLite database")
    parser.add_argument("--follow", action="store_true", help="do not stop at the topic's end")
    options = parser.parse_args()
    database = sqlite3.connect(options.file)
    database.executescript(SCHEMA)
    consume(database, options.brokers, options.topic, options.follow)


if __name__ == "__main__":
    main()
