/* Finds the keys whose rows differ between the sides of a pairing. Each server sums its rows'
 * hashes by chunk, and only the chunks that disagree are compared by key. Thread: the main one. */
#pragma once

#include "cli/verify/pairing.h"
#include "cli/verify/suspect.h"

enum { COMPARISON_MOST_SUSPECTS = 100000 };

/* Set the first in a zeroed one. */
typedef struct {
    Pairing *pairing;
    int64_t rows; /* That the target should have. */
    Suspect *suspects;
    size_t count;
    size_t capacity;
    bool has_more; /* Than it could hold. */
    Arena arena;
} Comparison;

/* Reads both sides as of one moment, so that only the lag is between them. */
bool comparison_scan(Comparison *c, Error *err);
/* Judges the open suspects. The target must have caught up with the last look at the source. */
bool comparison_look_again(Comparison *c, Error *err);
size_t comparison_count(const Comparison *c, Suspicion suspicion);
void comparison_free(Comparison *c);
