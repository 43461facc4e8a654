"""What `copy-schema` makes of renames and of rules, and what the comparison says of that."""

import pytest


@pytest.mark.parametrize("rename", ["RENAME TO new", "RENAME id TO number"])
@pytest.mark.parametrize("key", ["serial", "int GENERATED ALWAYS AS IDENTITY (INCREMENT 5)"])
def test_a_rename_before_the_first_run_reaches_the_target(pipe, key, rename):
    pipe.config.pop("kafka", None)
    pipe.source.script(f"""
        CREATE TABLE old (id {key} PRIMARY KEY, v int); CREATE INDEX by_both ON old (v, id);
        GRANT USAGE ON old_id_seq TO PUBLIC; CREATE TABLE child (parent int REFERENCES old);
        CREATE VIEW w AS SELECT id FROM old; INSERT INTO old DEFAULT VALUES; INSERT INTO child VALUES (1)""")
    pipe.command("copy-schema")
    pipe.source.script(f"ALTER TABLE old {rename}")
    pipe.start("run")
    pipe.wait()
    pipe.cutover()
    assert pipe.target.rows("TABLE w") == [(1,)]
    following = "SELECT nextval('old_id_seq')"
    assert pipe.target.value(following) == pipe.source.value(following)
