#include "admin/status/status.h"

#include "admin/sql.h"
#include "admin/status/drift.h"
#include "apply/error_queue/backlog.h"
#include "apply/router.h"
#include "apply/schema/schema.h"
#include "capture/schema.h"
#include "common/clock.h"
#include "common/format/codec.h"
#include "common/memory.h"
#include "common/monitor/monitor.h"
#include "common/pg/lease.h"
#include "common/pg/schema.h"
#include "common/text.h"
#include "common/transport/kafka/consumer_group.h"
#include "common/transport/kafka/kafka.h"

#include <stdlib.h>

enum { SERVER_TIMEOUT_MS = 3000 };

struct StatusCollector {
    const Config *config;
    const Cancel *cancel;
    Cancel timeout; /* Started anew for each server. The connections watch it. */
    Pg source;
    Pg target;
    Consumer *consumer;
    ConsumerGroup *group;
    Arena group_arena;
    DriftWatch drift;
    bool has_schema_error;
    Error schema_error; /* A database has a schema that is newer than this program. */
};

typedef bool CollectStep(StatusCollector *collector, StatusData *data, Arena *arena, Error *err);

static int64_t count_in(const PGresult *row, const char *column)
{
    return *pg_text(row, 0, column) ? pg_integer(row, 0, column) : COUNT_UNKNOWN;
}

static bool ensure_connected(StatusCollector *collector, Pg *pg, const char *conninfo,
                             const char *role, Error *err)
{
    if (pg->conn)
        return true;
    PgOptions options = {.conninfo = conninfo,
                         .role = role,
                         .application = "millrace status",
                         .cancel = &collector->timeout};
    return pg_connect(pg, &options, err);
}

static bool check_schema(StatusCollector *collector, Pg *pg, const SchemaPart *part, Error *err)
{
    int version;
    if (schema_version(pg, part, &version, err))
        return true;
    if (err->kind == ERROR_SETUP) {
        collector->has_schema_error = true;
        collector->schema_error = *err;
    }
    return false;
}

/* A process that cannot write its report puts the SQLSTATE in its application_name. */
static bool read_report_failure(Pg *pg, const char *process, StageData *stage, Error *err)
{
    Arena arena = {0};
    const char *sqlstate =
        pg_query_text(pg, sql_status_unreported, PG_ARGS(process, MONITOR_UNREPORTED), &arena, err);
    if (sqlstate)
        text_copy(stage->report_failure, sizeof stage->report_failure, sqlstate);
    arena_free(&arena);
    return sqlstate != NULL;
}

/* On success, `*row` is the result of `sql` for the caller to clear, or NULL if the stage has never
 * set that database up. */
static bool collect_stage(Pg *pg, const char *job, const char *name, const char *sql,
                          StageData *stage, PGresult **row, Error *err)
{
    bool has_schema;
    *row = NULL;
    if (!schema_has(pg, job, &has_schema, err))
        return false;
    if (!lease_is_held(pg, job, name, &stage->is_running, err))
        return false;
    if (has_schema) {
        *row = pg_query(pg, sql, PG_ARGS(name), err);
        if (!*row)
            return false;
    }
    stage->queried_us = clock_wall_us();
    if (!*row)
        return true;
    stage->is_set_up = pg_bool(*row, 0, "is_set_up");
    stage->is_alive = pg_bool(*row, 0, "is_alive");
    stage->standbys = pg_integer(*row, 0, "standbys");
    stage->report = json_loads(pg_text(*row, 0, "report"), 0, NULL);
    if (stage->is_alive && !read_report_failure(pg, pg_text(*row, 0, "process"), stage, err)) {
        PQclear(*row);
        return false;
    }
    return true;
}

