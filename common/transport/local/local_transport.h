/* The Transport of one process, without a broker. A record counts as stored once the target has its
 * transaction durably, so the source's slot is the durable queue. Thread: as
 * common/transport/transport.h. */
#pragma once

#include "common/transport/local/spill_file.h"
#include "common/transport/transport.h"

/* The name that apply records as its topic, so that it never mixes this transport with Kafka. */
#define LOCAL_TRANSPORT_TOPIC "(no broker)"

/* Fills in the header of the last transaction that the target has with no gap before it. If that is
 * past `known`, first makes it durable on the target and its synchronous standbys. Thread: a
 * TargetWatch's. */
typedef bool ReadTargetPosition(void *context, const Cancel *cancel, Position known, Arena *arena,
                                LcrHeader *last, Error *err);

typedef struct {
    SpillFile *spill_file;
    ReadTargetPosition *read_position;
    void *context;
} LocalTransport;

/* Both borrow `local_transport`. Capture's has only a Producer, and apply's only a Consumer. */
Transport local_transport_for_capture(const LocalTransport *local_transport);
Transport local_transport_for_apply(const LocalTransport *local_transport);
