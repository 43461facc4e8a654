/* The Kafka Producer. It is idempotent and its records never time out, so it waits out any outage,
 * and Kafka stores the records in order and without gaps. */
#include "common/transport/kafka/producer.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/monitor/metrics.h"
#include "common/transport/kafka/kafka.h"
#include "common/transport/kafka/properties.h"
#include "common/transport/kafka/topic.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_WARNING_MS = 5000, REMINDER_MS = 30000, WAIT_MS = 50, QUEUED_BATCHES = 4 };

typedef struct {
    Producer producer;
    KafkaClient client;
    Metrics *metrics; /* Or NULL. */
    Durable durable;
    int64_t next_offset; /* Past our last record, or 0. Meaningless with several partitions. */
    uint64_t stored_count;
    uint64_t checked_count; /* `stored_count` at the last check_acknowledgements(). */
    int64_t warning_due_ms;
    bool warned;
    bool is_full;
} KafkaProducer;

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *context)
{
    (void)handle;
    if (kafka_is_closing())
        return;
    KafkaProducer *self = (KafkaProducer *)((char *)context - offsetof(KafkaProducer, client));
    uintptr_t mark = (uintptr_t)message->_private;
    /* Reports come in order, and nothing after a failure counts. */
    if (self->client.fatal.kind)
        return;
    if (message->err) {
        KafkaClient named = {.options = self->client.options};
        named.options.topic = rd_kafka_topic_name(message->rkt);
        kafka_fail(&named, "write to", message->err, NULL, &self->client.fatal);
        return;
    }
    if (self->next_offset && message->offset > self->next_offset)
        self->durable.foreign_offset = message->offset - 1;
    /* A batch that was sent twice may be acknowledged without an offset. */
    self->next_offset = message->offset < 0 ? 0 : message->offset + 1;
    assert(self->durable.pending > 0);
    self->stored_count++;
    self->durable.pending--;
    if (mark)
        self->durable.position = mark;
}

static bool account_for_produce(KafkaProducer *self, bool queued, Error *err)
{
    if (queued && self->durable.pending++ == 0)
        self->warning_due_ms = clock_ms() + FIRST_WARNING_MS;
    self->is_full = !queued;
    if (queued || rd_kafka_last_error() == RD_KAFKA_RESP_ERR__QUEUE_FULL)
        return true;
    return kafka_fail(&self->client, "write to", rd_kafka_last_error(), NULL, err);
}

static bool publish(Producer *producer, const char *data, size_t length, Position mark,
                    bool *queued, Error *err)
{
    _Static_assert(sizeof(void *) >= sizeof mark.scn, "a mark travels in a message's pointer");
    KafkaProducer *self = (KafkaProducer *)producer;
    void *opaque = (void *)(uintptr_t)mark.scn; /* NOLINT(performance-no-int-to-ptr) */
    *queued = rd_kafka_produce(self->client.topic, 0, RD_KAFKA_MSG_F_COPY, (void *)data, length,
                               NULL, 0, opaque) == 0;
    return account_for_produce(self, *queued, err);
}

static void report_stall(const KafkaProducer *self, const char *reason)
{
    if (self->warned)
        metrics_stall(self->metrics, STALL_WRITING, reason);
}

/* librdkafka silently retries when a broker refuses records, as for too few replicas, so the cause
 * has to be found in the metadata. */
static const char *explain_missing_acknowledgements(const KafkaClient *client, Arena *arena)
{
    const char *cause = *client->reason ? client->reason : "no answer";
    const rd_kafka_metadata_t *metadata;
    if (rd_kafka_metadata(client->handle, false, client->topic, &metadata, KAFKA_REQUEST_MS))
        return cause;
    for (int i = 0; metadata->topic_cnt && i < metadata->topics->partition_cnt; i++) {
        const rd_kafka_metadata_partition_t *partition = &metadata->topics->partitions[i];
        if (partition->leader < 0)
            cause = arena_format(arena, "topic \"%s\" has no leader", metadata->topics->topic);
        else if (partition->isr_cnt < partition->replica_cnt)
            cause =
                arena_format(arena, "topic \"%s\" has only %d of its %d replicas in sync",
                             metadata->topics->topic, partition->isr_cnt, partition->replica_cnt);
    }
    rd_kafka_metadata_destroy(metadata);
    return cause;
}

