"""DDL that needs a relation which the target lacks: a left-out, temporary or foreign one."""

import pytest

RELATIONS = """SELECT oid::regclass::text FROM pg_class
               WHERE oid >= 16384 AND relkind = ANY (%s::"char"[]) AND relnamespace <> 'millrace'::regnamespace"""
FOREIGN_KEYS = (
    "SELECT conname, confrelid::regclass::text FROM pg_constraint"
    " WHERE contype = 'f' AND connamespace <> 'millrace'::regnamespace ORDER BY 1"
)

both_stages = pytest.mark.parametrize("stage", ["capture", "apply"])


def relations(database, kinds):
    return {name for (name,) in database.rows(RELATIONS, list(kinds))}


def assert_same_rows(pipe, *tables):
    pipe.wait()
    for table in tables:
        sql = f"SELECT r::text FROM {table} r ORDER BY 1"
        assert pipe.target.rows(sql) == pipe.source.rows(sql) != []


@both_stages
@pytest.mark.quick("capture")
def test_foreign_keys_follow_the_rules_of_the_table_that_they_refer_to(pipe, stage):
    pipe.source.script("""
        CREATE TABLE secret (id int PRIMARY KEY); INSERT INTO secret VALUES (7); CREATE TABLE kind (id int PRIMARY KEY)""")
    pipe.target.script("CREATE TABLE sort (id int PRIMARY KEY)")
    pipe.schema(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE p (id int) PARTITION BY RANGE (id)"
    )
    rules = "negative: [{table: secret}]\npositive: [{table: kind, transform: [rename_table: sort]}, {}]"
    pipe.rules(rules, stage)
    pipe.start_both()
    pipe.source.script("""
        ALTER TABLE t ADD s int REFERENCES secret; INSERT INTO t VALUES (1, 7);
        ALTER TABLE t ADD CONSTRAINT late FOREIGN KEY (s) REFERENCES public.secret (id) NOT VALID;
        ALTER TABLE t VALIDATE CONSTRAINT late, ADD k int REFERENCES kind; ALTER TABLE t ALTER CONSTRAINT late DEFERRABLE;
        COMMENT ON CONSTRAINT late ON t IS 'x'; ALTER TABLE t RENAME CONSTRAINT late TO later;
        ALTER TABLE t DROP CONSTRAINT later;
        CREATE TABLE u (FOREIGN KEY (a) REFERENCES secret, id int PRIMARY KEY, up int REFERENCES u, t int REFERENCES t,
            a int CONSTRAINT one REFERENCES secret (id) MATCH FULL ON DELETE SET NULL ON UPDATE CASCADE NOT DEFERRABLE NOT NULL);
        CREATE TABLE p1 PARTITION OF p (FOREIGN KEY (id) REFERENCES secret) DEFAULT;
        INSERT INTO u VALUES (1, 1, 1, 7); INSERT INTO p VALUES (7)""")
    assert_same_rows(pipe, "t", "u", "p")
    assert pipe.target.rows(FOREIGN_KEYS) == [
        ("t_k_fkey", "sort"),
        ("u_t_fkey", "t"),
        ("u_up_fkey", "u"),
    ]
    assert pipe.target.value(
        "SELECT attnotnull FROM pg_attribute WHERE attrelid = 'u'::regclass AND attname = 'a'"
    )
    assert stage == "apply" or b"secret" not in b"".join(pipe.topic.raw())


@both_stages
def test_views_on_a_left_out_table_are_skipped_with_all_that_follows(pipe, item, stage):
    pipe.source.script("CREATE TABLE secret (id int, v text)")
    pipe.rules("negative: [{table: secret}]", stage)
    _, apply = pipe.start_both()
    pipe.source.script(f"""
        CREATE VIEW v AS SELECT * FROM secret WHERE v = 'it''s SECRET'; CREATE VIEW w AS SELECT item.id FROM item, v;
        CREATE MATERIALIZED VIEW m AS TABLE w; CREATE INDEX ON m (id); CREATE VIEW fine AS TABLE item;
        GRANT SELECT ON w, fine, m TO PUBLIC; GRANT INSERT ON v, w TO PUBLIC /* {"long " * 3000} */;
        COMMENT ON VIEW w IS 'x'; ALTER VIEW w RENAME TO x;
        CREATE RULE r AS ON INSERT TO x DO INSTEAD NOTHING; DROP RULE r ON x;
        DROP MATERIALIZED VIEW m; DROP VIEW x; ALTER TABLE item ADD n int""")
    assert_same_rows(pipe, "item", "fine")
    assert relations(pipe.target, "vm") == {"fine"}
    assert pipe.target.value("SELECT has_table_privilege('public', 'fine', 'SELECT')")
    assert "skipping CREATE VIEW" in apply.log
    assert stage == "apply" or b"secret" not in b"".join(pipe.topic.raw()).lower()


