"""Tables without a key or an index, or with deferred checks, are applied in sets too."""

import random

import pytest

from harness import each_alone, eventually, ids, on_each_insert

SESSIONS = """SELECT FROM pg_stat_activity
              WHERE application_name ~ '^millrace apply' AND datname = current_database()"""
KEYLESS = "CREATE TABLE {} (id int, n numeric, note text, doc json, big text)"
# Every row has an equal, and another that differs only in the scale of n.
KEYLESS_ROWS = """
    INSERT INTO {} SELECT g / 4, CASE WHEN g % 4 < 2 THEN 1.0 ELSE 1.00 END, nullif(g / 4 % 3, 0), '{{"a":  1}}',
                          CASE WHEN g < 8 THEN (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i) END
    FROM generate_series(0, 1999) g"""


def stop(pipe, apply):
    """A backend reports its statistics when it ends."""
    apply.stop()
    eventually(lambda: not pipe.target.rows(SESSIONS), "apply's sessions to end")


def statistics(pipe, column):
    return dict(pipe.target.rows(f"SELECT relname, {column} FROM pg_stat_user_tables"))


def queue(pipe, sql):
    stop(pipe, pipe.start_both()[1])
    pipe.source.script(sql)
    pipe.await_published()


def drain(pipe, column="seq_scan"):
    """Applies the backlog, and returns what that has added to each table's counter."""
    before = statistics(pipe, column)
    apply = pipe.start("apply")
    pipe.wait()
    stop(pipe, apply)
    return {name: (n or 0) - (before[name] or 0) for name, n in statistics(pipe, column).items()}


def statements(pipe, table):
    """How many statements wrote the rows that the table has."""
    return pipe.target.value(f"SELECT count(DISTINCT (xmin::text, cmin::text)) FROM {table}")


def assert_same_rows(pipe, *tables):
    for table in tables:
        sql = f"SELECT t::text FROM {table} t ORDER BY 1"
        assert pipe.target.rows(sql) == pipe.source.rows(sql)


