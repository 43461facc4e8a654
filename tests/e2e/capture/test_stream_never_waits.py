"""Capture's periodic work has its own thread: locks do not hold the stream up, and idle objects
cost little."""

import pytest

from harness import each_alone, eventually, ids

CAPTURE = "application_name ~ '^millrace capture' AND datname = current_database()"


def assert_streams(pipe):
    """Rows arrive, for longer than capture takes to poll the catalog."""
    start = pipe.source.value("SELECT clock_timestamp()")
    while pipe.source.value("SELECT clock_timestamp() < %s + interval '1.5 s'", start):
        new = pipe.source.value("INSERT INTO item SELECT max(id) + 1 FROM item RETURNING id")
        eventually(lambda new=new: new in ids(pipe.target), "a row to arrive")


def await_blocked_capture(pipe):
    sql = f"SELECT FROM pg_stat_activity WHERE {CAPTURE} AND wait_event_type = 'Lock'"
    eventually(lambda: pipe.source.rows(sql), "capture to wait for the lock")


@pytest.mark.threaded
@pytest.mark.parametrize("method", ["wal", "snapshot_log"])
@pytest.mark.quick("wal")
def test_the_stream_reloads_and_stops_while_its_maintenance_waits_for_a_lock(pipe, item, method):
    pipe.config["capture"]["method"] = method
    pipe.capture_rules("positive: [{table: '*'}]")
    capture, _ = pipe.start_both()
    lock = "LOCK millrace.capture_reset"  # Only the check of the slot reads it.
    with pipe.source.open_transaction(lock):
        await_blocked_capture(pipe)
        assert_streams(pipe)
        pipe.capture_rules("positive: [{table: item}]")
        capture.reload()
    pipe.command("resync", "item")
    pipe.assert_equal()
    with pipe.source.open_transaction(lock):
        await_blocked_capture(pipe)
        capture.stop()


def test_a_tables_locked_row_holds_up_only_that_tables_decision(pipe, item):
    pipe.schema("CREATE TABLE altered (id int PRIMARY KEY)")
    capture, _ = pipe.start_both()
    row = "FROM millrace.capture_table WHERE relid = 'altered'::regclass"
    with pipe.source.open_transaction(f"SELECT {row} FOR SHARE"):
        pipe.source.script("ALTER TABLE altered ADD n int")
        capture.await_log("the transaction that alters table public.altered")
        assert_streams(pipe)
        pipe.source.script("CREATE TABLE later (id int PRIMARY KEY)")
        decided = "SELECT shape FROM millrace.capture_table WHERE relid = 'later'::regclass"
        eventually(lambda: pipe.source.value(decided) is not None, "the next table's decision")
    pipe.assert_same()
    assert pipe.source.value("SELECT epoch FROM millrace.capture") == 1


def test_a_locked_capture_row_holds_up_only_wait(pipe, item):
    pipe.start_both()
    with pipe.source.open_transaction("SELECT FROM millrace.capture FOR UPDATE"):
        waiter = pipe.start("wait")
        pipe.await_published()
        assert_streams(pipe)
        assert waiter.popen.poll() is None
    assert waiter.await_exit() == 0


@pytest.mark.slow
def test_tables_that_an_open_create_table_keeps_out_are_copied_in_the_end(pipe, item):
    capture, _ = pipe.start_both()
    with pipe.source.open_transaction("CREATE TABLE slow (id int PRIMARY KEY)"):
        pipe.source.script(
            each_alone("EXECUTE format('CREATE TABLE n%s AS SELECT 1 AS id', i)", 20)
        )
        capture.await_log("to set it up for capture", 20)
        assert_streams(pipe)
        # The retries store no decision again.
        versions = "SELECT array_agg(xmin::text ORDER BY relid) FROM millrace.capture_table"
        before = pipe.source.value(versions)
        assert_streams(pipe)
        assert pipe.source.value(versions) == before
    pipe.assert_same()


def test_a_new_table_is_published_only_once_the_stream_knows_that_it_awaits_a_copy(pipe, item):
    pipe.start_both()
    state = "SELECT state, published FROM millrace.candidate_table WHERE label = 'public.late'"
    # The stream must store a request for a copy of item, and cannot.
    with pipe.source.connect(autocommit=False) as blocker:
        blocker.cursor().execute("SELECT FROM millrace.capture_table FOR SHARE")
        pipe.source.script("ALTER TABLE item ADD r float DEFAULT random()")
        waiting = f"""SELECT FROM pg_stat_activity
                      WHERE {CAPTURE} AND wait_event_type = 'Lock' AND query ~ 'late_copies'"""
        eventually(lambda: pipe.source.rows(waiting), "the stream to wait")
        pipe.source.script("CREATE TABLE late AS SELECT 1 AS id")
        eventually(lambda: pipe.source.rows(state)[0][0], "a decision")
        # Rounds go on: they set up a table that needs no copy.
        pipe.source.script("CREATE TABLE empty (id int PRIMARY KEY)")
        decided = "SELECT up_to_date FROM millrace.candidate_table WHERE label = 'public.empty'"
        eventually(lambda: pipe.source.value(decided), "a later round")
        assert pipe.source.rows(state) == [("new", False)]
    pipe.assert_same()


