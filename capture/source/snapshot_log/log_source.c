#include "capture/source/snapshot_log/log_source.h"

#include "capture/source/snapshot_log/log_decoder.h"
#include "capture/source/sync_point.h"
#include "capture/sql.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/bulk.h"
#include "common/text.h"
#include "snapshot/log_update.h"
#include "snapshot/master.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUSY_POLL_MS = 20,
    IDLE_POLL_MS = 200,
    HEARTBEAT_MS = 10000,
    PURGE_MS = 2000,
    UPDATE_MS = 10000
};

typedef struct {
    /* Read before the snapshot is taken, which therefore sees all that committed before it. */
    uint64_t scn;
    const char *snapshot;
    bool is_persisted;
    int64_t started_us;
} LogPoll;

typedef struct {
    ChangeSource interface; /* First, so that a pointer to it is one to the LogSource. */
    Source *source;
    Publisher *publisher;
    LogDecoder decoder;
    Pg pg;       /* Reads the logs, so that the control connection stays free. */
    Arena arena; /* For the current poll. */
    LogPoll poll;
    Buffer last_snapshot; /* That of the last poll that read the logs. */
    int64_t heartbeat_due_ms;
} LogSource;

/* A successor must publish the same rows at the same scn, so the poll is stored before any is sent.
 */
static bool persist_poll(LogSource *logs, bool has_changes, Error *err)
{
    if (logs->poll.is_persisted)
        return true;
    logs->poll.is_persisted = true;
    return pg_run(&logs->source->pg,
                  "UPDATE millrace.capture SET next_scn = $2, next = $3, changed_scn = CASE WHEN "
                  "$4 THEN $2 ELSE changed_scn END WHERE name = $1",
                  PG_ARGS(logs->source->config->name, pg_number(logs->poll.scn).text,
                          logs->poll.snapshot, has_changes ? "t" : "f"),
                  err);
}

static bool handle_line(void *context, char *line, size_t length, Error *err)
{
    LogSource *logs = context;
    (void)length;
    /* Sequences come after all changes, so the first line tells whether there are any. */
    if (!persist_poll(logs, *line != 'S', err))
        return false;
    return log_decoder_accept(&logs->decoder, logs->poll.scn, line, err);
}

static bool read_logs(LogSource *logs, Error *err)
{
    /* COPY takes no parameters, so the server builds the statement. */
    const char *sql =
        pg_query_text(&logs->pg, sql_poll_statement,
                      PG_ARGS(logs->source->config->name, logs->poll.snapshot), &logs->arena, err);
    if (!sql)
        return false;
    if (!pg_run(&logs->pg, sql, NULL, err))
        return false;
    if (!bulk_read(&logs->pg, handle_line, logs, err))
        return false;
    if (!log_decoder_end(&logs->decoder, err))
        return false;
    return pg_run(&logs->pg, "COMMIT", NULL, err);
}

/* The maintenance thread may drop a log that the poll has just listed. The statement that reads it
 * then has a name that is gone, or a bare oid. */
static bool has_lost_a_log(const Error *err)
{
    return strcmp(err->sqlstate, "42P01") == 0 || strcmp(err->sqlstate, "42601") == 0;
}

