"""A table that takes the name of a replicated one flows on, whatever the rules made of it before."""

import pytest

from harness import eventually, ids

ORDERS = """
    CREATE TABLE orders (id serial PRIMARY KEY, email varchar(80) NOT NULL, total int CHECK (total > 0));
    CREATE INDEX by_total ON orders (total)"""
BUILD = """
    CREATE TABLE {0} (LIKE orders INCLUDING ALL); ALTER TABLE {0} ALTER id TYPE bigint, ADD note text DEFAULT 'new';
    INSERT INTO {0} SELECT id, email, 10 * total FROM orders; ALTER SEQUENCE orders_id_seq OWNED BY {0}.id;"""
DROP = "BEGIN; DROP TABLE orders; ALTER TABLE {0} RENAME TO orders; {1} COMMIT;"
RENAME = (
    "BEGIN; ALTER TABLE orders RENAME TO orders_old; ALTER TABLE {0} RENAME TO orders; {1} COMMIT;"
)
WRITES = (
    "UPDATE orders SET total = total + 1; INSERT INTO orders (email, total) VALUES ('SECRET', 5);"
)
TIDY = """
    DROP TABLE IF EXISTS orders_old; ALTER INDEX {0}_pkey RENAME TO orders_pkey;
    ALTER INDEX {0}_total_idx RENAME TO by_total;"""
STAGES = pytest.mark.parametrize("stage", ["capture", "apply"])


@pytest.fixture
def orders(pipe):
    pipe.config["capture"]["ddl"] = True
    pipe.schema(ORDERS)
    pipe.source.script("INSERT INTO orders (email, total) VALUES ('SECRET', 1), ('SECRET', 2)")


def copies(pipe):
    return [record["table"] for record in pipe.topic.records("copy_begin")]


@STAGES
@pytest.mark.parametrize(
    ("rules", "name", "swap"),
    [
        ("negative: [{table: ['*_new', '*_old']}]", "orders_new", RENAME),
        ("positive: [{table: orders}]", "_orders_new", RENAME),
        ("negative: [{table: tmp_*}]", "tmp_orders", DROP),
        ("negative: [{table: orders_new}]", "orders_new", RENAME),
    ],
    ids=["negative", "outside", "dropped", "spelled out"],
)
def test_it_ends_equal_twice_over(pipe, orders, stage, rules, name, swap):
    pipe.rules(rules, stage)
    capture, _ = pipe.start_both()
    script = (BUILD + swap + WRITES + TIDY).format(name, WRITES)
    pipe.source.script(script)
    pipe.assert_same()
    capture.stop()
    pipe.source.script(script.replace("ADD note", "ADD remark"))
    pipe.start("capture")
    pipe.assert_same()


@STAGES
@pytest.mark.parametrize(
    "step",
    [
        "mask: {column: email, with: constant, value: x}",
        "mask: {column: email, with: hmac, key: k}",
        "delete_column: email",
    ],
)
def test_masks_hold_for_both_tables_in_a_swap_of_two_steps(pipe, orders, stage, step):
    pipe.target.script("ALTER TABLE orders ALTER email DROP NOT NULL")
    pipe.rules(
        f"negative: [{{table: '*_new'}}]\npositive: [{{table: orders, transform: [{step}]}}, {{}}]",
        stage,
    )
    pipe.start_both()
    pipe.source.script(BUILD.format("orders_new") + "ALTER TABLE orders RENAME TO orders_old")
    pipe.wait()
    pipe.source.script(f"""
        ALTER TABLE orders_new RENAME TO orders; {WRITES} INSERT INTO orders_old VALUES (9, 'SECRET', 9)""")
    pipe.wait()
    for table in ("orders", "orders_old"):
        rows = f"SELECT id, total FROM {table} ORDER BY id"
        assert pipe.target.rows(rows) == pipe.source.rows(rows)
        assert "SECRET" not in pipe.target.script(f"TABLE {table}")
    assert (b"SECRET" in b"".join(pipe.topic.raw())) == (stage == "apply")


@STAGES
@pytest.mark.slow
def test_a_hidden_column_under_another_name_stops_the_swap(pipe, orders, stage):
    pipe.rules(
        "positive: [{table: orders, transform: [mask: {column: email, with: constant, value: x}]}]",
        stage,
    )
    process = pipe.start_both()[stage == "apply"]
    pipe.source.script(
        "CREATE TABLE orders_new AS SELECT id, email AS address FROM orders;"
        + DROP.format("orders_new", "")
    )
    assert 'was renamed to "address"' in process.failure()
    assert stage == "apply" or b"SECRET" not in b"".join(pipe.topic.raw())


@STAGES
@pytest.mark.slow
def test_without_ddl_a_copy_replaces_the_targets_rows(pipe, orders, stage):
    pipe.config["capture"]["ddl"] = False
    pipe.target.script("ALTER TABLE orders ADD note text")
    pipe.rules("positive: [{table: orders}]", stage)
    pipe.start_both()
    pipe.source.script((BUILD + RENAME + TIDY).format("orders_new", WRITES))
    pipe.assert_equal()


@STAGES
@pytest.mark.slow
def test_a_rule_may_give_the_table_another_name(pipe, orders, stage):
    pipe.target.script("ALTER TABLE orders RENAME TO sales; ALTER TABLE sales ADD note text")
    pipe.rules("positive: [{table: orders, transform: [rename_table: sales]}]", stage)
    pipe.start_both()
    pipe.source.script((BUILD + RENAME).format("orders_new", WRITES) + "DROP TABLE orders_old")
    pipe.wait()
    assert pipe.target.rows("TABLE sales ORDER BY id") == pipe.source.rows(
        "TABLE orders ORDER BY id"
    )


