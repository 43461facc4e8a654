"""Starts real PostgreSQL and Apache Kafka servers on free loopback ports, as root or not.

Each is a context manager that stops its process and removes its files. Start them from the main
thread: the kernel then ends them even if this process is killed.
"""

from __future__ import annotations

import base64
import ctypes
import fcntl
import hashlib
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "millrace"
START_SECONDS = 120
PR_SET_PDEATHSIG = 1

ServerT = TypeVar("ServerT", bound="Server")
_port_claims: list[socket.socket] = []


def free_port() -> int:
    """Picks below the ephemeral range, so that no client takes the port during a restart.

    A named socket, held until this process ends, keeps other test processes from picking it too.
    """
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        with socket.socket() as probe:
            try:
                claim.bind(f"\0millrace-port-{port}")
                probe.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
                continue
        _port_claims.append(claim)
        return port


def spawn(
    command: Sequence[str | Path],
    log: Path,
    orphan_signal: signal.Signals = signal.SIGKILL,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Starts a process that appends to `log`, and gets `orphan_signal` if this one dies."""
    prctl = ctypes.CDLL(None).prctl
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(orphan_signal)),
            **options,
        )


def run(command: Sequence[str | Path], **options: Any) -> str:
    """Returns a command's output, or raises an error that includes what it said."""
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{Path(command[0]).name} failed:\n{done.stdout[-2000:]}{done.stderr}")
    return str(done.stdout)


class Server:
    stop_signal = signal.SIGKILL

    def __init__(self, kind: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"millrace-{kind}-"))
        self.log = self.folder / "log"
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self: ServerT) -> ServerT:
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def create(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        """Returns once the server answers. Does nothing if it is running."""
        raise NotImplementedError

    def stop(self, how: signal.Signals | None = None) -> None:
        """Ends the process, by default as in a crash, and keeps its files."""
        if self.process:
            self.process.send_signal(how or self.stop_signal)
            self.process.wait(START_SECONDS)
            self.process = None

    def await_ready(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if not self.process or self.process.poll() is not None or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{type(self).__name__} did not start:\n{said}")
            time.sleep(0.05)


def postgres_bindir(choice: str | None = None) -> Path:
    """For a major version or a folder; by default $MILLRACE_POSTGRES, or the newest of Debian's."""
    installed = {
        path.parts[-3]: path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/postgres")
    }
    choice = (
        choice or os.environ.get("MILLRACE_POSTGRES") or max(installed, key=float, default=None)
    )
    if not choice:
        raise RuntimeError("PostgreSQL is not installed; scripts/test and scripts/demo install it")
    if not choice.isdigit():
        return Path(choice)
    return installed.get(choice) or conda_package(f"postgresql={choice}") / "bin"


def conda_package(package: str) -> Path:
    """Installs it from conda-forge, once, where the servers' own user can reach it too."""
    home = Path("/var/cache/millrace") if os.geteuid() == 0 else CACHE
    prefix = home / package.replace("=", "-")
    home.mkdir(parents=True, exist_ok=True)
    with (home / "conda.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "whole").exists():
            if not shutil.which("micromamba"):
                raise RuntimeError(f"fetching {package} from conda-forge needs micromamba")
            print(f"Fetching {package} from conda-forge into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package])
            (prefix / "whole").touch()
    return prefix


class Postgres(Server):
    stop_signal = signal.SIGQUIT

    def __init__(
        self, settings: Mapping[str, str] | None = None, version: str | None = None
    ) -> None:
        self.bindir = postgres_bindir(version)
        self.environment = dict(os.environ)
        super().__init__("postgres")
        self.data = self.folder / "data"
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": str(self.folder),
            **(settings or {}),
        }
        self.as_owner: dict[str, Any] = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            names = {entry.pw_name for entry in pwd.getpwall()}
            owner = pwd.getpwnam("postgres" if "postgres" in names else "nobody")
            os.chown(self.folder, owner.pw_uid, owner.pw_gid)
            self.as_owner |= {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}

    def create(self) -> None:
        options = ["--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8"]
        run([self.bindir / "initdb", *options, self.data], **self.as_owner)
        self.write_settings()

    def write_settings(self) -> None:
        with (self.data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in self.settings.items())

    def start(self) -> None:
        if not self.process:
            command = [self.bindir / "postgres", Path("-D"), self.data]
            self.process = spawn(
                command, self.log, self.stop_signal, env=self.environment, **self.as_owner
            )
        probe = [str(self.bindir / "pg_isready"), "-q", "-d", self.url()]
        self.await_ready(lambda: subprocess.run(probe, check=False).returncode == 0)

    def keep(self, path: Path) -> Path:
        """Copies a file to where the server, and nobody else, can read it."""
        copy = Path(shutil.copy(path, self.folder))
        copy.chmod(0o700)
        os.chown(copy, self.as_owner.get("user", -1), self.as_owner.get("group", -1))
        return copy

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def psql(self, sql: str, database: str = "postgres") -> str:
        """Runs a script, stopping at its first error, and returns the rows as bare text."""
        options = ["-X", "-q", "-A", "-t", "-v", "ON_ERROR_STOP=1"]
        command: list[str | Path] = [self.bindir / "psql", *options, self.url(database)]
        environment = {**os.environ, "PGCLIENTENCODING": "UTF8"}
        return run(command, input=sql, env=environment).removesuffix("\n")


class PgBouncer(Server):
    """In front of every database of one server."""

    def __init__(self, server: Postgres, settings: Mapping[str, str] | None = None) -> None:
        super().__init__("pgbouncer")
        self.server = server
        self.settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": str(self.port),
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": str(self.folder / "users"),
            **(settings or {}),
        }

    def create(self) -> None:
        self.folder.chmod(0o755)  # It runs as the server's owner, since it refuses root too.
        (self.folder / "users").write_text('"postgres" ""\n')
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self.settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def start(self) -> None:
        if not self.process:
            program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
            command = [Path(program), self.folder / "pgbouncer.ini"]
            self.process = spawn(command, self.log, **self.server.as_owner)
        probe = [str(self.server.bindir / "pg_isready"), "-q", "-d", self.url()]
        self.await_ready(lambda: subprocess.run(probe, check=False).returncode == 0)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"


POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>millrace</groupId><artifactId>jars</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
KAFKA_VERSION = "4.4.0"
JAVA_LOGGER = "org.slf4j:slf4j-simple:1.7.36"  # Without it, Kafka logs nothing.


def maven_jars(*artifacts: str) -> Path:
    """Fetches them and what they need from Maven Central, once, into the user's cache."""
    pom = POM.format("".join(DEPENDENCY.format(*name.split(":")) for name in artifacts))
    jars = CACHE / f"jars-{hashlib.sha256(pom.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "maven.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if jars.is_dir():
            return jars
        print(f"Fetching {artifacts[0]} from Maven Central into {jars}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            Path(work, "pom.xml").write_text(pom)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            run(["mvn", "-q", "-B", *goal, "-DoutputDirectory=jars"], cwd=work)
            Path(work, "jars").rename(jars)
    return jars


class Kafka(Server):
    """One KRaft node that is both broker and controller."""

    def __init__(self, settings: Mapping[str, str] | None = None, brief: bool = True) -> None:
        """For a `brief` run, the JVM's better compiler would cost more than it saves."""
        jars = maven_jars(f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", JAVA_LOGGER)
        self.java = ["java", "-Xmx1g", "-XX:+UseParallelGC", "-cp", f"{jars}/*"]
        self.java += ["-XX:TieredStopAtLevel=1"] if brief else []
        super().__init__("kafka")
        self.address = f"127.0.0.1:{self.port}"
        self.properties = self.folder / "server.properties"
        self.cluster = base64.urlsafe_b64encode(os.urandom(16)).decode().rstrip("=")
        self.format_options: list[str] = []
        controller = f"127.0.0.1:{free_port()}"
        self.settings = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": str(self.folder / "data"),
            "offsets.topic.replication.factor": "1",
            "offsets.topic.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "transaction.state.log.num.partitions": "1",
            "group.initial.rebalance.delay.ms": "0",
            # A restarted broker must first outwait its own last session.
            "broker.session.timeout.ms": "3000",
            "broker.heartbeat.interval.ms": "500",
            **(settings or {}),
        }

    def create(self) -> None:
        self.properties.write_text("".join(f"{k}={v}\n" for k, v in self.settings.items()))
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster}"]
        run([*self.java, *tool, *self.format_options, "-c", self.properties], cwd=self.folder)

    def launch(self) -> None:
        """Does not wait, as a node of a cluster needs the others."""
        if not self.process:
            self.log.write_text("")
            self.process = spawn([*self.java, "kafka.Kafka", self.properties], self.log)

    def start(self) -> None:
        self.launch()
        self.await_ready(lambda: b"Kafka Server started" in self.log.read_bytes())


def example_environment(program: Path, postgres: Postgres, kafka: Kafka) -> dict[str, str]:
    """What an example's run.sh needs, with nothing that could lead it to another server."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("PG")},
        "PATH": f"{program.resolve().parent}:{postgres.bindir}:{os.environ['PATH']}",
        "PGHOST": "127.0.0.1",
        "PGPORT": str(postgres.port),
        "PGUSER": "postgres",
        "KAFKA_BROKERS": kafka.address,
    }
