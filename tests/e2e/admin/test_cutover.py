"""What `cutover` compares, what it relies on, and what it carries."""

import pytest


def words(text):
    return " ".join(text.split())


def test_cutover_compares_the_rows_unless_told_not_to(pipe, item):
    pipe.migrate()
    assert "rows of 1 table were compared" in pipe.cutover()
    pipe.target.script("DELETE FROM item WHERE id = 2; ALTER TABLE item DROP CONSTRAINT item_pkey")
    assert "item_pkey ON public.item is missing" in pipe.cutover("--skip-rows", status=4)
    assert "missing: id=2" in pipe.cutover("--skip-schema", status=4)
    said = pipe.cutover("--skip-schema", "--skip-rows")
    assert said.count("NOT compared") == 2
    assert "It is safe" not in said


def park_one(pipe):
    pipe.target.script("ALTER TABLE other ADD CONSTRAINT picky CHECK (n > 0)")
    pipe.source.script("INSERT INTO other VALUES (0)")
    [(entry,)] = pipe.parked("id")
    pipe.target.script("ALTER TABLE other DROP CONSTRAINT picky")
    return entry


def edit_and_retry(pipe, _):
    pipe.errors("edit", park_one(pipe), "--set", "n=1")
    pipe.errors("retry", "--all")


def retry(pipe, _):
    park_one(pipe)
    pipe.errors("retry", "--all")


def change_rules_and_back(pipe, running):
    for rules in ("negative: [{table: item, ops: [delete]}]", "{}"):
        pipe.rules(rules)
        times = running.log.count("applying topic") + 1
        running.reload()
        running.await_log("applying topic", times)


def restart(pipe, running):
    running.stop()
    pipe.start("run")


SINCE_VERIFY = {
    "nothing": (True, lambda *_: None),
    "writes": (True, lambda pipe, _: pipe.source.script("INSERT INTO item VALUES (9)")),
    "a restart": (True, restart),
    "a retry": (True, retry),
    "a day": (False, lambda pipe, _: pipe.target.script(
        "UPDATE millrace.verification SET verified_at = now() - interval '25 hours'")),
    "a copy": (False, lambda pipe, _: pipe.command("resync", "item")),
    "a rewrite": (False, lambda pipe, _: pipe.source.script("ALTER TABLE item ALTER id TYPE bigint")),
    "a rule change": (False, change_rules_and_back),
    "an edit": (False, edit_and_retry),
    "a deletion": (False, lambda pipe, _: pipe.errors("delete", park_one(pipe), "--yes")),
    "a failed verify": (False, lambda pipe, _: (
        pipe.target.script("UPDATE item SET v = 'wrong'"), pipe.command("verify", status=4))),
}  # fmt: skip


@pytest.mark.parametrize("event", SINCE_VERIFY)
@pytest.mark.quick("a restart", "a deletion", "a rewrite")
def test_cutover_relies_on_a_verify_until_something_bypasses_the_stream(pipe, item, event):
    relies, happen = SINCE_VERIFY[event]
    pipe.schema("CREATE TABLE other (n int PRIMARY KEY)")
    pipe.rules("{}")
    running = pipe.migrate()
    pipe.command("verify")
    happen(pipe, running)
    pipe.wait()
    pipe.target.script("DELETE FROM item WHERE id = 2")
    if relies:
        assert "rows of 2 tables this relies on the verify of 20" in words(pipe.cutover())
    else:
        assert "missing: id=2" in pipe.cutover(status=4)


def test_a_verify_of_some_tables_leaves_the_others_to_cutover(pipe, item):
    pipe.source.script("CREATE TABLE other (n int)")
    pipe.migrate()
    pipe.command("verify", "item")
    rows = pipe.cutover("--json")["rows"]
    assert ([table["table"] for table in rows["tables"]], rows["relied_on"]) == (
        ["public.other"],
        1,
    )


@pytest.mark.sanitized
def test_unlogged_rows_pass_the_rules_and_never_replace_the_targets_own(pipe, item):
    pipe.source.script("""
        CREATE UNLOGGED TABLE visit (id serial PRIMARY KEY, region text, token text, card text);
        INSERT INTO visit (region, token, card) VALUES ('EU', 'SECRET', 'SECRET'), ('US', 'x', 'x')""")
    pipe.capture_rules("""
        positive:
          - table: visit
            subset: region = 'EU'
            transform: [{delete_column: card}, {mask: {column: token, with: constant, value: '-'}}]
          - table: item""")
    pipe.migrate()
    assert "the rows of unlogged table public.visit" in pipe.command("verify")
    pipe.cutover()
    assert pipe.target.rows("TABLE visit") == [(1, "EU", "-")]
    pipe.source.script("DELETE FROM visit; INSERT INTO visit (region) VALUES ('EU')")
    pipe.cutover()
    assert pipe.target.rows("TABLE visit") == [(3, "EU", "-")]
    assert pipe.target.value("INSERT INTO visit DEFAULT VALUES RETURNING id") == 4
    assert "rows that the pipeline did not write" in pipe.cutover(status=4)
    assert pipe.target.value("SELECT count(*) FROM visit") == 2


