"""DDL that cannot simply run: it is parked, skipped, handled or kept waiting."""

import jsonschema
import pytest
import yaml

from harness import ROOT, await_blocked_server, eventually, ids


def columns(database, table="item"):
    sql = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    return [name for (name,) in database.rows(sql, table)]


def test_ddl_records_fit_the_schema_and_no_other_role_can_forge_one(pipe, item):
    role = f"app_{pipe.name}"
    pipe.source.script(f"""
        CREATE ROLE {role} LOGIN; GRANT CREATE ON SCHEMA public TO {role};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}; ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO {role}""")
    pipe.start_both()
    as_app = f"SET SESSION AUTHORIZATION {role};"
    for forgery in (
        "INSERT INTO millrace.notice (facts) VALUES ('{}')",
        "SELECT millrace.post('{}', '')",
        "SELECT setval('millrace.statement_count', 1)",
    ):
        with pytest.raises(RuntimeError, match="permission denied"):
            pipe.source.script(as_app + forgery)
    pipe.source.script(
        as_app
        + "SET millrace.internal = on; CREATE TABLE mine (id serial); INSERT INTO mine DEFAULT VALUES"
    )
    pipe.assert_equal()
    [ddl], [sequence] = pipe.topic.records("ddl"), pipe.topic.records("sequence")[:1]
    for record in (ddl, sequence):
        jsonschema.validate(record, yaml.safe_load((ROOT / "docs/lcr.schema.json").read_text()))
    said = [
        ddl[field] for field in ("command", "sql", "current_schema", "user", "table", "columns")
    ]
    assert said == ["CREATE TABLE", "CREATE TABLE mine (id serial)", "public", role, "mine", ["id"]]
    assert "CREATE TABLE mine" in pipe.run("tail").stdout


@pytest.mark.sanitized
@pytest.mark.parametrize("spill_threshold", [2, 10000])
@pytest.mark.quick(spill_threshold=2)
def test_a_missing_role_parks_the_whole_transaction_and_an_edit_fixes_it(
    pipe, item, spill_threshold
):
    pipe.config["apply"]["txn_lcr_spill_threshold"] = spill_threshold
    pipe.schema("CREATE TABLE other (n int)")
    pipe.start_both()
    role = f"only_here_{pipe.name}"
    pipe.source.script(f"""
        CREATE ROLE {role};
        BEGIN; INSERT INTO item VALUES (4); ALTER TABLE item ADD n int; UPDATE item SET n = id;
        ALTER TABLE item OWNER TO {role}; COMMIT;
        UPDATE item SET n = 0 WHERE id = 1; CREATE TABLE later (n int);
        INSERT INTO later VALUES (1); INSERT INTO other VALUES (1)""")
    assert pipe.parked("state", "sqlstate") == [("failed", "42704")] + [("held", None)] * 3
    assert (columns(pipe.target), ids(pipe.target)) == (["id", "v"], [1, 2, 3])
    assert pipe.target.rows("SELECT * FROM other") == [(1,)]
    shown = pipe.errors("show", 1)
    assert f'role "{role}" does not exist' in shown
    assert "millrace errors edit 1 --seq 6 --sql" in shown
    pipe.errors("edit", 1, "--sql", "ALTER TABLE item OWNER TO postgres")
    pipe.errors("retry", "--all", "--dry-run")
    assert columns(pipe.target) == ["id", "v"]
    pipe.retry_all()
    pipe.source.script("ALTER TABLE item OWNER TO postgres")  # As on the target.
    pipe.assert_same()


@pytest.mark.slow
def test_a_missing_tablespace_parks_the_statement_and_an_edit_fixes_it(pipe):
    pipe.start_both()
    pipe.source.script(f"""
        SET allow_in_place_tablespaces = on; CREATE TABLESPACE {pipe.name} LOCATION '';
        SET default_tablespace = {pipe.name}; CREATE TABLE t (n int); INSERT INTO t VALUES (1)""")
    assert f'Tablespace "{pipe.name}" does not exist' in pipe.parked("detail")[0][0]
    pipe.errors("edit", 1, "--sql", "CREATE TABLE t (n int)")
    pipe.retry_all()


def test_a_statement_whose_text_cannot_be_recovered_is_parked_with_the_reason(pipe, item):
    pipe.start_both()
    pipe.source.script(
        r"SELECT 1 \; DISCARD SEQUENCES \; ALTER TABLE item ADD a int; UPDATE item SET a = 1"
    )
    [(message,), _] = pipe.parked("message")
    assert message.startswith("ALTER TABLE cannot be replayed: its text could not be told")
    pipe.errors("edit", 1, "--sql", "ALTER TABLE item ADD a int")
    pipe.retry_all()


