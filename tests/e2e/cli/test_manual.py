"""The commands in the README and the migration guide work, and the manual's links lead somewhere."""

import os
import re
import subprocess

import pytest

from harness import PROGRAM, ROOT, TIMEOUT, blocks, eventually


def walk(pipe, script):
    """Runs it in one shell, with nothing left running afterwards."""
    environment = os.environ | {
        "PATH": f"{PROGRAM.parent}:{pipe.target.server.bindir}:{os.environ['PATH']}",
        "SOURCE_URL": pipe.source.url,
        "TARGET_URL": pipe.target.url,
        "KAFKA_BROKERS": pipe.kafka.address,
    }
    script = script.replace("name: shop", f"name: {pipe.name}")
    command = ["bash", "-ec", f"trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n{script}"]
    shell = pipe.launch(command, "shell", cwd=pipe.folder, env=environment)
    shell.may_end = True
    assert shell.popen.wait(3 * TIMEOUT) == 0, shell.log
    return shell.log


def under_load(pipe):
    subprocess.run(pipe.source.pgbench("-iq", "--foreign-keys"), check=True, capture_output=True)
    pipe.source.script("ALTER TABLE pgbench_history ADD id serial")
    load = pipe.launch(pipe.source.pgbench("-n", "-c2", "-R100", "-T3600"), "pgbench")
    load.may_end = True
    eventually(lambda: pipe.source.rows("TABLE pgbench_history"))
    return f"kill {load.popen.pid}; while psql -XAt $SOURCE_URL -c {PGBENCH!r} | grep -q 1; do :; done\n"


PGBENCH = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgbench'"


def test_the_readmes_commands_work(pipe):
    pipe.source.script("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (7)")
    tools, own = blocks("../README.md", "sh")
    assert re.findall(r"^\S+", tools, re.MULTILINE) == ["scripts/demo", "scripts/test"]
    assert "Nothing stands in the way" in walk(pipe, own)
    assert pipe.target.rows("TABLE item") == [(7,)]


def test_the_migration_guide_under_load(pipe):
    stop_load = under_load(pipe)
    script = "".join(blocks("migration.md", "sh"))
    said = walk(pipe, script.replace("millrace cutover", stop_load + "millrace cutover"))
    assert "No difference" in said
    assert "It is safe" in said
    assert pipe.target.fingerprint() == pipe.source.fingerprint()
    pipe.target.script("INSERT INTO pgbench_history DEFAULT VALUES")
    assert pipe.target.value("SELECT count(*) = count(DISTINCT id) FROM pgbench_history")
    for side in (pipe.source, pipe.target):
        assert side.value("SELECT to_regnamespace('millrace')") is None


@pytest.mark.slow
def test_the_migration_guides_restore_works_under_load(pipe):
    stop_load = under_load(pipe)
    configure, _, create, run, *_ = blocks("migration.md", "sh")
    _, restore = blocks("migration.md", "bash")
    no_copy = "echo 'capture: {copy: false}' >> millrace.yml\n"
    walk(pipe, configure + no_copy + create + restore + run + stop_load + "millrace wait")
    assert pipe.target.fingerprint() == pipe.source.fingerprint()


@pytest.mark.slow
def test_built_in_replication_behaves_as_the_readme_says(pipe, item):
    pipe.schema("CREATE SEQUENCE ticket")
    pipe.target.script("ALTER TABLE item ADD CHECK (v <> 'bad')")
    pipe.source.script("SELECT setval('ticket', 9); CREATE PUBLICATION p FOR ALL TABLES")
    pipe.target.script(
        f"CREATE SUBSCRIPTION {pipe.name} CONNECTION '{pipe.source.url}' PUBLICATION p"
    )
    try:
        eventually(lambda: pipe.target.value("SELECT srsubstate = 'r' FROM pg_subscription_rel"))
        pipe.source.script("""
            CREATE TABLE later (); INSERT INTO item VALUES (4, 'ok');
            INSERT INTO item VALUES (5, 'ok'), (6, 'bad'); INSERT INTO item VALUES (7, 'ok')""")
        eventually(lambda: pipe.target.server.log.read_bytes().count(b"contains (6, bad)") >= 2)
        assert pipe.target.rows(
            "SELECT max(id), to_regclass('later'), nextval('ticket') FROM item"
        ) == [(4, None, 1)]
    finally:
        pipe.target.script(f"DROP SUBSCRIPTION {pipe.name}")


def test_each_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
@pytest.mark.quick("docs/architecture.md", "CONTRIBUTING.md")
def test_the_source_files_that_a_page_names_exist(page):
    folders = ["admin", "apply", "capture", "cli", "common", "rules", "snapshot", "tests"]
    paths = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.*")]
    named = set(re.findall(r"`([\w/]{2,}\.(?:c|h|sql|py))`", (ROOT / page).read_text()))
    named.discard("lib/servers.py")  # Under scripts/.
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
