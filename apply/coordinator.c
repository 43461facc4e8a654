#include "apply/coordinator.h"

#include "apply/blame.h"
#include "apply/event.h"
#include "apply/reader.h"
#include "apply/server.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"

#include <inttypes.h>

enum { DEADLOCK_CHECK_MS = 25, NEXT_PART_MS = 3000 };

_Static_assert((int)CONFIG_MAX_PARALLELISM <= (int)SCHEDULER_MAX_SERVERS, "a bit for each server");

typedef struct {
    const Session *session;
    Hold *hold;
    Scheduler *scheduler;
    Reader *reader;
    Server *servers[SCHEDULER_MAX_SERVERS];
    unsigned server_count;
    const Error *reader_end; /* Why to stop once all that was read is committed. */
    Verdict *verdict;
    Position *needs_savepoints;
    int64_t deadlock_check_due_ms;
    bool is_probing;
} Coordinator;

/* A dry run is one transaction. */
static unsigned servers_for(const Session *s)
{
    return s->job.dry_run ? 1 : (unsigned)s->config->parallelism;
}

/* A command shares the role's connections with the apply that has stepped aside for it, and makes
 * do with those that are left. */
static bool start_threads(Coordinator *c, Error *err)
{
    const Session *s = c->session;
    for (; c->server_count < servers_for(s); c->server_count++) {
        c->servers[c->server_count] = server_start(s, err);
        if (!c->servers[c->server_count] && !s->feed && c->server_count &&
            err->kind == ERROR_OUTAGE)
            break;
        if (!c->servers[c->server_count])
            return false;
        board_note_server(s->job.board, c->server_count,
                          server_backend_pid(c->servers[c->server_count]));
    }
    c->scheduler = scheduler_new(c->server_count,
                                 strcmp(s->config->commit_serialization, "full") == 0, c->hold);
    c->reader = reader_start(s, err);
    if (c->reader)
        vitals_enter(s->halt->vitals, PHASE_STREAMING, "");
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
    board_note_end(c->session->job.board);
}

static void trace(const Coordinator *c, const Event *report)
{
    static const char *const fates[] = {"applied", "held", "failed", "left in the error queue"};
    const Order *order = &report->order;
    const Txn *txn = order->first;
    size_t changes = 0;
    for (size_t i = 0; i < order->txn_count; i++, txn = txn->next) {
        changes += txn->change_count;
        if (c->session->config->trace_level > 1 && txn->changes)
            log_info("trace: transaction with scn %" PRIu64 " and xid %" PRIu64 ": %s",
                     txn->head.position.scn, txn->head.xid, fates[txn->fate]);
    }
    if (changes)
        log_info(
            "trace: server %u committed %zu transaction%s with %zu change%s, from scn %" PRIu64,
            order->server + 1, order->txn_count, text_plural((int64_t)order->txn_count), changes,
            text_plural((int64_t)changes), order->first->head.position.scn);
}

static bool settle(const Coordinator *c, const Order *order, Error *err)
{
    const Job *job = &c->session->job;
    const Txn *txn = order->first;
    for (size_t i = 0; i < order->txn_count; i++, txn = txn->next)
        if (!job->settle(job->context, txn, err))
            return false;
    txn = order->first;
    if (!txn->renews || txn->fate != FATE_APPLY || job->dry_run ||
        !hold_has_table(c->hold, txn->renews))
        return true;
    log_info("the new copy of table %s supersedes its LCRs in the error queue",
             txn->changes->table->label);
    return FAIL(err, ERROR_AGAIN, "the error queue has changed");
}

static void pass_verdict(Coordinator *c, const Txn *txn)
{
    if (txn->extent == TXN_WITHDRAWN || (txn->fate != FATE_HOLD && !txn->failure))
        return;
    c->verdict = memory_new(sizeof *c->verdict);
    *c->verdict = (Verdict){.head = txn->head, .failed = txn->fate != FATE_HOLD};
    c->verdict->head.entry = txn->head.queued ? txn->head.entry : 0;
    c->verdict->head.suspect = txn->blocker;
    if (c->verdict->failed)
        c->verdict->failure = *txn->failure;
}

static bool take_report(Coordinator *c, const Event *report, Error *err)
{
    const Order *order = &report->order;
    Outcome outcome = OUTCOME_DONE;
    board_note_report(c->session->job.board, report);
    if (report->err) {
        *err = *report->err;
        if (report->needs_savepoints)
            *c->needs_savepoints = order->first->head.position;
        if (err->kind == ERROR_AGAIN)
            log_info("%s", err->message);
        if (err->kind == ERROR_SETUP && order->txn_count == 1)
            blame_transaction(&order->first->head, c->session->topic, err);
        if (err->kind != ERROR_DATA && err->kind != ERROR_CONTENTION)
            return false;
        outcome = err->kind == ERROR_DATA ? OUTCOME_REFUSED : OUTCOME_CONTENDED;
    } else if (order->ending == END_COMMIT) {
        if (c->session->config->trace_level)
            trace(c, report);
        if (!settle(c, order, err))
            return false;
    }
    Course course = scheduler_report(c->scheduler, order->server, outcome, report->busy_ms);
    if (course == COURSE_STUCK) {
        blame_transaction(&order->first->head, c->session->topic, err);
        return FAIL_CONTEXT(err, "could not write to the error queue");
    }
    if (course == COURSE_READ_AGAIN) {
        pass_verdict(c, order->first);
        return outcome != OUTCOME_CONTENDED &&
               FAIL(err, ERROR_AGAIN, "a large transaction must be read again");
    }
    reader_note_released(c->reader, scheduler_bytes_released(c->scheduler));
    return !hold_is_full(c->hold) || FAIL(err, ERROR_AGAIN, "the error queue is full");
}