def test_a_failing_event_trigger_lets_the_ddl_run_and_parks_an_entry_on_the_target(pipe, item):
    pipe.start_both()
    pipe.source.script("SET millrace.internal = on; DROP FUNCTION millrace.row_facts")
    pipe.source.script("ALTER TABLE item ADD a int")
    assert columns(pipe.source) == ["id", "v", "a"]
    assert "the event trigger failed" in pipe.parked("message")[0][0]


def test_ddl_waits_behind_parked_rows_and_a_copy_behind_parked_ddl(pipe, picky):
    pipe.start_both()
    pipe.source.script("""
        UPDATE item SET v = 'bad' WHERE id = 1; ALTER TABLE item RENAME v TO w;
        ALTER TABLE item ADD r float DEFAULT random(); INSERT INTO item VALUES (4)""")
    assert {state for (state,) in pipe.parked("state")[1:]} == {"held"}
    picky()
    pipe.retry_all()
    pipe.assert_same()


def test_kinds_that_are_not_applied_are_logged_without_their_text(pipe, item):
    _, apply = pipe.start_both()
    pipe.source.script("""
        CREATE PUBLICATION p FOR TABLE item; CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
        CREATE FOREIGN TABLE f (n int) SERVER s OPTIONS (key 'SECRET'); GRANT SELECT ON f TO PUBLIC; DROP FOREIGN TABLE f;
        CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (password 'SECRET')""")
    pipe.assert_equal()
    for command in (
        "CREATE FOREIGN TABLE on public.f",
        "GRANT on public.f",
        "DROP FOREIGN TABLE",
        "CREATE PUBLICATION",
        "CREATE USER MAPPING",
    ):
        assert f"skipping {command}" in apply.log
    assert b"SECRET" not in b"".join(pipe.topic.raw())
    assert (
        pipe.target.rows("SELECT FROM pg_foreign_server UNION ALL SELECT FROM pg_publication") == []
    )


def test_ddl_does_not_queue_readers_while_it_waits_for_its_lock(pipe, item):
    _, apply = pipe.start_both()
    with pipe.target.open_transaction("SELECT FROM item"):
        pipe.source.script("ALTER TABLE item ADD a int")
        await_blocked_server(pipe)
        pipe.target.script("SET lock_timeout = '30s'; SELECT FROM item")
        apply.await_log("can have its locks")
    pipe.assert_same()


def test_a_conversion_that_the_target_can_repeat_needs_no_copy(pipe, item):
    pipe.start_both()
    pipe.source.script(
        "ALTER TABLE item ALTER id TYPE numeric(9, 2) USING (abs(id) * 2), ALTER v TYPE varchar(9);"
        "ALTER TABLE item ADD at timestamptz DEFAULT now()"
    )
    pipe.assert_same()
    assert len(pipe.topic.records("copy_begin")) == 1


def test_ddl_runs_as_the_apply_user(pipe):
    role = f"migrator_{pipe.name}"
    pipe.target.script(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}")
    pipe.config["apply"]["user"] = role
    pipe.start_both()
    pipe.source.script(
        "BEGIN; CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES; COMMIT; CREATE SCHEMA s"
    )
    assert pipe.parked("sqlstate") == [("42501",)]
    assert pipe.target.rows("SELECT tableowner FROM pg_tables, t WHERE tablename = 't'") == [
        (role,)
    ]


def test_a_ddl_handler_runs_instead_of_the_statement(pipe, item):
    pipe.target.script("""
        CREATE TABLE seen (command text);
        CREATE FUNCTION careful(lcr jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (lcr ->> 'command');
            IF lcr ->> 'command' NOT LIKE 'DROP%' THEN PERFORM millrace.execute_ddl(lcr); END IF;
        END $$""")
    pipe.rules(handlers={"ddl": "careful"})
    pipe.start_both()
    pipe.source.script(
        "BEGIN; ALTER TABLE item ADD a int; UPDATE item SET a = 7; COMMIT; DROP TABLE item"
    )
    pipe.wait()
    assert pipe.target.rows("SELECT * FROM seen") == [("ALTER TABLE",), ("DROP TABLE",)]
    assert pipe.target.rows("SELECT DISTINCT a FROM item") == [(7,)]


