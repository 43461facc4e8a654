#include "capture/source/history.h"

#include "capture/source/change_source.h"
#include "capture/source/wal/commit_search.h"
#include "capture/sql.h"
#include "common/clock.h"
#include "common/format/codec.h"
#include "common/monitor/metrics.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_FOREIGN_RECORDS = 10000, TARGET_TIMEOUT_MS = 5000 };

static StreamEnd end_at(const LcrHeader *header)
{
    StreamEnd end = {.epoch = header->epoch,
                     .position = header->position,
                     .is_whole = header->last,
                     .last_commit = header->last_commit};
    text_copy(end.stream, sizeof end.stream, header->stream);
    if (header->xid)
        end.last_commit = (SourceCommit){.scn = header->position.scn,
                                         .time_us = (uint64_t)clock_parse(header->time)};
    return end;
}

/* Leaves `header->stream` NULL for a record that is not of this stream. */
static bool read_own(const Source *source, const Transport *transport, Consumer *consumer,
                     int64_t offset, Arena *arena, LcrHeader *header, Error *err)
{
    Record record;
    arena_reset(arena);
    if (!consumer_read_at(consumer, transport->topic, offset, &record, err))
        return false;
    MessageHeaders headers;
    bool is_own =
        record.data &&
        codec_read_headers(record.data, record.length, consumer->format, arena, &headers, err) &&
        strcmp(headers.last.stream, source->stream) == 0;
    *header = is_own ? headers.last : (LcrHeader){0};
    return true;
}

/* Searches backwards, past foreign records. */
static bool read_topic_end(const Source *source, const Transport *transport, StreamEnd *end,
                           bool *is_empty, Error *err)
{
    Consumer *consumer = transport->open_consumer(transport, source->pg.cancel, err);
    Arena arena = {0};
    LcrHeader header = {0};
    int64_t first = 0;
    int64_t offset = 0;
    bool ok = consumer && consumer->bounds(consumer, &first, &offset, err);
    *is_empty = first == offset;
    for (int left = source->slot_ready ? MOST_FOREIGN_RECORDS : 1;
         ok && !header.stream && left && offset > first; left--)
        ok = read_own(source, transport, consumer, --offset, &arena, &header, err);
    if (ok && header.stream) {
        *end = end_at(&header);
        /* Snapshot logs may have been filling since then. */
        int64_t last_us = clock_parse(header.time);
        if (!source->method->has_slot && last_us)
            metrics_fall_behind(source->metrics, last_us);
        /* Of a copy's chunk in format 1, only the first record names the commit. */
        if (!header.xid && !header.last_commit.scn && header.seq &&
            offset - first >= (int64_t)header.seq) {
            ok = read_own(source, transport, consumer, offset - (int64_t)header.seq, &arena,
                          &header, err);
            if (ok && header.stream && header.position.scn == end->position.scn)
                end->last_commit = header.last_commit;
        }
    }
    if (consumer)
        consumer->close(consumer);
    arena_free(&arena);
    return ok;
}

static bool read_target_end(const Source *source, const Transport *transport, const Cancel *cancel,
                            StreamEnd *end, Error *err)
{
    Arena arena = {0};
    LcrHeader last;
    bool ok = transport->read_applied(source->config, cancel, &arena, &last, err);
    if (ok && last.position.scn)
        *end = end_at(&last);
    arena_free(&arena);
    return ok;
}

/* With a broker capture does not depend on the target, and needs its answer only if the source's
 * server has started anew, as it does for a restore. */
static bool ask_target_instead(Source *source, const Transport *transport, StreamEnd *end,
                               Error *err)
{
    const Config *config = source->config;
    Cancel timeout;
    bool is_same_server;
    cancel_init(&timeout, source->pg.cancel);
    timeout.deadline_ms = clock_ms() + TARGET_TIMEOUT_MS;
    bool has_answered = config->target && read_target_end(source, transport, &timeout, end, err);
    cancel_free(&timeout);
    if (strcmp(end->stream, source->stream) != 0)
        *end = (StreamEnd){0};
    if (has_answered)
        return true;
    if (!pg_query_bool(
            &source->pg,
            "SELECT server_start = pg_postmaster_start_time() FROM millrace.capture WHERE name "
            "= $1",
            PG_ARGS(config->name), &is_same_server, err))
        return false;
    if (is_same_server)
        return true;
    error_set(err, config->target ? ERROR_OUTAGE : ERROR_SETUP,
              "the source's server has restarted, and with the topic empty and %s, capture cannot "
              "tell whether it was restored",
              config->target ? "no answer from the target" : "no target to ask");
    return FAIL_HINT(
        err,
        "If it was, start over. If not, run UPDATE millrace.capture SET server_start = "
        "DEFAULT WHERE name = '%s' on the source.",
        config->name);
}

/* A new stream must not spoil the topic or the target of another. */
static bool find_end(Source *source, const Transport *transport, StreamEnd *end, Error *err)
{
    const Config *config = source->config;
    bool is_empty;
    if (!config->kafka.brokers) {
        if (!read_target_end(source, transport, source->pg.cancel, end, err))
            return false;
        if (!*end->stream || strcmp(end->stream, source->stream) == 0)
            return true;
        error_set(err, ERROR_SETUP, "apply \"%s\" on the target follows another stream",
                  config->apply.name);
        return FAIL_HINT(err, HINT_START_OVER, config->name, config->apply.name);
    }
    if (!read_topic_end(source, transport, end, &is_empty, err))
        return false;
    if (is_empty)
        return source->has_published ? ask_target_instead(source, transport, end, err) : true;
    if (*end->stream)
        return true;
    error_set(err, ERROR_SETUP, "topic \"%s\" already holds another stream", transport->topic);
    return FAIL_HINT(
        err, "Set kafka.topic to a new name, or delete the topic if nothing needs it any more.");
}