def test_a_materialized_view_shows_no_value_of_a_hidden_column(pipe):
    pipe.source.script("CREATE TABLE person (id int PRIMARY KEY, card text, email text)")
    pipe.target.script("CREATE TABLE person (id int PRIMARY KEY, email text)")
    pipe.capture_rules(
        "positive: [{table: person, transform: [{delete_column: card}, {mask: {column: email, with: null}}]}, {}]"
    )
    pipe.start_both()
    pipe.source.script("""
        CREATE MATERIALIZED VIEW a AS SELECT id FROM person WHERE email = 'SECRET';
        CREATE VIEW b AS SELECT id FROM person WHERE card = 'SECRET'; CREATE VIEW c AS TABLE a;
        CREATE MATERIALIZED VIEW d AS SELECT id, email FROM person""")
    pipe.wait()
    assert relations(pipe.target, "vm") == {"d"}
    assert b"SECRET" not in b"".join(pipe.topic.raw())


@both_stages
@pytest.mark.quick("capture")
def test_a_table_that_is_modelled_on_a_left_out_one_arrives_with_its_definition(pipe, stage):
    pipe.source.script("""
        CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE model (id serial PRIMARY KEY, m mood NOT NULL DEFAULT 'ok' CHECK (m = 'ok'), v text UNIQUE);
        ALTER TABLE model ALTER v SET STORAGE EXTERNAL; CREATE TABLE base (b int CHECK (b > 0))""")
    pipe.schema(
        "CREATE TABLE log (id int NOT NULL, v text) PARTITION BY RANGE (id); CREATE INDEX ON log (v)"
    )
    pipe.rules("positive: [{table: kept*}, {table: log}]", stage)
    pipe.start_both()
    pipe.source.script("""
        CREATE TABLE kept (LIKE model INCLUDING ALL); INSERT INTO kept (v) VALUES ('a');
        CREATE TABLE kept_child (n int) INHERITS (base); INSERT INTO kept_child VALUES (1, 2);
        ALTER TABLE kept_child NO INHERIT base""")
    if stage == "capture":
        pipe.source.script("""
            CREATE TABLE part (LIKE log); INSERT INTO part VALUES (1, 'early');
            ALTER TABLE log ATTACH PARTITION part FOR VALUES FROM (0) TO (9); INSERT INTO log VALUES (2, 'late')""")
        assert_same_rows(pipe, "log")
    assert_same_rows(pipe, "kept", "kept_child")
    constraints = """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
                     WHERE conrelid::regclass::text ~ '^kept' AND contype <> 'n' ORDER BY 1"""
    assert pipe.target.rows(constraints) == pipe.source.rows(constraints)
    assert pipe.target.rows("INSERT INTO kept DEFAULT VALUES RETURNING id, m") == [(2, "ok")]
    assert not relations(pipe.target, "r") & {"model", "base"}


def test_a_table_that_is_modelled_on_a_temporary_one_arrives_with_its_definition(pipe):
    pipe.start_both()
    pipe.source.script("""
        CREATE TEMP TABLE staging (id serial PRIMARY KEY, v text CHECK (v <> ''), w text GENERATED ALWAYS AS (v || '!') STORED,
                                   n int GENERATED ALWAYS AS IDENTITY);
        CREATE INDEX ON staging (lower(v)); COMMENT ON COLUMN staging.v IS 'x';
        CREATE TABLE kept (extra int DEFAULT 1, LIKE staging INCLUDING ALL); INSERT INTO kept (v) VALUES ('a');
        CREATE UNLOGGED TABLE scratch (LIKE /* ! */ pg_temp.staging);
        CREATE TABLE parted (LIKE staging) PARTITION BY RANGE (id);
        CREATE DOMAIN rows_ AS staging[]; COMMENT ON DOMAIN rows_ IS 'x'; DROP DOMAIN rows_;
        CREATE FUNCTION first(staging) RETURNS int RETURN $1.id;
        CREATE TABLE whole (id int, r staging); ALTER TABLE whole ADD more staging[];
        INSERT INTO whole VALUES (1, ROW(1, 'a', 'b', 1)); DROP TABLE staging CASCADE""")
    pipe.assert_same()


