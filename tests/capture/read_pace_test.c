#include "capture/source/wal/read_pace.h"

#include <criterion/criterion.h>

enum { MESSAGE_BYTES = 100, WINDOW_BYTES = 128 * 1024, STRETCHES = 3000, READ_US = 30 };

typedef struct {
    double bytes_per_us; /* That the walsender decodes. */
    double send_buffer_bytes;
    uint32_t segment_bytes;
} Link;

typedef struct {
    double small_share; /* Of the messages, those that had a packet of their own. */
    double rate_share;  /* Of the walsender's own rate. */
} Outcome;

/* Whenever reading opens the window, the sender's queue fills it in full segments. What is left of
 * the window then takes new messages one by one, and the rest of those join the queue. */
static Outcome simulate(Link link)
{
    ReadPace pace = {0};
    Received received = {.segment_bytes = link.segment_bytes, .segments = UINT32_MAX - 5000};
    pace.seen = received;
    double queued = 0;
    double unread = 0;
    double small = 0;
    double elapsed_us = 0;
    for (int i = 0; i < STRETCHES; i++) {
        double step_us = READ_US + read_pace_next(&pace, received);
        double packed = queued < WINDOW_BYTES - unread ? queued : WINDOW_BYTES - unread;
        double missing = READ_PACE_STRETCH_BYTES - unread - packed;
        if (missing > step_us * link.bytes_per_us)
            step_us = missing / link.bytes_per_us;
        double written = step_us * link.bytes_per_us;
        double room = WINDOW_BYTES - unread - packed;
        double single = written < room ? written : room;
        queued += written - single - packed;
        queued = queued < link.send_buffer_bytes ? queued : link.send_buffer_bytes;
        unread += packed + single - READ_PACE_STRETCH_BYTES;
        received.bytes += (uint64_t)(packed + single);
        received.segments += (uint32_t)(packed / link.segment_bytes + single / MESSAGE_BYTES + 1);
        small += single;
        elapsed_us += step_us;
    }
    return (Outcome){.small_share = small / (double)received.bytes,
                     .rate_share = (double)received.bytes / elapsed_us / link.bytes_per_us};
}

Test(read_pace, few_packets_are_small_and_the_rate_is_kept_on_slow_and_fast_machines)
{
    for (int rate = 10; rate <= 160; rate *= 2) {
        Outcome loopback = simulate(
            (Link){.bytes_per_us = rate, .send_buffer_bytes = 2.5e6, .segment_bytes = 65483});
        /* The smallest send buffer that Linux gives. Each overshoot makes the walsender wait. */
        Outcome lan =
            simulate((Link){.bytes_per_us = rate, .send_buffer_bytes = 9e4, .segment_bytes = 1448});
        cr_expect(loopback.small_share < 0.15 && loopback.rate_share > 0.97, "%d MB/s: %.2f, %.2f",
                  rate, loopback.small_share, loopback.rate_share);
        cr_expect(lan.small_share < 0.25 && lan.rate_share > 0.8, "%d MB/s on a LAN: %.2f, %.2f",
                  rate, lan.small_share, lan.rate_share);
    }
}

Test(read_pace, a_connection_without_segments_is_never_paused)
{
    ReadPace pace = {0};
    for (int i = 0; i < 10; i++)
        cr_assert_eq(read_pace_next(&pace, (Received){0}), 0);
}

Test(read_pace, the_buffer_grows_with_the_distance_until_the_kernel_must_size_it)
{
    cr_assert_eq(read_pace_buffer_bytes(20), 128 * 1024);
    cr_assert_eq(read_pace_buffer_bytes(1000), 200000);
    cr_assert_eq(read_pace_buffer_bytes(20000), 0);
}
