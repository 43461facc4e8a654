#include "common/money.h"

#include <criterion/criterion.h>

static Arena arena;

static void tear_down(void)
{
    arena_free(&arena);
}

TestSuite(money, .fini = tear_down);

static bool shift_money(void *shift, const char *part, const char *text, Buffer *out)
{
    return (*part == '$' ? money_add_printed : money_add_number)(out, text, *(int *)shift);
}

static const char *shifted(const char *text, const char *layout, int shift)
{
    const char *result = money_rewrite(text, layout, shift_money, &shift, &arena);
    return result ? result : "refused";
}

Test(money, the_point_moves_either_way_and_nothing_is_rounded)
{
    cr_assert_str_eq(shifted("$12.34", "$", 2), "$1,234.00");
    cr_assert_str_eq(shifted("-1234567", "$", -2), "-$12,345.67");
    cr_assert_str_eq(shifted("5", "$", -2), "$0.05");
    cr_assert_str_eq(shifted("0.000", "$", -2), "$0.00");
    cr_assert_str_eq(shifted("5.5", "$", -2), "refused");
    cr_assert_str_eq(shifted("-$0.01", "#", -1), "-0.001");
    cr_assert_str_eq(shifted("$0.00", "#", 2), "0");
    cr_assert_str_eq(shifted("1e3", "$", 0), "refused");
}

Test(money, only_what_the_layout_calls_money_changes_at_any_depth)
{
    cr_assert_str_eq(shifted("($12.34,$12.34,)", "(_,$,$)", 2), "($12.34,\"$1,234.00\",)");
    cr_assert_str_eq(shifted("[0:1]={NULL,\"$1,000.00\"}", "{$}", -2), "[0:1]={NULL,$10.00}");
    cr_assert_str_eq(shifted("{(,$1.00],[$2.00,)}", "<$>", 1), "{(,$10.00],[$20.00,)}");
    cr_assert_str_eq(shifted("empty", "[$]", 1), "empty");
    cr_assert_str_eq(shifted("{\"(\\\"a\\\"\\\"b\\\",$10.00)\"}", "{(_,$)}", 2),
                     "{\"(\\\"a\\\"\\\"b\\\",\\\"$1,000.00\\\")\"}");
}

Test(money, a_text_of_another_layout_is_refused)
{
    cr_assert_str_eq(shifted("($1.00)", "($,_)", 0), "refused");
    cr_assert_str_eq(shifted("($1.00,a)", "($)", 0), "refused");
    cr_assert_str_eq(shifted("{\"$1.00", "{$}", 0), "refused");
    cr_assert_str_eq(shifted("($1.00)", "(", 0), "refused");
}
