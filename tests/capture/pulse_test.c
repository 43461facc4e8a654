#include "capture/monitor/pulse.h"

#include <criterion/criterion.h>

static const int64_t SECOND = 1000000;
static const Durable ALL_STORED = {0};
static Vitals vitals;
static Pulse pulse;

static void stream_up_to_100(void)
{
    vitals_init(&vitals, "shop", "capture");
    vitals_enter(&vitals, PHASE_STREAMING, "");
    pulse = (Pulse){&vitals};
    pulse_note_idle(&pulse, &ALL_STORED, 100);
}

static void stop(void)
{
    vitals_free(&vitals);
}

static int64_t lag_at(int64_t seconds)
{
    return vitals_read(&vitals, seconds * SECOND).lag_us / SECOND;
}

TestSuite(pulse, .init = stream_up_to_100, .fini = stop);

Test(pulse, wal_that_capture_does_not_reach_is_lag_from_when_it_was_first_seen)
{
    pulse_note_source(&vitals, 100, 10 * SECOND);
    pulse_note_source(&vitals, 200, 12 * SECOND);
    cr_assert_eq(lag_at(13), 0);
    pulse_note_source(&vitals, 300, 14 * SECOND);
    pulse_note_source(&vitals, 400, 16 * SECOND);
    pulse_note_idle(&pulse, &ALL_STORED, 199);
    cr_assert_eq(lag_at(20), 8);
    pulse_note_idle(&pulse, &ALL_STORED, 200);
    cr_assert_eq(lag_at(20), 0);
}

Test(pulse, wal_that_the_source_no_longer_has_is_not_awaited)
{
    pulse_note_source(&vitals, 200, 10 * SECOND);
    pulse_note_source(&vitals, 100, 12 * SECOND);
    cr_assert_eq(lag_at(13), 0);
}

Test(pulse, half_a_record_of_an_open_transaction_is_not_awaited)
{
    pulse_note_source(&vitals, 8192, 10 * SECOND);
    pulse_note_source(&vitals, 8192, 12 * SECOND);
    cr_assert_eq(lag_at(13), 0);
    pulse_note_source(&vitals, 819200, 14 * SECOND);
    pulse_note_source(&vitals, 819200, 16 * SECOND);
    cr_assert_eq(lag_at(17), 3);
}

Test(pulse, a_step_of_snapshot_logs_is_as_old_as_the_look_before_it)
{
    pulse.looked_us = 10 * SECOND;
    pulse_begin(&pulse, 200, 50 * SECOND);
    /* Kafka has the first of its records. */
    pulse_note_stored(&pulse, &ALL_STORED);
    cr_assert_eq(lag_at(60), 50);
}

static void send_and_store(uint64_t scn)
{
    pulse_end(&pulse, &(Lcr){.position = {scn}});
    pulse_note_stored(&pulse, &(Durable){scn});
}

Test(pulse, what_an_earlier_session_sent_is_no_progress)
{
    send_and_store(200);
    vitals_set(&vitals, FIGURE_PROGRESS_US, 0);
    pulse = (Pulse){&vitals};
    send_and_store(200);
    cr_assert_eq(vitals_get(&vitals, FIGURE_PROGRESS_US), 0);
    send_and_store(300);
    cr_assert_gt(vitals_get(&vitals, FIGURE_PROGRESS_US), 0);
}

Test(pulse, being_idle_is_progress_only_at_the_end_of_the_sources_wal)
{
    pulse_note_source(&vitals, 200, 10 * SECOND);
    pulse_note_idle(&pulse, &ALL_STORED, 199);
    cr_assert_eq(vitals_get(&vitals, FIGURE_PROGRESS_US), 0);
    pulse_note_idle(&pulse, &ALL_STORED, 200);
    cr_assert_eq(vitals_get(&vitals, FIGURE_PROGRESS_US), 10 * SECOND);
}
