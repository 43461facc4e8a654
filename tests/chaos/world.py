"""The servers, the proxies before them, and a capture and an apply with a standby each.

Without a broker, there are two processes of `millrace run` instead.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import shutil
import subprocess
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from oracles import ViolationError
from proxy import Proxy
from servers import Kafka, Postgres, free_port, run, spawn

HERE = Path(__file__).resolve().parent
SETTINGS = {"wal_level": "logical", "fsync": "off", "max_connections": "200"}
TOPIC = "millrace.chaos"


class Node:
    """One process of Millrace's, which may end only by being killed."""

    def __init__(self, command: list[str | Path], log: Path) -> None:
        self.command = command
        self.log = log
        self.process: subprocess.Popen[bytes] | None = None
        self.start()

    def start(self) -> None:
        self.process = spawn(self.command, self.log)

    def check(self) -> None:
        if self.process and self.process.poll() is not None:
            said = "".join(self.log.read_text().splitlines(keepends=True)[-6:])
            raise ViolationError(
                f"ended by itself: {self.log.stem}, with {self.process.returncode}\n{said}"
            )

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def is_active(self) -> bool:
        said = self.log.read_text(errors="replace")
        return max(
            said.rfind("applying topic"), said.rfind("streaming changes"), said.rfind("copying")
        ) > said.rfind("standing by")


def start_brokers(stack: contextlib.ExitStack, count: int) -> list[tuple[Kafka, Proxy]]:
    """Clients reach each through a proxy, and the brokers reach each other directly."""
    brokers = [Kafka() for _ in range(count)]
    controllers = [f"127.0.0.1:{free_port()}" for _ in brokers]
    proxies = [Proxy(broker.port) for broker in brokers]
    for number, broker in enumerate(brokers):
        inner = f"INNER://127.0.0.1:{free_port()}"
        stack.callback(broker.__exit__)
        broker.cluster = brokers[0].cluster
        broker.settings |= {
            "node.id": str(number),
            "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in enumerate(controllers)),
            "listeners": f"PLAINTEXT://{broker.address},{inner},CONTROLLER://{controllers[number]}",
            "advertised.listeners": f"PLAINTEXT://127.0.0.1:{proxies[number].port},{inner}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "INNER",
        }
        broker.create()
        broker.launch()
    for broker in brokers:
        broker.start()
    return list(zip(brokers, proxies, strict=True))


class World:
    def __init__(
        self, stack: contextlib.ExitStack, folder: Path, program: Path, options: argparse.Namespace
    ) -> None:
        self.folder = folder
        self.program = program
        self.source = stack.enter_context(Postgres(SETTINGS))
        self.target = Postgres(SETTINGS)
        self.full_disk = self.target.folder / "full"
        run(
            [
                "cc",
                "-shared",
                "-fPIC",
                "-D_GNU_SOURCE",
                "-o",
                folder / "full_disk.so",
                HERE / "full_disk.c",
            ]
        )
        self.target.environment |= {
            "LD_PRELOAD": str(self.target.keep(folder / "full_disk.so")),
            "FULL_DISK": str(self.full_disk),
        }
        stack.enter_context(self.target)
        self.databases = {"source": self.source, "target": self.target}
        for name, server in self.databases.items():
            stack.callback(shutil.copy, server.log, folder / f"{name}.log")
            server.psql((HERE / "schema.sql").read_text())
        self.source.psql((HERE / "load.sql").read_text())
        self.brokers = start_brokers(stack, options.brokers)
        self.proxies = {name: Proxy(server.port) for name, server in self.databases.items()}
        self.bootstrap = ",".join(f"127.0.0.1:{proxy.port}" for _, proxy in self.brokers)
        config = {
            name: f"postgresql://postgres@127.0.0.1:{proxy.port}/postgres"
            for name, proxy in self.proxies.items()
        }
        self.settings: dict[str, object] = {
            "name": "chaos",
            **config,
            "apply": {"commit_serialization": options.mode},
        }
        self.config = folder / "millrace.yml"
        self.alternates_formats = options.format == "both"
        self.format = 2 if options.format == "2" else 1
        self.write_config()
        jobs = ("capture", "apply") if self.brokers else ("run",)
        self.nodes = {
            job: [Node(self.command(job), folder / f"{job}-{n}.log") for n in (1, 2)]
            for job in jobs
        }
        for node in self.all_nodes():
            stack.callback(node.kill)

    def write_config(self) -> None:
        kafka = {"kafka": {"brokers": self.bootstrap, "format": self.format}}
        # A process that is starting must never read half of the file.
        draft = self.config.with_suffix(".new")
        draft.write_text(json.dumps(self.settings | (kafka if self.brokers else {})))
        draft.replace(self.config)

    def prepare_restart(self) -> None:
        if self.alternates_formats:
            self.format = 3 - self.format
            self.write_config()

    def command(self, *words: str) -> list[str | Path]:
        return [self.program, *words, "-c", self.config]

    def all_nodes(self) -> list[Node]:
        return [node for pair in self.nodes.values() for node in pair]

    def leader(self) -> tuple[Kafka, Proxy]:
        """The topic's, or the first broker if there is none just now."""
        admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        with contextlib.suppress(KafkaException, KeyError):
            leader: int = admin.list_topics(timeout=2).topics[TOPIC].partitions[0].leader
            return self.brokers[max(0, leader)]
        return self.brokers[0]
