#include "apply/monitor/apply_monitor.h"

#include "apply/error_queue/backlog.h"
#include "apply/monitor/stats_json.h"
#include "apply/sql.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <stdlib.h>
#include <string.h>

static void describe(void *context, const MetricsSnapshot *snapshot, json_t *report)
{
    ApplyMonitor *m = context;
    ApplyStatsData *data = memory_new(sizeof *data);
    apply_stats_copy(&m->apply_stats, data);
    stats_json_add(report, data);
    free(data);
    json_object_set_new(report, "end_offset", json_integer(snapshot->values[METRIC_END_OFFSET]));
}

/* Reads the error queue's size from its table, since commands change it too. A standby reports
 * none, so that only the active apply raises alerts. */
static bool sample(void *context, Pg *pg, bool is_set_up, Metrics *metrics, Error *err)
{
    const ApplyMonitor *m = context;
    ErrorBacklog backlog = {0};
    if (is_set_up && metrics_phase(metrics) != PHASE_STANDBY &&
        !error_backlog_read(pg, m->apply, &backlog, err))
        return false;
    metrics_set(metrics, METRIC_FAILED, backlog.failed);
    metrics_set(metrics, METRIC_HELD, backlog.held);
    metrics_set(metrics, METRIC_OLDEST_PARKED_US, backlog.oldest_us);
    return true;
}

static const char *backend_table(void *context, int backend_pid, Arena *arena)
{
    return apply_stats_table_of_server(&((ApplyMonitor *)context)->apply_stats, backend_pid, arena);
}

void apply_monitor_start(ApplyMonitor *m, const Config *config, const Transport *transport,
                         HttpServer *http_server)
{
    *m = (ApplyMonitor){.apply = config->apply.name};
    pthread_mutex_init(&m->apply_stats.lock, NULL);
    m->monitor = monitor_start(&(MonitorOptions){
        .pipeline = config->name,
        .stage = "apply",
        .http_server = http_server,
        .http_address = config->apply.http,
        .conninfo = config->target,
        .role = "target",
        .name = config->apply.name,
        .write_sql = sql_apply_report,
        .describe = describe,
        .sample = sample,
        .context = m,
        .backend_table = backend_table,
    });
    m->metrics = monitor_metrics(m->monitor);
    m->apply_stats.metrics = m->metrics;
    m->lag_monitor =
        lag_monitor_start(transport, config->target ? config->apply.name : NULL, m->metrics);
}

void apply_monitor_stop(ApplyMonitor *m, const SessionEnd *end, const Error *err)
{
    lag_monitor_stop(m->lag_monitor);
    if (end->kind == SESSION_FAILED)
        monitor_stop(m->monitor, PHASE_FAILED, err->message);
    else
        monitor_stop(m->monitor, PHASE_STOPPED, end->reason);
    pthread_mutex_destroy(&m->apply_stats.lock);
}

/* Returns JSON whose strings have the six characters \uXXXX in place of each non-ASCII character.
 * The escape alone would not do, because jsonb turns it back into the character. */
static const char *escape_json_strings(const char *json, Arena *arena)
{
    Buffer out = {0};
    for (const char *at = quote_ascii(arena, json); *at; at++) {
        if (*at == '\\') {
            at++;
            buffer_add_string(&out, *at == 'u' ? "\\\\" : "\\");
        }
        buffer_add_char(&out, *at);
    }
    const char *escaped = arena_string(arena, buffer_string(&out));
    buffer_free(&out);
    return escaped;
}

static bool store_setup(Pg *control, const char *apply, const char *json, Error *err)
{
    if (pg_run(control, sql_apply_record_setup, PG_ARGS(apply, json), err))
        return true;
    if (strcmp(err->sqlstate, "22P05") != 0)
        return false;
    /* A rule names something that the target's encoding cannot represent. */
    Arena arena = {0};
    bool ok = pg_run(control, sql_apply_record_setup,
                     PG_ARGS(apply, escape_json_strings(json, &arena)), err);
    arena_free(&arena);
    return ok;
}

bool apply_monitor_record_setup(Pg *control, const Config *config, const RuleFile *rules,
                                Error *err)
{
    json_t *setup = stats_json_setup(config, rules);
    /* So that the row changes with any rule, which voids what "millrace verify" has recorded. */
    json_object_set_new(setup, "rules_digest", json_string(pg_number(rules->digest).text));
    char *text = json_dumps(setup, JSON_COMPACT);
    bool ok = text ? store_setup(control, config->apply.name, text, err) : true;
    free(text);
    json_decref(setup);
    if (ok || err->kind != ERROR_DATA)
        return ok;
    log_warning("the target's views will lack this apply's parameters and rules: %s", err->message);
    return true;
}
