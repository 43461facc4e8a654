"""One source's copy, TRUNCATE or DDL never touches the rows of another."""

import pytest

from harness import ids

PARTS = """CREATE SCHEMA s; CREATE TABLE s.sale (id int, amount int{}) PARTITION BY RANGE (id);
           CREATE TABLE s.low PARTITION OF s.sale FOR VALUES FROM (0) TO (10);
           CREATE TABLE s.high PARTITION OF s.sale FOR VALUES FROM (10) TO (20)"""
MARK = "positive: [{{transform: [{{add_column: {{column: shop, value: {0}}}}}]}}]\n"
OWNS = "tables: {{s.sale: {{owns: \"shop = '{0}'\"}}}}"


@pytest.fixture
def shops(new_pipeline):
    def start(rules=MARK + OWNS):
        north, south = new_pipeline(), new_pipeline()
        north.target.script(PARTS.format(", shop text"))
        for pipe, shop in ((north, "north"), (south, "south")):
            pipe.source.script(PARTS.format(" , PRIMARY KEY (id)"))
            pipe.config["target"] = north.target.url
            pipe.rules(rules.format(shop))
            pipe.apply = pipe.start_both()[1]
        for pipe, number in ((north, 1), (south, 2)):
            pipe.source.script(f"INSERT INTO s.sale VALUES ({number}, 5), ({number + 10}, 5)")
            pipe.wait()
        return north, south

    return start


def test_a_drop_takes_only_its_own_rows_until_the_last_source_drops(shops):
    north, south = shops()
    north.source.script("DROP TABLE s.low")
    north.wait()
    assert ids(north.target, "s.sale") == [2, 11, 12]
    north.source.script("DROP TABLE s.sale")
    north.wait()
    south.source.script("INSERT INTO s.sale VALUES (3)")
    south.wait()
    assert ids(north.target, "s.sale") == [2, 3, 12]
    south.source.script("DROP TABLE s.sale")
    south.wait()
    assert north.target.value("SELECT to_regclass('s.sale')") is None


@pytest.mark.parametrize("rules", [MARK + OWNS, MARK], ids=["owns", "without"])
@pytest.mark.quick("owns")
def test_ddl_that_would_harm_another_sources_rows_is_parked(shops, rules):
    north, south = shops(rules)
    north.source.script(
        "ALTER TABLE s.sale ADD note varchar(5); ALTER TABLE s.sale ALTER note TYPE text"
    )
    north.wait()
    before = north.target.fingerprint()
    for sql, harm in [
        ("ALTER TABLE s.sale ALTER amount TYPE bigint USING amount * 100", "change values in"),
        ("ALTER TABLE s.sale RENAME note TO remark", "rename a column of"),
        ("ALTER TABLE s.sale DROP amount", "drop or rename a column of"),
        ("ALTER TABLE s.high RENAME TO upper", "rename table"),
        ("ALTER TABLE s.sale DETACH PARTITION s.low", "detach table"),
        ("DROP SCHEMA s CASCADE", "drop table"),
    ]:
        north.source.script(sql)
        (entry, sqlstate, message), *_ = north.parked("id", "sqlstate", "message")
        assert sqlstate == "MR011" and harm in message and south.name in message
        north.errors("delete", entry, "--cascade", "--yes")
        assert north.target.fingerprint() == before


@pytest.mark.slow
def test_a_label_that_the_others_rows_have_is_not_renamed(shops):
    north, _ = shops()
    north.source.script(
        "CREATE TYPE s.mood AS ENUM ('good', 'unused'); ALTER TABLE s.sale ADD mood s.mood DEFAULT 'good';"
        "ALTER TYPE s.mood RENAME VALUE 'unused' TO 'spare'"
    )
    north.wait()
    north.source.script("ALTER TYPE s.mood RENAME VALUE 'good' TO 'bad'")
    assert north.parked("sqlstate")[0] == ("MR011",)
    assert north.target.rows("SELECT DISTINCT mood::text FROM s.sale") == [("good",)]


def test_without_owns_a_truncate_and_a_copy_wait_until_it_is_given(shops):
    north, _ = shops(MARK)
    north.apply.stop()
    north.source.script("TRUNCATE s.low")
    north.command("resync", "s.high")
    apply = north.start("apply")
    assert north.parked("sqlstate") == [("MR011",), ("MR010",)]
    assert ids(north.target, "s.sale") == [1, 2, 11, 12]
    apply.stop()
    north.rules((MARK + OWNS).format("north"))
    north.errors("retry", "--all")
    assert ids(north.target, "s.sale") == [2, 11, 12]


