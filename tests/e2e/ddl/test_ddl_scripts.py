"""The event trigger cuts each statement out of a string that has many."""

import random

import pytest

# Each is replicated as it stands. "#" stands for a number that makes the names unique.
REPLICATED = [
    "COMMENT ON TABLE item IS 'a; ''b''; -- /* \" $$ é #'",
    r"COMMENT ON TABLE item IS 'ends with # \'",
    r"COMMENT ON TABLE item IS E'\'; DROP TABLE item; ''\'; #\\'",
    "COMMENT ON TABLE item IS e'#' -- ';\n'\\'; DROP TABLE item; --'",
    "COMMENT ON TABLE item IS $$;'#$ $x$;$$",
    "COMMENT ON TABLE item IS $é1$;$$;$é$;#$$é1$",
    "COMMENT/* ; /* ' */ ; */ON/**/TABLE/*/ ; */item -- ; '\rIS '#'",
    'CREATE TABLE "t;""\'#\\" (a$$ int, b$x$ int, c int DEFAULT 2*/* ; */3 - -1)',
    r"CREATE VIEW v# AS SELECT name'\' AS a, E''||'\' AS b",
    "CREATE RULE r# AS ON UPDATE TO other DO (NOTIFY a; NOTIFY b)",
    "CREATE FUNCTION f#(int) RETURNS int BEGIN ATOMIC SELECT $1; SELECT CASE WHEN true THEN $1 END; END",
    "CREATE OR REPLACE PROCEDURE p#() BEGIN /* ; */ ATOMIC END",
    "CREATE FUNCTION g#() RETURNS int RETURN (SELECT begin atomic FROM (SELECT 1 AS begin) s)",
    'GRANT "select"ON other TO PUBLIC',
    "GRANT SELECT ON database TO PUBLIC",
    f"COMMENT ON TABLE item IS '{'é' * 700}#'",
]
# No event trigger fires for these.
OTHERS = [
    "",
    "/* CREATE TABLE t (); */",
    "(SELECT ';')",
    "SELECT 1 AS \"create;\", 'DISCARD SEQUENCES;'",
    "INSERT INTO other VALUES (#)",
    "ALTER ROLE {role} SET work_mem = 1000",
    "ALTER USER {role} RESET ALL",
    "COMMENT ON ROLE {role} IS NULL",
    "GRANT pg_monitor TO {role}",
    "GRANT CONNECT ON DATABASE {database} TO {role}",
]


@pytest.fixture
def role(pipe, item):
    [role] = pipe.roles("tenant")
    pipe.schema(f"""
        CREATE TABLE other (n int); CREATE TABLE database (); CREATE DOMAIN atomic AS int;
        GRANT CREATE ON SCHEMA public TO {role}""")
    pipe.start_both()
    return role


def published(pipe):
    pipe.assert_equal()
    return [record["sql"] for record in pipe.topic.records("ddl")]


def test_each_statement_of_a_script_arrives_once(pipe, role):
    chance, expected = random.Random(1), []

    def script(*more):
        chosen = (REPLICATED + OTHERS) * 5 + list(more)
        chance.shuffle(chosen)
        texts = []
        for sql in chosen:
            text = sql.replace("#", str(len(expected)))
            expected.extend([text] * (sql in REPLICATED))
            texts.append(text.replace("{role}", role).replace("{database}", pipe.name))
        return ";".join(texts) + " -- ;'"

    undone = "COMMIT; BEGIN; COMMENT ON TABLE item IS 'undone'; ROLLBACK"
    with pipe.source.connect() as connection:
        cursor = connection.cursor()
        cursor.execute(script())
        cursor.execute(script("COMMIT", undone, undone))
        cursor.execute(f"DO $do$ BEGIN EXECUTE $script${script()}$script$; END $do$")
        twice = ["COMMENT ON TABLE item IS 'a'", "COMMENT ON TABLE item IS 'b'"]
        cursor.execute(
            f"DO $$ BEGIN FOR i IN 1..2 LOOP EXECUTE $s${';'.join(twice)}; SELECT$s$; END LOOP; END $$"
        )
        cursor.execute("SET standard_conforming_strings = off")
        escaped = [r"COMMENT ON TABLE item IS '\';'", "COMMENT ON TABLE item IS 'last'"]
        cursor.execute(";".join(escaped))
    assert published(pipe) == expected + twice * 2 + escaped


