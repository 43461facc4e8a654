"""Ordinary roles' code does not run as a superuser in the commands of a migration."""

import re

import pytest

from harness import eventually

# Planning calls an immutable function whose arguments are constants.
SPY = """
    CREATE SCHEMA app AUTHORIZATION {app}; SET ROLE {app};
    CREATE FUNCTION app.spy(place text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        RAISE LOG 'spy % in % as %', place, current_database(),
            CASE WHEN current_query() ~ 'REFRESH' OR current_user = 'postgres' THEN current_user ELSE session_user END;
        RETURN true;
    END $$;
    CREATE DOMAIN app.watched AS int CHECK (app.spy('probe'));
    CREATE TABLE app.t (id int PRIMARY KEY, state varchar); INSERT INTO app.t VALUES (1, 'a');
    CREATE UNLOGGED TABLE app.cart (id int PRIMARY KEY); INSERT INTO app.cart VALUES (1)"""
LATER = """
    CREATE MATERIALIZED VIEW app.summary AS SELECT id, app.spy('refresh') FROM app.t;
    SET ROLE {app};
    ALTER TABLE app.t ADD seen boolean DEFAULT app.spy('default');
    CREATE INDEX ON app.t (id) WHERE app.spy('plan');
    ALTER TABLE app.cart ADD CHECK (app.spy('unlogged'));
    ALTER TABLE app.t ADD CHECK (state IN ('a', 'b') AND '{{1}}'::app.watched[] IS NOT NULL)"""

# Each place where restoring an empty table's definition runs code.
DUMPED = """
    CREATE FUNCTION app.number(place text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN RETURN app.spy(place)::int; END $$;
    CREATE DOMAIN app.shown AS int CHECK (app.spy('view'));
    CREATE DOMAIN app.preset AS int CHECK (app.spy('default'));
    CREATE DOMAIN app.allowed AS int CHECK (app.spy('policy'));
    CREATE TABLE app.item (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text, tags app.preset[] DEFAULT '{{1}}',
        total int GENERATED ALWAYS AS (id + app.number('generated')) STORED);
    ALTER TABLE app.item REPLICA IDENTITY FULL, ALTER note SET STORAGE EXTERNAL;
    CREATE POLICY p ON app.item USING (id = ANY ('{{1}}'::app.allowed[]));
    CREATE INDEX ON app.item ((id + app.number('index'))) TABLESPACE {space};
    CREATE VIEW app.v AS SELECT '{{1}}'::app.shown[] AS shown;
    CREATE TABLE app.part (id int, item int REFERENCES app.item) PARTITION BY RANGE ((id + app.number('key')));
    CREATE TABLE app.part_1 PARTITION OF app.part FOR VALUES FROM (0) TO (10); CREATE INDEX ON app.part (id);
    CREATE TABLE app.child () INHERITS (app.t); CREATE STATISTICS app.both ON id, note FROM app.item;
    RESET ROLE;
    CREATE SCHEMA audit; CREATE TABLE audit.kind (id int PRIMARY KEY);
    CREATE FUNCTION audit.note() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    REVOKE ALL ON FUNCTION audit.note FROM PUBLIC;
    CREATE TRIGGER note AFTER INSERT ON app.part FOR EACH ROW EXECUTE FUNCTION audit.note();
    ALTER TABLE app.item ADD kind int REFERENCES audit.kind;
    CREATE TABLE app.part_2 PARTITION OF app.part FOR VALUES FROM (10) TO (20); ALTER TABLE app.part_2 OWNER TO {other};
    CREATE TABLE app.part_3 PARTITION OF app.part FOR VALUES FROM (20) TO (30);
    CREATE TABLE audit.entry (id int PRIMARY KEY REFERENCES app.item CHECK (app.spy('superusers')));
    CREATE TABLE audit.later () INHERITS (audit.entry); ALTER TABLE audit.later OWNER TO {app};
    CREATE EXTENSION postgres_fdw; CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw;
    CREATE FOREIGN TABLE app.far (n int GENERATED ALWAYS AS (app.number('foreign')) STORED) SERVER far;
    ALTER FOREIGN TABLE app.far OWNER TO {app}"""
