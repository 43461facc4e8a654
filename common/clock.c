#include "common/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_ms(void)
{
    return read_us(CLOCK_MONOTONIC) / 1000;
}

int64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

void clock_format(int64_t wall_us, char text[CLOCK_TEXT_BYTES])
{
    if (wall_us < 0)
        wall_us = 0;
    time_t seconds = wall_us / 1000000;
    struct tm utc;
    size_t length = strftime(text, CLOCK_TEXT_BYTES, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    snprintf(text + length, CLOCK_TEXT_BYTES - length, ".%06dZ", (int)(wall_us % 1000000));
}

int64_t clock_parse(const char *text)
{
    struct tm utc = {0};
    char *end = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &utc) : NULL;
    double fraction = end && *end == '.' ? strtod(end, &end) : 0;
    if (!end || *end != 'Z' || fraction >= 1)
        return 0;
    return timegm(&utc) * 1000000 + (int64_t)(fraction * 1e6 + 0.5);
}

bool clock_due(int64_t *due_ms, int64_t interval_ms)
{
    int64_t now_ms = clock_ms();
    if (now_ms < *due_ms)
        return false;
    *due_ms = now_ms + interval_ms;
    return true;
}
