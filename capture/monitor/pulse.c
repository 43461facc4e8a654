#include "capture/monitor/pulse.h"

#include "common/clock.h"

void pulse_begin(Pulse *p, uint64_t scn, int64_t committed_us)
{
    p->latest_scn = scn;
    p->latest_us = committed_us;
    if (!p->timed_scn)
        p->timed_scn = scn;
    vitals_fall_behind(p->vitals, committed_us);
}

void pulse_end(Pulse *p, const Lcr *framing)
{
    if (framing->position.sub)
        return;
    vitals_add(p->vitals, FIGURE_TRANSACTIONS, 1);
    vitals_add(p->vitals, FIGURE_CHANGES, (int64_t)framing->seq);
}

/* One transaction at a time is timed. When that is stored, the latest takes its place. */
void pulse_note_stored(Pulse *p, const Durable *durable)
{
    vitals_set(p->vitals, FIGURE_UNACKNOWLEDGED, (int64_t)durable->pending);
    if (durable->pending && !vitals_get(p->vitals, FIGURE_BEHIND_US))
        vitals_fall_behind(p->vitals, clock_wall_us());
    if (!p->timed_scn || (durable->pending && durable->position < p->timed_scn))
        return;
    p->timed_scn = durable->position < p->latest_scn && durable->pending ? p->latest_scn : 0;
    vitals_set(p->vitals, FIGURE_BEHIND_US, p->latest_us);
}

void pulse_note_idle(Pulse *p, const Durable *durable)
{
    if (durable->pending)
        return;
    p->timed_scn = 0;
    vitals_set(p->vitals, FIGURE_BEHIND_US, 0);
}
