#include "apply/read/record_reader.h"

#include "apply/bind/table_overrides.h"
#include "apply/execute/failure_context.h"
#include "apply/read/stop_points.h"
#include "apply/read/upstream.h"
#include "common/format/enqueued.h"
#include "common/memory.h"
#include "common/text.h"

#include <assert.h>
#include <stdlib.h>

RecordReader record_reader_new(const ApplyRound *round, Assembler *assembler)
{
    Sequencer *sequencer = memory_new(sizeof *sequencer);
    *sequencer = round->progress->watermark;
    return (RecordReader){
        .round = round,
        .assembler = assembler,
        .rule_filter = rule_filter_new(round->job.rules),
        .sequencer = sequencer,
        .decoder =
            decoder_new(sequencer, round->consumer ? round->consumer->format : FORMAT_RECORDS),
        .loop_filter = {.progress = round->progress, .pg = round->control},
        .route_producer = {.config = &round->job.config->kafka,
                           .cancel = round->reader_cancel,
                           .metrics = round->metrics},
        .has_stream = sequencer->stream[0] != '\0',
        .txns_left = round->job.txns_left};
}

void record_reader_free(RecordReader *reader)
{
    route_producer_close(&reader->route_producer);
    loop_filter_free(&reader->loop_filter);
    rule_filter_free(reader->rule_filter);
    decoder_free(reader->decoder);
    free(reader->sequencer);
    arena_free(&reader->scratch);
}

void record_reader_hint_gap(const RecordReader *reader, Error *err)
{
    const Config *config = reader->round->job.config;
    if (err->kind != ERROR_SETUP || *err->hint)
        return;
    if (config->apply.captured && !config->kafka.brokers)
        error_detail(err, "Without a broker, this means that the target has lost commits: it was "
                          "restored, or a standby was promoted that lacked them.");
    if (config->apply.captured)
        error_hint(err, HINT_START_OVER, config->name, config->apply.name);
    else
        error_hint(err,
                   "To take the topic up from its oldest record, run SELECT "
                   "millrace.reset_apply('%s') on the target.",
                   config->apply.name);
}

static bool adopt_stream(RecordReader *reader, Error *err)
{
    const ApplyRound *round = reader->round;
    if (!reader->has_stream)
        reader->has_stream = progress_adopt_stream(round->progress, round->control,
                                                   reader->sequencer->stream, round->topic, err);
    return reader->has_stream;
}

static bool begin_txn(RecordReader *reader, const Lcr *lcr, Position after, Error *err)
{
    assert(!reader->assembler->txn);
    int64_t offset = reader->record.offset;
    if (!loop_filter_is_own(&reader->loop_filter, &lcr->header, &reader->is_own, err))
        return false;
    assembler_begin(
        reader->assembler,
        (TxnHead){.after = after, .last_commit = lcr->header.last_commit, .first_offset = offset},
        lcr);
    if (lcr->header.time && strlen(lcr->header.time) < sizeof reader->last_time)
        memcpy(reader->last_time, lcr->header.time, strlen(lcr->header.time) + 1);
    /* An applied transaction is still scheduled, empty, so that the watermark passes it. */
    reader->is_applied = progress_has(reader->round->progress, lcr->header.position);
    reader->ignored += reader->is_applied;
    return true;
}

static ReadResult end_txn(RecordReader *reader, int64_t next_offset)
{
    bool has_ddl = reader->assembler->txn->has_ddl;
    reader->txns_left -= txn_counts_toward_limit(reader->assembler->txn);
    assembler_end(reader->assembler, next_offset);
    if (!reader->txns_left) {
        reader->end = stop_point_transaction_limit(reader->round->config);
        return READ_STOP;
    }
    if (change_builder_is_oversized(reader->assembler->builder)) {
        reader->end = session_restart("too many different statements are prepared");
        return READ_STOP;
    }
    return has_ddl ? READ_AWAIT_DDL : READ_CONTINUE;
}

