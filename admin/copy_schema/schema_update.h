/* Brings what copy-schema has created up to date, with the statements that the comparison of the
 * schemas writes. It loses no data: a table or a column is dropped, and a column's type changed,
 * only in an empty table. Thread: the session's. */
#pragma once

#include "admin/copy_schema/copy_record.h"

typedef struct {
    AdminSession *session;
    CopyRecord record;
    SchemaDiff *diff;
    SchemaDiffRequest request;
    bool only_new;       /* As in copy_record.h. */
    bool only_claimed;   /* What exists stays as it is, since the stream may yet bring its DDL. */
    bool defers_missing; /* pg_dump is about to create the top-level objects that are missing. */
    int fixed;           /* How many differences it has fixed. */
    Map refusals;        /* From the hash of a difference's title to the server's message. */
} SchemaUpdate;

/* Fills `diff`. */
bool schema_update_compare(SchemaUpdate *update, Error *err);
/* Whether schema_update_run() would run the statements of a difference. */
bool schema_update_is_due(const SchemaUpdate *update, const SchemaDifference *difference);
/* Fixes the differences of `diff`, which must be current, and leaves it current. The hint of one
 * that remains says why. */
bool schema_update_run(SchemaUpdate *update, Error *err);
void schema_update_free(SchemaUpdate *update);
