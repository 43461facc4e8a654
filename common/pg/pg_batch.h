/* Runs several prepared statements in one round trip. Thread: the connection's. */
#pragma once
#include "common/pg/pg.h"

typedef struct {
    const char *sql;         /* As for pg_query_prepared(). No two of a batch have the same. */
    const char *const *args; /* Or NULL. */
    PGresult *result;        /* Set by pg_batch_run(). */
} PgBatchQuery;

/* Runs them in order, in one transaction, and reports the first failure. Call pg_batch_clear()
 * either way. */
bool pg_batch_run(Pg *pg, PgBatchQuery *queries, size_t count, Error *err);
void pg_batch_clear(PgBatchQuery *queries, size_t count);
