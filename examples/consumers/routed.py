#!/usr/bin/env python3
"""Prints each change of a rule's topic as a line of JSON, as one member of a consumer group.

Start several with the same group to share the partitions. What Millrace sends twice is dropped by
its position. Only a crash between printing and committing repeats a line.
"""

import argparse
import contextlib
import json
import signal
import threading
from collections import defaultdict

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

Position = tuple[int, ...]


class Reader:
    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer
        self.seen: dict[tuple[int, str], Position] = {}
        self.committed: dict[int, int] = {}
        self.pieces: dict[int, list[str]] = defaultdict(list)

    def on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        """Goes back one record, to learn the position of the last that was printed."""
        places = self.consumer.committed(partitions) if partitions else []
        self.committed = {place.partition: place.offset for place in places}
        self.seen.clear()
        self.pieces.clear()
        for place in places:
            place.offset -= place.offset > 0
        self.consumer.assign(places)

    def take(self, message: Message) -> None:
        partition = message.partition()
        lcr = json.loads(message.value())
        position = (lcr["scn"], lcr.get("sub", 0), lcr["seq"], lcr.get("step", 0))
        lane = (partition, lcr["stream"])
        if message.offset() < self.committed[partition]:
            self.seen[lane] = position
        if position <= self.seen.get(lane, ()):
            return
        if "piece" in lcr:
            index, count = lcr["piece"]
            pieces = self.pieces[partition]
            pieces[index:] = [lcr["data"]]  # A record that was cut short starts again from 0.
            if len(pieces) < count:
                return
            lcr = json.loads("".join(self.pieces.pop(partition)))
        print(json.dumps({"partition": partition, **lcr}), flush=True)
        self.seen[lane] = position
        self.consumer.commit(message, asynchronous=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("brokers", "topic", "group"):
        parser.add_argument(name)
    options = parser.parse_args()
    # An exception from the handler could fall between printing and committing.
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    consumer = Consumer(
        {
            "bootstrap.servers": options.brokers,
            "group.id": options.group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
    )
    reader = Reader(consumer)
    consumer.subscribe([options.topic], on_assign=reader.on_assign)
    with contextlib.closing(consumer):
        while not stopping.is_set():
            message = consumer.poll(1)
            if message is not None and message.error():
                raise KafkaException(message.error())
            if message is not None:
                reader.take(message)


if __name__ == "__main__":
    main()
