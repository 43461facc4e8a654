/* Publishes keyed records to any number of topics, and creates those as needed.
 * Thread: its owner. */
#pragma once

#include "common/buffer.h"
#include "common/stream/kafka/sink.h"

typedef struct Outlet Outlet;

typedef struct OutletTopic {
    size_t largest_record; /* With its key. */
    KafkaConfig config;
    int partitions;
    Sink *sink;
    rd_kafka_topic_t *handle;
} OutletTopic;

/* Borrows both. */
Outlet *outlet_new(const KafkaConfig *config, const Halt *halt);
/* Drops what is pending. */
void outlet_free(Outlet *outlet);
/* `partitions` counts only if the topic must be created. */
const OutletTopic *outlet_topic(Outlet *outlet, const char *name, int64_t partitions, Error *err);
/* Goes to the partition that a Java client would choose for the key `spread`, or to all of them if
 * that is NULL. */
bool outlet_publish(const OutletTopic *topic, const char *key, const char *spread,
                    const Buffer *record, Error *err);
bool outlet_flush(Outlet *outlet, Error *err);
