#include "cli/waiter.h"

#include "apply/errors/entries.h"
#include "apply/router.h"
#include "apply/target/progress.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/pg/quote.h"
#include "common/stream/enqueued.h"
#include "common/stream/kafka/kafka.h"

#include <inttypes.h>

enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 100,
    REST_PER_LOOK = 4,
    LONGEST_REST_MS = 1000,
    FIRST_NOTICE_MS = 3000,
    NOTICE_MS = 30000
};

static bool ensure_connected(Waiter *w, Pg *pg, const char *conninfo, const char *role, Error *err)
{
    return pg->conn ||
           pg_connect(pg, &(PgOptions){conninfo, role, "millrace wait", .halt = w->halt}, err);
}

void waiter_disconnect(Waiter *w)
{
    pg_close(&w->source);
    pg_close(&w->target);
    group_close(w->group);
    w->group = NULL;
}

static bool count_parked(Waiter *w, Error *err)
{
    bool exist;
    return entries_exist(&w->target, &exist, err) &&
           (!exist || entries_count(&w->target, w->config->apply.name, &w->parked, err));
}

/* Counting is too dear for every look. */
static void explain_pause(Waiter *w)
{
    Error ignored;
    if (w->target.conn && count_parked(w, &ignored) && w->parked >= w->config->apply.max_errors)
        buffer_add_string(&w->reason,
                          "; apply is paused, as the error queue has reached apply.max_errors");
}

const char *waiter_goal(Waiter *w)
{
    arena_reset(&w->scratch);
    return w->config->apply.captured
               ? arena_format(&w->scratch, "LSN " LSN_FORMAT, LSN_PARTS(w->marker.scn))
               : arena_format(&w->scratch, "offset %" PRIu64, w->marker.scn);
}

static bool mark_topic(Waiter *w, Error *err)
{
    Transport transport = kafka_transport(&w->config->kafka);
    Feed *feed = transport.open_feed(&transport, w->halt, err);
    int64_t first;
    int64_t end = 0;
    w->has_marker = feed && feed->bounds(feed, &first, &end, err);
    w->marker = (Marker){ENQUEUED_STREAM, (uint64_t)end};
    if (feed)
        feed->close(feed);
    return w->has_marker;
}

static bool mark_source(Waiter *w, Error *err)
{
    bool ok = ensure_connected(w, &w->source, w->config->source, "source", err) &&
              marker_place(&w->source, w->config->name, &w->marker, &w->reason, err);
    w->has_marker = ok && w->marker.scn;
    return ok;
}

static bool has_reached(Waiter *w, bool *done, Error *err)
{
    const Config *config = w->config;
    if (!config->target)
        return (w->group || (w->group = router_open_group(config, w->halt, &w->arena, err))) &&
               router_has_reached(w->group, w->marker.stream, w->marker.scn, done, err);
    *done = !w->marker.scn;
    return ensure_connected(w, &w->target, config->target, "target", err) &&
           (*done || progress_has_reached(&w->target, config->apply.name, w->marker.stream,
                                          w->marker.scn, done, err)) &&
           (!*done || count_parked(w, err));
}

/* A capture that has started since the marker may have found more to copy. */
static bool look_again(Waiter *w, bool *done, Error *err)
{
    bool outdated;
    if (!ensure_connected(w, &w->source, w->config->source, "source", err) ||
        !marker_is_outdated(&w->source, w->config->name, &w->marker, &outdated, err))
        return err->kind == ERROR_OUTAGE;
    w->has_marker = *done = !outdated;
    return true;
}

static bool look(Waiter *w, bool *done, Error *err)
{
    bool captured = w->config->apply.captured;
    if (!w->has_marker && !(captured ? mark_source : mark_topic)(w, err))
        return false;
    if (!w->has_marker)
        return true;
    pg_close(&w->source);
    buffer_clear(&w->reason);
    buffer_format(&w->reason, "%sapply to bring %s up to %s", captured ? "capture and " : "",
                  w->config->target ? "the target" : "the routed topics", waiter_goal(w));
    return has_reached(w, done, err) && (!*done || !captured || look_again(w, done, err));
}

bool waiter_wait(Waiter *w, Error *err)
{
    int64_t notice_due_ms = clock_ms() + FIRST_NOTICE_MS;
    for (int pause_ms = FIRST_PAUSE_MS;;
         pause_ms += pause_ms < LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : 0) {
        bool done = false;
        int64_t started_ms = clock_ms();
        if (look(w, &done, err)) {
            if (done)
                return true;
        } else if (err->kind == ERROR_OUTAGE || err->kind == ERROR_CONTENTION) {
            waiter_disconnect(w);
            buffer_clear(&w->reason);
            buffer_format(&w->reason, "%s (%s)", err->kind == ERROR_OUTAGE ? "a server" : "a lock",
                          err->message);
        } else {
            return false;
        }
        if (clock_due(&notice_due_ms, NOTICE_MS)) {
            explain_pause(w);
            log_info("waiting for %s", buffer_string(&w->reason));
        }
        /* With thousands of tables, a look at the source is dear. */
        int64_t rest_ms = w->has_marker ? 0 : REST_PER_LOOK * (clock_ms() - started_ms);
        if (!halt_sleep(w->halt,
                        pause_ms + (rest_ms < LONGEST_REST_MS ? (int)rest_ms : LONGEST_REST_MS),
                        err))
            return false;
    }
}

void waiter_free(Waiter *w)
{
    waiter_disconnect(w);
    buffer_free(&w->reason);
    arena_free(&w->arena);
    arena_free(&w->scratch);
}