/* With `even_if_empty`, a poll without changes is published as a heartbeat. */
static bool publish_poll(LogSource *logs, bool even_if_empty, Error *err)
{
    Publisher *publisher = logs->publisher;
    if (logs->poll.scn <= publisher->latest.scn)
        return FAIL(
            err, ERROR_SETUP,
            "the topic is ahead of the source, which must have been restored to an earlier state");
    if (!pg_run(&logs->pg, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", NULL, err))
        return false;
    if (!read_logs(logs, err)) {
        if (has_lost_a_log(err))
            err->kind = ERROR_CONTENTION;
        return FAIL_CONTEXT(err, "could not read the snapshot logs");
    }
    if (!logs->poll.is_persisted && !even_if_empty)
        return true;

    if (!persist_poll(logs, false, err))
        return false;
    if (publisher->latest.scn != logs->poll.scn &&
        !publisher_heartbeat(publisher, logs->poll.scn, err))
        return false;
    if (!publisher_flush(publisher, err))
        return false;
    logs->heartbeat_due_ms = clock_ms() + HEARTBEAT_MS;
    /* This lets the poll's rows be purged, as confirming a slot does for WAL. */
    assert(publisher->latest.scn == logs->poll.scn && publisher->durable.pending == 0);
    return pg_run(&logs->source->pg, sql_poll_finish,
                  PG_ARGS(logs->source->config->name, pg_number(publisher->latest.sub).text), err);
}

/* Publishes the poll that an earlier epoch has persisted and not finished, if there is one. */
static bool repeat_unfinished_poll(LogSource *logs, Error *err)
{
    PGresult *result =
        pg_query(&logs->source->pg, "SELECT next, next_scn FROM millrace.capture WHERE name = $1",
                 PG_ARGS(logs->source->config->name), err);
    if (!result)
        return false;
    logs->poll = (LogPoll){.scn = (uint64_t)pg_integer(result, 0, "next_scn"),
                           .snapshot = pg_text_dup(result, 0, "next", &logs->arena),
                           .is_persisted = true};
    PQclear(result);
    if (!*logs->poll.snapshot)
        return true;
    return publish_poll(logs, true, err);
}

static bool connect_reader(const Source *source, Pg *reader, Error *err)
{
    if (!lease_connect(source->lease, LEASE_OWN_SQL, reader, err))
        return false;
    return pg_take_any_bytes(reader, err);
}

static bool ensure_connected(LogSource *logs, Error *err)
{
    if (logs->pg.conn)
        return true;
    if (!connect_reader(logs->source, &logs->pg, err))
        return false;
    if (!pg_run(&logs->source->pg, "LISTEN " SYNC_POINT_CHANNEL, NULL, err))
        return false;
    if (!repeat_unfinished_poll(logs, err))
        return false;
    logs->heartbeat_due_ms = 0; /* Someone may have waited since before we listened. */
    return true;
}

/* `prefix` is SQL to run before the statement that takes the snapshot. */
static bool start_poll(LogSource *logs, Pg *pg, const char *prefix, Error *err)
{
    int64_t scn;
    int64_t now_us = clock_wall_us();
    arena_reset(&logs->arena);
    if (!pg_query_integer(pg, "SELECT pg_current_wal_insert_lsn() - '0/0'", NULL, &scn, err))
        return false;
    const char *sql = arena_format(&logs->arena, "%sSELECT pg_current_snapshot()", prefix);
    logs->poll = (LogPoll){.scn = (uint64_t)scn,
                           .snapshot = pg_query_text(pg, sql, NULL, &logs->arena, err),
                           .started_us = now_us};
    return logs->poll.snapshot != NULL;
}

static bool take_sync_points(LogSource *logs)
{
    bool found = false;
    for (PGnotify *notify; (notify = PQnotifies(logs->source->pg.conn)); PQfreemem(notify))
        found |= strcmp(notify->extra, logs->source->config->name) == 0;
    return found;
}

static bool poll_logs(LogSource *logs, Error *err)
{
    CaptureLag *lag = &logs->publisher->lag;
    if (take_sync_points(logs))
        logs->heartbeat_due_ms = 0;
    bool needs_heartbeat = clock_ms() >= logs->heartbeat_due_ms;
    if (!start_poll(logs, &logs->pg, "", err))
        return false;
    /* With the same snapshot, no transaction has ended since. */
    if (needs_heartbeat || strcmp(logs->poll.snapshot, buffer_string(&logs->last_snapshot)) != 0) {
        buffer_clear(&logs->last_snapshot);
        buffer_add_string(&logs->last_snapshot, logs->poll.snapshot);
        metrics_fall_behind(lag->metrics, lag->polled_us);
        if (!publish_poll(logs, needs_heartbeat, err))
            return false;
    }
    lag->polled_us = logs->poll.started_us;
    capture_lag_note_idle(lag, &logs->publisher->durable, logs->poll.scn);
    return true;
}

static SourceResult run_for(ChangeSource *self, int duration_ms, Error *err)
{
    LogSource *logs = (LogSource *)self;
    int64_t deadline_ms = clock_ms() + duration_ms;
    if (!ensure_connected(logs, err))
        return SOURCE_FAILED;
    while (clock_ms() < deadline_ms && !rule_loader_is_requested(logs->source->loader)) {
        if (!poll_logs(logs, err))
            return SOURCE_FAILED;
        if (!pg_await(&logs->source->pg, logs->poll.is_persisted ? BUSY_POLL_MS : IDLE_POLL_MS,
                      err))
            return SOURCE_FAILED;
    }
    return SOURCE_OK;
}

static SourceResult stop_at_snapshot(ChangeSource *self, CopySnapshot *snapshot, Error *err)
{
    LogSource *logs = (LogSource *)self;
    if (!ensure_connected(logs, err))
        return SOURCE_FAILED;
    /* An outdated log records only gaps, so its table would need another copy at once. */
    if (!log_update_all(&logs->source->pg, false, false, err))
        return SOURCE_FAILED;
    if (!connect_reader(logs->source, &snapshot->reader, err))
        return SOURCE_FAILED;
    if (!start_poll(logs, &snapshot->reader, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ",
                    err))
        return SOURCE_FAILED;
    if (!publish_poll(logs, true, err))
        return SOURCE_FAILED;
    snapshot->scn = logs->poll.scn;
    logs->publisher->lag.polled_us = logs->poll.started_us;
    logs->heartbeat_due_ms = 0;
    return SOURCE_OK;
}

static bool pause_polling(ChangeSource *self, Error *err)
{
    return publisher_flush(((LogSource *)self)->publisher, err);
}

/* The logs keep their rows until we have read them, however long that takes. */
static bool keep_alive(ChangeSource *self, Error *err)
{
    (void)self, (void)err;
    return true;
}

static void close_source(ChangeSource *self)
{
    LogSource *logs = (LogSource *)self;
    pg_close(&logs->pg);
    log_decoder_free(&logs->decoder);
    arena_free(&logs->arena);
    buffer_free(&logs->last_snapshot);
    free(logs);
}

static ChangeSource *open_source(TableSync *sync, Publisher *publisher)
{
    LogSource *logs = memory_new(sizeof *logs);
    *logs = (LogSource){.interface = {.run_for = run_for,
                                      .stop_at_snapshot = stop_at_snapshot,
                                      .pause = pause_polling,
                                      .keep_alive = keep_alive,
                                      .close = close_source},
                        .source = sync->source,
                        .publisher = publisher,
                        .decoder = log_decoder_new(sync, publisher)};
    int64_t behind_us = metrics_get(publisher->lag.metrics, METRIC_BEHIND_US);
    publisher->lag.polled_us = behind_us ? behind_us : clock_wall_us();
    return &logs->interface;
}

/* Snapshot logs need no server setting, and their triggers are repaired table by table. */
static bool nothing_to_do(Source *source, Error *err)
{
    (void)source, (void)err;
    return true;
}

static bool purge_if_due(Source *source, Error *err)
{
    int64_t published_scn;
    if (!clock_due(&source->purge_due_ms, PURGE_MS))
        return true;
    if (!pg_query_integer(&source->pg, "SELECT published_scn FROM millrace.capture WHERE name = $1",
                          PG_ARGS(source->config->name), &published_scn, err))
        return false;
    if (published_scn == source->purged_scn)
        return true;
    /* A log may have been busy at the start, or its master's rights may have changed since. */
    if (clock_due(&source->log_update_due_ms, UPDATE_MS) &&
        !log_update_all(&source->pg, false, false, err))
        return false;
    if (!pg_run(&source->pg, "SELECT millrace.purge_snapshot_logs($1)",
                PG_ARGS(source->config->name), err))
        return err->kind == ERROR_CONTENTION;
    source->purged_scn = published_scn;
    return true;
}

static bool install(Source *source, Error *err)
{
    if (source->config->capture.ddl)
        log_warning("DDL is not replicated with capture.method: snapshot_log; capture.ddl: false "
                    "says that you know");
    return master_install(&source->pg, source->metrics, err);
}

static bool begin_stream(Source *source, ExportedSnapshot *export, Error *err)
{
    if (!export)
        return source_record_ready(source, "", err);
    if (!lease_connect(source->lease, LEASE_OWN_SQL, &export->holder, err))
        return false;
    PGresult *result = pg_query(&export->holder,
                                "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT "
                                "pg_export_snapshot() AS name, pg_current_snapshot() AS point",
                                NULL, err);
    if (!result)
        return false;
    text_copy(export->name, sizeof export->name, pg_text(result, 0, "name"));
    bool ok = source_record_ready(source, pg_text(result, 0, "point"), err);
    PQclear(result);
    return ok;
}

const CaptureMethod SNAPSHOT_LOG_METHOD = {
    .has_old_rows = true,
    .check_server = nothing_to_do,
    .install = install,
    .begin_stream = begin_stream,
    .repair = nothing_to_do,
    .purge = purge_if_due,
    .open = open_source,
};
