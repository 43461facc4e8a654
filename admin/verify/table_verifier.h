/* Compares one table at a time with what the rules make of the source's, while writes go on.
 * Thread: one at a time for each verifier. */
#pragma once

#include "admin/verify/catch_up.h"
#include "admin/verify/verified_table.h"

typedef struct {
    /* Its own, from admin_session_fork(). Its arena is reset for each table, and its connection to
     * the target is a restricted one. */
    AdminSession session;
    Pg scratch;
    CatchUp *catch_up;
    size_t key_limit; /* How many differing keys to list for each table. */
    Arena *results;
} TableVerifier;

/* Does nothing if it is connected. */
bool table_verifier_connect(TableVerifier *verifier, Error *err);
void table_verifier_disconnect(TableVerifier *verifier);
/* Fills in the table's result. It fails only for what would fail every other table too. */
bool table_verifier_run(TableVerifier *verifier, VerifiedTable *table, Error *err);
