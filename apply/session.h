/* What the threads of one session of apply share. It is read-only while they run. */
#pragma once
#include "apply/target/progress.h"
#include "common/config/config.h"
#include "common/queue.h"
#include "common/stream/transport.h"

typedef struct {
    const Config *config;
    const char *topic;
    const Lease *lease;
    Halt *halt;
    Queue *events;      /* Of Event, to the coordinator. Locks itself. */
    Pg *control;        /* Owner: the coordinator. */
    Feed *feed;         /* Owner: the reader. */
    Progress *progress; /* Owner: the reader; servers read only its `generation`. */
} Session;
