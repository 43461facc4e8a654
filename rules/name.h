/* Names as people spell them in SQL: folded to lower case unless in double quotes. Pure. */
#pragma once
#include "common/stream/lcr.h"

/* An unquoted * in either part stands for any run of characters. */
typedef struct {
    const char *schema; /* NULL if none was given. */
    const char *table;
} TablePattern;

bool name_parse(const char *text, Arena *arena, const char **name, Error *err);
bool name_parse_pattern(const char *text, Arena *arena, TablePattern *pattern, Error *err);
/* A pattern without a schema matches in every schema. */
bool name_matches(TablePattern pattern, LcrTable table);
/* Whether it has a schema and no wildcard, so that its parts are plain names. */
bool name_is_exact(TablePattern pattern);
