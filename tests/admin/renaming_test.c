#include "admin/schema_diff/renaming.h"

#include <criterion/criterion.h>

/* Table shop.person becomes crm.people, with its column "date" renamed to "day". */
static Arena arena;
static Catalog catalog;
static Renaming renaming;
static CatalogEntry *person, *date, *view, *foreign_key;

static CatalogEntry *add(CatalogEntry *parent, const char *kind, LcrTable name, LcrTable new_name)
{
    return entry_add(parent, &(CatalogEntry){.kind = kind, .name = name, .new_name = new_name},
                     &arena);
}

static CatalogEntry *keep(CatalogEntry *parent, const char *kind, LcrTable name)
{
    return add(parent, kind, name, name);
}

static void set_up(void)
{
    catalog.arena = &arena;
    person = add(&catalog.top, "table", (LcrTable){"shop", "person"}, (LcrTable){"crm", "people"});
    date = add(person, "column", (LcrTable){.table = "date"}, (LcrTable){.table = "day"});
    add(&catalog.top, "sequence", (LcrTable){"shop", "ids"}, (LcrTable){"crm", "Ids"});
    view = keep(&catalog.top, "view", (LcrTable){"shop", "v"});
    CatalogEntry *orders = keep(&catalog.top, "table", (LcrTable){"shop", "orders"});
    keep(orders, "column", (LcrTable){.table = "date"});
    foreign_key = keep(orders, "constraint", (LcrTable){0});
    entry_link(&view->needs, date, &arena);
    entry_link(&foreign_key->needs, date, &arena);
    renaming = renaming_new(&catalog);
}

static void tear_down(void)
{
    renaming_free(&renaming);
    arena_free(&arena);
}

TestSuite(renaming, .init = set_up, .fini = tear_down);

Test(renaming, a_column_is_told_from_a_type_a_function_and_a_literal_of_its_name)
{
    cr_expect_str_eq(
        renaming_apply(&renaming, date, "ALTER TABLE shop.person ADD COLUMN date date"),
        "ALTER TABLE \"crm\".\"people\" ADD COLUMN \"day\" date");
    cr_expect_str_eq(renaming_apply(&renaming, person, "CHECK (date > date('date'::date))"),
                     "CHECK (\"day\" > date('date'::date))");
}

Test(renaming, a_view_keeps_the_names_of_its_own_columns)
{
    cr_expect_str_eq(
        renaming_apply(
            &renaming, view,
            "CREATE VIEW shop.v (date) AS SELECT person.date AS date\n FROM shop.person"),
        "CREATE VIEW shop.v (date) AS SELECT \"people\".\"day\" AS date\n FROM \"crm\".\"people\"");
}

Test(renaming, each_list_of_a_foreign_key_follows_its_own_table)
{
    cr_expect_str_eq(
        renaming_apply(&renaming, foreign_key, "FOREIGN KEY (date) REFERENCES shop.person(date)"),
        "FOREIGN KEY (date) REFERENCES \"crm\".\"people\"(\"day\")");
}

Test(renaming, only_a_regclass_literal_is_a_name)
{
    cr_expect_str_eq(
        renaming_apply(&renaming, date, "nextval('shop.ids'::regclass) || 'shop.ids'::text"),
        "nextval('crm.\"Ids\"'::regclass) || 'shop.ids'::text");
}

Test(renaming, the_hash_ignores_spaces_and_needless_quotes_but_not_literals)
{
    cr_expect_eq(renaming_hash_tokens("\"a\".b = 'x'", 0),
                 renaming_hash_tokens("a . \"b\"='x'", 0));
    cr_expect_neq(renaming_hash_tokens("a = 'x '", 0), renaming_hash_tokens("a = 'x'", 0));
    cr_expect_neq(renaming_hash_tokens("\"A\"", 0), renaming_hash_tokens("a", 0));
}
