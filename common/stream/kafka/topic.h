/* Creates the topic, or checks that one made by someone else can be trusted with the only copy. */
#pragma once
#include "common/stream/kafka/client.h"

/* Sets `*batch_bytes` to the topic's max.message.bytes. */
bool kafka_topic_prepare(const KafkaConfig *config, const Halt *halt, int64_t *batch_bytes,
                         Error *err);
