/* Reads and compares values from their text, as PostgreSQL would. Pure. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SCALAR_UNTYPED, /* It takes the type of what it is compared with. */
    SCALAR_TEXT,
    SCALAR_NUMBER,
    SCALAR_BOOLEAN,
    SCALAR_DATE,      /* These three compare with each other. This one drops the time of day, */
    SCALAR_TIMESTAMP, /* and this one the zone. */
    SCALAR_TIMESTAMPTZ,
} ScalarType;

/* Values are ordered by `rank`, then `major`, then `minor` or the text. */
typedef struct {
    bool is_null;
    int rank;         /* -2 and 2 are the infinities, and 3 is NaN. Else a number's sign. */
    int64_t major;    /* A number's power of ten, the day, or the truth. */
    int64_t minor;    /* Microseconds into the day. */
    const char *text; /* Borrowed. Of a number: its significant digits, perhaps with a point. */
    size_t length;
} Scalar;

const char *scalar_type_name(ScalarType type);
/* Returns false if the text is not of that type. It need not end with a NUL. */
bool scalar_read(ScalarType type, const char *text, size_t length, Scalar *scalar);
/* Below, at or above 0. Neither is NULL. */
int scalar_compare(ScalarType type, const Scalar *a, const Scalar *b);
/* SQL's LIKE. `escape` may be NUL for none, and must not end the pattern. */
bool scalar_like(const Scalar *value, const char *pattern, char escape);
