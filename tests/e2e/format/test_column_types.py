"""Each row says what its table's columns were when it was written."""

import json

import pytest

from harness import Topic


def described(records):
    return [(r["column_types"], r["not_null"]) for r in records]


@pytest.mark.parametrize("way", ["format-1", "format-2"])
@pytest.mark.own_transport
@pytest.mark.quick("format-2")
def test_a_backlog_has_the_types_and_nullability_of_each_moment(pipe, way):
    pipe.via(way)
    pipe.schema("""CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6,2);
        CREATE TABLE t (id int PRIMARY KEY, gone text, n numeric(12,2) NOT NULL, m mood[], p price);
        ALTER TABLE t DROP gone""")
    pipe.source.script("INSERT INTO t VALUES (0, 0)")
    pipe.start_both()[0].stop()
    pipe.source.script("""
        INSERT INTO t VALUES (1, 1);
        BEGIN; INSERT INTO t VALUES (2, 1); ALTER TABLE t ALTER n DROP NOT NULL;
               INSERT INTO t VALUES (3, 1); COMMIT;
        BEGIN; ALTER TABLE t ADD undone int; ROLLBACK;
        ALTER TYPE mood RENAME TO feeling; INSERT INTO t VALUES (4, 1);
        ALTER TABLE t ALTER n TYPE numeric(14,2), ALTER n SET NOT NULL; DELETE FROM t WHERE id = 1;
        DROP TABLE t; DROP TYPE feeling""")
    pipe.start("capture")
    pipe.wait()

    first = {"id": "integer", "n": "numeric(12,2)", "m": "public.mood[]", "p": "public.price"}
    renamed = first | {"m": "public.feeling[]"}
    assert described(pipe.topic.records("copy_begin", "copy", "insert", "delete")) == [
        *[(first, ["id", "n"])] * 4,
        (first, ["id"]),
        (renamed, ["id"]),
        (renamed | {"n": "numeric(14,2)"}, ["id", "n"]),
    ]


@pytest.mark.parametrize("ddl", [True, False])
@pytest.mark.quick(ddl=False)
def test_the_types_follow_a_rename_beside_an_open_transaction_and_a_cascade(pipe, ddl):
    pipe.config["capture"]["ddl"] = ddl
    pipe.source.script("""CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE t (id int PRIMARY KEY, m mood, b int, c int NOT NULL)""")
    capture = pipe.start("capture").await_log("streaming changes")
    pipe.await_published()
    capture.stop()
    with pipe.source.open_transaction("INSERT INTO t (id, c) VALUES (1, 1)"):
        pipe.source.script("ALTER TYPE mood RENAME TO feeling")
    pipe.source.script("""INSERT INTO t VALUES (2, 'ok', 2, 2); DROP TYPE feeling CASCADE;
        INSERT INTO t VALUES (3, 3, 3); ALTER TABLE t ALTER b SET DEFAULT 0""")
    pipe.start("capture")
    pipe.await_published()
    assert [(r["column_types"].get("m"), r["not_null"]) for r in pipe.topic.records("insert")] == [
        (name, ["id", "c"]) for name in ("public.mood", "public.feeling", None)
    ]


@pytest.mark.slow
def test_a_partition_follows_its_parent_and_an_attach_records_no_sibling(pipe):
    pipe.schema("""CREATE TABLE p (id int PRIMARY KEY, v text NOT NULL) PARTITION BY LIST (id);
        CREATE TABLE a PARTITION OF p FOR VALUES IN (1, 2); CREATE TABLE b (LIKE p INCLUDING ALL)""")
    pipe.start_both()[0].stop()
    pipe.source.script("ALTER TABLE p ATTACH PARTITION b FOR VALUES IN (3)")
    rows = "SELECT count(*) FROM millrace.column_history WHERE relid = 'a'::regclass"
    assert pipe.source.value(rows) == 1
    pipe.source.script("""INSERT INTO p VALUES (1, ''); ALTER TABLE p ALTER v DROP NOT NULL;
        INSERT INTO p VALUES (2, ''); ALTER TABLE p ALTER v SET NOT NULL""")
    pipe.start("capture")
    pipe.assert_equal()
    assert [r["not_null"] for r in pipe.topic.records("insert")] == [["id", "v"], ["id"]]


