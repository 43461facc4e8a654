#include "common/text.h"
#include "common/memory.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

static bool is_continuation(char c)
{
    return ((unsigned char)c & 0xC0) == 0x80;
}

unsigned text_reordering(const char *text)
{
    if ((unsigned char)text[0] != 0xE2 || !is_continuation(text[1]) || !is_continuation(text[2]))
        return 0;
    unsigned code = 0x2000 | (text[1] & 0x3FU) << 6 | (text[2] & 0x3FU);
    return (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) ? code : 0;
}

/* The bytes in the character at `text`, or 0 if it must be escaped. */
static size_t printable_length(const char *text)
{
    unsigned char lead = (unsigned char)text[0];
    if (lead < 0x80)
        return lead >= 0x20 && lead != 0x7F;
    if (lead < 0xC2 || lead > 0xF4)
        return 0;
    size_t length = 2 + (size_t)(lead >= 0xE0) + (size_t)(lead >= 0xF0);
    for (size_t i = 1; i < length; i++)
        if (!is_continuation(text[i]))
            return 0;
    bool is_c1_control = lead == 0xC2 && (unsigned char)text[1] < 0xA0;
    return is_c1_control || text_reordering(text) ? 0 : length;
}

void text_add_printable(Buffer *out, const char *text)
{
    while (*text) {
        size_t length = printable_length(text);
        if (length)
            buffer_add(out, text, length);
        else if (*text == '\n')
            buffer_add_string(out, "\\n");
        else
            buffer_format(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
}

size_t text_cut(const char *text, size_t length, size_t limit)
{
    if (length <= limit)
        return length;
    while (limit > 0 && is_continuation(text[limit]))
        limit--;
    return limit;
}

size_t text_length(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += !is_continuation(*text);
    return count;
}

void text_copy(char *out, size_t size, const char *text)
{
    size_t length = text_cut(text, strlen(text), size - 1);
    memcpy(out, text, length);
    out[length] = '\0';
}

const char *text_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

bool text_to_integer(const char *text, int64_t min, int64_t max, int64_t *value)
{
    int64_t sum = 0;
    if (!*text)
        return false;
    for (; *text; text++) {
        if (!isdigit((unsigned char)*text) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, *text - '0', &sum))
            return false;
    }
    if (sum < min || sum > max)
        return false;
    *value = sum;
    return true;
}

bool text_to_duration(const char *text, int64_t *ms)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + strspn(text + digits, " ");
    int64_t count = digits ? strtoll(text, NULL, 10) : 0;
    for (size_t i = 0; count > 0 && count <= INT32_MAX && i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *ms = count * units[i].ms;
            return true;
        }
    }
    return false;
}

size_t text_distance(const char *a, const char *b)
{
    enum { LONGEST = 64 };
    size_t b_length = strnlen(b, LONGEST);
    size_t row[LONGEST + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            size_t replaced = diagonal + differ;
            size_t moved = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replaced < moved ? replaced : moved;
        }
    }
    return row[b_length];
}

bool text_same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *text_nearest(const char *word, const char *const *words, size_t count)
{
    const char *nearest = words[0];
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t distance = text_distance(word, words[i]);
        nearest = distance < least ? words[i] : nearest;
        least = distance < least ? distance : least;
    }
    return nearest;
}

void text_lower(char *text)
{
    for (; *text; text++)
        *text = (char)(*text >= 'A' && *text <= 'Z' ? *text + ('a' - 'A') : *text);
}

bool text_is_valid(const char *text, size_t length)
{
    json_t *string = memchr(text, '\0', length) ? NULL : json_stringn(text, length);
    json_decref(string);
    return string != NULL;
}

size_t text_mark_length(const char *text, size_t length)
{
    size_t mark = strlen(TEXT_BYTE_ORDER_MARK);
    return length >= mark && memcmp(text, TEXT_BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
}

const char *text_hex(Arena *arena, const char *lead, const void *data, size_t size)
{
    char *text = arena_alloc(arena, strlen(lead) + 2 * size + 1);
    char *out = stpcpy(text, lead);
    for (const unsigned char *byte = data; size--; byte++) {
        *out++ = "0123456789abcdef"[*byte >> 4];
        *out++ = "0123456789abcdef"[*byte & 15];
    }
    *out = '\0';
    return text;
}
