#include "tests/admin/fixture.h"

#include <criterion/criterion.h>

TestSuite(table_mapping, .fini = fixture_free);

/* Each target table with its columns, and after "=" the source column that each holds unchanged. */
static const char *destinations(const char *capture_rules, const char *apply_rules)
{
    const char *text = "";
    fixture_map(capture_rules, apply_rules);
    for (const Destination *d = fixture.mapping.destinations; d; d = d->next) {
        text = arena_format(&fixture.arena, "%s%s:", text, d->label);
        for (size_t i = 0; i < d->columns.count; i++)
            text = arena_format(&fixture.arena, "%s %s=%s", text, d->columns.names[i],
                                d->origins[i] ? d->origins[i] : "?");
        text = arena_format(&fixture.arena, "%s;", text);
    }
    return text;
}

static bool is_plain(void)
{
    return table_mapping_is_plain(&fixture.mapping, fixture.mapping.destinations);
}

static const char *history(const char *capture_rules, const char *apply_rules)
{
    fixture_map(capture_rules, apply_rules);
    const char *reason =
        table_mapping_allowance(&fixture.mapping, fixture.mapping.destinations, &fixture.arena)
            .reason;
    return reason ? reason : "none";
}

Test(table_mapping, without_rules_a_table_maps_to_itself)
{
    cr_assert_str_eq(destinations("{}", "{}"), "sales.orders: id=id email=email card=card;");
    cr_assert(is_plain());
    cr_assert_str_eq(fixture.mapping.destinations->key.names[0], "id");
}

Test(table_mapping, either_stage_can_leave_a_table_out)
{
    cr_expect_str_eq(destinations("negative: [{table: sales.orders}]", "{}"), "");
    cr_expect_str_eq(destinations("{}", "positive: [{table: sales.other}]"), "");
}

Test(table_mapping, the_rules_of_apply_see_the_names_that_capture_gave)
{
    cr_assert_str_eq(destinations("positive: [{table: sales.orders, transform: [{rename_table: "
                                  "eu.orders}, {rename_column: {from: email, to: mail}}]}]",
                                  "positive: [{table: eu.orders, transform: [{rename_column: "
                                  "{from: mail, to: contact}}, {delete_column: card}]}]"),
                     "eu.orders: id=id contact=email;");
    cr_assert(is_plain());
}

Test(table_mapping, a_masked_column_has_no_origin)
{
    cr_assert_str_eq(
        destinations("positive: [{transform: {mask: {column: email, with: hmac, key: k}}}]", "{}"),
        "sales.orders: id=id email=? card=card;");
    cr_assert_not(is_plain());
}

Test(table_mapping, a_table_whose_key_column_is_deleted_has_no_key)
{
    fixture_map("{}", "positive: [{transform: {delete_column: id}}]");
    cr_assert_eq(fixture.mapping.destinations->key.count, 0);
}

Test(table_mapping, the_primary_key_follows_renames_and_is_lost_with_any_of_its_columns)
{
    fixture_map("positive: [{transform: {rename_column: {from: email, to: mail}}}]",
                "positive: [{transform: {delete_column: id}}]");
    LcrNames key = fixture.mapping.destinations->primary_key;
    cr_assert_eq(key.count, 2);
    cr_assert_str_eq(key.names[0], "mail");
    cr_assert_str_eq(key.names[1], "card");

    fixture_map("{}", "positive: [{transform: {delete_column: card}}]");
    cr_assert_eq(fixture.mapping.destinations->primary_key.count, 0);
}

Test(table_mapping, subsets_split_a_table_over_several)
{
    cr_assert_str_eq(
        destinations(
            "{}",
            "positive:\n"
            "- {table: sales.orders, subset: id < 10, transform: {rename_table: sales.low}}\n"
            "- {table: sales.orders, subset: id > 9, transform: {rename_table: sales.high}}\n"),
        "sales.low: id=id email=email card=card;sales.high: id=id email=email card=card;");
    cr_assert_not(is_plain());
}

Test(table_mapping, rows_depend_on_history_if_some_changes_are_dropped_or_handled)
{
    cr_expect_str_eq(history("positive: [{subset: id < 10}]", "{}"), "none");
    cr_expect_str_eq(history("negative: [{ops: update}]", "{}"),
                     "a rule chooses among its changes, by when, ops or tag");
    cr_expect_str_eq(history("{}", "handlers: {dml: [{table: sales.orders, function: f}]}"),
                     "a handler decides what is written");
}

Test(table_mapping, an_added_column_varies_unless_it_is_a_constant)
{
    fixture_map("positive: [{transform: [{add_column: {column: at, from: time}}, {add_column: "
                "{column: site, value: eu}}]}]",
                "positive: [{transform: {rename_column: {from: at, to: changed_at}}}]");
    cr_expect(table_mapping_column_varies(fixture.mapping.destinations, "changed_at"));
    cr_expect_not(table_mapping_column_varies(fixture.mapping.destinations, "site"));
    cr_expect_not(table_mapping_column_varies(fixture.mapping.destinations, "id"));
}
