#include "apply/bind/row_changes.h"
#include "common/memory.h"
#include "common/text.h"
#include "tests/support/bind_fixture.h"
#include "tests/support/model.h"

#include <criterion/criterion.h>

TestSuite(binder, .init = target_set_up, .fini = target_tear_down);

static const char *values_of(const char *lcr)
{
    const BoundChange *change = target_bind(lcr);
    const char *text = "";
    for (size_t i = 0; i < change->stmt->parameter_count; i++)
        text = arena_format(&target.arena, "%s%s%s", text, i ? " " : "",
                            change->values[i] ? change->values[i] : "NULL");
    return text;
}

Test(binder, values_are_those_written_then_the_key_then_the_old_ones)
{
    cr_assert_str_eq(values_of(UPDATE_FROM("'id':1,'x y':7", "'doc':null,'x y':8,'id':2")),
                     "2 8 NULL 1 7");
}

Test(binder, an_unchanged_key_is_written_only_if_nothing_else_is)
{
    cr_expect_str_eq(values_of(UPDATE("'id':1,'x y':8")), "8 1");
    cr_expect_str_eq(values_of(UPDATE("'id':1")), "1 1");
}

Test(binder, a_generated_column_is_neither_written_nor_compared)
{
    target.columns[COLUMN_DOC].generated = true;
    cr_assert_str_eq(values_of(UPDATE_FROM("'id':1,'doc':'a'", "'id':1,'x y':8,'doc':'b'")), "8 1");
}

Test(binder, changes_with_the_same_columns_share_a_template)
{
    const StatementTemplate *stmt = target_bind(UPDATE("'id':1,'x y':8"))->stmt;
    cr_expect_eq(target_bind(UPDATE("'x y':9,'id':2"))->stmt, stmt);
    cr_expect_neq(target_bind(UPDATE("'id':1,'doc':'{}'"))->stmt->id, stmt->id);
}

Test(binder, an_integer_key_has_one_hash_however_it_is_written)
{
    cr_assert_eq(target_bind(DELETE("'id':'007'"))->row, target_bind(DELETE("'id':7"))->row);
}

Test(binder, a_declared_key_that_may_be_null_is_not_found_by_its_index)
{
    target.columns[COLUMN_ID].nullable = true;
    target_configure("key_columns: [id]");
    cr_assert_eq(target_bind(DELETE("'id':1"))->stmt->lookup, FIND_BY_KEY);
}

Test(binder, a_delete_is_recorded_only_for_foreign_keys)
{
    target.table.has_deferred_checks = true;
    cr_expect_not(target_bind(DELETE("'id':1"))->stmt->records_for_checks);
    cr_expect(target_bind(INSERT("'id':1"))->stmt->records_for_checks);
}

Test(binder, refuses_what_the_table_cannot_take)
{
    cr_expect_str_eq(target_refusal(INSERT("'id':1,'extra':2")),
                     "42703 column \"extra\" does not exist");
    cr_expect_str_eq(target_refusal(DELETE("'x y':1")),
                     "MR002 the LCR has no value for key column \"id\"");
    cr_expect_str_eq(target_refusal(INSERT("'id':1,'x y':'1.005'")),
                     "22003 column \"x y\" of type numeric(5,2) would round the value '1.005'");
    cr_expect_str_eq(target_refusal("'op':'update','key':[],'new':{'id':1}"),
                     "MR002 the LCR has neither a key nor old values to find the row by");
}

Test(binder, a_missing_table_is_reported_rather_than_its_columns)
{
    Error missing;
    error_refuse(&missing, "42P01", "no table");
    target.table.missing_error = &missing;
    target.table.column_count = target.table.constraint_count = 0;
    cr_assert_str_eq(target_refusal(INSERT("'id':1")), "42P01 no table");
}

Test(binder, a_rewrite_rule_on_insert_also_refuses_a_new_identity)
{
    Error rule;
    error_refuse(&rule, "MR021", "a rule");
    target.table.rewrite_refusals[CHANGE_INSERT] = &rule;
    target.columns[COLUMN_ID].identity_always = true;
    cr_expect_str_eq(values_of(UPDATE("'id':1,'x y':8")), "8 1");
    cr_expect_str_eq(target_refusal(UPDATE_FROM("'id':1", "'id':2")), "MR021 a rule");
}

Test(binder, a_rewritten_column_is_not_compared_and_cannot_find_a_row)
{
    Lcr lcr = model_lcr(DELETE("'id':1,'x y':7"), &target.arena);
    LcrNames key = lcr_names_with((LcrNames){0}, "id", &target.arena);
    LcrNames other = lcr_names_with((LcrNames){0}, "x y", &target.arena);
    cr_assert_not(row_changes_drop_rewritten(&target.table, key, &lcr, &target.arena));
    cr_assert(row_changes_drop_rewritten(&target.table, other, &lcr, &target.arena));
    cr_assert_eq(lcr_row(&lcr)->old.count, 1);
    cr_assert_str_eq(lcr_row(&lcr)->old.values[0].name, "id");
}

static void expect_same_change(const BoundChange *a, const BoundChange *b)
{
    cr_assert(a->stmt == b->stmt && a->row == b->row && a->new_row == b->new_row);
    cr_assert_eq(a->key_count, b->key_count);
    cr_assert_arr_eq(a->keys, b->keys, a->key_count * sizeof *a->keys);
    for (size_t i = 0; i < a->stmt->parameter_count; i++)
        cr_assert(text_same(a->values[i], b->values[i]), "value %zu", i);
}

/* The rows of each list share a template, and some need another statement or are refused. */
Test(binder, the_rows_of_a_packed_template_are_bound_as_each_would_be_alone)
{
    static const char *const lists[][3] = {
        {INSERT("'doc':'a','id':1,'x y':7"), INSERT("'doc':null,'id':'002','x y':'1.50'"),
         INSERT("'doc':'a','id':3,'x y':'0.001'")},
        {UPDATE("'x y':7,'id':1"), UPDATE("'x y':null,'id':2"), UPDATE("'x y':'0.125','id':3")},
        {UPDATE_FROM("'id':1", "'id':1,'x y':7"), UPDATE_FROM("'id':1", "'id':2,'x y':7"),
         UPDATE_FROM("'id':3", "'id':3,'x y':8")},
        {DELETE("'id':1,'x y':7"), DELETE("'id':2,'x y':8"), DELETE("'id':3,'x y':null")},
    };
    size_t refused = 0;
    for (size_t i = 0; i < 3 * COUNT_OF(lists); i++) {
        Lcr lcr = model_lcr(lists[i / 3][i % 3], &target.arena);
        /* A later message may have another template at the same address. */
        TemplateId template = {.message = 1 + i / 3, .template = lists};
        BoundChange *packed;
        BoundChange *alone;
        Error err;
        bool is_bound = binder_bind_packed(target.binder, &target.table, &lcr, template,
                                           &target.arena, &packed, &err);
        cr_assert_eq(binder_bind(target.binder, &target.table, &lcr, &target.arena, &alone, &err),
                     is_bound);
        expect_same_change(packed, alone);
        refused += !is_bound;
    }
    cr_assert_eq(refused, 2);
}
