"""An archive's changes go on while it awaits a copy."""

import pytest

ALL = "negative: [{table: item, ops: [delete]}]"
SOME = "negative: [{table: item, ops: [delete], when: old.v = 'done'}]"
HANDLED = "handlers: {statement: [{table: item, ops: [delete], sql: SELECT}]}"


@pytest.mark.parametrize(
    ("stage", "rules"),
    [("capture", ALL), ("capture", SOME), ("apply", SOME), ("apply", ALL), ("apply", HANDLED)],
)
def test_a_row_that_comes_and_goes_meanwhile_reaches_the_archive(pipe, item, stage, rules):
    del pipe.config["capture"]["ddl"]
    pipe.config["capture"]["replica_identity"] = "full"
    pipe.rules(rules, stage)
    pipe.start_both()
    pipe.source.script("""
        BEGIN; ALTER TABLE item ADD token uuid DEFAULT gen_random_uuid();
        INSERT INTO item VALUES (4, 'new'); UPDATE item SET v = 'done' WHERE id IN (1, 4);
        DELETE FROM item WHERE id IN (1, 4); UPDATE item SET token = NULL WHERE id = 2; COMMIT""")
    pipe.wait()
    assert pipe.target.rows("SELECT id, v FROM item ORDER BY id") == [
        (1, "done"),
        (2, "seed"),
        (3, "seed"),
        (4, "done"),
    ]
    assert pipe.target.rows("TABLE item ORDER BY id")[1:3] == pipe.source.rows(
        "TABLE item ORDER BY id"
    )
