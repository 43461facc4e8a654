"""An index that the source builds concurrently does not stop the stream while the target builds it."""

import contextlib

import pytest

from harness import eventually, ids

# On the target, a build takes as long as a test holds the lock.
SCHEMA = """
    CREATE TABLE big (id int PRIMARY KEY, n int);
    CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        WHILE n = 1 AND EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 42
                                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) LOOP
            PERFORM pg_sleep(0.02);
        END LOOP;
        RETURN n;
    END $$;"""
BUILDING = """SELECT usename FROM pg_stat_activity
              WHERE datname = current_database() AND query LIKE 'CREATE%INDEX CONCURRENTLY%' AND wait_event = 'PgSleep'"""
INDEXES = "SELECT indexrelid::regclass::text, indisvalid FROM pg_index WHERE indrelid = 'big'::regclass ORDER BY 1"


@contextlib.contextmanager
def slow_build(pipe, sql):
    """Keeps the target's build of `sql` under way, and gives the role that runs it."""
    with pipe.target.connect() as connection:
        connection.cursor().execute("SELECT pg_advisory_lock(42)")
        pipe.source.script(sql)
        yield eventually(lambda: pipe.target.rows(BUILDING), "the build")[0][0]


@pytest.mark.parametrize(
    ("owner", "author", "builder"),
    [
        ("postgres", "postgres", "postgres"),
        ("tenant", "tenant", "millrace_login_"),
        ("tenant", "postgres", "postgres"),
    ],
)
@pytest.mark.quick(author="tenant")
@pytest.mark.threaded
def test_rows_and_other_ddl_arrive_during_a_build(pipe, item, owner, author, builder):
    owner, author = (role.replace("tenant", f"tenant_{pipe.name}") for role in (owner, author))
    if owner != "postgres":
        pipe.schema(f"CREATE ROLE {owner}; GRANT CREATE ON SCHEMA public TO {owner}")
    pipe.schema(f"SET ROLE {owner}; {SCHEMA}")
    pipe.source.script("INSERT INTO big VALUES (1, 1)")
    pipe.start_both()
    build = f"SET ROLE {author}; CREATE UNIQUE INDEX CONCURRENTLY by_n ON big (slow(n))"
    with slow_build(pipe, build) as role:
        assert role.startswith(builder)
        pipe.source.script("""
            CREATE INDEX CONCURRENTLY second ON big (n); ALTER TABLE item ADD note text;
            INSERT INTO big VALUES (2, 2); INSERT INTO item VALUES (4)""")
        eventually(lambda: 4 in ids(pipe.target), "the later rows")
        assert ids(pipe.target, "big") == [1, 2]
        assert pipe.run("wait", "--timeout", "1").returncode != 0
        pipe.source.script("ALTER INDEX by_n RENAME TO renamed")
        pipe.processes[1].await_log("has yet to finish building index by_n")
    pipe.assert_equal()
    assert pipe.target.rows(INDEXES) == [("big_pkey", True), ("renamed", True), ("second", True)]


def test_a_build_survives_a_crash_and_a_failure(pipe):
    pipe.schema(SCHEMA)
    pipe.source.script("INSERT INTO big VALUES (1, 1), (2, 2)")
    _, apply = pipe.start_both()
    pipe.target.script("INSERT INTO big VALUES (3, 2)")
    with slow_build(pipe, "CREATE UNIQUE INDEX CONCURRENTLY by_n ON big (slow(n))"):
        apply.kill()
        eventually(lambda: not pipe.target.rows(BUILDING), "the build to end")
        assert ("by_n", False) in pipe.target.rows(INDEXES)
    pipe.start("apply").await_log("could not build index public.by_n")

    pipe.source.script("ALTER TABLE big ADD note text")
    eventually(lambda: pipe.errors("list", "--json"), "the later statement to be parked")
    pipe.target.script("DELETE FROM big WHERE id = 3")
    eventually(lambda: ("by_n", True) in pipe.target.rows(INDEXES), "the next attempt")
    eventually(lambda: not pipe.target.rows("TABLE millrace.postponed_ddl"), "its record")
    pipe.errors("retry", "--all")
    pipe.assert_same()


def test_later_ddl_in_the_same_transaction_gets_its_index_at_once(pipe):
    """An index that REINDEX has made valid is sent along with the next statement on its table."""
    pipe.schema(SCHEMA)
    pipe.source.script("INSERT INTO big VALUES (1, 1), (2, 1)")
    pipe.start_both()[0].stop()
    with pytest.raises(RuntimeError, match="is duplicated"):
        pipe.source.script("CREATE UNIQUE INDEX CONCURRENTLY by_n ON big (slow(n))")
    pipe.source.script("""DELETE FROM big WHERE id = 2; REINDEX INDEX by_n;
                          ALTER TABLE big ADD note text; ALTER INDEX by_n RENAME TO renamed""")
    with pipe.target.connect() as connection:
        connection.cursor().execute("SELECT pg_advisory_lock(42)")
        pipe.start("capture")
        slow = """SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'
                  AND query LIKE '%begin_ddl%'"""
        eventually(lambda: pipe.target.rows(slow), "the second attempt")
    pipe.assert_same()