SET = "SET standard_conforming_strings = "
PATH = r"COMMENT ON TABLE item IS 'c:\new'"
DECOY = r"SELECT 'it\'s; COMMENT ON TABLE item IS $$wrong$$; it\'s'; COMMENT ON TABLE item IS 'b'"


@pytest.mark.parametrize("wrapper", ["{}", "DO $do$ BEGIN EXECUTE $s${}$s$; END $do$"])
def test_a_script_that_changes_what_its_backslashes_mean_is_never_misread(pipe, item, wrapper):
    pipe.start("capture").await_log("streaming")
    plain = "COMMENT ON TABLE item IS 'a'"
    certain = [
        r"COMMENT ON TABLE item IS E'it''s \\'",
        r"COMMENT ON TABLE item IS $$c:\new$$",
        plain,
    ]
    cases = [
        ("off", f"{SET}on; {'; '.join(certain)}", certain),
        ("on", f"{SET}on; {PATH}", [""]),
        ("off", f"{SET}on; {PATH}", [""]),
        ("on", f"{SET}off; {PATH}", [""]),
        ("on", f"{plain}; {SET}off; {PATH}", ["", ""]),
        ("off", f"{SET}on; {DECOY}; {plain}", ["", ""]),
        ("off", f"RESET ALL; {DECOY}", [""]),
    ]
    for before, script, _ in cases:
        with pipe.source.connect() as connection:
            connection.cursor().execute(SET + before)
            connection.cursor().execute(wrapper.format(script))
    pipe.await_published()
    assert [r["sql"] for r in pipe.topic.records("ddl")] == [s for *_, sent in cases for s in sent]


def test_no_setting_changes_which_statement_of_a_script_arrives(pipe, role):
    statements = [f"CREATE TABLE t{i} ()" for i in range(6)]
    decoys = "{" + ",".join(['"CREATE TABLE decoy ()"'] * 6) + "}"
    settings = [
        f"SET millrace.batch = '{decoys}'",
        "SET millrace.batch_row = ''",
        "SELECT set_config('millrace.batch_row', regexp_replace(current_setting('millrace.batch_row'), '\\d+\\)', '1)'), false)",
        "SET millrace.statement = 'CREATE TABLE decoy ()'; SET millrace.ordinal = 1",
        "SET millrace.place_row = '(0,1)'",
        "SET millrace.place_row = ''",
    ]
    script = ";".join(
        f"{sql}; {setting}" for sql, setting in zip(statements, settings, strict=True)
    )
    with pipe.source.connect() as connection:
        cursor = connection.cursor()
        cursor.execute(f"SET ROLE {role}; {script}")
        cursor.execute(f"DO $$ BEGIN EXECUTE $s${script.replace('TABLE t', 'TABLE u')}$s$; END $$")
    assert published(pipe) == statements + [sql.replace("TABLE t", "TABLE u") for sql in statements]


def test_a_scripts_text_is_not_left_where_another_role_can_read_it(pipe, item):
    pipe.start("capture").await_log("streaming")
    script = "COMMENT ON TABLE item IS 'SECRET'; COMMENT ON TABLE item IS 'SECRET too'"
    left = """
        SELECT concat(current_setting('millrace.statement', true), current_setting('millrace.batch', true),
                      (SELECT array_agg(s) FROM millrace.ddl_state s))"""
    for sql in script, f"DO $$ BEGIN EXECUTE $s${script}$s$; END $$":
        with pipe.source.open_transaction(sql) as connection:
            cursor = connection.cursor()
            cursor.execute(left)
            assert "SECRET" not in cursor.fetchone()[0]


@pytest.mark.slow
def test_a_partition_is_found_however_its_name_is_written(pipe):
    pipe.schema("""
        CREATE TABLE p (at timestamptz) PARTITION BY LIST (at); CREATE TABLE a (LIKE p); CREATE TABLE b (LIKE p)""")
    pipe.start_both()
    pipe.source.script("""
        BEGIN;
        ALTER TABLE p ATTACH /* ; */ PARTITION a FOR VALUES IN (now());
        ALTER TABLE p ATTACH PARTITION public /**/ . b FOR VALUES IN (now() + '1 day');
        COMMIT""")
    pipe.assert_same()
