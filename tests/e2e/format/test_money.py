"""Money keeps its amount, inside any type, between locales with different decimal places."""

import os
from decimal import Decimal

import jsonschema
import pytest
import yaml
from conftest import SETTINGS

from clusters import configure
from harness import ROOT, Database, on_each_insert
from servers import Postgres, run

YEN, DINAR, KRONA = "ja_JP.UTF-8", "ar_KW.UTF-8", "is_IS.UTF-8"
EURO = "de_DE.UTF-8"
DIFFERS = 4
TYPES = """
    CREATE DOMAIN cash AS money; CREATE TYPE price AS (note text, amount cash);
    CREATE TYPE band AS RANGE (subtype = money); CREATE TYPE offer AS (prices price[], band band);"""


@pytest.fixture(scope="module")
def server():
    server = Postgres(SETTINGS)
    for locale in (YEN, DINAR, KRONA, EURO):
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
        (YEN, DINAR, {}),
        (EURO, EURO, {}),
        (DINAR, KRONA, {}),
        (DINAR, YEN, {"dml": {"function": "millrace.execute_lcr"}}),
    ],
)
@pytest.mark.quick(source=YEN, target=DINAR)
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
    if not handlers:
        pipe.command("verify", "--rows")
        pipe.target.script("UPDATE t SET list[1][1] = list[1][1] * 100 WHERE id = 99::money")
        pipe.command("verify", "--rows", status=DIFFERS)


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
    pipe.command("verify", "--rows")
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
@pytest.mark.parametrize(("source", "target"), [(YEN, "C"), (DINAR, KRONA), (YEN, YEN)])
def test_a_snapshot_keeps_amounts_and_computes_with_them(between, source, target):
    pipe = between(source, target)
    pipe.source.script("""
        CREATE TABLE t (id money PRIMARY KEY, p price[], label text);
        INSERT INTO t VALUES (-1234, ARRAY[('a b', 5678::money)::price], E'$5.00\\t'), (7, NULL, '')""")
    pipe.command("snapshot-log", "create", "t")
    pipe.command("snapshot", "create", "s", "--as", "SELECT * FROM t WHERE id < '100'")
    pipe.command("snapshot", "create", "n", "--as", "SELECT sum(id::numeric) FROM t")
    pipe.source.script("UPDATE t SET id = 99 WHERE id = 7::money; INSERT INTO t VALUES (101)")
    pipe.command("snapshot", "refresh", "s", "--fast")
    assert pipe.target.rows(
        "SELECT id::numeric, p[1].amount::money::numeric, label FROM s ORDER BY 1"
    ) == [(-1234, 5678, "$5.00\t"), (99, None, "")]
    assert pipe.target.value("TABLE n") == -1227


@pytest.mark.slow
def test_a_snapshot_refuses_to_round_money(between):
    pipe = between(DINAR, "C")
    create = ["snapshot", "create", "s", "--as", "SELECT 1.234::money AS m"]
    assert "would get another amount" in pipe.command(*create, status=1)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "target"), [(YEN, "C"), (YEN, KRONA), (DINAR, YEN)])
def test_a_literal_in_ddl_is_an_amount(between, source, target):
    pipe = between(source, target)
    pipe.start_both()
    pipe.source.script("CREATE TABLE t (id int PRIMARY KEY, m money DEFAULT '100')")
    pipe.wait()
    assert pipe.target.value("INSERT INTO t VALUES (1) RETURNING m::numeric") == 100
    pipe.source.script("INSERT INTO t VALUES (2); ALTER TABLE t ADD n money DEFAULT '1234'")
    pipe.wait()
    assert pipe.target.value("SELECT n::numeric FROM t WHERE id = 2") == 1234
    pipe.source.script("ALTER TABLE t ADD p price DEFAULT '(a,1234)'")
    if target != KRONA:
        assert pipe.parked("sqlstate") == [("22003",)]
        editor = """sed -i '/"p": /d'"""
        pipe.errors("edit", 1, env={**os.environ, "VISUAL": editor})
        pipe.errors("retry", 1)
    pipe.wait()
    assert pipe.target.value("SELECT (p).amount::money::numeric FROM t WHERE id = 2") == 1234


@pytest.mark.parametrize(("source", "target"), [(YEN, YEN), ("C", KRONA), (YEN, DINAR)])
@pytest.mark.quick(source=YEN, target=DINAR)
def test_the_targets_code_sees_true_amounts(between, source, target):
    pipe = between(source, target)
    pipe.source.script(
        "CREATE TABLE t (id int PRIMARY KEY, m money); INSERT INTO t VALUES (1, 1234)"
    )
    pipe.target.script(f"""
        CREATE TABLE t (id int PRIMARY KEY, m money CHECK (m::numeric > 1000), n numeric,
                        fee money DEFAULT 5::numeric::money);
        CREATE TABLE seen (n numeric); {on_each_insert("t", "NEW.n := NEW.m::numeric")}""")
    sql = "INSERT INTO seen VALUES (:new.m::money::numeric)"
    pipe.rules(handlers={"statement": [{"ops": ["insert"], "sql": sql, "execute": True}]})
    pipe.start_both()
    pipe.source.script("INSERT INTO t VALUES (2, 1234)")
    pipe.wait()
    assert pipe.target.rows("SELECT m::numeric, n, fee::numeric FROM t") == [(1234, 1234, 5)] * 2
    assert pipe.target.rows("TABLE seen") == [(1234,)] * 2


