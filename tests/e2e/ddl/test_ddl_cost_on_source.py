"""What the event triggers add to a statement follows its own work, and not the size of the database,
of its script or of its transaction."""

import pytest

from harness import each_alone

# "#" stands for a number that makes the names unique.
STATEMENTS = """
    CREATE TABLE n# (id serial PRIMARY KEY, v int)
    CREATE INDEX x# ON n# (v)
    ALTER TABLE n# ADD c int DEFAULT 3
    ALTER TABLE n# ALTER c TYPE bigint
    ALTER TABLE n# ADD CONSTRAINT k# FOREIGN KEY (v) REFERENCES t1
    ALTER TABLE n# DROP CONSTRAINT k#
    ALTER TABLE n# RENAME c TO d
    COMMENT ON TABLE n# IS 'a comment'
    GRANT SELECT ON n# TO PUBLIC
    DROP INDEX x#
    ALTER TABLE n# DROP d
    CREATE VIEW v# AS SELECT id FROM n#
    REVOKE SELECT ON v# FROM PUBLIC
    CREATE FUNCTION f#() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'
    CREATE TRIGGER f# BEFORE INSERT ON n# FOR EACH ROW EXECUTE FUNCTION f#()
    DROP FUNCTION f# CASCADE
    CREATE TYPE e# AS ENUM ()
    ALTER TYPE e# ADD VALUE 'a'
    DROP TYPE e#
    ALTER TABLE n# RENAME TO o#
    DROP TABLE o# CASCADE
    CREATE TABLE a# (id int PRIMARY KEY, v int)
    ALTER TABLE p ATTACH PARTITION a# FOR VALUES IN (-#)
    COMMENT ON TABLE p IS 'a comment'
    ALTER TABLE p ENABLE ROW LEVEL SECURITY
    CREATE INDEX y# ON ONLY p (v)
    CREATE INDEX z# ON a# (v)
    ALTER INDEX y# ATTACH PARTITION z#
    ALTER TABLE p DETACH PARTITION a#
    CREATE TABLE b# PARTITION OF p FOR VALUES IN (-#)
    DROP TABLE a#, b#
    CREATE TABLE q# (id int) PARTITION BY LIST (id)
    DROP TABLE q#
    CREATE INDEX tenant_v ON tenant (v)
    GRANT SELECT ON tenant TO PUBLIC
    CREATE TABLE l# (LIKE tenant)
    DROP INDEX tenant_v
""".strip().split("\n    ")
MORE_TABLES = """
    EXECUTE format('CREATE TABLE p%s PARTITION OF p FOR VALUES IN (%1$s)', i);
    EXECUTE format('CREATE TABLE s%s.tenant (id serial PRIMARY KEY, v int); CREATE INDEX tenant_v ON s%1$s.tenant (v)', i)"""
MORE_SCHEMAS = "EXECUTE 'CREATE SCHEMA s' || i"
DISABLE_TRIGGERS = """
    SELECT string_agg(format('ALTER EVENT TRIGGER %I DISABLE', evtname), ';') FROM pg_event_trigger"""
COUNTS = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)), sum(pg_stat_get_xact_blocks_fetched(oid)),
           pg_current_wal_insert_lsn() - '0/0'
    FROM unnest(%s::oid[]) oid"""


@pytest.fixture
def source(pipe):
    """A session on a captured source, in which nothing else writes."""
    pipe.schema("""
        CREATE TABLE t1 (id int PRIMARY KEY); CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
        CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0); CREATE TABLE tenant (v int)""")

    def start():
        pipe.start("capture").await_log("streaming").stop()
        return connection.cursor()

    with pipe.source.connect() as connection:
        yield start


class Meter:
    """Counts what the session reads of the catalog and of Millrace's tables, and the WAL. The
    counts must be taken in one transaction."""

    def __init__(self, cursor):
        self.cursor = cursor
        cursor.execute("""
            SELECT array_agg(oid::bigint) FROM pg_class
            WHERE relnamespace::regnamespace::text IN ('pg_catalog', 'millrace')""")
        self.relations = cursor.fetchone()

    def read(self):
        self.cursor.execute(COUNTS, self.relations)
        return self.cursor.fetchone()

    def cost(self, *strings):
        """Returns the tuples, the buffers and the bytes."""
        before = self.read()
        for string in strings:
            self.cursor.execute(string)
        return [int(new - old) for old, new in zip(before, self.read(), strict=True)]


def least_costs(meter, prelude="SELECT"):
    """Each statement's tuples and bytes. The lesser of two has no cache miss and no page split."""
    rounds = []
    for number in "12":
        meter.cursor.execute(f"BEGIN; {prelude}")
        rounds.append([meter.cost(sql.replace("#", number)) for sql in STATEMENTS])
        meter.cursor.execute("ROLLBACK")
    return [
        (min(tuples for tuples, _, _ in costs), min(wal for _, _, wal in costs))
        for costs in zip(*rounds, strict=True)
    ]


def added_costs(pipe, meter):
    captured, plain = least_costs(meter), least_costs(meter, pipe.source.value(DISABLE_TRIGGERS))
    return [(a[0] - b[0], a[1] - b[1]) for a, b in zip(captured, plain, strict=True)]


