#include "common/pg/binary_value.h"

#include "common/memory.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_INTEGER_DIGITS = 18, MOST_NUMERIC_DIGITS = 1000, UUID_TEXT_BYTES = 36 };

static const int64_t US_PER_SECOND = 1000000;

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (is_digit(text[count]))
        count++;
    return count;
}

static int64_t number_of(const char *digits, size_t count)
{
    int64_t number = 0;
    for (size_t i = 0; i < count; i++)
        number = number * 10 + (digits[i] - '0');
    return number;
}

static bool write_text(Buffer *out, const char *text)
{
    buffer_add_string(out, text);
    return true;
}

static bool write_jsonb(Buffer *out, const char *text)
{
    buffer_add_char(out, 1); /* The version of its binary form, which is otherwise its text. */
    return write_text(out, text);
}

static bool write_bool(Buffer *out, const char *text)
{
    bool is_true = strcmp(text, "true") == 0;
    buffer_add_char(out, (char)is_true);
    return is_true || strcmp(text, "false") == 0;
}

static bool write_integer(Buffer *out, const char *text, size_t size, int64_t largest)
{
    bool is_negative = *text == '-';
    const char *digits = text + is_negative;
    size_t count = count_digits(digits);
    if (!count || count > MOST_INTEGER_DIGITS + 1 || digits[count])
        return false;
    uint64_t number =
        (uint64_t)number_of(digits, count - 1) * 10 + (uint64_t)(digits[count - 1] - '0');
    buffer_add_big_endian(out, is_negative ? -number : number, size);
    return number <= (uint64_t)largest + is_negative;
}

static bool write_int2(Buffer *out, const char *text)
{
    return write_integer(out, text, sizeof(int16_t), INT16_MAX);
}

static bool write_int4(Buffer *out, const char *text)
{
    return write_integer(out, text, sizeof(int32_t), INT32_MAX);
}

static bool write_int8(Buffer *out, const char *text)
{
    return write_integer(out, text, sizeof(int64_t), INT64_MAX);
}

static bool write_float8(Buffer *out, const char *text)
{
    char *end;
    uint64_t bits;
    errno = 0;
    double number = strtod(text, &end);
    memcpy(&bits, &number, sizeof bits);
    buffer_add_big_endian(out, bits, sizeof bits);
    return !errno && end > text && !*end && !text[strspn(text, "0123456789.e+-")];
}

/* A numeric has digits in base 10,000, aligned at the decimal point. The server strips those that
 * are zero at either end, and rounds to the column's scale. */
static bool write_numeric(Buffer *out, const char *text)
{
    enum { GROUP = 4, NEGATIVE = 0x4000 };
    const char *whole = text + (*text == '-');
    ptrdiff_t before = (ptrdiff_t)count_digits(whole);
    const char *fraction = whole + before + (whole[before] == '.');
    ptrdiff_t after = (ptrdiff_t)count_digits(fraction);
    if (!before || fraction[after] || before + after > MOST_NUMERIC_DIGITS)
        return false;
    ptrdiff_t groups_before = (before + GROUP - 1) / GROUP;
    ptrdiff_t groups_after = (after + GROUP - 1) / GROUP;
    buffer_add_big_endian(out, (uint64_t)(groups_before + groups_after), 2);
    buffer_add_big_endian(out, (uint64_t)(groups_before - 1), 2);
    buffer_add_big_endian(out, *text == '-' ? NEGATIVE : 0, 2);
    buffer_add_big_endian(out, (uint64_t)after, 2);
    /* A place counts from the first digit after the point. */
    for (ptrdiff_t place = -GROUP * groups_before; place < GROUP * groups_after;) {
        uint64_t group = 0;
        for (int i = 0; i < GROUP; i++, place++) {
            group *= 10;
            if (place >= -before && place < after)
                group += (uint64_t)((place < 0 ? whole[before + place] : fraction[place]) - '0');
        }
        buffer_add_big_endian(out, group, 2);
    }
    return true;
}

/* `pattern` has 9 for any digit. */
static bool begins_like(const char *text, const char *pattern)
{
    for (; *pattern; text++, pattern++)
        if (*pattern == '9' ? !is_digit(*text) : *text != *pattern)
            return false;
    return true;
}

