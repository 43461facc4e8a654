#include "capture/monitor/pulse.h"

#include "common/clock.h"

enum { WAL_PAGE_BYTES = 8192, CUT_RECORD_BYTES = 4 * WAL_PAGE_BYTES };

void pulse_begin(Pulse *p, uint64_t scn, int64_t committed_us)
{
    p->latest_scn = scn;
    p->latest_us = p->looked_us ? p->looked_us : committed_us;
    if (!p->timed_scn)
        p->timed_scn = scn;
    vitals_fall_behind(p->vitals, p->latest_us);
}

void pulse_end(Pulse *p, const Lcr *framing)
{
    if (framing->position.sub)
        return;
    vitals_add(p->vitals, FIGURE_TRANSACTIONS, 1);
    vitals_add(p->vitals, FIGURE_CHANGES, (int64_t)framing->seq);
    if ((int64_t)framing->position.scn <= vitals_get(p->vitals, FIGURE_FURTHEST_SCN))
        return;
    vitals_set(p->vitals, FIGURE_FURTHEST_SCN, (int64_t)framing->position.scn);
    if (!p->new_scn)
        p->new_scn = framing->position.scn;
}

/* While a table awaits its copy, the stream may flow between sessions that all fail in that copy.
 */
static void note_progress(const Pulse *p, int64_t since_us)
{
    if (!vitals_get(p->vitals, FIGURE_COPY_TABLES))
        vitals_note_progress(p->vitals, since_us);
}

/* One transaction at a time is timed. When that is stored, the latest takes its place. */
void pulse_note_stored(Pulse *p, const Durable *durable)
{
    vitals_set(p->vitals, FIGURE_UNACKNOWLEDGED, (int64_t)durable->pending);
    if (p->new_scn && durable->position >= p->new_scn) {
        p->new_scn = 0;
        note_progress(p, clock_wall_us());
    }
    if (durable->pending && !vitals_get(p->vitals, FIGURE_BEHIND_US))
        vitals_fall_behind(p->vitals, clock_wall_us());
    if (!p->timed_scn || (durable->pending && durable->position < p->timed_scn))
        return;
    p->timed_scn = durable->position < p->latest_scn && durable->pending ? p->latest_scn : 0;
    vitals_set(p->vitals, FIGURE_BEHIND_US, p->latest_us);
}

void pulse_note_idle(Pulse *p, const Durable *durable, uint64_t passed_scn)
{
    vitals_set(p->vitals, FIGURE_PASSED_SCN, (int64_t)passed_scn);
    /* The monitor writes the moment after the position, so this is never the newer of the two. */
    int64_t awaited_us = vitals_get(p->vitals, FIGURE_AWAITED_US);
    bool has_caught_up = (int64_t)passed_scn >= vitals_get(p->vitals, FIGURE_AWAITED_SCN);
    if (has_caught_up)
        vitals_set(p->vitals, FIGURE_UNREAD_US, 0);
    if (durable->pending)
        return;
    if (has_caught_up)
        note_progress(p, awaited_us);
    p->timed_scn = 0;
    vitals_set(p->vitals, FIGURE_BEHIND_US, 0);
}

/* What the last call found has had time to arrive, unless the source has gone back since. */
void pulse_note_source(Vitals *v, int64_t flushed_scn, int64_t now_us)
{
    int64_t awaited_scn = vitals_get(v, FIGURE_AWAITED_SCN);
    if (vitals_get(v, FIGURE_PASSED_SCN) < awaited_scn && awaited_scn <= flushed_scn) {
        vitals_set(v, FIGURE_UNREAD_US, vitals_get(v, FIGURE_AWAITED_US));
        return;
    }
    vitals_set(v, FIGURE_UNREAD_US, 0);
    /* Without a commit, whole pages are flushed, which cuts a record that nobody can read yet. */
    bool may_be_cut = flushed_scn % WAL_PAGE_BYTES == 0;
    vitals_set(v, FIGURE_AWAITED_SCN, flushed_scn - (may_be_cut ? CUT_RECORD_BYTES : 0));
    vitals_set(v, FIGURE_AWAITED_US, now_us);
}