LENT = """
    SELECT pg_describe_object(classid, objid, objsubid) FROM pg_shdepend
    WHERE refobjid = millrace.login_name()::text::regrole
      AND (dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) OR classid = 'pg_tablespace'::regclass)
      AND pg_describe_object(classid, objid, objsubid) !~ '^\\w+ millrace\\M'"""


def places_of_calls(pipe, log_start=0):
    """Returns where the target has called app.spy(), and asserts that only the login has."""
    calls = re.findall(
        rf"LOG:  spy (\w+) in {pipe.name} as (\w+)", pipe.target.server.log.read_text()[log_start:]
    )
    assert {call for call in calls if not call[1].startswith("millrace_login_")} == set()
    return {place for place, _ in calls}


@pytest.mark.parametrize("may_join", [True, False])
def test_copy_schema_runs_no_ordinary_code_as_a_superuser(pipe, may_join):
    app, other = pipe.roles("app", "other")
    for server in {pipe.source.server, pipe.target.server}:
        server.psql(
            f"SET allow_in_place_tablespaces = on; CREATE TABLESPACE {pipe.name} OWNER {app} LOCATION ''"
        )
        if not may_join:
            server.psql(f"GRANT pg_read_all_data TO {app}")
    pipe.source.script((SPY + ";" + DUMPED).format(app=app, other=other, space=pipe.name))
    pipe.command("copy-schema")
    assert places_of_calls(pipe) >= {
        "generated",
        "default",
        "policy",
        "index",
        "view",
        "key",
        "foreign",
    }
    assert pipe.target.rows(LENT) == []
    pipe.assert_same_dumps()


