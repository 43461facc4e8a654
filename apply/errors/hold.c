#include "apply/errors/hold.h"

#include "common/map.h"
#include "common/memory.h"

#include <stdlib.h>

/* With five million keys in it, the filter errs once in about 15,000 questions. */
enum { FILTER_BITS = 1 << 27, FILTER_PROBES = 6 };

/* From a key to the failed entry that it waits for. */
typedef struct {
    Map exact;
    size_t exact_limit;
    uint64_t *filter;
    int64_t filter_blocker;
} Index;

struct Hold {
    Index parked;
    Index judged; /* What the transactions being judged would add. */
    Map failed;   /* The ids of the failed entries. */
    int64_t room;
};

Hold *hold_new(int64_t room, size_t exact_keys)
{
    Hold *hold = memory_new(sizeof *hold);
    hold->room = room;
    hold->parked.exact_limit = exact_keys;
    hold->judged.exact_limit = SIZE_MAX; /* A batch is bounded. */
    return hold;
}

void hold_free(Hold *hold)
{
    if (!hold)
        return;
    map_free(&hold->parked.exact);
    free(hold->parked.filter);
    map_free(&hold->judged.exact);
    map_free(&hold->failed);
    free(hold);
}

static uint64_t filter_bit(Key key, unsigned probe)
{
    return hash_bytes(&key, sizeof key, probe) % FILTER_BITS;
}

static int64_t index_get(const Index *index, Key key)
{
    int64_t blocker = (int64_t)map_get(&index->exact, key).number;
    if (blocker || !index->filter)
        return blocker;
    for (unsigned probe = 0; probe < FILTER_PROBES; probe++) {
        uint64_t bit = filter_bit(key, probe);
        if (!(index->filter[bit / 64] >> bit % 64 & 1))
            return 0;
    }
    return index->filter_blocker;
}

static void index_put(Index *index, Key key, int64_t blocker)
{
    if (map_get(&index->exact, key).number)
        return;
    if (index->exact.count < index->exact_limit) {
        map_put(&index->exact, key)->number = (uint64_t)blocker;
        return;
    }
    if (!index->filter)
        index->filter = memory_new(FILTER_BITS / 8);
    index->filter_blocker = blocker;
    for (unsigned probe = 0; probe < FILTER_PROBES; probe++) {
        uint64_t bit = filter_bit(key, probe);
        index->filter[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

static void index_add(Index *index, const Txn *txn, int64_t blocker)
{
    for (const Change *change = txn->changes; change; change = change->next)
        for (const Key *key = change->keys; key < change->keys + change->key_count; key++)
            if (!(*key & KEY_ORDERS_ONLY))
                index_put(index, key_make(*key, key_use(*key)), blocker);
}

/* Returns `oldest`, unless the index has an older blocker. */
static int64_t index_find(const Index *index, Txn *txn, int64_t oldest)
{
    if (!index->exact.count && !index->filter)
        return oldest;
    /* A new copy supersedes its table's parked rows, and waits only for its parked DDL. */
    if (txn->renews) {
        int64_t blocker = index_get(index, key_of_definition(txn->renews, KEY_WRITES));
        return blocker && (!oldest || blocker < oldest) ? blocker : oldest;
    }
    for (const Change *change = txn->changes; change; change = change->next) {
        for (const Key *key = change->keys; key < change->keys + change->key_count; key++) {
            for (KeyUse use = KEY_READS; use < KEY_USES && !(*key & KEY_ORDERS_ONLY); use++) {
                int64_t blocker =
                    key_comes_after(*key) >> use & 1 ? index_get(index, key_make(*key, use)) : 0;
                if (blocker && (!oldest || blocker < oldest)) {
                    oldest = blocker;
                    txn->held_table = change->table;
                }
            }
        }
    }
    return oldest;
}

int64_t hold_find(const Hold *hold, Txn *txn)
{
    return index_find(&hold->parked, txn, 0);
}

void hold_add(Hold *hold, const Txn *txn, int64_t blocker)
{
    index_add(&hold->parked, txn, blocker);
}

bool hold_has_table(const Hold *hold, uint64_t table_id)
{
    return index_get(&hold->parked, key_make(table_id, KEY_READS)) ||
           index_get(&hold->parked, key_make(table_id, KEY_WRITES));
}

bool hold_is_full(const Hold *hold)
{
    return hold->room <= 0;
}

bool hold_concerns(const Hold *hold, Txn *first)
{
    for (Txn *txn = first; txn; txn = txn->next)
        if (txn->head.stays || txn->failure || hold_find(hold, txn))
            return true;
    return false;
}

static void judge(const Hold *hold, Txn *txn)
{
    if (txn->head.stays) {
        txn->fate = FATE_STAY;
        return;
    }
    txn->held_table = txn->changes ? txn->changes->table : NULL;
    txn->blocker = index_find(&hold->judged, txn, hold_find(hold, txn));
    /* What holds a large one may be in a part that is still to come. */
    if (!txn->blocker && txn->extent != TXN_WHOLE &&
        map_get(&hold->failed, (uint64_t)txn->head.suspect).number)
        txn->blocker = txn->head.suspect;
    if (txn->blocker)
        txn->fate = FATE_HOLD;
    else
        txn->fate = txn->failure ? FATE_FAIL : FATE_APPLY;
}

static int64_t blocker_for_others(const Txn *txn)
{
    return txn->fate == FATE_HOLD ? txn->blocker : txn->head.entry;
}

size_t hold_judge(Hold *hold, Txn *first, size_t count)
{
    int64_t room = hold->room;
    Txn *txn = first;
    map_clear(&hold->judged.exact);
    for (size_t i = 0; i < count; i++, txn = txn->next) {
        judge(hold, txn);
        if (txn->fate == FATE_FAIL)
            return i ? i : 1;
        if (txn->fate == FATE_HOLD && !txn->head.queued && --room <= 0)
            return i + 1;
        if (txn->fate != FATE_APPLY && i + 1 < count)
            index_add(&hold->judged, txn, blocker_for_others(txn));
    }
    return count;
}

void hold_note(Hold *hold, const Txn *txn)
{
    bool parked = txn->fate != FATE_APPLY;
    if (parked)
        hold_add(hold, txn, blocker_for_others(txn));
    if (parked && txn->fate != FATE_HOLD)
        map_put(&hold->failed, (uint64_t)txn->head.entry)->number = 1;
    if (txn->extent != TXN_PART)
        hold->room += txn->head.queued - parked;
}
