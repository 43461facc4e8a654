#include "capture/ddl/ddl_pin.h"

#include <criterion/criterion.h>

static Arena arena;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(ddl_pin, .fini = tear_down);

static const char *pinned(const char *sql, DdlResults results)
{
    Lcr lcr = {.op = LCR_DDL, .as.ddl = {.sql = sql, .user = "app"}};
    ddl_pin_results(&lcr, &results, &arena);
    return lcr.as.ddl.sql;
}

static const char *with_default(const char *sql)
{
    LcrRow values = {.values = &(LcrValue){.name = "a", .text = "it's"}, .count = 1};
    LcrRow defaults = {.values = &(LcrValue){.name = "a", .text = "f()"}, .count = 1};
    Lcr lcr = {.op = LCR_DDL, .as.ddl = {.sql = sql, .fill_values = values}};
    ddl_pin_defaults(&lcr, &defaults, &arena);
    return lcr.as.ddl.sql;
}

Test(ddl_pin, current_user_is_replaced_as_a_role_and_not_as_a_value)
{
    cr_expect_str_eq(pinned("ALTER TABLE t ALTER a SET DEFAULT current_user, OWNER TO current_user",
                            (DdlResults){0}),
                     "ALTER TABLE t ALTER a SET DEFAULT current_user, OWNER TO \"app\"");
    cr_expect_str_eq(pinned("REVOKE ALL ON t FROM session_user GRANTED BY app CASCADE",
                            (DdlResults){.session_user = "login"}),
                     "REVOKE ALL ON t FROM \"login\" CASCADE");
}

Test(ddl_pin, a_constraint_from_earlier_in_the_transaction_names_no_clause)
{
    LcrNames a = {.names = (const char *[]){"a"}, .count = 1};
    LcrNames b = {.names = (const char *[]){"b"}, .count = 1};
    NewConstraint constraints[] = {{.name = "t_a_check", .type = 'c', .columns = a},
                                   {.name = "t_a_check1", .type = 'c', .columns = a},
                                   {.name = "t_b_check", .type = 'c', .columns = b}};
    cr_expect_str_eq(pinned("ALTER TABLE t ADD CHECK (b > 0), ADD CHECK (a > 0)",
                            (DdlResults){.constraints = constraints, .constraint_count = 3}),
                     "ALTER TABLE t ADD CONSTRAINT \"t_b_check\" CHECK (b > 0), "
                     "ADD CONSTRAINT \"t_a_check1\" CHECK (a > 0)");
}

Test(ddl_pin, a_default_ends_at_the_next_constraint)
{
    cr_expect_str_eq(
        with_default("ALTER TABLE t ADD a text STORAGE DEFAULT DEFAULT f() || NULL NOT NULL"),
        "ALTER TABLE t ADD a text STORAGE DEFAULT DEFAULT 'it''s' NOT NULL, "
        "ALTER COLUMN \"a\" SET DEFAULT f()");
}

Test(ddl_pin, a_constant_default_is_left_alone)
{
    const char *sql = "ALTER TABLE t ADD a numeric DEFAULT -1.5::numeric(3, 1)";
    cr_expect_str_eq(with_default(sql), sql);
}
