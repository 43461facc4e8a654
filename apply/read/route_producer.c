#include "apply/read/route_producer.h"

#include "common/transport/topic_name.h"

#include <string.h>

static bool encode_and_publish(RouteProducer *producer, const TopicProducerTopic *topic,
                               const RoutedRecord *record, Error *err)
{
    size_t key_length = record->key ? strlen(record->key) : 0;
    size_t room = topic->largest_record > key_length ? topic->largest_record - key_length : 0;
    if (!producer->encoder)
        producer->encoder = encoder_new(FORMAT_RECORDS);
    encoder_add(producer->encoder, &record->lcr, room);
    encoder_release(producer->encoder);
    EncodedMessage message;
    while (encoder_next(producer->encoder, room, &message, err)) {
        if (!message.data)
            return true;
        if (!topic_producer_publish(topic, record->key, record->spread, message.data,
                                    message.length, err))
            return false;
    }
    error_set(err, ERROR_SETUP,
              "a message key of %zu bytes is too large for topic \"%s\", whose limit is %zu "
              "bytes for key and value together",
              key_length, record->topic, topic->largest_record);
    return FAIL_HINT(err, "Name smaller columns as the rule's enqueue.key.");
}

static bool send_routed_record(RouteProducer *producer, const RoutedRecord *record, Error *err)
{
    if (!topic_name_is_valid(record->topic) ||
        strcmp(record->topic, producer->config->topic) == 0) {
        error_set(err, ERROR_SETUP, "a rule cannot enqueue to topic \"%s\"", record->topic);
        return FAIL_HINT(err,
                         "Its name is past the limit of %d characters, or apply reads it. Change "
                         "the rule's topic.",
                         TOPIC_NAME_MAX_LENGTH);
    }
    if (!producer->topic_producer)
        producer->topic_producer =
            topic_producer_new(producer->config, producer->cancel, producer->metrics);
    const TopicProducerTopic *topic = topic_producer_topic(producer->topic_producer, record->topic,
                                                           record->route->partitions, err);
    if (!topic && err->kind == ERROR_SETUP)
        error_detail(err, "A rule routes there. To go past it, give that rule another topic, or "
                          "discard such LCRs with a negative one.");
    if (!topic)
        return false;
    return encode_and_publish(producer, topic, record, err);
}

bool route_producer_send(RouteProducer *producer, const RoutedRecord *first, Error *err)
{
    for (const RoutedRecord *record = first; record && !producer->failed; record = record->next)
        producer->failed = !send_routed_record(producer, record, err);
    return !producer->failed;
}

bool route_producer_flush(RouteProducer *producer, Error *err)
{
    if (!producer->failed && producer->topic_producer)
        producer->failed = !topic_producer_flush(producer->topic_producer, err);
    return !producer->failed;
}

void route_producer_close(RouteProducer *producer)
{
    topic_producer_free(producer->topic_producer);
    encoder_free(producer->encoder);
}
