#include "capture/capture.h"

#include "capture/copy/copy.h"
#include "capture/maintenance.h"
#include "capture/monitor/capture_monitor.h"
#include "capture/source/change_source.h"
#include "capture/source/history.h"
#include "capture/source/slot.h"
#include "capture/source/wal/replication_conn.h"
#include "capture/tables/column_types.h"
#include "capture/tables/rule_install.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/quote.h"
#include "common/service.h"
#include "common/text.h"

#include <inttypes.h>

enum { TRIM_MS = 1000 };

/* What lasts as long as the process. */
typedef struct {
    RuleLoader *loader;
    const Transport *transport;
    Metrics *metrics;
    StreamEnd sent; /* By the last epoch that got as far as publishing. */
    TargetSchema target_schema;
} Capture;

/* One run of all the stages, under one set of rules. */
typedef struct {
    const Transport *transport;
    Metrics *metrics;
    Source source;
    ChangeSource *changes;
    TableSetup setup; /* Until the maintenance thread takes it. */
    TableSync tables;
    Maintenance *maintenance;
    Publisher publisher;
    Producer *producer;

    int64_t checked_offset; /* Of the last foreign record in the topic that was examined. */
    int64_t trim_due_ms;
} CaptureEpoch;

static bool check_new_rules(void *source, const RuleFile *rules, Error *err)
{
    return rule_install_check(source, rules, RULES_AT_RELOAD, err);
}

static bool refresh_tables(CaptureEpoch *epoch, Error *err)
{
    if (!table_setup_run(&epoch->setup, err))
        return false;
    return table_sync_load(&epoch->tables, err);
}

static bool connect_to_servers(CaptureEpoch *epoch, RuleLoader *loader, const Lease *lease,
                               const Cancel *cancel, Error *err)
{
    if (!source_open(&epoch->source, loader, lease, epoch->metrics, err))
        return false;
    if (!table_setup_prepare_connection(&epoch->source.pg, err))
        return false;
    if (!rule_loader_reload(loader, check_new_rules, &epoch->source, err))
        return false;
    rule_loader_activate(loader);
    /* Kafka comes before the slot, which would hold WAL for a pipeline that cannot run. */
    epoch->producer =
        epoch->transport->open_producer(epoch->transport, cancel, epoch->metrics, err);
    return epoch->producer != NULL;
}

static bool set_up_source(CaptureEpoch *epoch, Capture *capture, Error *err)
{
    Source *source = &epoch->source;
    source->target_schema = &capture->target_schema;
    if (!source_prepare(source, err))
        return false;
    if (!history_check(source, epoch->transport, &capture->sent, err))
        return false;
    if (!source_begin_epoch(source, err))
        return false;
    if (!refresh_tables(epoch, err))
        return false;
    if (!source->slot_ready &&
        !target_schema_catch_up(source->target_schema, source->config, source->pg.cancel, err))
        return false;
    if (source->has_event_triggers && !column_types_maintain_history(&source->pg, err))
        return false;
    if (!source_prepare_slot(source, err))
        return false;
    /* A renewed slot has every table copied again, even one whose copy lacks only its end. */
    if (source->needs_new_slot)
        return refresh_tables(epoch, err);
    return true;
}

static bool start_publishing(CaptureEpoch *epoch, Error *err)
{
    Source *source = &epoch->source;
    Publisher *publisher = &epoch->publisher;
    PublisherOptions options = {
        .producer = epoch->producer,
        .capture_name = source->config->name,
        .stream = source->stream,
        .epoch = source->epoch,
        .prev = source_prev_position(source),
        /* Before version 15, a "char" beyond ASCII is sent as a bare byte in any encoding. */
        .validates_text = pg_is_unencoded(&source->pg) || PQserverVersion(source->pg.conn) < 150000,
        .money_shift = source->money_shift,
        .metrics = epoch->metrics,
    };
    publisher_init(publisher, &options);
    epoch->changes = source->method->open(&epoch->tables, publisher);
    if (!publisher_attach(publisher, &source->pg, err))
        return false;
    /* Once this heartbeat is in the topic, readers ignore whatever an earlier capture still sends.
     */
    if (!publisher_heartbeat(publisher, source->resume.scn, err))
        return false;
    if (!publisher_flush(publisher, err))
        return false;
    if (!source_record_epoch_published(source, publisher->latest, err))
        return false;
    return copy_finish_interrupted(&epoch->tables, publisher, err);
}

