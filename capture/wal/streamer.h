/* Moves committed transactions from the slot to the publisher, sends heartbeats, and confirms to
 * the slot what Kafka has acknowledged, never more. Thread: capture's. */
#pragma once
#include "capture/publisher.h"
#include "capture/roster.h"

typedef struct Streamer Streamer;

/* Borrows all three. It connects when first run, and goes on from the publisher's position. */
Streamer *streamer_new(Source *source, Roster *roster, Publisher *publisher);
void streamer_free(Streamer *streamer);

/* Streams for about `duration_ms`, or until the rules are to be reloaded, and stops between
 * transactions. */
bool streamer_run_for(Streamer *streamer, int duration_ms, Error *err);
/* Streams exactly the transactions whose commit record starts before `scn`. */
bool streamer_run_to(Streamer *streamer, uint64_t scn, Error *err);
/* Waits for Kafka, confirms, and disconnects, so that the publisher is free for a copy. */
bool streamer_pause(Streamer *streamer, Error *err);
