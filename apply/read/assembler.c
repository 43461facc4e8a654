#include "apply/read/assembler.h"

#include "common/memory.h"

enum { PART_BYTES = 8 * 1024 * 1024 };

static void finish_txn(Assembler *assembler)
{
    if (assembler->ready)
        assembler->last_ready->next = assembler->txn;
    else
        assembler->ready = assembler->txn;
    assembler->last_ready = assembler->txn;
    assembler->spare = txn_seal(assembler->txn);
    assembler->bytes_made += txn_bytes(assembler->txn);
    assembler->txn = NULL;
}

void assembler_begin(Assembler *assembler, TxnHead head, const Lcr *first)
{
    Txn *txn = assembler->txn = txn_new(&assembler->spare);
    head.position = first->header.position;
    head.epoch = first->header.epoch;
    head.xid = first->header.xid;
    head.is_source_txn = !lcr_op_is_synthetic(first->op);

    assembler->next_seq = 0;
    txn->head = head;
    txn->barrier = assembler->barrier_owed;
    txn->has_ddl = assembler->has_uncommitted_ddl;
    txn->time = first->header.time ? arena_string(&txn->arena, first->header.time) : NULL;
    txn->path = assembler->marks_origin ? lcr_path(&first->header, &txn->arena) : NULL;
    assembler->barrier_owed = false;
    for (const CarriedFailure *carried = assembler->carried_failures; carried;
         carried = carried->next) {
        if (carried->head.entry != head.entry ||
            !position_equal(carried->head.position, head.position))
            continue;
        if (!carried->failed)
            txn->head.last_blocker = carried->head.last_blocker;
        else if (!txn->failure)
            txn->failure = memcpy(memory_new(sizeof carried->failure), &carried->failure,
                                  sizeof carried->failure);
    }
}

static void cut_if_full(Assembler *assembler)
{
    Txn *part = assembler->txn;
    if (part->change_count < assembler->part_changes && txn_bytes(part) < PART_BYTES)
        return;
    part->extent = TXN_PART;
    finish_txn(assembler);
    assembler->txn = txn_new(&assembler->spare);
    assembler->txn->head = part->head;
    assembler->txn->extent = TXN_LAST_PART;
    assembler->txn->continues = true;
    assembler->txn->has_ddl = part->has_ddl;
    assembler->txn->path = part->path ? arena_string(&assembler->txn->arena, part->path) : NULL;
}

static bool bind_lcr(Assembler *assembler, const Lcr *lcr, LcrRef ref, bool runs, Error *err)
{
    if (runs && assembler->admission &&
        !admission_admit(assembler->admission, lcr, assembler->txn, err))
        return false;
    assembler->txn->has_ddl |= lcr->op == LCR_DDL && runs && !lcr_ddl(lcr)->skipped;
    if (assembler->txn->has_ddl)
        return change_builder_add_unbound(assembler->builder, lcr, runs, assembler->txn, err);
    return change_builder_add(assembler->builder, lcr, lcr_ref_template(ref), runs, assembler->txn,
                              err);
}

bool assembler_add(Assembler *assembler, const Lcr *lcr, LcrRef ref, Error *err)
{
    cut_if_full(assembler);
    Txn *txn = assembler->txn;
    const BoundChange *before = txn->last_change;
    if (!bind_lcr(assembler, lcr, ref, true, err))
        return false;
    if (txn->last_change != before)
        txn->last_change->source = lcr_ref_copy(ref, &txn->encoded);
    return true;
}

bool assembler_add_ruled(Assembler *assembler, Lcr *lcr, LcrRef ref, Arena *arena, Error *err)
{
    bool completed = false;
    if (!assembler->txn->has_ddl &&
        !change_builder_complete_key(assembler->builder, lcr, arena, &completed, err))
        return false;
    if (completed)
        ref = (LcrRef){0};
    if (lcr->header.seq < assembler->next_seq) {
        lcr->header.seq = assembler->next_seq;
        ref = (LcrRef){0};
    }
    assembler->next_seq = lcr->header.seq + 1;
    if (!lcr_ref_is_set(ref))
        ref = lcr_ref_encode(lcr, &assembler->encoded);
    return assembler_add(assembler, lcr, ref, err);
}

void assembler_end(Assembler *assembler, int64_t next_offset)
{
    bool has_ddl = assembler->txn->has_ddl;
    change_builder_end_txn(assembler->builder, assembler->txn);
    assembler->txn->next_offset = next_offset;
    finish_txn(assembler);
    assembler->has_uncommitted_ddl = has_ddl && assembler->is_dry_run;
}

void assembler_discard(Assembler *assembler)
{
    if (!assembler->txn)
        return;
    change_builder_abandon_txn(assembler->builder);
    if (assembler->txn->extent == TXN_WHOLE) {
        assembler->barrier_owed |= assembler->txn->barrier;
        txn_free(assembler->txn);
        assembler->txn = NULL;
    } else {
        assembler->txn->extent = TXN_WITHDRAWN;
        finish_txn(assembler);
    }
}

bool assembler_add_parked(Assembler *assembler, const ParkedLcr *parked, bool not_retried,
                          Error *err)
{
    Lcr lcr;
    if (assembler->txn && assembler->txn->head.entry != parked->entry)
        assembler_end(assembler, 0);
    if (!parked->entry)
        return true;
    arena_reset(&assembler->scratch);
    if (!parked_lcr_decode(parked->entry, parked->lcr, &assembler->scratch, &lcr, err))
        return false;
    if (!assembler->txn)
        assembler_begin(assembler,
                        (TxnHead){.queued = true,
                                  .not_retried = not_retried && parked->failed,
                                  .failed = parked->failed,
                                  .held_by = parked->held_by,
                                  .last_blocker = parked->held_by,
                                  .entry = parked->entry},
                        &lcr);
    if (parked->skipped) {
        cut_if_full(assembler);
        if (!bind_lcr(assembler, &lcr, (LcrRef){0}, false, err))
            return false;
    } else if (!assembler_add_ruled(assembler, &lcr, parked->lcr, &assembler->scratch, err)) {
        return false;
    }
    if (!lcr_ref_is_set(parked->original))
        return true;
    /* The LCR has been edited. The entries that depended on its original must still wait for it. */
    if (!parked_lcr_decode(parked->entry, parked->original, &assembler->scratch, &lcr, err))
        return false;
    return bind_lcr(assembler, &lcr, (LcrRef){0}, false, err);
}

Txn *assembler_take(Assembler *assembler)
{
    Txn *ready = assembler->ready;
    assembler->ready = NULL;
    return ready;
}

void assembler_free(Assembler *assembler)
{
    txn_free(assembler->txn);
    txn_free(assembler->ready);
    arena_free(&assembler->spare.arena);
    arena_free(&assembler->spare.encoded);
    arena_free(&assembler->scratch);
    buffer_free(&assembler->encoded);
}
