/* The Kafka Consumer. It reads one partition and joins no group, because its caller stores the
 * offset. */
#include "common/transport/kafka/kafka.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/transport/kafka/client.h"
#include "common/transport/kafka/topic.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    BOUNDS_TRIES = 10,
    BOUNDS_PAUSE_MS = 100,
    WAKE_CHECK_BYTES = 512 * 1024,
    WAKE_BELOW_RECORDS = 10000,
    WAKE_BELOW_BYTES = 8 * 1024 * 1024,
    QUEUE_MAY_FILL_BYTES = 1024 * 1024,
    FIXED_BACKOFF_VERSION = 0x02020000
};

typedef struct {
    Consumer consumer;
    KafkaClient client;
    rd_kafka_queue_t *queue;
    int filled_fd; /* Signalled when `queue` stops being empty. */
    bool started;
    bool warned;
    bool is_skipping_damaged; /* From a damaged batch until the next good record. */

    int64_t next_offset;
    int64_t fetched_upto;        /* As wake_fetcher_if_stalled() last saw it. */
    size_t bytes_since_empty;    /* Read since `queue` was last empty. */
    size_t unchecked_bytes;      /* Read since wake_fetcher_if_stalled() last ran... */
    size_t unchecked_records;    /* ...in this many records. */
    rd_kafka_message_t *message; /* Holds the data of the last Record returned. */
} KafkaConsumer;

static bool bounds(Consumer *consumer, int64_t *first, int64_t *end, Error *err)
{
    KafkaClient *client = &((KafkaConsumer *)consumer)->client;
    /* A new topic has no leader for a moment. */
    for (int tries = 1;; tries++) {
        rd_kafka_resp_err_t code = kafka_client_bounds(client, first, end);
        if (!code)
            return true;
        kafka_fail(client, "read", code, NULL, err);
        if (tries == BOUNDS_TRIES || err->kind != ERROR_OUTAGE)
            return false;
        if (!cancel_sleep(client->cancel, BOUNDS_PAUSE_MS, err))
            return false;
    }
}

static void release_message(KafkaConsumer *self)
{
    if (self->message)
        rd_kafka_message_destroy(self->message);
    self->message = NULL;
}

static void stop(KafkaConsumer *self)
{
    release_message(self);
    if (self->started)
        rd_kafka_consume_stop(self->client.topic, (int32_t)self->client.options.partition);
    self->started = false;
}

static bool rewind_consumer(Consumer *consumer, int64_t offset, Error *err)
{
    KafkaConsumer *self = (KafkaConsumer *)consumer;
    const char *topic = self->client.options.topic;
    int64_t first;
    int64_t end;
    stop(self);
    if (!bounds(consumer, &first, &end, err))
        return false;
    if (offset == OFFSET_OLDEST)
        offset = first;
    if (offset < first)
        return FAIL(err, ERROR_SETUP,
                    "gap in topic \"%s\": offsets %" PRId64 " to %" PRId64
                    " were deleted before they were read",
                    topic, offset, first - 1);
    if (offset > end)
        return FAIL(err, ERROR_SETUP,
                    "gap in topic \"%s\": it was read up to offset %" PRId64
                    " but now ends at %" PRId64 ", so it was recreated or lost records",
                    topic, offset, end);
    self->next_offset = offset;
    self->started =
        rd_kafka_consume_start_queue(self->client.topic, (int32_t)self->client.options.partition,
                                     offset, self->queue) == 0;
    if (!self->started)
        return kafka_fail(&self->client, "read", rd_kafka_last_error(), NULL, err);
    return true;
}

/* Before 2.2, librdkafka stops fetching for a second once its queue has been full, however soon the
 * queue is drained. Any request wakes the broker thread, so this sends one without waiting for the
 * answer. */