def test_statements_on_a_foreign_table_run_only_if_the_target_has_it(pipe):
    foreign = "CREATE FOREIGN TABLE {} (n int, v text) SERVER cold OPTIONS (password 'SECRET');"
    pipe.schema(f"""
        CREATE TABLE log (n int, v text) PARTITION BY RANGE (n);
        CREATE TABLE log_new PARTITION OF log FOR VALUES FROM (10) TO (20);
        CREATE FOREIGN DATA WRAPPER dummy; CREATE SERVER cold FOREIGN DATA WRAPPER dummy; {foreign.format("on_both")}""")
    _, apply = pipe.start_both()
    pipe.source.script(rf"""
        {foreign.format("only_here")}
        ALTER TABLE log ATTACH PARTITION only_here FOR VALUES FROM (0) TO (5);
        ALTER TABLE log ATTACH PARTITION on_both FOR VALUES FROM (5) TO (10);
        CREATE VIEW lacking AS TABLE only_here; GRANT SELECT ON lacking TO PUBLIC;
        CREATE VIEW present AS SELECT 'it''s \' AS v FROM on_both;
        ALTER TABLE log DETACH PARTITION only_here; CREATE TABLE local (LIKE only_here);
        INSERT INTO log VALUES (11, 'new')""")
    pipe.assert_equal()
    view = "SELECT pg_get_viewdef('present') ~ $$'it''s \\\\'$$"
    assert (relations(pipe.target, "v"), pipe.target.value(view)) == ({"present"}, True)
    assert pipe.target.value("SELECT relispartition FROM pg_class WHERE relname = 'on_both'")
    assert "skipping CREATE VIEW, as the target has no public.only_here" in apply.log
    assert b"SECRET" not in b"".join(pipe.topic.raw())


@both_stages
@pytest.mark.quick("capture")
def test_a_cascade_from_a_left_out_object_drops_the_column(pipe, stage):
    pipe.schema("""
        CREATE TABLE address (street text); CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
        CREATE TABLE shop (id int PRIMARY KEY, site address, n int GENERATED ALWAYS AS (twice(id)) STORED)""")
    pipe.rules("positive: [{table: shop}]", stage)
    pipe.start_both()
    pipe.source.script(
        "DROP TABLE address CASCADE; DROP FUNCTION twice CASCADE; INSERT INTO shop VALUES (1)"
    )
    assert_same_rows(pipe, "shop")


@both_stages
@pytest.mark.quick("capture")
def test_a_cascade_from_a_left_out_object_drops_tables_and_triggers(pipe, item, stage):
    pipe.schema("""
        CREATE SCHEMA s; CREATE TABLE s.t (n int); CREATE TABLE s.own (n int);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER g BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION f()""")
    pipe.rules("positive: [{table: s.t}, {table: item}]", stage)
    pipe.start_both()
    pipe.source.script("DROP SCHEMA s CASCADE; DROP FUNCTION f CASCADE")
    pipe.wait()
    assert relations(pipe.target, "r") == {"item", "s.own"}
    assert pipe.target.rows("SELECT FROM pg_trigger WHERE tgname = 'g'") == []


