/* Sends a source table's rows through the rules to the target, as a copy in the stream would.
 * Thread: that of the queries. */
#pragma once

#include "admin/verify/verify_queries.h"

typedef struct {
    VerifyQueries *queries; /* They must have been prepared. */
    const char *filter;     /* A condition on the source's row `t`. */
    Pg *to;
    const char *copy_in; /* A script that ends with COPY FROM STDIN. */
    LcrNames columns;    /* The target's columns that it takes. */
    bool has_version;    /* It takes the source row's xmin before those. */
    long count;          /* Set to the number of rows that it took. */
} DerivedRows;

bool derived_rows_copy(DerivedRows *rows, Error *err);