/* Records never time out, so missing acknowledgements are the only sign of an outage. */
static void check_acknowledgements(KafkaProducer *self)
{
    if (self->stored_count != self->checked_count) {
        if (self->warned)
            log_info("Kafka is back");
        report_stall(self, NULL);
        self->warned = false;
        self->checked_count = self->stored_count;
        self->warning_due_ms = clock_ms() + FIRST_WARNING_MS;
        self->client.reason[0] = '\0';
    } else if (self->durable.pending && clock_due(&self->warning_due_ms, REMINDER_MS)) {
        self->warned = true;
        Arena arena = {0};
        const char *cause = explain_missing_acknowledgements(&self->client, &arena);
        report_stall(
            self, arena_format(&arena, "Kafka does not acknowledge what is sent to it: %s", cause));
        log_warning("waiting for Kafka to acknowledge; nothing is lost meanwhile: %s", cause);
        arena_free(&arena);
    }
}

static bool durable(Producer *producer, int timeout_ms, Durable *out, Error *err)
{
    KafkaProducer *self = (KafkaProducer *)producer;
    /* For room in a full queue, the first batch to be stored is enough. */
    bool wants_room = self->is_full && self->durable.pending;
    self->is_full = false;
    if (timeout_ms && self->durable.pending && !wants_room)
        rd_kafka_flush(self->client.handle, timeout_ms);
    if (!kafka_client_poll(&self->client, wants_room ? timeout_ms : 0, err))
        return false;
    check_acknowledgements(self);
    *out = self->durable;
    return true;
}

static void close_producer(Producer *producer)
{
    KafkaProducer *self = (KafkaProducer *)producer;
    report_stall(self, NULL);
    if (self->client.handle) {
        rd_kafka_purge(self->client.handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_poll(self->client.handle, 0);
    }
    kafka_client_close(&self->client);
    free(self);
}

Producer *kafka_producer_open(const KafkaOptions *options, int64_t batch_bytes,
                              const Cancel *cancel, Metrics *metrics, Error *err)
{
    char text[32];
    snprintf(text, sizeof text, "%d", (int)batch_bytes);
    rd_kafka_conf_t *conf = kafka_configure(options->config, RD_KAFKA_PRODUCER);
    rd_kafka_conf_set(conf, "message.max.bytes", text, NULL, 0);
    /* Five batches can be in flight, and librdkafka spins for as long as a sixth is ready. */
    snprintf(text, sizeof text, "%" PRId64, QUEUED_BATCHES * batch_bytes / 1024);
    if (!kafka_property(options->config, "queue.buffering.max.kbytes"))
        rd_kafka_conf_set(conf, "queue.buffering.max.kbytes", text, NULL, 0);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);

    KafkaProducer *self = memory_new(sizeof *self);
    self->metrics = metrics;
    self->producer =
        (Producer){.format = options->config->format == 2 ? FORMAT_PACKED : FORMAT_RECORDS,
                   .largest_record = (size_t)batch_bytes - KAFKA_ENVELOPE_BYTES,
                   .publish = publish,
                   .durable = durable,
                   .close = close_producer};
    KafkaMetadata cluster;
    if (kafka_client_open(&self->client, options, RD_KAFKA_PRODUCER, conf, cancel, err) &&
        kafka_client_metadata(&self->client, &cluster, err))
        return &self->producer;
    close_producer(&self->producer);
    return NULL;
}

Producer *kafka_open_producer(const Transport *transport, const Cancel *cancel, Metrics *metrics,
                              Error *err)
{
    const KafkaOptions *options = transport->settings;
    int64_t batch_bytes;
    if (!kafka_topic_prepare(options, cancel, &batch_bytes, err))
        return NULL;
    return kafka_producer_open(options, batch_bytes, cancel, metrics, err);
}

rd_kafka_topic_t *kafka_producer_topic(Producer *producer, const KafkaOptions *options, Error *err)
{
    KafkaClient *client = &((KafkaProducer *)producer)->client;
    KafkaMetadata cluster;
    if (!kafka_client_set_topic(client, options, err) ||
        !kafka_client_metadata(client, &cluster, err))
        return NULL;
    return rd_kafka_topic_new(client->handle, options->topic, NULL);
}

bool kafka_producer_send(Producer *producer, rd_kafka_topic_t *topic, int32_t partition,
                         const char *key, const char *data, size_t length, Error *err)
{
    for (Durable state;;) {
        bool queued = rd_kafka_produce(topic, partition, RD_KAFKA_MSG_F_COPY, (void *)data, length,
                                       key, key ? strlen(key) : 0, NULL) == 0;
        if (!account_for_produce((KafkaProducer *)producer, queued, err))
            return false;
        if (queued)
            return true;
        if (!durable(producer, WAIT_MS, &state, err))
            return false;
    }
}

bool kafka_producer_flush(Producer *producer, Error *err)
{
    for (Durable state = ((KafkaProducer *)producer)->durable; state.pending;)
        if (!durable(producer, WAIT_MS, &state, err))
            return false;
    return true;
}
