/* Runs the probes of entry.h on the target. Parsing an expression can run its author's code, as the
 * CHECK of a domain in an array literal, so they use the restricted login. Thread: the session's.
 */
#pragma once

#include "admin/schema_diff/entry.h"
#include "admin/session.h"

/* Set the first two, and close `restricted` in the end. */
typedef struct {
    AdminSession *session;
    bool assumes_agreement;
    Pg restricted;
    Pg *pg; /* The connection that runs them, or NULL before the first. */
} Prober;

/* For MatchOptions. `context` is the Prober. */
bool prober_agree(void *context, const char *expected, const CatalogEntry *actual, bool *agree,
                  Error *err);
