/* Splits the text of a row, as a log with values keeps it: (1,"a b",,"say ""hi"""). Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *text; /* NULL for NULL. */
    size_t length;
} RecordField;

/* Decodes in place. Returns false unless it has exactly `count` fields. */
bool record_split(char *text, RecordField *fields, size_t count);
