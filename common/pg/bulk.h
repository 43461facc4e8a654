/* Sends rows to a COPY FROM STDIN, a piece at a time. Thread: the connection's. */
#pragma once
#include "common/buffer.h"
#include "common/pg/pg.h"

/* Start the COPY with pg_run(), and clear `pending`. In `values`, NULL is SQL's NULL. */
bool bulk_add_row(Pg *pg, Buffer *pending, const char *const *values, size_t count, Error *err);
/* Says how many rows the server took. */
bool bulk_end(Pg *pg, Buffer *pending, long *rows, Error *err);
