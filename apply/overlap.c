#include "apply/overlap.h"

/* How a batch uses a key. The last two count only its late changes. */
enum { READ = 1, WRITTEN = 2, LATE_SHIFT = 2 };

static uint64_t name_of(Key key)
{
    return key | KEY_WRITES;
}

static bool clashes(Key key, uint64_t use)
{
    return use & (key & KEY_WRITES ? READ | WRITTEN : WRITTEN);
}

static bool clashes_with(const Change *change, const Map *keys, unsigned shift)
{
    for (size_t i = 0; i < change->key_count; i++)
        if (clashes(change->keys[i], map_get(keys, name_of(change->keys[i])).number >> shift))
            return true;
    return false;
}

static void note_keys(const Change *change, Map *keys)
{
    for (size_t i = 0; i < change->key_count; i++) {
        uint64_t use = change->keys[i] & KEY_WRITES ? WRITTEN : READ;
        map_put(keys, name_of(change->keys[i]))->number |=
            change->late ? use | use << LATE_SHIFT : use;
    }
}

Overlap overlap_find(Txn *first, Map *keys, const Map *const *earlier, unsigned count)
{
    Overlap overlap = {0};
    bool rest_is_late = false;
    for (Txn *txn = first; txn; txn = txn->next) {
        for (Change *change = txn->changes; change; change = change->next) {
            /* It must not pass a late change that it depends on, or that its trigger might see. */
            bool some_late = overlap.waits_for != 0;
            change->late =
                rest_is_late ||
                (some_late && (change->shape->ordered || clashes_with(change, keys, LATE_SHIFT)));
            for (unsigned n = 0; n < count; n++) {
                uint64_t bit = UINT64_C(1) << n;
                bool would_tell_more = !change->late || !(overlap.waits_for & bit);
                if (earlier[n] && would_tell_more && clashes_with(change, earlier[n], 0)) {
                    change->late = true;
                    overlap.waits_for |= bit;
                }
            }
            rest_is_late |= change->late && change->shape->ordered;
            overlap.has_early |= !change->late;
            note_keys(change, keys);
        }
    }
    return overlap;
}
