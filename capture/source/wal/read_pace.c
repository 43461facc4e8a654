#include "capture/source/wal/read_pace.h"

#include <stdbool.h>

enum {
    PAUSE_STEP_US = 20,
    LONGEST_PAUSE_US = 8000, /* A walsender that is slower than this sends too little to matter. */
    SHORTEST_PAUSE_US = 50,
    /* On loopback a segment can hold 64 kB, but one of this size already costs next to nothing. */
    LARGE_SEGMENT_BYTES = 4096,

    /* Two of loopback's segments. Below that, TCP stalls. */
    SMALLEST_BUFFER_BYTES = 128 * 1024,
    LARGEST_BUFFER_BYTES = 208 * 1024, /* Linux's default for net.core.rmem_max. */
    FASTEST_BYTES_PER_US = 200,        /* More than any walsender decodes. */
};

static bool were_small(uint64_t bytes, uint32_t segments, uint32_t segment_bytes)
{
    uint32_t large = segment_bytes / 4 * 3;
    return segments &&
           bytes / segments < (large < LARGE_SEGMENT_BYTES ? large : LARGE_SEGMENT_BYTES);
}

int read_pace_next(ReadPace *pace, Received received)
{
    uint32_t segments = received.segments - pace->seen.segments;
    if (were_small(received.bytes - pace->seen.bytes, segments, received.segment_bytes))
        pace->pause_us += pace->pause_us / 8 + PAUSE_STEP_US;
    else if (segments)
        pace->pause_us = pace->pause_us * 63 / 64;
    else /* The walsender has nothing more for now. */
        pace->pause_us = pace->pause_us * 7 / 8;
    if (pace->pause_us > LONGEST_PAUSE_US)
        pace->pause_us = LONGEST_PAUSE_US;
    pace->seen = received;
    return pace->pause_us < SHORTEST_PAUSE_US ? 0 : pace->pause_us;
}

int read_pace_buffer_bytes(uint32_t round_trip_us)
{
    uint64_t in_flight = (uint64_t)round_trip_us * FASTEST_BYTES_PER_US;
    if (!round_trip_us || in_flight > LARGEST_BUFFER_BYTES)
        return 0;
    return in_flight < SMALLEST_BUFFER_BYTES ? SMALLEST_BUFFER_BYTES : (int)in_flight;
}
