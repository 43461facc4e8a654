/* Publishes what the rules route. Thread: its owner. */
#pragma once

#include "common/stream/kafka/outlet.h"
#include "rules/route.h"

/* Set the first two in a zeroed one. It connects when there is something to send. */
typedef struct {
    const KafkaConfig *config;
    const Halt *halt;
    Outlet *outlet;
    bool failed;
    Buffer record;
    Buffer piece;
} Courier;

bool courier_send(Courier *courier, const Parcel *first, Error *err);
/* Returns once Kafka has acknowledged all that was sent. After any failure it only fails, and
 * leaves `err` alone. */
bool courier_flush(Courier *courier, Error *err);
void courier_close(Courier *courier);
