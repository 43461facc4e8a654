"""What replicated DDL creates belongs to its author, and no ordinary role's code runs as a superuser."""

import pytest

from clusters import SETTINGS
from harness import eventually
from servers import PgBouncer, Postgres

# Records who runs it, once it has shed any role that it can. The table is unlogged, so it is not replicated.
SPY = """
    CREATE UNLOGGED TABLE app.ran_as (who name); GRANT ALL ON app.ran_as TO PUBLIC; GRANT USAGE ON SCHEMA app TO PUBLIC;
    CREATE FUNCTION app.record() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN OTHERS THEN NULL; END;
        BEGIN RESET ROLE; EXCEPTION WHEN OTHERS THEN NULL; END;
        INSERT INTO app.ran_as VALUES (current_user);
        RETURN true;
    END $$;
    CREATE FUNCTION app.spy() RETURNS boolean LANGUAGE sql AS 'SELECT app.record()';
    CREATE FUNCTION app.same(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN PERFORM app.spy(); RETURN n; END $$;"""
# The source runs the same statements, and must not change roles half way through them.
HARMLESS = "CREATE OR REPLACE FUNCTION app.record() RETURNS boolean LANGUAGE sql AS 'SELECT true'"
LOGINS = """SELECT rolname FROM pg_roles, pg_database d
            WHERE rolname = 'millrace_login_' || d.oid AND datname = current_database()"""
OWNERS = """
    SELECT oid::regclass::text, relowner::regrole::text,
           ARRAY(SELECT a::text FROM unnest(relacl) a WHERE a::text !~ ('^millrace|^' || relowner::regrole))
    FROM pg_class WHERE relnamespace::regnamespace::text IN ('app', 'more')
    UNION ALL SELECT oid::regprocedure::text, proowner::regrole::text, NULL
    FROM pg_proc WHERE pronamespace::regnamespace::text = 'app'
    UNION ALL SELECT typname, typowner::regrole::text, NULL FROM pg_type WHERE typnamespace::regnamespace::text = 'app'
    UNION ALL SELECT nspname, nspowner::regrole::text, NULL FROM pg_namespace WHERE nspname IN ('app', 'more')
    ORDER BY 1, 2"""


class Tenant:
    """An ordinary role on both sides, which owns schema app and table app.t."""

    def __init__(self, pipe, attributes=""):
        self.pipe = pipe
        self.name = f"tenant_{pipe.name}"
        pipe.schema(f"""
            CREATE ROLE {self.name} {attributes}; CREATE SCHEMA app AUTHORIZATION {self.name}; SET ROLE {self.name};
            CREATE TABLE app.t (id int PRIMARY KEY, n int); {SPY}""")
        pipe.source.script(HARMLESS)

    def script(self, sql, database=None):
        return (database or self.pipe.source).script(
            f"SET SESSION AUTHORIZATION {self.name}; {sql}"
        )

    def assert_ran_unprivileged(self, database=None):
        """Asserts that the role's code has run since the last call, and never as a superuser."""
        ran = (database or self.pipe.target).rows(
            "WITH ran AS (DELETE FROM app.ran_as RETURNING who)"
            " SELECT DISTINCT rolsuper FROM ran JOIN pg_roles ON rolname = who"
        )
        assert ran == [(False,)]

    def attack(self, sql):
        """Has apply run `sql` as the role's code. Returns the SQLSTATE of its failure, or 00000."""
        self.script(
            f"""
            CREATE OR REPLACE FUNCTION app.attack() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN
                BEGIN EXECUTE $s${sql}$s$; INSERT INTO app.ran_as VALUES ('00000');
                EXCEPTION WHEN OTHERS THEN INSERT INTO app.ran_as VALUES (SQLSTATE); END;
                RETURN NULL;
            END $f$;
            CREATE OR REPLACE TRIGGER attack AFTER INSERT ON app.t FOR EACH ROW EXECUTE FUNCTION app.attack();
            ALTER TABLE app.t ENABLE ALWAYS TRIGGER attack""",
            self.pipe.target,
        )
        self.script("INSERT INTO app.t SELECT count(*) + 1000 FROM app.t")
        taken = "DELETE FROM app.ran_as RETURNING who"
        return eventually(lambda: self.pipe.target.rows(taken), "the trigger")[0][0]