@pytest.mark.sanitized
def test_a_backlog_reads_a_table_without_a_key_a_few_times(pipe):
    tables = ["bag", "parted", "owned", "checked"]
    pipe.rules(tables={"public.owned": {"owns": "id >= 0"}})
    pipe.source.script(";".join(f"{KEYLESS};{KEYLESS_ROWS}".format(t, t) for t in tables))
    pipe.target.script(f"""
        {";".join(KEYLESS.format(t) for t in tables if t != "parted")};
        ALTER TABLE checked ADD own serial UNIQUE DEFERRABLE;
        {KEYLESS.format("parted")} PARTITION BY HASH (id);
        CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    changes = """
        UPDATE {0} SET id = id + 1 WHERE n::text = '1.0';
        DELETE FROM {0} WHERE ctid IN (SELECT min(ctid) FROM {0} WHERE id % 5 = 0 GROUP BY id);"""
    hot_rows = """UPDATE {0} SET n = n + 1 WHERE id = i % 3; INSERT INTO {0} (id) VALUES (1000 + i);
                  DELETE FROM {0} WHERE id = 998 + i"""
    queue(
        pipe,
        "".join(changes.format(t) for t in tables)
        + each_alone(";".join(hot_rows.format(t) for t in tables), 200),
    )
    scans = drain(pipe)
    assert max(scans[t] for t in ["bag", "part0", "part1", "owned", "checked"]) < 300, scans
    pipe.target.script("ALTER TABLE checked DROP own")
    assert_same_rows(pipe, *tables)


def test_a_backlog_reads_a_table_a_few_times_if_no_index_covers_its_key(pipe):
    types = {"plain": "int", "declared": "int", "inexact": "float8", "strict": "int"}
    pipe.rules(
        tables={
            "public.declared": {"key_columns": ["id"]},
            "public.strict": {"allow_duplicate_rows": False},
        }
    )
    for table, kind in types.items():
        pipe.schema(f"CREATE TABLE {table} (id {kind}, v int)")
        if table != "strict":
            pipe.source.script(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
    changes = """INSERT INTO {0} SELECT generate_series(1, 1000), 0; UPDATE {0} SET v = 1;
                 UPDATE {0} SET id = -id WHERE id > 500; DELETE FROM {0} WHERE abs(id)::int % 2 = 0;"""
    queue(pipe, "".join(changes.format(t) for t in types))
    scans = drain(pipe)
    assert max(scans[t] for t in types) < 20, scans
    assert_same_rows(pipe, *types)


@pytest.mark.slow
def test_one_statement_finds_the_rows_whatever_their_type(pipe):
    labels = ", ".join(f"'m{number}'" for number in range(1, 31))
    values = {
        "mood": "('m' || g)::mood",
        "positive": "g",
        "money": "g",
        "char(5)": "g",
        "varchar(5)": "g",
        "name": "g",
        'text COLLATE "POSIX"': "g",
        "text": "repeat(g::text, 2500)",
        "citext": "'Aa' || g",
        "numeric(5,2)": "g",
        "float4": "g / 7.0",
        "timestamptz(0)": "to_timestamp(g)",
        "cidr": "('10.0.0.' || g)::cidr",
        "bytea": "int4send(g)",
        "int[]": "ARRAY[g, NULL]",
        "jsonb": "to_jsonb(g)",
        "pair": "ROW(nullif(g, 2), NULL)::pair",
        "bit(8)": "g::bit(8)",
    }
    pipe.schema(f"""CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ({labels});
                    CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE pair AS (a int, b text)""")
    tables = []
    for number, (kind, value) in enumerate(values.items()):
        for table, rows in {f"full{number}": "g", f"nulls{number}": "nullif(g, 1)"}.items():
            tables.append(table)
            pipe.schema(f"""
                CREATE TABLE {table} (x {kind}, v int, twice int GENERATED ALWAYS AS (2 * v) STORED,
                                      n int GENERATED ALWAYS AS IDENTITY (MAXVALUE 2 CYCLE));
                CREATE INDEX ON {table} (x)""")
            pipe.source.script(f"""INSERT INTO {table} SELECT CASE WHEN {rows} > 0 THEN {value} END, 0
                                   FROM generate_series(1, 30) g""")
    pipe.start_both()
    for table in tables:
        pipe.source.script(f"UPDATE {table} SET v = 1")
    pipe.assert_equal()
    # PostgreSQL 18 sends a generated column that the copy lacked, so the first update runs alone.
    counts = {table: statements(pipe, table) for table in tables}
    assert max(counts.values()) <= 2, counts


@pytest.mark.parametrize("analyzed", [True, False])
@pytest.mark.quick(analyzed=True)
def test_a_few_rows_use_an_index_and_many_parts_do_not_each_read_the_table(pipe, analyzed):
    pipe.config["apply"]["txn_lcr_spill_threshold"] = 500
    for table, column in {"few": "id", "many": "v"}.items():
        pipe.schema(f"""CREATE TABLE {table} (note text, id int, v int) WITH (autovacuum_enabled = off);
                        CREATE INDEX ON {table} ({column})""")
        pipe.source.script(f"INSERT INTO {table} SELECT 'x', generate_series(1, 20000), 0")
    queue(pipe, "UPDATE few SET v = 1 WHERE id % 1000 = 0; UPDATE many SET v = 1")
    pipe.target.script("ANALYZE few, many" if analyzed else "ANALYZE many")
    read = drain(pipe, "seq_tup_read + idx_tup_fetch")
    assert read["few"] < 100 and read["many"] < 3 * 20000, read
    assert_same_rows(pipe, "few", "many")


def test_a_key_that_two_rows_have_is_ambiguous_even_if_both_are_updated(pipe):
    pipe.schema("CREATE TABLE t (k float8, v text)")
    pipe.source.script("INSERT INTO t SELECT greatest(g, 1), g FROM generate_series(0, 10) g")
    pipe.rules(tables={"public.t": {"key_columns": ["k"], "compare_old_values": False}})
    pipe.start_both()
    pipe.source.script("UPDATE t SET k = k + 100")
    assert len(pipe.parked()) == 1
    assert pipe.target.value("SELECT max(k) FROM t") == 10


@pytest.mark.slow
def test_changes_that_follow_each_other_are_told_by_a_key_in_any_order(pipe):
    pipe.schema("CREATE TABLE t (a float8, b float8)")
    pipe.source.script("INSERT INTO t SELECT 0, g FROM generate_series(1, 50) g")
    pipe.rules(tables={"public.t": {"key_columns": ["b", "a"]}})
    queue(pipe, "BEGIN; UPDATE t SET a = a + 1; UPDATE t SET a = a + 1; COMMIT")
    assert drain(pipe)["t"] < 10
    assert_same_rows(pipe, "t")


def test_a_missing_or_ambiguous_row_among_many_is_parked(pipe):
    tables = ["bag", "strict", "unindexed", "owned", "declared"]
    pipe.rules(
        tables={
            "public.strict": {"allow_duplicate_rows": False},
            "public.owned": {"owns": "site = 'here'"},
            "public.declared": {"key_columns": ["id"]},
        }
    )
    for table in tables:
        pipe.schema(f"CREATE TABLE {table} (id int, n numeric, site text DEFAULT 'here')")
        pipe.source.script(f"INSERT INTO {table} SELECT generate_series(1, 50), 1.0")
    pipe.source.script("ALTER TABLE unindexed ADD PRIMARY KEY (id)")
    pipe.start_both()
    # In two tables, one row too many and one too few would give the right count.
    pipe.target.script("""
        UPDATE bag SET n = 1.00 WHERE id = 7; UPDATE strict SET id = 7 WHERE id = 8;
        UPDATE unindexed SET id = 7 WHERE id = 8; UPDATE owned SET site = 'there' WHERE id = 7;
        INSERT INTO declared VALUES (57)""")
    for table in tables[:-1]:
        pipe.source.script(f"UPDATE {table} SET n = 2")
        pipe.wait(status=4)
    pipe.source.script("INSERT INTO declared SELECT generate_series(51, 99)")
    assert pipe.parked("table", "seq") == [(f"public.{table}", 6) for table in tables]


def test_a_backlog_with_deferred_checks_takes_few_statements(pipe):
    pipe.config["apply"]["enforce_foreign_keys"] = True
    pipe.schema("""
        CREATE TABLE ranked (id int PRIMARY KEY, v int, rank int UNIQUE DEFERRABLE);
        CREATE TABLE queue (pos int PRIMARY KEY DEFERRABLE, job text);
        CREATE TABLE booking (id int PRIMARY KEY, during int4range, EXCLUDE USING gist (during WITH &&) DEFERRABLE);
        CREATE TABLE orders (id int PRIMARY KEY, code text COLLATE "C" UNIQUE, v int);
        CREATE TABLE line (id int PRIMARY KEY, orders int REFERENCES orders ON DELETE CASCADE,
                           code text COLLATE "C" REFERENCES orders (code) ON UPDATE SET NULL)""")
    pipe.source.script("""INSERT INTO ranked SELECT g, 0, g FROM generate_series(1, 2000) g;
                          INSERT INTO queue SELECT g, 'job ' || g FROM generate_series(1, 2000) g""")
    changes = """
        UPDATE ranked SET v = 1, rank = 2001 - rank WHERE id IN (i, 2001 - i);
        UPDATE queue SET pos = 2001 - pos WHERE pos IN (i, 2001 - i);
        INSERT INTO booking VALUES (i, int4range(i, i + 1));
        INSERT INTO orders VALUES (i, i, 0); INSERT INTO line VALUES (i, i, i);
        UPDATE orders SET v = 1 WHERE id = i - 1; DELETE FROM orders WHERE id = i - 7 AND i % 3 = 0"""
    queue(pipe, each_alone(changes, 1000))
    assert drain(pipe, "idx_scan")["row_note"] < 1000
    tables = ["ranked", "queue", "booking", "orders", "line"]
    counts = {table: statements(pipe, table) for table in tables}
    assert max(counts.values()) < 100, counts
    assert_same_rows(pipe, *tables)


@pytest.mark.parametrize("spill_threshold", [20, 10000])
@pytest.mark.quick(spill_threshold=20)
def test_a_violation_in_a_backlog_parks_its_own_transaction(pipe, spill_threshold):
    pipe.config["apply"] |= {
        "enforce_foreign_keys": True,
        "txn_lcr_spill_threshold": spill_threshold,
    }
    pipe.schema("""CREATE TABLE parent (id int PRIMARY KEY);
                   CREATE TABLE t (id int PRIMARY KEY, u int, during int4range, parent int)""")
    pipe.source.script(
        "INSERT INTO parent VALUES (1), (2); INSERT INTO t (id, parent) VALUES (0, 2)"
    )
    pipe.target.script("""ALTER TABLE t ADD UNIQUE (u) DEFERRABLE, ADD FOREIGN KEY (parent) REFERENCES parent,
                          ADD EXCLUDE USING gist (during WITH &&) DEFERRABLE""")
    backlog = """
        INSERT INTO t VALUES (i, CASE i WHEN 50 THEN 49 ELSE i END, int4range(i - (i = 100)::int, i + 1),
                              CASE i WHEN 150 THEN 9 ELSE 1 END);
        COMMIT; DELETE FROM parent WHERE id = 2 AND i = 200"""
    large = "INSERT INTO t (id, parent) SELECT 1000 + g, CASE g WHEN 13 THEN 8 END FROM generate_series(0, 49) g"
    queue(pipe, each_alone(backlog, 250) + large)
    pipe.start("apply")
    failed = [
        entry[1:] for entry in pipe.parked("state", "sqlstate", "seq") if entry[0] == "failed"
    ]
    assert failed == [("23505", 0), ("23P01", 0), ("23503", 0), ("23503", 0), ("23503", 13)]
    assert ids(pipe.target, "t") == [i for i in range(251) if i not in (50, 100, 150)]
    assert ids(pipe.target, "parent") == [1, 2]


FAMILY = """CREATE TABLE parent (id int PRIMARY KEY, code int UNIQUE); CREATE TABLE child (id int PRIMARY KEY, parent int, v int);
            INSERT INTO parent SELECT g, g FROM generate_series(1, 9) g; INSERT INTO child VALUES (1, 1, 0), (2, 2, 0)"""


@pytest.mark.parametrize(
    ("action", "changes", "children", "parked"),
    [
        (
            "ON DELETE SET NULL",
            "DELETE FROM parent WHERE id = 1; INSERT INTO parent VALUES (1, 1)",
            [(1, None), (2, 2)],
            [],
        ),
        (
            "ON DELETE CASCADE",
            "DELETE FROM parent WHERE id = 1; UPDATE child SET parent = 2 WHERE id = 1",
            [(2, 2)],
            [("public.child",)],
        ),
        (
            "ON UPDATE SET NULL",
            "UPDATE parent SET code = 0 WHERE id = 1; UPDATE parent SET code = 1 WHERE id = 1",
            [(1, None), (2, 2)],
            [],
        ),
        (
            "ON DELETE CASCADE",
            "INSERT INTO child VALUES (3, 3); DELETE FROM parent WHERE id = 3; UPDATE child SET parent = 2 WHERE id = 3",
            [(1, 1), (2, 2)],
            [("public.child",)],
        ),
    ],
    ids=["parent returns", "child leaves", "key returns", "child comes and leaves"],
)
@pytest.mark.quick("parent returns", "child comes and leaves")
def test_a_cascade_that_later_transactions_would_hide_still_runs(
    pipe, action, changes, children, parked
):
    pipe.config["apply"] |= {"enforce_foreign_keys": True, "parallelism": 1}
    pipe.config["capture"]["copy"] = False
    pipe.schema(FAMILY)
    pipe.target.script(
        f"ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent (code) {action}"
    )
    filler = each_alone("UPDATE child SET v = i WHERE id = 2", 40)
    queue(pipe, f"{filler} {changes}; {filler}")
    pipe.start("apply")
    if parked:
        assert pipe.parked("table") == parked
    else:
        pipe.wait()
    assert pipe.target.rows("SELECT id, parent FROM child ORDER BY id") == children


@pytest.mark.slow
def test_two_servers_cannot_each_insert_one_of_two_overlapping_rows(pipe):
    pipe.schema(
        "CREATE TABLE t (id int PRIMARY KEY, during int4range); CREATE TABLE gate (id int PRIMARY KEY)"
    )
    pipe.target.script("ALTER TABLE t ADD EXCLUDE USING gist (during WITH &&) DEFERRABLE")
    # The first transaction must be slow but not blocked, or the others would roll back for it.
    pause = "WHILE NOT (SELECT is_called FROM opened) LOOP PERFORM pg_sleep(0.02); END LOOP"
    pipe.target.script("CREATE SEQUENCE opened;" + on_each_insert("gate", pause))
    pipe.start_both()
    assigned = "SELECT count(*) FROM millrace.apply_server WHERE transactions > 0"
    for number, row in enumerate(
        ["gate VALUES (1)", "t VALUES (1, '[1,5)')", "t VALUES (2, '[2,6)')"]
    ):
        pipe.source.script(f"INSERT INTO {row}")
        eventually(lambda number=number: pipe.target.value(assigned) > number)
    pipe.target.script("SELECT nextval('opened')")
    assert pipe.parked("sqlstate") == [("23P01",)]


def random_family_change(dice):
    """Writes no orphan: whether one that is soon removed is noticed depends on where a batch ends."""
    key, other, child = (dice.randrange(1, 300) for _ in range(3))
    return dice.choices(
        [
            f"INSERT INTO parent VALUES ({key}, {key}) ON CONFLICT DO NOTHING",
            f"INSERT INTO child SELECT {child}, code FROM parent WHERE id = {key} ON CONFLICT DO NOTHING",
            f"UPDATE child SET v = {other} WHERE id = {child} AND parent IN (SELECT code FROM parent)",
            f"UPDATE child SET parent = (SELECT code FROM parent WHERE id = {key}) WHERE id = {child}",
            f"DELETE FROM child WHERE id = {child}",
            f"DELETE FROM child WHERE parent = {key}; DELETE FROM parent WHERE code = {key}",
            f"DELETE FROM parent WHERE code = {key}",
        ],
        weights=[30, 30, 30, 30, 5, 10, 1],
    )[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_shared_checks_leave_the_rows_that_a_check_of_each_transaction_leaves(
    pipe, new_pipeline, seed
):
    dice = random.Random(seed)
    serial = new_pipeline().target
    pipe.config["capture"]["copy"] = False
    pipe.source.script(FAMILY)
    key = "ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent (code) ON DELETE SET NULL"
    for target in (pipe.target, serial):
        target.script(f"{FAMILY}; {key}")
    # A transaction that fires a trigger shares no check.
    serial.script(
        "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
        + "".join(
            f"CREATE TRIGGER t AFTER UPDATE ON {table} EXECUTE FUNCTION nothing();"
            f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER t;"
            for table in ("parent", "child")
        )
    )
    pipe.start("capture").await_log("streaming changes")
    pipe.source.script(
        "".join(f"BEGIN; {random_family_change(dice)}; COMMIT;" for _ in range(3000))
    )
    pipe.await_published()
    for target in (pipe.target, serial):
        settings = {"enforce_foreign_keys": True, "parallelism": 1 + seed}
        pipe.config |= {"target": target.url, "apply": settings}
        apply = pipe.start("apply")
        assert pipe.run("wait", "--timeout", "120").returncode == 0
        apply.stop()
    assert pipe.target.fingerprint() == serial.fingerprint() != pipe.source.fingerprint()
