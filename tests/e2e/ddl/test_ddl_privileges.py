"""Owners, grants and default privileges that a statement's text does not spell out."""

import pytest
from conftest import SETTINGS

from servers import Postgres

OWNERS = """SELECT oid::regclass::text, relowner::regrole::text FROM pg_class
            WHERE oid >= 16384 AND relkind IN ('r', 'S') AND relnamespace <> 'millrace'::regnamespace
            UNION ALL SELECT nspname, nspowner::regrole::text FROM pg_namespace
            WHERE nspname !~ '^(pg_|millrace)' ORDER BY 1"""
DEFAULTS = """SELECT defaclnamespace::regnamespace::text, defaclrole::regrole::text, defaclobjtype,
                     defaclacl::text FROM pg_default_acl ORDER BY 1, 2, 3"""


@pytest.fixture
def roles(pipe):
    names = [f"{name}_{pipe.name}" for name in ("app", "reader")]
    pipe.schema("".join(f"CREATE ROLE {name};" for name in names))
    pipe.schema(f"GRANT CREATE ON DATABASE {pipe.name} TO {names[0]}")
    pipe.schema(f"GRANT CREATE ON SCHEMA public TO {names[0]}")
    return names


def test_drop_owned_takes_objects_grants_policies_and_default_privileges(pipe, roles):
    old, reader = roles
    pipe.schema(f"""
        CREATE TABLE salary (id serial PRIMARY KEY, amount int); CREATE TABLE staff (id int, name text);
        CREATE VIEW v AS SELECT 1 AS n; CREATE SCHEMA "S"; CREATE TYPE "S".grade AS ENUM ();
        CREATE PROCEDURE p(int) LANGUAGE sql AS 'SELECT';
        GRANT SELECT, UPDATE ON salary, v TO {old} WITH GRANT OPTION; GRANT SELECT (name) ON staff TO {old}, {reader};
        GRANT ALL ON SEQUENCE salary_id_seq TO {old}; GRANT ALL ON SCHEMA "S" TO {old}, {reader};
        GRANT ALL ON TYPE "S".grade TO {old}; GRANT ALL ON PROCEDURE p TO {old};
        CREATE POLICY shared ON salary TO {old}, {reader} USING (true); CREATE POLICY own ON salary TO {old} USING (true);
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {old}, {reader};
        ALTER DEFAULT PRIVILEGES IN SCHEMA "S" GRANT USAGE ON SEQUENCES TO {old};
        SET ROLE {old};
        GRANT SELECT ON salary TO {reader}; ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
        CREATE SCHEMA sandbox; CREATE TYPE span AS RANGE (subtype = int); CREATE EXTENSION hstore;
        CREATE TABLE sandbox.notes (id serial PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, s span);
        CREATE MATERIALIZED VIEW m AS TABLE sandbox.notes; SELECT lo_create(0)""")
    pipe.start_both()
    # The second role is only mentioned.
    pipe.source.script(rf"SELECT '{reader}' \; DROP OWNED BY {old} CASCADE")
    pipe.assert_same()
    assert pipe.target.rows(DEFAULTS) == pipe.source.rows(DEFAULTS) != []


@pytest.mark.slow
def test_a_roles_own_drop_owned_takes_its_policies_from_others_tables(new_pipeline, own):
    pipe = new_pipeline(own(Postgres(SETTINGS, "18")), own(Postgres(SETTINGS, "18")))
    (old,) = pipe.roles("old")
    pipe.schema(f"""
        CREATE TABLE kept (n int); CREATE POLICY own ON kept TO {old} USING (true);
        CREATE SCHEMA sandbox AUTHORIZATION {old};
        CREATE TABLE sandbox.gone (n int); CREATE POLICY own ON sandbox.gone TO {old} USING (true)""")
    pipe.start_both()
    pipe.source.script(f"SET ROLE {old}; DROP OWNED BY {old} CASCADE")
    pipe.assert_same()


@pytest.mark.parametrize("stage", ["capture", "apply"])
@pytest.mark.quick("capture")
def test_privileges_pass_the_rules_of_their_own_schema(pipe, roles, stage):
    app, reader = roles
    pipe.schema(f"""
        CREATE SCHEMA a; CREATE SCHEMA unseen; CREATE TABLE a.t (n int); CREATE TABLE unseen.t (n int);
        GRANT SELECT ON a.t, unseen.t TO {reader}; GRANT USAGE ON SCHEMA a, unseen TO {app};
        ALTER DEFAULT PRIVILEGES IN SCHEMA a GRANT USAGE ON TYPES TO {reader}""")
    pipe.rules("positive: [{schema: a}]", stage)
    pipe.start_both()
    pipe.source.script(f"""
        DROP OWNED BY {reader}; SET ROLE {app};
        ALTER DEFAULT PRIVILEGES IN SCHEMA unseen, a GRANT SELECT, INSERT ON TABLES TO {reader} WITH GRANT OPTION;
        ALTER DEFAULT PRIVILEGES IN SCHEMA a REVOKE GRANT OPTION FOR INSERT ON TABLES FROM {reader}""")
    pipe.wait()
    assert pipe.target.rows(DEFAULTS) == [("a", app, "r", f"{{{reader}=ar*/{app}}}")]
    may_read = f"SELECT has_table_privilege('{reader}', t, 'SELECT') FROM unnest('{{a.t, unseen.t}}'::text[]) t"
    assert pipe.target.rows(may_read) == [(False,), (True,)]
    if stage == "capture":
        assert b"unseen" not in b"".join(pipe.topic.raw())
        assert sum(" GRANT INSERT, SELECT" in r["sql"] for r in pipe.topic.records("ddl")) == 1