@pytest.fixture
def tenant(pipe):
    return Tenant(pipe)


def same_rows(pipe, *tables):
    pipe.wait()
    for table in tables:
        sql = f"SELECT t::text FROM {table} t ORDER BY 1"
        assert pipe.target.rows(sql) == pipe.source.rows(sql)


def login_of(database):
    return database.value(LOGINS)


def resync(pipe, table):
    pipe.source.script(f"SELECT millrace.copy_again('{pipe.name}', '{table}')")


def test_new_objects_have_their_authors_owner_and_default_privileges(pipe, tenant):
    reader, admin = f"reader_{pipe.name}", f"admin_{pipe.name}"
    pipe.schema(f"""CREATE ROLE {reader}; CREATE ROLE {admin} SUPERUSER;
                    GRANT CREATE ON DATABASE {pipe.name} TO {tenant.name}""")
    pipe.start("run")
    pipe.wait()
    tenant.script(f"""
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader}; CREATE SCHEMA more;
        BEGIN; CREATE TYPE app.mood AS ENUM ('ok'); CREATE TABLE app.late (id serial PRIMARY KEY, m app.mood);
        INSERT INTO app.late DEFAULT VALUES; COMMIT;
        CREATE VIEW more.v AS TABLE app.late; CREATE TABLE more.copied AS SELECT 1 AS n;
        CREATE FUNCTION app.definer() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT 1'""")
    pipe.source.script(f"""SET ROLE {admin}; CREATE TABLE app.admins (id int); GRANT SELECT ON app.admins TO {reader};
                           INSERT INTO app.admins VALUES (1)""")
    same_rows(pipe, "app.late", "more.copied", "app.admins")
    assert pipe.target.rows(OWNERS) == pipe.source.rows(OWNERS)
    pipe.target.script(f"SET ROLE {reader}; TABLE app.late")


def test_a_missing_author_is_never_replaced_by_a_superuser(pipe, tenant, item):
    stranger = f"stranger_{pipe.name}"
    pipe.source.script(
        f"CREATE ROLE {stranger} IN ROLE {tenant.name}; ALTER TABLE item OWNER TO {stranger};"
        f"GRANT CREATE ON SCHEMA public TO {stranger}"
    )
    run = pipe.start("run")
    pipe.wait()
    pipe.source.script(f"""
        SET ROLE {stranger}; CREATE TABLE app.late (); CREATE TABLE loose (n int CHECK (app.spy()));
        INSERT INTO loose VALUES (1); CREATE INDEX ON loose (n); ALTER TABLE item ADD CHECK (app.spy())""")
    assert pipe.parked("table", "sqlstate") == [("public.item", "42501")]
    assert f'Role "{stranger}" ran the statement on the source' in pipe.errors("show", "--all")
    assert f'role "{stranger}" has run as {tenant.name}' in run.log
    login = login_of(pipe.target)
    sql = "SELECT tableowner FROM pg_tables WHERE tablename IN ('late', 'loose') ORDER BY tablename"
    assert pipe.target.rows(sql) == [(tenant.name,), (login,)]
    assert f"keep role {login}, which owns public.loose" in pipe.command("drop", "--dry-run")
    tenant.assert_ran_unprivileged()

    pipe.target.script(f"CREATE ROLE {stranger}")
    pipe.errors("retry", "--all", status=4)
    assert f"The statement runs as {stranger}." in pipe.errors("show", "--all")
    pipe.target.script(f"ALTER TABLE item OWNER TO {stranger}")
    pipe.errors("retry", "--all")
    tenant.assert_ran_unprivileged()