@pytest.mark.slow
def test_replicas_of_one_table_may_each_say_that_they_own_it_all(shops):
    north, _ = shops("tables: {{s.sale: {{owns: 'true'}}}}")
    north.source.script("ALTER TABLE s.sale DROP amount; TRUNCATE s.low")
    north.wait()
    assert ids(north.target, "s.sale") == [11, 12]


@pytest.mark.parametrize(
    ("act", "sqlstate"),
    [
        (None, "MR010"),
        ("TRUNCATE b.sale", "MR011"),
        ("DROP TABLE b.sale", "MR011"),
        ("DROP SCHEMA b CASCADE", "MR011"),
    ],
)
@pytest.mark.quick(act=None)
def test_a_second_table_under_one_name_is_known_across_a_restart(pipe, act, sqlstate):
    pipe.target.script("CREATE TABLE sale (id int PRIMARY KEY)")
    for number, schema in enumerate("ab", 1):
        pipe.source.script(f"""
            CREATE SCHEMA {schema}; CREATE TABLE {schema}.sale (id int PRIMARY KEY);
            INSERT INTO {schema}.sale VALUES ({number})""")
    pipe.rules("positive: [{schema: '*', transform: [{rename_schema: public}]}]")
    pipe.capture_rules("positive: [{schema: a}]")
    for process in pipe.start_both():
        process.stop()
    pipe.capture_rules(
        "positive: [{schema: a}, {schema: b%s}]" % (", ops: [truncate, ddl]" if act else "")
    )
    pipe.start("capture").await_log("streaming")
    pipe.start("apply")
    pipe.source.script(act or "SELECT")
    [(found, message)] = pipe.parked("sqlstate", "message")
    assert found == sqlstate and "from table a.sale" in message
    assert ids(pipe.target, "sale") == [1]


@pytest.mark.slow
def test_a_partitions_outdated_condition_does_not_park_ddl(pipe):
    pipe.schema(PARTS.format(", shop text, PRIMARY KEY (id)"))
    pipe.rules(OWNS.format("north"))
    _, apply = pipe.start_both()
    pipe.source.script("ALTER TABLE s.sale RENAME shop TO store")
    pipe.wait()
    apply.stop()
    pipe.rules(OWNS.format("north").replace("shop", "store"))
    pipe.start("apply")
    pipe.source.script("ALTER TABLE s.sale DROP amount")
    pipe.assert_equal()


COLUMNS = "id int PRIMARY KEY, shop text"
CHILD = f"CREATE TABLE base (v numeric); CREATE TABLE sale ({COLUMNS}) INHERITS (base)"
PARTITION = f"""CREATE TABLE base ({COLUMNS}, v numeric) PARTITION BY RANGE (id);
                CREATE TABLE sale PARTITION OF base DEFAULT"""
# The schema, a value of column v, and a statement that harms table "sale" without naming it.
INDIRECT = {
    "typed table": (
        "CREATE TYPE r AS (id int, shop text, v numeric); CREATE TABLE sale OF r (PRIMARY KEY (id))",
        "1.25",
        "ALTER TYPE r ALTER ATTRIBUTE v TYPE int CASCADE",
    ),
    "row type": (
        f"CREATE TABLE address (a int, b text); CREATE TABLE sale ({COLUMNS}, v address[])",
        "ARRAY[(1, 'kept')::address]",
        "ALTER TABLE address DROP b",
    ),
    "type of an attribute": (
        f"""CREATE DOMAIN d AS text; CREATE TYPE r AS (a int, b d); CREATE DOMAIN whole AS r;
            CREATE TABLE sale ({COLUMNS}, v whole)""",
        "(1, 'kept')::r",
        "DROP DOMAIN d CASCADE",
    ),
    "parent's conversion": (CHILD, "1.25", "ALTER TABLE base ALTER v TYPE int"),
    "parent's column": (CHILD, "1.25", "ALTER TABLE base DROP v"),
    "parent": (PARTITION, "1.25", "DROP TABLE base"),
}


@pytest.mark.parametrize("case", INDIRECT)
@pytest.mark.quick("row type")
def test_ddl_on_another_object_is_parked_if_it_would_harm_rows_outside_owns(pipe, case):
    schema, value, statement = INDIRECT[case]
    insert = f"INSERT INTO sale (id, shop, v) VALUES ({{}}, '{{}}', {value})"
    pipe.schema(schema)
    pipe.rules(tables={"public.sale": {"owns": "shop = 'north'"}})
    pipe.source.script(insert.format(1, "north"))
    pipe.start_both()
    pipe.target.script(insert.format(2, "south"))
    before = pipe.target.fingerprint()
    pipe.source.script(statement)
    assert pipe.parked("sqlstate")[0] == ("MR011",)
    assert pipe.target.fingerprint() == before
