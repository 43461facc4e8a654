#include "apply/apply.h"

#include "apply/error_queue/queue_store.h"
#include "apply/monitor/apply_monitor.h"
#include "apply/read/stop_points.h"
#include "apply/session.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "common/service.h"

#include <inttypes.h>

enum {
    PAUSE_POLL_MS = 1000,
    WARNING_WINDOW_MS = 10000,
    WARNINGS_PER_WINDOW = 10,
    ALERT_TIMEOUT_MS = 1000,
};

typedef struct {
    ApplyJob job;
    const ApplyConfig *config;
    bool has_taken_over; /* A process that was only ever a standby writes no alert. */
    int64_t window_due_ms;
    int warnings; /* About parked transactions, in the current window. */
} ApplyService;

/* Without apply.disable_on_limit, apply would stop at a limit only to start again at once, so the
 * limits are ignored. */
static void set_limits(ApplyService *s)
{
    const ApplyConfig *config = s->config;
    bool has_time_limit = config->time_limit != CONFIG_INFINITE;
    s->job.txns_left = config->disable_on_limit ? config->transaction_limit : CONFIG_INFINITE;
    if (config->disable_on_limit && has_time_limit)
        s->job.deadline_ms = clock_ms() + config->time_limit * 1000;
    if (!config->disable_on_limit &&
        (has_time_limit || config->transaction_limit != CONFIG_INFINITE))
        log_info("apply will go straight on at apply.%s, because apply.disable_on_limit is false",
                 has_time_limit ? "time_limit" : "transaction_limit");
}

/* If so, sets `*end`. */
static bool is_at_limit(const ApplyService *s, SessionEnd *end)
{
    if (!s->job.txns_left) {
        *end = stop_point_transaction_limit(s->config);
        return true;
    }
    if (s->job.deadline_ms && clock_ms() >= s->job.deadline_ms) {
        *end = stop_point_time_limit(s->config);
        return true;
    }
    return false;
}

static void report_pause(const ApplyService *s, int64_t queue_length)
{
    Error warning;
    error_set(&warning, ERROR_SETUP,
              "apply is paused: the error queue holds %" PRId64 " transactions, and "
              "apply.max_errors is %" PRId64,
              queue_length, s->config->max_errors);
    error_hint(&warning, "See \"millrace errors summary\". Apply goes on by itself once some are "
                         "retried or deleted.");
    log_error("WARNING", &warning);
    metrics_enter(s->job.metrics, PHASE_PAUSED, "the error queue has reached apply.max_errors");
}

/* The round starts once the error queue is below apply.max_errors. */
static SessionEnd take_over_and_run(ApplyService *s, ApplySession *session, Error *err)
{
    Pg *control = session_take_over(session, err);
    if (!control)
        return session_failed();
    s->has_taken_over = true;
    if (!apply_monitor_record_setup(control, s->job.config, s->job.rules, err))
        return session_failed();
    for (bool is_paused = false;; is_paused = true) {
        int64_t length;
        SessionEnd end;
        bool is_preempted;
        if (!queue_store_count(control, s->config->name, &length, err))
            return session_failed();
        metrics_set(s->job.metrics, METRIC_PARKED, length);
        if (length < s->config->max_errors)
            return session_run_round(session, err);
        if (!is_paused)
            report_pause(s, length);
        if (is_at_limit(s, &end))
            return end;
        if (!session_pause(session, PAUSE_POLL_MS, &is_preempted, err))
            return session_failed();
        if (is_preempted)
            return session_restart("a command is waiting for the lease");
    }
}

static void describe_failure(const Txn *txn, Error *err)
{
    const Failure *failure = txn->failure;
    Arena arena = {0};
    *err = failure->err;
    if (*failure->table)
        error_context(err, "table %s", quote_table_label(&arena, failure->schema, failure->table));
    error_context(err, "parked the transaction with scn %" PRIu64 " as error %" PRId64,
                  txn->head.position.scn, txn->head.entry);
    error_hint(err, "See \"millrace errors show %" PRId64 "\".", txn->head.entry);
    arena_free(&arena);
}

