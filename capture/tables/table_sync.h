/* Keeps track of which tables are captured and which await a copy. It runs the state machine of
 * copy_state.h, and stores the states in millrace.capture_table. maintenance.h says how this is
 * kept in step with the states that others store. Thread: the streaming thread. */
#pragma once
#include "capture/source/source.h"
#include "capture/tables/copy_state.h"
#include "common/map.h"
#include "common/thread.h"

typedef struct {
    uint32_t relid;
    LcrTable name;
    uint64_t rows; /* The number sent if the table is in ROWS_SENT, and else an estimate. */
} UncopiedTable;

/* The stored states at one moment. Thread: one at a time. */
typedef struct CopyStates CopyStates;

typedef struct {
    Source *source;
    /* The tables that await a copy and are set up for it, as of the last take-over. */
    UncopiedTable *uncopied;
    size_t uncopied_count;

    /* The rest is private. */
    ThreadOwner owner;
    CopyStates *states; /* The last that were taken over. */
    Map tracked;        /* By relid. A table that is not here counts as STREAMING. */
    uint64_t generation;
} TableSync;

/* Borrows `source`, which need not be open yet. */
void table_sync_init(TableSync *sync, Source *source);
void table_sync_free(TableSync *sync);

/* Starts a generation, and returns its number. Call it between transactions, where all that was
 * noted has also been stored. */
uint64_t table_sync_next_generation(TableSync *sync);
/* `generation` must have begun before the call. Returns NULL if it fails. */
CopyStates *copy_states_read(Source *source, uint64_t generation, Error *err);
/* How many tables await a copy and are set up for it. */
size_t copy_states_ready_count(const CopyStates *states);
void copy_states_free(CopyStates *states);
/* Consumes `states`, which replace all but the requests and gaps of their generation and later
 * ones. They must have been read after the last copy ended. */
void table_sync_take_over(TableSync *sync, CopyStates *states);
/* Reads the states on this thread, and takes them over. */
bool table_sync_load(TableSync *sync, Error *err);

TableCopyState table_sync_state(const TableSync *sync, uint32_t relid);
bool table_sync_awaits_copy(const TableSync *sync, uint32_t relid);
/* The CopyGap bits that the source is known to have on record. */
unsigned table_sync_gaps(const TableSync *sync, uint32_t relid);
void table_sync_add_gap(TableSync *sync, uint32_t relid, CopyGap gap);

/* Applies an event in memory only, so its effect lasts until states of a later generation are taken
 * over. That suits STARTED and INTERRUPTED, and a REQUESTED that the source has stored or is
 * presumed to derive by itself. */
void table_sync_note(TableSync *sync, uint32_t relid, CopyEvent event);
/* Withdraws such a REQUESTED, for a caller that is about to read the table's stored state. */
void table_sync_forget_presumed(TableSync *sync, uint32_t relid);
/* Applies and stores ROWS_ACKNOWLEDGED or END_ACKNOWLEDGED, together with the position up to which
 * Kafka holds the stream. */
bool table_sync_record(TableSync *sync, const UncopiedTable *table, CopyEvent event,
                       Position published, Error *err);

/* These three apply and store REQUESTED. */

/* Skips the table's changes from here on. */
bool table_sync_request_copy(TableSync *sync, uint32_t relid, Error *err);
/* The same for a table that transaction `xid` has rewritten, if it is captured. Logs the reason. */
bool table_sync_request_copy_after_rewrite(TableSync *sync, uint32_t relid, uint64_t xid,
                                           Error *err);
/* For a caller that ends the epoch at once. Fails if the table is not captured, since the next
 * epoch would then stop at the same change. */
bool table_sync_request_copy_for_next_epoch(TableSync *sync, uint32_t relid, Error *err);
