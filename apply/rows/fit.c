#include "apply/rows/fit.h"

#include "common/text.h"

#include <stdlib.h>

enum { SHOWN_BYTES = 40 };

static const char DIGITS[] = "0123456789";

typedef struct {
    long digits; /* From the first that is not 0 to the last. */
    long places; /* Of the last that is not 0, after the point; negative before it. */
} Number;

/* Takes the number that starts at `*text`, such as 12.50 or 1e-07. */
static Number take_number(const char **text)
{
    Number number = {0};
    const char *at = *text;
    long place = -(long)strspn(at, DIGITS);
    long seen = 0;
    for (bool past_point = false; (*at >= '0' && *at <= '9') || (*at == '.' && !past_point); at++) {
        if (*at == '.') {
            past_point = true;
            continue;
        }
        place++;
        seen += seen || *at != '0';
        if (*at != '0')
            number = (Number){seen, place};
    }
    if (*at == 'e' && (at[1] == '+' || at[1] == '-')) {
        char *end;
        long exponent = strtol(at + 1, &end, 10);
        number.places -= exponent > INT32_MIN && exponent < INT32_MAX ? exponent : 0;
        at = end;
    }
    *text = at;
    return number;
}

/* A time, an interval or an array has several numbers in it. */
static bool numbers_fit(const Column *column, const char *text)
{
    while (*(text += strcspn(text, DIGITS))) {
        Number number = take_number(&text);
        if (number.digits &&
            (column->fit == FIT_PLACES ? number.places : number.digits) > column->fit_limit)
            return false;
    }
    return true;
}

/* PostgreSQL refuses anything else that is too long. */
static bool keeps_its_spaces(const char *text, size_t limit)
{
    size_t length = strlen(text);
    return length <= limit || text[length - 1] != ' ' || text_length(text) <= limit;
}

static bool is_midnight(const char *text)
{
    const char *colon = strchr(text, ':');
    return !colon || colon < text + 2 ||
           (strncmp(colon - 2, "00:00:00", 8) == 0 && colon[6] != '.');
}

static bool fits(const Column *column, const char *text)
{
    switch (column->fit) {
    case FIT_DIGITS:
        return strlen(text) <= (size_t)column->fit_limit || numbers_fit(column, text);
    case FIT_PLACES:
        return numbers_fit(column, text);
    case FIT_CHARACTERS:
        return keeps_its_spaces(text, (size_t)column->fit_limit);
    case FIT_BYTES:
        return strlen(text) <= (size_t)column->fit_limit;
    case FIT_DATE:
        return is_midnight(text);
    default:
        return true;
    }
}

bool fit_check(const Column *column, const char *text, Error *err)
{
    if (fits(column, text))
        return true;
    bool rounds = column->fit == FIT_PLACES || column->fit == FIT_DIGITS;
    size_t shown = text_cut(text, strlen(text), SHOWN_BYTES);
    return REFUSE(err, rounds ? "22003" : "22001",
                  "column \"%s\" of type %s would %s the value '%.*s%s'", column->name,
                  column->stored_type, rounds ? "round" : "cut", (int)shown, text,
                  text[shown] ? "..." : "");
}