static bool report_if_parked(void *context, const Txn *txn, Error *err)
{
    ApplyService *s = context;
    Error failure;
    if (txn->disposition != DISPOSITION_FAIL)
        return true;
    describe_failure(txn, &failure);
    if (s->config->disable_on_error) {
        *err = failure;
        err->kind = ERROR_PARKED;
        return FAIL_CONTEXT(err, "apply stops, as apply.disable_on_error says");
    }
    if (clock_due(&s->window_due_ms, WARNING_WINDOW_MS))
        s->warnings = 0;
    s->warnings++;
    if (s->warnings <= WARNINGS_PER_WINDOW)
        log_error("WARNING", &failure);
    else if (s->warnings == WARNINGS_PER_WINDOW + 1)
        log_warning(
            "more transactions are failing than are logged; \"millrace errors list\" has them all");
    return true;
}

static SessionEnd run_rounds(ApplyService *s, ApplySession *session, Error *err)
{
    for (;;) {
        SessionEnd end = take_over_and_run(s, session, err);
        rule_loader_activate(s->job.loader);
        if (end.kind != SESSION_RESTART || is_at_limit(s, &end))
            return end;
        if (s->config->trace_level)
            log_info("trace: resuming from the saved progress, because %s", end.reason);
        if (!session_reset(session, err))
            return session_failed();
    }
}

static SessionEnd run_session(void *context, Cancel *cancel, Error *err)
{
    ApplyService *s = context;
    SessionEnd end;
    if (is_at_limit(s, &end))
        return end;
    ApplySession *session = session_open(&s->job, cancel, err);
    if (!session)
        return session_failed();
    end = run_rounds(s, session, err);
    session_close(session, err);
    return end;
}

/* A brief attempt, with a token of its own: the signal that stopped apply must not cancel it. */
static void write_alert(const Config *config, const char *reason)
{
    Cancel timeout;
    Pg pg = {0};
    Error ignored;
    Arena arena = {0};
    cancel_init(&timeout, NULL);
    timeout.deadline_ms = clock_ms() + ALERT_TIMEOUT_MS;
    const PgOptions options = {.conninfo = config->target,
                               .role = "target",
                               .application = "millrace alert",
                               .cancel = &timeout};
    if (pg_connect(&pg, &options, &ignored))
        pg_run(&pg, "SELECT millrace.log_alert($1)",
               PG_ARGS(arena_format(&arena, "Millrace apply \"%s\" stopped: %s", config->apply.name,
                                    pg_storable(&pg, reason, &arena))),
               &ignored);
    pg_close(&pg);
    cancel_free(&timeout);
    arena_free(&arena);
}

bool apply_run(RuleLoader *loader, const Transport *transport, HttpServer *http_server,
               const Cancel *stop, Error *err)
{
    const Config *config = loader->config;
    ApplyMonitor monitor;
    apply_monitor_start(&monitor, config, transport, http_server);
    ApplyService s = {.job = {.config = config,
                              .rules = &loader->current,
                              .transport = transport,
                              .loader = loader,
                              .metrics = monitor.metrics,
                              .apply_stats = &monitor.apply_stats,
                              .index_builder = index_builder_start(config),
                              .observe_commit = report_if_parked,
                              .observer_context = &s},
                      .config = &config->apply};
    set_limits(&s);
    SessionEnd end = service_run(run_session, &s, stop, monitor.metrics, err);
    bool ok = end.kind != SESSION_FAILED;
    index_builder_stop(s.job.index_builder);
    apply_monitor_stop(&monitor, &end, err);
    apply_job_clear_failures(&s.job);
    if (s.has_taken_over && config->apply.write_alert_log)
        write_alert(config, ok ? end.reason : err->message);
    if (ok)
        log_info("apply stopped: %s", end.reason);
    return ok;
}