def test_current_user_means_the_sources_role(pipe, roles):
    app, reader = roles
    pipe.schema(f"""
        GRANT {app} TO {reader}; CREATE TABLE t (n int); ALTER TABLE t OWNER TO {app};
        GRANT CREATE ON SCHEMA public TO {reader}; GRANT CREATE ON DATABASE {pipe.name} TO {reader};
        CREATE TABLE u (n int); ALTER TABLE u OWNER TO {app}""")
    pipe.start_both()
    pipe.source.script(f"""
        SET SESSION AUTHORIZATION {reader}; SET ROLE {app};
        GRANT SELECT ON t TO SESSION_USER GRANTED BY CURRENT_USER;
        CREATE POLICY p ON t TO CURRENT_ROLE, SESSION_USER USING (current_user = 'x');
        ALTER DEFAULT PRIVILEGES FOR ROLE CURRENT_USER GRANT SELECT ON TABLES TO SESSION_USER;
        CREATE SCHEMA AUTHORIZATION CURRENT_USER GRANT SELECT ON public.u TO SESSION_USER
            CREATE VIEW who AS SELECT 1 AS n, current_user;
        RESET ROLE;
        ALTER TABLE public.u ADD who name DEFAULT current_user, OWNER TO CURRENT_USER""")
    pipe.assert_same()
    assert pipe.target.rows(OWNERS) == pipe.source.rows(OWNERS)


def test_a_table_that_is_swapped_in_has_its_owner_and_no_trigger_that_fires_in_apply(pipe, roles):
    app, _ = roles
    pipe.schema("""
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'""")
    pipe.capture_rules("positive: [{table: t}]")
    pipe.start_both()
    pipe.source.script(f"""
        CREATE TABLE shadow (id serial PRIMARY KEY); ALTER TABLE shadow OWNER TO {app};
        CREATE TRIGGER a BEFORE INSERT ON shadow FOR EACH ROW EXECUTE FUNCTION f();
        CREATE TRIGGER r BEFORE INSERT ON shadow FOR EACH ROW EXECUTE FUNCTION f();
        ALTER TABLE shadow ENABLE ALWAYS TRIGGER a, ENABLE REPLICA TRIGGER r;
        BEGIN; DROP TABLE t; ALTER TABLE shadow RENAME TO t; COMMIT""")
    pipe.assert_equal()
    assert pipe.target.rows(OWNERS) == pipe.source.rows(OWNERS)
    states = "SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 't'::regclass ORDER BY 1"
    assert pipe.target.rows(states) == [("a", "O"), ("r", "D")]


@pytest.mark.parametrize("stage", ["capture", "apply"])
@pytest.mark.quick("capture")
def test_new_objects_get_the_default_privileges_that_the_rules_leave_out(pipe, roles, stage):
    _, reader = roles
    pipe.rules("positive: [{schema: a}]", stage)
    pipe.start_both()
    grant = "ALTER DEFAULT PRIVILEGES GRANT {} ON {} TO " + reader + ";"
    kinds = {"TABLES": "SELECT", "SEQUENCES": "USAGE", "SCHEMAS": "USAGE", "TYPES": "USAGE"}
    pipe.source.script("".join(grant.format(what, kind) for kind, what in kinds.items()))
    pipe.source.script(f"""
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
        CREATE SCHEMA a; CREATE TABLE a.t (id serial); ALTER TABLE a.t ADD n serial; CREATE VIEW a.v AS SELECT 1 AS n;
        CREATE TABLE a.copy AS TABLE a.t; CREATE FUNCTION a.f(int) RETURNS int RETURN 1; CREATE DOMAIN a.d AS int;
        ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO PUBLIC;
        {"".join(f"ALTER DEFAULT PRIVILEGES REVOKE ALL ON {kind} FROM {reader};" for kind in kinds)}""")
    pipe.assert_same()


def test_a_record_says_whether_its_role_is_a_superuser_whatever_the_session_claims(pipe, roles):
    app, _ = roles
    pipe.start_both()
    pipe.source.script(f"""
        CREATE TEMP TABLE model (n int); CREATE TABLE a (LIKE model); CREATE TYPE pair AS (n int);
        SET ROLE {app}; SET millrace.caller = postgres; CREATE TABLE b (p pair); RESET ROLE; DROP TYPE pair CASCADE""")
    pipe.assert_same()
    said = {(r["user"], r["settings"].get("is_superuser")) for r in pipe.topic.records("ddl")}
    assert said == {("postgres", "on"), (app, None)}