static bool collect_source(StatusCollector *collector, StatusData *data, Arena *arena, Error *err)
{
    PGresult *row;
    if (!ensure_connected(collector, &collector->source, collector->config->source, "source", err))
        return false;
    if (!check_schema(collector, &collector->source, &CAPTURE_SCHEMA, err))
        return false;
    if (!collect_stage(&collector->source, "capture", collector->config->name, sql_status_source,
                       &data->capture, &row, err))
        return false;
    if (data->capture.is_set_up) {
        data->lag_bytes = count_in(row, "lag_bytes");
        data->retained_bytes = count_in(row, "retained_bytes");
        data->tables_copied = count_in(row, "tables_copied");
        data->tables_remaining = count_in(row, "tables_remaining");
        data->lacks_event_triggers = pg_bool(row, 0, "lacks_event_triggers");
        if (*pg_text(row, 0, "slot_problem"))
            data->slot_problem = pg_text_dup(row, 0, "slot_problem", arena);
    }
    PQclear(row);
    return true;
}

static bool collect_target(StatusCollector *collector, StatusData *data, Arena *arena, Error *err)
{
    PGresult *row;
    (void)arena;
    if (!ensure_connected(collector, &collector->target, collector->config->target, "target", err))
        return false;
    if (!check_schema(collector, &collector->target, &APPLY_SCHEMA, err))
        return false;
    if (!collect_stage(&collector->target, "apply", collector->config->apply.name,
                       sql_status_target, &data->apply, &row, err))
        return false;
    ErrorBacklog backlog = {0};
    bool ok = !row ||
              error_backlog_read(&collector->target, collector->config->apply.name, &backlog, err);
    if (ok) {
        data->failed = backlog.failed;
        data->held = backlog.held;
        data->oldest_parked_us = backlog.oldest_us;
    }
    if (row) {
        data->next_offset = count_in(row, "next_offset");
        data->tables_loading = count_in(row, "tables_loading");
        data->servers = json_loads(pg_text(row, 0, "servers"), 0, NULL);
    }
    PQclear(row);
    return ok;
}

static bool collect_router(StatusCollector *collector, StatusData *data, Arena *arena, Error *err)
{
    RouterPosition place;
    int members;
    if (!collector->group) {
        arena_reset(&collector->group_arena);
        collector->group =
            router_open_group(collector->config, &collector->timeout, &collector->group_arena, err);
    }
    if (!collector->group)
        return false;
    if (!router_read_position(collector->group, &place, err))
        return false;
    if (!consumer_group_count_members(collector->group, &members, err))
        return false;
    data->apply = (StageData){.is_configured = true,
                              .is_set_up = place.offset != OFFSET_OLDEST,
                              .is_running = members > 0,
                              .standbys = members ? members - 1 : 0,
                              .queried_us = clock_wall_us()};
    data->next_offset = data->apply.is_set_up ? place.offset : COUNT_UNKNOWN;
    data->failed = data->held = 0;
    data->router_progress_us = place.progress_us;
    data->router_version = arena_string(arena, place.version);
    return true;
}

/* The source commit time of a record, or 0 if the record has none or cannot be read. */
static int64_t commit_time_at(StatusCollector *collector, int64_t offset)
{
    Record record;
    Arena arena = {0};
    MessageHeaders headers;
    Error ignored;
    bool ok =
        consumer_read_at(collector->consumer, collector->config->kafka.topic, offset, &record,
                         &ignored) &&
        record.data &&
        codec_read_headers(record.data, record.length, FORMAT_RECORDS, &arena, &headers, &ignored);
    int64_t wall_us = ok ? clock_parse(headers.first.time) : 0;
    arena_free(&arena);
    return wall_us;
}

/* A record is read only for a stage that does not report its own lag. */
static bool collect_topic(StatusCollector *collector, StatusData *data, Arena *arena, Error *err)
{
    (void)arena;
    if (!collector->consumer) {
        KafkaOptions kafka = kafka_read_only_options(collector->config);
        Transport transport = kafka_transport(&kafka);
        collector->consumer = transport.open_consumer(&transport, &collector->timeout, err);
    }
    if (!collector->consumer)
        return false;
    if (!collector->consumer->bounds(collector->consumer, &data->first_offset, &data->end_offset,
                                     err)) {
        data->first_offset = data->end_offset = COUNT_UNKNOWN;
        return false;
    }
    int64_t next = data->next_offset == COUNT_UNKNOWN ? data->first_offset : data->next_offset;
    bool has_records = data->end_offset > data->first_offset;
    if (has_records && data->capture.is_configured && !stage_data_is_streaming(&data->capture))
        data->newest_us = commit_time_at(collector, data->end_offset - 1);
    if (data->apply.is_configured && !data->apply.problem &&
        !stage_data_is_streaming(&data->apply) && next >= data->first_offset &&
        next < data->end_offset)
        data->unapplied_us = commit_time_at(collector, next);
    return true;
}

