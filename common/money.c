#include "common/money.h"

#include <string.h>

enum { PLACES = 2, GROUP = 3, DEEPEST = 100 };

static const char DIGITS[] = "0123456789";
static const char SPACES[] = " \t\r\n";

typedef struct {
    MoneyRewrite *rewrite;
    void *context;
    int depth; /* A layout comes with a record, so it may be anything. */
} Walk;

static bool add_value(Walk *w, const char *text, const char *layout, Buffer *out);

/* Returns what follows the first layout in a list of them. */
static const char *skip_layout(const char *layout)
{
    for (int depth = 0; *layout;) {
        depth += (strchr("{[<(", *layout) != NULL) - (strchr("}]>)", *layout) != NULL);
        layout++;
        if (depth <= 0)
            break;
    }
    return layout;
}

/* Takes an element or a field up to one of `ends`, and undoes its quoting. */
static bool take_item(const char **text, const char *ends, Buffer *item)
{
    const char *at = *text;
    for (bool quoted = false; quoted || !strchr(ends, *at) || !*at; at++) {
        if (!*at || (*at == '\\' && !at[1]))
            return false;
        if (*at == '\\' || (quoted && at[0] == '"' && at[1] == '"'))
            buffer_add_char(item, *++at);
        else if (*at == '"')
            quoted = !quoted;
        else
            buffer_add_char(item, *at);
    }
    *text = at;
    return true;
}

static void add_quoted(Buffer *out, const char *text, bool in_array)
{
    bool quotes = !*text || strpbrk(text, in_array ? "\"\\{}, " : "\"\\(), ");
    buffer_add_string(out, quotes ? "\"" : "");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            buffer_add(out, in_array ? "\\" : text, 1);
        buffer_add_char(out, *text);
    }
    buffer_add_string(out, quotes ? "\"" : "");
}

/* An item that does not change keeps its quoting. */
static bool add_item(Walk *w, const char **text, const char *ends, const char *layout, Buffer *out)
{
    const char *start = *text;
    bool in_array = strchr(ends, '}') != NULL;
    Buffer item = {0};
    Buffer rewritten = {0};
    bool ok = take_item(text, ends, &item);
    size_t length = (size_t)(*text - start);
    bool is_null = in_array ? length == 4 && strncasecmp(start, "NULL", 4) == 0 : length == 0;
    ok = ok && (is_null || add_value(w, buffer_string(&item), layout, &rewritten));
    if (is_null || strcmp(buffer_string(&item), buffer_string(&rewritten)) == 0)
        buffer_add(out, start, length);
    else
        add_quoted(out, buffer_string(&rewritten), in_array);
    buffer_free(&item);
    buffer_free(&rewritten);
    return ok;
}

static bool copy_one_of(const char **text, const char *choices, Buffer *out)
{
    if (!**text || !strchr(choices, **text))
        return false;
    buffer_add_char(out, *(*text)++);
    return true;
}

static bool add_array(Walk *w, const char **text, const char *element, Buffer *out)
{
    /* Bounds, such as [0:1]=, come first. */
    while (copy_one_of(text, "[]:=-0123456789", out))
        continue;
    if (**text != '{')
        return false;
    while (**text)
        if (!copy_one_of(text, "{}, ", out) && !add_item(w, text, ",}", element, out))
            return false;
    return true;
}

static bool add_range(Walk *w, const char **text, const char *bound, Buffer *out)
{
    return copy_one_of(text, "[(", out) && add_item(w, text, ",", bound, out) &&
           copy_one_of(text, ",", out) && add_item(w, text, ")]", bound, out) &&
           copy_one_of(text, ")]", out);
}

static bool add_multirange(Walk *w, const char **text, const char *bound, Buffer *out)
{
    while (**text)
        if (!copy_one_of(text, "{}, ", out) && !add_range(w, text, bound, out))
            return false;
    return true;
}

static bool add_composite(Walk *w, const char **text, const char *field, Buffer *out)
{
    if (!copy_one_of(text, "(", out))
        return false;
    while (*field && *field != ')') {
        if (!add_item(w, text, ",)", field, out))
            return false;
        field = skip_layout(field);
        if (*field == ',' && !copy_one_of(text, ",", out))
            return false;
        field += *field == ',';
    }
    return copy_one_of(text, ")", out);
}

