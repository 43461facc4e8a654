import contextlib
import fcntl
import os
import shutil

import pytest

from harness import RELEASE, ROOT, VIA, Pipeline
from servers import CACHE, Kafka, Postgres, run

SETTINGS = {
    "wal_level": "logical",
    # A test's crash is of a process, never of the machine.
    "fsync": "off",
    "max_prepared_transactions": "4",
    "max_connections": "200",
}


def variants_named(quick, variants):
    """The variants that one `quick` mark names, by their ids or by the values of parameters."""
    groups = {name: [v for v in variants if v.callspec.id == name] for name in quick.args}
    if quick.kwargs:
        groups[str(quick.kwargs)] = [
            v for v in variants if quick.kwargs.items() <= v.callspec.params.items()
        ]
    for name, group in groups.items():
        if not group:
            raise pytest.Collector.CollectError(f"quick names no variant of the test: {name}")
    return [variant for group in groups.values() for variant in group]


@pytest.hookimpl(hookwrapper=True)
def pytest_pycollect_makeitem():
    """Marks as slow each variant of a test that the test's `quick` marks do not name.

    This hook sees all variants of one test, even when the command line selects only one of them.
    """
    made = (yield).get_result()
    variants = made if isinstance(made, list) else []
    marks = list(variants[0].iter_markers("quick")) if variants else []
    quick = [variant for mark in marks for variant in variants_named(mark, variants)]
    for variant in variants:
        if marks and variant not in quick:
            variant.add_marker(pytest.mark.slow)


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
        if not request.node.get_closest_marker("own_transport"):
            pipeline.via(VIA)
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
    """The same, with a CHECK on the target that refuses 'bad'. Returns a function that drops it."""
    pipe.target.script("ALTER TABLE item ADD CONSTRAINT picky CHECK (v <> 'bad')")
    return lambda: pipe.target.script("ALTER TABLE item DROP CONSTRAINT picky")
