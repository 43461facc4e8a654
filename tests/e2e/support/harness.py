"""One pipeline on the shared servers: its two databases, its topic and its processes."""

import contextlib
import difflib
import itertools
import json
import os
import re
import resource
import runpy
import signal
import subprocess
import time
from pathlib import Path

import psycopg2
import pytest
import yaml
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from servers import run, spawn

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("MILLRACE_PROGRAM", ROOT / "build/test/millrace"))
RELEASE = "6579d11"  # 0.1.0
FINGERPRINT = (ROOT / "scripts/lib/fingerprint.sql").read_text()
TIMEOUT = int(os.environ.get("MILLRACE_TEST_TIMEOUT", "120"))
SANITIZER_SIGNS = ("Sanitizer", "runtime error:")
# What a pipeline runs through unless its test chooses: "format-1", "format-2" or "no-broker".
VIA = os.environ.get("MILLRACE_TEST_VIA", "format-1")

unpack = runpy.run_path(ROOT / "examples/consumers/transactions.py")["unpack"]
numbers = itertools.count(1)


def eventually(condition, what=None, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return result


def reaches(pipe, capture, table):
    """Adds a row to `table`, which has one text column. Waits until capture has published that row
    or has ended, and returns whether it has published it."""
    marker = f"marker {time.monotonic_ns()}"
    pipe.source.script(f"INSERT INTO {table} VALUES ('{marker}')")

    def is_published():
        return marker.encode() in b"".join(pipe.topic.raw())

    eventually(lambda: capture.popen.poll() is not None or is_published())
    return is_published()


def millrace(*words, program=PROGRAM, **options):
    """Runs a command to its end."""
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 2 * TIMEOUT, **options}
    done = subprocess.run([program, *words], check=False, **options)
    assert not any(sign in done.stderr for sign in SANITIZER_SIGNS), done.stderr
    return done


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def each_alone(statement, count):
    """SQL that runs `statement` for i from 1 to `count`, each time in its own transaction."""
    return f"DO $$ BEGIN FOR i IN 1..{count} LOOP {statement}; COMMIT; END LOOP; END $$;"


def on_each_insert(table, body):
    return f"""
        CREATE FUNCTION react() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER react BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION react();
        ALTER TABLE {table} ENABLE ALWAYS TRIGGER react;"""


def ids(database, table="item"):
    return [row[0] for row in database.rows(f"SELECT id FROM {table} ORDER BY id")]


def await_blocked_server(pipe):
    sql = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    eventually(lambda: pipe.target.rows(sql), "an apply server to be blocked")


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


class Database:
    def __init__(self, server, name, options=""):
        self.server = server
        self.name = name
        self.url = server.url(name)
        server.psql(f"CREATE DATABASE {name} {options}")

    def script(self, sql):
        return self.server.psql(sql, self.name)

    def connect(self, autocommit=True):
        connection = psycopg2.connect(self.url, client_encoding="UTF8")
        connection.autocommit = autocommit
        return contextlib.closing(connection)

    @contextlib.contextmanager
    def open_transaction(self, sql):
        """Keeps what `sql` locks or writes uncommitted, and commits it at the end."""
        with self.connect(autocommit=False) as connection:
            connection.cursor().execute(sql)
            yield connection
            connection.commit()

    def rows(self, sql, *args):
        with self.connect() as connection:
            cursor = connection.cursor()
            cursor.execute(sql, args or None)
            return cursor.fetchall()

    def value(self, sql, *args):
        return self.rows(sql, *args)[0][0]

    def is_before(self, major):
        return int(self.value("SHOW server_version_num")) < major * 10000

    def fingerprint(self):
        return self.script(FINGERPRINT).splitlines()

    def definitions(self, bindir):
        """The schema as pg_dump prints it, without Millrace's additions and CLUSTER ON."""
        options = ["--schema-only", "--no-publications", "--exclude-schema=millrace"]
        ignored = [
            r"--.*",
            r"\\(un)?restrict .*",
            r"ALTER TABLE .* SET \(pg_attver=.*",
            r".* (REPLICA IDENTITY FULL|CLUSTER ON .*);",
            r'\w+ EVENT TRIGGER "!millrace_[^;]*;',
            r'.*GRANT .* TO "?millrace.*;',
            r"",
        ]
        dump = run([bindir / "pg_dump", *options, self.url])
        return re.sub(f"^({'|'.join(ignored)})\n", "", dump, flags=re.MULTILINE)

    def pgbench(self, *options):
        return [self.server.bindir / "pgbench", *options, self.url]

    def drop(self):
        self.server.start()
        slots = f"FROM pg_replication_slots WHERE database = '{self.name}'"
        busy = f"SELECT pg_terminate_backend(active_pid) {slots} AND active"
        eventually(lambda: not self.server.psql(busy), "the slots to be released")
        self.server.psql(f"DROP DATABASE {self.name} WITH (FORCE)")
        # A membership outlasts the database, and would make its role a reader in later tests.
        self.server.psql(r"""
            SELECT format('REVOKE pg_read_all_data FROM %s', member::regrole) FROM pg_auth_members
            WHERE roleid = 'pg_read_all_data'::regrole \gexec""")