@pytest.mark.parametrize("write", ["INSERT INTO cache VALUES (1)", "SELECT lo_put(77, 0, 'x')"])
@pytest.mark.quick("INSERT INTO cache VALUES (1)")
def test_cutover_sees_writes_that_are_not_in_the_stream(pipe, item, write):
    pipe.source.script("CREATE UNLOGGED TABLE cache (n int); SELECT lo_create(77)")
    pipe.migrate()
    with pipe.source.open_transaction(write):
        assert "have written and not committed" in pipe.cutover(status=4)
    with pipe.target.open_transaction("LOCK item"):
        pipe.source.script("UPDATE item SET v = 'keeps cutover waiting'")
        cutover = pipe.start("cutover", "--quiet-for", "0").await_log("watching")
        pipe.source.script(write)
    assert (cutover.await_exit(), "still being written to" in cutover.log) == (4, True)


LARGE_OBJECTS = """
    SELECT oid::bigint, lomowner::regrole::text, lomacl::text, md5(lo_get(oid)), obj_description(oid, 'pg_largeobject')
    FROM pg_largeobject_metadata ORDER BY 1"""


@pytest.mark.sanitized
def test_large_objects_arrive_with_their_owners_and_follow_a_rehearsal(pipe, item):
    app, reader = pipe.roles("app", "reader")
    pipe.source.script(f"""
        SELECT lo_from_bytea(g, convert_to(repeat(g::text, g % 3), 'UTF8')) FROM generate_series(1000, 1450) g;
        SELECT lo_from_bytea(7, convert_to(repeat('0123456789', 250000), 'UTF8')), lo_put(7, 5000000, 'end');
        ALTER LARGE OBJECT 7 OWNER TO {app}; GRANT SELECT ON LARGE OBJECT 7 TO {reader};
        COMMENT ON LARGE OBJECT 7 IS 'it''s sparse'""")
    pipe.migrate()
    assert "the large objects (452)" in pipe.cutover()
    assert pipe.target.rows(LARGE_OBJECTS) == pipe.source.rows(LARGE_OBJECTS)
    pipe.source.script("SELECT lo_put(7, 1500000, 'new'), lo_unlink(1001), lo_create(8)")
    pipe.cutover()
    assert pipe.target.rows(LARGE_OBJECTS) == pipe.source.rows(LARGE_OBJECTS)
    pipe.target.script("SELECT lo_put(8, 0, 'own')")
    assert "has a large object 8 of its own" in pipe.cutover(status=4)
    assert bytes(pipe.target.value("SELECT lo_get(8)")) == b"own"


def test_under_rules_only_large_objects_that_replicated_rows_refer_to_travel(pipe):
    pipe.source.script("""
        SELECT lo_from_bytea(g, 'x') FROM generate_series(1, 6) g; CREATE DOMAIN blob AS oid;
        CREATE TABLE doc (region text, body blob, more oid[], scan oid); CREATE TABLE secret (body oid);
        INSERT INTO doc VALUES ('EU', 1, '{2,NULL}', 3), ('US', 4, NULL, NULL); INSERT INTO secret VALUES (5)""")
    pipe.capture_rules("""
        positive: [{table: doc, subset: "region = 'EU'", transform: [{delete_column: scan}]}]""")
    pipe.migrate()
    pipe.cutover()
    assert [row[0] for row in pipe.target.rows(LARGE_OBJECTS)] == [1, 2]


def test_materialized_views_are_refreshed_in_order_from_the_targets_rows(pipe, item):
    pipe.source.script("""
        CREATE FUNCTION counted() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM public.z); END';
        CREATE MATERIALIZED VIEW z AS TABLE item; CREATE UNIQUE INDEX ON z (id); CREATE VIEW y AS TABLE z;
        CREATE MATERIALIZED VIEW b AS SELECT max(id) FROM y; CREATE MATERIALIZED VIEW a AS SELECT counted();
        CREATE MATERIALIZED VIEW never AS TABLE item WITH NO DATA""")
    pipe.capture_rules("positive: [{table: item, subset: id < 3}, {schema: public}]")
    pipe.migrate()
    pipe.cutover()
    assert pipe.target.rows("SELECT * FROM a, b") == [(2, 2)]
    assert not pipe.target.value("SELECT relispopulated FROM pg_class WHERE relname = 'never'")
    pipe.target.script("REFRESH MATERIALIZED VIEW CONCURRENTLY z")


