import collections
import contextlib
import fcntl
import os
import shutil

import pytest

from harness import RELEASE, ROOT, Pipeline
from servers import CACHE, Kafka, Postgres, run

SETTINGS = {
    "wal_level": "logical",
    # A test's crash is of a process, never of the machine.
    "fsync": "off",
    "max_prepared_transactions": "4",
    "max_connections": "200",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """To keep CI short, three in four variants of a test with a pipeline count as slow."""
    seen = collections.Counter()
    for item in items:
        if "new_pipeline" in item.fixturenames and not item.get_closest_marker("slow"):
            if seen[item.function] % 4:
                item.add_marker(pytest.mark.slow)
            seen[item.function] += 1


@pytest.fixture(scope="session")
def source_server():
    with Postgres(SETTINGS) as server, pytest.MonkeyPatch.context() as patch:
        # copy-schema needs a pg_dump that is no older than the source.
        patch.setenv("PATH", str(server.bindir), prepend=os.pathsep)
        yield server


@pytest.fixture(scope="session")
def target_server():
    with Postgres(SETTINGS, os.environ.get("MILLRACE_TARGET_POSTGRES")) as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    quick_retention = {"log.initial.task.delay.ms": "0", "log.retention.check.interval.ms": "500"}
    with Kafka(quick_retention) as server:
        yield server


@pytest.fixture(scope="session")
def release():
    """0.1.0, built once from this repository's history."""
    folder = CACHE / f"release-{RELEASE}"
    program = folder / "millrace"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            tree = folder / "tree"
            shutil.rmtree(tree, ignore_errors=True)
            run(["git", "archive", "--prefix=tree/", "-o", folder / "tree.tar", RELEASE], cwd=ROOT)
            run(["tar", "-xf", "tree.tar"], cwd=folder)
            run(["cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug"], cwd=tree)
            run(["cmake", "--build", "build", "--target", "millrace"], cwd=tree)
            (tree / "build/millrace").rename(program)
            shutil.rmtree(tree)
    return program


@pytest.fixture
def own():
    """Starts a server for this test alone. It outlasts the test's pipelines."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def new_pipeline(source_server, target_server, kafka, own, tmp_path, request):
    def make(source=source_server, target=target_server, broker=kafka, **options):
        pipeline = Pipeline(source, target, broker, tmp_path, **options)
        request.addfinalizer(pipeline.close)
        return pipeline

    return make


@pytest.fixture
def pipe(new_pipeline, source_server, own, request):
    is_needed = request.node.get_closest_marker("since_15")
    if is_needed and int(source_server.psql("SHOW server_version_num")) < 150000:
        return new_pipeline(own(Postgres(SETTINGS, "15")), own(Postgres(SETTINGS, "15")))
    return new_pipeline()


@pytest.fixture(params=["full", "dependent"])
def either_mode(pipe, request):
    pipe.config["apply"]["commit_serialization"] = request.param
    return request.param


@pytest.fixture
def item(pipe):
    """The one table that most tests need, with three rows on the source."""
    pipe.schema("CREATE TABLE item (id int PRIMARY KEY, v text)")
    pipe.source.script("INSERT INTO item SELECT g, 'seed' FROM generate_series(1, 3) g")


@pytest.fixture
def picky(pipe, item):
    """The same, with a target that refuses the value 'bad'."""
    pipe.target.script("ALTER TABLE item ADD CONSTRAINT picky CHECK (v <> 'bad')")
    return lambda: pipe.target.script("ALTER TABLE item DROP CONSTRAINT picky")