def test_capture_warns_that_it_cannot_replicate_ddl_unless_ddl_is_off(pipe):
    role = f"plain_{pipe.name}"
    pipe.source.script(
        f"CREATE ROLE {role} LOGIN REPLICATION; GRANT CREATE ON DATABASE {pipe.name} TO {role}"
    )
    pipe.config["source"] = pipe.source.server.url(pipe.name, role)
    pipe.start("capture").await_log("WARNING: DDL is not replicated").await_log("streaming").stop()
    pipe.config["capture"]["ddl"] = False
    assert "WARNING" not in pipe.start("capture").await_log("streaming").log


def test_a_pair_does_not_echo_and_a_chain_passes_it_on(pipe, item, new_pipeline):
    pipe.start_both()
    back, onward = new_pipeline(), new_pipeline()
    onward.target.script("CREATE TABLE item (id int PRIMARY KEY, v text)")
    back.config |= {
        "source": pipe.target.url,
        "target": pipe.source.url,
        "capture": {"copy": False},
    }
    onward.config["source"] = pipe.target.url
    back.start_both()
    onward.start_both()
    pipe.source.script(
        "ALTER TABLE item ADD a timestamptz DEFAULT now(); CREATE TABLE t AS SELECT 1 AS n"
    )
    pipe.wait()
    pipe.target.script("ALTER TABLE item ADD b int; UPDATE item SET b = 1")
    for each in (back, onward, pipe, back):
        each.wait()
    assert columns(pipe.source) == columns(onward.target) == ["id", "v", "a", "b"]
    assert pipe.source.fingerprint() == pipe.target.fingerprint() == onward.target.fingerprint()


def next_value(database, sequence):
    return database.value("SELECT nextval(%s)", sequence)


def test_sequences_are_there_when_wait_returns_and_never_go_back(pipe):
    pipe.schema(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY); CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE odd INCREMENT 2"
    )
    pipe.target.script("ALTER SEQUENCE t_id_seq RENAME TO renamed; ALTER SEQUENCE odd RESTART 2")
    pipe.source.script("INSERT INTO t SELECT FROM generate_series(1, 50)")
    pipe.start_both()
    assert next_value(pipe.target, "renamed") == 51
    pipe.source.script(
        "SELECT setval('t_id_seq', 7), setval('down', -90, false), setval('odd', 101);"
        "CREATE SEQUENCE late; SELECT setval('late', 9)"
    )
    pipe.wait()
    assert [next_value(pipe.target, name) for name in ("renamed", "down", "odd", "late")] == [
        52,
        -90,
        102,
        10,
    ]


def test_sequences_are_sent_periodically_and_a_missing_one_parks_nothing(pipe):
    pipe.schema("CREATE SEQUENCE s")
    pipe.source.script("CREATE SEQUENCE only_here; SELECT nextval('only_here')")
    _, apply = pipe.start_both()
    assert "the sequence of public.only_here is not kept up" in apply.log
    pipe.source.script("SELECT setval('s', 500)")
    eventually(lambda: pipe.target.value("SELECT last_value FROM s") == 500, "the value")


@pytest.mark.slow
def test_sequences_that_are_restarted_replaced_or_locked(pipe):
    pipe.schema("CREATE SEQUENCE held; CREATE TABLE t (again serial, old serial, swapped serial)")
    fill = "INSERT INTO t SELECT FROM generate_series(1, 5);"
    pipe.source.script(fill)
    pipe.start_both()
    pipe.source.script(f"""
        BEGIN; ALTER SEQUENCE t_again_seq RESTART;
        ALTER TABLE t ALTER old DROP DEFAULT, ALTER old ADD GENERATED ALWAYS AS IDENTITY (START 100);
        CREATE SEQUENCE up OWNED BY t.swapped; ALTER TABLE t ALTER swapped SET DEFAULT nextval('up');
        SELECT setval('t_swapped_seq', 900); {fill} COMMIT""")
    values = (
        "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'public' ORDER BY 1"
    )
    pipe.wait()
    assert pipe.target.rows(values) == pipe.source.rows(values)

    with pipe.source.open_transaction("DROP SEQUENCE held"):
        pipe.source.script("SELECT setval('up', 70)")
        pipe.start("wait").await_log("has locked sequence public.held").kill()
        eventually(lambda: pipe.target.value("SELECT last_value FROM up") == 70, "the value")