/* `ref` is the LCR as it was read, or refers to nothing. */
static bool deliver(RecordReader *reader, const FilterResult *filtered, LcrRef ref, Error *err)
{
    for (RuleOutput *output = filtered->executed; output; output = output->next)
        if (!assembler_add_ruled(reader->assembler, &output->lcr,
                                 output->changed ? (LcrRef){0} : ref, &reader->scratch, err))
            return false;
    return route_producer_send(&reader->route_producer, filtered->routed, err);
}

static bool take_change(RecordReader *reader, const Decoded *decoded, Error *err)
{
    if (!reader->round->job.rules->path && !decoded->lcr.header.origin)
        return assembler_add(reader->assembler, &decoded->lcr, decoded->ref, err);
    FilterResult filtered;
    if (!rule_filter_apply(reader->rule_filter, &decoded->lcr, &reader->scratch, &filtered, err))
        return false;
    return deliver(reader, &filtered, decoded->ref, err);
}

/* A change that has passed through the target before is skipped, except a TRUNCATE, which has to
 * be reconciled with concurrent writes. If capture's rules dropped the TRUNCATE because of its tag,
 * a heartbeat names its tables. */
static bool take_own_change(RecordReader *reader, const Decoded *decoded, Error *err)
{
    Lcr lcr = decoded->lcr;
    if (lcr.op == LCR_HEARTBEAT) {
        LcrTableList tables = lcr_heartbeat(&lcr)->truncated;
        lcr = (Lcr){.header = lcr.header, .op = LCR_TRUNCATE, .as.truncate.tables = tables};
    }
    if (lcr.op != LCR_TRUNCATE || !lcr_truncate(&lcr)->tables.count)
        return true;
    lcr_truncate(&lcr)->is_echo = true;
    FilterResult filtered;
    if (!rule_filter_apply(reader->rule_filter, &lcr, &reader->scratch, &filtered, err))
        return false;
    /* The concurrent writes had no tag, so the rules may have passed them and not the TRUNCATE. */
    lcr.header.tag = NULL;
    if (!filtered.executed &&
        !rule_filter_apply(reader->rule_filter, &lcr, &reader->scratch, &filtered, err))
        return false;
    filtered.routed = NULL;
    return deliver(reader, &filtered, (LcrRef){0}, err);
}

/* `after` is the last transaction that had ended before this change. */
static ReadResult read_change(RecordReader *reader, const Decoded *decoded, Position after,
                              Error *err)
{
    const Lcr *lcr = &decoded->lcr;
    const ApplyRound *round = reader->round;
    if (!upstream_note(round->control, round->user_reads, round->config->name, lcr,
                       &reader->upstream, err))
        return READ_FAILED;
    if (!reader->assembler->txn) {
        if (stop_point_is_maximum_scn(round->config, lcr, &reader->end))
            return READ_STOP;
        if (!begin_txn(reader, lcr, after, err))
            return READ_FAILED;
    }
    if (!reader->is_applied) {
        bool ok = reader->is_own ? take_own_change(reader, decoded, err)
                                 : take_change(reader, decoded, err);
        if (!ok) {
            failure_context_transaction(&reader->assembler->txn->head, round->topic, err);
            return READ_FAILED;
        }
    }
    reader->changes++;
    if (!lcr->header.last)
        return READ_CONTINUE;
    /* A restart in the middle of a message reads it again, and skips what is applied. */
    return end_txn(reader, reader->record.offset + decoded->ends_message);
}

static ReadResult read_captured(RecordReader *reader, Error *err)
{
    ReadResult result = READ_CONTINUE;
    while (result == READ_CONTINUE) {
        Position after = reader->sequencer->finished;
        Decoded decoded;
        arena_reset(&reader->scratch);
        if (!decoder_next(reader->decoder, &reader->scratch, &decoded, err)) {
            decoder_locate_error(&decoded, reader->record.offset, reader->round->topic, err);
            record_reader_hint_gap(reader, err);
            return READ_FAILED;
        }
        if (!adopt_stream(reader, err))
            return READ_FAILED;
        if (decoded.discard)
            assembler_discard(reader->assembler);
        if (!decoded.has_change)
            break;
        result = read_change(reader, &decoded, after, err);
    }
    return result;
}

/* Gives the target's key to the rows that name none. This comes before the rules, which route by
 * the key. */
