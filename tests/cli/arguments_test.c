#include "cli/arguments.h"

#include <criterion/criterion.h>

static Arguments arguments;
static Error err;

#define PARSE(...)                                                                                 \
    (arguments_parse((const char *[]){__VA_ARGS__, NULL}, &arguments, &err) ? "ok" : err.message)

Test(arguments, options_may_stand_anywhere_and_in_any_form)
{
    cr_assert_str_eq(PARSE("-c", "apply", "--timeout", "5", "wait", "--yes"), "ok");
    cr_assert_eq(arguments.command, &COMMAND_WAIT);
    cr_assert_str_eq(arguments.common[OPTION_CONFIG], "apply");
    cr_assert_str_eq(arguments.options[0], "5");
    cr_assert_str_eq(PARSE("tail", "-n3", "--config=a=b"), "ok");
    cr_assert_str_eq(arguments.common[OPTION_CONFIG], "a=b");
    cr_assert_str_eq(arguments.options[0], "3");
}

Test(arguments, each_mistake_is_named)
{
    cr_assert_str_eq(PARSE("aply"), "unknown command \"aply\"");
    cr_assert_str_eq(err.hint, "Did you mean \"apply\"?");
    cr_assert_str_eq(PARSE("apply", "--timeout=5"), "unknown option \"--timeout\"");
    cr_assert_str_eq(PARSE("apply", "-"), "unknown option \"-\"");
    cr_assert_str_eq(PARSE("wait", "--timeout"), "option --timeout needs a value: SECONDS");
    cr_assert_str_eq(PARSE("wait", "--json=no"), "option --json takes no value");
    cr_assert_str_eq(PARSE("apply", "shop.yml"),
                     "\"apply\" takes no argument such as \"shop.yml\"");
}
