"""What DDL and commits cost on the target follows the work, and not the size of the database."""

import pytest

from harness import each_alone, eventually, ids
from servers import Postgres

SETTINGS = {
    "fsync": "off",
    "wal_level": "logical",
    "autovacuum": "off",
    "shared_preload_libraries": "pg_stat_statements",
    "pg_stat_statements.track": "all",
}
# The monitors ask once a second, however much is applied.
APPLYING = """FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
              WHERE datname = '{}' AND query !~ 'pg_stat_|pg_locks|apply_process|millrace.error'"""

MIGRATION = """
    CREATE TABLE n (id serial PRIMARY KEY, v int); INSERT INTO n VALUES (1);
    ALTER TABLE n ADD c int DEFAULT 1; CREATE INDEX n_c ON n (c);
    ALTER TABLE n ADD CONSTRAINT f FOREIGN KEY (v) REFERENCES item ON DELETE CASCADE;
    INSERT INTO n VALUES (2); ALTER TABLE n DROP CONSTRAINT f; ALTER TABLE n ALTER c TYPE bigint;
    ALTER TABLE n RENAME c TO d; DROP INDEX n_c; ALTER TABLE n DROP d CASCADE;
    GRANT SELECT ON n TO PUBLIC; COMMENT ON TABLE part IS 'all';
    CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'; DROP FUNCTION f CASCADE;
    CREATE VIEW v AS TABLE n; DROP VIEW v CASCADE;
    CREATE TYPE e AS ENUM ('a'); ALTER TYPE e RENAME VALUE 'a' TO 'b'; DROP TYPE e CASCADE;
    CREATE SCHEMA s; ALTER TABLE n SET SCHEMA s; ALTER TABLE s.n RENAME TO m; DROP SCHEMA s CASCADE;
    CREATE TABLE p PARTITION OF part FOR VALUES IN (0); INSERT INTO part VALUES (0);
    ALTER TABLE part DETACH PARTITION p; ALTER TABLE part ATTACH PARTITION p FOR VALUES IN (0);
    DROP TABLE p"""


@pytest.fixture(scope="module")
def counting_server(target_server):
    with Postgres(SETTINGS, str(target_server.bindir)) as server:
        server.psql("CREATE EXTENSION pg_stat_statements")
        yield server


@pytest.fixture
def pipe(new_pipeline, counting_server):
    return new_pipeline(target=counting_server)


def become(pipe, owner):
    """SQL after which the tables belong to an ordinary role, or to a superuser."""
    if owner == "superuser":
        return ""
    [role] = pipe.roles("app")
    pipe.schema(f"""GRANT CREATE ON SCHEMA public TO {role};
                    GRANT CREATE ON DATABASE {pipe.name} TO {role}""")
    return f"SET ROLE {role};"


def apply(pipe, sql):
    pipe.target.server.psql("SELECT pg_stat_statements_reset()")
    pipe.source.script(sql)
    pipe.wait()


def total(pipe, counter, condition="true"):
    """Over the statements that the target has got since apply()."""
    applying = APPLYING.format(pipe.name)
    sql = f"SELECT coalesce(sum({counter}), 0) {applying} AND toplevel AND {condition}"
    return int(pipe.target.server.psql(sql))


def buffers(pipe, condition="true"):
    return total(pipe, "shared_blks_hit + shared_blks_read", condition)


def loads(pipe):
    return total(pipe, "calls", "query ~ 'nulls_meet'")


@pytest.mark.parametrize(
    ("owner", "author"),
    [("superuser", "superuser"), ("ordinary", "ordinary"), ("ordinary", "superuser")],
)
@pytest.mark.quick(author="ordinary")
def test_ddl_reads_no_more_among_many_tables_and_partitions(pipe, owner, author):
    role = become(pipe, owner)
    pipe.schema(f"""{role} CREATE TYPE mood AS ENUM ('fine'); CREATE TABLE item (id int PRIMARY KEY);
                    CREATE TABLE part (id int) PARTITION BY LIST (id)""")
    pipe.start_both()
    migration = role * (author == owner) + MIGRATION
    apply(pipe, migration)
    among_few = buffers(pipe)
    create = "CREATE TABLE t%s (m mood); CREATE TABLE p%1$s PARTITION OF part FOR VALUES IN (%1$s)"
    pipe.target.script(f"""
        {role} {each_alone(f"EXECUTE format('{create}', i)", 500)} RESET ROLE;
        CREATE TEMP VIEW added AS SELECT oid, relname FROM pg_class WHERE relname ~ '^[tp][0-9]+$';
        INSERT INTO millrace.apply_table SELECT '{pipe.name}', 'public', relname, 'copied', '' FROM added;
        INSERT INTO millrace.table_writer SELECT oid, '{pipe.name}', '', '' FROM added""")
    apply(pipe, migration)
    assert buffers(pipe) < 1.2 * among_few


