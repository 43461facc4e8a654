"""`copy-schema`: what it carries, what a second run changes, and when it returns 4."""

import pytest

from harness import each_alone
from servers import Postgres

SHOP = """
    CREATE TABLE t (id int PRIMARY KEY, v int, old text); CREATE INDEX outdated ON t (old); INSERT INTO t VALUES (1, 1);
    CREATE TABLE gone (n int); CREATE VIEW w AS SELECT id FROM t;
    CREATE FUNCTION rate() RETURNS int LANGUAGE sql AS 'SELECT 19'"""
RELEASE = """
    CREATE OR REPLACE FUNCTION rate() RETURNS int LANGUAGE sql AS 'SELECT 21';
    DROP INDEX outdated; DROP TABLE gone; ALTER TABLE t RENAME old TO new;
    ALTER TABLE t ADD UNIQUE (v), ALTER v TYPE bigint, ADD state text NOT NULL DEFAULT 'new';
    CREATE VIEW states AS SELECT state FROM t; GRANT SELECT ON t TO PUBLIC;
    CREATE TABLE fresh (id serial PRIMARY KEY, t int REFERENCES t) WITH (fillfactor = 70)"""


def words(text):
    return " ".join(text.split())


@pytest.mark.sanitized
def test_a_second_run_brings_the_target_up_to_date(pipe):
    pipe.source.script(SHOP)
    pipe.command("copy-schema")
    pipe.source.script(RELEASE)
    assert "ADD COLUMN state" in pipe.command("copy-schema", "--print")
    assert pipe.command("copy-schema", "--json")["updated"] > 5
    pipe.assert_same_dumps()
    assert pipe.command("copy-schema", "--json")["updated"] == 0


def test_a_second_run_drops_no_data(pipe):
    pipe.source.script(SHOP)
    pipe.command("copy-schema")
    pipe.target.script("INSERT INTO t VALUES (1, 1, 'kept'); INSERT INTO gone VALUES (1)")
    pipe.source.script(RELEASE)
    left = pipe.command("copy-schema", "--json", status=4)["differences"]
    assert {entry["object"] for entry in left} == {
        "table public.gone",
        "column public.t.old",
        "column public.t.v",
    }
    assert pipe.target.rows("SELECT old, n FROM t, gone") == [("kept", 1)]


def test_what_the_target_had_before_stays_as_it_is(pipe):
    pipe.source.script(SHOP)
    pipe.target.script("""
        CREATE TABLE t (id int PRIMARY KEY); CREATE FUNCTION rate() RETURNS int LANGUAGE sql AS 'SELECT 7'""")
    said = words(pipe.command("copy-schema", status=4))
    assert "column public.t.v is missing" in said
    assert "function public.rate() differs" in said
    assert pipe.target.rows("SELECT rate(), t.* FROM (SELECT) s LEFT JOIN t ON true") == [(7, None)]


def test_ddl_that_the_stream_holds_is_not_run_early(pipe):
    pipe.source.script(SHOP)
    pipe.migrate().stop()
    pipe.source.script("ALTER TABLE t ADD later int")
    assert "may yet bring that change" in pipe.command("copy-schema", status=4)
    pipe.start("run")
    pipe.assert_same()


SETTINGS = """
    SELECT setrole::regrole::text, setconfig, datacl::text, datdba::regrole::text FROM pg_database d
    LEFT JOIN pg_db_role_setting ON setdatabase = d.oid WHERE datname = current_database() ORDER BY 1"""


@pytest.mark.parametrize("rules", [None, "positive: [{table: item}]"])
def test_the_databases_settings_and_grants_travel_only_with_all_of_it(pipe, item, rules):
    app, reader = pipe.roles("app", "reader")
    before = pipe.target.rows(SETTINGS)
    pipe.source.script(f"""
        ALTER DATABASE {pipe.name} OWNER TO {app}; REVOKE CONNECT ON DATABASE {pipe.name} FROM PUBLIC;
        ALTER DATABASE {pipe.name} SET app.secret = 'it''s'; ALTER DATABASE {pipe.name} SET search_path = "$user", 'a b', public;
        ALTER ROLE {reader} IN DATABASE {pipe.name} SET search_path = ''""")
    if rules:
        pipe.capture_rules(rules)
    pipe.command("copy-schema")
    assert pipe.target.rows(SETTINGS) == (before if rules else pipe.source.rows(SETTINGS))


def test_a_source_that_is_made_read_only_leaves_the_target_writable(pipe, item):
    pipe.migrate()
    pipe.source.script(f"ALTER DATABASE {pipe.name} SET default_transaction_read_only = on")
    pipe.command("copy-schema")
    pipe.cutover()
    pipe.target.script("DELETE FROM item")


