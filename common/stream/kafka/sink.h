/* More of a Kafka Sink, for those who publish to several topics with one. Thread: the Sink's. */
#pragma once

#include "common/buffer.h"
#include "common/stream/kafka/client.h"
#include "common/stream/transport.h"

/* The topic must exist. */
Sink *kafka_sink_open(const KafkaConfig *config, int64_t batch_bytes, const Halt *halt, Error *err);
/* Borrows `config`. Destroy the result before the Sink. */
rd_kafka_topic_t *kafka_sink_topic(Sink *sink, const KafkaConfig *config, Error *err);
/* Waits for room in the queue. `key` may be NULL. */
bool kafka_sink_send(Sink *sink, rd_kafka_topic_t *topic, int32_t partition, const char *key,
                     const Buffer *record, Error *err);
/* Waits until all that was published is stored. */
bool kafka_sink_flush(Sink *sink, Error *err);
