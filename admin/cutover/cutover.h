/* Decides whether the application can switch to the target, and carries what the stream cannot.
 * Thread: any.
 *
 * Invariant: it is safe only if the source has not been written to from before the first comparison
 * until after the last, and all that was compared is equal.
 *
 * The steps are in the order of what they cost, and nothing is carried before the rest is equal:
 * watch for writes, compare the schemas, compare the rows, carry, watch for writes again, confirm
 * the sequences, and let the triggers that would have fired twice fire again. */
#pragma once

#include "admin/cutover/carry_list.h"
#include "admin/verify/row_verifier.h"

enum { CUTOVER_DEFAULT_QUIET_SECONDS = 5 };

typedef struct {
    const Config *config;
    const Cancel *cancel;
    int64_t quiet_seconds; /* How long the source must have no writes. */
    bool skips_schema;     /* Differences of the schemas are no obstacle. */
    bool skips_rows;       /* The streamed tables' rows are not compared. */
    RowVerifyOptions rows;
} CutoverRequest;

/* The first obstacle that was found. */
typedef enum {
    CUTOVER_SAFE,
    CUTOVER_SOURCE_WRITTEN,
    CUTOVER_TRANSACTIONS_PARKED,
    CUTOVER_SCHEMA_DIFFERS,
    CUTOVER_ROWS_DIFFER, /* Or could not all be compared. */
    CUTOVER_NOT_CARRIED,
    CUTOVER_SOURCE_SEQUENCE_UNREADABLE,
    CUTOVER_TARGET_SEQUENCE_UNREADABLE,
    CUTOVER_SEQUENCE_BEHIND,
    CUTOVER_SEQUENCE_FAR_BEHIND, /* So far that it may be meant to have a range of its own. */
} CutoverVerdict;

typedef struct {
    bool has_started; /* It reached the source. Unlike the rest, this is valid after a failure. */
    CutoverVerdict verdict;
    const char *writers;  /* If the source is written: who has uncommitted writes, or empty. */
    int64_t parked;       /* If transactions are parked: how many. */
    Error carry_failure;  /* If something is not carried. */
    const char *sequence; /* Any verdict about a sequence: its name. */
    const char *setval;   /* If it is behind: the statement that sets it on the target. */

    bool has_compared_schema;
    SchemaDiff schema;
    VerifiedTables compared;  /* The tables whose rows it has compared itself. */
    size_t relied_count;      /* The tables for which it has relied on an earlier verify... */
    const char *relied_since; /* ...of this time or later. */
    CarryList carried;
    int64_t large_object_count;

    Arena arena;
    AdminSession session; /* What the members above borrow from. */
} CutoverResult;

/* The pipeline must be running. Call cutover_result_free() whether or not this succeeds. */
bool cutover_assess(const CutoverRequest *request, CutoverResult *result, Error *err);
void cutover_result_free(CutoverResult *result);