def test_a_materialized_view_that_cannot_be_refreshed_is_an_obstacle(pipe, item):
    pipe.source.script("""
        CREATE MATERIALIZED VIEW ratio AS SELECT 1 / id FROM item; INSERT INTO item VALUES (0)""")
    pipe.migrate()
    assert "materialized view public.ratio: division by zero" in words(pipe.cutover(status=4))


def test_every_sequence_that_a_replicated_column_draws_from_is_set(pipe):
    pipe.source.script("""
        CREATE SEQUENCE ids; CREATE SEQUENCE tickets MAXVALUE 10 CYCLE; SELECT setval('tickets', 8);
        CREATE TABLE left_out (id serial);
        CREATE TABLE t (a bigint UNIQUE DEFAULT nextval('ids'), b int UNIQUE DEFAULT nextval('tickets'),
                        c int UNIQUE DEFAULT nextval('left_out_id_seq'), d serial UNIQUE)""")
    pipe.capture_rules("negative: [{table: t, ops: [delete]}]\npositive: [{table: t}]")
    pipe.migrate()
    pipe.source.script("INSERT INTO t SELECT FROM generate_series(1, 4)")
    pipe.cutover()
    assert pipe.target.rows("INSERT INTO t DEFAULT VALUES RETURNING *") == [(5, 3, 5, 5)]
    pipe.target.script("DELETE FROM t WHERE d = 5; SELECT setval('t_d_seq', 1)")
    assert "t_d_seq of the target is behind" in pipe.cutover(status=4)


def test_sequences_that_capture_leaves_out_are_still_compared(pipe):
    pipe.source.script("CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES")
    pipe.config["capture"]["sequences"] = False
    pipe.migrate()
    assert "t_id_seq of the target is behind" in pipe.cutover(status=4)


def test_triggers_that_fire_in_a_replica_do_so_again_only_after_cutover(pipe):
    pipe.source.script("""
        CREATE TABLE item (id int PRIMARY KEY, v text); INSERT INTO item VALUES (1);
        CREATE TABLE history (id int, how text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO history VALUES (old.id, TG_NAME); RETURN new; END';
        CREATE TRIGGER always AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER replica AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE item ENABLE ALWAYS TRIGGER always, ENABLE REPLICA TRIGGER replica""")
    assert "ENABLE ALWAYS" not in pipe.command("copy-schema", "--print")
    pipe.migrate()
    pipe.source.script("UPDATE item SET v = 'new'")
    pipe.assert_equal()
    assert "which is ENABLE ALWAYS on the source" in words(pipe.command("verify"))
    pipe.cutover()
    pipe.assert_same_dumps()
    assert "would fire twice" in words(pipe.command("check", status=4))

    pipe.source.script("UPDATE item SET v = 'after a rehearsal'")
    ((state, hint),) = pipe.parked("sqlstate", "hint")
    assert state == "MR021"
    pipe.target.script(hint.split(": ")[1])
    pipe.retry_all()
    pipe.cutover()
    pipe.assert_same_dumps()


def test_ddl_without_event_triggers_shows_in_status_and_stops_cutover(pipe):
    app, carrier = pipe.roles("app", "carrier")
    pipe.source.script(f"""
        ALTER ROLE {carrier} REPLICATION; GRANT {app} TO {carrier}; GRANT CREATE ON DATABASE {pipe.name} TO {carrier};
        CREATE SCHEMA app AUTHORIZATION {app}; SET ROLE {app};
        CREATE TABLE app.t (id int PRIMARY KEY, price int); INSERT INTO app.t VALUES (1, 5)""")
    pipe.config["source"] = pipe.source.server.url(pipe.name, carrier)
    pipe.migrate()
    assert pipe.command("status", "--json")["schema_drift"]["differences"] == 0
    pipe.command("verify")
    pipe.source.script("CREATE UNIQUE INDEX one_price ON app.t (price)")
    assert "schema drift" in pipe.command("status").splitlines()[0]
    assert "index app.one_price is missing" in pipe.cutover(status=4)
    assert "Made 1 change" in pipe.command("copy-schema")
    pipe.cutover()
    pipe.source.script("ALTER TABLE app.t ALTER price TYPE int USING price * 100")
    status = pipe.run("cutover", "--quiet-for", "0").returncode
    assert (status, pipe.target.value("SELECT price FROM app.t")) in [(4, 5), (0, 500)]
