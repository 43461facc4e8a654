"""Each row says what its table's columns were when it was written."""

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
