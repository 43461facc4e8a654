"""Statements into which capture writes what the source chose, or that it makes safe for apply."""

import pytest

from harness import ids


def test_a_trigger_or_rule_that_is_enabled_always_fires_once(pipe, item):
    pipe.start_both()
    pipe.source.script("""
        CREATE TABLE history (id int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.history VALUES (1); RETURN NEW; END';
        CREATE TRIGGER always AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER replica AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION note();
        CREATE RULE gone AS ON DELETE TO item DO ALSO INSERT INTO history VALUES (2);
        ALTER TABLE item ENABLE ALWAYS TRIGGER always, ENABLE REPLICA TRIGGER replica, ENABLE ALWAYS RULE gone;
        UPDATE item SET v = 'new' WHERE id = 1; DELETE FROM item WHERE id = 2""")
    pipe.assert_equal()
    pipe.target.script("UPDATE item SET v = 'own' WHERE id = 1")
    assert ids(pipe.target, "history") == [1, 1, 2]


def test_a_default_that_is_evaluated_once_updates_no_row(pipe, item):
    pipe.schema("""
        CREATE TABLE log (n int) PARTITION BY RANGE (n); CREATE TABLE rest PARTITION OF log DEFAULT""")
    pipe.source.script("INSERT INTO log VALUES (1)")
    pipe.start_both()
    places = (
        "SELECT xmin::text, ctid::text FROM item UNION ALL SELECT xmin::text, ctid::text FROM log"
    )
    before = pipe.target.rows(places)
    pipe.source.script(r"""
        SET DateStyle = 'German, DMY'; SET TimeZone = 'Asia/Kolkata'; SET IntervalStyle = sql_standard;
        ALTER TABLE item ADD a timestamptz DEFAULT now() NOT NULL, ADD COLUMN IF NOT EXISTS "b c" timestamp(3)
            NOT NULL DEFAULT CURRENT_TIMESTAMP CHECK ("b c" IS NOT NULL), ADD plain int DEFAULT -1;
        ALTER TABLE item ADD c text DEFAULT CASE WHEN now() IS NOT NULL THEN 'it''s \' || now() ELSE NULL END COLLATE "C";
        BEGIN;
        ALTER TABLE item ADD d timestamptz[] DEFAULT ARRAY[now()], ADD e interval DEFAULT '2001-02-03' - now();
        ALTER TABLE item ADD IF NOT EXISTS e interval DEFAULT now() - now(), ADD f timestamptz DEFAULT 'now';
        COMMIT;
        ALTER TABLE log ADD at timestamptz DEFAULT now()""")
    pipe.assert_same()
    assert pipe.target.rows(places) == before


def test_generated_names_are_the_sources_although_a_left_out_table_took_the_first_choice(pipe):
    pipe.source.script("""
        CREATE TABLE t (id serial PRIMARY KEY, a int UNIQUE CHECK (a > 0), b int REFERENCES t, c serial,
                        EXCLUDE (b WITH =), CHECK (a < b), UNIQUE (a, b));
        CREATE INDEX ON t (b); ALTER TABLE t RENAME TO old""")
    pipe.capture_rules("negative: [{table: old}]")
    pipe.start_both()
    pipe.source.script("""
        BEGIN;
        CREATE TABLE t (id serial PRIMARY KEY, a int UNIQUE CHECK (a > 0) CHECK (a > 1), b int REFERENCES t,
                        CHECK (a < b), EXCLUDE (b WITH =), CONSTRAINT named CHECK (a > 2));
        ALTER TABLE t ADD UNIQUE (a, b), ADD CHECK (a > 3), ADD FOREIGN KEY (b) REFERENCES t,
                      ADD c int GENERATED ALWAYS AS IDENTITY;
        COMMIT;
        CREATE INDEX CONCURRENTLY ON t (b); DROP TABLE old""")
    pipe.assert_same()
    [index] = [r for r in pipe.topic.records("ddl") if r.get("concurrently")]
    assert index["sql"] == 'CREATE INDEX "t_b_idx1" ON t (b)'


def test_set_unlogged_succeeds_and_reaches_the_target(pipe, item):
    pipe.start_both()
    pipe.source.script("ALTER TABLE item SET UNLOGGED")
    pipe.wait()
    assert pipe.target.value("SELECT relpersistence FROM pg_class WHERE relname = 'item'") == "u"


@pytest.mark.slow
def test_rows_of_a_table_that_is_moved_into_pg_catalog_arrive(pipe, item):
    pipe.start_both()
    pipe.source.script("""
        BEGIN; ALTER TABLE item SET SCHEMA pg_catalog; INSERT INTO item VALUES (4);
        ALTER TABLE item SET SCHEMA public; COMMIT""")
    pipe.assert_equal()
