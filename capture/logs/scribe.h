/* Turns the lines of a step, as millrace.step_rows() gives them, into LCRs by the rules.
 * Thread: capture's. */
#pragma once

#include "capture/ddl/herald.h"

/* Set the herald up in a zeroed one. */
typedef struct {
    Herald herald;
    bool is_open; /* The publisher's transaction. */
    Map tables;
    Lcr truncate;  /* Grows until a line of another kind. */
    Arena arena;   /* For the step. */
    Arena scratch; /* For the line. */
} Scribe;

/* `line` is in COPY's format, and is changed. */
bool scribe_accept(Scribe *scribe, uint64_t scn, char *line, Error *err);
/* Ends the step's transaction, if it has one. */
bool scribe_end(Scribe *scribe, Error *err);
void scribe_free(Scribe *scribe);
