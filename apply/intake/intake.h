/* Takes the topic's records through framing and rules, to the assembler and the routed topics.
 * Thread: the reader. */
#pragma once

#include "apply/assembler.h"
#include "apply/intake/courier.h"
#include "apply/intake/loop_filter.h"
#include "apply/intake/sieve.h"
#include "apply/session.h"

typedef struct {
    const Session *session;
    Pg *catalog;
    Assembler *assembler;
    Sieve *sieve;
    Courier courier; /* Flush it before handing a transaction over. */
    LoopFilter loop_filter;
    Arena scratch;
    bool has_stream;
    bool is_applied; /* The transaction at hand is in a range above the watermark. */
    bool is_own;     /* It has been in the target before. */
    int64_t txns_left;
    int64_t ignored; /* Transactions found to be applied already, since the reader cleared this. */
    uint64_t upstream; /* For upstream_note(). */
} Intake;

/* Borrows all three. */
Intake intake_new(const Session *session, Pg *catalog, Assembler *assembler);
void intake_free(Intake *intake);
/* Also takes a record without data, which may say where the topic ends. */
bool intake_accept(Intake *intake, const Record *record, Error *err);
/* Adds the way out to an error about a gap. Returns false. */
bool intake_advise(const Intake *intake, Error *err);