@pytest.mark.parametrize("owner", ["superuser", "ordinary"])
@pytest.mark.quick(owner="ordinary")
def test_ddl_reloads_only_its_table_and_asks_about_the_others_together(pipe, owner):
    role = become(pipe, owner)
    tables = [f"t{i}" for i in range(30)]
    pipe.schema(role + "".join(f"CREATE TABLE {t} (id int PRIMARY KEY);" for t in tables))
    pipe.start_both()
    insert = "BEGIN;" + "".join(f"INSERT INTO {t} VALUES ({{0}});" for t in tables) + "COMMIT;"
    apply(pipe, insert.format(1))
    apply(pipe, f"{role} ALTER TABLE t7 ADD v int; {insert.format(2)}")
    assert loads(pipe) == 1
    assert total(pipe, "calls", "query ~ 'AS stamp|claim_table|admit_table|record_writer'") <= 15
    pipe.assert_equal()


INDIRECT = """
    CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM ('fine'); CREATE TYPE pair AS (a int);
    CREATE DOMAIN pairs AS pair[]; CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE other (id int);
    CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE root (id int, m s.mood, p pairs, r int) PARTITION BY RANGE (id);
    CREATE TABLE t PARTITION OF root (PRIMARY KEY (id), FOREIGN KEY (r) REFERENCES parent) DEFAULT;
    CREATE FUNCTION parse(text) RETURNS s.mood LANGUAGE sql AS 'SELECT NULL::s.mood'"""


@pytest.mark.parametrize(
    "statements",
    [
        [
            "ALTER TYPE s.mood RENAME TO temper",
            "ALTER SCHEMA s RENAME TO z",
            "ALTER TYPE pair ADD ATTRIBUTE b numeric(5, 2)",
            "ALTER TYPE pair RENAME ATTRIBUTE b TO c",
            "ALTER TABLE parent RENAME id TO number",
            "ALTER TABLE root RENAME TO trunk",
            "ALTER INDEX t_pkey RENAME TO t_key",
        ],
        [
            "CREATE CAST (text AS s.mood) WITH FUNCTION parse",
            "DROP FUNCTION parse CASCADE",
            "ALTER TABLE whole ATTACH PARTITION parent DEFAULT",
            "ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES t",
            "DROP TABLE other",
            "DROP TABLE whole CASCADE",
            "CREATE INDEX ON root (p)",
            "DROP TYPE s.mood CASCADE",
            "ALTER TABLE root DETACH PARTITION t",
        ],
    ],
    ids=["names", "links"],
)
@pytest.mark.quick("names")
def test_a_table_is_reloaded_after_ddl_on_what_it_is_built_from(pipe, statements):
    pipe.schema(INDIRECT)
    pipe.start_both()
    apply(pipe, "ALTER TABLE other ADD v int; INSERT INTO t VALUES (0)")
    assert loads(pipe) == 0
    for number, statement in enumerate(statements, 1):
        apply(pipe, f"{statement}; INSERT INTO t VALUES ({number})")
        assert loads(pipe) == 1, statement
    pipe.assert_equal()


@pytest.mark.parametrize(
    "statement",
    [
        'DROP TYPE "Shape" CASCADE',
        "DROP SCHEMA s CASCADE",
        'SET search_path = s; /* " */ DROP TABLE Base CASCADE',
        "DROP FUNCTION bucket CASCADE",
        "ALTER TABLE typed RENAME TO shaped; ALTER SCHEMA s RENAME TO z",
    ],
)
@pytest.mark.quick(statement='DROP TYPE "Shape" CASCADE')
def test_a_table_that_ddl_drops_or_renames_indirectly_takes_its_records_along(pipe, statement):
    pipe.schema("""
        CREATE TYPE "Shape" AS (id int); CREATE TABLE typed OF "Shape";
        CREATE SCHEMA s; CREATE TABLE s.base (id int); CREATE TABLE heir () INHERITS (s.base);
        CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1';
        CREATE TABLE part (id int) PARTITION BY LIST (bucket(id)); CREATE TABLE leaf PARTITION OF part DEFAULT""")
    pipe.start_both()
    apply(pipe, statement)
    tables = pipe.target.rows("""
        SELECT relname::text, oid FROM pg_class WHERE relname IN ('typed', 'shaped', 'base', 'heir', 'leaf')""")
    assert (
        sorted(tables)
        == pipe.target.rows("""
        SELECT table_name, relid::oid FROM millrace.apply_table
        FULL JOIN millrace.table_writer ON relid = to_regclass(schema_name || '.' || table_name) ORDER BY 1""")
    )


