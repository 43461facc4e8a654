#include "apply/coordinator.h"

#include "apply/event.h"
#include "apply/reader.h"
#include "apply/server.h"
#include "common/clock.h"

enum { DEADLOCK_CHECK_MS = 25 };

_Static_assert((int)CONFIG_MAX_PARALLELISM <= (int)SCHEDULER_MAX_SERVERS, "a bit for each server");

typedef struct {
    const Session *session;
    Scheduler *scheduler;
    Reader *reader;
    Server *servers[SCHEDULER_MAX_SERVERS];
    unsigned server_count;
    Event end; /* Why to stop: at once, or if it is the reader's reason, once drained. */
    int64_t deadlock_check_due_ms;
} Coordinator;

static bool start_threads(Coordinator *c, Error *err)
{
    const Session *s = c->session;
    for (; c->server_count < s->config->apply.parallelism; c->server_count++) {
        c->servers[c->server_count] = server_start(s, err);
        if (!c->servers[c->server_count])
            return false;
    }
    c->reader = reader_start(s, err);
    return c->reader != NULL;
}

static void stop_threads(Coordinator *c)
{
    halt_raise(c->session->halt);
    for (unsigned i = 0; i < c->server_count; i++)
        server_stop(c->servers[i]);
    if (c->reader)
        reader_stop(c->reader);
    for (Event event; queue_pop(c->session->events, &event, 0);)
        txn_free(event.txns);
}

static bool is_about_one_batch(const Error *err)
{
    return err->kind == ERROR_DATA || err->kind == ERROR_CONTENTION;
}

static Outcome outcome_of(const Event *report)
{
    if (!report->err)
        return OUTCOME_DONE;
    return report->err->kind == ERROR_DATA ? OUTCOME_REFUSED : OUTCOME_CONTENDED;
}

/* Returns false if the session must end at once. */
static bool take_event(Coordinator *c, const Event *event)
{
    if (event->kind == EVENT_READ) {
        scheduler_submit(c->scheduler, event->txns);
        return true;
    }
    if (event->kind == EVENT_READER_ENDED) {
        c->end = *event;
        return event->err->kind != ERROR_HALTED;
    }
    if ((!event->err || is_about_one_batch(event->err)) &&
        scheduler_report(c->scheduler, event->server, outcome_of(event), event->busy_ms)) {
        reader_note_released(c->reader, scheduler_bytes_released(c->scheduler));
        return true;
    }
    c->end = *event;
    return false;
}

/* Whatever blocks the oldest batch may itself be queued behind a later one, so any lock counts. */
static bool look_for_deadlock(Coordinator *c, int *timeout_ms, Error *err)
{
    unsigned server;
    bool blocked = false;
    *timeout_ms = -1;
    if (!scheduler_may_be_deadlocked(c->scheduler, &server)) {
        c->deadlock_check_due_ms = 0;
        return true;
    }
    if (!c->deadlock_check_due_ms)
        c->deadlock_check_due_ms = clock_ms() + DEADLOCK_CHECK_MS;
    if (clock_due(&c->deadlock_check_due_ms, DEADLOCK_CHECK_MS) &&
        !pg_ask(c->session->control, "SELECT cardinality(pg_blocking_pids($1)) > 0",
                PG_ARGS(pg_number((uint64_t)server_backend_pid(c->servers[server])).text), &blocked,
                err))
        return false;
    if (blocked)
        scheduler_break_deadlock(c->scheduler);
    *timeout_ms = blocked ? 0 : DEADLOCK_CHECK_MS;
    return true;
}

/* It never has to watch the Halt: the reader or a busy server does, and sends an event. */
static void coordinate(Coordinator *c, Position *failed, Error *err)
{
    bool going = true;
    while (going && !(c->end.err && scheduler_is_drained(c->scheduler))) {
        int timeout_ms;
        for (Order order; scheduler_next(c->scheduler, &order);)
            server_send(c->servers[order.server], &order);
        if (!look_for_deadlock(c, &timeout_ms, err))
            return;
        for (Event event; going && queue_pop(c->session->events, &event, timeout_ms);
             timeout_ms = 0)
            going = take_event(c, &event);
    }
    *err = *c->end.err;
    *failed = c->end.failed;
}

void coordinator_run(const Session *session, Position *failed, Error *err)
{
    const ApplyConfig *config = &session->config->apply;
    Coordinator c = {
        .session = session,
        .scheduler = scheduler_new((unsigned)config->parallelism,
                                   strcmp(config->commit_serialization, "full") == 0),
    };
    if (start_threads(&c, err))
        coordinate(&c, failed, err);
    stop_threads(&c);
    scheduler_free(c.scheduler);
}
