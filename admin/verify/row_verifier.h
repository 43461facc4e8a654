/* Compares the rows of many tables, on several connections, and shows the progress. Thread: the
 * session's; the tables are compared in threads of its own. */
#pragma once

#include "admin/verify/catch_up.h"
#include "admin/verify/verified_table.h"

enum { VERIFY_DEFAULT_KEY_LIMIT = 10, VERIFY_DEFAULT_JOBS = 4, VERIFY_MAX_JOBS = 64 };

typedef struct {
    int64_t jobs;      /* At most this many tables at once; fewer if connections are scarce. */
    int64_t key_limit; /* How many differing keys to list for each table. */
    /* If set, the calling thread passes each table to it, in their order, once it is compared. */
    void (*on_table)(const VerifiedTable *table);
} RowVerifyOptions;

/* Fills in each table's result, in the session's arena. */
bool row_verifier_run(AdminSession *session, CatchUp *catch_up, const RowVerifyOptions *options,
                      VerifiedTables tables, Error *err);