/* Tables may have appeared while the slot was being created, and copies may have been finished. */
static bool start_maintenance(CaptureEpoch *epoch, Error *err)
{
    if (!refresh_tables(epoch, err))
        return false;
    epoch->maintenance = maintenance_start(&epoch->setup, &epoch->tables, err);
    return epoch->maintenance != NULL;
}

/* Takes a snapshot, streams up to it, and copies there. */
static SourceResult copy_at_snapshot(CaptureEpoch *epoch, Error *err)
{
    size_t count = epoch->tables.uncopied_count;
    log_info("copying %zu table%s; the stream pauses meanwhile", count, count == 1 ? "" : "s");
    metrics_set(epoch->metrics, METRIC_COPY_DONE, 0);
    metrics_enter(epoch->metrics, PHASE_COPYING,
                  "taking a snapshot, which waits for the source's open transactions");
    CopySnapshot snapshot = {0};
    SourceResult result = epoch->changes->stop_at_snapshot(epoch->changes, &snapshot, err);
    if (result == SOURCE_OK)
        result = source_result(
            copy_tables(&epoch->tables, &epoch->publisher, epoch->changes, &snapshot, err));
    pg_close(&snapshot.reader);
    if (result == SOURCE_OK)
        maintenance_end_copy(epoch->maintenance, &epoch->tables);
    return result;
}

static bool check_other_writers(CaptureEpoch *epoch, Error *err)
{
    int64_t offset = epoch->publisher.durable.foreign_offset;
    if (offset == epoch->checked_offset)
        return true;
    epoch->checked_offset = offset;
    return history_check_foreign(&epoch->source, epoch->transport, offset, err);
}

/* New rules take a new epoch, which must not send again what the old rules have handled. */
static SourceResult reload_rules_if_asked(CaptureEpoch *epoch, Error *err)
{
    RuleLoader *loader = epoch->source.loader;
    if (!rule_loader_reload(loader, check_new_rules, &epoch->source, err))
        return SOURCE_FAILED;
    if (!loader->has_next)
        return SOURCE_OK;
    if (!epoch->changes->pause(epoch->changes, err))
        return SOURCE_FAILED;
    if (!source_record_published(&epoch->source, epoch->publisher.latest, err))
        return SOURCE_FAILED;
    return SOURCE_NEEDS_NEW_EPOCH;
}

static SourceResult stream_for_a_while(CaptureEpoch *epoch, Error *err)
{
    metrics_enter(epoch->metrics, PHASE_STREAMING, "");
    if (!epoch->publisher.durable.pending && clock_due(&epoch->trim_due_ms, TRIM_MS))
        memory_trim();
    int duration_ms = maintenance_ms_until_news(epoch->maintenance);
    SourceResult result = epoch->changes->run_for(epoch->changes, duration_ms, err);
    if (result != SOURCE_OK)
        return result;
    if (!source_retry_sync_point(&epoch->source, err))
        return SOURCE_FAILED;
    if (!check_other_writers(epoch, err))
        return SOURCE_FAILED;
    return reload_rules_if_asked(epoch, err);
}

/* Capture's main loop. It never returns SOURCE_OK. */
static SourceResult stream_and_copy(CaptureEpoch *epoch, Error *err)
{
    if (!start_maintenance(epoch, err))
        return SOURCE_FAILED;
    for (bool is_first = true;; is_first = false) {
        bool copies;
        if (!maintenance_take_news(epoch->maintenance, &epoch->tables, &copies, err))
            return SOURCE_FAILED;
        SourceResult result = copies ? copy_at_snapshot(epoch, err) : SOURCE_OK;
        if (result != SOURCE_OK)
            return result;
        if (is_first || copies)
            log_info("streaming changes to topic \"%s\" from " LSN_FORMAT
                     " (stream %s, epoch %" PRIu64 ")",
                     epoch->transport->topic, LSN_PARTS(epoch->publisher.latest.scn),
                     epoch->source.stream, epoch->source.epoch);
        result = stream_for_a_while(epoch, err);
        if (result != SOURCE_OK)
            return result;
    }
}