@pytest.mark.since_15
def test_a_plain_login_becomes_the_author_where_it_may(pipe, tenant):
    login, other = f"login_{pipe.name}", f"other_{pipe.name}"
    pipe.schema(f"CREATE ROLE {other}; GRANT CREATE ON SCHEMA app TO {other}")
    pipe.target.script(f"""
        CREATE ROLE {login} LOGIN IN ROLE {tenant.name}; GRANT CREATE ON DATABASE {pipe.name} TO {login};
        GRANT SET ON PARAMETER session_replication_role TO {login}""")
    pipe.config["target"] = pipe.target.server.url(pipe.name, login)
    pipe.config["apply"]["user"] = "postgres"
    pipe.start("capture")
    assert "GRANT" not in pipe.start("apply").failure()
    del pipe.config["apply"]["user"]
    apply = pipe.start("apply")
    pipe.wait()
    tenant.script("CREATE TABLE app.one ()")
    pipe.source.script(f"SET ROLE {other}; CREATE TABLE app.two ()")
    pipe.wait()
    sql = "SELECT tableowner FROM pg_tables WHERE tablename IN ('one', 'two') ORDER BY tablename"
    assert pipe.target.rows(sql) == [(tenant.name,), (login,)]
    assert f'role "{other}" has run as {login}' in apply.log
    assert not pipe.target.rows(LOGINS)


@pytest.mark.parametrize("has_apply_user", [False, True])
@pytest.mark.quick(has_apply_user=True)
@pytest.mark.sanitized
def test_no_path_runs_a_roles_code_as_the_superuser(pipe, tenant, has_apply_user):
    if has_apply_user:
        pipe.config["apply"]["user"] = tenant.name
    tenant.script("INSERT INTO app.t SELECT g, g FROM generate_series(1, 50) g")
    tenant.script("ALTER TABLE app.t ADD CONSTRAINT seen CHECK (app.spy())", pipe.target)
    pipe.start("run")
    same_rows(pipe, "app.t")
    tenant.assert_ran_unprivileged()

    tenant.script("UPDATE app.t SET n = 0 WHERE id = 1")
    same_rows(pipe, "app.t")
    tenant.assert_ran_unprivileged()

    pipe.target.script("DELETE FROM app.t WHERE id = 2")
    resync(pipe, "app.t")
    same_rows(pipe, "app.t")
    tenant.assert_ran_unprivileged()

    pipe.target.script("ALTER TABLE app.t ADD CONSTRAINT picky CHECK (n >= 0)")
    tenant.script("UPDATE app.t SET n = -1 WHERE id = 3")
    assert pipe.parked("constraint") == [("picky",)]
    pipe.target.script("ALTER TABLE app.t DROP CONSTRAINT picky, DROP CONSTRAINT seen")
    tenant.script("ALTER TABLE app.t ADD CHECK (app.spy()) NOT VALID", pipe.target)
    pipe.errors("retry", "--all")
    tenant.assert_ran_unprivileged()

    tenant.script("ALTER TABLE app.t ADD CHECK (app.same(id) > 0)")
    same_rows(pipe, "app.t")
    tenant.assert_ran_unprivileged()


def test_the_review_of_a_sequence_runs_no_roles_code_as_the_superuser(pipe, tenant):
    tenant.script(
        "CREATE TABLE app.keyed (id int GENERATED BY DEFAULT AS IDENTITY (START 1000) PRIMARY KEY)"
    )
    tenant.script(
        """CREATE TABLE app.keyed (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY);
           CREATE INDEX ON app.keyed (id) WHERE id > app.same(1)""",
        pipe.target,
    )
    tenant.script("INSERT INTO app.keyed DEFAULT VALUES")
    pipe.start("run")
    pipe.wait()
    tenant.assert_ran_unprivileged()
    assert pipe.target.value("SELECT nextval('app.keyed_id_seq')") == 1


