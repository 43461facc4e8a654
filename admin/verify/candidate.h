/* Tells a row that differs from one that the target has merely not caught up with.
 *
 * A key that differs in one reading is only a candidate. Verify waits until the target has caught
 * up with that reading of the source, reads the target, and then the source again. If the source's
 * row has not been written in between, the target should have had it, and the difference is real.
 * Values alone cannot show that, since a row may change and change back; hence `version`.
 *
 * A row that is always being written never stands still for that. Both sides are then read over and
 * over, and the row is equal once the target has shown a state that the source has shown too.
 *
 * Rejected: locking such a row on the source until the target has it, which would stall the
 * application on its busiest rows. Pure. */
#pragma once

#include "common/map.h"

#include <stdbool.h>
#include <stdint.h>

/* One side's rows that have a given key. Both fields are 0 if it has none. */
typedef struct {
    uint64_t digest;
    uint64_t version; /* Changes with every write, even of the same values. */
    bool is_kept;     /* The rules keep it on the target once the source has deleted it. */
} RowState;

typedef struct {
    RowState source;
    RowState target;
} KeyState;

typedef enum { CANDIDATE_OPEN, CANDIDATE_CLEARED, CANDIDATE_CONFIRMED } CandidateVerdict;

typedef struct {
    int64_t hash;    /* Of its key. */
    const char *key; /* A JSON array of strings. */
    KeyState seen;   /* At the last reading. */
    CandidateVerdict verdict;
} Candidate;

/* For `now`, the target was read once it had caught up with `before`, and the source after that. */
CandidateVerdict candidate_decide(KeyState before, KeyState now, bool is_keyed);

/* The states in which each side has shown each key. A zeroed one is empty. */
typedef struct {
    Map sides; /* By key and digest: a bit for each side that has shown it. */
} StateHistory;

/* Adds one reading of a key, and returns whether the sides have now shown the same state. */
bool state_history_add(StateHistory *history, int64_t key_hash, KeyState state);
void state_history_free(StateHistory *history);
