"""Money keeps its amount, inside any type, between locales with different decimal places."""

from decimal import Decimal

import jsonschema
import pytest
import yaml

from conftest import SETTINGS
from harness import ROOT, Database, on_each_insert
from servers import Postgres, run

YEN, DINAR = "ja_JP.UTF-8", "ar_KW.UTF-8"
TYPES = """
    CREATE DOMAIN cash AS money; CREATE TYPE price AS (note text, amount cash);
    CREATE TYPE band AS RANGE (subtype = money); CREATE TYPE offer AS (prices price[], band band);"""


@pytest.fixture(scope="module")
def server():
    server = Postgres(SETTINGS)
    for locale in (YEN, DINAR):
        run(["localedef", "-i", locale.partition(".")[0], "-f", "UTF-8", server.folder / locale])
    server.environment["LOCPATH"] = str(server.folder)
    with server:
        yield server


@pytest.fixture
def between(new_pipeline, server):
    def make(source_locale, target_locale):
        pipe = new_pipeline(source=server)
        pipe.target.drop()
        pipe.target = Database(server, f"{pipe.name}_target")
        pipe.config["target"] = pipe.target.url
        for side, locale in ((pipe.source, source_locale), (pipe.target, target_locale)):
            side.script(f"ALTER DATABASE {side.name} SET lc_monetary = '{locale}'; {TYPES}")
        return pipe

    return make


@pytest.mark.parametrize(
    ("source", "target", "handlers"),
    [
        (YEN, "C", {}),
        ("C", YEN, {}),
        (YEN, YEN, {}),
        (DINAR, YEN, {"dml": {"function": "millrace.execute_lcr"}}),
    ],
)
def test_nested_money_keeps_its_amount_in_keys_and_old_values(between, source, target, handlers):
    pipe = between(source, target)
    pipe.schema("""
        CREATE TABLE t (id money PRIMARY KEY, o offer, list money[], bands band_multirange, label text);
        ALTER TABLE t REPLICA IDENTITY FULL""")
    pipe.rules(handlers=handlers)
    insert = """
        INSERT INTO t SELECT m, (ARRAY[('$5.00, "a"', m)::price, NULL, (NULL, NULL)::price], band(m, NULL))::offer,
                             ARRAY[[m, NULL]], band_multirange(band(m, m + 7::money)), '$5.00'
        FROM CAST({} AS money) m;"""
    pipe.source.script(insert.format(1234567) + insert.format(5))
    pipe.start_both()
    pipe.source.script(f"""{insert.format(-3)}
        UPDATE t SET id = 99, list[1][2] = 8::money WHERE id = 1234567::money; DELETE FROM t WHERE id = 5::money""")
    pipe.wait()
    amounts = """
        SELECT id::numeric, (o).prices[1].amount::money::numeric, (o).prices[1].note, lower((o).band)::numeric,
               list::numeric[], upper(bands)::numeric, label FROM t ORDER BY id"""
    assert pipe.target.rows(amounts) == [
        (-3, -3, '$5.00, "a"', -3, [[-3, None]], 4, "$5.00"),
        (99, 1234567, '$5.00, "a"', 1234567, [[1234567, 8]], 1234574, "$5.00"),
    ]


def test_money_goes_into_other_types_under_any_name_and_consumers_are_told_where_it_is(between):
    pipe = between(YEN, "C")
    pipe.source.script("""
        CREATE TABLE t (id int PRIMARY KEY, a money, b cash, c money, d price, e money[], f numeric);
        INSERT INTO t VALUES (1, 1234, 1234, 1234, '($1.00,1234)', '{1234}', 1234)""")
    pipe.target.script(
        "CREATE TABLE t (id int PRIMARY KEY, renamed text, b int, c jsonb, d text, e numeric[], f money)"
    )
    pipe.rules(f"""
        positive:
          - transform: [{{rename_column: {{from: a, to: renamed}}}}]
            enqueue: routed.{pipe.name}""")
    pipe.start_both()
    assert pipe.target.rows("SELECT renamed, b, c, d, e, f::numeric FROM t") == [
        ("1234", 1234, 1234, "($1.00,1234)", [1234], 1234)
    ]
    [routed] = type(pipe.topic)(pipe.kafka, f"routed.{pipe.name}").records("copy")
    assert (routed["money_places"], routed["money"]) == (
        0,
        {"renamed": "$", "b": "$", "c": "$", "d": "(_,$)", "e": "{$}"},
    )
    schema = yaml.safe_load((ROOT / "docs/lcr.schema.json").read_text())
    jsonschema.validate(pipe.topic.records("copy")[0], schema)


