#include "apply/bind/statement.h"
#include "tests/support/bind_fixture.h"
#include "tests/support/model.h"

#include <criterion/criterion.h>

TestSuite(statement, .init = target_set_up, .fini = target_tear_down);

#define NAME "\"s\".\"a\"\"b\""
#define ONLY_T "ONLY " NAME " AS t"
#define Q_ID "\"id\""
#define Q_XY "\"x y\""
#define Q_DOC "\"doc\""
#define TEXT_OF(list) "ROW(" list ")::pg_catalog.text"
#define EQUALS " OPERATOR(pg_catalog.=) "
#define SAME_TEXT(columns, values) "(" TEXT_OF(columns) EQUALS TEXT_OF(values) ") IS TRUE"
#define UNNEST(n) "pg_catalog.unnest($" #n "::pg_catalog.text[]) AS \"$" #n "\""
/* How a row is found by its id, which is parameter n, with and without a unique index. */
#define BY_INDEX(n) " WHERE t." Q_ID "::integer = $" #n "::integer"
#define BY_KEY(n)                                                                                  \
    " WHERE (t." Q_ID "::integer = $" #n "::integer::integer) AND " TEXT_OF("t." Q_ID) EQUALS      \
        "(SELECT " TEXT_OF("$" #n "::integer::integer") ")"
/* The same for many rows, which row_search.c has found. */
#define FOUND "(SELECT * FROM \"$found\" WHERE \"$is_wanted\"" EQUALS "1) AS v"
#define BY_LOCATION(columns)                                                                       \
    " WHERE t.tableoid" EQUALS "v.\"$table\" AND t.ctid" EQUALS                                    \
    "v.\"$row\" AND (" TEXT_OF(columns) EQUALS "v.\"$text\") IS TRUE"
#define DELETE_FOUND(columns) " DELETE FROM " ONLY_T " USING " FOUND BY_LOCATION(columns)
#define INSERT_IDS                                                                                 \
    "INSERT INTO " NAME " AS t (" Q_ID ") OVERRIDING SYSTEM VALUE SELECT v.\"$1\"::integer FROM "
#define INSERT_ID "INSERT INTO " NAME " AS t (" Q_ID ") OVERRIDING SYSTEM VALUE SELECT $1::integer"
#define UPDATE_XY "UPDATE " ONLY_T " SET " Q_XY " = $1::numeric"

static void expect_sql(const char *lcr, const char *for_one, const char *for_many)
{
    const StatementTemplate *stmt = target_bind(lcr)->stmt;
    const char *set_sql = stmt->set_sql ? stmt->set_sql : "(none)";
    cr_expect_str_eq(stmt->row_sql, for_one, "got\n%s\nexpected\n%s", stmt->row_sql, for_one);
    cr_expect_str_eq(set_sql, for_many ? for_many : "(none)", "got\n%s", set_sql);
}

Test(statement, many_inserts_are_a_copy)
{
    expect_sql(INSERT("'doc':'{}','id':1,'x y':2"),
               "INSERT INTO " NAME " AS t (" Q_ID ", " Q_XY ", " Q_DOC
               ") OVERRIDING SYSTEM VALUE SELECT $1::integer, $2::numeric, $3::json",
               "COPY " NAME " (" Q_ID ", " Q_XY ", " Q_DOC ") FROM STDIN");
}

Test(statement, many_updates_join_arrays)
{
    expect_sql(UPDATE("'id':1,'x y':2"), UPDATE_XY BY_INDEX(2),
               "UPDATE " ONLY_T " SET " Q_XY " = v.\"$1\"::numeric FROM (SELECT " UNNEST(
                   1) ", " UNNEST(2) ") AS v WHERE t." Q_ID "::integer = v.\"$2\"::integer");
}

Test(statement, many_deletes_join_an_array)
{
    expect_sql(DELETE("'id':1"), "DELETE FROM " ONLY_T BY_INDEX(1),
               "DELETE FROM " ONLY_T " USING (SELECT " UNNEST(1) ") AS v WHERE t." Q_ID
                                                                 "::integer = v.\"$1\"::integer");
}

Test(statement, a_partitioned_table_includes_its_partitions)
{
    target.table.partitioned = true;
    cr_assert_str_eq(target_bind(DELETE("'id':1"))->stmt->row_sql,
                     "DELETE FROM " NAME " AS t" BY_INDEX(1));
}

Test(statement, a_table_with_triggers_is_written_row_by_row)
{
    target.table.fires_triggers = true;
    expect_sql(UPDATE("'id':1,'x y':2"), UPDATE_XY BY_INDEX(2), NULL);
    expect_sql(INSERT("'id':1"), INSERT_ID, NULL);
}

Test(statement, a_custom_cast_rules_out_text_arrays)
{
    target.table.has_custom_casts = true;
    expect_sql(UPDATE("'id':1,'x y':2"), UPDATE_XY BY_INDEX(2), NULL);
}

Test(statement, old_values_are_compared_as_the_column_stores_them)
{
    cr_assert_str_eq(
        target_bind(UPDATE_FROM("'id':1,'x y':1", "'id':1,'x y':2"))->stmt->row_sql,
        UPDATE_XY BY_INDEX(2) " AND " SAME_TEXT("t." Q_XY, "$3::numeric::numeric(5,2)"));
}

Test(statement, a_key_without_an_index_is_matched_by_text)
{
    target.table.constraint_count = 0;
    expect_sql(DELETE("'id':1"), "DELETE FROM " ONLY_T BY_KEY(1), DELETE_FOUND("t." Q_ID));
}

Test(statement, old_values_cannot_choose_between_rows_with_one_key)
{
    target.table.constraint_count = 0;
    expect_sql(DELETE("'id':1,'doc':'{}'"),
               "DELETE FROM " ONLY_T BY_KEY(1) " AND " SAME_TEXT(
                   "t." Q_DOC,
                   "$2::json::json") " AND NOT EXISTS (SELECT FROM " ONLY_T BY_KEY(1) " OFFSET 1)",
               DELETE_FOUND("t." Q_ID) " AND " SAME_TEXT("t." Q_DOC, "v.\"$2\"::json::json"));
}

Test(statement, without_a_key_any_one_equal_row_is_deleted)
{
    expect_sql("'op':'delete','key':[],'old':{'x y':null,'doc':'{}'}",
               "DELETE FROM " ONLY_T
               " WHERE (t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM " ONLY_T
               " WHERE (t." Q_XY "::numeric = $1::numeric::numeric(5,2) OR t." Q_XY
               " IS NULL AND $1::numeric IS NULL) AND " TEXT_OF("t." Q_XY ", t." Q_DOC) EQUALS
               "(SELECT " TEXT_OF("$1::numeric::numeric(5,2), $2::json::json") ") LIMIT 1)",
               DELETE_FOUND("t." Q_XY ", t." Q_DOC));
}

Test(statement, an_insert_looks_for_a_declared_key_that_has_no_index)
{
    target.table.constraint_count = 0;
    target_configure("key_columns: [id]");
    expect_sql(INSERT("'id':1"), INSERT_ID " WHERE NOT EXISTS (SELECT FROM " ONLY_T BY_KEY(2) ")",
               " " INSERT_IDS FOUND " WHERE v.\"$row\" IS NULL AND v.\"$number\"" EQUALS "1");
}

Test(statement, a_changed_identity_column_deletes_and_inserts_the_row)
{
    target.columns[COLUMN_ID].identity_always = true;
    const char *expected = "WITH kept AS (UPDATE " ONLY_T " SET " Q_XY " = $2::numeric" BY_INDEX(
        3) " AND (t." Q_ID EQUALS "$1::integer) RETURNING 1), "
           "gone AS (DELETE FROM " ONLY_T BY_INDEX(
               3) " AND NOT (t." Q_ID EQUALS "$1::integer) RETURNING t.*), "
                  "back AS (INSERT INTO " NAME " AS t (" Q_ID ", " Q_XY ", " Q_DOC
                  ") OVERRIDING SYSTEM VALUE "
                  "SELECT $1::integer, $2::numeric, gone." Q_DOC " FROM gone RETURNING 1), "
                  "done AS (TABLE kept UNION ALL TABLE back) SELECT FROM done";
    cr_assert_str_eq(target_bind(UPDATE_FROM("'id':1", "'id':2,'x y':2"))->stmt->row_sql, expected);
}

Test(statement, an_update_with_nothing_to_assign_only_counts_the_row)
{
    target.columns[COLUMN_ID].identity_always = true;
    cr_assert_str_eq(target_bind(UPDATE("'id':1"))->stmt->row_sql,
                     "SELECT 1 FROM " ONLY_T BY_INDEX(1));
}

#define ROW_IMAGE                                                                                  \
    "(SELECT pg_catalog.to_jsonb(r.*) FROM (SELECT t.tableoid, t.ctid, t." Q_XY                    \
    "::pg_catalog.text AS " Q_XY ") AS r) AS image"
#define NOTE " INSERT INTO millrace.row_note (relid, seq, old_row, new_row) SELECT 42, "
#define RECORD(n) NOTE "$" #n "::pg_catalog.int8, "
#define BY_ARRAY(n) " WHERE t." Q_ID "::integer = v.\"$" #n "\"::integer"
#define TWO_ARRAYS "(SELECT " UNNEST(1) ", " UNNEST(2) ") AS v"
#define THREE_ARRAYS "(SELECT " UNNEST(1) ", " UNNEST(2) ", " UNNEST(3) ") AS v"
#define OLD_ROW(match) "(SELECT " ROW_IMAGE " FROM " ONLY_T match ")"

static void enforce_foreign_keys(void)
{
    target.table.constraint_count = 2;
    target.table.has_deferred_checks = target.table.enforces_foreign_keys = true;
}

Test(statement, an_insert_is_recorded_for_deferred_checks)
{
    enforce_foreign_keys();
    expect_sql(INSERT("'id':1"),
               "WITH done AS (" INSERT_ID " RETURNING " ROW_IMAGE
               ")" RECORD(2) "NULL, image FROM done",
               "WITH done AS (" INSERT_IDS TWO_ARRAYS " RETURNING " ROW_IMAGE ")" NOTE
               "($2::pg_catalog.text[]::pg_catalog.int8[])[pg_catalog.row_number() OVER ()], NULL, "
               "image FROM done");
}

Test(statement, a_delete_is_recorded_for_deferred_checks)
{
    const char *for_one =
        "WITH done AS (DELETE FROM " ONLY_T BY_INDEX(1) " RETURNING " ROW_IMAGE
                                                        ")" RECORD(2) "image, NULL FROM done";
    const char *for_many =
        "WITH done AS (DELETE FROM " ONLY_T
        " USING " TWO_ARRAYS BY_ARRAY(1) " RETURNING " ROW_IMAGE ", v.\"$2\" AS seq)" NOTE
                                         "seq::pg_catalog.int8, image, NULL FROM done";
    enforce_foreign_keys();
    expect_sql(DELETE("'id':1"), for_one, for_many);
}

Test(statement, an_update_is_recorded_with_its_old_row)
{
    const char *for_one =
        "WITH done AS (" UPDATE_XY BY_INDEX(2) " RETURNING " ROW_IMAGE
                                               "), was AS " OLD_ROW(BY_INDEX(2))
                                                   RECORD(3) "was.image, done.image FROM was, done";
    const char *for_many =
        "WITH done AS (UPDATE " ONLY_T " SET " Q_XY
        " = v.\"$1\"::numeric FROM " THREE_ARRAYS BY_ARRAY(
            2) " RETURNING " ROW_IMAGE
               ", v.\"$3\" AS seq, " OLD_ROW(
                   BY_ARRAY(2)) " AS was)" NOTE "seq::pg_catalog.int8, was, image FROM done";
    enforce_foreign_keys();
    expect_sql(UPDATE("'id':1,'x y':2"), for_one, for_many);
}

#define MUST_BE_OWNED                                                                              \
    " RETURNING 1, CASE WHEN (doc = 'n') THEN true ELSE millrace.raise_row_not_owned('(doc = "     \
    "''n'')') END"

Test(statement, a_row_must_be_owned_as_it_is_found_and_as_it_is_written)
{
    target_configure("owns: \"doc = 'n'\"");
    target.table.owned = "(doc = 'n')";
    expect_sql(INSERT("'id':1"), INSERT_ID MUST_BE_OWNED,
               "COPY " NAME " (" Q_ID ") FROM STDIN WHERE (doc = 'n')");
    cr_expect_str_eq(target_bind(UPDATE("'id':1,'x y':2"))->stmt->row_sql,
                     UPDATE_XY BY_INDEX(2) " AND (doc = 'n')" MUST_BE_OWNED);
    cr_expect_str_eq(target_bind(DELETE("'id':1"))->stmt->row_sql,
                     "DELETE FROM " ONLY_T BY_INDEX(1) " AND (doc = 'n')");
}

Test(statement, copy_cannot_check_ownership_by_a_generated_column)
{
    target.columns[COLUMN_DOC].generated = true;
    target_configure("owns: \"doc = 'n'\"");
    cr_assert_null(target_bind(INSERT("'id':1"))->stmt->set_sql);
}

Test(statement, without_old_values_a_local_write_is_not_overwritten)
{
    target.table.crosses_until = "infinity";
    target.table.is_applied_sql = "is_applied(t)";
    cr_assert_str_eq(target_bind(UPDATE("'id':1,'x y':2"))->stmt->row_sql,
                     UPDATE_XY BY_INDEX(2) " AND is_applied(t)");
}

Test(statement, without_old_values_the_maximum_is_decided_in_the_statement)
{
    target_configure("conflicts: {row_changed: {maximum: '\"x y\"'}}");
    cr_assert_str_eq(target_bind(UPDATE("'id':1,'x y':2"))->stmt->row_sql,
                     UPDATE_XY BY_INDEX(2) " AND t." Q_XY " < $1::numeric");
}

Test(statement, without_old_values_a_delta_finds_no_row)
{
    target_configure("conflicts: {row_changed: [{delta: ['\"x y\"']}]}");
    cr_assert_str_eq(target_bind(UPDATE("'id':1,'x y':2"))->stmt->row_sql,
                     UPDATE_XY BY_INDEX(2) " AND false");
}

#define LOOKUP                                                                                     \
    "SELECT t." Q_ID ", t." Q_XY ", t." Q_DOC ", ARRAY[NOT " SAME_TEXT(                            \
        "t." Q_DOC,                                                                                \
        "$2::json::json") "]::pg_catalog.bool[], true, true FROM " ONLY_T BY_INDEX(1) " LIMIT 2"

Test(statement, a_lookup_says_which_old_values_differ)
{
    const StatementTemplate *stmt = target_bind(DELETE("'id':1,'doc':'{}'"))->stmt;
    cr_expect_str_eq(statement_lookup(stmt, false, &target.arena), LOOKUP);
    cr_expect_str_eq(statement_lookup(stmt, true, &target.arena), LOOKUP " FOR UPDATE");
}
