#include "common/stream/kafka/outlet.h"

#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/stream/kafka/properties.h"
#include "common/stream/kafka/topic.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct Outlet {
    const KafkaConfig *config;
    const Halt *halt;
    Arena arena;
    KafkaClient admin;
    Map topics;
    Map sinks; /* By the size of their batches, which a producer cannot vary by topic. */
};

Outlet *outlet_new(const KafkaConfig *config, const Halt *halt)
{
    Outlet *outlet = memory_new(sizeof *outlet);
    *outlet = (Outlet){config, halt};
    return outlet;
}

void outlet_free(Outlet *outlet)
{
    if (!outlet)
        return;
    for (size_t i = 0; i < outlet->topics.capacity; i++) {
        const OutletTopic *topic = outlet->topics.slots[i].value.pointer;
        if (topic)
            rd_kafka_topic_destroy(topic->handle);
    }
    for (size_t i = 0; i < outlet->sinks.capacity; i++) {
        Sink *sink = outlet->sinks.slots[i].value.pointer;
        if (sink)
            sink->close(sink);
    }
    kafka_client_close(&outlet->admin);
    map_free(&outlet->topics);
    map_free(&outlet->sinks);
    arena_free(&outlet->arena);
    free(outlet);
}

static bool open_topic(Outlet *outlet, OutletTopic *topic, Error *err)
{
    const KafkaConfig *config = &topic->config;
    KafkaClient *admin = &outlet->admin;
    int64_t batch_bytes;
    if (!(admin->handle
              ? kafka_client_aim(admin, config, err)
              : kafka_client_open(admin, config, RD_KAFKA_CONSUMER,
                                  kafka_configure(config, RD_KAFKA_CONSUMER), outlet->halt, err)) ||
        !kafka_topic_ensure(admin, &topic->partitions, &batch_bytes, err))
        return false;
    if (config->partitions > 1 && config->partitions != topic->partitions)
        log_warning(
            "Kafka topic \"%s\" keeps the %d partitions that it has, not the rule's %" PRId64,
            config->topic, topic->partitions, config->partitions);
    topic->sink = map_get(&outlet->sinks, (uint64_t)batch_bytes).pointer;
    if (!topic->sink && !(topic->sink = kafka_sink_open(config, batch_bytes, outlet->halt, err)))
        return false;
    map_put(&outlet->sinks, (uint64_t)batch_bytes)->pointer = topic->sink;
    topic->largest_record = topic->sink->largest_record;
    topic->handle = kafka_sink_topic(topic->sink, config, err);
    return topic->handle != NULL;
}

const OutletTopic *outlet_topic(Outlet *outlet, const char *name, int64_t partitions, Error *err)
{
    uint64_t hash = hash_string(name, 0);
    OutletTopic *topic;
    for (; (topic = map_get(&outlet->topics, hash).pointer); hash++)
        if (strcmp(topic->config.topic, name) == 0)
            return topic;
    topic = ARENA_NEW(&outlet->arena, OutletTopic, 1);
    topic->config = *outlet->config;
    topic->config.topic = arena_string(&outlet->arena, name);
    topic->config.partitions = partitions;
    if (!open_topic(outlet, topic, err))
        return NULL;
    map_put(&outlet->topics, hash)->pointer = topic;
    return topic;
}

bool outlet_publish(const OutletTopic *topic, const char *key, const char *spread,
                    const Buffer *record, Error *err)
{
    int32_t first = spread ? rd_kafka_msg_partitioner_murmur2(topic->handle, spread, strlen(spread),
                                                              topic->partitions, NULL, NULL)
                           : 0;
    for (int32_t partition = first; partition < (spread ? first + 1 : topic->partitions);
         partition++)
        if (!kafka_sink_send(topic->sink, topic->handle, partition, key, record, err))
            return false;
    return true;
}

bool outlet_flush(Outlet *outlet, Error *err)
{
    for (size_t i = 0; i < outlet->sinks.capacity; i++) {
        Sink *sink = outlet->sinks.slots[i].value.pointer;
        if (sink && !kafka_sink_flush(sink, err))
            return false;
    }
    return true;
}
