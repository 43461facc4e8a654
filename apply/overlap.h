/* Finds the changes of a new batch that must wait for earlier batches. Pure. */
#pragma once
#include "apply/txn.h"
#include "common/map.h"

typedef struct {
    uint64_t waits_for; /* Bit n: the batch whose keys are `earlier[n]`. */
    bool has_early;
} Overlap;

/* Sets `late` on the changes of the list `first`, and puts their keys in the empty `keys`.
 * `earlier` has `count` entries, NULL where there is no batch. */
Overlap overlap_find(Txn *first, Map *keys, const Map *const *earlier, unsigned count);