@both_stages
@pytest.mark.quick("apply")
def test_a_sequence_follows_the_tables_that_draw_from_it(pipe, stage):
    pipe.schema("""
        CREATE SEQUENCE ids; CREATE SEQUENCE pins; CREATE SEQUENCE codes; CREATE SEQUENCE unused;
        CREATE DOMAIN code AS int DEFAULT nextval('codes');
        CREATE TABLE t (id bigint PRIMARY KEY DEFAULT nextval('ids'), c code)""")
    pipe.source.script("""
        ALTER TABLE t ADD pin bigint DEFAULT nextval('pins'); SELECT setval('pins', 987654320), setval('unused', 987654321);
        INSERT INTO t DEFAULT VALUES; CREATE TABLE other (id serial)""")
    pipe.rules("positive: [{table: t, transform: [delete_column: pin]}]", stage)
    pipe.start_both()
    pipe.source.script("""
        CREATE SCHEMA s; CREATE SEQUENCE s.late START 50; GRANT USAGE ON s.late TO PUBLIC; CREATE SEQUENCE brief;
        ALTER TABLE t ADD a int, ADD b int, ADD x int;
        ALTER TABLE t ALTER a SET DEFAULT nextval('s.late'), ALTER b SET DEFAULT nextval('other_id_seq'),
                      ALTER x SET DEFAULT nextval('brief');
        ALTER SEQUENCE ids INCREMENT 10; ALTER SEQUENCE ids RENAME TO keys; GRANT SELECT ON keys TO PUBLIC;
        ALTER TABLE t DROP x; DROP SEQUENCE brief; INSERT INTO t DEFAULT VALUES;
        ALTER TABLE t ADD own int; CREATE SEQUENCE own OWNED BY t.own; GRANT USAGE ON own, pins TO PUBLIC""")
    pipe.wait()
    assert pipe.target.rows("INSERT INTO t DEFAULT VALUES RETURNING *") == [(21, 3, 51, 2, None)]
    assert "brief" not in relations(pipe.target, "S")
    granted = "SELECT relname FROM pg_class WHERE relkind = 'S' AND relacl::text ~ ',=' ORDER BY 1"
    assert pipe.target.rows(granted) == [("keys",), ("late",), ("own",)] + [("pins",)] * (
        stage == "apply"
    )
    assert stage == "apply" or b"987654321" not in b"".join(pipe.topic.raw())


@both_stages
@pytest.mark.quick("apply")
def test_generated_statements_follow_a_renamed_schema(pipe, stage):
    pipe.source.script("CREATE SCHEMA hr; CREATE TABLE model (id int PRIMARY KEY)")
    pipe.target.script("CREATE SCHEMA staff")
    pipe.rules("positive: [{schema: hr, transform: [rename_schema: staff]}]", stage)
    pipe.start_both()
    pipe.source.script("""
        ALTER DEFAULT PRIVILEGES IN SCHEMA hr GRANT USAGE ON SEQUENCES TO PUBLIC; CREATE EXTENSION citext SCHEMA hr;
        SET search_path = hr, public; CREATE SEQUENCE ids;
        CREATE TABLE a (LIKE model INCLUDING ALL, n serial, m int DEFAULT nextval('ids'));
        CREATE TABLE b (a int REFERENCES a, m int REFERENCES model); CREATE MATERIALIZED VIEW v AS TABLE hr.a;
        INSERT INTO a VALUES (1); ALTER TABLE a ADD at timestamptz DEFAULT now()""")
    pipe.wait()
    assert relations(pipe.target, "rmS") == {
        f"staff.{n}" for n in ("a", "b", "v", "ids", "a_n_seq")
    }
    assert pipe.target.rows(FOREIGN_KEYS) == [("b_a_fkey", "staff.a")]
    assert pipe.target.rows("TABLE staff.a") == pipe.source.rows("TABLE hr.a")
    assert pipe.target.rows("INSERT INTO staff.a VALUES (2) RETURNING n, m") == [(2, 2)]
    assert pipe.target.value("SELECT has_sequence_privilege('public', 'staff.a_n_seq', 'USAGE')")


def test_a_shared_sequence_shows_nothing_of_the_left_out_table_that_owns_it(pipe):
    pipe.source.script(
        "CREATE TABLE secret (id serial); ALTER SEQUENCE secret_id_seq RENAME TO ids"
    )
    pipe.source.script("INSERT INTO secret VALUES (0)")
    pipe.capture_rules("positive: [{table: t}]")
    pipe.start_both()
    pipe.source.script("""
        CREATE TABLE t (id int DEFAULT nextval('ids'), n int);
        BEGIN; ALTER TABLE secret ADD secret text DEFAULT 'secret'; ALTER SEQUENCE ids INCREMENT 5 RESTART 10; COMMIT;
        CREATE SEQUENCE later; ALTER SEQUENCE later OWNED BY t.n; ALTER TABLE t ALTER n SET DEFAULT nextval('later');
        INSERT INTO t DEFAULT VALUES""")
    pipe.wait()
    assert pipe.target.rows("INSERT INTO t DEFAULT VALUES RETURNING *") == [(15, 2)]
    assert b"secret" not in b"".join(pipe.topic.raw())
