/* Writes the values of the source's sequences to the WAL, where capture reads them. Thread: the
 * connection's. */
#pragma once
#include "common/pg/pg.h"

/* For capture `name`. If DDL has one of them locked, it sends the others and then fails with
 * ERROR_CONTENTION. */
bool sequences_note(Pg *source, const char *name, Error *err);

/* The same in passes, which cost little for a sequence that stands still. Each pass finds every
 * sequence that has advanced. Rarer news, such as another table that draws from a sequence, takes a
 * full examination, which each pass gives to the next batch in turn. A zeroed one is ready. */
typedef struct {
    uint32_t after;         /* Where the pass goes on, or 0 between passes. */
    uint32_t examine_after; /* Where the next full examination begins. */
    bool has_examined;      /* In this pass. */
} SequencePass;

/* Handles one batch, and skips locked sequences. After a failure the pass is over. */
bool sequences_note_batch(Pg *source, const char *name, SequencePass *pass, Error *err);
