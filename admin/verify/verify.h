/* Compares the target's schema and rows with what the rules make of the source's, while writes go
 * on. Thread: one at a time for each verifier. */
#pragma once

#include "admin/cutover/carry_list.h"
#include "admin/verify/row_verifier.h"

typedef struct {
    const Config *config;
    const Cancel *cancel;
    const char *const
        *tables; /* Patterns for names on the source, or none for all. Ends with NULL. */
} VerifyRequest;

typedef struct {
    const SchemaFindings *schema; /* NULL if it was not compared. */
    CarryList carried;            /* What only cutover brings to the target. */
    VerifiedTables tables;
    bool has_compared_rows;
    const char *stopped_stage; /* "capture" or "apply" if verify gave up waiting for it, or NULL. */
    int64_t parked;
} VerifyResult;

typedef struct Verifier Verifier;

/* Connects. Borrows what `request` points to. Returns NULL if it fails. */
Verifier *verifier_new(const VerifyRequest *request, Error *err);
void verifier_free(Verifier *verifier);
/* Each first waits for a running pipeline to catch up. */
bool verifier_compare_schemas(Verifier *verifier, Error *err);
bool verifier_compare_rows(Verifier *verifier, const RowVerifyOptions *options, Error *err);
/* Lends the result so far. */
const VerifyResult *verifier_result(const Verifier *verifier);

/* Whether all that was to be compared has been compared, and is equal. */
bool verify_result_is_equal(const VerifyResult *result);
/* Returns a new document, as `verify --json` prints it. */
json_t *verify_result_json(const VerifyResult *result);