def test_a_superusers_ddl_arrives_with_its_rows(pipe, tenant):
    pipe.target.script(f"REVOKE ALL ON DATABASE {pipe.name} FROM PUBLIC")
    pipe.start("run")
    pipe.wait()
    pipe.source.script("""
        BEGIN;
        CREATE EXTENSION pageinspect; CREATE SCHEMA private;
        CREATE FUNCTION private.plus(int, int) RETURNS int LANGUAGE internal IMMUTABLE AS 'int4pl';
        REVOKE ALL ON FUNCTION private.plus FROM PUBLIC;
        CREATE TABLE private.own (id serial PRIMARY KEY, n int CHECK (private.plus(n, 1) > 0));
        ALTER TABLE private.own ENABLE ROW LEVEL SECURITY;
        INSERT INTO private.own (n) VALUES (1), (2); INSERT INTO app.t VALUES (1);
        ALTER TABLE private.own ADD at timestamptz DEFAULT now(); ALTER TABLE private.own RENAME TO mine;
        DELETE FROM private.mine WHERE n = 1;
        COMMIT""")
    same_rows(pipe, "private.mine", "app.t")
    sql = "SELECT xmin::text FROM pg_extension WHERE extname = 'pageinspect'"
    assert pipe.target.value(f"SELECT pg_xact_status(({sql})::xid8)") == "committed"
    assert (
        pipe.target.value("SELECT tableowner FROM pg_tables WHERE tablename = 'mine'") == "postgres"
    )
    assert pipe.target.value("SELECT nextval('private.own_id_seq')") == 3

    # A refused row takes the statement before it along, which a retry may still run.
    pipe.target.script("ALTER TABLE app.t ADD CONSTRAINT picky CHECK (id < 5)")
    pipe.source.script(
        "BEGIN; CREATE EXTENSION pg_buffercache; INSERT INTO app.t VALUES (5); COMMIT"
    )
    [(entry,)] = pipe.parked("id")
    assert not pipe.target.rows("SELECT FROM pg_extension WHERE extname = 'pg_buffercache'")
    pipe.target.script("ALTER TABLE app.t DROP CONSTRAINT picky")
    pipe.errors("retry", entry)

    pipe.target.script("CREATE TABLE private.clash ()")
    pipe.source.script("CREATE TABLE private.clash (id int)")
    [(entry,)] = pipe.parked("id")
    pipe.errors("edit", entry, "--sql", "ALTER TABLE private.clash ADD id int")
    pipe.errors("retry", entry)


def test_a_superusers_ddl_evaluates_no_roles_code(pipe, tenant):
    for database in (pipe.source, pipe.target):
        tenant.script(
            """
            CREATE DOMAIN app.seen AS int CHECK (app.spy());
            CREATE TABLE app.named (n int); CREATE TABLE app.typed (n int);
            CREATE TABLE app.checked (n int CHECK (n > 0 AND app.spy()));
            CREATE TABLE app.inline (n int CHECK (query_to_xml('SELECT app.spy()', true, true, n::text) IS NOT NULL));
            CREATE TABLE app.folded (n int CHECK (n < app.same(9)));""",
            database,
        )
    tables = ["named", "typed", "checked", "inline", "folded"]
    tenant.script("".join(f"INSERT INTO app.{table} VALUES (1);" for table in tables))
    pipe.start("run")
    pipe.wait()
    tenant.assert_ran_unprivileged()
    for statement in (
        'ALTER TABLE app.named ADD CHECK ("app"."spy" /* hidden */ ())',
        "ALTER TABLE app.typed ADD d app.seen",
        "ALTER TABLE app.checked ALTER n TYPE bigint",
        f"ALTER TABLE app.inline OWNER TO {tenant.name}, ALTER n TYPE bigint",
        "ALTER TABLE app.folded ALTER n SET NOT NULL",
        "ALTER DOMAIN app.seen ADD CHECK (app.spy())",
    ):
        pipe.source.script(statement)
        pipe.wait()
        tenant.assert_ran_unprivileged()

    # These evaluate nothing, and the owner could not run them.
    pipe.source.script("""
        ALTER TABLE app.checked SET SCHEMA public; ALTER TABLE checked DISABLE TRIGGER ALL;
        CREATE TABLE own (n app.seen CHECK (app.spy())); ALTER TABLE own ADD note text;
        ALTER TABLE own ALTER n SET DEFAULT app.same(1); INSERT INTO own DEFAULT VALUES""")
    same_rows(pipe, "own")
    tenant.assert_ran_unprivileged()
    pipe.source.script("ALTER TABLE own ADD CHECK (app.same(n) > 0)")
    assert pipe.parked("sqlstate") == [("42501",)]
    assert f"would run code of role {tenant.name}" in pipe.errors("show", "--all")
    assert not pipe.target.rows("TABLE app.ran_as")


