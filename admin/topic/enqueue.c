#include "admin/topic/enqueue.h"

#include "admin/record_file.h"
#include "common/format/codec.h"
#include "common/memory.h"
#include "common/text.h"
#include "common/transport/kafka/kafka.h"
#include "common/transport/topic_name.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DELIVERY_WAIT_MS = 50 };

typedef struct {
    EnqueueRequest request;
    KafkaOptions kafka;
    Buffer records; /* One after another. Each is a transaction. */
    size_t *ends;   /* Where each record ends in `records`. */
    size_t record_count;
    size_t capacity;
    size_t lcr_count;
} EnqueueBatch;

static bool check_topic_name(const Config *config, const char *topic, Error *err)
{
    if (!topic_name_is_valid(topic)) {
        error_set(err, ERROR_USAGE, "\"%s\" is not a name that Kafka allows", topic);
        return FAIL_HINT(err, "Use at most %d letters, digits, dots, _ and -.",
                         TOPIC_NAME_MAX_LENGTH);
    }
    /* One foreign record would stop every apply that reads a capture's topic. */
    if (config->apply.captured && text_same(topic, config->kafka.topic)) {
        error_set(err, ERROR_USAGE, "topic \"%s\" is for capture alone", topic);
        return FAIL_HINT(err, "Name another with --topic, or use the configuration of an apply "
                              "with \"captured: false\".");
    }
    return true;
}

static void end_record(EnqueueBatch *batch)
{
    batch->ends =
        memory_grow(batch->ends, batch->record_count, &batch->capacity, sizeof *batch->ends);
    batch->ends[batch->record_count++] = batch->records.length;
}

static void add_record(EnqueueBatch *batch, const char *json, size_t length, size_t lcr_count)
{
    batch->lcr_count += lcr_count;
    if (batch->request.one_transaction) {
        enqueued_transaction_add(&batch->records, json, length);
    } else {
        buffer_add(&batch->records, json, length);
        end_record(batch);
    }
}

static void add_message(EnqueueBatch *batch, const char *content, size_t length)
{
    Arena arena = {0};
    Buffer json = {0};
    LcrMessage message = {.prefix = batch->request.message_prefix,
                          .content = lcr_content(content, length, &arena)};
    enqueued_write_message(&json, &message);
    add_record(batch, json.data, json.length, 1);
    buffer_free(&json);
    arena_free(&arena);
}

static bool read_messages(EnqueueBatch *batch, RecordFile *file, Error *err)
{
    Record line;
    while (record_file_next_line(file, &line, err)) {
        if (!line.data)
            return true;
        add_message(batch, line.data, line.length);
    }
    return false;
}

static bool read_lcrs(EnqueueBatch *batch, RecordFile *file, Arena *arena, Error *err)
{
    Record record;
    Enqueued parsed;
    while (record_file_next(file, arena, &record, &parsed, err)) {
        if (!record.data)
            return true;
        if (!enqueued_check(parsed, err))
            return FAIL_CONTEXT(err, "%s:%" PRId64, file->name, record.offset);
        add_record(batch, record.data, record.length, parsed.count);
        arena_reset(arena);
    }
    return false;
}

static bool read_file(EnqueueBatch *batch, Error *err)
{
    RecordFile file;
    Arena arena = {0};
    bool ok = record_file_open(&file, batch->request.path, batch->request.cancel, err);
    if (ok) {
        ok = batch->request.message_prefix ? read_messages(batch, &file, err)
                                           : read_lcrs(batch, &file, &arena, err);
        if (!ok)
            error_context(err, "nothing was enqueued");
    }
    record_file_close(&file);
    arena_free(&arena);
    return ok;
}

static Record record_at(const EnqueueBatch *batch, size_t index)
{
    size_t start = index ? batch->ends[index - 1] : 0;
    return (Record){.data = batch->records.data + start, .length = batch->ends[index] - start};
}

