#include "admin/verify/candidate.h"

static bool is_unchanged(RowState before, RowState now)
{
    return before.digest == now.digest && before.version == now.version;
}

CandidateVerdict candidate_decide(KeyState before, KeyState now, bool is_keyed)
{
    if (now.target.digest == now.source.digest || now.target.digest == before.source.digest ||
        (now.target.is_kept && !now.source.digest))
        return CANDIDATE_CLEARED;
    if (!is_unchanged(before.source, now.source))
        return CANDIDATE_OPEN;
    /* The source may have inserted and deleted a row between the two readings, unless another row
     * held its key all along. */
    return (is_keyed && now.source.digest) || is_unchanged(before.target, now.target)
               ? CANDIDATE_CONFIRMED
               : CANDIDATE_OPEN;
}

enum { SHOWN_BY_SOURCE = 1, SHOWN_BY_TARGET = 2 };

static bool add_state(StateHistory *history, int64_t key_hash, RowState state, uint64_t side)
{
    MapValue *sides = map_put(&history->sides,
                              hash_bytes(&state.digest, sizeof state.digest, (uint64_t)key_hash));
    sides->number |= side;
    return sides->number == (SHOWN_BY_SOURCE | SHOWN_BY_TARGET);
}

bool state_history_add(StateHistory *history, int64_t key_hash, KeyState state)
{
    return add_state(history, key_hash, state.source, SHOWN_BY_SOURCE) ||
           add_state(history, key_hash, state.target, SHOWN_BY_TARGET);
}

void state_history_free(StateHistory *history)
{
    map_free(&history->sides);
}