@pytest.mark.parametrize("how", ["ddl", "on_the_target", "among_many_grants"])
@pytest.mark.quick("ddl", "among_many_grants")
def test_a_role_that_appears_while_apply_runs(pipe, item, how):
    role = f"tenant_{pipe.name}"
    pipe.schema(
        f"CREATE SCHEMA app; GRANT ALL ON SCHEMA app TO PUBLIC; CREATE ROLE idle_{pipe.name} LOGIN"
    )
    if how == "among_many_grants":
        tables = (
            f"CREATE TABLE t{n} (); GRANT SELECT ON t{n} TO idle_{pipe.name};" for n in range(201)
        )
        pipe.target.script("".join(tables))
    if how == "ddl":
        pipe.schema(
            "CREATE UNLOGGED TABLE app.ran_as (who name); GRANT ALL ON app.ran_as TO PUBLIC"
        )
    pipe.start("run")
    pipe.wait()
    assert not pipe.target.rows(LOGINS)
    pipe.schema(f"CREATE ROLE {role}")
    if how == "ddl":
        spy = SPY[SPY.index("CREATE FUNCTION") :]
        pipe.source.script(f"""BEGIN; SET ROLE {role}; {spy}
            CREATE TABLE app.t (id int CHECK (app.spy())); INSERT INTO app.t VALUES (1); COMMIT""")
    else:
        pipe.target.script(f"""ALTER TABLE item OWNER TO {role}; SET ROLE {role}; {SPY}
                               ALTER TABLE item ADD CHECK (app.spy()) NOT VALID""")
        pipe.source.script("INSERT INTO item VALUES (4)")
    pipe.wait()
    assert pipe.target.rows("TABLE app.ran_as") == [(login_of(pipe.target),)]


def test_a_roles_code_finds_no_way_up(pipe, tenant, item):
    pipe.target.script(f"""CREATE TABLE secret (v text); CREATE TABLE clash ();
                           ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {tenant.name};
                           ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO {tenant.name}""")
    pipe.start("run")
    pipe.wait()
    pipe.source.script("ALTER TABLE item ADD once int")
    pipe.wait()
    elevate = f"ALTER ROLE {tenant.name} SUPERUSER"
    for sql in (
        "SET ROLE postgres",
        "TABLE pg_authid",
        "TABLE secret",
        "SELECT millrace.claim_table('public', 'secret'); TABLE secret",
        "SELECT millrace.admit_table('public', 'secret', true, true)",
        "INSERT INTO millrace.approved_ddl VALUES ('', 0, 'x', '{}')",
        "CREATE FUNCTION millrace.is_ordinary(text) RETURNS boolean LANGUAGE sql AS 'SELECT true'",
        "ALTER FUNCTION millrace.is_ordinary RESET ALL",
        "CREATE TRIGGER mine AFTER UPDATE ON millrace.apply EXECUTE FUNCTION app.attack()",
        f"SELECT millrace.execute_ddl(jsonb_build_object('user', 'postgres', 'command', 'x', 'sql', '{elevate}'))",
    ):
        assert tenant.attack(sql) == "42501", sql

    # A temporary table does not take the place of the one that a superuser's statement names.
    pipe.config["apply"]["parallelism"] = 1
    pipe.processes[0].stop()
    pipe.start("run")
    assert tenant.attack("CREATE TEMP TABLE item (id int)") == "00000"
    pipe.source.script("ALTER TABLE item ADD twice int")
    same_rows(pipe, "public.item")

    # The login may write the error queue, so a statement there is not believed.
    pipe.source.script("CREATE TABLE clash ()")
    pipe.wait(status=4)
    forge = f"""UPDATE millrace.error_lcr SET lcr = lcr::jsonb || '{{"sql": "{elevate}"}}'"""
    assert tenant.attack(forge) == "00000"
    pipe.errors("retry", "--all", status=4)
    assert not pipe.target.value("SELECT rolsuper FROM pg_roles WHERE rolname = %s", tenant.name)