static bool complete_keys(RecordReader *reader, Enqueued enqueued, Error *err)
{
    for (Lcr *lcr = enqueued.lcrs; lcr < enqueued.lcrs + enqueued.count; lcr++) {
        if (!lcr_op_is_dml(lcr->op) || lcr_row(lcr)->key.names)
            continue;
        const TargetTable *table =
            change_builder_table(reader->assembler->builder,
                                 (LcrTable){.schema = lcr->schema, .table = lcr->table}, err);
        if (!table)
            return false;
        table_overrides_complete_key(table, lcr, &reader->scratch);
    }
    return true;
}

/* Returns what the rules make of each LCR, or NULL. */
static FilterResult *filter_enqueued(RecordReader *reader, Enqueued enqueued, uint64_t scn,
                                     Error *err)
{
    FilterResult *filtered = ARENA_NEW(&reader->scratch, FilterResult, enqueued.count);
    enqueued_frame(
        enqueued,
        arena_format(&reader->scratch, "%s-" ENQUEUED_STREAM, reader->round->progress->own_id.text),
        scn);
    for (size_t i = 0; i < enqueued.count; i++)
        if (!rule_filter_apply(reader->rule_filter, &enqueued.lcrs[i], &reader->scratch,
                               &filtered[i], err))
            return NULL;
    return filtered;
}

/* A record that is invalid, or that the rules refuse, is replaced by an LCR that will be parked.
 * Returns what the rules make of each LCR of `*enqueued`, or NULL. */
static FilterResult *parse_and_filter(RecordReader *reader, Enqueued *enqueued, uint64_t scn,
                                      Error *err)
{
    const Record *record = &reader->record;
    bool is_valid = true;
    if (record->data)
        is_valid = enqueued_parse(record->data, record->length, &reader->scratch, enqueued, err) &&
                   enqueued_check(*enqueued, err);
    if (is_valid) {
        if (!complete_keys(reader, *enqueued, err))
            return NULL;
        FilterResult *filtered = filter_enqueued(reader, *enqueued, scn, err);
        if (filtered)
            return filtered;
    }
    *enqueued = enqueued_invalid(record->data, record->length, err, &reader->scratch);
    return filter_enqueued(reader, *enqueued, scn, err);
}

/* An enqueued record is one transaction, whose scn is the offset after it. The end of the topic
 * counts as an empty one, since Kafka's own transactions leave offsets without a record. */
static ReadResult read_enqueued(RecordReader *reader, Error *err)
{
    Sequencer *sequencer = reader->sequencer;
    Position after = sequencer->finished;
    uint64_t scn = (uint64_t)reader->record.offset + (reader->record.data != NULL);
    if (scn <= after.scn)
        return READ_CONTINUE;
    Lcr heartbeat = {.op = LCR_HEARTBEAT};
    Enqueued enqueued = {.lcrs = &heartbeat, .count = 1};
    FilterResult *filtered = parse_and_filter(reader, &enqueued, scn, err);
    if (!filtered)
        return READ_FAILED;
    text_copy(sequencer->stream, sizeof sequencer->stream, ENQUEUED_STREAM);
    if (!adopt_stream(reader, err))
        return READ_FAILED;
    if (stop_point_is_maximum_scn(reader->round->config, enqueued.lcrs, &reader->end))
        return READ_STOP;
    if (!begin_txn(reader, enqueued.lcrs, after, err))
        return READ_FAILED;
    for (size_t i = 0; i < enqueued.count && !reader->is_applied; i++)
        if (!deliver(reader, &filtered[i], (LcrRef){0}, err))
            return READ_FAILED;
    sequencer->finished = (Position){.scn = scn};
    reader->changes += (int64_t)enqueued.count;
    return end_txn(reader, (int64_t)scn);
}

void record_reader_open(RecordReader *reader, const Record *record)
{
    arena_reset(&reader->scratch);
    reader->record = *record;
    if (reader->round->config->captured && record->data)
        decoder_open(reader->decoder, record->data, record->length);
}

ReadResult record_reader_run(RecordReader *reader, Error *err)
{
    if (!reader->round->config->captured)
        return read_enqueued(reader, err);
    return reader->record.data ? read_captured(reader, err) : READ_CONTINUE;
}
