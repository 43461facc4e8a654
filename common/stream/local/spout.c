/* Apply's end of the Conduit. */
#include "common/clock.h"
#include "common/memory.h"
#include "common/stream/local/conduit.h"

#include <stdlib.h>

enum { READ_BYTES = 256 * 1024, TURN_PATIENCE_MS = 3000 };

typedef struct {
    Feed feed;
    Reel *reel;
    const Halt *halt;
    uint64_t turn;
    Buffer data;
    size_t taken;
    int64_t offset;
} Spout;

static bool bounds(Feed *feed, int64_t *first, int64_t *end, Error *err)
{
    (void)err;
    ReelPlace places[2];
    reel_bounds(((Spout *)feed)->reel, &places[0], &places[1]);
    *first = places[0].records;
    *end = places[1].records;
    return true;
}

/* An offset means nothing to a later turn. The framing drops what the target already has. */
static bool rewind_feed(Feed *feed, int64_t offset, Error *err)
{
    (void)offset, (void)err;
    Spout *s = (Spout *)feed;
    buffer_clear(&s->data);
    s->taken = 0;
    s->offset = reel_rewind(s->reel);
    return true;
}

static bool take_record(Spout *s, Record *record)
{
    size_t length;
    size_t left = s->data.length - s->taken;
    if (left < sizeof length)
        return false;
    memcpy(&length, s->data.data + s->taken, sizeof length);
    if (left - sizeof length < length)
        return false;
    *record = (Record){s->data.data + s->taken + sizeof length, length, s->offset++};
    s->taken += sizeof length + length;
    return true;
}

static bool read_record(Feed *feed, int timeout_ms, Record *record, Error *err)
{
    Spout *s = (Spout *)feed;
    *record = (Record){0};
    while (!take_record(s, record)) {
        size_t left = s->data.length - s->taken;
        if (s->taken)
            memmove(s->data.data, s->data.data + s->taken, left);
        s->data.length = left;
        s->taken = 0;
        if (!reel_read(s->reel, s->turn, READ_BYTES, &s->data, err))
            return false;
        if (s->data.length > left)
            continue;
        if (!timeout_ms)
            break;
        if (!reel_await(s->reel, s->halt, timeout_ms, err))
            return false;
        timeout_ms = 0;
    }
    return true;
}

static void close_feed(Feed *feed)
{
    buffer_free(&((Spout *)feed)->data);
    free(feed);
}

/* Failing gives up apply's lease, for a standby whose own capture may have taken over. */
static Feed *open_feed(const Transport *transport, const Halt *halt, Error *err)
{
    Reel *reel = ((const Conduit *)transport->settings)->reel;
    uint64_t turn;
    for (int64_t deadline_ms = clock_ms() + TURN_PATIENCE_MS; !(turn = reel_turn(reel));) {
        if (clock_ms() >= deadline_ms) {
            error_set(err, ERROR_OUTAGE, "apply has nothing to read until this process captures");
            return NULL;
        }
        if (!reel_await(reel, halt, TURN_PATIENCE_MS, err))
            return NULL;
    }
    Spout *s = memory_new(sizeof *s);
    *s = (Spout){{bounds, rewind_feed, read_record, close_feed}, reel, halt, turn};
    return &s->feed;
}

Transport conduit_for_apply(const Conduit *conduit)
{
    return (Transport){CONDUIT_TOPIC, conduit, NULL, open_feed};
}
