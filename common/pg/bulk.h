/* COPY FROM STDIN and COPY TO STDOUT, in bounded memory. Thread: the connection's.
 */
#pragma once
#include "common/buffer.h"
#include "common/pg/pg.h"

/* Adds a row, in text format, to a COPY FROM STDIN that pg_run() has started. `pending` collects
 * rows until there are enough to send, and starts empty. In `values`, NULL is SQL's NULL. */
bool bulk_add_row(Pg *pg, Buffer *pending, const char *const *values, size_t count, Error *err);
/* Sends the rest, ends the COPY, and gives the number of rows that the server took. */
bool bulk_end(Pg *pg, Buffer *pending, long *rows, Error *err);

/* `line` ends with a newline, and may be changed. */
typedef bool BulkReader(void *context, char *line, size_t length, Error *err);
/* Reads a COPY TO STDOUT that pg_run() has started, to its end. */
bool bulk_read(Pg *pg, BulkReader *each, void *context, Error *err);
/* Forwards all rows of a started COPY TO STDOUT to a started COPY FROM STDIN, and ends both. */
bool bulk_relay(Pg *from, Pg *to, long *rows, Error *err);