def test_the_types_follow_the_rules_of_both_stages_and_name_no_hidden_column(pipe):
    pipe.source.script("""CREATE TABLE t (id int PRIMARY KEY, secret date NOT NULL, card bigint NOT NULL,
        born date NOT NULL, old_name uuid, inner_note text)""")
    pipe.capture_rules("""
        positive:
          - table: t
            transform:
              - delete_column: secret
              - mask: {column: card, with: hmac, key: a-key-that-is-long-enough}
              - mask: {column: born, with: null}
              - add_column: {column: region, value: eu}""")
    routed = Topic(pipe.kafka, f"{pipe.name}.routed")
    del pipe.config["target"]
    pipe.rules(f"""
        positive:
          - table: t
            transform: [rename_column: {{from: old_name, to: new_name}}, delete_column: inner_note]
            enqueue: {{topic: {routed.name}}}""")
    pipe.start_both()
    pipe.source.script("INSERT INTO t VALUES (1, now(), 2, now()); DELETE FROM t")
    pipe.wait()
    types = {"id": "integer", "card": "text", "born": "date", "new_name": "uuid", "region": "text"}
    assert described(routed.records("insert", "delete")) == [(types, ["id", "card"])] * 2
    assert not any("secret" in r["column_types"] for r in pipe.topic.records("insert", "delete"))


@pytest.mark.slow
def test_without_a_record_of_ddl_no_null_is_in_a_column_said_to_have_none(pipe, item):
    pipe.config["capture"]["method"] = "snapshot_log"
    pipe.start_both()[0].stop()
    pipe.source.script("""INSERT INTO item VALUES (4, NULL); UPDATE item SET v = '' WHERE id = 4;
        ALTER TABLE item ALTER v SET NOT NULL""")
    pipe.start("capture")
    pipe.assert_equal()
    assert [r["not_null"] for r in pipe.topic.records("insert", "update")] == [["id"], ["id", "v"]]


