#include "admin/status/summary.h"

#include "common/memory.h"
#include "common/monitor/metrics.h"
#include "common/text.h"

#include <inttypes.h>
#include <math.h>

/* The most severe first. */
static const char *const STATES[] = {"unreachable", "failed",   "not set up", "stopped",
                                     "paused",      "waiting",  "standby",    "starting",
                                     "copying",     "streaming"};

typedef struct {
    const char *state;
    const char *reason;
} StateAndReason;

static StateAndReason in_state(const char *state, const char *reason)
{
    return (StateAndReason){.state = state, .reason = reason};
}

static size_t rank(const char *state)
{
    for (size_t i = 0; i < COUNT_OF(STATES); i++)
        if (text_same(state, STATES[i]))
            return i;
    /* A state that a later version has added must not count as healthy. */
    return 0;
}

/* In whole tenths of a second. `then_us` is 0 if it is not known. */
static double age_seconds(int64_t then_us, int64_t now_us)
{
    int64_t tenths = then_us < now_us ? (now_us - then_us) / 100000 : 0;
    return then_us ? (double)tenths / 10 : NAN;
}

/* ---- Values of a stage's report ---- */

static const json_t *current_value(const StageData *stage, const char *key)
{
    return stage_data_is_current(stage) ? json_object_get(stage->report, key) : NULL;
}

static int64_t current_count(const StageData *stage, const char *key)
{
    const json_t *value = current_value(stage, key);
    return json_is_integer(value) ? json_integer_value(value) : COUNT_UNKNOWN;
}

