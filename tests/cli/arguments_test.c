#include "cli/arguments.h"

#include <criterion/criterion.h>

static Arguments arguments;
static Error err;

static void tear_down(void)
{
    arena_free(&arguments.arena);
}

TestSuite(arguments, .fini = tear_down);

static const char *parse(const char *const *words)
{
    tear_down();
    return arguments_parse(words, &arguments, &err) ? "ok" : err.message;
}

#define PARSE(...) parse((const char *[]){__VA_ARGS__, NULL})

Test(arguments, a_command_of_two_words_takes_operands_and_repeated_options)
{
    cr_assert_str_eq(PARSE("errors", "--set", "a=1", "edit", "17", "--set=b=-2"), "ok");
    cr_assert_eq(arguments.command, &COMMAND_ERRORS_EDIT);
    cr_assert_str_eq(arguments.operands[0], "17");
    cr_assert_null(arguments.operands[1]);
    cr_assert_str_eq(arguments.given[0].value, "a=1");
    cr_assert_str_eq(arguments.given[1].value, "b=-2");
    cr_assert_str_eq(PARSE("errors", "retyr"), "unknown command \"errors retyr\"");
    cr_assert_str_eq(err.hint, "Did you mean \"errors retry\"?");
    PARSE("error", "list");
    cr_assert_str_eq(err.hint, "Did you mean \"errors\"?");
    cr_assert_str_eq(PARSE("errors", "delete", "--table=a", "--table=b"),
                     "option --table may be given only once");
}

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