@pytest.mark.slow
def test_tables_that_are_written_and_altered_while_they_are_admitted(pipe, item):
    pipe.start_both()
    for i in range(8):
        pipe.source.script(f"""
            CREATE TABLE t{i} AS SELECT g AS id, 0 AS n FROM generate_series(1, 3) g;
            ALTER TABLE t{i} ADD PRIMARY KEY (id);
            DO $$ BEGIN
                WHILE NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = 't{i}'::regclass) LOOP
                    UPDATE t{i} SET n = n + 1; COMMIT; PERFORM pg_sleep(0.002);
                END LOOP;
            END $$;
            UPDATE t{i} SET n = -n; INSERT INTO t{i} VALUES (4, 4)""")
    pipe.assert_same()


@pytest.mark.slow
def test_a_new_table_that_needs_no_copy_loses_no_change(pipe, item):
    pipe.capture_rules("positive: [{table: item}, {table: late, ops: [delete, ddl]}]")
    pipe.start_both()
    pipe.source.script("""
        CREATE TABLE late AS SELECT 1 AS id;
        DO $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = 'late'::regclass) LOOP
                COMMIT; PERFORM pg_sleep(0.002);
            END LOOP;
            DELETE FROM late;
        END $$""")
    pipe.await_published()
    assert len(pipe.topic.records("delete")) == 1


def calls(pipe, function):
    sql = "SELECT coalesce(sum(calls), 0) FROM pg_stat_user_functions WHERE funcname = %s"
    return pipe.source.value(sql, function)


def calls_during(pipe, function, clock, ticks):
    """How often `function` runs while the function `clock` runs about `ticks` times."""
    start = calls(pipe, clock)
    eventually(lambda: calls(pipe, clock) > start, clock)
    before, start = calls(pipe, function), calls(pipe, clock)

    def is_over():
        pipe.source.script("UPDATE item SET v = v")
        return calls(pipe, clock) >= start + ticks

    eventually(is_over, clock)
    return calls(pipe, function) - before


def test_tables_are_examined_only_after_the_catalog_has_changed(pipe, item):
    pipe.source.script(f"ALTER DATABASE {pipe.name} SET track_functions = 'all'")
    pipe.start_both()
    pipe.source.script("CREATE TEMP TABLE passing (id serial PRIMARY KEY)")
    # Each look at the catalog's version calls is_two_way(), and each scan record_empty_parents().
    eventually(lambda: not calls_during(pipe, "record_empty_parents", "is_two_way", 2), seconds=40)


@pytest.mark.slow
def test_idle_sequences_are_examined_a_batch_at_a_time(pipe, item):
    pipe.schema(each_alone("EXECUTE 'CREATE SEQUENCE s' || i", 1000))
    pipe.source.script(f"""
        {each_alone("PERFORM nextval('s' || i)", 999)}
        ALTER DATABASE {pipe.name} SET track_functions = 'all'""")
    pipe.start_both()
    # A pass has six batches.
    assert calls_during(pipe, "is_private_schema", "emit_sequence_values", 12) <= 4 * 200

    pipe.source.script("SELECT nextval('s999'), setval('s1000', 50, false)")
    values = "SELECT s999.last_value, s1000.last_value + s1000.is_called::int FROM s999, s1000"
    eventually(lambda: pipe.target.rows(values) == [(2, 50)], "the values, without a wait")


@pytest.mark.slow
def test_a_locked_sequence_holds_up_neither_the_stream_nor_other_sequences(pipe, item):
    pipe.schema(each_alone("EXECUTE 'CREATE SEQUENCE s' || i", 500))
    pipe.start_both()
    with pipe.source.open_transaction("DROP SEQUENCE s1, s250, s498"):
        pipe.source.script("SELECT setval('s2', 7), setval('s251', 7), setval('s500', 7)")
        assert_streams(pipe)
        values = "SELECT count(*) FROM pg_sequences WHERE schemaname = 'public' AND last_value = 7"
        eventually(lambda: pipe.target.value(values) == 3, "the other sequences")
    pipe.assert_same()


@pytest.mark.slow
def test_log_capture_streams_while_a_table_and_its_readers_row_are_locked(pipe, item):
    pipe.config["capture"]["method"] = "snapshot_log"
    pipe.schema("CREATE TABLE other (id int PRIMARY KEY)")
    pipe.start_both()
    with pipe.source.open_transaction(
        "SELECT FROM millrace.snapshot_reader FOR UPDATE; LOCK other"
    ):
        assert_streams(pipe)
    pipe.source.script("INSERT INTO other VALUES (1)")
    pipe.assert_equal()
    eventually(lambda: not pipe.source.rows("TABLE mlog$_item"), "the log to be purged")


@pytest.mark.slow
@pytest.mark.parametrize(("method", "needed"), [("wal", 7), ("snapshot_log", 6)])
def test_check_knows_how_many_connections_capture_needs(pipe, item, method, needed):
    [role] = pipe.roles("capture")
    pipe.source.script(f"""
        ALTER ROLE {role} REPLICATION CONNECTION LIMIT {needed - 1};
        ALTER DATABASE {pipe.name} OWNER TO {role}; ALTER TABLE item OWNER TO {role};
        GRANT CREATE ON SCHEMA public TO {role}""")
    pipe.config["source"] = pipe.source.server.url(pipe.name, role)
    pipe.config["capture"]["method"] = method
    assert f"capture needs {needed} connections" in pipe.command("check", status=4)
    pipe.source.script(f"ALTER ROLE {role} CONNECTION LIMIT {needed}")
    assert "connections" not in pipe.run("check").stdout
    capture = pipe.start("capture").await_log("streaming changes")
    pipe.source.script(f"SELECT millrace.copy_again('{pipe.name}', 'item')")
    capture.await_log("copied table", 2)
    assert "too many connections" not in capture.log
