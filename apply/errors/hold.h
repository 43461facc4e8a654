/* Knows the keys of what is parked, and so which later transactions must be held. It is never
 * stored: each session builds it anew from the queue. Pure. Thread: the coordinator. */
#pragma once
#include "apply/txn.h"

typedef struct Hold Hold;

enum { HOLD_EXACT_KEYS = 1000000 };

/* The queue may grow by `room` entries. Keys past `exact_keys` go into a filter of fixed size,
 * which misses none, and may hold too much of the tables that they belong to. */
Hold *hold_new(int64_t room, size_t exact_keys);
void hold_free(Hold *hold);

/* The oldest failed entry that `txn` depends on, or 0. Sets its `held_table`. */
int64_t hold_find(const Hold *hold, Txn *txn);
void hold_add(Hold *hold, const Txn *txn, int64_t blocker);
/* Whether anything that is parked touches this table. */
bool hold_has_table(const Hold *hold, uint64_t table_id);
bool hold_is_full(const Hold *hold);

/* Whether any of a list cannot simply be applied. */
bool hold_concerns(const Hold *hold, Txn *first);
/* Sets the fates of up to `count` transactions, given that all before them have been noted. Returns
 * how many may commit together: a failed one goes alone, and the queue must have room. */
size_t hold_judge(Hold *hold, Txn *first, size_t count);
/* Takes note of a transaction, or a part, whose fate has been written to the target. */
void hold_note(Hold *hold, const Txn *txn);
