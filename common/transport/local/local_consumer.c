/* Apply's end of the LocalTransport. */
#include "common/clock.h"
#include "common/memory.h"
#include "common/transport/local/local_transport.h"

#include <stdlib.h>

enum { GENERATION_WAIT_MS = 3000 };

typedef struct {
    Consumer consumer;
    SpillFile *spill_file;
    const Cancel *cancel;
    uint64_t generation;
    Buffer data; /* The last record that was returned. */
    int64_t offset;
} LocalConsumer;

static bool bounds(Consumer *consumer, int64_t *first, int64_t *end, Error *err)
{
    (void)err;
    SpillPosition positions[2];
    spill_file_bounds(((LocalConsumer *)consumer)->spill_file, &positions[0], &positions[1]);
    *first = positions[0].records;
    *end = positions[1].records;
    return true;
}

/* The offset is ignored, as it may be from an earlier generation. Apply skips the transactions that
 * the target already has by their positions. */
static bool rewind_consumer(Consumer *consumer, int64_t offset, Error *err)
{
    (void)offset, (void)err;
    LocalConsumer *self = (LocalConsumer *)consumer;
    self->offset = spill_file_rewind(self->spill_file);
    return true;
}

static bool read_record(Consumer *consumer, int timeout_ms, Record *record, Error *err)
{
    LocalConsumer *self = (LocalConsumer *)consumer;
    *record = (Record){0};
    if (!spill_file_read(self->spill_file, self->generation, &self->data, err))
        return false;
    if (!self->data.length && timeout_ms) {
        if (!spill_file_await(self->spill_file, self->cancel, timeout_ms, err))
            return false;
        if (!spill_file_read(self->spill_file, self->generation, &self->data, err))
            return false;
    }
    if (self->data.length)
        *record = (Record){
            .data = self->data.data, .length = self->data.length, .offset = self->offset++};
    return true;
}

static void close_consumer(Consumer *consumer)
{
    buffer_free(&((LocalConsumer *)consumer)->data);
    free(consumer);
}

/* This fails rather than wait for long, so that apply releases its lease. Another process may have
 * taken capture over, and its apply then needs the lease. */
static Consumer *open_consumer(const Transport *transport, const Cancel *cancel, Error *err)
{
    SpillFile *spill_file = ((const LocalTransport *)transport->settings)->spill_file;
    uint64_t generation;
    for (int64_t deadline_ms = clock_ms() + GENERATION_WAIT_MS;
         !(generation = spill_file_generation(spill_file));) {
        if (clock_ms() >= deadline_ms) {
            error_set(err, ERROR_OUTAGE, "apply has nothing to read until this process captures");
            return NULL;
        }
        if (!spill_file_await(spill_file, cancel, GENERATION_WAIT_MS, err))
            return NULL;
    }
    LocalConsumer *self = memory_new(sizeof *self);
    *self = (LocalConsumer){
        .consumer = {.format = FORMAT_BINARY,
                     .bounds = bounds,
                     .rewind = rewind_consumer,
                     .read = read_record,
                     .close = close_consumer},
        .spill_file = spill_file,
        .cancel = cancel,
        .generation = generation,
    };
    return &self->consumer;
}

Transport local_transport_for_apply(const LocalTransport *local_transport)
{
    return (Transport){.topic = LOCAL_TRANSPORT_TOPIC,
                       .settings = local_transport,
                       .open_consumer = open_consumer};
}