@pytest.mark.slow
def test_conflicts_and_a_new_copy_work_in_the_targets_locale(between):
    pipe = between("C", KRONA)
    pipe.schema("""
        CREATE TABLE t (id money PRIMARY KEY, m money, o money, n numeric); ALTER TABLE t REPLICA IDENTITY FULL""")
    pipe.source.script("ALTER TABLE t DROP n; INSERT INTO t VALUES (1000, 2000, 3000)")
    pipe.target.script(on_each_insert("t", "NEW.n := NEW.m::numeric"))
    pipe.rules(tables={"t": {"conflicts": {"row_changed": {"delta": ["m"]}}}})
    pipe.start_both()
    pipe.target.script("UPDATE t SET m = m + 50::money")
    pipe.source.script("UPDATE t SET m = m + 1000::money")
    pipe.wait()
    assert pipe.target.value("SELECT m::numeric FROM t") == 3050
    pipe.target.script("UPDATE t SET o = 4000")
    pipe.source.script("UPDATE t SET o = 5000")
    assert pipe.parked("conflict") == [("row_changed",)]
    assert "'4.000 kr'" in pipe.errors("show", 1)
    pipe.target.script("DELETE FROM t")
    pipe.command("resync", "t")
    pipe.wait()
    assert pipe.target.rows("SELECT id::numeric, o::numeric, n FROM t") == [(1000, 5000, 3000)]


@pytest.mark.slow
def test_a_handler_gets_money_in_the_targets_format_even_without_a_target_table(between):
    pipe = between("C", EURO)
    pipe.source.script("""
        CREATE TABLE t (id int PRIMARY KEY, m cash, label text); INSERT INTO t VALUES (1, 1234, '$5.00')""")
    pipe.target.script("CREATE TABLE seen (n numeric, label text)")
    sql = "INSERT INTO seen VALUES ((:new.m::money + '1,50'::text::money)::numeric, :new.label)"
    pipe.rules(handlers={"statement": [{"ops": ["insert"], "sql": sql}]})
    pipe.start_both()
    pipe.source.script("INSERT INTO t VALUES (2, 1234, '$5.00')")
    pipe.wait()
    assert pipe.target.rows("TABLE seen") == [(Decimal("1235.5"), "$5.00")] * 2


@pytest.mark.slow
@pytest.mark.parametrize("type_", ["money", "cash"])
def test_a_literal_in_ddl_that_the_target_would_read_otherwise_is_parked(between, type_):
    pipe = between("C", EURO)
    pipe.start_both()
    statement = f"CREATE TABLE t (id int PRIMARY KEY, m {type_} DEFAULT "
    pipe.source.script("CREATE TABLE plain (version text DEFAULT '1.50')")
    pipe.source.script(f"{statement}'1.50')")
    assert pipe.parked("sqlstate", "table") == [("MR005", "public.t")]
    pipe.errors("edit", 1, "--sql", f"{statement}1.50::money)")
    pipe.errors("retry", 1)
    sql = "INSERT INTO t VALUES (1) RETURNING m::money::numeric"
    assert pipe.target.value(sql) == Decimal("1.5")


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE t ALTER m SET DEFAULT '.50'",
        "ALTER TABLE t ALTER m SET DEFAULT $$1.50$$",
        "CREATE VIEW v AS SELECT id FROM t WHERE m > '1.50'",
    ],
)
def test_an_ambiguous_money_literal_is_parked_in_any_quoting_and_in_a_view(between, statement):
    pipe = between("C", EURO)
    pipe.schema("CREATE TABLE t (id int PRIMARY KEY, m money)")
    pipe.start_both()
    pipe.source.script(statement)
    assert pipe.parked("sqlstate") == [("MR005",)]


def test_a_table_that_is_first_written_after_a_reload_gets_the_new_locale(between, server):
    pipe = between("C", "C")
    pipe.target.script(f"ALTER DATABASE {pipe.target.name} RESET lc_monetary")
    pipe.config["capture"]["copy"] = False
    pipe.schema("CREATE TABLE early (id int PRIMARY KEY); CREATE TABLE late (m money PRIMARY KEY)")
    pipe.start_both()
    pipe.source.script("INSERT INTO early VALUES (1)")
    pipe.wait()
    former = server.psql("SHOW lc_monetary")
    configure(server, "lc_monetary", EURO)
    try:
        pipe.source.script("INSERT INTO late VALUES (1234.5)")
        pipe.wait()
        assert pipe.target.value("SELECT m::numeric FROM late") == Decimal("1234.5")
    finally:
        configure(server, "lc_monetary", former)
