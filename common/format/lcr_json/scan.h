/* Reads the parts that write.h writes, for the fast readers of both formats. Each function returns
 * false at anything that it does not expect, and the Scanner is then of no more use. Pure. */
#pragma once
#include "common/format/lcr_json/record.h"

/* The text is changed in place, and must have a NUL at `end`. Results point into it. */
typedef struct {
    char *at;
    const char *end;
    Arena *arena;
} Scanner;

/* Moves past `literal` if that comes next. This one may be tried, as it moves only on success. */
static inline bool scan_literal(Scanner *s, const char *literal)
{
    size_t length = strlen(literal);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, literal, length) != 0)
        return false;
    s->at += length;
    return true;
}

bool scan_number(Scanner *s, uint64_t *number);
bool scan_text(Scanner *s, const char **text);
/* Sets the kind, the text and the length of a value that has none yet. */
bool scan_value(Scanner *s, LcrValue *value);
/* Returns `items`, which may be NULL at first, moved if need be to make room for one more. */
void *scan_make_room(Scanner *s, void *items, size_t count, size_t item_size);

bool scan_position(Scanner *s, LcrHeader *header);
bool scan_origin(Scanner *s, LcrHeader *header);
/* Gives a row change without a header, whose values are all NULL. */
bool scan_template(Scanner *s, Lcr *lcr);
