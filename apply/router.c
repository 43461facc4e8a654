#include "apply/router.h"

#include "apply/monitor/apply_monitor.h"
#include "apply/read/route_producer.h"
#include "apply/read/rule_filter.h"
#include "apply/read/stop_points.h"
#include "common/format/codec.h"
#include "common/format/lcr_text.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/service.h"
#include "common/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

enum {
    NOTE_VERSION = 1,
    FLUSH_CHANGES = 4096,
    IDLE_WAIT_MS = 500,
    STORING_WAIT_MS = 5,
    PROGRESS_US = 1000000
};

typedef struct {
    RuleLoader *loader;
    const Transport *transport;
    Metrics *metrics;
} RouterJob;

typedef struct {
    RuleLoader *loader;
    ConsumerGroup *group;
    Consumer *consumer;
    RuleFilter *rule_filter;
    RouteProducer route_producer;
    Sequencer sequencer;
    Decoder *decoder; /* It drives `sequencer`. */
    RouterPosition position;
    bool has_advanced; /* Since the position was last stored. */
    int changes;       /* Routed since then. */
    Arena scratch;
    Metrics *metrics;
    SessionEnd end; /* Set with ROUTE_AT_LIMIT. */
} Router;

typedef enum { ROUTE_CONTINUE, ROUTE_AT_LIMIT, ROUTE_FAILED } RouteResult;

ConsumerGroup *router_open_group(const Config *config, const Cancel *cancel, Arena *arena,
                                 Error *err)
{
    return consumer_group_open(
        &config->kafka, arena_format(arena, GROUP_NAME_FORMAT, config->apply.name), cancel, err);
}

static void write_note(const RouterPosition *position, CommittedOffset *committed)
{
    Buffer note = {0};
    buffer_format(&note,
                  "{\"v\":%d,\"epoch\":%" PRIu64 ",\"scn\":%" PRIu64 ",\"sub\":%" PRIu64
                  ",\"progress_us\":%" PRId64 ",\"version\":\"" MILLRACE_VERSION "\",\"stream\":",
                  NOTE_VERSION, position->epoch, position->finished.scn, position->finished.sub,
                  position->progress_us);
    lcr_write_string(&note, position->stream, strlen(position->stream));
    snprintf(committed->note, sizeof committed->note, "%s}", buffer_string(&note));
    buffer_free(&note);
}

/* Kafka's own tools set an offset without a note. */
bool router_read_position(ConsumerGroup *group, RouterPosition *position, Error *err)
{
    CommittedOffset committed;
    if (!consumer_group_read(group, &committed, err))
        return false;
    json_t *note = json_loads(committed.note, 0, NULL);
    json_int_t numbers[5] = {0};
    const char *stream = "";
    const char *version = "";
    json_unpack(note, "{s:I,s:I,s:I,s:I,s:s,s?I,s?s}", "v", &numbers[0], "epoch", &numbers[1],
                "scn", &numbers[2], "sub", &numbers[3], "stream", &stream, "progress_us",
                &numbers[4], "version", &version);
    *position =
        (RouterPosition){.offset = committed.offset,
                         .epoch = (uint64_t)numbers[1],
                         .finished = {.scn = (uint64_t)numbers[2], .sub = (uint64_t)numbers[3]},
                         .progress_us = numbers[4]};
    text_copy(position->stream, sizeof position->stream, stream);
    text_copy(position->version, sizeof position->version, version);
    json_decref(note);
    if (numbers[0] <= NOTE_VERSION)
        return true;
    error_set(err, ERROR_SETUP, "the place in the consumer group has a newer format");
    return FAIL_HINT(err, "Run the newer Millrace that last used this group.");
}

bool router_has_reached(ConsumerGroup *group, const char *stream, uint64_t scn, bool *reached,
                        Error *err)
{
    RouterPosition position;
    if (!router_read_position(group, &position, err))
        return false;
    *reached = strcmp(position.stream, stream) == 0 && position.finished.scn >= scn;
    return true;
}

static void hint_gap(Error *err)
{
    if (err->kind == ERROR_SETUP && !*err->hint)
        error_hint(err, "To go on without what is missing, set apply.start_scn past it. For a new "
                        "stream, set another apply.name.");
}

