"""`cutover` after a rehearsal or a fix, and what it must not take for granted."""

import pytest

from harness import eventually

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('a');"


def words(text):
    return " ".join(text.split())


def fix_schema(pipe):
    pipe.target.script(pipe.run("verify", "--print-sql").stdout)


@pytest.mark.slow
def test_a_sequence_that_was_redefined_before_the_first_start_is_brought_up_to_date(pipe):
    pipe.source.script(TABLE)
    pipe.command("copy-schema")
    pipe.source.script(
        "ALTER SEQUENCE t_id_seq START 100 RESTART INCREMENT 10; INSERT INTO t DEFAULT VALUES"
    )
    pipe.migrate()
    pipe.cutover()
    assert pipe.target.value("SELECT nextval('t_id_seq')") == 110
    pipe.target.script("ALTER SEQUENCE t_id_seq START 5")
    assert "range of sequence public.t_id_seq differs" in pipe.cutover(status=4)


def test_a_sequence_that_the_source_has_set_back_follows_unless_the_target_has_used_it(pipe):
    pipe.source.script("CREATE SEQUENCE invoice MAXVALUE 100; CREATE SEQUENCE used")
    pipe.migrate()
    pipe.source.script("SELECT setval('invoice', 100), setval('used', 100)")
    pipe.wait()
    eventually(lambda: pipe.target.value("SELECT last_value FROM used") == 100)
    pipe.target.script("SELECT nextval('used')")
    pipe.source.script("SELECT setval('invoice', 1, false), setval('used', 1, false)")
    pipe.cutover()
    assert pipe.target.rows("SELECT nextval('invoice'), nextval('used')") == [(1, 102)]


@pytest.mark.parametrize(
    "change", ["ALTER TABLE t DROP v", "ALTER TYPE mood RENAME VALUE 'sad' TO 'gone'"]
)
@pytest.mark.quick("ALTER TABLE t DROP v")
def test_a_fix_of_columns_or_labels_voids_the_recorded_verify(pipe, change):
    pipe.source.script(
        TABLE + "CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD m mood DEFAULT 'sad'"
    )
    pipe.migrate()
    pipe.command("verify")
    pipe.target.script(change)
    fix_schema(pipe)
    assert "changed: id=1" in pipe.cutover("--skip-schema", status=4)


@pytest.mark.slow
def test_a_target_that_is_read_only_by_default_is_not_safe(pipe):
    pipe.source.script(TABLE)
    pipe.migrate()
    for side in (pipe.source, pipe.target):
        side.script(f"ALTER DATABASE {pipe.name} SET default_transaction_read_only = on")
    reset = f"ALTER DATABASE {pipe.name} RESET default_transaction_read_only"
    assert reset in words(pipe.cutover(status=4))
    pipe.target.server.psql(reset)
    pipe.cutover()


def test_an_event_trigger_logs_nothing_on_the_target_before_the_cutover(pipe):
    pipe.source.script(f"""{TABLE}
        CREATE MATERIALIZED VIEW m AS TABLE t; CREATE TABLE ddl_log (id serial PRIMARY KEY, tag text);
        CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.ddl_log (tag) VALUES (tg_tag); END';
        CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION log_ddl()""")
    pipe.migrate()
    for _ in range(2):
        pipe.cutover()
        pipe.assert_same()


def test_unlogged_rows_are_carried_again_after_ddl_and_fire_no_trigger_twice(pipe):
    pipe.source.script("""
        CREATE UNLOGGED TABLE cart (id int PRIMARY KEY); CREATE TABLE audit (id int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.audit VALUES (new.id); RETURN new; END';
        CREATE TRIGGER note AFTER INSERT ON cart FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE cart ENABLE ALWAYS TRIGGER note; INSERT INTO cart VALUES (1)""")
    pipe.migrate()
    pipe.cutover()
    pipe.source.script(
        "ALTER TABLE cart ADD n int; ALTER TABLE cart RENAME TO bag; INSERT INTO bag VALUES (2, 2)"
    )
    assert "would fire a second time" in words(pipe.cutover(status=4))
    pipe.target.script("ALTER TABLE bag ENABLE TRIGGER note")
    pipe.cutover()
    pipe.assert_same()


@pytest.mark.slow
def test_large_objects_of_a_rehearsal_go_when_the_source_has_none_left(pipe):
    pipe.source.script(TABLE + "SELECT lo_from_bytea(4711, 'x')")
    pipe.migrate()
    pipe.cutover()
    pipe.source.script("SELECT lo_unlink(4711)")
    pipe.cutover()
    assert pipe.target.value("SELECT count(*) FROM pg_largeobject_metadata") == 0


@pytest.mark.slow
def test_an_extension_keeps_its_ordinary_owner(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"""
        GRANT CREATE ON DATABASE {pipe.name} TO {app}; SET ROLE {app};
        CREATE EXTENSION hstore VERSION '1.7'; CREATE EXTENSION citext""")
    pipe.target.script("CREATE EXTENSION citext")
    assert "owner of extension citext differs" in pipe.command("copy-schema", status=4)
    fix_schema(pipe)
    pipe.migrate()
    pipe.source.script(
        f"SET ROLE {app}; ALTER EXTENSION hstore UPDATE; DROP EXTENSION citext; RESET ROLE; {TABLE}"
    )
    pipe.assert_same()


@pytest.mark.slow
def test_a_superusers_materialized_view_without_ordinary_code_is_refreshed_as_itself(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"""{TABLE} ALTER TABLE t OWNER TO {app};
        CREATE MATERIALIZED VIEW who AS SELECT current_user::text""")
    pipe.migrate()
    pipe.cutover()
    assert pipe.target.rows("TABLE who") == pipe.source.rows("TABLE who")


@pytest.mark.slow
def test_disabled_foreign_key_triggers_of_a_partition_are_a_difference(pipe):
    pipe.source.script(f"""{TABLE}
        CREATE TABLE p (id int REFERENCES t) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT""")
    pipe.migrate()
    pipe.target.script("ALTER TABLE p1 DISABLE TRIGGER ALL")
    pipe.command("verify", "--schema", status=4)
    fix_schema(pipe)
    assert pipe.target.value("SELECT count(*) FROM pg_trigger WHERE tgenabled = 'D'") == 0