static void wake_fetcher_if_stalled(KafkaConsumer *self)
{
    const KafkaClient *client = &self->client;
    const char *topic = client->options.topic;
    int32_t partition = (int32_t)client->options.partition;
    const rd_kafka_metadata_t *metadata;
    size_t queued = rd_kafka_queue_length(self->queue);
    int64_t fetched_upto = self->next_offset + (int64_t)queued;
    int64_t first;
    int64_t end;
    /* While librdkafka is not fetching, its high watermark is out of date. */
    bool may_have_grown = !queued && self->bytes_since_empty >= QUEUE_MAY_FILL_BYTES;
    self->bytes_since_empty = queued ? self->bytes_since_empty : 0;
    bool is_fetching = queued && fetched_upto != self->fetched_upto;
    self->fetched_upto = fetched_upto;
    size_t record_bytes = self->unchecked_bytes / (self->unchecked_records + 1);
    bool has_plenty = queued >= WAKE_BELOW_RECORDS || queued * record_bytes >= WAKE_BELOW_BYTES;
    self->unchecked_bytes = self->unchecked_records = 0;
    if (rd_kafka_version() >= FIXED_BACKOFF_VERSION || has_plenty || is_fetching)
        return;
    if (rd_kafka_get_watermark_offsets(client->handle, topic, partition, &first, &end))
        return;
    if (fetched_upto >= end && !may_have_grown)
        return;
    if (!rd_kafka_metadata(client->handle, false, client->topic, &metadata, 0))
        rd_kafka_metadata_destroy(metadata);
}

static bool await_message(KafkaConsumer *self, int timeout_ms, Error *err)
{
    eventfd_t signals;
    wake_fetcher_if_stalled(self);
    if (!cancel_poll(self->client.cancel, self->filled_fd, POLLIN, timeout_ms, err) ||
        !kafka_client_poll(&self->client, 0, err))
        return false;
    eventfd_read(self->filled_fd, &signals);
    self->message = rd_kafka_consume_queue(self->queue, 0);
    if (self->client.all_down && !self->warned)
        log_warning("waiting for Kafka: %s", self->client.reason);
    self->warned |= self->client.all_down;
    self->client.all_down = false;
    return true;
}

static bool is_skipped(const KafkaConsumer *self, int64_t offset)
{
    const Map *offsets = self->client.options.skip_offsets;
    bool listed = offsets && map_get(offsets, (uint64_t)offset).number;
    if (listed && offset >= self->next_offset)
        log_warning("skipping offset %" PRId64 ", as apply.skip_offsets says", offset);
    return listed;
}

static bool is_damaged(const rd_kafka_message_t *message)
{
    return message->err == RD_KAFKA_RESP_ERR__BAD_MSG ||
           message->err == RD_KAFKA_RESP_ERR__BAD_COMPRESSION ||
           message->err == RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED;
}

/* librdkafka misreads what follows a damaged batch, and does not say where that ends. */
static bool skip_damaged(KafkaConsumer *self, const rd_kafka_message_t *message, Record *record,
                         Error *err)
{
    static const char placeholder[] = "damaged in Kafka";
    int64_t lost = message->offset > self->next_offset ? message->offset : self->next_offset;
    /* Records that users write have no sequence numbers to reveal a gap. A placeholder that cannot
     * be decoded makes apply park each lost one. */
    *record = self->client.options.is_user_written
                  ? (Record){.data = placeholder, .length = sizeof placeholder - 1, .offset = lost}
                  : (Record){.offset = lost + 1};
    self->is_skipping_damaged = is_skipped(self, message->offset);
    if (self->is_skipping_damaged)
        return rewind_consumer(&self->consumer, lost + 1, err);
    error_set(err, ERROR_SETUP, "the records at offset %" PRId64 " of topic \"%s\" are damaged: %s",
              message->offset, self->client.options.topic, rd_kafka_message_errstr(message));
    return FAIL_HINT(err,
                     "Make a sound replica the topic's leader. If there is none, add %" PRId64
                     " to apply.skip_offsets; apply then says what is missing.",
                     message->offset);
}

