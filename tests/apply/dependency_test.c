#include "tests/support/model.h"

#include <criterion/criterion.h>

static bool ordered(ModelTable first_table, const char *first, ModelTable second_table,
                    const char *second)
{
    Arena arena = {0};
    Binder *binder = binder_new();
    const Change *a = model_bind(binder, &MODEL_TABLE[first_table], first, &arena);
    const Change *b = model_bind(binder, &MODEL_TABLE[second_table], second, &arena);
    bool clash = false;
    for (size_t i = 0; i < a->key_count; i++)
        for (size_t k = 0; k < b->key_count; k++)
            clash |= (a->keys[i] | KEY_WRITES) == (b->keys[k] | KEY_WRITES) &&
                     ((a->keys[i] | b->keys[k]) & KEY_WRITES);
    binder_free(binder);
    arena_free(&arena);
    return clash;
}

#define INSERT(row) "'op':'insert','key':['id'],'new':{" row "}"
#define UPDATE(row) "'op':'update','key':['id'],'new':{" row "}"
#define UPDATE_FROM(old, row) "'op':'update','key':['id'],'old':{" old "},'new':{" row "}"
#define DELETE(old) "'op':'delete','key':['id'],'old':{" old "}"

Test(dependency, only_changes_to_the_same_row_are_ordered)
{
    cr_assert(ordered(ENTRY, UPDATE("'id':1,'ref':1"), ENTRY, DELETE("'id':1")));
    cr_assert_not(ordered(ENTRY, UPDATE("'id':1,'ref':1"), ENTRY, UPDATE("'id':2,'ref':1")));
    cr_assert_not(ordered(ENTRY, DELETE("'id':1"), MEASURE, DELETE("'id':1")));
}

Test(dependency, a_key_change_touches_both_rows)
{
    const char *renumber = UPDATE_FROM("'id':1", "'id':2,'ref':null");
    cr_assert(ordered(ENTRY, renumber, ENTRY, INSERT("'id':1,'ref':null")));
    cr_assert(ordered(ENTRY, DELETE("'id':2"), ENTRY, renumber));
}

Test(dependency, an_unknown_old_unique_value_orders_the_table)
{
    cr_assert(ordered(ACCOUNT, DELETE("'id':1"), ACCOUNT, INSERT("'id':2,'ref':7")));
    cr_assert_not(ordered(ACCOUNT, INSERT("'id':1,'ref':6"), ACCOUNT, INSERT("'id':2,'ref':7")));
}

Test(dependency, a_known_old_unique_value_orders_only_its_taker)
{
    const char *release = UPDATE_FROM("'id':1,'ref':7", "'id':1,'ref':null");
    cr_assert(ordered(ACCOUNT, release, ACCOUNT, INSERT("'id':2,'ref':7")));
    cr_assert_not(ordered(ACCOUNT, release, ACCOUNT, INSERT("'id':2,'ref':8")));
    cr_assert_not(ordered(ACCOUNT, release, ACCOUNT, INSERT("'id':2,'ref':null")));
}

Test(dependency, a_child_follows_its_parents_insert_and_precedes_its_delete)
{
    const char *child = INSERT("'id':5,'ref':1");
    cr_assert(ordered(ACCOUNT, INSERT("'id':1,'ref':null"), ENTRY, child));
    cr_assert(ordered(ENTRY, DELETE("'id':5"), ACCOUNT, DELETE("'id':1")));
    cr_assert_not(ordered(ACCOUNT, INSERT("'id':2,'ref':null"), ENTRY, child));
    cr_assert_not(ordered(ACCOUNT, UPDATE("'id':1,'amount':3"), ENTRY, child));
}

Test(dependency, a_key_with_two_spellings_orders_the_table)
{
    cr_assert(ordered(MEASURE, DELETE("'id':'1'"), MEASURE, INSERT("'id':'1.0'")));
    cr_assert_not(ordered(MEASURE, INSERT("'id':'1'"), MEASURE, INSERT("'id':'2'")));
}

Test(dependency, inserts_into_a_keyless_table_overlap_until_a_row_is_changed)
{
    const char *insert = "'op':'insert','key':[],'new':{'id':1}";
    cr_assert_not(ordered(BAG, insert, BAG, insert));
    cr_assert(ordered(BAG, insert, BAG, "'op':'delete','key':[],'old':{'id':2}"));
}
