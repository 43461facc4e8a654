"""The bytes of the records on Kafka and in the error queue, compared with tests/golden/*.jsonl.

Consumers and other versions of Millrace read these bytes, so a difference is a change of format.
After an intended one, run this file with MILLRACE_UPDATE_GOLDEN=1 and review the files' diff.

Each line is one record, with a placeholder such as "<time>" for each value that varies between
runs. A routed record is written as {"message_key":KEY,"message_value":RECORD}.
"""

import json
import os
import re

import pytest

from harness import ROOT, Topic, eventually

pytestmark = pytest.mark.own_transport

GOLDEN = ROOT / "tests/golden"
# How often capture sends these depends on the clock, so only the latest of each is compared.
PERIODIC_OPS = ("heartbeat", "sequence")


class Masker:
    """Substitutes placeholders in a record's bytes. Equal values get equal placeholders."""

    def __init__(self, pipe):
        self.name = pipe.name.encode()
        self.role = pipe.source.value("SELECT current_user").encode()
        self.seen = {}

    def numbered(self, kind, value):
        values = self.seen.setdefault(kind, {})
        return b'"<%s %d>"' % (kind, values.setdefault(value, len(values) + 1))

    def mask(self, raw, previous=None):
        """`previous` is the (scn, sub) of the transaction before, which `prev` must repeat."""
        record = json.loads(raw)
        position = position_of(record)

        def field(name, pattern, placeholder):
            nonlocal raw
            lead = b'"%s":' % name
            raw = re.sub(lead + pattern, lambda _: lead + placeholder, raw, count=1)

        # Whether two transactions share an scn depends on background WAL, so both parts of a
        # position, and the xid, are numbered by transaction.
        field(b"scn", rb"\d+", self.numbered(b"scn", position))
        field(b"sub", rb"[1-9]\d*", self.numbered(b"sub", position))
        if "xid" in record:
            field(b"xid", rb"[1-9]\d*", self.numbered(b"xid", record["xid"]))
        if previous:
            field(b"prev", rb"\[%d,%d\]" % previous, b'["<previous scn>","<previous sub>"]')
        field(b"last_commit", rb"\[\d+,\d+\]", b'["<scn>","<microseconds>"]')
        field(b"time", rb'"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z"', b'"<time>"')
        field(b"stream", rb'"[^"]+"', self.numbered(b"stream", record["stream"]))
        field(b"source", b'"%s"' % self.name, b'"<name>"')
        field(b"user", b'"%s"' % self.role, b'"<role>"')
        # Where a record is cut into pieces depends on the number of digits in its header.
        field(b"data", rb'"(?:[^"\\]+|\\.)*"', b'"<data>"')
        for database, placeholder in self.seen.get(b"database", {}).items():
            raw = raw.replace(b'"%s"' % database, b'"<database %d>"' % placeholder)
        return re.sub(rb"x{100,}", lambda run: b"<%d times x>" % len(run[0]), raw)

    def add_database_of(self, topic):
        self.numbered(b"database", topic.records()[0]["stream"].split("-")[0].encode())

    def main_topic(self, topic):
        """The last piece of a large record is followed by the record that the pieces make up."""
        ordered, periodic, pieces = [], {}, []
        previous = current = (0, 0)
        for raw in topic.raw():
            record = json.loads(raw)
            if position_of(record) != current:
                previous, current = current, position_of(record)
            if record["op"] in PERIODIC_OPS:
                periodic[record["op"]] = (raw, previous)
                continue
            ordered.append((raw, previous))
            if "piece" in record:
                pieces.append(record["data"])
                if len(pieces) == record["piece"][1]:
                    ordered.append(("".join(pieces).encode(), previous))
                    pieces.clear()
        ordered += [periodic[op] for op in PERIODIC_OPS if op in periodic]
        return [self.mask(raw, previous) for raw, previous in ordered]

    def routed_topic(self, topic):
        """Delivery is at least once, so a message that repeats an earlier one is left out."""
        messages = dict.fromkeys((key_of(m), m.value()) for m in topic.messages())
        line = b'{"message_key":%s,"message_value":%s}'
        return [line % (key, self.mask(value)) for key, value in messages]

    def error_queue(self, pipe):
        sql = """SELECT lcr::text FROM millrace.error_lcr l JOIN millrace.error e ON e.id = error_id
                 ORDER BY e.scn, l.seq"""
        masked = [self.mask(text.encode()) for (text,) in pipe.target.rows(sql)]
        return [re.sub(rb'"prev":\[\d+,\d+\]', b'"prev":["<scn>","<sub>"]', raw) for raw in masked]


