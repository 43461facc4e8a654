/* A Kafka topic with one partition as the Transport. */
#pragma once
#include "common/config/config.h"
#include "common/stream/transport.h"

/* Borrows `config`. */
Transport kafka_transport(const KafkaConfig *config);

Sink *kafka_open_sink(const Transport *transport, const Halt *halt, Error *err);
Feed *kafka_open_feed(const Transport *transport, const Halt *halt, Error *err);
Tracker *kafka_open_tracker(const Transport *transport, const char *group, Error *err);
