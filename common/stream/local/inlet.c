/* Capture's end of the Conduit. */
#include "common/clock.h"
#include "common/memory.h"
#include "common/monitor/vitals.h"
#include "common/stream/local/conduit.h"

#include <stdlib.h>

enum {
    LARGEST_RECORD = 4 * 1024 * 1024,
    WRITE_BYTES = 256 * 1024,
    MOST_UNREAD_BYTES = 16 * 1024 * 1024,
    LOOK_MS = 100,
    EAGER_MS = 10, /* A caller with so much time is waiting for the answer. */
    NAP_MS = 3,
    LOOK_PATIENCE_MS = 5000
};

typedef struct {
    Position position;
    ReelPlace end;
} Ending;

typedef struct {
    Sink sink;
    const Conduit *conduit;
    const Halt *halt;
    const char *stream; /* That of the first record. */
    Arena arena;
    Buffer unwritten; /* Each record after its length. */
    int64_t unwritten_records;
    ReelPlace end;
    Ending *endings; /* Of the transactions that are not stored yet. */
    size_t ending_count;
    size_t ending_capacity;
    Ending stored;
    bool is_full;
    int64_t look_due_ms;
} Inlet;

static bool write_out(Inlet *in, Error *err)
{
    int64_t records = in->unwritten_records;
    in->unwritten_records = 0;
    return !records || reel_write(in->conduit->reel, &in->unwritten, records, err);
}

static bool has_room(const Inlet *in)
{
    return reel_unread_bytes(in->conduit->reel) < MOST_UNREAD_BYTES;
}

static bool publish(Sink *sink, const char *data, size_t length, Position mark, bool *queued,
                    Error *err)
{
    Inlet *in = (Inlet *)sink;
    Lcr first;
    *queued = in->unwritten.length || has_room(in);
    in->is_full = !*queued;
    if (!*queued)
        return true;
    if (!in->stream) {
        if (!lcr_decode(data, length, &in->arena, &first, err))
            return false;
        in->stream = arena_string(&in->arena, first.stream);
    }
    buffer_add(&in->unwritten, &length, sizeof length);
    buffer_add(&in->unwritten, data, length);
    in->unwritten_records++;
    in->end = (ReelPlace){in->end.bytes + (int64_t)(sizeof length + length), in->end.records + 1};
    if (mark.scn) {
        in->endings =
            memory_grow(in->endings, in->ending_count, &in->ending_capacity, sizeof *in->endings);
        in->endings[in->ending_count++] = (Ending){mark, in->end};
    }
    return in->unwritten.length < WRITE_BYTES || write_out(in, err);
}

/* A failure only means that nothing more is stored yet. */
static void look(Inlet *in)
{
    Halt patience;
    Arena arena = {0};
    Lcr last;
    Error failure;
    size_t count = 0;
    halt_init(&patience, in->halt);
    patience.deadline_ms = clock_ms() + LOOK_PATIENCE_MS;
    bool ok = in->conduit->look(in->conduit->context, &patience, in->stored.position, &arena, &last,
                                &failure);
    vitals_stall(in->halt->vitals, STALL_CONFIRMING,
                 ok                             ? NULL
                 : failure.kind == ERROR_HALTED ? "the target does not answer"
                                                : failure.message);
    if (ok && strcmp(last.stream, in->stream) == 0)
        while (count < in->ending_count &&
               !position_before(last.position, in->endings[count].position))
            count++;
    halt_free(&patience);
    arena_free(&arena);
    if (!count)
        return;
    in->stored = in->endings[count - 1];
    in->ending_count -= count;
    memmove(in->endings, in->endings + count, in->ending_count * sizeof *in->endings);
    reel_release(in->conduit->reel, in->stored.end);
}

static bool durable(Sink *sink, int timeout_ms, Durable *out, Error *err)
{
    Inlet *in = (Inlet *)sink;
    int64_t deadline_ms = clock_ms() + timeout_ms;
    bool is_eager = timeout_ms >= EAGER_MS && !in->is_full;
    if (!write_out(in, err))
        return false;
    for (int nap_ms = NAP_MS;; nap_ms *= 2) {
        if (in->ending_count && (clock_due(&in->look_due_ms, LOOK_MS) || is_eager))
            look(in);
        bool is_done = in->is_full ? has_room(in) : !is_eager || !in->ending_count;
        if (is_done || clock_ms() >= deadline_ms)
            break;
        if (!halt_sleep(in->halt, nap_ms, err))
            return false;
    }
    in->is_full = false;
    *out = (Durable){in->stored.position.scn, (size_t)(in->end.records - in->stored.end.records)};
    return halt_check(in->halt, err);
}

static void close_sink(Sink *sink)
{
    Inlet *in = (Inlet *)sink;
    vitals_stall(in->halt->vitals, STALL_CONFIRMING, NULL);
    reel_end_turn(in->conduit->reel);
    buffer_free(&in->unwritten);
    arena_free(&in->arena);
    free(in->endings);
    free(in);
}

static Sink *open_sink(const Transport *transport, const Halt *halt, Error *err)
{
    (void)err;
    Inlet *in = memory_new(sizeof *in);
    *in = (Inlet){{LARGEST_RECORD, publish, durable, close_sink}, transport->settings, halt};
    reel_begin_turn(in->conduit->reel);
    return &in->sink;
}

Transport conduit_for_capture(const Conduit *conduit)
{
    return (Transport){CONDUIT_TOPIC, conduit, open_sink};
}