/* Whatever blocks the oldest batch may itself be queued behind a later one, so any lock counts. */
static bool take_probe(Coordinator *c, const Event *answer, Error *err)
{
    unsigned oldest;
    c->is_probing = false;
    if (answer->err) {
        *err = *answer->err;
        return false;
    }
    if (scheduler_may_be_deadlocked(c->scheduler, &oldest) &&
        server_backend_pid(c->servers[oldest]) == answer->probed_pid)
        scheduler_break_deadlock(c->scheduler);
    return true;
}

/* Returns false if the session must end at once. */
static bool take_event(Coordinator *c, const Event *event, Error *err)
{
    if (event->kind == EVENT_REPORT)
        return take_report(c, event, err);
    if (event->kind == EVENT_PROBED)
        return take_probe(c, event, err);
    scheduler_expect_more(c->scheduler, event->has_more);
    if (event->kind == EVENT_READ)
        scheduler_submit(c->scheduler, event->txns);
    else
        c->reader_end = event->err;
    return !c->reader_end || halt_check(c->session->halt, err);
}

/* At the time limit, the batches that have begun still end, so as to leave no hole. */
static bool mind_time_limit(Coordinator *c, int *timeout_ms, Error *err)
{
    int64_t deadline_ms = c->session->job.deadline_ms;
    if (!deadline_ms)
        return true;
    int64_t left_ms = deadline_ms - clock_ms();
    if (left_ms > 0) {
        if (*timeout_ms < 0 || left_ms < *timeout_ms)
            *timeout_ms = left_ms < INT32_MAX ? (int)left_ms : INT32_MAX;
        return true;
    }
    scheduler_wind_down(c->scheduler);
    return !scheduler_is_idle(c->scheduler) || FAIL(err, ERROR_DONE, "the time is up");
}

/* A batch that waits has an idle connection, so the question needs none of its own. Returns how
 * long until the next look, or -1. */
static int look_for_deadlock(Coordinator *c)
{
    unsigned oldest;
    if (!scheduler_may_be_deadlocked(c->scheduler, &oldest)) {
        c->deadlock_check_due_ms = 0;
        return -1;
    }
    if (!c->deadlock_check_due_ms)
        c->deadlock_check_due_ms = clock_ms() + DEADLOCK_CHECK_MS;
    if (!c->is_probing && clock_due(&c->deadlock_check_due_ms, DEADLOCK_CHECK_MS)) {
        c->is_probing = true;
        server_probe(c->servers[scheduler_waiting_server(c->scheduler)],
                     server_backend_pid(c->servers[oldest]));
    }
    return c->is_probing ? -1 : DEADLOCK_CHECK_MS;
}

/* Stepping aside would waste the parts of a large transaction, unless the rest is not coming. */
static int64_t busy_until(const Coordinator *c)
{
    if (!scheduler_is_in_parts(c->scheduler))
        return 0;
    return scheduler_is_drained(c->scheduler) ? clock_ms() + NEXT_PART_MS : INT64_MAX;
}

/* It never has to watch the Halt: the reader or a busy server does, and sends an event. */
static void coordinate(Coordinator *c, Error *err)
{
    while (!c->reader_end || !scheduler_is_drained(c->scheduler)) {
        if (lease_is_wanted(c->session->lease) && !scheduler_is_in_parts(c->scheduler)) {
            error_set(err, ERROR_AGAIN, "stepped aside");
            return;
        }
        for (Order order; scheduler_next(c->scheduler, &order);)
            server_send(c->servers[order.server], &order);
        board_note_schedule(c->session->job.board, c->scheduler);
        lease_keep_until(c->session->lease, busy_until(c));
        int timeout_ms = look_for_deadlock(c);
        if (!mind_time_limit(c, &timeout_ms, err))
            return;
        for (Event event; queue_pop(c->session->events, &event, timeout_ms); timeout_ms = 0)
            if (!take_event(c, &event, err))
                return;
    }
    *err = *c->reader_end;
}

Verdict *coordinator_run(const Session *session, Position *needs_savepoints, Error *err)
{
    const ApplyConfig *config = session->config;
    int64_t room = session->feed ? config->max_errors - session->queue_length : INT32_MAX;
    Coordinator c = {.session = session,
                     .hold = hold_new(room, HOLD_EXACT_KEYS),
                     .needs_savepoints = needs_savepoints};
    if (start_threads(&c, err))
        coordinate(&c, err);
    stop_threads(&c);
    scheduler_free(c.scheduler);
    hold_free(c.hold);
    return c.verdict;
}
