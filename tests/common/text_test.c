#include "common/pg/pg.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <criterion/criterion.h>

Test(text, a_terminal_gets_no_control_character)
{
    Buffer out = {0};
    text_add_printable(&out, "é日\n\033[2J\xc2\x9b\xff\xe6");
    cr_assert_str_eq(buffer_string(&out), "é日\\n\\x1b[2J\\xc2\\x9b\\xff\\xe6");
    buffer_free(&out);
}

Test(text, an_integer_is_only_digits_and_in_range)
{
    int64_t value;
    cr_assert(text_to_integer("064", 1, 64, &value) && value == 64);
    static const char *const wrong[] = {"", "65", "-1", "+1", " 1", "1.0", "18446744073709551617"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        cr_expect_not(text_to_integer(wrong[i], 0, 64, &value), "accepted %s", wrong[i]);
}

Test(quote, names_and_array_elements_stay_text)
{
    Arena arena = {0};
    cr_assert_str_eq(quote_table(&arena, "a.b", "x\"; --\\"), "\"a.b\".\"x\"\"; --\\\"");
    cr_assert_str_eq(quote_table_label(&arena, "public", "Orders"), "public.\"Orders\"");
    cr_assert_str_eq(quote_array(&arena, (const char *[]){"NULL", "a\"\\,"}, 2),
                     "{\"NULL\",\"a\\\"\\\\,\"}");
    arena_free(&arena);
}

Test(quote, copy_fields_come_back_as_they_went_in)
{
    static const char *const fields[] = {"", NULL, "\\N", "a\tb\nc\r\\", "\\.", "\b\f\v", "N"};
    enum { COUNT = sizeof fields / sizeof *fields };
    Buffer line = {0};
    for (size_t i = 0; i < COUNT; i++) {
        copy_text_add(&line, fields[i]);
        buffer_add_char(&line, i + 1 < COUNT ? '\t' : '\n');
    }
    cr_assert_str_eq(buffer_string(&line), "\t\\N\t\\\\N\ta\\tb\\nc\\r\\\\\t\\\\.\t\\b\\f\\v\tN\n");
    char *cursor = line.data;
    for (size_t i = 0, length; i < COUNT; i++) {
        cr_expect(text_same(copy_text_take(&cursor, &length), fields[i]), "field %zu", i);
        cr_expect_eq(length, fields[i] ? strlen(fields[i]) : 0);
    }
    buffer_free(&line);
}

Test(pg, outages_and_contention_are_told_from_refusals)
{
    cr_expect_eq(pg_error_kind("53100"), ERROR_OUTAGE);
    cr_expect_eq(pg_error_kind("57P01"), ERROR_OUTAGE);
    cr_expect_eq(pg_error_kind("40P01"), ERROR_CONTENTION);
    cr_expect_eq(pg_error_kind("08P01"), ERROR_DATA);
    cr_expect_eq(pg_error_kind("23505"), ERROR_DATA);
}

Test(text, a_plain_span_ends_at_the_first_byte_that_needs_care)
{
    for (int byte = 0; byte < 256; byte++) {
        bool plain = byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
        for (size_t place = 0; place < 20; place++) {
            char text[] = " !#[]~aaaaaaaaaaaaaa";
            text[place] = (char)byte;
            cr_assert_eq(text_plain_span(text, 20), plain ? 20 : place, "byte %d at %zu", byte,
                         place);
        }
    }
}
