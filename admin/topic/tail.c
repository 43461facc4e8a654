#include "admin/topic/tail.h"

#include "common/format/codec.h"
#include "common/format/enqueued.h"
#include "common/memory.h"
#include "common/transport/kafka/kafka.h"

#include <inttypes.h>
#include <stdlib.h>

enum { READ_TIMEOUT_MS = 500, MAX_EMPTY_READS = 30, FIRST_WINDOW = 64, WINDOW_GROWTH = 8 };

struct TailReader {
    TailRequest request;
    Consumer *consumer;
    bool accepts_enqueued;

    /* The range of offsets being read. `end` is INT64_MAX when following. */
    int64_t next_offset;
    int64_t end;
    int empty_reads;
    int64_t items_to_skip;

    Decoder *decoder;
    Record record; /* Open in the decoder, if it has data. */
    Arena arena;   /* For the last item. */
    Decoded decoded;
    Error problem;
};

static bool start_range(TailReader *reader, int64_t start, int64_t end, Error *err)
{
    reader->next_offset = start;
    reader->end = end;
    reader->empty_reads = 0;
    decoder_free(reader->decoder);
    reader->decoder = decoder_new(NULL, FORMAT_RECORDS);
    if (start >= end)
        return true;
    return reader->consumer->rewind(reader->consumer, start, err);
}

/* The decoder has refused the record. It may still be one that a user enqueued. */
static TailItem undecoded_item(TailReader *reader, Record record)
{
    Enqueued enqueued;
    if (reader->accepts_enqueued &&
        enqueued_parse(record.data, record.length, &reader->arena, &enqueued, &reader->problem))
        return (TailItem){.kind = TAIL_CHANGES,
                          .offset = record.offset,
                          .lcrs = enqueued.lcrs,
                          .count = enqueued.count,
                          .json = record.data,
                          .json_length = record.length};
    return (TailItem){
        .kind = TAIL_INVALID, .offset = record.offset, .problem = reader->problem.message};
}

/* Returns false if the open record has no more items. */
static bool decode_item(TailReader *reader, TailItem *item)
{
    arena_reset(&reader->arena);
    if (!decoder_next(reader->decoder, &reader->arena, &reader->decoded, &reader->problem)) {
        *item = undecoded_item(reader, reader->record);
        reader->record.data = NULL;
        return true;
    }
    if (!reader->decoded.has_change) {
        reader->record.data = NULL;
        return false;
    }
    const char *json = lcr_ref_text(reader->decoded.ref, &reader->arena);
    *item = (TailItem){.kind = TAIL_CHANGES,
                       .offset = reader->record.offset,
                       .lcrs = &reader->decoded.lcr,
                       .count = 1,
                       .json = json,
                       .json_length = strlen(json)};
    return true;
}

/* Opens the next record in the decoder, if one of the range has arrived. */
static bool read_record(TailReader *reader, Error *err)
{
    Record record;
    int timeout_ms = reader->empty_reads ? READ_TIMEOUT_MS : 0;
    if (!cancel_check(reader->request.cancel, err))
        return false;
    if (!reader->consumer->read(reader->consumer, timeout_ms, &record, err))
        return false;
    if (record.data) {
        reader->empty_reads = 0;
        reader->next_offset = record.offset + 1;
    } else if (record.offset > reader->next_offset) {
        reader->next_offset = record.offset;
    } else if (reader->empty_reads < MAX_EMPTY_READS) {
        reader->empty_reads++;
    } else if (reader->end != INT64_MAX) {
        return FAIL(err, ERROR_OUTAGE, "Kafka stopped sending before the end of the topic");
    }
    if (record.data && record.offset < reader->end) {
        reader->record = record;
        decoder_open(reader->decoder, record.data, record.length);
    }
    return true;
}

static bool is_filtered_out(const TailReader *reader, const TailItem *item)
{
    return item->kind == TAIL_CHANGES && item->lcrs->op == LCR_HEARTBEAT &&
           !reader->request.include_heartbeats;
}

bool tail_next(TailReader *reader, TailItem *item, Error *err)
{
    for (;;) {
        if (reader->record.data) {
            if (!decode_item(reader, item) || is_filtered_out(reader, item))
                continue;
            if (!reader->items_to_skip)
                return true;
            reader->items_to_skip--;
        } else if (reader->next_offset >= reader->end) {
            *item = (TailItem){.kind = TAIL_END};
            return true;
        } else if (!read_record(reader, err)) {
            return false;
        } else if (reader->empty_reads) {
            *item = (TailItem){.kind = TAIL_IDLE};
            return true;
        }
    }
}

static bool count_items(TailReader *reader, int64_t start, int64_t end, int64_t *count, Error *err)
{
    *count = 0;
    if (!start_range(reader, start, end, err))
        return false;
    TailItem item;
    while (tail_next(reader, &item, err)) {
        if (item.kind == TAIL_END)
            return true;
        if (item.kind != TAIL_IDLE)
            ++*count;
    }
    return false;
}

/* A message may have thousands of items or none, so it goes further back until it finds enough. */
static bool find_last_items(TailReader *reader, int64_t first, int64_t end, int64_t *start,
                            Error *err)
{
    int64_t wanted = reader->request.last_count;
    int64_t found = 0;
    *start = end;
    for (int64_t window = FIRST_WINDOW; *start > first && found < wanted; window *= WINDOW_GROWTH) {
        *start = end - first > window ? end - window : first;
        if (!count_items(reader, *start, end, &found, err))
            return false;
    }
    reader->items_to_skip = found > wanted ? found - wanted : 0;
    return true;
}

static bool seek_to_start(TailReader *reader, Error *err)
{
    const TailRequest *request = &reader->request;
    int64_t first;
    int64_t end;
    if (!reader->consumer->bounds(reader->consumer, &first, &end, err))
        return false;
    int64_t start = request->offset < first ? first : request->offset;
    if (start > end)
        return FAIL(err, ERROR_USAGE, "--offset is past the end of the topic, which is at %" PRId64,
                    end);
    if (request->offset < 0 && !find_last_items(reader, first, end, &start, err))
        return false;
    return start_range(reader, start, request->follow ? INT64_MAX : end, err);
}

TailReader *tail_open(const TailRequest *request, Error *err)
{
    /* Any topic but a capture's may have enqueued records, and offsets that hold no record. */
    bool is_captures_topic = request->config->apply.captured && !request->topic;
    KafkaOptions kafka = kafka_read_only_options(request->config);
    kafka.reports_end = !is_captures_topic;
    kafka.partitions_hint = "Choose one with --partition, counting from 0.";
    if (request->topic)
        kafka.topic = request->topic;
    if (request->partition >= 0) {
        kafka.partitions = 1;
        kafka.partition = request->partition;
    }
    Transport transport = kafka_transport(&kafka);
    Consumer *consumer = transport.open_consumer(&transport, request->cancel, err);
    if (!consumer)
        return NULL;

    TailReader *reader = memory_new(sizeof *reader);
    *reader = (TailReader){
        .request = *request, .consumer = consumer, .accepts_enqueued = !is_captures_topic};
    if (seek_to_start(reader, err))
        return reader;
    tail_close(reader);
    return NULL;
}

void tail_close(TailReader *reader)
{
    if (!reader)
        return;
    reader->consumer->close(reader->consumer);
    decoder_free(reader->decoder);
    arena_free(&reader->arena);
    free(reader);
}
