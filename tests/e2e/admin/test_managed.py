"""The guide's recipe for a managed service, where neither of Millrace's roles is a superuser."""

import os
import subprocess

import psycopg2
import pytest

from harness import blocks

pytestmark = pytest.mark.since_15

SHOP = """
    CREATE EXTENSION earthdistance CASCADE; CREATE EXTENSION citext;
    CREATE SCHEMA sales AUTHORIZATION {app}; ALTER DATABASE {name} SET work_mem = '9MB';
    SET ROLE {app};
    GRANT USAGE ON SCHEMA sales TO {reader}; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader};
    CREATE TABLE sales.item (id serial PRIMARY KEY, name citext, picture oid); CREATE TABLE sales.bag (n int);
    CREATE VIEW sales.spot AS SELECT id, ll_to_earth(id, id) FROM sales.item;
    CREATE UNLOGGED TABLE sales.cart (id serial PRIMARY KEY); INSERT INTO sales.cart DEFAULT VALUES;
    INSERT INTO sales.item (name, picture) VALUES ('first', lo_from_bytea(0, 'pixels'));
    CREATE MATERIALIZED VIEW sales.total AS SELECT count(*) FROM sales.item"""
RELEASE = """
    SET ROLE {app};
    CREATE UNIQUE INDEX ON sales.item (name); ALTER TABLE sales.item ADD price int DEFAULT 3 CHECK (price > 0);
    CREATE TABLE sales.note (body text); INSERT INTO sales.note VALUES ('a'); UPDATE sales.note SET body = 'b';
    ALTER TABLE sales.bag ADD PRIMARY KEY (n); INSERT INTO sales.item (name) VALUES ('second');
    REFRESH MATERIALIZED VIEW sales.total"""


def connect_without_rights(pipe):
    for side, job in (("source", "capture"), ("target", "apply")):
        server = getattr(pipe, side).server
        server.psql(f"CREATE ROLE millrace_{pipe.name}_{job} LOGIN")
        pipe.config[side] = server.url(pipe.name, f"millrace_{pipe.name}_{job}")


def follow_recipe(pipe):
    (recipe,) = (text for text in blocks("migration.md", "bash") if "--print-sql" in text)
    (pipe.folder / "millrace.yml").write_text(pipe.config_file().read_text())
    environment = {
        "PATH": f"{os.path.dirname(pipe.program)}:{pipe.source.server.bindir}:{os.environ['PATH']}",
        "SOURCE_ADMIN_URL": pipe.source.url,
        "TARGET_ADMIN_URL": pipe.target.url,
    }
    done = subprocess.run(
        ["bash", "-ec", recipe],
        cwd=pipe.folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_recipe_leads_from_an_empty_target_to_cutover(pipe):
    names = {"app": f"{pipe.name}_app", "reader": f"{pipe.name}_reader", "name": pipe.name}
    pipe.source.server.psql("CREATE ROLE {app} LOGIN; CREATE ROLE {reader} LOGIN".format(**names))
    pipe.source.script(SHOP.format(**names))
    pipe.config.pop("kafka")
    connect_without_rights(pipe)
    follow_recipe(pipe)
    running = pipe.start("run")
    pipe.wait()
    pipe.source.script(RELEASE.format(**names))
    pipe.command("resync", "sales.item")
    pipe.wait()
    pipe.command("check")
    pipe.cutover()
    pipe.assert_same()
    assert (
        pipe.target.value("SELECT lo_get(picture) FROM sales.item WHERE id = 1").tobytes()
        == b"pixels"
    )
    assert "WARNING" not in running.log

    running.stop()
    assert "who alone may run DROP SCHEMA" in " ".join(pipe.command("drop", "--yes").split())
    assert pipe.source.value("SELECT count(*) FROM pg_publication") == 0
    assert pipe.source.value("SELECT relreplident FROM pg_class WHERE relname = 'note'") == "d"


def test_captures_role_owns_nothing_that_an_administrators_ddl_runs(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t OWNER TO {app}")
    connect_without_rights(pipe)
    follow_recipe(pipe)
    pipe.start_both()
    capture = f"millrace_{pipe.name}_capture"
    for role, statement in (
        (capture, "ALTER FUNCTION millrace.on_ddl() SECURITY INVOKER"),
        (capture, "CREATE FUNCTION millrace.post(jsonb, text) RETURNS void LANGUAGE sql AS ''"),
        (
            capture,
            "CREATE TRIGGER t BEFORE UPDATE ON millrace.notice EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        ),
        (app, f"SELECT millrace.reset_capture('{pipe.name}')"),
    ):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            pipe.source.rows(f"SET ROLE {role}; {statement}")


@pytest.mark.slow
def test_an_upgrade_takes_the_script_again(pipe):
    connect_without_rights(pipe)
    follow_recipe(pipe)
    capture = pipe.start_both()[0]
    pipe.source.script("""SET millrace.internal = on;
        CREATE OR REPLACE FUNCTION millrace.capture_stamp() RETURNS jsonb LANGUAGE sql
        AS $$SELECT '{"tables": 2, "routines": "0000000000000001", "program": "0.1.9"}'::jsonb$$""")
    assert "needs an upgrade" in pipe.command("check", status=4)
    script = pipe.run("check", "--print-sql", "--only", "source").stdout
    with pytest.raises(psycopg2.Error, match="a capture is running"):
        pipe.source.rows(script)
    capture.stop()
    assert "check --print-sql" in pipe.start("capture").failure()
    pipe.source.script(script)
    pipe.start("capture")
    pipe.wait()
    assert "event triggers" not in pipe.command("check")


@pytest.mark.slow
def test_no_triggers_are_advised_in_a_schema_that_captures_role_owns(pipe):
    (role,) = pipe.roles("capture")
    pipe.source.script(
        f"ALTER ROLE {role} REPLICATION; GRANT CREATE ON DATABASE {pipe.name} TO {role}"
    )
    pipe.config["source"] = pipe.source.server.url(pipe.name, role)
    earlier = pipe.run("check", "--print-sql", "--only", "source").stdout
    pipe.start_both()[0].stop()
    script = pipe.run("check", "--print-sql", "--only", "source").stdout
    assert "millrace drop" in script and "CREATE EVENT TRIGGER" not in script
    with pytest.raises(psycopg2.Error, match="run code as you"):
        pipe.source.rows(earlier)


def test_check_advises_no_grant_of_a_superuser(pipe, item):
    pipe.start_both()
    connect_without_rights(pipe)
    superuser = pipe.source.value("SELECT current_user")
    found = pipe.command("check", "--json", status=4)["findings"]
    assert sum("owns schema millrace" in finding["message"] for finding in found) == 2
    advised = " ".join(finding.get("sql") or "" for finding in found)
    assert f"GRANT {superuser} " not in advised and "SUPERUSER" not in advised
    assert "millrace.delegate" not in advised