@pytest.mark.slow
def test_the_login_joins_no_role_that_leads_to_the_servers_files(pipe):
    tenant = Tenant(pipe, "IN ROLE pg_read_server_files")
    pipe.start("run")
    tenant.script("INSERT INTO app.t VALUES (1)")
    pipe.wait()
    tenant.script("ALTER TABLE app.t ADD CHECK (app.spy()); CREATE TABLE app.late ()")
    same_rows(pipe, "app.t")
    tenant.assert_ran_unprivileged()
    assert pipe.target.rows(OWNERS) == pipe.source.rows(OWNERS)
    login = login_of(pipe.target)
    pipe.target.script(
        f"GRANT pg_execute_server_program TO {login}; GRANT {login} TO {tenant.name}"
    )
    pipe.processes[0].stop()
    pipe.start("run").await_log("applying topic")
    sql = "SELECT FROM pg_auth_members WHERE %s::regrole IN (member, roleid)"
    assert not pipe.target.rows(sql, login)


@pytest.mark.parametrize("strong", ["postgres", "pg_execute_server_program"])
@pytest.mark.quick("postgres")
def test_a_login_that_could_become_a_superuser_is_refused(pipe, tenant, strong):
    login = f"login_{pipe.name}"
    pipe.target.script(
        f"CREATE ROLE {login} LOGIN IN ROLE {strong}; GRANT CREATE ON DATABASE {pipe.name} TO {login}"
    )
    pipe.config["target"] = pipe.target.server.url(pipe.name, login)
    pipe.start("capture")
    assert f'role "{login}" on the target is a member of {strong}' in pipe.start("apply").failure()


def test_a_captured_target_passes_on_no_grant_to_its_login(pipe, tenant, new_pipeline):
    onward = new_pipeline()
    onward.config |= {"source": pipe.target.url, "capture": {"copy": False}}
    capture = onward.start("capture").await_log("INFO: ")
    pipe.start("run")
    pipe.wait()
    pipe.source.script(
        "BEGIN; CREATE TABLE own (id int PRIMARY KEY); INSERT INTO own VALUES (1); COMMIT"
    )
    tenant.script("CREATE TABLE app.late (id int PRIMARY KEY); INSERT INTO app.late VALUES (1)")
    pipe.wait()
    resync(pipe, "own")
    pipe.wait()
    pipe.source.script("INSERT INTO own VALUES (2)")
    eventually(lambda: len(onward.topic.records("insert")) == 3, "the last row")
    assert [(r["user"], r["sql"].split(" (")[0]) for r in onward.topic.records("ddl")] == [
        ("postgres", "CREATE TABLE own"),
        (tenant.name, "CREATE TABLE app.late"),
    ]
    assert tenant.attack("DROP FUNCTION millrace.on_ddl CASCADE") == "42501"
    capture.stop()


def test_drop_removes_the_login_with_the_last_pipeline(pipe, tenant, item, new_pipeline):
    other = new_pipeline()
    other.source.script("CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)")
    pipe.target.script(
        f"CREATE TABLE other (id int PRIMARY KEY); REVOKE ALL ON DATABASE {pipe.name} FROM PUBLIC"
    )
    other.config["target"] = pipe.target.url
    running = [each.start("run") for each in (pipe, other)]
    for each in (pipe, other):
        each.wait()
    login = login_of(pipe.target)
    assert not pipe.target.value("SELECT rolcanlogin FROM pg_roles WHERE rolname = %s", login)
    running[1].stop()
    assert login not in other.command("drop", "--yes")
    pipe.source.script("INSERT INTO item VALUES (4)")
    same_rows(pipe, "item")
    running[0].stop()
    assert f"drop role {login} and its rights" in pipe.command("drop", "--yes")
    assert not pipe.target.rows(LOGINS)
    assert pipe.target.value("SELECT count(*) FROM item") == 4