@pytest.mark.parametrize("analyze", ["before", "after"])
@pytest.mark.parametrize("rules", [False, True])
@pytest.mark.quick(rules=True, analyze="after")
def test_a_statement_costs_the_same_among_many_tables(pipe, source, rules, analyze):
    if rules:
        pipe.capture_rules("positive: [{schema: public}]")
    meter = Meter(source())
    pipe.source.script("ANALYZE" * (analyze == "before"))
    few = added_costs(pipe, meter)
    pipe.source.script(each_alone(MORE_SCHEMAS, 100) + each_alone(MORE_TABLES, 100))
    pipe.source.script("ANALYZE" * (analyze == "after"))
    many = added_costs(pipe, meter)
    grown = {
        sql: (before, after)
        for sql, before, after in zip(STATEMENTS, few, many, strict=True)
        if after[0] > before[0] + 60 or after[1] > before[1] + 800
    }
    assert grown == {}


WAYS = {
    "string": lambda statements: [";".join(statements)],
    "transaction": lambda statements: statements,
    "execute": lambda statements: [f"DO $do$ BEGIN EXECUTE $s${';'.join(statements)}$s$; END $do$"],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.quick("execute")
def test_a_statement_costs_the_same_in_a_long_script(source, way):
    meter = Meter(source())

    def cost_of_one(count):
        meter.cursor.execute("BEGIN")
        meter.cursor.execute(";".join(f"CREATE TABLE s{i} ()" for i in range(count)))
        alters = [f"ALTER TABLE s{i} ADD c{i} int" for i in range(count)]
        costs = meter.cost(*WAYS[way](alters))
        meter.cursor.execute("ROLLBACK")
        return [cost / count for cost in costs]

    cost_of_one(5)
    few, many = cost_of_one(20), cost_of_one(160)
    assert all(after < 1.5 * before for before, after in zip(few, many, strict=True)), (few, many)


def functions(count, around="{}"):
    create = "CREATE FUNCTION f{0}_{1}() RETURNS text LANGUAGE sql AS $$ SELECT 'a; b {1}' $$"
    return ";".join(around.format(create.format(count, i)) for i in range(count))


def test_a_string_is_not_read_again_for_each_statement(source):
    cursor = source()
    cursor.execute("""
        SET millrace.internal = on; CREATE SEQUENCE reads;
        ALTER FUNCTION pg_catalog.current_query RENAME TO uncounted_query;
        CREATE FUNCTION pg_catalog.current_query() RETURNS text LANGUAGE sql
            RETURN CASE WHEN nextval('reads') > 0 THEN uncounted_query() END""")
    cursor.execute("RESET millrace.internal; SELECT setval('reads', 1)")
    cursor.execute(functions(300))
    cursor.execute("SELECT currval('reads')")
    assert 1 < cursor.fetchone()[0] < 30


def test_a_string_of_many_transactions_is_not_written_again_for_each(pipe, source):
    cursor = source()

    def bytes_of_one(count):
        began = pipe.source.value("SELECT pg_current_wal_insert_lsn()")
        cursor.execute(functions(count, "BEGIN; {}; COMMIT"))
        return int(pipe.source.value("SELECT pg_current_wal_insert_lsn() - %s", began)) / count

    few, many = bytes_of_one(30), bytes_of_one(300)
    assert many < 1.5 * few


@pytest.mark.parametrize("ddl", [True, False])
@pytest.mark.quick(ddl=True)
def test_a_table_that_loses_its_key_in_any_drop_can_still_be_updated(pipe, ddl):
    pipe.config["capture"]["ddl"] = ddl
    tables = [
        "by_index",
        "by_column",
        "by_constraint",
        "by_type",
        "by_collation",
        "leaf",
        "other_leaf",
    ]
    pipe.schema("""
        CREATE DOMAIN code AS int; CREATE COLLATION bytewise FROM "C";
        CREATE TABLE by_index (id int NOT NULL, v int); CREATE UNIQUE INDEX one ON by_index (id);
        ALTER TABLE by_index REPLICA IDENTITY USING INDEX one;
        CREATE TABLE by_column (id int PRIMARY KEY, v int); CREATE TABLE by_constraint (id int PRIMARY KEY, v int);
        CREATE TABLE by_type (id code PRIMARY KEY, v int);
        CREATE TABLE by_collation (id text NOT NULL, v int); CREATE UNIQUE INDEX two ON by_collation (id COLLATE bytewise);
        ALTER TABLE by_collation REPLICA IDENTITY USING INDEX two;
        CREATE TABLE tree (id int NOT NULL, v int) PARTITION BY LIST (id); CREATE UNIQUE INDEX three ON tree (id);
        CREATE TABLE leaf PARTITION OF tree DEFAULT; ALTER TABLE leaf REPLICA IDENTITY USING INDEX leaf_id_idx;
        CREATE TABLE other_tree (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
        CREATE TABLE other_leaf PARTITION OF other_tree DEFAULT""")
    pipe.start("capture").await_log("streaming").stop()
    drops = [
        "DROP INDEX one",
        "ALTER TABLE by_column DROP id",
        "ALTER TABLE by_constraint DROP CONSTRAINT by_constraint_pkey",
        "DROP DOMAIN code CASCADE",
        "DROP COLLATION bytewise CASCADE",
        "DROP INDEX three",
        "ALTER TABLE other_tree DROP CONSTRAINT other_tree_pkey",
    ]
    for drop, table in zip(drops, tables, strict=True):
        pipe.source.script(f"{drop}; UPDATE {table} SET v = 1")
        assert (
            pipe.source.value(f"SELECT relreplident FROM pg_class WHERE relname = '{table}'") == "f"
        )