static bool read_record(Consumer *consumer, int timeout_ms, Record *record, Error *err)
{
    KafkaConsumer *self = (KafkaConsumer *)consumer;
    release_message(self);
    *record = (Record){0};
    self->message = rd_kafka_consume_queue(self->queue, 0);
    if (!self->message && timeout_ms && !await_message(self, timeout_ms, err))
        return false;
    const rd_kafka_message_t *message = self->message;
    if (!message)
        return true;
    if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        record->offset = self->next_offset = message->offset;
        return true;
    }
    if (is_damaged(message))
        return skip_damaged(self, message, record, err);
    if (self->is_skipping_damaged && message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
        return rewind_consumer(consumer, self->next_offset, err);
    self->is_skipping_damaged = false;
    if (!message->err && is_skipped(self, message->offset)) {
        record->offset = self->next_offset = message->offset + 1;
        return true;
    }
    /* This includes an offset that has expired. The next rewind then reports the gap. */
    if (message->err)
        return kafka_fail(&self->client, "read", message->err, rd_kafka_message_errstr(message),
                          err);
    if (self->warned)
        log_info("Kafka is back");
    self->warned = false;
    self->next_offset = message->offset + 1;
    self->bytes_since_empty += message->len;
    self->unchecked_bytes += message->len;
    self->unchecked_records++;
    if (self->unchecked_bytes >= WAKE_CHECK_BYTES)
        wake_fetcher_if_stalled(self);
    *record = (Record){.data = message->payload ? message->payload : "",
                       .length = message->len,
                       .offset = message->offset};
    return true;
}

static void close_consumer(Consumer *consumer)
{
    KafkaConsumer *self = (KafkaConsumer *)consumer;
    stop(self);
    if (self->queue)
        rd_kafka_queue_destroy(self->queue);
    kafka_client_close(&self->client);
    close(self->filled_fd);
    free(self);
}

static bool find_topic(KafkaClient *client, Error *err)
{
    KafkaMetadata cluster;
    int64_t batch_bytes;
    if (client->options.is_user_written)
        return kafka_topic_ensure(client, &cluster.partitions, &batch_bytes, err);
    if (!kafka_client_metadata(client, &cluster, err))
        return false;
    if (!cluster.partitions)
        return FAIL(err, ERROR_OUTAGE,
                    "Kafka topic \"%s\" does not exist; capture creates it when it starts",
                    client->options.topic);
    if (client->options.partition >= cluster.partitions)
        return FAIL(err, ERROR_USAGE, "Kafka topic \"%s\" has partitions 0 to %d",
                    client->options.topic, cluster.partitions - 1);
    return true;
}

Consumer *kafka_open_consumer(const Transport *transport, const Cancel *cancel, Error *err)
{
    const KafkaOptions *options = transport->settings;
    KafkaConsumer *self = memory_new(sizeof *self);
    self->consumer = (Consumer){.format = FORMAT_RECORDS,
                                .bounds = bounds,
                                .rewind = rewind_consumer,
                                .read = read_record,
                                .close = close_consumer};
    self->filled_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    rd_kafka_conf_t *conf = kafka_configure(options->config, RD_KAFKA_CONSUMER);
    rd_kafka_conf_set(conf, "enable.partition.eof", options->reports_end ? "true" : "false", NULL,
                      0);
    if (!kafka_client_open(&self->client, options, RD_KAFKA_CONSUMER, conf, cancel, err) ||
        !find_topic(&self->client, err)) {
        close_consumer(&self->consumer);
        return NULL;
    }
    self->queue = rd_kafka_queue_new(self->client.handle);
    rd_kafka_queue_io_event_enable(self->queue, self->filled_fd, &(eventfd_t){1},
                                   sizeof(eventfd_t));
    return &self->consumer;
}
