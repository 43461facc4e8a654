/* A source transaction on its way to the target, or one part of a large one.
 * Thread: the reader builds it and gives it to the coordinator, which lends it to one server. */
#pragma once
#include "apply/rows/change.h"
#include "common/stream/lcr.h"

typedef enum {
    TXN_WHOLE,
    TXN_PART, /* Too large to hold: more follows. */
    TXN_LAST_PART,
    TXN_WITHDRAWN, /* The parts so far are void, because capture will send them again. */
} TxnExtent;

typedef struct Txn {
    struct Txn *next;
    Arena arena; /* Holds the changes and their values. */
    TxnExtent extent;
    Position position;
    Position after; /* The transaction before it. */
    uint64_t epoch;
    int64_t first_offset;
    int64_t next_offset; /* Where reading resumes once it is applied. */
    Change *changes;
    Change *last_change;
    size_t change_count;
    bool barrier; /* It runs after all before it and before all after it. */
} Txn;

Txn *txn_new(void);
void txn_add(Txn *txn, Change *change);
size_t txn_bytes(const Txn *txn);
/* Frees a whole list. */
void txn_free(Txn *first);
