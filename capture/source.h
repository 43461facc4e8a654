/* The source database as one session of capture holds it: the control connection, and the slot,
 * publication and stream that belong to this capture. Thread: capture's. */
#pragma once
#include "common/config/config.h"
#include "common/pg/lease.h"
#include "common/stream/lcr.h"
#include "rules/reload.h"

typedef struct {
    const Config *config;
    Rulebook *book;
    const Lease *lease;
    Pg pg;
    bool uses_logs; /* Snapshot logs, and so has neither slot nor publication. */
    char slot[64];  /* Also the publication's name; it never needs quotes. */
    char stream[LCR_LONGEST_STREAM + 1];
    uint64_t epoch;
    uint32_t origin_relid; /* Of millrace.origin. */
    uint32_t notice_relid; /* Of millrace.notice. */
    bool has_event_triggers;
    int money_shift;
    uint64_t system;        /* The server's identifier... */
    uint64_t timeline;      /* ...and its timeline. */
    uint64_t last_timeline; /* That of the last epoch to publish, or 0. */
    bool slot_ready;
    bool copies;     /* Whether the tables that are there at the start need a copy. */
    bool announced;  /* Kafka holds at least one transaction of this stream. */
    Position resume; /* Everything up to here is in Kafka, or older than the slot. */
} Source;

/* Connects, ends the previous capture's sessions and checks the server's settings. It changes
 * nothing that lasts. Call source_close() in any case. */
bool source_open(Source *source, Rulebook *book, const Lease *lease, Error *err);
void source_close(Source *source);
/* Installs our schema, the event triggers and the publication as needed, and starts an epoch under
 * the current rules. */
bool source_begin_epoch(Source *source, Error *err);
/* Fails if the slot or the publication is no longer as we made it. */
bool source_verify(Source *source, Error *err);
/* Fails if `last`, the latest record of our stream, is from a future that the source has lost. */
bool source_compare_topic(Source *source, const Lcr *last, Error *err);
/* A snapshot for others to import, which lasts as long as its holder stays connected. */
typedef struct {
    Pg holder;
    char snapshot[64];
} Export;

/* Fixes where the stream begins, by creating the slot if it has one. `export` may be NULL. */
bool source_begin_stream(Source *source, Export *export, Error *err);
/* Does that if this is the first start, and sets `resume`. */
bool source_prepare_slot(Source *source, Error *err);
/* Records that Kafka holds the stream up to `position`. */
bool source_note_published(Source *source, Position position, Error *err);
/* Records, for a cutover, that a table was changed at `scn`. */
bool source_note_changed(Source *source, uint64_t scn, Error *err);
