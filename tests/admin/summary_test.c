#include "admin/status/summary.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const int64_t SECOND = 1000000;
static const HealthLimits LIMITS = {.max_lag_ms = 30000, .max_errors = 0};
static StatusData data;
static Arena arena;
static StatusSummary summary;

static void report(StageData *stage, const char *state, const char *reason, double lag_seconds)
{
    json_decref(stage->report);
    stage->report =
        json_pack("{s:s, s:s, s:f}", "state", state, "reason", reason, "lag_seconds", lag_seconds);
}

static void begin_healthy(void)
{
    data = status_data_new();
    data.now_us = 1000 * SECOND;
    data.capture = data.apply = (StageData){.is_configured = true,
                                            .is_set_up = true,
                                            .is_running = true,
                                            .is_alive = true,
                                            .queried_us = data.now_us};
    report(&data.capture, "streaming", "", 1);
    report(&data.apply, "streaming", "", 2);
    data.has_kafka = true;
    data.topic = "millrace.shop";
    data.first_offset = data.failed = data.held = 0;
    data.next_offset = 90;
    data.end_offset = 100;
}

static void end(void)
{
    status_summary_free(&summary);
    status_data_free(&data);
    arena_free(&arena);
}

static Health health(void)
{
    status_summary_free(&summary);
    summary = status_summarize("shop", &data, &arena);
    return status_summary_health(&summary, LIMITS);
}

static void expect_not_replicating(const char *state, const char *reason)
{
    cr_assert_eq(health(), HEALTH_NOT_REPLICATING);
    cr_assert_str_eq(summary.state, state);
    cr_assert_str_eq(summary.reason, reason);
}

TestSuite(summary, .init = begin_healthy, .fini = end);

Test(summary, the_greater_lag_is_the_total_and_may_reach_the_limit)
{
    report(&data.apply, "streaming", "", 30);
    cr_assert_eq(health(), HEALTH_OK);
    cr_assert_eq(summary.apply.stage.lag_records, 10);
    report(&data.capture, "streaming", "", 30.5);
    cr_assert_eq(health(), HEALTH_LAG_TOO_HIGH);
    cr_assert_eq(summary.lag_seconds, 30.5);
}

Test(summary, the_last_report_of_a_killed_process_is_ignored)
{
    data.apply.is_alive = data.apply.is_running = false;
    expect_not_replicating("stopped", "apply: no process is running");
    cr_assert(isnan(summary.apply.stage.lag_seconds));
}

Test(summary, a_stopped_stage_lags_by_what_the_topic_shows)
{
    data.capture.is_alive = data.capture.is_running = false;
    data.apply.is_alive = data.apply.is_running = false;
    data.newest_us = 940 * SECOND;
    data.unapplied_us = 900 * SECOND;
    health();
    cr_assert_eq(summary.capture.stage.lag_seconds, 60);
    cr_assert_eq(summary.apply.stage.lag_seconds, 100);
}

Test(summary, a_process_without_its_lease_is_not_streaming)
{
    data.capture.is_running = false;
    expect_not_replicating("waiting", "capture: its process does not hold the lease at the moment");
}

Test(summary, a_lost_slot_outweighs_what_the_processes_say)
{
    data.slot_problem = "the slot is gone";
    report(&data.apply, "paused", "the queue is full", 0);
    expect_not_replicating("failed", "capture: the slot is gone");
}

Test(summary, a_silent_kafka_is_named_unless_a_stage_has_a_reason_of_its_own)
{
    data.topic_problem = "no answer";
    data.first_offset = data.end_offset = COUNT_UNKNOWN;
    expect_not_replicating("unreachable", "no answer");
    report(&data.apply, "waiting", "no such topic", 0);
    expect_not_replicating("waiting", "apply: no such topic");
}

Test(summary, a_standby_alone_is_not_healthy_and_knows_no_lag)
{
    report(&data.capture, "standby", "another holds the lock", 0);
    expect_not_replicating("standby", "capture: another holds the lock");
    cr_assert(isnan(summary.capture.stage.lag_seconds));
}

Test(summary, held_transactions_count_as_parked)
{
    data.failed = 1;
    data.held = 2;
    cr_assert_eq(health(), HEALTH_TOO_MANY_PARKED);
    cr_assert_eq(summary.parked, 3);
}

Test(summary, the_oldest_parked_transaction_counts_for_the_limit_on_lag)
{
    data.failed = 1;
    data.oldest_parked_us = data.now_us - 31 * SECOND;
    cr_assert_eq(health(), HEALTH_PARKED_TOO_OLD);
    cr_assert_eq(summary.apply.oldest_parked_seconds, 31);
}

Test(summary, a_report_that_could_not_be_updated_is_ignored)
{
    strcpy(data.apply.report_failure, "53100");
    expect_not_replicating(
        "waiting",
        "apply: its process cannot write its report: the database's disk is full (SQLSTATE 53100)");
}

Test(summary, a_report_without_a_version_is_of_the_first_release)
{
    health();
    cr_assert_str_eq(summary.apply.stage.version, "0.1.0");
}

Test(summary, a_router_has_only_the_topic_to_tell_its_lag)
{
    data.only_routes = true;
    data.apply.is_alive = false;
    cr_assert_eq(health(), HEALTH_LAG_UNKNOWN);
    data.next_offset = data.end_offset;
    cr_assert_eq(health(), HEALTH_OK);
}

Test(summary, a_router_is_waiting_only_if_it_and_the_next_record_are_both_old)
{
    data.only_routes = true;
    data.apply.is_alive = false;
    data.apply.queried_us = 100000000;
    data.router_progress_us = 90000000;
    data.unapplied_us = 99000000;
    cr_assert_eq(health(), HEALTH_OK);
    data.unapplied_us = 93000000;
    expect_not_replicating(
        "waiting",
        "apply: records have waited 7 seconds without any being routed; its log says why");
    data.router_progress_us = 99000000;
    cr_assert_eq(health(), HEALTH_OK);
}

Test(summary, a_state_of_a_later_version_is_not_taken_for_healthy)
{
    report(&data.apply, "draining", "", 0);
    expect_not_replicating("draining", "apply: draining");
}

Test(summary, json_has_null_for_what_is_not_known)
{
    data.capture.is_configured = data.has_kafka = false;
    health();
    json_t *json = status_summary_json(&summary);
    char *text = json_dumps(json, JSON_COMPACT);
    cr_assert_str_eq(
        text, "{\"pipeline\":\"shop\",\"state\":\"streaming\",\"reason\":null,\"lag_seconds\":2.0,"
              "\"parked\":0,\"capture\":null,\"topic\":null,\"apply\":{\"state\":\"streaming\","
              "\"reason\":null,\"since\":null,\"standbys\":0,\"host\":null,\"pid\":null,"
              "\"lag_seconds\":2.0,\"lag_records\":10,\"retries\":null,\"transactions\":null,"
              "\"changes\":null,\"transactions_per_second\":null,\"changes_per_second\":null,"
              "\"version\":\"0.1.0\",\"next_offset\":90,"
              "\"parked\":{\"failed\":0,\"held\":0,\"oldest_seconds\":null},\"servers\":[]},"
              "\"schema_drift\":null}");
    free(text);
    json_decref(json);
}
