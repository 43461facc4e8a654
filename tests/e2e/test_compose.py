"""The container files, without a container engine: their settings and commands run natively."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from harness import PATIENCE, PROGRAM, ROOT, Process
from servers import Kafka, Postgres, run

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BUILD_STAGE, FINAL_STAGE = (
    (ROOT / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1:]
)


def mounts(service):
    pairs = (volume.split(":") for volume in SERVICES[service]["volumes"])
    return {inside: str(ROOT / outside) for outside, inside, _ in pairs}


def translated(text, names):
    pattern = "|".join(rf"(?<![\w/]){re.escape(name)}|(?<=//){re.escape(name)}" for name in names)
    return re.sub(pattern, lambda match: names[match[0]], text).replace("$$", "$")


@contextlib.contextmanager
def postgres(service):
    arguments = SERVICES[service].get("command", [])
    database = SERVICES[service]["environment"]["POSTGRES_DB"]
    with Postgres(dict(word.split("=") for word in arguments if "=" in word)) as server:
        server.psql(f"CREATE DATABASE {database}")
        for _, script in sorted(mounts(service).items()):
            server.psql(f"\\i {shlex.quote(script)}", database)
        yield server


def broker():
    """With the service's settings in place of ours, named as the image names them."""
    kafka = Kafka()
    controller = kafka.settings["controller.quorum.voters"].removeprefix("1@")
    addresses = {"kafka:9092": kafka.address, "kafka:9093": controller}
    kafka.settings = {"log.dirs": kafka.settings["log.dirs"]} | {
        name.removeprefix("KAFKA_").lower().replace("_", "."): translated(value, addresses)
        for name, value in SERVICES["kafka"]["environment"].items()
    }
    return kafka


def test_the_services_replicate_the_shop(tmp_path):
    with postgres("source") as source, postgres("target") as target, broker() as kafka:
        addresses = {
            "source:5432": f"127.0.0.1:{source.port}",
            "target:5432": f"127.0.0.1:{target.port}",
            "kafka:9092": kafka.address,
        }

        def start(service, label=""):
            names = addresses | mounts(service)
            settings = dict(re.findall(r"^ENV (\w+)=(.*)", FINAL_STAGE, flags=re.MULTILINE))
            settings |= SERVICES[service]["environment"]
            env = {name: translated(value, names) for name, value in settings.items()}
            env["PATH"] = f"{source.bindir}:{os.environ['PATH']}"
            command = [translated(word, names) for word in SERVICES[service]["command"]]
            entry_point = [PROGRAM] if "build" in SERVICES[service] else []
            return Process([*entry_point, *command], tmp_path / f"{service}{label}.log", env=env)

        assert start("compare", "-too-early").await_exit() == 1
        running = [start("capture"), start("apply")]
        try:
            for service in ("load", "wait", "compare"):
                job = start(service)
                assert job.await_exit() == 0, job.log
            assert re.search(r"^public.orders\|\d{4}\|.*Both sides are equal", job.log, re.S | re.M)
        finally:
            for process in running:
                process.stop()


@pytest.mark.slow
def test_compose_accepts_the_file():
    done = run(["docker-compose", "config", "--services"], cwd=ROOT)
    assert sorted(done.split()) == sorted(SERVICES)


@pytest.mark.slow
def test_the_dockerfile_builds_from_what_it_copies_and_installs_what_that_links(tmp_path):
    for line in re.findall(r"^COPY (.*)", BUILD_STAGE, flags=re.MULTILINE):
        for name in line.split()[:-1]:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                ROOT / name, tmp_path / name
            )
    build = re.search(r"^RUN (cmake .*)", BUILD_STAGE, flags=re.MULTILINE)[1]
    subprocess.run(build, shell=True, cwd=tmp_path, check=True, timeout=5 * PATIENCE)

    program = tmp_path / re.search(r"--from=build /src/(\S+)", FINAL_STAGE)[1]
    libraries = re.findall(r"NEEDED +(\S+)", run(["objdump", "-p", program]))
    packages = {run(["dpkg", "-S", f"*/{name}"]).split(":")[0] for name in libraries}
    assert len(packages) > 1
    assert packages - {"libc6"} <= set(FINAL_STAGE.split())