def test_under_full_a_backlog_has_the_key_of_each_moment(pipe):
    pipe.schema("""CREATE TABLE moved (a int PRIMARY KEY, b int NOT NULL);
        CREATE TABLE renamed (a int PRIMARY KEY); CREATE TABLE dropped (a int PRIMARY KEY);
        CREATE TABLE parent (a int PRIMARY KEY) PARTITION BY LIST (a);
        CREATE TABLE attached (a int NOT NULL)""")
    for table in ("moved", "renamed", "dropped", "attached"):
        pipe.source.script(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
    pipe.start_both()[0].stop()
    pipe.source.script("""
        INSERT INTO moved VALUES (1, 7), (2, 7); UPDATE moved SET b = 8 WHERE a = 2;
        ALTER TABLE moved DROP CONSTRAINT moved_pkey, ADD PRIMARY KEY (b); INSERT INTO moved VALUES (1, 9);
        INSERT INTO renamed VALUES (1); ALTER TABLE renamed RENAME a TO id; INSERT INTO renamed VALUES (2);
        INSERT INTO dropped VALUES (1); DROP TABLE dropped;
        INSERT INTO attached VALUES (1); ALTER TABLE parent ATTACH PARTITION attached DEFAULT;
        INSERT INTO attached VALUES (2); ALTER TABLE attached SET (fillfactor = 90)""")
    pipe.start("capture")
    pipe.assert_equal()
    assert [(r["table"], *r["key"]) for r in pipe.topic.records("insert")] == [
        *[("moved", "a")] * 2,
        ("moved", "b"),
        ("renamed", "a"),
        ("renamed", "id"),
        ("dropped", "a"),
        ("attached",),
        ("attached", "a"),
    ]


@pytest.mark.slow
def test_a_partition_loses_its_key_with_the_parent_that_it_was_attached_to(pipe):
    pipe.schema("""CREATE TABLE p (a int NOT NULL, b int NOT NULL) PARTITION BY LIST (a);
        CREATE TABLE one PARTITION OF p DEFAULT; ALTER TABLE one REPLICA IDENTITY FULL""")
    pipe.start_both()[0].stop()
    pipe.source.script("""ALTER TABLE ONLY p ADD PRIMARY KEY (a); ALTER TABLE one ADD PRIMARY KEY (a);
        ALTER INDEX p_pkey ATTACH PARTITION one_pkey; INSERT INTO p VALUES (1, 1);
        ALTER TABLE p DROP CONSTRAINT p_pkey; INSERT INTO p VALUES (1, 2);
        ALTER TABLE p ADD PRIMARY KEY (a, b); INSERT INTO p VALUES (1, 3)""")
    pipe.start("capture")
    pipe.assert_equal()
    assert [r["key"] for r in pipe.topic.records("insert")] == [["a"], [], ["a", "b"]]


@pytest.mark.slow
def test_a_child_and_a_typed_table_follow_ddl_that_does_not_name_them(pipe):
    pipe.schema("""CREATE TABLE parent (id int, v int);
        CREATE TABLE child (PRIMARY KEY (id), v int NOT NULL) INHERITS (parent);
        CREATE TYPE pair AS (id int, gone int, v int);
        CREATE TABLE typed OF pair (PRIMARY KEY (id), gone NOT NULL); ALTER TABLE typed REPLICA IDENTITY FULL""")
    pipe.start_both()[0].stop()
    pipe.source.script("""
        INSERT INTO child VALUES (1, 1); ALTER TABLE parent ALTER v DROP NOT NULL;
        INSERT INTO child VALUES (2, 2); ALTER TABLE child SET (fillfactor = 90);
        INSERT INTO typed VALUES (1, 1, 1); ALTER TYPE pair DROP ATTRIBUTE gone CASCADE;
        INSERT INTO typed VALUES (2, 2); ALTER TYPE pair ADD ATTRIBUTE more int CASCADE;
        INSERT INTO typed VALUES (3, 3, 3); ALTER TABLE typed SET (fillfactor = 90)""")
    pipe.start("capture")
    pipe.assert_equal()
    records = pipe.topic.records("insert")
    # From PostgreSQL 18 on, a child keeps its own NOT NULL.
    child = ["id", "v"] if int(pipe.source.value("SHOW server_version_num")) >= 180000 else ["id"]
    assert [r["not_null"] for r in records] == [["id", "v"], child, ["id", "gone"], ["id"], ["id"]]
    assert [r["key"] for r in records] == [["id"]] * 5


def test_a_constant_mask_gives_a_value_of_the_columns_type(pipe):
    pipe.schema("CREATE TABLE t (id int PRIMARY KEY, n int, s smallint, b bool, big bigint)")
    masks = {"n": "-1", "s": "007", "b": "No", "big": "0"}
    steps = [{"mask": {"column": c, "with": "constant", "value": v}} for c, v in masks.items()]
    pipe.capture_rules(json.dumps({"positive": [{"table": "t", "transform": steps}]}))
    pipe.start_both()
    pipe.source.script("INSERT INTO t VALUES (1, 5, NULL, true, 5)")
    pipe.wait()
    [record] = pipe.topic.records("insert")
    assert json.dumps(record["new"]) == '{"id": 1, "n": -1, "s": 7, "b": false, "big": "0"}'
    assert pipe.target.rows("TABLE t") == [(1, -1, 7, False, 0)]


@pytest.mark.slow
def test_a_handler_gets_true_types_from_an_edited_row_and_from_a_resync(pipe):
    pipe.source.script("CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL)")
    pipe.target.script("""CREATE TABLE t (id int PRIMARY KEY, v text CHECK (v <> 'bad'));
        CREATE TABLE seen (n serial, lcr jsonb);
        CREATE FUNCTION note(lcr jsonb) RETURNS void LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO seen (lcr) VALUES (lcr); PERFORM millrace.execute_lcr(lcr); END'""")
    pipe.rules("handlers: {dml: [{table: t, function: note}]}")
    pipe.start_both()
    pipe.source.script("INSERT INTO t VALUES (1, 'bad'), (2, 'good')")
    [(entry,)] = pipe.parked("id")
    pipe.errors("edit", entry, "--null", "v")
    pipe.errors("retry", entry)
    pipe.target.script("DELETE FROM t WHERE id = 2; ALTER TABLE t DROP CONSTRAINT t_v_check")
    pipe.command("resync", "t")
    pipe.wait()
    seen = [lcr for (lcr,) in pipe.target.rows("SELECT lcr FROM seen ORDER BY n")]
    assert {(r["op"], r["new"]["id"]): r["not_null"] for r in seen} == {
        ("insert", 1): ["id"],
        ("insert", 2): ["id", "v"],
        ("update", 1): ["id"],
        ("copy", 2): ["id", "v"],
    }
    assert all(r["column_types"] == {"id": "integer", "v": "text"} for r in seen)


@pytest.mark.slow
def test_the_history_names_no_key_for_a_change_from_before_it_began(pipe):
    pipe.schema("CREATE TABLE t (x int, id int PRIMARY KEY)")
    position = "SELECT pg_current_wal_insert_lsn()"
    earlier = pipe.source.value(position)  # As in the backlog of an upgrade.
    pipe.schema("ALTER TABLE t DROP x, ADD y int")
    pipe.start_both()
    later = pipe.source.value(position)
    pipe.source.script("ALTER TABLE t SET (fillfactor = 90)")
    in_key = "SELECT in_key FROM millrace.columns_at('t'::regclass, '{}', '{{23,23}}', '{{-1,-1}}')"
    assert pipe.source.rows(in_key.format(earlier)) == [(None,), (None,)]
    assert pipe.source.rows(in_key.format(later)) == [(True,), (False,)]