def position_of(record):
    return record["scn"], record.get("sub", 0)


def key_of(message):
    """A message's key as a JSON string, which keeps its bytes whether or not it is JSON itself."""
    return json.dumps(message.key() and message.key().decode()).encode()


def assert_golden(**files):
    for name, lines in files.items():
        path = GOLDEN / f"{name}.jsonl"
        actual = b"".join(line + b"\n" for line in lines)
        if os.environ.get("MILLRACE_UPDATE_GOLDEN") == "1":
            path.write_bytes(actual)
        assert actual.decode().split("\n") == path.read_bytes().decode().split("\n"), path


def await_heartbeat(pipe, field="op"):
    def is_sent():
        pipe.await_published()
        return any(field in record for record in pipe.topic.records("heartbeat"))

    eventually(is_sent, "a heartbeat")


def pin_settings(database):
    """DDL records carry these, and their defaults depend on the machine."""
    settings = (
        "TimeZone = UTC",
        "lc_monetary = 'C'",
        "DateStyle = ISO, MDY",
        "search_path = public",
    )
    database.script(";".join(f"ALTER DATABASE {database.name} SET {each}" for each in settings))


TABLES = """
    CREATE TABLE item (id int PRIMARY KEY, s smallint, b boolean, n bigint, at timestamptz, v text);
    ALTER TABLE item ALTER v SET STORAGE EXTERNAL;
    CREATE TABLE whole (id int PRIMARY KEY, price money, prices money[]);
    ALTER TABLE whole REPLICA IDENTITY FULL;
    CREATE TABLE keyless (v text);
    CREATE TABLE part (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE part_1 PARTITION OF part FOR VALUES FROM (0) TO (10);
    CREATE TABLE person (id int PRIMARY KEY, email text, card text, region text);
    CREATE TABLE archive (id int PRIMARY KEY, state text);
    CREATE TYPE mood AS ENUM ('calm')"""

CAPTURE_RULES = """
positive:
  - table: person
    subset: region = 'EU'
    transform:
      - delete_column: card
      - mask: {column: email, with: hmac, key: a-key-for-the-golden-records}
      - add_column: {column: change, from: op}
      - rename_table: customer
  - name: all_others
negative:
  - {table: archive, ops: [truncate]}
  - {table: archive, ops: [delete], when: "old.state = 'closed'"}
"""

ROW_CHANGES = r"""
    INSERT INTO item VALUES (2, NULL, false, 0, NULL, E'"\\/\b\f\n\r\t\x01\x1f\x7f\u00e9\U0001F600');
    BEGIN; INSERT INTO item (id, v) VALUES (3, repeat('x', 9000)); UPDATE item SET b = true WHERE id = 3;
    UPDATE item SET id = 4 WHERE id = 3; DELETE FROM item WHERE id = 4; COMMIT;
    INSERT INTO item (id, v) VALUES (5, repeat('x', 1200000));
    INSERT INTO whole VALUES (2, 12.34, '{1,2}'); UPDATE whole SET price = NULL WHERE id = 2;
    DELETE FROM whole WHERE id = 2;
    INSERT INTO keyless VALUES ('a');
    INSERT INTO part VALUES (2); UPDATE part SET id = 3 WHERE id = 2; DELETE FROM part WHERE id = 3;
    TRUNCATE keyless, part;
    INSERT INTO person VALUES (2, 'b@example.com', '4111', 'US');
    UPDATE person SET region = 'EU' WHERE id = 2; UPDATE person SET email = NULL WHERE id = 2;
    UPDATE person SET region = 'US' WHERE id = 2;
    SELECT pg_logical_emit_message(true, 'note', '{"id": 1}');
    SELECT pg_logical_emit_message(true, 'note', '\xff00'::bytea)"""

# The statement that causes a new copy is last, so that no record can overtake the copy.
SCHEMA_CHANGES = """
    CREATE SCHEMA sales; CREATE TABLE sales.visit (id int PRIMARY KEY, m mood);
    ALTER TYPE mood ADD VALUE 'glad'; INSERT INTO sales.visit VALUES (1, 'glad');
    ALTER TABLE part ADD m mood; ALTER TYPE mood ADD VALUE 'sad';
    ALTER TABLE sales.visit ADD zone text DEFAULT current_setting('TimeZone');
    ALTER TABLE sales.visit RENAME m TO feeling; ALTER TABLE sales.visit RENAME TO stay;
    UPDATE sales.stay SET zone = NULL;
    CREATE MATERIALIZED VIEW summary AS SELECT zone FROM sales.stay; CREATE INDEX CONCURRENTLY ON summary (zone);
    CREATE FOREIGN DATA WRAPPER wrapper;
    ALTER TABLE person ADD CHECK (card <> 'secret'); DROP TABLE keyless;
    BEGIN; ALTER TABLE archive ADD number serial; INSERT INTO archive VALUES (3, 'open'); COMMIT"""


