/* The source database during one epoch: the control connection, and the state of this capture's
 * stream, slot and publication. An epoch starts with source_open(), source_prepare(),
 * source_begin_epoch() and source_prepare_slot(), in that order. Thread: the one that opened it. */
#pragma once
#include "capture/source/target_schema.h"
#include "capture/tables/apply_rules.h"
#include "common/change/lcr.h"
#include "common/config/config.h"
#include "common/pg/lease.h"
#include "rules/file/rule_loader.h"

typedef struct CaptureMethod CaptureMethod; /* See change_source.h. */

typedef struct {
    /* Borrowed. */
    const Config *config;
    const CaptureMethod *method;
    RuleLoader *loader;
    const Lease *lease;
    Metrics *metrics; /* Or NULL. */

    Pg pg;
    ApplyRules apply_rules;
    char slot[64]; /* Also the publication's name. It never needs quotes. */
    char stream[LCR_LONGEST_STREAM + 1];
    uint64_t epoch;
    uint32_t origin_relid;    /* Of millrace.origin. */
    uint32_t ddl_event_relid; /* Of millrace.notice. */
    bool has_event_triggers;
    int money_shift;

    uint64_t system; /* The server's system identifier. */
    uint64_t timeline;
    uint64_t last_timeline; /* That of the last epoch that published, or 0. */
    bool is_upgraded;       /* By pg_upgrade, since that epoch. */

    TargetSchema *target_schema; /* Or NULL, if the target's schema is the user's business. */
    bool slot_ready;             /* The stream's starting point is fixed, with or without a slot. */
    bool needs_new_slot;
    bool copies;        /* The tables that exist at the start get an initial load. */
    bool has_published; /* Kafka holds at least one transaction of this stream. */
    Position resume;    /* Everything up to here is in Kafka, or older than the slot. */
    Position delivered; /* The last transaction that Kafka is known to hold. */

    /* For source_record_sync_point(): what a lock has kept it from storing, or zeros. */
    uint64_t unrecorded_scn;
    uint64_t unrecorded_changed_scn;
    /* For the purge of snapshot logs. */
    int64_t purged_scn;
    int64_t purge_due_ms;
    int64_t log_update_due_ms;
} Source;

/* A snapshot for others to import, which lasts as long as its holder stays connected. */
typedef struct {
    Pg holder;
    char name[64];
} ExportedSnapshot;

/* Connects, ends the previous capture's sessions and checks the server's settings. It changes
 * nothing that lasts. Call source_close() even if it fails. */
bool source_open(Source *source, RuleLoader *loader, const Lease *lease, Metrics *metrics,
                 Error *err);
/* Opens a copy of `original` with a connection of its own, for another thread. It waits under
 * `cancel`. Call source_close() even if it fails. */
bool source_open_copy(Source *source, const Source *original, const Cancel *cancel, Error *err);
void source_close(Source *source);
/* Installs our schema, and reads where the stream stood, if there is one. */
bool source_prepare(Source *source, Error *err);
/* Installs triggers and the publication as needed, and starts an epoch under the current rules. */
bool source_begin_epoch(Source *source, Error *err);
/* Begins the stream if this is the first start, renews the slot if necessary, and sets `resume`. */
bool source_prepare_slot(Source *source, Error *err);
/* The transaction that the epoch's first one names as the one before it. */
Position source_prev_position(const Source *source);

/* Fails if the stream cannot go on, as when the slot is gone. */
bool source_verify(Source *source, Error *err);
/* Fails, now and at every later start, because the source has lost what the stream has. */
bool source_refuse_rewound(Source *source, Error *err);

/* Records that the stream's starting point is fixed. `snapshot` is the text of the transaction
 * snapshot that snapshot logs are read from, or "". */
bool source_record_ready(Source *source, const char *snapshot, Error *err);
/* Records that Kafka holds the epoch's first transaction, at `position`. */
bool source_record_epoch_published(Source *source, Position position, Error *err);
/* Records that Kafka holds the stream up to `position`. */
bool source_record_published(Source *source, Position position, Error *err);
/* Records, for `wait`, that a sync point was read at `scn`, and for a cutover, that a table was
 * last changed at `changed_scn`. If the capture's row is locked, that is left for the next
 * function, and only `wait` is held up. */
bool source_record_sync_point(Source *source, uint64_t scn, uint64_t changed_scn, Error *err);
bool source_retry_sync_point(Source *source, Error *err);