/* The router has no database to check rules against. */
static bool needs_no_check(void *context, const RuleFile *rules, Error *err)
{
    (void)context, (void)rules, (void)err;
    return true;
}

static bool reload_rules_if_due(Router *r, Error *err)
{
    if (!stop_point_is_reload(r->loader, r->rule_filter, r->sequencer.open))
        return true;
    if (!rule_loader_reload(r->loader, needs_no_check, NULL, err))
        return false;
    rule_filter_free(r->rule_filter);
    rule_loader_activate(r->loader);
    r->rule_filter = rule_filter_new(&r->loader->current);
    return true;
}

static void count_routed(Router *r, const Lcr *lcr)
{
    metrics_add(r->metrics, METRIC_CHANGES, !lcr->header.position.sub || lcr->op == LCR_COPY);
    metrics_add(r->metrics, METRIC_TRANSACTIONS, lcr->header.last && !lcr->header.position.sub);
}

static bool route_change(Router *r, const Decoded *decoded, int64_t offset, Error *err)
{
    const Lcr *lcr = &decoded->lcr;
    FilterResult filtered;
    if (!rule_filter_apply(r->rule_filter, lcr, &r->scratch, &filtered, err))
        return false;
    if (!route_producer_send(&r->route_producer, filtered.routed, err))
        return false;
    count_routed(r, lcr);
    r->changes++;
    if (lcr->header.last) {
        r->position.offset = offset + decoded->ends_message;
        r->position.epoch = r->sequencer.epoch;
        r->position.finished = r->sequencer.finished;
        text_copy(r->position.stream, sizeof r->position.stream, r->sequencer.stream);
        r->has_advanced = true;
    }
    return true;
}

static RouteResult route_record(Router *r, const Record *record, bool measures_lag, Error *err)
{
    const Config *config = r->loader->config;
    Decoded decoded;
    decoder_open(r->decoder, record->data, record->length);
    for (;; measures_lag = false) {
        arena_reset(&r->scratch);
        if (!decoder_next(r->decoder, &r->scratch, &decoded, err)) {
            hint_gap(err);
            break;
        }
        if (!decoded.has_change)
            return ROUTE_CONTINUE;
        if (stop_point_is_maximum_scn(&config->apply, &decoded.lcr, &r->end))
            return ROUTE_AT_LIMIT;
        if (!route_change(r, &decoded, record->offset, err))
            break;
        if (measures_lag)
            metrics_set(r->metrics, METRIC_BEHIND_US, clock_parse(decoded.lcr.header.time));
    }
    decoder_locate_error(&decoded, record->offset, config->kafka.topic, err);
    return ROUTE_FAILED;
}

/* Waits only for the first record, and measures the lag at it. */
static RouteResult route_available(Router *r, Error *err)
{
    int wait_ms = consumer_group_is_stored(r->group) ? IDLE_WAIT_MS : STORING_WAIT_MS;
    RouteResult result = ROUTE_CONTINUE;
    r->changes = 0;
    for (int count = 0; count + r->changes < FLUSH_CHANGES && result == ROUTE_CONTINUE; count++) {
        Record record;
        if (!r->consumer->read(r->consumer, count ? 0 : wait_ms, &record, err))
            return ROUTE_FAILED;
        if (!reload_rules_if_due(r, err))
            return ROUTE_FAILED;
        if (!record.data && !count) {
            metrics_set(r->metrics, METRIC_BEHIND_US, 0);
            if (wait_ms == IDLE_WAIT_MS)
                memory_trim();
        }
        if (!record.data)
            break;
        metrics_set(r->metrics, METRIC_READ_OFFSET, record.offset + 1);
        result = route_record(r, &record, count == 0, err);
    }
    return result;
}