static bool is_leap(int64_t year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

/* Reads a date as days since 2000-01-01. Returns what follows it, or NULL. */
static const char *read_date(const char *text, int64_t *days)
{
    static const int before_month[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { DAYS_BEFORE_2000 = 730119 };
    if (!begins_like(text, "9999-99-99"))
        return NULL;
    int64_t year = number_of(text, 4);
    int64_t month = number_of(text + 5, 2);
    int64_t day = number_of(text + 8, 2);
    if (!year || month < 1 || month > 12 || !day ||
        day > before_month[month] - before_month[month - 1] + (month == 2 && is_leap(year)))
        return NULL;
    int64_t past = year - 1;
    *days = past * 365 + past / 4 - past / 100 + past / 400 + before_month[month - 1] +
            (month > 2 && is_leap(year)) + day - 1 - DAYS_BEFORE_2000;
    return text + strlen("9999-99-99");
}

static bool write_date(Buffer *out, const char *text)
{
    int64_t days = 0;
    const char *rest = read_date(text, &days);
    buffer_add_big_endian(out, (uint64_t)days, sizeof(int32_t));
    return rest && !*rest;
}

static bool write_moment(Buffer *out, const char *text, const char *zone)
{
    enum { PLACES = 6 };
    int64_t days;
    const char *time = read_date(text, &days);
    if (!time || !begins_like(time, " 99:99:99"))
        return false;
    int64_t hours = number_of(time + 1, 2);
    int64_t minutes = number_of(time + 4, 2);
    int64_t seconds = number_of(time + 7, 2);
    const char *rest = time + strlen(" 99:99:99");
    size_t places = *rest == '.' ? count_digits(rest + 1) : 0;
    if (hours > 23 || minutes > 59 || seconds > 59 || places > PLACES)
        return false;
    int64_t fraction = number_of(rest + 1, places);
    for (size_t i = places; i < PLACES; i++)
        fraction *= 10;
    seconds += ((days * 24 + hours) * 60 + minutes) * 60;
    buffer_add_big_endian(out, (uint64_t)(seconds * US_PER_SECOND + fraction), sizeof(int64_t));
    return strcmp(rest + (places ? 1 + places : 0), zone) == 0;
}

static bool write_timestamp(Buffer *out, const char *text)
{
    return write_moment(out, text, "");
}

static bool write_timestamptz(Buffer *out, const char *text)
{
    return write_moment(out, text, "+00");
}

static inline int hex_digit(char c)
{
    if (is_digit(c))
        return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool write_hex(Buffer *out, const char *text, size_t bytes)
{
    char *at = buffer_reserve(out, bytes);
    for (size_t i = 0; i < bytes; i++) {
        int high = hex_digit(text[2 * i]);
        int low = hex_digit(text[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        at[i] = (char)(high * 16 + low);
    }
    out->length += bytes;
    return true;
}

static bool write_bytea(Buffer *out, const char *text)
{
    size_t length = strlen(text);
    return begins_like(text, "\\x") && length % 2 == 0 && write_hex(out, text + 2, length / 2 - 1);
}

static bool write_uuid(Buffer *out, const char *text)
{
    static const size_t group_bytes[] = {4, 2, 2, 2, 6};
    if (strlen(text) != UUID_TEXT_BYTES)
        return false;
    for (size_t i = 0; i < COUNT_OF(group_bytes); text += 2 * group_bytes[i++])
        if ((i && *text++ != '-') || !write_hex(out, text, group_bytes[i]))
            return false;
    return true;
}

BinaryWriter *binary_writer_for(uint32_t type)
{
    static const struct {
        uint32_t type;
        BinaryWriter *write;
    } writers[] = {
        {16, write_bool},      {17, write_bytea},       {20, write_int8},
        {21, write_int2},      {23, write_int4},        {25, write_text},
        {114, write_text},                         /* json */
        {701, write_float8},   {1042, write_text}, /* character */
        {1043, write_text},                        /* character varying */
        {1082, write_date},    {1114, write_timestamp}, {1184, write_timestamptz},
        {1700, write_numeric}, {2950, write_uuid},      {3802, write_jsonb},
    };
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (writers[i].type == type)
            return writers[i].write;
    return NULL;
}