def test_captured_records(pipe):
    pipe.config["capture"] = {"ddl": True, "messages": ["note"]}
    pipe.capture_rules(CAPTURE_RULES)
    pin_settings(pipe.source)
    pipe.source.script(TABLES)
    pipe.source.script("""
        INSERT INTO item VALUES (1, -2, true, 9007199254740993, '2020-01-01 12:00+02', '');
        INSERT INTO whole VALUES (1, 1, NULL); INSERT INTO part VALUES (1);
        INSERT INTO person VALUES (1, 'a@example.com', '4111', 'EU');
        INSERT INTO archive VALUES (1, 'open'), (2, 'closed')""")
    pipe.start("capture").await_log("streaming changes")
    eventually(lambda: len(pipe.topic.records("copy_end")) == 6, "the initial load")
    pipe.source.script(ROW_CHANGES)
    pipe.source.script(SCHEMA_CHANGES)
    eventually(lambda: len(pipe.topic.records("copy_end")) == 7, "the second copy")
    eventually(lambda: "3" in (r["value"] for r in pipe.topic.records("sequence")), "the sequence")
    await_heartbeat(pipe)
    assert_golden(captured=Masker(pipe).main_topic(pipe.topic))


APPLY_RULES = """
positive:
  - table: item
    transform: [{rename_column: {from: v, to: label}}, {rename_table: article}]
    enqueue: NAME.routed
  - ops: [message]
    enqueue: NAME.routed
    execute: false
  - name: all_others
"""


def test_routed_parked_and_forwarded_records(pipe, new_pipeline):
    pipe.config["capture"] = {"ddl": True, "messages": ["note"]}
    pipe.config["apply"]["tag"] = "0a"
    pipe.rules(APPLY_RULES.replace("NAME", pipe.name))
    pin_settings(pipe.source)
    pipe.source.script("""
        CREATE TABLE item (id int PRIMARY KEY, v text, price money); INSERT INTO item VALUES (1, 'a', 1)""")
    pipe.target.script("""
        CREATE TABLE article (id int PRIMARY KEY, label text CHECK (label <> 'bad'), price money)""")
    pipe.start_both()

    # A second capture reads what apply writes. Its own source is put back for the cleanup.
    onward = new_pipeline()
    onward.config.update(source=pipe.target.url, capture={"ddl": False})
    onward.source, unused = pipe.target, onward.source
    try:
        onward.start("capture").await_log("streaming changes")
        eventually(lambda: onward.topic.records("copy_end"), "the initial load")
        # One transaction, since apply may or may not commit several together.
        pipe.source.script("""
            BEGIN; INSERT INTO item VALUES (2, 'b', 2); UPDATE item SET id = 3 WHERE id = 2;
            UPDATE item SET v = 'c' WHERE id = 3; DELETE FROM item WHERE id = 3; TRUNCATE item;
            SELECT pg_logical_emit_message(true, 'note', 'hello'); COMMIT""")
        pipe.wait()
        pipe.source.script("""
            BEGIN; INSERT INTO item VALUES (4, 'bad', 4); UPDATE item SET id = 5; DELETE FROM item;
            TRUNCATE item; ALTER TABLE item ALTER v SET DEFAULT 'd'; COMMIT""")
        pipe.wait(status=4)
        await_heartbeat(onward, "upstream")
    finally:
        onward.source = unused

    masker, onward_masker = Masker(pipe), Masker(onward)
    onward_masker.add_database_of(pipe.topic)
    assert_golden(
        routed=masker.routed_topic(Topic(pipe.kafka, f"{pipe.name}.routed")),
        parked=masker.error_queue(pipe),
        forwarded=onward_masker.main_topic(onward.topic),
    )


def test_parked_enqueued_records(pipe):
    del pipe.config["source"]
    pipe.config["capture"] = {"ddl": False}
    pipe.config["apply"]["captured"] = False
    pipe.topic.create()
    pipe.topic.produce(
        b"not json",
        b"\xff\x00",
        b'{"op": "insert", "table": "absent", "new": {"id": 1, "n": 19.90, "j": {"a":  [1]}}}',
        b'[{"op": "message", "prefix": "note", "content": {"id": 1}}, {"op": "truncate", "table": "t"}]',
    )
    pipe.start("apply")
    pipe.wait(status=4)
    assert_golden(parked_enqueued=Masker(pipe).error_queue(pipe))