class Topic:
    def __init__(self, kafka, name):
        self.name = name
        self.data = kafka.folder / "data"
        self.client = {"bootstrap.servers": kafka.address, "log_level": 0}

    def exists(self):
        return self.name in AdminClient(self.client).list_topics(timeout=TIMEOUT).topics

    def create(self, partitions=1, **settings):
        admin = AdminClient(self.client)
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        admin.create_topics([NewTopic(self.name, partitions, 1, config=config)])[self.name].result()
        eventually(self.exists, "the topic")

    def delete(self):
        admin = AdminClient(self.client)
        admin.delete_topics([self.name])[self.name].result()
        eventually(lambda: not self.exists(), "the topic to go")

    def alter(self, **settings):
        admin = AdminClient(self.client)
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        topic = ConfigResource("topic", self.name, set_config=config)
        admin.alter_configs([topic])[topic].result()

    def damage(self, text):
        """Changes a byte of that text on the broker's disk."""
        [segment] = (self.data / f"{self.name}-0").glob("*.log")
        with segment.open("r+b") as file:
            file.seek(segment.read_bytes().index(text))
            file.write(b"7")

    def expire_all(self):
        self.alter(retention_ms=1)
        eventually(lambda: not self.raw(), "the records to expire")
        self.alter(retention_ms=-1)

    def messages(self, partition=0):
        """Every record, read without the product's help."""
        options = {**self.client, "group.id": "test", "enable.partition.eof": True}
        messages = []
        with contextlib.closing(Consumer({**options, "enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(self.name, partition, OFFSET_BEGINNING)])
            while not (message := consumer.poll(TIMEOUT)).error():
                messages.append(message)
        return messages

    def raw(self):
        return [message.value() for message in self.messages()]

    def records(self, *ops):
        """In format 1, whichever the topic has."""
        messages = map(json.loads, self.raw())
        records = [r for m in messages for r in (unpack(m) if "v" in m else [m])]
        return [r for r in records if not ops or r["op"] in ops]

    def takes(self, value):
        before = len(self.raw())
        self.produce(value)
        return len(self.raw()) > before

    def produce(self, *records):
        producer = Producer({**self.client, "enable.idempotence": True})
        for record in records:
            value = record if isinstance(record, bytes) else json.dumps(record).encode()
            producer.produce(self.name, value, partition=0)
        assert producer.flush(TIMEOUT) == 0


class Process:
    def __init__(self, command, log, **options):
        self.path = log
        self.popen = spawn(command, log, **options)
        self.may_end = False

    @property
    def log(self):
        return self.path.read_text(errors="replace")

    def assert_running(self):
        assert self.may_end or self.popen.poll() is None, f"it ended:\n{self.log}"

    def await_log(self, text, times=1):
        def seen():
            ended = self.popen.poll() is not None
            found = self.log.count(text) >= times
            assert found or not ended, f"it ended without saying {text!r}:\n{self.log}"
            return found

        eventually(seen, f"{text!r} in {self.path}")
        return self

    def await_exit(self):
        self.may_end = True
        return self.popen.wait(TIMEOUT)

    def failure(self):
        """Waits for exit status 1, and returns the log from its error on."""
        assert self.await_exit() == 1, self.log
        return self.log[self.log.index("ERROR: ") :]

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        assert self.await_exit() == 0, self.log

    def cap_memory(self, megabytes):
        resource.prlimit(self.popen.pid, resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        return self

    def reload(self, answer="reloaded the rules"):
        times = self.log.count(answer) + 1
        self.popen.send_signal(signal.SIGHUP)
        self.await_log(answer, times)

    def kill(self):
        self.assert_running()
        self.popen.kill()
        self.await_exit()


class StageOfRun:
    """Capture or apply, in a pipeline that `via` has left without a broker."""

    def __init__(self, process):
        self.process = process

    def __getattr__(self, name):
        if name in ("stop", "kill", "popen", "reload", "failure", "await_exit"):
            self.process.may_end = True
            pytest.skip("it needs capture and apply as two processes")
        return getattr(self.process, name)


class AbsentTopic:
    def __getattr__(self, name):
        pytest.skip("it needs a topic")


class Pipeline:
    def __init__(
        self, source_server, target_server, kafka, folder, source_options="", target_options=""
    ):
        self.name = f"p{next(numbers)}"
        self.folder = folder
        self.kafka = kafka
        self.source = Database(source_server, self.name, source_options)
        self.target = Database(target_server, self.name, target_options)
        self.topic = Topic(kafka, f"millrace.{self.name}")
        self.slot = f"millrace_{self.name}"
        self.processes = []
        self.program = PROGRAM
        self.config = {
            "name": self.name,
            "source": self.source.url,
            "target": self.target.url,
            "kafka": {"brokers": kafka.address},
            "capture": {},
            "apply": {},
        }
        self.has_broker = True
        self.has_backlog = False

    def via(self, way):
        """Without a broker, start_both() starts `run`, and a test that needs more is skipped."""
        if way == "format-2":
            self.config["kafka"]["format"] = 2
        elif way == "no-broker":
            self.has_broker = False
            self.topic = AbsentTopic()
        else:
            assert way == "format-1", way

    def schema(self, sql):
        self.source.script(sql)
        self.target.script(sql)

    def roles(self, *names):
        """Creates roles on both servers, and returns their names, which begin with the pipeline's."""
        roles = [f"{self.name}_{name}" for name in names]
        for server in {self.source.server, self.target.server}:
            server.psql("".join(f"CREATE ROLE {role} LOGIN;" for role in roles))
        return roles

    def migrate(self):
        """Copies the schema and starts a run without a broker, which it returns once caught up."""
        self.config.pop("kafka", None)
        self.command("copy-schema")
        running = self.start("run")
        self.wait()
        return running

    def cutover(self, *words, **options):
        return self.command("cutover", "--quiet-for", 0, *words, **options)

    def skip_without_a_broker(self, reason):
        if not self.has_broker:
            for process in self.processes:
                process.may_end = True  # Such as a `wait` or a load that the test leaves behind.
            pytest.skip(reason)

    def config_file(self):
        if "target" not in self.config:
            self.skip_without_a_broker("it has no target")
        path = self.folder / f"millrace-{next(numbers)}.yml"
        config = {k: v for k, v in self.config.items() if self.has_broker or k != "kafka"}
        path.write_text(yaml.safe_dump(config))
        return path

    def run(self, *words, **options):
        if words[0] in ("enqueue", "tail"):
            self.skip_without_a_broker("it needs a topic")
        return millrace(*words, "-c", self.config_file(), program=self.program, **options)

    def command(self, *words, status=0, **options):
        """Runs a command that must exit with `status`. Returns its output, parsed if JSON."""
        done = self.run(*map(str, words), stdin=subprocess.DEVNULL, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr

    def launch(self, command, label, **options):
        self.processes.append(
            Process(command, self.folder / f"{label}-{next(numbers)}.log", **options)
        )
        return self.processes[-1]

    def start(self, command, *words, **options):
        if command == "apply" and self.has_backlog:
            self.has_backlog = False
            return StageOfRun(self.start("run", *words, **options))
        if command in ("capture", "apply"):
            self.skip_without_a_broker("it needs capture and apply as two processes")
        return self.launch(
            [self.program, command, *words, "-c", self.config_file()], command, **options
        )

    def start_both(self):
        """Returns capture and apply once the initial load is on the target."""
        if not self.has_broker:
            stage = StageOfRun(self.start("run").await_log("INFO: "))
            self.processes.append(stage.process)  # Where a test expects apply.
            self.wait()
            return stage, stage
        capture = self.start("capture").await_log("INFO: ")
        apply = self.start("apply")
        self.wait()
        return capture, apply

    def wait(self, status=0):
        """`millrace wait`, cut short if a process ends that should not."""
        waiter = self.start("wait", "--timeout", str(TIMEOUT))
        waiter.may_end = True
        while waiter.popen.poll() is None:
            for process in self.processes:
                process.assert_running()
            time.sleep(0.01)
        if waiter.popen.returncode == 4 != status:
            raise AssertionError(waiter.log + self.run("errors", "summary").stdout)
        assert waiter.popen.returncode == status, waiter.log

    def backlog(self, sql):
        """Queues `sql`'s changes while apply is down."""
        apply = self.start_both()[1]
        (apply if self.has_broker else apply.process).stop()
        self.source.script(sql)
        self.has_backlog = not self.has_broker
        if self.has_broker:
            self.await_published()

    def rules(self, text=None, stage="apply", **sections):
        path = self.folder / f"{stage}-{self.name}.yml"
        path.write_text(text or yaml.safe_dump(sections, sort_keys=False))
        self.config[stage]["rules"] = path.name
        if "enqueue" in path.read_text():
            self.skip_without_a_broker("it routes")

    def capture_rules(self, text):
        self.rules(text, "capture")

    def errors(self, *words, **options):
        return self.command("errors", *words, **options)

    def parked(self, *fields):
        """Waits for apply, and returns the error queue: whole entries, or these fields of each."""
        self.wait(status=4)
        entries = self.errors("list", "--json")
        return [tuple(entry[field] for field in fields) for entry in entries] if fields else entries

    def retry_all(self):
        self.errors("retry", "--all")
        self.assert_equal()

    def await_published(self, seconds=TIMEOUT):
        """Returns once Kafka has acknowledged all that the source has committed."""
        self.skip_without_a_broker("it waits for Kafka")
        lsn = self.source.value("SELECT pg_logical_emit_message(true, 'millrace.wait', '')")
        sql = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = %s"
        if self.config["capture"].get("method") == "snapshot_log":
            self.source.script(f"NOTIFY millrace_wait, '{self.name}'")
            sql = "SELECT published_scn >= %s::pg_lsn - '0/0' FROM millrace.capture WHERE slot = %s"
        eventually(lambda: self.source.value(sql, lsn, self.slot), "capture to catch up", seconds)

    def assert_equal(self):
        self.wait()
        expected = self.source.fingerprint()
        assert expected, "there is no table to compare"
        assert self.target.fingerprint() == expected

    def assert_same(self):
        """Asserts that both sides have the same definitions as well as the same rows."""
        self.assert_equal()
        self.assert_same_dumps()
        self.command("verify", "--schema")

    def assert_same_dumps(self):
        bindir = self.target.server.bindir
        dumps = [side.definitions(bindir) for side in (self.source, self.target)]
        if self.source.is_before(18):
            # NOT NULL constraints have names only since 18, so the target generates its own.
            dumps[1] = re.sub(r" CONSTRAINT \S+(?= NOT NULL)", "", dumps[1])
        sides = [dump.splitlines() for dump in dumps]
        assert sides[0] == sides[1], "\n".join(difflib.unified_diff(*sides))

    def close(self):
        # `run` is listed for both stages, and a second SIGTERM would cut its stop short.
        running = [p for p in dict.fromkeys(self.processes) if p.popen.poll() is None]
        for process in running:
            process.popen.send_signal(signal.SIGCONT)
            process.popen.terminate()
        try:
            for process in running:
                status = process.popen.wait(TIMEOUT)
                assert status == 0 or process.may_end, process.log
            for process in self.processes:
                assert process in running or process.may_end, f"it ended:\n{process.log}"
                assert not any(sign in process.log for sign in SANITIZER_SIGNS), process.log
        finally:
            for process in self.processes:
                process.popen.kill()
                print(f"--- {process.path.name}\n{process.log[-3000:]}")
            self.kafka.start()
            self.source.drop()
            self.target.drop()
