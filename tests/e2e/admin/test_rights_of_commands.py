"""Ordinary roles' code does not run as a superuser in the commands of a migration."""

import re

# Planning calls an immutable function whose arguments are constants.
SPY = """
    CREATE SCHEMA app AUTHORIZATION {app}; SET ROLE {app};
    CREATE FUNCTION app.spy(place text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        RAISE LOG 'spy % in % as %', place, current_database(),
            CASE WHEN current_query() ~ 'REFRESH' THEN current_user ELSE session_user END;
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
    calls = re.findall(
        rf"LOG:  spy (\w+) in {pipe.name} as (\w+)", pipe.target.server.log.read_text()
    )
    assert {place for place, _ in calls} == {"default", "plan", "probe", "unlogged", "refresh"}
    assert {call for call in calls if not call[1].startswith("millrace_login_")} == set()