@pytest.mark.slow
def test_an_amount_that_would_be_rounded_parks_and_delta_adds_true_amounts(between):
    pipe = between(DINAR, "C")
    pipe.schema(
        "CREATE TABLE t (id int PRIMARY KEY, m money, p price); ALTER TABLE t REPLICA IDENTITY FULL"
    )
    pipe.rules(tables={"t": {"conflicts": {"row_changed": {"delta": ["m"]}}}})
    pipe.source.script("INSERT INTO t VALUES (1, 100)")
    pipe.start_both()
    pipe.target.script("UPDATE t SET m = m + 50::money")
    pipe.source.script(
        "UPDATE t SET m = m + 1.5::money; INSERT INTO t VALUES (2, 0, ('', 1.234::money))"
    )
    [(message,)] = pipe.parked("message")
    assert "money has 3 decimal places on the source and 2 on the target" in message
    assert pipe.target.rows("SELECT m::numeric FROM t") == [(Decimal("151.5"),)]
    pipe.errors("edit", 1, "--set", "p=(,$12.30)")
    pipe.errors("retry", 1)
    assert pipe.target.value("SELECT (p).amount::money::numeric FROM t WHERE id = 2") == Decimal(
        "1.23"
    )


@pytest.mark.slow
def test_the_last_releases_records_keep_their_amounts_or_park(between, release):
    pipe = between(YEN, "C")
    pipe.source.script("CREATE TABLE t (p price, n money); CREATE TABLE u (m money)")
    pipe.target.script("CREATE TABLE t (p price, n numeric); CREATE TABLE u (m text)")
    current, pipe.program = pipe.program, release
    pipe.backlog("INSERT INTO t VALUES ('(,1234)', 1234); INSERT INTO u VALUES (1234)")
    pipe.processes[0].stop()
    pipe.program = current
    pipe.start("run")
    assert pipe.parked("table", "sqlstate") == [("public.u", "22003")]
    assert pipe.target.rows("SELECT (p).amount::money::numeric, n FROM t") == [(1234, 1234)]


@pytest.mark.slow
def test_a_snapshot_refuses_money_that_would_change_its_amount(between):
    pipe = between(YEN, "C")
    pipe.source.script(
        "CREATE TABLE t (id int PRIMARY KEY, m money); INSERT INTO t VALUES (1, 1234)"
    )
    create = ["snapshot", "create", "s", "--as", "SELECT * FROM t"]
    assert "would get another amount" in pipe.command(*create, status=1)
    pipe.target.script(f"ALTER DATABASE {pipe.target.name} SET lc_monetary = '{YEN}'")
    pipe.command(*create)
    assert pipe.target.value("SELECT m::numeric FROM s") == 1234


@pytest.mark.slow
def test_a_literal_in_ddl_is_an_amount(between):
    pipe = between(YEN, YEN)
    pipe.config["capture"]["ddl"] = True
    pipe.start_both()
    pipe.source.script("CREATE TABLE t (id int PRIMARY KEY, m money DEFAULT '100')")
    pipe.wait()
    assert pipe.target.value("INSERT INTO t VALUES (1) RETURNING m::numeric") == 100


@pytest.mark.slow
def test_a_trigger_sees_the_true_amount_or_parks(between):
    pipe = between(YEN, YEN)
    pipe.schema("CREATE TABLE t (id int PRIMARY KEY, m money, n numeric)")
    pipe.target.script(on_each_insert("t", "NEW.n := NEW.m::numeric"))
    pipe.start_both()
    pipe.source.script("INSERT INTO t VALUES (1, 1234)")
    [(hint,)] = pipe.parked("hint")
    pipe.target.script(hint.partition(": ")[2])
    pipe.errors("retry", "--all")
    assert pipe.target.value("SELECT n FROM t") == 1234
