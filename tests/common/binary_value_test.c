#include "common/memory.h"
#include "common/pg/binary_value.h"
#include "common/text.h"

#include <criterion/criterion.h>

enum { BOOL = 16, BYTEA, INT8 = 20, INT2, INT4 = 23, FLOAT8 = 701, DATE = 1082, TIMESTAMP = 1114 };
enum { TIMESTAMPTZ = 1184, NUMERIC = 1700, UUID = 2950 };

typedef struct {
    uint32_t type;
    const char *text;
    const char *hex; /* NULL if it must be declined. */
} Conversion;

static void expect_conversions(const Conversion *cases, size_t count)
{
    Arena arena = {0};
    for (const Conversion *c = cases; c < cases + count; c++) {
        Buffer out = {0};
        bool is_taken = binary_writer_for(c->type)(&out, c->text);
        const char *hex = is_taken ? text_hex(&arena, "", out.data, out.length) : NULL;
        cr_expect(text_same(hex, c->hex), "%s gave %s", c->text, hex ? hex : "nothing");
        buffer_free(&out);
    }
    arena_free(&arena);
}

Test(binary_value, values_have_the_bytes_that_the_server_reads)
{
    static const Conversion cases[] = {
        {BOOL, "true", "01"},
        {INT2, "-32768", "8000"},
        {INT4, "2147483647", "7fffffff"},
        {INT8, "-9223372036854775808", "8000000000000000"},
        {FLOAT8, "-1.5e+00", "bff8000000000000"},
        {NUMERIC, "-12345.60", "0003000140000002000109291770"},
        {DATE, "1999-12-31", "ffffffff"},
        {TIMESTAMP, "2000-01-01 00:00:01.5", "000000000016e360"},
        {TIMESTAMPTZ, "1999-12-31 23:59:59.999999+00", "ffffffffffffffff"},
        {BYTEA, "\\x00ff", "00ff"},
        {UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc999c0b4ef8bb6d6bb9bd380a11"},
    };
    expect_conversions(cases, COUNT_OF(cases));
}

Test(binary_value, any_other_text_is_left_to_the_server)
{
    static const Conversion cases[] = {
        {BOOL, "yes", NULL},
        {INT2, "32768", NULL},
        {INT4, "", NULL},
        {INT4, "1.0", NULL},
        {INT8, "9223372036854775808", NULL},
        {INT8, "18446744073709551617", NULL},
        {FLOAT8, "1e+999", NULL},
        {FLOAT8, "0x10", NULL},
        {NUMERIC, "NaN", NULL},
        {NUMERIC, "1e+5", NULL},
        {DATE, "1900-02-29", NULL},
        {DATE, "2000-13-01", NULL},
        {DATE, "0044-03-15 BC", NULL},
        {DATE, "2000-01-01 00:00:00", NULL},
        {TIMESTAMP, "infinity", NULL},
        {TIMESTAMP, "2000-01-01 24:00:00", NULL},
        {TIMESTAMP, "2000-01-01 00:00:00+00", NULL},
        {TIMESTAMPTZ, "2000-01-01 00:00:00", NULL},
        {TIMESTAMPTZ, "2000-01-01 00:00:00+00:30", NULL},
        {TIMESTAMPTZ, "2000-01-01 00:00:00.1234567+00", NULL},
        {BYTEA, "plain", NULL},
        {BYTEA, "\\x0", NULL},
        {UUID, "a0eebc999c0b4ef8bb6d6bb9bd380a11----", NULL},
    };
    expect_conversions(cases, COUNT_OF(cases));
}
