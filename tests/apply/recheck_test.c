#include "apply/bind/recheck.h"

#include <criterion/criterion.h>

enum { TABLES = 5000 };

typedef struct {
    RecheckList list;
    RecheckEntry entries[TABLES];
    size_t round_trips;
    size_t checks;
} Tables;

static Tables tables;

static void use(size_t number)
{
    RecheckEntry *entry = &tables.entries[number];
    RecheckEntry *batch[RECHECK_MOST];
    recheck_use(&tables.list, entry);
    if (!recheck_is_due(&tables.list, entry))
        return;
    size_t count = recheck_choose(&tables.list, entry, batch);
    cr_assert_eq(batch[0], entry);
    for (size_t i = 0; i < count; i++) {
        cr_assert(recheck_is_due(&tables.list, batch[i]));
        recheck_note_checked(&tables.list, batch[i]);
    }
    tables.round_trips++;
    tables.checks += count;
}

static void use_all(void)
{
    for (size_t i = 0; i < TABLES; i++)
        use(i);
    tables.round_trips = tables.checks = 0;
}

TestSuite(recheck, .init = use_all);

Test(recheck, every_entry_is_due_after_an_expiry)
{
    recheck_expire(&tables.list);
    for (size_t i = 0; i < TABLES; i++)
        cr_assert(recheck_is_due(&tables.list, &tables.entries[i]));
}

Test(recheck, the_tables_in_use_take_few_round_trips)
{
    for (size_t i = 0; i < 200; i++)
        use(i);
    recheck_expire(&tables.list);
    for (size_t i = 0; i < TABLES; i++)
        use(i * 7 % TABLES);
    cr_assert_eq(tables.checks, TABLES);
    cr_assert_leq(tables.round_trips, 20);
}

Test(recheck, one_table_between_two_statements_takes_one_check)
{
    for (size_t i = 0; i < 100; i++) {
        recheck_expire(&tables.list);
        use(i);
    }
    cr_assert_eq(tables.checks, 100);
}

Test(recheck, checks_stay_in_proportion_to_uses)
{
    const size_t uses = 20000;
    for (size_t i = 0; i < uses; i++) {
        if (i % 20 == 0)
            recheck_expire(&tables.list);
        use(i % TABLES);
    }
    cr_assert_leq(tables.checks, 3 * uses + 2 * (size_t)TABLES);
}
