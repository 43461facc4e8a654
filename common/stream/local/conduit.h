/* The Transport of one process, without a broker. A record counts as stored once the target has its
 * transaction durably, so the source's slot is the durable queue. */
#pragma once

#include "common/stream/local/reel.h"
#include "common/stream/transport.h"

/* Stands for the topic's name, and so keeps an apply from mixing this with Kafka. */
#define CONDUIT_TOPIC "(no broker)"

/* Fills in the framing of the last transaction that the target has without a hole before it, and
 * sees to it that this is on its disk and its synchronous standbys if it is past `known`. Thread:
 * capture's. */
typedef bool ConduitLook(void *context, const Halt *halt, Position known, Arena *arena, Lcr *last,
                         Error *err);

typedef struct {
    Reel *reel;
    ConduitLook *look;
    void *context;
} Conduit;

/* Both borrow `conduit`. Capture's has no Feed. */
Transport conduit_for_capture(const Conduit *conduit);
Transport conduit_for_apply(const Conduit *conduit);
