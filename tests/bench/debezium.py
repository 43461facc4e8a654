"""Debezium's capture, in a Kafka Connect worker of its own."""

from __future__ import annotations

import contextlib
import json
import urllib.request
from typing import Any

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from gauge import seconds_until
from servers import JAVA_LOGGER, KAFKA_VERSION, Kafka, Postgres, Server, maven_jars, spawn

JSON = "org.apache.kafka.connect.json.JsonConverter"
PRODUCER = {"compression.type": "lz4", "linger.ms": 20, "batch.size": 524288}
CONNECTOR = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "snapshot.mode": "no_data",
    "tombstones.on.delete": False,
    "max.batch.size": 8192,
    "max.queue.size": 32768,
    "poll.interval.ms": 5,
    "key.converter": JSON,
    "key.converter.schemas.enable": False,
    "value.converter": JSON,
    "value.converter.schemas.enable": False,
}


class Topics:
    """Counts a cluster's records, without the help of whoever wrote them."""

    def __init__(self, kafka: Kafka) -> None:
        self.consumer = Consumer(
            {"bootstrap.servers": kafka.address, "group.id": "bench", "log_level": 0}
        )
        self.admin = AdminClient({"bootstrap.servers": kafka.address, "log_level": 0})

    def count(self, topic: str) -> int:
        return int(self.consumer.get_watermark_offsets(TopicPartition(topic, 0))[1])

    def create(self, names: list[str]) -> None:
        for future in self.admin.create_topics([NewTopic(name, 1, 1) for name in names]).values():
            future.result()


class Connect(Server):
    def __init__(self, kafka: Kafka) -> None:
        super().__init__("connect")
        self.kafka = kafka

    def create(self) -> None:
        (self.folder / "plugins").mkdir()
        (self.folder / "plugins/debezium").symlink_to(
            maven_jars("io.debezium:debezium-connector-postgres:3.6.1.Final")
        )
        settings = {
            "bootstrap.servers": self.kafka.address,
            "listeners": f"http://127.0.0.1:{self.port}",
            "rest.advertised.host.name": "127.0.0.1",
            "plugin.path": self.folder / "plugins",
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": self.folder / "offsets",
            "key.converter": JSON,
            "value.converter": JSON,
            **{f"producer.{name}": value for name, value in PRODUCER.items()},
        }
        (self.folder / "worker.properties").write_text(
            "".join(f"{k}={v}\n" for k, v in settings.items())
        )

    def start(self) -> None:
        jars = maven_jars(f"org.apache.kafka:connect-runtime:{KAFKA_VERSION}", JAVA_LOGGER)
        java = ["java", "-Xmx2g", "-XX:+UseParallelGC", "-cp", f"{jars}/*"]
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        self.process = spawn([*java, main, self.folder / "worker.properties"], self.log)
        self.await_ready(self.is_healthy)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}/{path}",
            json.dumps(body).encode() if body else None,
            {"Content-Type": "application/json"},
            method=method,
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.loads(answer.read() or "null")

    def is_healthy(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.call("GET", "health"))
        return False

    def add_paused(self, server: Postgres, database: str) -> None:
        """The connector, its slot and its topics are named after the database."""
        place = {
            "hostname": "127.0.0.1",
            "port": server.port,
            "user": "postgres",
            "password": "",
            "dbname": database,
        }
        settings = {
            **CONNECTOR,
            **{f"database.{name}": value for name, value in place.items()},
            "topic.prefix": database,
            "slot.name": database,
            "publication.autocreate.mode": "filtered",
            "schema.include.list": "public",
        }
        self.call("PUT", f"connectors/{database}/config", settings)
        active = f"SELECT active FROM pg_replication_slots WHERE slot_name = '{database}'"
        self.await_ready(
            lambda: server.psql(active) == "t"
            and database in self.log.read_text().rpartition("Processing messages")[0]
        )
        self.call("PUT", f"connectors/{database}/pause")
        seconds_until(
            lambda: self.call("GET", f"connectors/{database}/status")["tasks"][0]["state"]
            == "PAUSED"
        )

    def remove(self, server: Postgres, database: str) -> None:
        self.call("DELETE", f"connectors/{database}")
        active = f"SELECT active FROM pg_replication_slots WHERE slot_name = '{database}'"
        seconds_until(lambda: server.psql(active) == "f")
