#include "common/clock.h"
#include "common/monitor/metrics.h"

#include <criterion/criterion.h>

Test(vitals, a_session_after_a_failure_is_ready_only_once_it_has_lasted_and_made_progress)
{
    Vitals v;
    vitals_init(&v, "shop", "apply");
    vitals_retry(&v, "disk full");
    int64_t before_us = clock_wall_us();
    vitals_enter(&v, PHASE_STREAMING, "");
    Reading late = vitals_read(&v, before_us + INT64_C(3600000000));
    cr_assert_eq(late.phase, PHASE_WAITING);
    cr_assert_str_eq(late.spell.reason, "disk full");
    vitals_note_progress(&v, clock_wall_us());
    Reading early = vitals_read(&v, before_us);
    cr_assert_eq(early.phase, PHASE_WAITING);
    cr_assert_str_eq(early.spell.reason, "disk full");
    cr_assert_eq(vitals_read(&v, clock_wall_us() + VITALS_SETTLE_MS * 1000).phase, PHASE_STREAMING);
    vitals_free(&v);
}

static Phase phase_after_a_while(Vitals *v)
{
    return vitals_read(v, clock_wall_us() + VITALS_STALL_MS * 1000).phase;
}

Test(vitals, progress_from_before_a_failure_does_not_end_it)
{
    Vitals v;
    vitals_init(&v, "shop", "capture");
    int64_t before_us = clock_wall_us() - 1;
    vitals_retry(&v, "disk full");
    vitals_enter(&v, PHASE_STREAMING, "");
    vitals_note_progress(&v, before_us);
    cr_assert_eq(phase_after_a_while(&v), PHASE_WAITING);
    vitals_free(&v);
}

Test(vitals, a_copy_that_fails_twice_must_get_further_to_count_as_progress)
{
    Vitals v;
    vitals_init(&v, "shop", "capture");
    vitals_set(&v, FIGURE_COPY_TABLES, 2);
    for (int failures = 1; failures <= 2; failures++) {
        vitals_add(&v, FIGURE_COPY_ROWS, 500);
        vitals_retry(&v, "no room");
        vitals_enter(&v, PHASE_COPYING, "");
        cr_assert_eq(phase_after_a_while(&v), PHASE_WAITING);
        vitals_add(&v, FIGURE_COPY_ROWS, 500);
        cr_assert_eq(phase_after_a_while(&v), failures == 1 ? PHASE_COPYING : PHASE_WAITING);
    }
    vitals_add(&v, FIGURE_COPY_TABLES, -1);
    cr_assert_eq(phase_after_a_while(&v), PHASE_COPYING);
    vitals_add(&v, FIGURE_COPY_TABLES, 5);
    cr_assert_eq(phase_after_a_while(&v), PHASE_COPYING);
    vitals_free(&v);
}

Test(vitals, contention_counts_while_attempts_go_on_failing)
{
    const int64_t second = 1000000;
    Spell once = {.since_us = second, .renewed_us = second};
    cr_assert_not(stall_counts(STALL_CONTENTION, &once, 7 * second));
    Spell often = {.since_us = second, .renewed_us = 7 * second, .interval_us = 2 * second};
    cr_assert(stall_counts(STALL_CONTENTION, &often, 10 * second));
    cr_assert_not(stall_counts(STALL_CONTENTION, &often, 60 * second));
}

Test(vitals, progress_ends_contention)
{
    Vitals v;
    vitals_init(&v, "shop", "apply");
    vitals_stall(&v, STALL_CONTENTION, "deadlock");
    cr_assert(vitals_get_stall(&v, STALL_CONTENTION).since_us);
    vitals_note_progress(&v, clock_wall_us());
    cr_assert_not(vitals_get_stall(&v, STALL_CONTENTION).since_us);
    vitals_free(&v);
}

Test(vitals, a_short_stall_changes_nothing)
{
    Vitals v;
    vitals_init(&v, "shop", "capture");
    vitals_enter(&v, PHASE_STREAMING, "");
    int64_t before_us = clock_wall_us();
    vitals_stall(&v, STALL_TABLE_SETUP, "locked");
    cr_assert_eq(vitals_read(&v, before_us).phase, PHASE_STREAMING);
    cr_assert_eq(phase_after_a_while(&v), PHASE_WAITING);
    vitals_free(&v);
}

Test(vitals, a_standby_forgets_the_work_that_it_did)
{
    Vitals v;
    vitals_init(&v, "shop", "capture");
    vitals_set(&v, FIGURE_COPY_TABLES, 3);
    vitals_set(&v, FIGURE_UNACKNOWLEDGED, 40);
    vitals_enter(&v, PHASE_STANDBY, "");
    Reading reading = vitals_read(&v, clock_wall_us());
    cr_assert_eq(reading.figures[FIGURE_COPY_TABLES], 0);
    cr_assert_eq(reading.figures[FIGURE_UNACKNOWLEDGED], 0);
    vitals_free(&v);
}

Test(metrics, two_stages_share_one_declaration_and_labels_stay_text)
{
    Buffer out = {0};
    Reading readings[] = {{"a\"\n", "capture", .phase = PHASE_COPYING}, {"b", "apply"}};
    metrics_write(&out, readings, 2);
    cr_assert(strstr(buffer_string(&out),
                     "# TYPE millrace_ready gauge\n"
                     "millrace_ready{pipeline=\"a\\\"\\n\",stage=\"capture\"} 1\n"
                     "millrace_ready{pipeline=\"b\",stage=\"apply\"} 0\n"));
    buffer_free(&out);
}