def test_extensions_get_the_sources_version_and_one_elsewhere_is_an_obstacle(pipe):
    pipe.source.script("""
        CREATE EXTENSION hstore VERSION '1.5'; CREATE EXTENSION pg_trgm;
        CREATE TABLE t (v text); CREATE INDEX words ON t USING gin (v gin_trgm_ops)""")
    pipe.target.script("CREATE SCHEMA extensions; CREATE EXTENSION pg_trgm SCHEMA extensions")
    said = pipe.command("copy-schema", status=4)
    assert "index public.words is missing" in said
    assert (
        pipe.target.value("SELECT extversion FROM pg_extension WHERE extname = 'hstore'") == "1.5"
    )
    pipe.target.script("ALTER EXTENSION pg_trgm SET SCHEMA public; DROP SCHEMA extensions")
    pipe.command("copy-schema")
    pipe.assert_same_dumps()


def test_a_missing_role_is_foreseen_and_a_second_run_makes_up_for_it(pipe):
    role = f"{pipe.name}_owner"
    pipe.source.script(
        f"CREATE ROLE {role}; CREATE TABLE a (); CREATE TABLE b (); ALTER TABLE a OWNER TO {role}"
    )
    errors = [
        f for f in pipe.command("check", "--json", status=4)["findings"] if f["level"] == "error"
    ]
    assert [f["message"] for f in errors] == [
        f"role {role} is missing",
        'it has none of the 2 tables yet; run "millrace copy-schema"',
    ]
    assert f"role {role} is missing" in pipe.command("copy-schema", status=4)
    pipe.target.script(errors[0]["sql"])
    pipe.command("copy-schema")
    pipe.assert_same_dumps()


@pytest.mark.slow
def test_five_thousand_tables_fit_the_default_lock_table(new_pipeline, own):
    pipe = new_pipeline(target=own(Postgres({"fsync": "off"})))
    create = "EXECUTE format('CREATE TABLE t%s (id serial PRIMARY KEY, v text)', i)"
    pipe.source.script(each_alone(create, 5000))
    assert pipe.command("copy-schema", "--json")["created"] == 5000
    pipe.command("verify", "--schema")
    assert pipe.target.value("SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'") == 5000


@pytest.mark.parametrize("stage", ["run", "capture"])
@pytest.mark.quick("capture")
def test_the_first_start_brings_later_ddl_and_keeps_changes_made_by_hand(pipe, stage):
    pipe.source.script(
        SHOP + "; CREATE TABLE tuned (id int PRIMARY KEY); CREATE INDEX spare ON tuned (id)"
    )
    pipe.command("copy-schema")
    pipe.target.script("ALTER TABLE tuned ALTER id TYPE bigint; DROP INDEX spare")
    pipe.source.script(RELEASE)
    pipe.start(stage)
    if stage == "capture":
        pipe.start("apply")
    pipe.assert_equal()
    left = pipe.command("verify", "--json", status=4)["schema"]["differences"]
    assert {entry["object"] for entry in left} == {"column public.tuned.id", "index public.spare"}
    pipe.target.script(pipe.run("verify", "--print-sql").stdout)
    pipe.assert_same()


def test_ddl_that_commits_while_the_slot_is_created_arrives(pipe):
    pipe.source.script(SHOP)
    pipe.command("copy-schema")
    with pipe.source.open_transaction(
        "CREATE OR REPLACE FUNCTION rate() RETURNS int LANGUAGE sql AS 'SELECT 21'"
    ):
        running = pipe.start("run").await_log("waiting for an open transaction")
    running.await_log("changed while the slot was created")
    pipe.assert_same()
    assert pipe.target.value("SELECT rate()") == 21


def test_a_new_table_gets_the_sources_tuning_and_then_keeps_its_own(pipe):
    pipe.config.pop("kafka")
    pipe.source.script("CREATE TABLE first (id int PRIMARY KEY)")
    pipe.command("copy-schema")
    pipe.source.script("""
        CREATE TABLE t (id int PRIMARY KEY, code int NOT NULL UNIQUE, v text COMPRESSION pglz);
        CREATE STATISTICS pairs ON id, v FROM t; ALTER STATISTICS pairs SET STATISTICS 7;
        ALTER TABLE t ALTER v SET STORAGE EXTERNAL, ALTER v SET STATISTICS 5, ALTER code SET (n_distinct = -1),
            REPLICA IDENTITY USING INDEX t_code_key, CLUSTER ON t_pkey""")
    pipe.start("run")
    pipe.assert_same()
    pipe.target.script("ALTER TABLE t SET WITHOUT CLUSTER, ALTER id SET STATISTICS 1")
    pipe.command("copy-schema")
    pipe.command("verify", "--schema")
    assert pipe.target.rows("SELECT FROM pg_index WHERE indisclustered") == []
