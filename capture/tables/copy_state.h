/* The state machine of a table's copy, for the initial load and for a resync alike.
 *
 *    UNKNOWN or EXCLUDED ------------- ADMITTED_WITHOUT_COPY -------------+
 *             |                                                           |
 *          ADMITTED                                                       |
 *             v                                                           |
 *    +--> AWAITED <---------------+                                       |
 *    |        |                   |                                       |
 *    |     STARTED           INTERRUPTED                                  |
 *    |        v                   |                                       |
 *    |    RUNNING ----------------+                                       |
 *    |        |                                                           |
 *    |    ROWS_ACKNOWLEDGED                                               |
 *    |        v                                                           v
 *    |    ROWS_SENT ---------------- END_ACKNOWLEDGED ---------------> STREAMING
 *    |                                                                    |
 *    +------------------------------- REQUESTED --------------------------+
 *
 * The three decisions of the rules (EXCLUDED, ADMITTED and ADMITTED_WITHOUT_COPY) apply in every
 * state but RUNNING. Column `state` of millrace.capture_table stores the state. RUNNING is stored
 * as AWAITED, so a crash has the effect of INTERRUPTED.
 *
 * Invariants:
 * - From AWAITED to ROWS_SENT the table's changes are skipped, because the copy's snapshot has
 *   their effect. An archive is the exception (copy/archive.h).
 * - The stream stands at the snapshot's position while a table is RUNNING, so no other event can
 *   occur then, and each later change is published exactly once after the copy.
 * - ROWS_SENT and STREAMING are stored only after Kafka has acknowledged what they claim.
 *
 * The case that forces ROWS_SENT: capture crashes after it has published copy_end, and before it
 * has recorded that. Readers may have finished the copy and rely on every later change, so a
 * successor must not skip changes and start again. It finds ROWS_SENT and only repeats the
 * copy_end.
 *
 * Rejected: publishing a table's changes between chunks of its copy, to be merged by upserts. An
 * update omits unchanged TOASTed values, so it cannot create a row that the copy has yet to bring.
 *
 * SQL on the source makes some transitions while capture is not looking. Capture learns of them
 * from its maintenance thread:
 * - ADMITTED_WITHOUT_COPY: millrace.publish_new_table(), for a table that is created empty.
 * - REQUESTED: millrace.copy_again(). Its callers are "millrace resync", the repair of an altered
 *   publication, the setup of a snapshot log, and copy_all_again() after the slot was renewed.
 * - Back to UNKNOWN: millrace.reset_capture(), which removes the capture's rows.
 *
 * Pure. */
#pragma once
#include "common/change/op.h"

typedef enum {
    COPY_STATE_UNKNOWN,   /* The table has no row in millrace.capture_table. */
    COPY_STATE_EXCLUDED,  /* 'excluded': the table is not captured. */
    COPY_STATE_AWAITED,   /* 'new': it needs a copy. */
    COPY_STATE_RUNNING,   /* 'new': this process is publishing its rows. */
    COPY_STATE_ROWS_SENT, /* 'sent': Kafka has all its rows, and perhaps the copy_end. */
    COPY_STATE_STREAMING, /* 'copied': its changes are published. */
} TableCopyState;

typedef enum {
    COPY_EVENT_NONE,
    /* From the rules: table_decision.c. */
    COPY_EVENT_EXCLUDED,
    COPY_EVENT_ADMITTED, /* It enters the stream, or the rules transform its rows differently. */
    COPY_EVENT_ADMITTED_WITHOUT_COPY,
    /* From the stream or a user: readers lack rows that no change will bring. */
    COPY_EVENT_REQUESTED,
    /* From the copy: copy/copy.c. */
    COPY_EVENT_STARTED,
    COPY_EVENT_INTERRUPTED,
    COPY_EVENT_ROWS_ACKNOWLEDGED,
    COPY_EVENT_END_ACKNOWLEDGED,
} CopyEvent;

/* The transition function. Returns false, and leaves `*state` alone, if the event cannot occur in
 * that state. */
bool copy_state_advance(TableCopyState *state, CopyEvent event);

/* Whether the table is in the stream, or will be after its copy. */
bool copy_state_is_captured(TableCopyState state);
/* Whether the table's changes are skipped in favor of a copy. */
bool copy_state_awaits_copy(TableCopyState state);

/* The text that millrace.capture_table stores; "" for UNKNOWN. */
const char *copy_state_to_stored(TableCopyState state);
TableCopyState copy_state_from_stored(const char *text);

/* The kinds of skipped change that the source has on record for a table; see copy/copy_gap.h. */
typedef enum { GAP_NONE = 0, GAP_WRITE = 1, GAP_DELETE = 2, GAP_TRUNCATE = 4 } CopyGap;

/* Returns what must be recorded when a change is skipped, given the CopyGap bits `recorded`. A
 * delete or a truncate matters only after a skipped write, whose row it may have removed. */
CopyGap copy_state_new_gap(TableCopyState state, unsigned recorded, LcrOp op);