static double current_real(const StageData *stage, const char *key)
{
    const json_t *value = current_value(stage, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *copy_unless_empty(const char *text, Arena *arena)
{
    return text && *text ? arena_string(arena, text) : NULL;
}

static const char *version_or_first(const char *version, Arena *arena)
{
    /* 0.1.0 is the one release that did not report its version. */
    return version && *version ? arena_string(arena, version) : "0.1.0";
}

/* ---- States ---- */

static const char *explain_report_failure(const char *sqlstate, Arena *arena)
{
    const char *cause = "the database refuses it";
    if (text_same(sqlstate, "53100"))
        cause = "the database's disk is full";
    else if (text_same(sqlstate, "55P03"))
        cause = "the table for reports is locked";
    return arena_format(arena, "its process cannot write its report: %s (SQLSTATE %s)", cause,
                        sqlstate);
}

static StateAndReason stage_state(const StageData *stage, Arena *arena)
{
    StateAndReason reported =
        in_state(stage_data_reported(stage, "state"), stage_data_reported(stage, "reason"));
    bool claims_to_replicate = rank(reported.state) >= rank("copying");
    if (stage->problem)
        return in_state("unreachable", stage->problem);
    if (stage->is_alive && *stage->report_failure)
        return in_state("waiting", explain_report_failure(stage->report_failure, arena));
    if (stage->is_alive && (stage->is_running || !claims_to_replicate))
        return reported;
    if (stage->is_alive)
        return in_state("waiting", "its process does not hold the lease at the moment");
    if (stage->is_running)
        return in_state("starting", "its process has not reported yet");
    if (text_same(reported.state, "failed") ||
        (stage->is_set_up && text_same(reported.state, "stopped")))
        return reported;
    if (!stage->is_set_up)
        return in_state("not set up", "it has never run");
    return in_state("stopped", "no process is running");
}

/* A router reports only its offset, and when that last advanced. */
static StateAndReason router_state(const StatusData *data, Arena *arena)
{
    int64_t since_us = data->router_progress_us > data->unapplied_us ? data->router_progress_us
                                                                     : data->unapplied_us;
    int64_t seconds = (data->apply.queried_us - since_us) / 1000000;
    if (data->unapplied_us && !data->apply.is_set_up)
        return in_state("starting", "it has routed nothing yet");
    if (data->unapplied_us && data->router_progress_us && seconds * 1000 >= METRICS_STALL_MS)
        return in_state("waiting",
                        arena_format(arena,
                                     "records have waited %" PRId64
                                     " seconds without any being routed; its log says why",
                                     seconds));
    return in_state("streaming", "");
}

/* ---- Summaries ---- */

static StageSummary summarize_stage(const StageData *stage, StateAndReason now, Arena *arena)
{
    StageSummary summary = {
        .is_configured = true,
        .state = arena_string(arena, now.state),
        .reason = copy_unless_empty(now.reason, arena),
        .standbys = stage->standbys,
        .host = copy_unless_empty(json_string_value(current_value(stage, "host")), arena),
        .pid = current_count(stage, "pid"),
        .lag_seconds = current_real(stage, "lag_seconds"),
        .lag_records = current_count(stage, "lag_records"),
        .retries = current_count(stage, "retries"),
        .transactions = current_count(stage, "transactions"),
        .changes = current_count(stage, "changes"),
        .transactions_per_second = current_real(stage, "transactions_per_second"),
        .changes_per_second = current_real(stage, "changes_per_second"),
    };
    if (text_same(now.state, stage_data_reported(stage, "state")))
        summary.since = copy_unless_empty(stage_data_reported(stage, "since"), arena);
    if (stage->is_alive)
        summary.version = version_or_first(stage_data_reported(stage, "version"), arena);
    /* A standby reads nothing, so it cannot know the lag. */
    if (text_same(now.state, "standby")) {
        summary.lag_seconds = NAN;
        summary.lag_records = COUNT_UNKNOWN;
    }
    return summary;
}

static CaptureSummary summarize_capture(const StatusData *data, Arena *arena)
{
    StateAndReason now = data->slot_problem ? in_state("failed", data->slot_problem)
                                            : stage_state(&data->capture, arena);
    CaptureSummary summary = {
        .stage = summarize_stage(&data->capture, now, arena),
        .lag_bytes = data->lag_bytes,
        .retained_wal_bytes = data->retained_bytes,
        .tables_copied = data->tables_copied,
        .tables_remaining = data->tables_remaining,
        .copy_rows = current_count(&data->capture, "copy_rows"),
        .copy_expected_rows = current_count(&data->capture, "copy_expected_rows"),
    };
    /* While capture runs, the topic gets a record at least every ten seconds. */
    if (data->newest_us && !text_same(now.state, "copying"))
        summary.stage.lag_seconds = age_seconds(data->newest_us, data->now_us);
    return summary;
}

static ApplySummary summarize_apply(const StatusData *data, Arena *arena)
{
    bool is_routing = data->only_routes && data->apply.is_running;
    StateAndReason now = is_routing ? router_state(data, arena) : stage_state(&data->apply, arena);
    if (text_same(now.state, "streaming") && data->tables_loading > 0)
        now = in_state("copying",
                       arena_format(arena, "loading %" PRId64 " table%s", data->tables_loading,
                                    text_plural(data->tables_loading)));
    ApplySummary summary = {
        .stage = summarize_stage(&data->apply, now, arena),
        .next_offset = data->next_offset,
        .failed = data->failed,
        .held = data->held,
        .oldest_parked_seconds = age_seconds(data->oldest_parked_us, data->apply.queried_us),
        .servers = json_incref(data->servers),
    };
    if (is_routing && data->apply.is_set_up)
        summary.stage.version = version_or_first(data->router_version, arena);
    if (data->end_offset != COUNT_UNKNOWN && !data->apply.problem) {
        int64_t next = data->next_offset == COUNT_UNKNOWN ? data->first_offset : data->next_offset;
        summary.stage.lag_records = data->end_offset > next ? data->end_offset - next : 0;
        if (!summary.stage.lag_records)
            summary.stage.lag_seconds = 0;
        else if (data->unapplied_us)
            summary.stage.lag_seconds = age_seconds(data->unapplied_us, data->apply.queried_us);
    }
    return summary;
}

static void adopt_if_more_severe(StatusSummary *summary, const char *name,
                                 const StageSummary *stage, Arena *arena)
{
    if (!stage->is_configured || rank(stage->state) >= rank(summary->state))
        return;
    summary->state = stage->state;
    summary->reason =
        arena_format(arena, "%s: %s", name, stage->reason ? stage->reason : stage->state);
}

/* Both stages measure from the commit on the source, so the greater lag is the pipeline's. */
static double total_lag(const StageSummary *capture, const StageSummary *apply)
{
    if (!capture->is_configured)
        return apply->is_configured ? apply->lag_seconds : NAN;
    if (!apply->is_configured)
        return capture->lag_seconds;
    if (isnan(capture->lag_seconds) || isnan(apply->lag_seconds))
        return NAN;
    return apply->lag_seconds > capture->lag_seconds ? apply->lag_seconds : capture->lag_seconds;
}

StatusSummary status_summarize(const char *pipeline, const StatusData *data, Arena *arena)
{
    StatusSummary summary = {
        .pipeline = pipeline,
        .state = "streaming",
        .parked = COUNT_UNKNOWN,
        .topic = {.is_configured = data->has_kafka,
                  .name = data->topic,
                  .problem = data->topic_problem,
                  .first_offset = data->first_offset,
                  .end_offset = data->end_offset},
    };
    if (data->capture.is_configured)
        summary.capture = summarize_capture(data, arena);
    if (data->apply.is_configured)
        summary.apply = summarize_apply(data, arena);
    adopt_if_more_severe(&summary, "capture", &summary.capture.stage, arena);
    adopt_if_more_severe(&summary, "apply", &summary.apply.stage, arena);
    /* A stage's own reason says more: a pipeline that has never run has no topic either. */
    if (data->topic_problem && rank(summary.state) > rank("waiting")) {
        summary.state = "unreachable";
        summary.reason = data->topic_problem;
    }
    summary.lag_seconds = total_lag(&summary.capture.stage, &summary.apply.stage);
    if (data->apply.is_configured && data->failed != COUNT_UNKNOWN)
        summary.parked = data->failed + data->held;
    return summary;
}

void status_summary_free(StatusSummary *summary)
{
    json_decref(summary->apply.servers);
}

Health status_summary_health(const StatusSummary *summary, HealthLimits limits)
{
    if (rank(summary->state) < rank("copying"))
        return HEALTH_NOT_REPLICATING;
    if (limits.max_lag_ms != COUNT_UNKNOWN) {
        if (isnan(summary->lag_seconds))
            return HEALTH_LAG_UNKNOWN;
        if (summary->lag_seconds * 1000 > (double)limits.max_lag_ms)
            return HEALTH_LAG_TOO_HIGH;
        if (summary->apply.oldest_parked_seconds * 1000 > (double)limits.max_lag_ms)
            return HEALTH_PARKED_TOO_OLD;
    }
    if (limits.max_errors != COUNT_UNKNOWN && summary->parked > limits.max_errors)
        return HEALTH_TOO_MANY_PARKED;
    return HEALTH_OK;
}

/* ---- JSON ---- */

static json_t *count_json(int64_t count)
{
    return count == COUNT_UNKNOWN ? json_null() : json_integer(count);
}

static json_t *real_json(double value)
{
    return isnan(value) ? json_null() : json_real(value);
}

static json_t *stage_json(const StageSummary *stage)
{
    json_t *object =
        json_pack("{ss ss? ss? sI ss?}", "state", stage->state, "reason", stage->reason, "since",
                  stage->since, "standbys", (json_int_t)stage->standbys, "host", stage->host);
    json_object_set_new(object, "pid", count_json(stage->pid));
    json_object_set_new(object, "lag_seconds", real_json(stage->lag_seconds));
    json_object_set_new(object, "lag_records", count_json(stage->lag_records));
    json_object_set_new(object, "retries", count_json(stage->retries));
    json_object_set_new(object, "transactions", count_json(stage->transactions));
    json_object_set_new(object, "changes", count_json(stage->changes));
    json_object_set_new(object, "transactions_per_second",
                        real_json(stage->transactions_per_second));
    json_object_set_new(object, "changes_per_second", real_json(stage->changes_per_second));
    json_object_set_new(object, "version", json_pack("s?", stage->version));
    return object;
}

static json_t *capture_json(const CaptureSummary *capture)
{
    if (!capture->stage.is_configured)
        return json_null();
    json_t *object = stage_json(&capture->stage);
    json_object_set_new(object, "lag_bytes", count_json(capture->lag_bytes));
    json_object_set_new(object, "retained_wal_bytes", count_json(capture->retained_wal_bytes));
    json_object_set_new(object, "copy",
                        json_pack("{so so so so}", "tables_copied",
                                  count_json(capture->tables_copied), "tables_remaining",
                                  count_json(capture->tables_remaining), "rows",
                                  count_json(capture->copy_rows), "expected_rows",
                                  count_json(capture->copy_expected_rows)));
    return object;
}

static json_t *apply_json(const ApplySummary *apply)
{
    if (!apply->stage.is_configured)
        return json_null();
    json_t *object = stage_json(&apply->stage);
    json_object_set_new(object, "next_offset", count_json(apply->next_offset));
    json_object_set_new(object, "parked",
                        json_pack("{so so so}", "failed", count_json(apply->failed), "held",
                                  count_json(apply->held), "oldest_seconds",
                                  real_json(apply->oldest_parked_seconds)));
    json_object_set_new(object, "servers",
                        apply->servers ? json_incref(apply->servers) : json_array());
    return object;
}

static json_t *topic_json(const TopicSummary *topic)
{
    if (!topic->is_configured)
        return json_null();
    return json_pack("{ss ss? so so}", "name", topic->name, "problem", topic->problem,
                     "first_offset", count_json(topic->first_offset), "end_offset",
                     count_json(topic->end_offset));
}

static json_t *drift_json(const SchemaDrift *drift)
{
    if (!drift->is_watched)
        return json_null();
    return json_pack("{so ss? ss?}", "differences", count_json(drift->count), "first", drift->first,
                     "problem", drift->problem);
}

json_t *status_summary_json(const StatusSummary *summary)
{
    return json_pack("{ss ss ss? so so so so so so}", "pipeline", summary->pipeline, "state",
                     summary->state, "reason", summary->reason, "lag_seconds",
                     real_json(summary->lag_seconds), "parked", count_json(summary->parked),
                     "capture", capture_json(&summary->capture), "topic",
                     topic_json(&summary->topic), "apply", apply_json(&summary->apply),
                     "schema_drift", drift_json(&summary->drift));
}