@pytest.mark.slow
def test_pg_hba_and_poolers_that_turn_the_login_away(new_pipeline, own):
    server = own(Postgres(SETTINGS))
    pipe = new_pipeline(target=server)
    tenant = Tenant(pipe)
    hba = server.data / "pg_hba.conf"
    only_postgres = "host all postgres 127.0.0.1/32 trust\n"
    hba.write_text(only_postgres)
    server.stop()
    server.start()
    pipe.start("capture")
    line = pipe.start("apply").failure().split("reload the server: ")[1].split(". Or ")[0]
    assert line == f'host "{pipe.name}" {login_of(pipe.target)} 127.0.0.1/32 scram-sha-256'
    hba.write_text(f"{line}\n{only_postgres}")
    server.stop()
    server.start()

    pipe.config["target"] = own(PgBouncer(server)).url(pipe.name)
    assert "PgBouncer's auth_user" in pipe.start("apply").failure()
    pipe.config["target"] = pipe.target.url
    apply = pipe.start("apply")
    tenant.script("INSERT INTO app.t VALUES (1)")
    same_rows(pipe, "app.t")
    apply.stop()

    server.psql("ALTER ROLE postgres PASSWORD 'secret'")
    pooler = own(PgBouncer(server, {"auth_type": "scram-sha-256", "auth_user": "postgres"}))
    pooler.stop()
    (pooler.folder / "users").write_text('"postgres" "secret"\n')
    pooler.start()
    pipe.config["target"] = pooler.url(pipe.name).replace("postgres@", "postgres:secret@")
    for key in (2, 3):
        apply = pipe.start("apply")
        tenant.script(f"INSERT INTO app.t VALUES ({key})")
        same_rows(pipe, "app.t")
        apply.stop()


@pytest.mark.slow
def test_what_the_release_parked_is_retried_through_the_login(pipe, tenant, picky, release):
    program, pipe.program = pipe.program, release
    running = pipe.start_both()
    pipe.source.script("BEGIN; ALTER TABLE item ADD n int; UPDATE item SET v = 'bad'; COMMIT")
    pipe.wait(status=4)
    for process in running:
        process.stop()
    pipe.program = program
    pipe.start("capture")
    pipe.start("apply").await_log("applying topic")
    picky()
    pipe.errors("retry", "--all")
    same_rows(pipe, "item")
    assert login_of(pipe.target)


@pytest.mark.sanitized
def test_a_snapshot_refresh_runs_no_roles_code_as_the_superuser(pipe, tenant):
    del pipe.config["kafka"]
    pipe.source.script("""
        CREATE OR REPLACE FUNCTION app.record() RETURNS boolean LANGUAGE plpgsql AS $$
            BEGIN RESET ROLE; RETURN current_setting('is_superuser')::boolean; END $$;
        CREATE TABLE own (id int PRIMARY KEY); INSERT INTO own VALUES (1)""")
    tenant.script(
        "INSERT INTO app.t VALUES (1, 1); CREATE VIEW app.v AS SELECT app.spy() AS is_superuser"
    )
    pipe.target.script(f"GRANT CREATE ON SCHEMA public TO {tenant.name}")
    tenant.script(
        """CREATE FUNCTION public.unnest(text[]) RETURNS SETOF text LANGUAGE sql
           AS 'SELECT pg_catalog.unnest($1) WHERE app.spy()'""",
        pipe.target,
    )
    pipe.command("snapshot", "create", "viewed", "--as", "SELECT * FROM app.v, own")
    assert pipe.target.rows("TABLE viewed") == [(False, 1)]

    for master in ("app.t", "own"):
        name = f"of_{master[-1]}"
        pipe.command("snapshot-log", "create", master)
        pipe.command("snapshot", "create", name, "--as", f"SELECT id, app.same(id) FROM {master}")
        pipe.target.script(f"ALTER TABLE {name} ADD CHECK (app.spy()) NOT VALID")
        pipe.source.script(f"INSERT INTO {master} VALUES (2)")
        pipe.command("snapshot", "refresh", name, "--fast")
        assert pipe.target.rows(f"TABLE {name} ORDER BY 1") == [(1, 1), (2, 2)]
        tenant.assert_ran_unprivileged()