@pytest.mark.slow
def test_a_script_of_an_ordinary_role_needs_no_lock_for_each_statement(pipe):
    role = become(pipe, "ordinary")
    pipe.schema(f"{role} CREATE TABLE item (id int PRIMARY KEY)")
    pipe.start_both()
    script = "".join(f"COMMENT ON TABLE item IS '{i}';" for i in range(400))
    with pipe.target.open_transaction("INSERT INTO item VALUES (1)") as blocker:
        pipe.source.script(f"{role} BEGIN; {script} INSERT INTO item VALUES (1); COMMIT")
        waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
        [(server,)] = eventually(lambda: pipe.target.rows(waiting), "the script to reach its end")
        assert pipe.target.value("SELECT count(*) FROM pg_locks WHERE pid = %s", server) < 300
        blocker.rollback()
    pipe.assert_equal()
    assert not pipe.target.rows("""
        SELECT FROM pg_proc WHERE proname LIKE 'millrace_run_ddl%' AND (prosecdef OR proowner <> 10)""")


def commit_one_by_one(pipe, numbers):
    pipe.target.server.psql("SELECT pg_stat_statements_reset()")
    for number in numbers:
        pipe.source.script(f"INSERT INTO t VALUES ({number})")
        eventually(lambda n=number: n in ids(pipe.target, "t"), "the row")


def test_a_commit_does_not_read_all_partitions_or_grants_and_still_sees_them_change(pipe):
    [reader] = pipe.roles("reader")
    pipe.config["apply"]["parallelism"] = 1
    pipe.source.script("CREATE TABLE t (id int PRIMARY KEY, n int)")
    create = (
        f"CREATE TABLE p%s PARTITION OF t FOR VALUES IN (%1$s); GRANT SELECT ON p%1$s TO {reader}"
    )
    pipe.target.script(f"""
        CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY LIST (id); CREATE TABLE seen (id int);
        {each_alone(f"EXECUTE format('{create}', i)", 250)}""")
    pipe.start_both()
    commit_one_by_one(pipe, range(1, 11))
    commit_one_by_one(pipe, range(11, 21))
    assert buffers(pipe, "query ~ 'check_version'") == 0
    searches = "NOT toplevel AND query ~ 'pg_shdepend.*OFFSET.*owned'"
    sql = f"SELECT coalesce(sum(calls), 0) {APPLYING.format(pipe.name)} AND {searches}"
    assert int(pipe.target.server.psql(sql)) < 10

    pipe.target.script("""
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen VALUES (NEW.n); RETURN NEW; END $$;
        CREATE TRIGGER see AFTER UPDATE ON p1 FOR EACH ROW EXECUTE FUNCTION see();
        ALTER TABLE p1 ENABLE ALWAYS TRIGGER see""")
    updates = "".join(f"UPDATE t SET n = {n} WHERE id = 1;" for n in (1, 2, 3))
    apply(pipe, f"BEGIN; {updates} COMMIT")
    assert ids(pipe.target, "seen") == [1, 2, 3]

    commit_one_by_one(pipe, [21, 22])
    pipe.target.script(f"ALTER FUNCTION see OWNER TO {reader}")
    commit_one_by_one(pipe, [23])
    assert "created role millrace_login" in pipe.processes[1].log


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ADD extra int",
        "CREATE UNIQUE INDEX CONCURRENTLY ON t (n)",
        "CREATE TABLE child (id int REFERENCES t)",
        "CREATE PUBLICATION onward FOR TABLE t",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL)",
        "ALTER SCHEMA public RENAME TO old; CREATE SCHEMA public; CREATE TABLE t (LIKE old.t)",
    ],
)
def test_a_change_on_the_target_is_seen_in_a_table_that_is_written_often(pipe, change):
    pipe.config["apply"]["parallelism"] = 1
    pipe.schema("CREATE TABLE t (id int PRIMARY KEY, n int)")
    pipe.start_both()
    commit_one_by_one(pipe, range(10))
    pipe.target.script(change)
    commit_one_by_one(pipe, [10])
    assert loads(pipe) == 1