static bool check_last_record(Consumer *consumer, const char *topic, Error *err)
{
    int64_t first;
    int64_t end;
    if (!consumer->bounds(consumer, &first, &end, err))
        return false;
    Record last = {0};
    if (first != end && !consumer_read_at(consumer, topic, end - 1, &last, err))
        return false;
    Arena arena = {0};
    MessageHeaders headers;
    Error ignored;
    bool is_captured = last.data && codec_read_headers(last.data, last.length, FORMAT_RECORDS,
                                                       &arena, &headers, &ignored);
    arena_free(&arena);
    if (!is_captured)
        return true;
    error_set(err, ERROR_USAGE, "topic \"%s\" holds the stream of a capture", topic);
    return FAIL_HINT(err, "Enqueued records need a topic of their own.");
}

/* Unless the configuration reserves the topic for enqueued records, it may be another capture's. */
static bool check_topic_content(const EnqueueBatch *batch, Error *err)
{
    if (!batch->request.config->apply.captured && !batch->request.topic)
        return true;
    KafkaOptions kafka = batch->kafka;
    kafka.reports_end = true;
    Transport transport = kafka_transport(&kafka);
    Consumer *consumer = transport.open_consumer(&transport, batch->request.cancel, err);
    if (!consumer)
        return false;
    bool ok = check_last_record(consumer, kafka.topic, err);
    consumer->close(consumer);
    return ok;
}

static bool check_sizes(const EnqueueBatch *batch, size_t limit, Error *err)
{
    for (size_t i = 0; i < batch->record_count; i++) {
        size_t length = record_at(batch, i).length;
        if (length <= limit)
            continue;
        error_set(
            err, ERROR_USAGE,
            "nothing was enqueued: transaction %zu has %zu bytes, and the topic's limit is %zu",
            i + 1, length, limit);
        return FAIL_HINT(err, "Split it, or raise max.message.bytes on the topic and "
                              "message.max.bytes in kafka.properties.");
    }
    return true;
}

/* Each record is marked with its number, so `durable->position` counts those that are stored. */
static bool send_records(const EnqueueBatch *batch, Producer *producer, Durable *durable,
                         Error *err)
{
    for (size_t sent = 0; sent < batch->record_count;) {
        Record record = record_at(batch, sent);
        bool queued = false;
        if (!producer->publish(producer, record.data, record.length, (Position){.scn = sent + 1},
                               &queued, err))
            return false;
        if (queued)
            sent++;
        else if (!producer->durable(producer, DELIVERY_WAIT_MS, durable, err))
            return false;
    }
    while (durable->position < batch->record_count)
        if (!producer->durable(producer, DELIVERY_WAIT_MS, durable, err))
            return false;
    return true;
}

static bool check_and_send(const EnqueueBatch *batch, Producer *producer, Error *err)
{
    if (!check_topic_content(batch, err))
        return false;
    if (!check_sizes(batch, producer->largest_record, err))
        return false;
    Durable durable = {0};
    if (send_records(batch, producer, &durable, err))
        return true;
    return FAIL_HINT(
        err,
        "The first %" PRIu64
        " transactions are in the topic, and perhaps some more; see \"millrace tail\".",
        durable.position);
}

static bool publish(EnqueueBatch *batch, EnqueueResult *result, Error *err)
{
    if (batch->request.one_transaction && batch->lcr_count) {
        enqueued_transaction_end(&batch->records);
        end_record(batch);
    }
    *result = (EnqueueResult){
        .topic = batch->kafka.topic, .transactions = batch->record_count, .lcrs = batch->lcr_count};
    Transport transport = kafka_transport(&batch->kafka);
    Producer *producer = transport.open_producer(&transport, batch->request.cancel, NULL, err);
    if (!producer)
        return false;
    bool ok = check_and_send(batch, producer, err);
    producer->close(producer);
    return ok;
}

bool enqueue_file(const EnqueueRequest *request, EnqueueResult *result, Error *err)
{
    EnqueueBatch batch = {.request = *request, .kafka = kafka_options(request->config)};
    if (request->topic)
        batch.kafka.topic = request->topic;
    if (!check_topic_name(request->config, batch.kafka.topic, err))
        return false;

    bool ok = read_file(&batch, err);
    if (ok)
        ok = publish(&batch, result, err);
    buffer_free(&batch.records);
    free(batch.ends);
    return ok;
}
