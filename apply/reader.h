/* The reader: a thread that checks the topic's framing, assembles transactions and gives them to
 * the coordinator, staying within a budget of memory. Thread: these calls are the coordinator's. */
#pragma once
#include "apply/target/progress.h"
#include "common/queue.h"
#include "common/stream/transport.h"

typedef struct Reader Reader;

/* All borrowed. The feed and the progress are the reader's alone until it is freed. */
typedef struct {
    const Lease *lease;
    const Halt *halt;
    Feed *feed;
    const char *topic;
    Progress *progress;
    size_t spill_threshold; /* A transaction with more changes goes in parts. */
    Queue *events;
} ReaderContext;

/* Its last event is EVENT_READER_ENDED, with the reason. */
Reader *reader_start(const ReaderContext *context, Error *err);
/* Tells it how many bytes of its transactions have been freed so far. */
void reader_note_released(Reader *reader, size_t bytes);
/* Raise the Halt first. This ends the shapes that its changes point to. */
void reader_stop(Reader *reader);