static bool resume(Router *r, Error *err)
{
    const Config *config = r->loader->config;
    if (!consumer_group_acquire(r->group, r->metrics, err) ||
        !router_read_position(r->group, &r->position, err))
        return false;
    r->sequencer = (Sequencer){.epoch = r->position.epoch, .finished = r->position.finished};
    text_copy(r->sequencer.stream, sizeof r->sequencer.stream, r->position.stream);
    bool skips = sequencer_skip_to(&r->sequencer, (uint64_t)config->apply.start_scn);
    if (!r->consumer->rewind(r->consumer, skips ? OFFSET_OLDEST : r->position.offset, err)) {
        hint_gap(err);
        return false;
    }
    metrics_set(r->metrics, METRIC_READ_OFFSET, r->position.offset);
    metrics_enter(r->metrics, PHASE_STREAMING, "");
    log_info("routing topic \"%s\" as consumer group \"millrace.%s\", past scn %" PRIu64,
             config->kafka.topic, config->apply.name, r->sequencer.finished.scn);
    return true;
}

/* Stores the position, once Kafka has acknowledged all that was routed. The position does not
 * advance during a long transaction, but its time does, so that `status` reports no stall. */
static bool store_position(Router *r, Error *err)
{
    if (!route_producer_flush(&r->route_producer, err))
        return false;
    CommittedOffset committed = {.offset = r->position.offset};
    int64_t now_us = clock_wall_us();
    if (r->has_advanced || (r->sequencer.open && now_us - r->position.progress_us > PROGRESS_US))
        r->position.progress_us = now_us;
    r->has_advanced = false;
    write_note(&r->position, &committed);
    return consumer_group_keep(r->group, &committed, err);
}

/* Before the router stops, so that its successor repeats as little as possible. */
static void try_to_store_final_position(Router *r)
{
    Error ignored;
    while (store_position(r, &ignored) && !consumer_group_is_stored(r->group))
        if (!cancel_sleep(r->route_producer.cancel, STORING_WAIT_MS, &ignored))
            return;
}

/* Routes for as long as this process has the group's partition. */
static SessionEnd route(Router *r, Error *err)
{
    RouteResult result;
    if (!resume(r, err))
        return session_failed();
    while ((result = route_available(r, err)) == ROUTE_CONTINUE) {
        if (!store_position(r, err))
            return session_failed();
        metrics_set(r->metrics, METRIC_APPLIED_OFFSET, r->position.offset);
    }
    if (result == ROUTE_AT_LIMIT || err->kind != ERROR_CANCELLED)
        try_to_store_final_position(r);
    return result == ROUTE_AT_LIMIT ? r->end : session_failed();
}

static SessionEnd run_session(void *context, Cancel *cancel, Error *err)
{
    const RouterJob *job = context;
    const Config *config = job->loader->config;
    Arena arena = {0};
    SessionEnd end = session_failed();
    Router r = {
        .loader = job->loader,
        .rule_filter = rule_filter_new(&job->loader->current),
        .route_producer = {.config = &config->kafka, .cancel = cancel, .metrics = job->metrics},
        .metrics = job->metrics};
    r.decoder = decoder_new(&r.sequencer, FORMAT_RECORDS);
    r.consumer = job->transport->open_consumer(job->transport, cancel, err);
    if (!r.consumer)
        goto done;
    r.group = router_open_group(config, cancel, &arena, err);
    if (!r.group)
        goto done;
    /* It stays in the group when it loses the partition, since joining again would take the
     * partition from every other member. */
    do
        end = route(&r, err);
    while (end.kind == SESSION_FAILED && err->kind == ERROR_STALE);
done:
    consumer_group_close(r.group);
    if (r.consumer)
        r.consumer->close(r.consumer);
    route_producer_close(&r.route_producer);
    rule_filter_free(r.rule_filter);
    decoder_free(r.decoder);
    arena_free(&r.scratch);
    arena_free(&arena);
    return end;
}

bool router_run(RuleLoader *loader, const Transport *transport, HttpServer *http_server,
                const Cancel *stop, Error *err)
{
    ApplyMonitor monitor;
    apply_monitor_start(&monitor, loader->config, transport, http_server);
    RouterJob job = {.loader = loader, .transport = transport, .metrics = monitor.metrics};
    SessionEnd end = service_run(run_session, &job, stop, monitor.metrics, err);
    apply_monitor_stop(&monitor, &end, err);
    if (end.kind == SESSION_FAILED)
        return false;
    log_info("apply stopped: %s", end.reason);
    return true;
}
