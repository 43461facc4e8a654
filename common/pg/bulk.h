/* Sends rows to a COPY, and takes them from one, a piece at a time. Thread: the connection's. */
#pragma once
#include "common/buffer.h"
#include "common/pg/pg.h"

/* Start the COPY with pg_run(), and clear `pending`. In `values`, NULL is SQL's NULL. */
bool bulk_add_row(Pg *pg, Buffer *pending, const char *const *values, size_t count, Error *err);
/* Says how many rows the server took. */
bool bulk_end(Pg *pg, Buffer *pending, long *rows, Error *err);

/* `line` ends with a newline, and may be changed. */
typedef bool BulkReader(void *context, char *line, size_t length, Error *err);
/* Reads a COPY TO STDOUT that pg_run() has started, to its end. */
bool bulk_read(Pg *pg, BulkReader *each, void *context, Error *err);
/* Passes all of one started COPY to another. */
bool bulk_relay(Pg *from, Pg *to, long *rows, Error *err);
