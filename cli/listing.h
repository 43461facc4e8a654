/* Prints the rows of a query, for people or as JSON. Thread: the main one. */
#pragma once

#include "common/pg/pg.h"

typedef struct {
    const char *field;
    const char *title;
    int most; /* Its greatest width, negative to align right. 0 in the last: the rest of the line.
               */
} ListingColumn;

/* The width for a column of a result's field, from that of `title` up to `most`. */
int listing_width(const PGresult *result, const char *field, const char *title, int most);
/* `result` may be NULL for no rows, in all of these. */
void listing_print(const PGresult *result, const ListingColumn *columns, size_t count);
/* Prints each row's "json" on a line, the first after `lead` and the others after a comma. */
void listing_print_json_rows(const PGresult *result, const char *lead);
/* The same as a whole array. */
void listing_print_json(const PGresult *result);