static bool add_container(Walk *w, const char **text, const char *layout, Buffer *out)
{
    switch (*layout) {
    case '{':
        return add_array(w, text, layout + 1, out);
    case '[':
        return add_range(w, text, layout + 1, out);
    case '<':
        return add_multirange(w, text, layout + 1, out);
    case '(':
        return add_composite(w, text, layout + 1, out);
    default:
        return false;
    }
}

static bool add_value(Walk *w, const char *text, const char *layout, Buffer *out)
{
    bool is_amount = *layout == '$' || *layout == '#';
    if (is_amount && w->rewrite)
        return w->rewrite(w->context, layout, text, out);
    if (is_amount || *layout == '_' || (*layout == '[' && strcasecmp(text, "empty") == 0)) {
        buffer_add_string(out, text);
        return true;
    }
    bool ok = w->depth++ < DEEPEST && add_container(w, &text, layout, out) && !*text;
    w->depth--;
    return ok;
}

const char *money_rewrite(const char *text, const char *layout, MoneyRewrite *rewrite,
                          void *context, Arena *arena)
{
    Buffer out = {0};
    const char *result = add_value(&(Walk){rewrite, context}, text, layout, &out)
                             ? arena_string(arena, buffer_string(&out))
                             : NULL;
    buffer_free(&out);
    return result;
}

bool money_is_printed(const char *text)
{
    text += *text == '-';
    if (*text++ != '$' || !strspn(text, DIGITS))
        return false;
    text += strspn(text, "0123456789,");
    return *text == '.' && strspn(text + 1, DIGITS) == PLACES && !text[1 + PLACES];
}

typedef struct {
    bool is_negative;
    Buffer digits;
    long places; /* How many of the digits follow the point. */
} Decimal;

/* Free `digits` in any case. */
static bool read_decimal(const char *text, int shift, Decimal *d)
{
    text += strspn(text, SPACES);
    d->is_negative = *text == '-';
    text += *text == '-' || *text == '+';
    text += *text == '$';
    if (!strpbrk(text, DIGITS))
        return false;
    /* So that there are as many digits as places, once the point has moved left. */
    buffer_add_char(&d->digits, '0');
    for (int zeros = shift; zeros < 0; zeros++)
        buffer_add_char(&d->digits, '0');
    for (bool past_point = false; *text && !strchr(SPACES, *text); text++) {
        if (strchr(DIGITS, *text)) {
            buffer_add_char(&d->digits, *text);
            d->places += past_point;
        } else if (past_point || !strchr(".,", *text)) {
            return false;
        }
        past_point |= *text == '.';
    }
    for (d->places -= shift; d->places < 0; d->places++)
        buffer_add_char(&d->digits, '0');
    return !text[strspn(text, SPACES)];
}

static void add_decimal(Buffer *out, Decimal *d, bool as_money)
{
    const char *digits = buffer_string(&d->digits);
    size_t zeros = strspn(digits, "0");
    size_t whole = d->digits.length - (size_t)d->places;
    buffer_add_string(out, d->is_negative && digits[zeros] ? "-" : "");
    buffer_add_string(out, as_money ? "$" : "");
    buffer_add_string(out, zeros >= whole ? "0" : "");
    for (size_t i = zeros; i < whole; i++) {
        buffer_add_string(out, as_money && i > zeros && (whole - i) % GROUP == 0 ? "," : "");
        buffer_add_char(out, digits[i]);
    }
    buffer_add_string(out, d->places ? "." : "");
    buffer_add_string(out, digits + whole);
}

bool money_add_number(Buffer *out, const char *text, int shift)
{
    Decimal d = {0};
    bool ok = read_decimal(text, shift, &d);
    if (ok)
        add_decimal(out, &d, false);
    buffer_free(&d.digits);
    return ok;
}

bool money_add_printed(Buffer *out, const char *text, int shift)
{
    Decimal d = {0};
    bool ok = read_decimal(text, shift, &d);
    for (; ok && d.places > PLACES; d.places--)
        ok = buffer_string(&d.digits)[d.digits.length - 1] == '0' && --d.digits.length;
    for (; d.places < PLACES; d.places++)
        buffer_add_char(&d.digits, '0');
    if (ok)
        add_decimal(out, &d, true);
    buffer_free(&d.digits);
    return ok;
}
