"""Inserts reach the target through binary COPY where their values allow, and mean the same."""

import pytest

COLUMNS = """id int PRIMARY KEY, small smallint, big bigint, flag boolean, ratio float8, exact numeric,
    price numeric(12,2), hundreds price_tag, day date, moment timestamp(3), instant timestamptz,
    raw bytea, uid uuid, doc jsonb, plain json, padded char(5), short varchar(9), note text"""
RANDOM_ROWS = """
    INSERT INTO t SELECT g, floor(random() * 65536) - 32768, hashint8extended(g, 0), nullif(g % 3, 0) = 1,
        (random() - 0.5) * 10 ^ (g % 600 - 300),
        round(((random() - 0.5) * 10 ^ (g % 23 - 9))::numeric, g % 19), random() * 1e6, g % 1000,
        date '0001-01-01' + (random() * 3652058)::int,
        timestamp '0001-01-01' + random() * interval '3652057 days',
        timestamptz '1890-01-01' + random() * interval '80000 days',
        decode(left(md5(g::text), g % 17 * 2), 'hex'), md5(g::text)::uuid, jsonb_build_object('é', g),
        '{{ "a" : 1.0 }}', left('ab', g % 3), left('größer', g % 7), E'\\t\\\\N\\n' || repeat('x', g % 300)
    FROM generate_series({}, {}) g"""


@pytest.mark.sanitized
def test_random_values_arrive_equal_and_unusual_ones_go_as_text(pipe):
    pipe.schema(
        f"CREATE DOMAIN price_tag AS numeric(5,1) CHECK (VALUE >= 0); CREATE TABLE t ({COLUMNS})"
    )
    pipe.target.script(f"ALTER DATABASE {pipe.name} SET log_statement = 'mod'")
    pipe.backlog(f"""SELECT setseed(0.5); BEGIN; {RANDOM_ROWS.format(1, 6000)};
        INSERT INTO t (id, exact, day, instant) VALUES (0, 'NaN', '0044-03-15 BC', 'infinity');
        {RANDOM_ROWS.format(6001, 6100)}; COMMIT""")
    logged = len(pipe.target.server.log.read_bytes())
    pipe.start("apply")
    pipe.assert_equal()
    log = pipe.target.server.log.read_bytes()[logged:].decode()
    copies = [line for line in log.splitlines() if "statement: COPY" in line and "STDIN" in line]
    assert [line.endswith("(FORMAT binary)") for line in copies][-2:] == [True, False]
    assert 'INSERT INTO "public"' not in log, "the server has refused a COPY"


@pytest.mark.slow
def test_a_value_that_the_target_refuses_in_binary_is_parked(pipe):
    pipe.source.script("CREATE TABLE t (id int PRIMARY KEY, n bigint, v text)")
    pipe.target.script("CREATE TABLE t (id int PRIMARY KEY, n smallint, v varchar(3))")
    rows = "INSERT INTO t SELECT g, {}, {} FROM generate_series({}) g;"
    pipe.backlog(
        rows.format("g * 1000", "''", "1, 40")
        + rows.format("1", "repeat('x', g - 77)", "41, 81")
        + rows.format("1", "'abc'", "101, 140")
    )
    pipe.start("apply")
    assert pipe.parked("sqlstate") == [("22003",), ("22001",)]
    assert pipe.target.value("SELECT count(*) FROM t") == 40
