/* Watches where the topic ends, and shows apply's place to Kafka's lag tools. It has a thread and a
 * client of its own, as the reader's is not looked at while apply is held up or paused. */
#pragma once
#include "common/monitor/vitals.h"
#include "common/stream/transport.h"

typedef struct Lookout Lookout;

/* `apply` is the apply's name, or NULL to show nothing. Returns NULL if the transport has no
 * tracker. `halt` carries the vitals. */
Lookout *lookout_start(const Transport *transport, const char *apply, const Halt *halt);
/* Also takes NULL. */
void lookout_stop(Lookout *lookout);
