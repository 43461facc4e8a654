/* The last stage of capture: gives each change its position in the stream, encodes it and hands it
 * to the producer. The changes have already passed the rules (capture_rules.h).
 *
 * Invariants:
 * - At most one transaction is open, so the records of two transactions never interleave.
 * - Positions strictly increase. A source transaction is at (its commit's scn, 0). A synthetic one,
 *   such as a heartbeat or a chunk of a copy, is at (scn, sub) with a sub above 0.
 * - Each transaction names the one before it in `prev`, so a reader can tell a gap from WAL that
 *   had nothing to publish.
 * - `durable.position` covers only whole transactions that Kafka has acknowledged. Nothing beyond
 *   it may be confirmed to the slot (source/wal/slot_confirm.h).
 *
 * The case that forces epochs: a capture loses its lease while records are still in flight, and its
 * successor resumes from the slot, which is behind the topic. Both then write to the topic. Every
 * start therefore takes a higher epoch and publishes a heartbeat first. From that record on,
 * readers ignore lower epochs, discard an unfinished transaction, and skip positions that they have
 * seen. Each epoch has its own range of subs, so that its synthetic transactions are never taken
 * for duplicates.
 *
 * Rejected: Kafka's transactions for the fencing. The slot cannot be confirmed atomically with
 * them, so readers would have to deduplicate all the same.
 *
 * Thread: capture's. */
#pragma once
#include "capture/monitor/lag.h"
#include "capture/publish/money_columns.h"
#include "common/clock.h"
#include "common/format/codec.h"
#include "common/thread.h"
#include "common/transport/transport.h"

/* The only call from the publisher to an earlier stage. It runs every few hundred changes and
 * throughout every wait for Kafka. The WAL source answers the walsender in it, and a copy releases
 * its lock if DDL is waiting. If the hook fails, so does the call that ran it. It must not publish.
 *
 * Kafka can be full in the middle of any change. Without the hook, every caller between the source
 * and this stage would have to return "try again" and resume halfway through a row's outputs. */
typedef struct {
    bool (*run)(void *context, Error *err);
    void *context;
} WaitHook;

typedef struct {
    Producer *producer;
    const char *capture_name;
    const char *stream;
    uint64_t epoch;
    Position prev;       /* What the epoch's first transaction names as the one before it. */
    bool validates_text; /* The source may send text that is not UTF-8. */
    int money_shift;     /* The source's; see LcrRowChange. */
    Metrics *metrics;    /* Or NULL. */
} PublisherOptions;

typedef struct {
    /* Other stages read these. */
    LcrHeader txn;   /* Of the open transaction, or of the last one. `seq` counts its changes. */
    Position latest; /* The last transaction that was ended, or where this epoch began. */
    Durable durable; /* What Kafka had acknowledged at the last poll. */
    uint64_t changed_scn; /* This epoch's last transaction that changed a table. */
    bool validates_text;
    /* The ChangeSource also writes these. */
    SourceCommit last_commit; /* The last commit in the WAL, which synthetic transactions name. */
    CaptureLag lag;

    /* The rest is private. */
    ThreadOwner owner;
    Producer *producer;
    Encoder *encoder;
    WaitHook wait_hook;
    unsigned changes_since_poll;
    bool is_open;
    bool has_changes; /* The open transaction has at least one. */
    char time[CLOCK_TEXT_BYTES];
    Pg *catalog; /* Or NULL. */
    int money_shift;
    MoneyColumns money;
    Arena arena;
    LcrNames upstream; /* The databases whose changes reach the source. */
    bool has_new_upstream;
    LcrTableList dropped_truncates; /* See publisher_report_dropped_truncate(). */
    Arena dropped_arena;
} Publisher;

/* Borrows what the options point to. */
void publisher_init(Publisher *publisher, const PublisherOptions *options);
/* Borrows a connection to the source that is idle whenever a change is added. Reads from it the
 * upstream databases that heartbeats list. */
bool publisher_attach(Publisher *publisher, Pg *source, Error *err);
/* Also takes a zeroed Publisher. */
void publisher_free(Publisher *publisher);

/* Only one hook can be set at a time. */
void publisher_set_wait_hook(Publisher *publisher, WaitHook hook);
void publisher_clear_wait_hook(Publisher *publisher);

/* Begins a source transaction. One that gets no change is not published. */
void publisher_begin(Publisher *publisher, uint64_t scn, uint32_t xid, int64_t wall_us);
void publisher_begin_synthetic(Publisher *publisher, uint64_t scn);
/* Marks the open transaction as written by an apply. Borrows the strings until the next begins. */
void publisher_set_origin(Publisher *publisher, const char *path, const char *tag, Arena *arena);
/* Fills in the part of the header that all changes of the transaction share, which rules can test.
 */
void publisher_fill_header(const Publisher *publisher, Lcr *lcr);
/* Completes the header of `lcr` and sends it, waiting while the producer is full. */
bool publisher_add(Publisher *publisher, Lcr *lcr, Error *err);
/* Has a heartbeat after the open transaction list a table whose TRUNCATE the rules dropped. Copies
 * the names. */
void publisher_report_dropped_truncate(Publisher *publisher, LcrTable name, LcrTable root);
/* Ends the open transaction, if there is one. */
bool publisher_end(Publisher *publisher, Error *err);
/* Publishes a synthetic transaction of one change. */
bool publisher_send_alone(Publisher *publisher, uint64_t scn, Lcr *lcr, Error *err);
bool publisher_heartbeat(Publisher *publisher, uint64_t scn, Error *err);

/* Hands the producer every transaction that has ended. A packed format keeps them until its message
 * is full, so call this or the next before any pause. */
bool publisher_send(Publisher *publisher, Error *err);
/* Does that, updates `durable`, and runs the wait hook. */
bool publisher_poll(Publisher *publisher, int timeout_ms, Error *err);
/* Waits until Kafka has acknowledged everything. */
bool publisher_flush(Publisher *publisher, Error *err);