/* Sets `*scn` to where timeline `current` left `earlier`, or to 0 if it does not descend from that.
 */
static bool read_timeline_fork(Pg *replication, uint64_t current, uint64_t earlier, uint64_t *scn,
                               Error *err)
{
    char text[64];
    *scn = 0;
    if (current < earlier)
        return true;
    snprintf(text, sizeof text, "TIMELINE_HISTORY %" PRIu64, current);
    PGresult *result = pg_query(replication, text, NULL, err);
    if (!result)
        return FAIL_CONTEXT(err, "could not read the history of the source's timeline");
    /* Each line has a timeline, the LSN at which it was left, and a reason. */
    for (const char *line = pg_text(result, 0, "content"); *line; line += strcspn(line, "\n")) {
        char *rest;
        line += strspn(line, "\n");
        if (strtoull(line, &rest, 10) == earlier && sscanf(rest, "%32s", text) == 1 &&
            !lsn_parse(text, scn))
            *scn = 0;
    }
    PQclear(result);
    return true;
}

/* A new timeline soon reaches the same positions, with other changes at them. */
static bool find_fork(Source *source, uint64_t *scn, Error *err)
{
    *scn = INT64_MAX;
    if (!source->last_timeline || source->last_timeline == source->timeline)
        return true;
    Pg replication = {0};
    bool ok = lease_connect(source->lease, LEASE_REPLICATION, &replication, err);
    if (ok)
        ok = read_timeline_fork(&replication, source->timeline, source->last_timeline, scn, err);
    pg_close(&replication);
    return ok;
}

static bool is_in_history(Source *source, const StreamEnd *end, bool *is_in, Error *err)
{
    uint64_t fork_scn;
    if (!find_fork(source, &fork_scn, err))
        return false;
    if (!pg_query_bool(&source->pg, sql_capture_could_have_published,
                       PG_ARGS(source->config->name, pg_number(end->epoch).text,
                               pg_number(end->position.scn).text, pg_number(fork_scn).text),
                       is_in, err))
        return false;
    /* Version 0.1.0 named no commit in its synthetic transactions. */
    if (!*is_in || !source->method->has_slot || source->needs_new_slot || !end->last_commit.scn ||
        end->position.scn <= source->resume.scn)
        return true;
    return commit_search(source, end->last_commit, end->position.scn, is_in, err);
}

bool history_check(Source *source, const Transport *transport, const StreamEnd *sent, Error *err)
{
    StreamEnd stored = {0};
    bool is_in;
    if (!find_end(source, transport, &stored, err))
        return false;
    if (stored.is_whole && position_before(source->delivered, stored.position))
        source->delivered = stored.position;
    bool is_further =
        strcmp(sent->stream, source->stream) == 0 && sent->position.scn > stored.position.scn;
    StreamEnd end = is_further ? *sent : stored;
    end.epoch = end.epoch > stored.epoch ? end.epoch : stored.epoch;
    if (!*end.stream)
        return true;
    if (!is_in_history(source, &end, &is_in, err))
        return false;
    if (!is_in)
        return source_refuse_rewound(source, err);
    return true;
}

/* Sets `*epoch` to 0 if the record is gone, or is not of this stream. */
static bool read_epoch_at(const Source *source, const Transport *transport, int64_t offset,
                          uint64_t *epoch, Error *err)
{
    Consumer *consumer = transport->open_consumer(transport, source->pg.cancel, err);
    if (!consumer)
        return false;
    Arena arena = {0};
    LcrHeader header = {0};
    int64_t first;
    int64_t end;
    bool ok = consumer->bounds(consumer, &first, &end, err);
    if (ok && offset >= first)
        ok = read_own(source, transport, consumer, offset, &arena, &header, err);
    *epoch = header.stream ? header.epoch : 0;
    consumer->close(consumer);
    arena_free(&arena);
    return ok;
}

bool history_check_foreign(Source *source, const Transport *transport, int64_t offset, Error *err)
{
    uint64_t epoch;
    if (!read_epoch_at(source, transport, offset, &epoch, err))
        return false;
    /* Our own predecessor or successor took its epoch from this source, which thus knows it. */
    bool is_copy;
    if (!pg_query_bool(&source->pg,
                       "UPDATE millrace.capture SET rewound = true WHERE name = $1 AND epoch < $2 "
                       "RETURNING true",
                       PG_ARGS(source->config->name, pg_number(epoch).text), &is_copy, err))
        return false;
    if (!is_copy)
        return true;
    error_set(err, ERROR_SETUP,
              "a capture on a physical copy of the source has taken topic \"%s\" over",
              transport->topic);
    error_detail(err, "Readers follow that copy now. Stop its capture, or give it another topic.");
    return FAIL_HINT(err, HINT_START_OVER, source->config->name, source->config->apply.name);
}