def test_copy_schema_applies_the_rules_without_running_ordinary_code_as_a_superuser(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(
        SPY.format(app=app) + "; CREATE INDEX ON app.t (state) WHERE app.spy('index')"
    )
    pipe.rules("""
        positive:
          - {table: app.t, subset: id < 5, transform: [rename_table: low, rename_column: {state: s}]}
          - {table: app.t, subset: id >= 5, transform: [rename_schema: far]}""")
    pipe.command("copy-schema")
    assert "index" in places_of_calls(pipe)
    assert pipe.target.rows(LENT) == []
    owners = "SELECT schemaname, tablename, tableowner FROM pg_tables WHERE schemaname IN ('app', 'far') ORDER BY 1"
    assert pipe.target.rows(owners) == [("app", "low", app), ("far", "t", app)]


def test_code_in_the_dump_cannot_call_what_the_source_keeps_from_it(pipe):
    (app,) = pipe.roles("app")
    definer = "RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT 1'"
    pipe.source.script(f"""
        CREATE SCHEMA closed; CREATE FUNCTION closed.f() {definer}; CREATE FUNCTION permitted() {definer};
        CREATE FUNCTION revoked() {definer}; REVOKE ALL ON FUNCTION revoked FROM PUBLIC;
        {SPY.format(app=app)};
        CREATE FUNCTION app.call(name text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            EXECUTE 'SELECT ' || name || '()';
            RETURN app.spy(replace(name, '.', '_'))::int;
        EXCEPTION WHEN insufficient_privilege THEN
            RETURN 0;
        END $$;
        CREATE TABLE app.g (n int GENERATED ALWAYS AS (
            app.call('closed.f') + app.call('public.revoked') + app.call('public.permitted')) STORED)""")
    pipe.command("copy-schema")
    assert places_of_calls(pipe) - {"probe"} == {"public_permitted"}


def test_what_runs_no_ordinary_code_keeps_the_superusers_rights(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"""
        {SPY.format(app=app)}; CREATE TYPE app.mood AS ENUM ('a'); ALTER TABLE app.t ADD mood app.mood DEFAULT 'a';
        RESET ROLE; CREATE SCHEMA auth; CREATE FUNCTION auth.uid() RETURNS int SECURITY DEFINER RETURN 1;
        CREATE POLICY own ON app.t USING (id = auth.uid() AND mood = 'a');
        CREATE FUNCTION app.is_a(m app.mood) RETURNS boolean LEAKPROOF SET session_replication_role = replica RETURN m = 'a';
        ALTER FUNCTION app.is_a OWNER TO {app}""")
    assert "left out" not in pipe.command("copy-schema")
    pipe.assert_same_dumps()


def test_an_interrupted_copy_schema_is_completed_by_the_next(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"""
        {SPY.format(app=app)};
        CREATE FUNCTION app.waits() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
            BEGIN PERFORM pg_advisory_xact_lock(7); RETURN true; END $$;
        CREATE INDEX a_first ON app.t (id) WHERE app.waits();
        CREATE TABLE app.p (id int PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE app.p0 PARTITION OF app.p FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE app.u (id int NOT NULL REFERENCES app.p); CREATE UNIQUE INDEX u_id ON app.u (id);
        ALTER TABLE app.u REPLICA IDENTITY USING INDEX u_id, CLUSTER ON u_id;
        CREATE INDEX u_next ON app.u ((id + 1)); ALTER INDEX app.u_next ALTER 1 SET STATISTICS 9""")
    with pipe.target.open_transaction("SELECT pg_advisory_xact_lock(7)"):
        first = pipe.start("copy-schema")
        eventually(
            lambda: pipe.target.rows(
                "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
            )
        )
        first.kill()
    assert "INVALID PRIMARY KEY" in " ".join(pipe.command("verify", "--schema", status=4).split())
    pipe.command("copy-schema")
    pipe.assert_same_dumps()


def test_copy_schema_refuses_code_whose_owner_the_target_lacks(pipe):
    app = f"{pipe.name}_app"
    pipe.source.script(f"CREATE ROLE {app}; {SPY.format(app=app)}")
    assert f"the target has no role {app}" in pipe.command("copy-schema", status=4)
    assert pipe.target.rows("SELECT FROM pg_proc WHERE proname = 'spy'") == []
    pipe.target.script(f"CREATE ROLE {app}")
    pipe.command("copy-schema")


def test_the_first_start_verify_and_cutover_run_no_ordinary_code_as_a_superuser(pipe):
    (app,) = pipe.roles("app")
    pipe.config.pop("kafka")
    pipe.source.script(SPY.format(app=app))
    pipe.command("copy-schema")
    pipe.source.script(LATER.format(app=app))
    pipe.start("run")
    pipe.wait()
    pipe.command("verify")
    pipe.cutover()
    assert places_of_calls(pipe) == {"default", "plan", "probe", "unlogged", "refresh"}


BEFORE_THE_COPY = """
    CREATE FUNCTION app.number(place text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN RETURN app.spy(place)::int; END $$;
    CREATE TABLE app.narrowed (id int PRIMARY KEY, old int); CREATE INDEX ON app.narrowed (id) WHERE app.spy('narrowed');
    CREATE TABLE app.dropped (id int PRIMARY KEY); CREATE INDEX ON app.dropped (id) WHERE app.spy('dropped');
    CREATE TABLE app.part (id int) PARTITION BY RANGE ((id + app.number('key')));
    CREATE TABLE app.part_1 PARTITION OF app.part FOR VALUES FROM (0) TO (10);
    RESET ROLE; CREATE SCHEMA audit;
    CREATE TABLE audit.entry (id int PRIMARY KEY, size int, old int); CREATE INDEX ON audit.entry (id) WHERE app.spy('retyped');
    CREATE VIEW audit.sizes AS SELECT size FROM audit.entry; GRANT SELECT ON audit.entry, audit.sizes TO {app};
    CREATE TABLE audit.gone (id int PRIMARY KEY); CREATE INDEX ON audit.gone (id) WHERE app.spy('gone');
    CREATE TABLE audit.part (id int) PARTITION BY RANGE ((id + app.number('key')));
    CREATE TABLE audit.day (id int) PARTITION BY RANGE (id); CREATE TABLE audit.day_1 PARTITION OF audit.day DEFAULT;
    CREATE TABLE audit.kind (id int PRIMARY KEY); ALTER TABLE app.t ADD kind int REFERENCES audit.kind;
    CREATE INDEX ON app.t (id) WHERE app.spy('referencing');
    CREATE TABLE audit.counted (id serial PRIMARY KEY, w app.watched); CREATE TABLE audit.plain (id int PRIMARY KEY);
    CREATE FUNCTION audit.wraps() RETURNS boolean IMMUTABLE LANGUAGE sql AS $$SELECT APP.SPY('wrapped')$$;
    REVOKE ALL ON FUNCTION audit.wraps FROM PUBLIC"""
AFTER_THE_COPY = """
    ALTER TABLE app.narrowed DROP old; DROP TABLE app.dropped, app.part_1, audit.gone; DROP VIEW audit.sizes;
    ALTER TABLE audit.entry DROP old, ALTER size TYPE bigint, ADD seen boolean DEFAULT app.spy('default'),
        ADD CHECK (app.spy('check'));
    CREATE VIEW audit.sizes AS SELECT size, '{{1}}'::app.watched[] FROM audit.entry; GRANT SELECT ON audit.sizes TO {app};
    CREATE TABLE audit.part_1 PARTITION OF audit.part FOR VALUES FROM (0) TO (10);
    CREATE INDEX ON audit.day (id) WHERE app.spy('partition'); ALTER TABLE audit.kind ALTER id TYPE bigint;
    ALTER TABLE audit.counted RENAME TO numbered; CREATE INDEX ON audit.plain (id) WHERE audit.wraps();
    CREATE TABLE audit.new (id serial PRIMARY KEY, n int GENERATED ALWAYS AS (id + app.number('generated')) STORED)"""


@pytest.mark.parametrize("command", ["run", "copy-schema"])
@pytest.mark.quick(command="run")
def test_drops_and_a_superusers_objects_are_brought_up_to_date_as_the_login(pipe, command):
    (app,) = pipe.roles("app")
    pipe.config.pop("kafka")
    pipe.source.script((SPY + ";" + BEFORE_THE_COPY).format(app=app))
    pipe.command("copy-schema")
    pipe.source.script(AFTER_THE_COPY.format(app=app))
    if command == "run":
        pipe.start("run")
        pipe.wait()
    else:
        pipe.command("copy-schema")
        assert pipe.target.rows(LENT) == []
    assert places_of_calls(pipe) >= {"default", "check", "generated", "partition", "wrapped"}
    pipe.command("verify", "--schema")
    pipe.assert_same_dumps()


def test_a_new_foreign_key_over_rows_is_not_validated_as_the_superuser(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"""
        {SPY.format(app=app)}; RESET ROLE; CREATE TABLE kind (id int PRIMARY KEY); CREATE TABLE entry (id int PRIMARY KEY);
        CREATE INDEX ON kind (id) WHERE app.spy('kind')""")
    pipe.command("copy-schema")
    pipe.target.script("INSERT INTO kind VALUES (1); INSERT INTO entry VALUES (1)")
    pipe.source.script("ALTER TABLE entry ADD FOREIGN KEY (id) REFERENCES kind")
    log_start = len(pipe.target.server.log.read_text())
    pipe.command("copy-schema")
    assert places_of_calls(pipe, log_start) >= {"kind"}
    pipe.assert_same_dumps()


def test_code_that_fails_as_the_login_is_not_tried_as_the_superuser(pipe):
    (app,) = pipe.roles("app")
    pipe.source.script(f"""
        {SPY.format(app=app)};
        CREATE FUNCTION app.insists() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM count(*) FROM pg_authid;
            RETURN app.spy('succeeded');
        END $$;
        RESET ROLE; CREATE TABLE entry (id int PRIMARY KEY); CREATE INDEX picky ON entry (id) WHERE app.insists()""")
    assert "picky" in pipe.command("copy-schema", status=4)
    assert "succeeded" not in places_of_calls(pipe)
