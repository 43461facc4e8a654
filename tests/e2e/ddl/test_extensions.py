"""Extensions, and the rows of their configuration tables."""

import pytest

EXTENSIONS = (
    "SELECT extname, extversion, extnamespace::regnamespace::text FROM pg_extension ORDER BY 1"
)


def require(pipe, extension):
    for side in (pipe.source, pipe.target):
        if not side.rows("SELECT FROM pg_available_extensions WHERE name = %s", extension):
            pytest.skip(f"a server lacks {extension}")


def test_an_extension_arrives_at_the_sources_version_and_in_its_schema(pipe):
    pipe.schema("CREATE SCHEMA tools; CREATE SCHEMA unseen")
    pipe.capture_rules("positive: [{schema: tools}]")
    pipe.start_both()
    pipe.source.script("""
        CREATE EXTENSION pg_trgm SCHEMA unseen; DROP EXTENSION pg_trgm; SET search_path = tools;
        CREATE EXTENSION earthdistance CASCADE; CREATE EXTENSION pg_stat_statements;
        CREATE EXTENSION hstore VERSION '1.5'; ALTER EXTENSION hstore UPDATE;
        CREATE EXTENSION citext; DROP EXTENSION citext""")
    pipe.wait()
    versions = {name: version for name, version, _ in pipe.source.rows(EXTENSIONS)}
    assert pipe.target.rows(EXTENSIONS) == pipe.source.rows(EXTENSIONS)
    # A newer target would choose other versions by itself.
    statements = [record["sql"] for record in pipe.topic.records("ddl")]
    assert (
        statements[0]
        == f"CREATE EXTENSION IF NOT EXISTS cube SCHEMA tools VERSION '{versions['cube']}' CASCADE"
    )
    assert f"ALTER EXTENSION hstore UPDATE TO '{versions['hstore']}'" in statements


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["before", "while streaming"])
def test_a_custom_srid_arrives_before_the_rows_that_need_it(pipe, installed):
    require(pipe, "postgis")
    table = "CREATE TABLE t (id int PRIMARY KEY, g geography);"
    rows = """
        INSERT INTO spatial_ref_sys SELECT 990001, 'local', 1, srtext, proj4text FROM spatial_ref_sys WHERE srid = 4326;
        INSERT INTO t VALUES (1, 'SRID=990001;POINT(1 2)');"""
    if installed == "before":
        pipe.schema(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE EXTENSION postgis; ALTER TABLE t ADD g geography"
        )
        pipe.source.script(rows)
    pipe.start_both()
    if installed != "before":
        pipe.source.script(f"BEGIN; CREATE EXTENSION postgis; {table} {rows} COMMIT")
    pipe.source.script("UPDATE spatial_ref_sys SET auth_name = 'ours' WHERE srid = 990001")
    pipe.assert_equal()


@pytest.mark.slow
def test_the_rows_that_an_update_script_writes_are_not_replicated(pipe):
    require(pipe, "postgis")
    pipe.schema("CREATE EXTENSION postgis")
    pipe.start_both()
    version = pipe.source.value("SELECT extversion FROM pg_extension WHERE extname = 'postgis'")
    pipe.source.script(f"""
        BEGIN; DELETE FROM spatial_ref_sys WHERE srid = 4326;
        ALTER TABLE spatial_ref_sys ADD note text;
        ALTER EXTENSION postgis UPDATE TO '{version}next';
        UPDATE spatial_ref_sys SET note = 'x' WHERE srid = 2000; COMMIT""")
    pipe.assert_equal()
    assert len(pipe.topic.records("copy_begin")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "rules", ["positive: [{}]", "positive: [{table: reading}, {schema: partman}]"]
)
def test_pg_partman_is_installed_and_given_a_table_while_streaming(pipe, rules):
    require(pipe, "pg_partman")
    pipe.capture_rules(rules)
    pipe.start_both()
    pipe.source.script("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman")
    is_old = pipe.source.value(
        "SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman'"
    )
    pipe.source.script(f"""
        CREATE TABLE reading (n bigint PRIMARY KEY, v text) PARTITION BY RANGE (n);
        SELECT partman.create_parent('public.reading', 'n', p_type := '{"native" if is_old else "range"}',
                                     p_interval := '10', p_premake := 2);
        INSERT INTO reading SELECT g, 'r' FROM generate_series(1, 25) g; SELECT partman.run_maintenance();
        INSERT INTO reading SELECT g, 's' FROM generate_series(26, 45) g""")
    pipe.assert_same()
    assert pipe.target.rows("SELECT parent_table FROM partman.part_config") == [("public.reading",)]
