#include "admin/copy_schema/mapping_ddl.h"
#include "tests/admin/fixture.h"

#include <criterion/criterion.h>

TestSuite(mapping_ddl, .fini = fixture_free);

static const char *script(const char *capture_rules, const char *apply_rules)
{
    LcrNames statements = {0};
    const char *text = "";
    fixture_map(capture_rules, apply_rules);
    mapping_ddl_for_table(&fixture.mapping, (LcrNames){0}, &statements, &fixture.arena);
    for (size_t i = 0; i < statements.count; i++)
        text = arena_format(&fixture.arena, "%s%s;", text, statements.names[i]);
    return text;
}

#define ALTER_ORDERS "ALTER TABLE \"sales\".\"orders\" "

Test(mapping_ddl, an_unchanged_or_excluded_table_needs_no_statement)
{
    cr_expect_str_eq(script("{}", "{}"), "");
    cr_expect_str_eq(script("positive: []", "{}"), "");
}

Test(mapping_ddl, a_table_is_renamed_and_then_moved_to_its_schema)
{
    cr_assert_str_eq(
        script("{}", "positive: [{table: sales.orders, transform: {rename_table: eu.sold}}]"),
        "CREATE SCHEMA IF NOT EXISTS \"eu\";" ALTER_ORDERS "RENAME TO \"sold\";"
        "ALTER TABLE \"sales\".\"sold\" SET SCHEMA \"eu\";");
}

Test(mapping_ddl, column_changes_follow_the_order_of_the_stages)
{
    cr_assert_str_eq(script("positive: [{transform: {rename_column: {from: card, to: pan}}}]",
                            "positive: [{transform: [{delete_column: pan}, {add_column: {column: "
                            "site, value: eu}}]}]"),
                     ALTER_ORDERS "RENAME COLUMN \"card\" TO \"pan\";" ALTER_ORDERS
                                  "DROP COLUMN IF EXISTS \"pan\" CASCADE;" ALTER_ORDERS
                                  "ADD COLUMN \"site\" text;");
}

Test(mapping_ddl, a_column_with_an_hmac_mask_becomes_text)
{
    cr_assert_str_eq(
        script("positive: [{transform: {mask: {column: id, with: hmac, key: k}}}]", "{}"),
        ALTER_ORDERS
        "ALTER \"id\" DROP IDENTITY IF EXISTS, ALTER \"id\" DROP DEFAULT, ALTER \"id\" TYPE text;");
}

Test(mapping_ddl, further_tables_are_created_before_the_dumped_one_is_changed)
{
    cr_assert_str_eq(
        script("{}",
               "positive:\n"
               "- {table: sales.orders, subset: id < 10, transform: {delete_column: card}}\n"
               "- {table: sales.orders, subset: id > 9, transform: {rename_table: sales.high}}\n"),
        "CREATE TABLE \"sales\".\"high\" (LIKE \"sales\".\"orders\" INCLUDING ALL);" ALTER_ORDERS
        "DROP COLUMN IF EXISTS \"card\" CASCADE;");
}
