/* The ordered log between capture and apply: a Kafka topic (kafka/), or a queue within one
 * process (local/). Thread: a Transport is read-only; a Producer or a Consumer belongs to one
 * thread at a time. */
#pragma once
#include "common/cancel.h"
#include "common/change/header.h"
#include "common/config/config.h"
#include "common/format/codec.h"
#include "common/monitor/metrics.h"

#include <stddef.h>

typedef struct {
    uint64_t position; /* The highest marked scn that is stored, with all records before it. */
    size_t pending;    /* Records published and not yet stored. */
    /* The offset of the latest record that another producer has put between two of ours, or 0. */
    int64_t foreign_offset;
} Durable;

typedef struct Producer Producer;
struct Producer {
    LcrFormat format; /* That capture writes in. */
    size_t largest_record;
    /* Copies the record, or clears `*queued` if there is no room yet. `mark` is the position of the
     * transaction that this record ends, and otherwise zero. */
    bool (*publish)(Producer *producer, const char *data, size_t length, Position mark,
                    bool *queued, Error *err);
    /* Reports what is stored. With a timeout, it first sends what is buffered, and waits at most
     * that long for all of it to be stored or, if publish() found no room, for room. After either
     * call has failed, only close() may be called. */
    bool (*durable)(Producer *producer, int timeout_ms, Durable *durable, Error *err);
    /* Drops what is pending. */
    void (*close)(Producer *producer);
};

typedef struct {
    const char *data; /* NULL if no record has arrived. */
    size_t length;
    int64_t offset; /* Without data: 0, or an offset that all records so far are below. */
} Record;

enum { OFFSET_OLDEST = -1 };

typedef struct Consumer Consumer;
struct Consumer {
    LcrFormat format; /* For decoder_new(). */
    /* The log holds offsets from `*first` up to, but not including, `*end`. */
    bool (*bounds)(Consumer *consumer, int64_t *first, int64_t *end, Error *err);
    /* Sets the offset to read next. Fails if the log does not hold that offset. */
    bool (*rewind)(Consumer *consumer, int64_t offset, Error *err);
    /* Waits at most `timeout_ms`, and lends the record until the next call. */
    bool (*read)(Consumer *consumer, int timeout_ms, Record *record, Error *err);
    void (*close)(Consumer *consumer);
};

/* Lends the record at an offset within the bounds. It has no data if apply.skip_offsets lists it.
 */
bool consumer_read_at(Consumer *consumer, const char *topic, int64_t offset, Record *record,
                      Error *err);

/* For monitoring: reads the log's bounds, and publishes a reader's offset for lag tools. */
typedef struct OffsetMonitor OffsetMonitor;
struct OffsetMonitor {
    /* As a Consumer's, but it gives up within a second or so. */
    bool (*bounds)(OffsetMonitor *offset_monitor, int64_t *first, int64_t *end, Error *err);
    /* Tries to publish the offset, for about as long. Call it repeatedly, even with the same
     * offset. */
    void (*show)(OffsetMonitor *offset_monitor, int64_t offset);
    void (*close)(OffsetMonitor *offset_monitor);
};

/* The consumer group of an apply, as a format that takes the apply's name. */
#define GROUP_NAME_FORMAT "millrace.%s"

typedef struct Transport Transport;
struct Transport {
    const char *topic;
    const void *settings; /* The implementation's own. */
    /* Creates the log if need be. The producer reports stalls to `metrics`, which may be NULL. */
    Producer *(*open_producer)(const Transport *transport, const Cancel *cancel, Metrics *metrics,
                               Error *err);
    Consumer *(*open_consumer)(const Transport *transport, const Cancel *cancel, Error *err);
    /* May be NULL. It borrows `group`; if that is NULL, show() must not be called. */
    OffsetMonitor *(*open_offset_monitor)(const Transport *transport, const char *group,
                                          Error *err);
    /* For capture, when the log holds no record: the header of the furthest transaction that the
     * target has. The command sets it, since capture knows nothing of the target. */
    bool (*read_applied)(const Config *config, const Cancel *cancel, Arena *arena, LcrHeader *last,
                         Error *err);
    /* For capture's first start, and set likewise: copy_schema_catch_up() and
     * copy_schema_read_digest(). */
    bool (*catch_up_schema)(const Config *config, const Cancel *cancel, uint64_t *digest,
                            Error *err);
    bool (*read_schema_digest)(const Config *config, const Cancel *cancel, uint64_t *digest,
                               Error *err);
};

/* How to recover when the stream cannot continue, as a format that takes the capture's name and the
 * apply's. "Starting over" in docs/operations.md has the steps. */
#define HINT_START_OVER                                                                            \
    "To start over and resync every table: stop capture and apply; run SELECT "                    \
    "millrace.reset_capture('%s') on the source and SELECT millrace.reset_apply('%s') on the "     \
    "target; delete the topic or set another kafka.topic; start both."
