/* The Tap on the WAL. It confirms to the slot what Kafka has acknowledged, never more. */
#pragma once

#include "capture/publisher.h"
#include "capture/roster.h"
#include "capture/tap.h"

/* Borrows all three. It connects when first run. */
Tap *streamer_new(Source *source, Roster *roster, Publisher *publisher);
