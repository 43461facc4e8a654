#include "common/buffer.h"
#include "snapshot/record.h"

#include <criterion/criterion.h>
#include <stdio.h>

static const char *split(const char *text, size_t count)
{
    static char copy[64];
    static Buffer shown;
    RecordField fields[4];
    snprintf(copy, sizeof copy, "%s", text);
    if (!record_split(copy, fields, count))
        return "refused";
    buffer_clear(&shown);
    for (size_t i = 0; i < count; i++)
        buffer_format(&shown, fields[i].text ? "[%.*s]" : "null", (int)fields[i].length,
                      fields[i].text);
    return buffer_string(&shown);
}

Test(record, an_empty_text_is_not_null)
{
    cr_assert_str_eq(split("(,\"\",1)", 3), "null[][1]");
    cr_assert_str_eq(split("()", 1), "null");
    cr_assert_str_eq(split("()", 0), "");
}

Test(record, quotes_hide_separators_and_doubling_is_undone)
{
    cr_assert_str_eq(split("(\"a,b)\",\"\"\"q\"\" \\\\\")", 2), "[a,b)][\"q\" \\]");
}

Test(record, another_count_or_a_cut_text_is_refused)
{
    const char *const texts[] = {"(1)",  "(1,2,3)", "(1,2", "(1,\"2)",
                                 "1,2)", "(1,2)x",  "",     "(1,\\"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        cr_assert_str_eq(split(texts[i], 2), "refused", "%s", texts[i]);
}
