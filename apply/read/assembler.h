/* Builds transactions from the LCRs of the topic or the error queue, and cuts large ones into
 * parts. The change builder binds each LCR. Thread: the reader, or a command that scans the error
 * queue. */
#pragma once
#include "apply/bind/change_builder.h"
#include "apply/error_queue/queue_scan.h"
#include "apply/login/admission.h"

/* What an earlier attempt found out about a large transaction after its first parts had run. */
typedef struct CarriedFailure {
    struct CarriedFailure *next;
    TxnHead head; /* With `last_blocker`, unless there is a `failure`. */
    bool failed;
    Failure failure;
} CarriedFailure;

/* The owner initializes the first group of fields by name, and keeps what they point to. */
typedef struct {
    ChangeBuilder *builder;
    Admission *admission; /* NULL if the transactions will not be applied. */
    size_t part_changes;  /* A transaction is cut after this many changes. */
    const CarriedFailure *carried_failures;
    bool marks_origin; /* The target is captured too, so each transaction needs its `path`. */
    bool is_dry_run;

    Txn *txn; /* Being assembled, or NULL. */
    uint64_t next_seq;
    bool has_uncommitted_ddl;
    bool barrier_owed; /* The next transaction must be a barrier. */
    Txn *ready;
    Txn *last_ready;
    size_t bytes_made; /* The total size of all that it has finished. */
    TxnMemory spare;
    Arena scratch;
    Buffer encoded; /* For an LCR that no message holds. */
} Assembler;

/* Opens a transaction, and completes `head` from its first LCR, which it does not add. */
void assembler_begin(Assembler *assembler, TxnHead head, const Lcr *first);
/* Adds an LCR to the open transaction, and copies what `ref` refers to. */
bool assembler_add(Assembler *assembler, const Lcr *lcr, LcrRef ref, Error *err);
/* The same for an output of the rules, which gets a new `seq` if it shares that with the one
 * before. `ref` refers to nothing if the rules have changed the LCR. */
bool assembler_add_ruled(Assembler *assembler, Lcr *lcr, LcrRef ref, Arena *arena, Error *err);
void assembler_end(Assembler *assembler, int64_t next_offset);
/* Forgets the unfinished transaction, if there is one. */
void assembler_discard(Assembler *assembler);
/* Adds an LCR of the error queue, and begins and ends a transaction for each entry. Entry 0 marks
 * the end of the scan. With `not_retried`, a failed entry only contributes its dependency keys. */
bool assembler_add_parked(Assembler *assembler, const ParkedLcr *parked, bool not_retried,
                          Error *err);

/* Returns the list of finished transactions and parts, which may be empty. The caller takes it. */
Txn *assembler_take(Assembler *assembler);
void assembler_free(Assembler *assembler);