@STAGES
@pytest.mark.slow
def test_a_partitioned_table_comes_with_its_partitions(pipe, orders, stage):
    pipe.rules("negative: [{table: '*_new'}]", stage)
    pipe.start_both()
    pipe.source.script(
        """
        CREATE TABLE orders_new (id int GENERATED BY DEFAULT AS IDENTITY (START 3) PRIMARY KEY, email text, total int)
            PARTITION BY RANGE (id);
        CREATE INDEX ON orders_new (email); COMMENT ON COLUMN orders_new.total IS 'it''s'; GRANT SELECT ON orders_new TO PUBLIC;
        CREATE TABLE low PARTITION OF orders_new FOR VALUES FROM (0) TO (100); INSERT INTO orders_new TABLE orders;"""
        + DROP.format("orders_new", WRITES)
        + "CREATE TABLE high PARTITION OF orders DEFAULT; INSERT INTO orders VALUES (500)"
    )
    pipe.assert_same()


@pytest.mark.slow
@STAGES
@pytest.mark.parametrize("swap", [DROP, RENAME], ids=["dropped", "renamed"])
def test_readers_see_the_old_rows_until_the_copy_ends(pipe, orders, stage, swap):
    mask = "mask: {column: email, with: constant, value: x}"
    pipe.rules(f"positive: [{{table: orders, transform: [{mask}]}}]", stage)
    pipe.start_both()
    # The copy's snapshot waits for this transaction.
    with pipe.source.open_transaction("SELECT pg_current_xact_id()"):
        pipe.source.script((BUILD + swap).format("orders_new", ""))
        eventually(lambda: pipe.target.value("SELECT to_regclass('orders_new_pkey')"), "the swap")
        assert pipe.target.rows("TABLE orders ORDER BY id") == [
            (1, "x", 1, "new"),
            (2, "x", 2, "new"),
        ]
    pipe.wait()
    assert pipe.target.rows("SELECT total FROM orders ORDER BY id") == [(10,), (20,)]


@pytest.mark.slow
def test_it_brings_its_types_and_leaves_out_what_the_target_lacks(pipe, orders):
    pipe.source.script("CREATE TABLE customer (id int PRIMARY KEY)")
    pipe.capture_rules("positive: [{table: orders}]")
    pipe.start_both()
    pipe.source.script("""
        CREATE TYPE state AS ENUM ('open'); CREATE TABLE built (id int PRIMARY KEY, s state, buyer int REFERENCES customer);
        INSERT INTO built VALUES (7, 'open'); BEGIN ISOLATION LEVEL SERIALIZABLE; DROP TABLE orders;
        ALTER TABLE built RENAME TO orders; COMMIT""")
    pipe.wait()
    assert pipe.target.rows("TABLE orders") == [(7, "open", None)]


@STAGES
@pytest.mark.slow
def test_a_whole_schema_can_be_swapped_in(pipe, stage):
    pipe.config["capture"]["ddl"] = True
    pipe.schema("CREATE SCHEMA live; CREATE TABLE live.a (id int PRIMARY KEY)")
    pipe.rules("negative: [{schema: [staging, old]}]", stage)
    pipe.start_both()
    pipe.source.script("""
        CREATE SCHEMA staging; CREATE TABLE staging.a (id int PRIMARY KEY, v text); INSERT INTO staging.a VALUES (1, 'new');
        BEGIN; ALTER SCHEMA live RENAME TO old; ALTER SCHEMA staging RENAME TO live; COMMIT; INSERT INTO live.a VALUES (2)""")
    pipe.wait()
    assert ids(pipe.target, "live.a") == [1, 2]


@pytest.mark.slow
def test_a_table_that_readers_have_had_all_along_is_not_copied(pipe, orders):
    pipe.rules("negative: [{table: tmp_*}]")
    pipe.start_both()
    pipe.source.script((BUILD + RENAME + TIDY).format("orders_new", WRITES))
    pipe.assert_same()
    assert copies(pipe) == ["orders"]


@STAGES
@pytest.mark.slow
def test_a_swap_can_be_taken_back(pipe, orders, stage):
    pipe.rules("negative: [{table: ['*_new', '*_old']}]", stage)
    pipe.start_both()
    pipe.source.script((BUILD + RENAME).format("orders_new", WRITES))
    pipe.wait()
    pipe.source.script(f"""
        BEGIN; ALTER TABLE orders RENAME TO orders_new; ALTER TABLE orders_old RENAME TO orders; {WRITES} COMMIT""")
    pipe.wait()
    assert pipe.target.rows("TABLE orders ORDER BY id") == pipe.source.rows(
        "TABLE orders ORDER BY id"
    )


@STAGES
@pytest.mark.slow
def test_the_rows_that_an_archive_has_kept_outlive_the_swap(pipe, orders, stage):
    pipe.rules("negative: [{table: ['*_new', '*_old']}, {table: orders, ops: [delete]}]", stage)
    pipe.start_both()
    pipe.source.script(
        f"DELETE FROM orders WHERE id = 1; {BUILD} {RENAME} DROP TABLE orders_old".format(
            "orders_new", ""
        )
    )
    pipe.wait()
    assert (ids(pipe.target, "orders"), ids(pipe.target, "orders_old")) == ([1, 2], [1, 2])


@pytest.mark.slow
def test_a_table_that_is_only_rotated_out_of_the_rules_stays_on_the_target(pipe, orders):
    pipe.capture_rules("positive: [{table: orders}]")
    pipe.start_both()
    pipe.source.script("""
        ALTER TABLE orders RENAME TO orders_2026; CREATE TABLE orders (id int); DROP TABLE orders_2026""")
    pipe.wait()
    assert ids(pipe.target, "orders_2026") == [1, 2]
