/* The columns of the table that a change is about, as they were at that change and after the rules'
 * transformations. An LcrColumns borrows all that it points to. Pure. */
#pragma once
#include "common/change/value.h"

typedef struct {
    const char *name;
    const char *type; /* As format_type() writes it, with the schema of any but a built-in type. */
    bool not_null;
} LcrColumn;

typedef struct {
    const LcrColumn *items;
    size_t count;
    /* The same as JSON, or NULL. Every row of a table repeats it, so a format that has it neither
     * writes nor parses it again. Only common/format/ sets it. */
    const char *json;
    size_t json_length;
} LcrColumns;

/* These two take NULL. */
bool lcr_columns_equal(const LcrColumns *a, const LcrColumns *b);
const LcrColumns *lcr_columns_copy(const LcrColumns *columns, Arena *arena);
