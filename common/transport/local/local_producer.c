/* Capture's end of the LocalTransport. */
#include "common/clock.h"
#include "common/format/codec.h"
#include "common/memory.h"
#include "common/monitor/metrics.h"
#include "common/transport/local/target_watch.h"

#include <stdlib.h>

enum {
    LARGEST_RECORD = 4 * 1024 * 1024,
    MAX_UNREAD_BYTES = 2 * 1024 * 1024,
    /* A caller with this long a timeout is waiting, so the target is polled at once. */
    EAGER_MS = 10,
    FIRST_SLEEP_MS = 3,
};

typedef struct {
    Position position;
    SpillPosition end;
} CommitMark;

typedef struct {
    Producer producer;
    const LocalTransport *local_transport;
    const Cancel *cancel;
    Metrics *metrics;   /* Or NULL. */
    TargetWatch *watch; /* It starts with the first record, which names the stream. */
    Arena arena;
    SpillPosition end;
    /* Of the transactions that the target has not confirmed yet, oldest first. */
    CommitMark *commits;
    size_t commit_count;
    size_t commit_capacity;
    CommitMark stored;
    bool is_full;
} LocalProducer;

static bool has_room(const LocalProducer *self)
{
    return spill_file_unread_bytes(self->local_transport->spill_file) < MAX_UNREAD_BYTES;
}

static bool publish(Producer *producer, const char *data, size_t length, Position mark,
                    bool *queued, Error *err)
{
    LocalProducer *self = (LocalProducer *)producer;
    *queued = has_room(self);
    self->is_full = !*queued;
    if (!*queued)
        return true;
    if (!self->watch) {
        MessageHeaders headers;
        if (!codec_read_headers(data, length, FORMAT_BINARY, &self->arena, &headers, err))
            return false;
        self->watch = target_watch_start(self->local_transport, headers.first.stream, self->cancel,
                                         self->metrics);
    }
    if (!spill_file_write(self->local_transport->spill_file, data, length, &self->end, err))
        return false;
    if (mark.scn) {
        self->commits = memory_grow(self->commits, self->commit_count, &self->commit_capacity,
                                    sizeof *self->commits);
        self->commits[self->commit_count++] = (CommitMark){.position = mark, .end = self->end};
    }
    return true;
}

/* Releases the transactions that the target has durably. */
static void release_stored(LocalProducer *self, bool is_waiting)
{
    Position reached = target_watch_update(
        self->watch, self->commits[self->commit_count - 1].position, is_waiting);
    size_t count = 0;
    while (count < self->commit_count && !position_before(reached, self->commits[count].position))
        count++;
    if (!count)
        return;
    self->stored = self->commits[count - 1];
    self->commit_count -= count;
    memmove(self->commits, self->commits + count, self->commit_count * sizeof *self->commits);
    spill_file_release(self->local_transport->spill_file, self->stored.end);
}

static bool durable(Producer *producer, int timeout_ms, Durable *out, Error *err)
{
    LocalProducer *self = (LocalProducer *)producer;
    int64_t deadline_ms = clock_ms() + timeout_ms;
    bool is_eager = timeout_ms >= EAGER_MS && !self->is_full;
    for (int sleep_ms = FIRST_SLEEP_MS;; sleep_ms *= 2) {
        if (self->commit_count)
            release_stored(self, is_eager);
        bool is_done = self->is_full ? has_room(self) : !is_eager || !self->commit_count;
        if (is_done || clock_ms() >= deadline_ms)
            break;
        if (!cancel_sleep(self->cancel, sleep_ms, err))
            return false;
    }
    self->is_full = false;
    *out = (Durable){.position = self->stored.position.scn,
                     .pending = (size_t)(self->end.records - self->stored.end.records)};
    return cancel_check(self->cancel, err);
}

static void close_producer(Producer *producer)
{
    LocalProducer *self = (LocalProducer *)producer;
    target_watch_stop(self->watch);
    spill_file_end_generation(self->local_transport->spill_file);
    arena_free(&self->arena);
    free(self->commits);
    free(self);
}

static Producer *open_producer(const Transport *transport, const Cancel *cancel, Metrics *metrics,
                               Error *err)
{
    (void)err;
    LocalProducer *self = memory_new(sizeof *self);
    *self = (LocalProducer){
        .producer = {.format = FORMAT_BINARY,
                     .largest_record = LARGEST_RECORD,
                     .publish = publish,
                     .durable = durable,
                     .close = close_producer},
        .local_transport = transport->settings,
        .cancel = cancel,
        .metrics = metrics,
    };
    spill_file_begin_generation(self->local_transport->spill_file);
    return &self->producer;
}

Transport local_transport_for_capture(const LocalTransport *local_transport)
{
    return (Transport){.topic = LOCAL_TRANSPORT_TOPIC,
                       .settings = local_transport,
                       .open_producer = open_producer};
}
