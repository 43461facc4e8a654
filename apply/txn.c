#include "apply/txn.h"

#include "common/memory.h"
#include "common/text.h"

#include <assert.h>
#include <stdlib.h>

Txn *txn_new(TxnMemory *spare)
{
    Txn *txn = ARENA_NEW(&spare->arena, Txn, 1);
    txn->arena = spare->arena;
    txn->encoded = spare->encoded;
    *spare = (TxnMemory){0};
    return txn;
}

TxnMemory txn_seal(Txn *txn)
{
    assert(txn->extent == TXN_PART || txn->continues == (txn->extent != TXN_WHOLE));
    assert(!txn->changes == !txn->change_count);
    txn->failed_in_reader = txn->failure != NULL;
    return (TxnMemory){.arena = arena_split(&txn->arena), .encoded = arena_split(&txn->encoded)};
}

void txn_add(Txn *txn, BoundChange *change)
{
    *(txn->last_change ? &txn->last_change->next : &txn->changes) = change;
    txn->last_change = change;
    txn->change_count++;
    txn->barrier |= change->barrier;
    txn->searches |= change->stmt->set_form == SET_SEARCH;
    if (change->stmt->reports_violation)
        txn->check = change;
    else
        txn->has_ordered |= change->stmt->ordered;
    if (!change->table || txn->table_count > TXN_LISTED_TABLES)
        return;
    for (size_t i = 0; i < txn->table_count; i++)
        if (txn->tables[i] == change->table)
            return;
    if (txn->table_count < TXN_LISTED_TABLES)
        txn->tables[txn->table_count] = change->table;
    txn->table_count++;
}

void txn_fail(Txn *txn, const BoundChange *change, ConflictKind conflict, const Error *err)
{
    if (txn->failure)
        return;
    Failure *failure = txn->failure = memory_new(sizeof *failure);
    failure->err = *err;
    failure->conflict = conflict;
    failure->has_seq = change && (change->table || change->tableless);
    failure->seq = change ? change->seq : 0;
    if (!change || !change->table)
        return;
    text_copy(failure->schema, sizeof failure->schema, change->table->name.schema);
    text_copy(failure->table, sizeof failure->table, change->table->name.table);
}

bool txn_counts_toward_limit(const Txn *txn)
{
    return txn->head.is_source_txn && txn->changes && !txn->head.queued;
}

size_t txn_bytes(const Txn *txn)
{
    return txn->arena.size + txn->encoded.size + (txn->failed_in_reader ? sizeof(Failure) : 0);
}

void txn_free(Txn *first)
{
    while (first) {
        Txn *next = first->next;
        free(first->failure);
        arena_free(&first->encoded);
        arena_free(&first->arena);
        first = next;
    }
}