/* Runs one step under the timeout. Returns why the server gave no answer, or NULL. */
static const char *run_step(StatusCollector *collector, CollectStep *step, const char *server,
                            StatusData *data, Arena *arena)
{
    Error err;
    cancel_init(&collector->timeout, collector->cancel);
    collector->timeout.deadline_ms = clock_ms() + SERVER_TIMEOUT_MS;
    bool ok = step(collector, data, arena, &err);
    cancel_free(&collector->timeout);
    if (ok)
        return NULL;
    if (err.kind == ERROR_CANCELLED)
        return arena_format(arena, "%s did not answer within %d seconds", server,
                            SERVER_TIMEOUT_MS / 1000);
    Buffer safe = {0};
    text_add_printable(&safe, err.message);
    const char *problem = arena_string(arena, buffer_string(&safe));
    buffer_free(&safe);
    return problem;
}

static void close_consumer(StatusCollector *collector)
{
    if (collector->consumer)
        collector->consumer->close(collector->consumer);
    collector->consumer = NULL;
}

static StatusData collect_all(StatusCollector *collector, Arena *arena)
{
    const Config *config = collector->config;
    StatusData data = status_data_new();
    data.has_kafka = config->kafka.brokers != NULL;
    data.topic = config->kafka.topic;
    data.only_routes = !config->target && config->apply.rules && data.has_kafka;
    data.capture.is_configured = config->source && config->apply.captured;
    data.apply.is_configured = config->target || data.only_routes;
    if (data.capture.is_configured)
        data.capture.problem = run_step(collector, collect_source, "the source", &data, arena);
    if (data.capture.problem)
        pg_close(&collector->source);
    if (config->target)
        data.apply.problem = run_step(collector, collect_target, "the target", &data, arena);
    if (data.apply.problem)
        pg_close(&collector->target);
    if (data.only_routes)
        data.apply.problem = run_step(collector, collect_router, "Kafka", &data, arena);
    if (data.has_kafka)
        data.topic_problem = run_step(collector, collect_topic, "Kafka", &data, arena);
    /* A consumer that has begun to read would go on fetching in the background. */
    if (data.topic_problem || data.newest_us || data.unapplied_us)
        close_consumer(collector);
    data.now_us = clock_wall_us();
    return data;
}

bool status_collect(StatusCollector *collector, Arena *arena, StatusSummary *summary, Error *err)
{
    StatusData data = collect_all(collector, arena);
    bool ok = cancel_check(collector->cancel, err);
    if (ok && collector->has_schema_error) {
        *err = collector->schema_error;
        ok = false;
    }
    if (ok)
        *summary = status_summarize(collector->config->name, &data, arena);
    if (ok && data.lacks_event_triggers && collector->config->target && !data.apply.problem)
        summary->drift = drift_watch_read(&collector->drift, collector->config, collector->cancel);
    status_data_free(&data);
    return ok;
}

StatusCollector *status_collector_new(const StatusRequest *request, Error *err)
{
    const Config *config = request->config;
    bool has_capture = config->source && config->apply.captured;
    bool has_router = config->apply.rules && config->kafka.brokers;
    if (!config->target && !has_capture && !has_router) {
        error_set(err, ERROR_USAGE, "%s names neither a source nor a target", config->path);
        error_hint(err, "Add a line such as: target: postgresql://app@db2/shop");
        return NULL;
    }
    StatusCollector *collector = memory_new(sizeof *collector);
    collector->config = config;
    collector->cancel = request->cancel;
    return collector;
}

void status_collector_free(StatusCollector *collector)
{
    pg_close(&collector->source);
    pg_close(&collector->target);
    close_consumer(collector);
    consumer_group_close(collector->group);
    arena_free(&collector->group_arena);
    drift_watch_free(&collector->drift);
    free(collector);
}
