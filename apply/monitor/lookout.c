#include "apply/monitor/lookout.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/service.h"
#include "common/stream/kafka/group.h"

#include <stdio.h>
#include <stdlib.h>

enum { LOOK_MS = 1000, MISSES_TO_STALL = 2 };

struct Lookout {
    const Transport *transport; /* These two are read-only. */
    char group[128];
    Halt end;
    pthread_t thread;

    /* Owner: the lookout's thread. */
    Tracker *tracker;
    int misses;
    int64_t looked_us;
    int64_t applied_offset; /* At that look. */
};

static void show_place(Lookout *l)
{
    int64_t offset = vitals_get(l->end.vitals, FIGURE_APPLIED_OFFSET);
    if (*l->group && offset >= 0 && !l->misses)
        l->tracker->show(l->tracker, offset);
}

/* An apply with a target knows this better from its commits, and may have a queue to go through. */
static void note_progress_of_router(Lookout *l, int64_t end)
{
    int64_t applied = vitals_get(l->end.vitals, FIGURE_APPLIED_OFFSET);
    if (!end || applied >= end || (l->applied_offset >= 0 && applied > l->applied_offset))
        vitals_note_progress(l->end.vitals, l->looked_us);
    l->applied_offset = applied;
}

static void look(Lookout *l)
{
    Vitals *vitals = l->end.vitals;
    Error err;
    int64_t first;
    int64_t end;
    /* What the last look found has had time to arrive. */
    int64_t seen = vitals_get(vitals, FIGURE_END_OFFSET);
    if (vitals_get(vitals, FIGURE_READ_OFFSET) >= seen ||
        vitals_get(vitals, FIGURE_FIRST_OFFSET) >= seen)
        vitals_set(vitals, FIGURE_UNREAD_US, 0);
    else if (!vitals_get(vitals, FIGURE_UNREAD_US))
        vitals_set(vitals, FIGURE_UNREAD_US, l->looked_us);
    if (!l->tracker->bounds(l->tracker, &first, &end, &err)) {
        l->misses += l->misses < MISSES_TO_STALL;
        if (l->misses == MISSES_TO_STALL)
            vitals_stall(vitals, STALL_READING, err.message);
        return;
    }
    if (!*l->group)
        note_progress_of_router(l, end);
    l->misses = 0;
    l->looked_us = clock_wall_us();
    vitals_stall(vitals, STALL_READING, NULL);
    vitals_set(vitals, FIGURE_FIRST_OFFSET, first);
    vitals_set(vitals, FIGURE_END_OFFSET, end);
    show_place(l);
}

static void *run(void *context)
{
    Lookout *l = context;
    Error err;
    /* The session's own client says so if the settings are wrong. */
    l->tracker = l->transport->open_tracker(l->transport, *l->group ? l->group : NULL, &err);
    if (!l->tracker)
        return NULL;
    while (halt_sleep(&l->end, LOOK_MS, &err))
        look(l);
    if (l->looked_us)
        show_place(l);
    l->tracker->close(l->tracker);
    return NULL;
}

Lookout *lookout_start(const Transport *transport, const char *apply, const Halt *halt)
{
    if (!transport->open_tracker)
        return NULL;
    Lookout *l = memory_new(sizeof *l);
    l->transport = transport;
    if (apply)
        snprintf(l->group, sizeof l->group, GROUP_NAME_FORMAT, apply);
    halt_init(&l->end, NULL);
    l->end.vitals = halt->vitals;
    l->thread = service_thread("lookout", run, l);
    return l;
}

void lookout_stop(Lookout *l)
{
    if (!l)
        return;
    halt_raise(&l->end);
    pthread_join(l->thread, NULL);
    halt_free(&l->end);
    free(l);
}
