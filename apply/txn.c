#include "apply/txn.h"

#include "common/memory.h"

#include <stdlib.h>

Txn *txn_new(void)
{
    return memory_new(sizeof(Txn));
}

void txn_add(Txn *txn, Change *change)
{
    *(txn->last_change ? &txn->last_change->next : &txn->changes) = change;
    txn->last_change = change;
    txn->change_count++;
    txn->barrier |= change->barrier;
}

size_t txn_bytes(const Txn *txn)
{
    return sizeof *txn + txn->arena.size;
}

void txn_free(Txn *first)
{
    while (first) {
        Txn *next = first->next;
        arena_free(&first->arena);
        free(first);
        first = next;
    }
}
