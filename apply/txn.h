/* A source transaction on its way to the target, or one part of a large one. Thread: the reader
 * builds it and gives it to the coordinator, which lends it to one server at a time. Queues pass it
 * on, so it needs no lock. */
#pragma once
#include "apply/bind/bound_change.h"
#include "common/change/lcr.h"
#include "common/clock.h"

typedef enum {
    TXN_WHOLE,
    TXN_PART, /* The transaction is too large for memory, and more of it follows. */
    TXN_LAST_PART,
    TXN_WITHDRAWN, /* The parts so far are void, because capture will send them again. */
} TxnExtent;

/* What is done with a transaction. All but the first leave it in the error queue. */
typedef enum {
    DISPOSITION_APPLY,
    DISPOSITION_HOLD,        /* It depends on a parked transaction, and is parked behind it. */
    DISPOSITION_FAIL,        /* It is parked with its `failure`. */
    DISPOSITION_NOT_RETRIED, /* It failed before, and nobody has asked for another try. */
} Disposition;

/* Why a transaction cannot be applied. */
typedef struct {
    Error err;
    ConflictKind conflict;
    bool has_seq; /* False if no single LCR is at fault. The names may be empty. */
    uint64_t seq;
    char schema[ERROR_NAME_BYTES];
    char table[ERROR_NAME_BYTES];
} Failure;

/* What the parts of a transaction have in common. */
typedef struct {
    Position position;
    Position after; /* The transaction before it in the topic. */
    uint64_t epoch;
    uint64_t xid;
    SourceCommit last_commit; /* The source's last commit before it, from its first record. */
    bool is_source_txn;       /* Neither a copy nor a heartbeat. */
    int64_t first_offset;
    bool queued;          /* It comes from the error queue, not the topic. */
    bool not_retried;     /* It is a failed entry that nobody has asked to retry. */
    bool failed;          /* The queue has it as failed... */
    int64_t held_by;      /* ...or as held by this entry. */
    int64_t last_blocker; /* The entry that last held it, or 0. */
    int64_t entry;        /* Its id in the error queue. A server sets it when it parks a new one. */
} TxnHead;

enum { TXN_LISTED_TABLES = 6 };

typedef struct Txn {
    /* Written by the thread that owns the list: the reader, and then the coordinator. */
    struct Txn *next;

    /* Written by the reader, and read-only after txn_seal(), but for `head.entry` and each change's
     * `late`. */
    Arena arena;   /* Holds the Txn itself, the changes and their values. */
    Arena encoded; /* Holds the changes' LCRs. They are seldom read, so they are kept apart. */
    TxnHead head;
    TxnExtent extent;
    bool continues;      /* It is a part, and not the first. */
    const char *time;    /* Of its commit on the source, or NULL. */
    const char *path;    /* As lcr_path() gives it. NULL unless the target is captured too. */
    int64_t next_offset; /* Where reading resumes once it is applied. */
    BoundChange *changes;
    BoundChange *last_change;
    size_t change_count;
    /* The tables of its changes. A count above TXN_LISTED_TABLES means that some are not listed. */
    const TargetTable *tables[TXN_LISTED_TABLES];
    size_t table_count;
    const BoundChange *check; /* The one that runs its deferred checks, or NULL. */
    bool has_ordered;         /* Some other change may read or write any row. */
    bool searches;            /* It has changes whose statement may read their whole table. */
    bool barrier;             /* It runs after all before it and before all after it. */
    /* It has DDL, in this or an earlier part, or follows DDL that a dry run has not committed. */
    bool has_ddl;
    uint64_t begins_copy_of; /* The id of a table whose copy it begins, or 0. */
    bool failed_in_reader;   /* It had its `failure` when it was sealed. */

    /* Written by the first to find that it cannot be applied: the reader, or a server. */
    Failure *failure;

    /* Written by the coordinator, before it lends the transaction to a server. */
    Disposition disposition;
    int64_t blocker;               /* The failed entry that it is held behind. */
    const TargetTable *held_table; /* The table in which it conflicts with a parked transaction. */
} Txn;

/* The unused rest of one transaction's arenas, for the next to use. A zeroed one is empty. */
typedef struct {
    Arena arena;
    Arena encoded;
} TxnMemory;

/* Takes what `spare` holds. */
Txn *txn_new(TxnMemory *spare);
/* Call it once, after the reader has added the last change. Returns the unused memory. */
TxnMemory txn_seal(Txn *txn);
/* Prefetches the next change. The reader wrote it on another CPU, so it is rarely in this cache. */
static inline void txn_prefetch(const Txn *txn, const BoundChange *change)
{
    const char *next = change->next ? (const char *)change->next
                       : txn->next  ? (const char *)txn->next->changes
                                    : NULL;
    for (size_t line = 0; next && line < 3; line++)
        __builtin_prefetch(next + 64 * line);
    __builtin_prefetch(txn->next ? txn->next->next : NULL);
}
void txn_add(Txn *txn, BoundChange *change);
/* Records the first failure only. `change` is NULL if no single LCR is at fault. */
void txn_fail(Txn *txn, const BoundChange *change, ConflictKind conflict, const Error *err);
/* Whether it counts toward apply.transaction_limit: it ran on the source, has changes to apply, and
 * comes from the topic. */
bool txn_counts_toward_limit(const Txn *txn);
/* The memory that it uses. The number does not change after txn_seal(). */
size_t txn_bytes(const Txn *txn);
/* Frees a whole list. */
void txn_free(Txn *first);

/* The source's last commit up to and including it. */
static inline SourceCommit txn_last_commit(const Txn *txn)
{
    return txn->head.xid ? (SourceCommit){.scn = txn->head.position.scn,
                                          .time_us = (uint64_t)clock_parse(txn->time)}
                         : txn->head.last_commit;
}