/* The server's error for a lost slot does not say how to recover, so it is replaced by ours. A slot
 * that has met a time without its publication is renewed by the next epoch. */
static SourceResult diagnose_failure(CaptureEpoch *epoch, Error *err)
{
    Source *source = &epoch->source;
    Error cause;
    if (err->kind != ERROR_DATA)
        return SOURCE_FAILED;
    if (!source_verify(source, &cause)) {
        if (cause.kind == ERROR_SETUP)
            *err = cause;
        return SOURCE_FAILED;
    }
    if (!replication_conn_lacks_publication(source, err))
        return SOURCE_FAILED;
    if (!publisher_flush(&epoch->publisher, err))
        return SOURCE_FAILED;
    if (!source_record_published(source, epoch->publisher.latest, err))
        return SOURCE_FAILED;
    if (!slot_request_renewal(source, err))
        return SOURCE_FAILED;
    return SOURCE_NEEDS_NEW_EPOCH;
}

static StreamEnd stream_end(const CaptureEpoch *epoch)
{
    StreamEnd end = {.epoch = epoch->source.epoch,
                     .position = epoch->publisher.latest,
                     .last_commit = epoch->publisher.last_commit};
    text_copy(end.stream, sizeof end.stream, epoch->source.stream);
    return end;
}

static void close_change_source(CaptureEpoch *epoch)
{
    if (epoch->changes)
        epoch->changes->close(epoch->changes);
    epoch->changes = NULL;
}

static SourceResult run_epoch(Capture *capture, const Lease *lease, const Cancel *cancel,
                              Error *err)
{
    SourceResult result = SOURCE_FAILED;
    CaptureEpoch epoch = {.transport = capture->transport, .metrics = capture->metrics};
    epoch.setup.source = &epoch.source;
    table_sync_init(&epoch.tables, &epoch.source);
    if (!connect_to_servers(&epoch, capture->loader, lease, cancel, err))
        goto done;
    if (!set_up_source(&epoch, capture, err))
        goto done;
    if (!start_publishing(&epoch, err))
        goto done;

    result = stream_and_copy(&epoch, err);
    maintenance_stop(epoch.maintenance);
    close_change_source(&epoch);
    capture->sent = stream_end(&epoch);
    if (result == SOURCE_FAILED)
        result = diagnose_failure(&epoch, err);
done:
    close_change_source(&epoch);
    source_close(&epoch.source);
    if (epoch.producer)
        epoch.producer->close(epoch.producer);
    publisher_free(&epoch.publisher);
    table_sync_free(&epoch.tables);
    table_setup_free(&epoch.setup);
    return result;
}

static SessionEnd run_session(void *context, Cancel *cancel, Error *err)
{
    Capture *capture = context;
    const Config *config = capture->loader->config;
    Lease *lease = lease_acquire(config->source, "source", "capture", config->name, LEASE_EXCLUSIVE,
                                 cancel, capture->metrics, err);
    if (!lease)
        return session_failed();
    /* The lease is kept between epochs, or a standby would take over with its older rules. */
    SourceResult result;
    do
        result = run_epoch(capture, lease, cancel, err);
    while (result == SOURCE_NEEDS_NEW_EPOCH);
    assert(result == SOURCE_FAILED);
    lease_release(lease, err);
    return session_failed();
}

bool capture_run(RuleLoader *loader, const Transport *transport, HttpServer *http_server,
                 const Cancel *stop, Error *err)
{
    Monitor *monitor = capture_monitor_start(loader->config, http_server);
    Capture capture = {.loader = loader,
                       .transport = transport,
                       .metrics = monitor_metrics(monitor),
                       .target_schema = {.transport = transport}};
    bool ok = service_run(run_session, &capture, stop, capture.metrics, err).kind != SESSION_FAILED;
    capture_monitor_stop(monitor, ok ? NULL : err);
    if (ok)
        return true;
    if (strcmp(err->sqlstate, "22021") == 0)
        error_hint(
            err,
            "A name on the source is not UTF-8. Find it with: SELECT attrelid::regclass, attname "
            "FROM pg_attribute WHERE attname || attrelid::regclass ~ '[^ -~]', and rename it.");
    return false;
}
