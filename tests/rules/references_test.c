#include "rules/references.h"

#include "tests/rules/fixture.h"

TestSuite(references, .fini = tear_down);

static const char LEAVES_OUT_U[] = "negative: [{table: u}]";

/* Follows a statement on table t that needs table u, through `foreign_key` unless that is NULL. */
static Lcr follow(const char *rules, RuleStage stage, const char *sql, const char *foreign_key)
{
    rule_file_free(&file);
    load_rules(rules);
    file.stage = stage;
    Lcr lcr = {.op = LCR_DDL,
               .schema = "public",
               .table = "t",
               .as.ddl = {.command = "DDL", .sql = sql, .current_schema = "public"}};
    LcrDdl *ddl = lcr_ddl(&lcr);
    lcr_tables_add(&ddl->references, (LcrTableEntry){.name = PUBLIC("u")}, &arena);
    if (foreign_key)
        ddl->foreign_keys = lcr_names_with(ddl->foreign_keys, foreign_key, &arena);
    references_follow(&file, table_def_of_entries(ddl->references, &arena), &lcr, &arena);
    return lcr;
}

static const char *without_key(const char *sql)
{
    return follow(LEAVES_OUT_U, STAGE_CAPTURE, sql, "k").as.ddl.sql;
}

Test(references, a_foreign_key_to_a_left_out_table_is_taken_out)
{
    cr_expect_str_eq(without_key("ALTER TABLE t ADD a int REFERENCES u ON DELETE SET DEFAULT (a) "
                                 "INITIALLY DEFERRED NOT NULL DEFAULT 1"),
                     "ALTER TABLE t ADD a int NOT NULL DEFAULT 1");
    cr_expect_str_eq(without_key("ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u, ADD b int"),
                     "ALTER TABLE t ADD b int");
    cr_expect_str_eq(without_key("ALTER TABLE t VALIDATE CONSTRAINT k"), "");
}

Test(references, other_foreign_keys_stay)
{
    const char *sql = "CREATE TABLE t (a int REFERENCES other.u, b int REFERENCES t)";
    cr_expect_str_eq(without_key(sql), sql);
    sql = "ALTER TABLE t ADD a int REFERENCES u";
    cr_expect_str_eq(
        follow("negative: [{table: u, ops: [ddl]}]", STAGE_CAPTURE, sql, "k").as.ddl.sql, sql);
}

Test(references, capture_withholds_a_view_on_a_left_out_table)
{
    LcrDdl ddl = follow(LEAVES_OUT_U, STAGE_CAPTURE, "CREATE VIEW t AS TABLE u", NULL).as.ddl;
    cr_expect(ddl.skipped);
    cr_expect_str_empty(ddl.sql);
    cr_expect_eq(ddl.references.count, 0);
}

Test(references, apply_lets_the_target_decide_on_such_a_view)
{
    const char *sql = "CREATE VIEW t AS TABLE u";
    Lcr lcr = follow(LEAVES_OUT_U, STAGE_APPLY, sql, NULL);
    references_guard(&lcr, &arena);
    cr_expect_str_eq(
        lcr.as.ddl.sql,
        "DO 'BEGIN CASE WHEN pg_catalog.to_regclass(''\"public\".\"u\"'') IS NULL THEN "
        "RAISE WARNING ''%'', ''skipping DDL, as the target has no public.u''; ELSE "
        "EXECUTE ''CREATE VIEW t AS TABLE u''; END CASE; END'");
    references_unguard(&lcr);
    cr_expect_str_eq(lcr.as.ddl.sql, sql);
}
