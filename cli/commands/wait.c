#include "apply/errors/entries.h"
#include "apply/target/progress.h"
#include "capture/marker.h"
#include "cli/command.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { TIMEOUT, JSON };
enum { FIRST_PAUSE_MS = 5, LONGEST_PAUSE_MS = 100, FIRST_NOTICE_MS = 3000, NOTICE_MS = 30000 };

typedef struct {
    const Config *config;
    Halt halt;
    Pg source;
    Pg target;
    Marker marker;
    int64_t parked;
    Buffer reason; /* What is being waited for. */
} Waiter;

static bool ensure_connected(Waiter *w, Pg *pg, const char *conninfo, const char *role, Error *err)
{
    return pg->conn ||
           pg_connect(pg, &(PgOptions){conninfo, role, "millrace wait", .halt = &w->halt}, err);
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

static bool look(Waiter *w, bool *done, Error *err)
{
    const Config *config = w->config;
    if (!w->marker.scn) {
        if (!ensure_connected(w, &w->source, config->source, "source", err) ||
            !marker_place(&w->source, config->name, &w->marker, &w->reason, err))
            return false;
        if (!w->marker.scn)
            return true;
        pg_close(&w->source);
    }
    buffer_clear(&w->reason);
    buffer_format(&w->reason, "capture and apply to bring the target up to LSN " LSN_FORMAT,
                  LSN_PARTS(w->marker.scn));
    return ensure_connected(w, &w->target, config->target, "target", err) &&
           progress_has_reached(&w->target, config->apply.name, w->marker.stream, w->marker.scn,
                                done, err) &&
           (!*done || count_parked(w, err));
}

static bool wait_until_done(Waiter *w, Error *err)
{
    int64_t notice_due_ms = clock_ms() + FIRST_NOTICE_MS;
    for (int pause_ms = FIRST_PAUSE_MS;;
         pause_ms += pause_ms < LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : 0) {
        bool done = false;
        if (look(w, &done, err)) {
            if (done)
                return true;
        } else if (err->kind == ERROR_OUTAGE || err->kind == ERROR_CONTENTION) {
            pg_close(&w->source);
            pg_close(&w->target);
            buffer_clear(&w->reason);
            buffer_format(&w->reason, "a server (%s)", err->message);
        } else {
            return false;
        }
        if (clock_due(&notice_due_ms, NOTICE_MS)) {
            explain_pause(w);
            log_info("waiting for %s", buffer_string(&w->reason));
        }
        if (!halt_sleep(&w->halt, pause_ms, err))
            return false;
    }
}

static bool parse_timeout(const char *text, int64_t *timeout_ms, Error *err)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "s") != 0) || !(seconds > 0 && seconds < 1e9))
        return FAIL(err, ERROR_USAGE, "--timeout needs a number of seconds above 0, not \"%s\"",
                    text);
    *timeout_ms = (int64_t)(seconds * 1000);
    return true;
}

static Status run(const Invocation *invocation, Error *err)
{
    const char *timeout = invocation->options[TIMEOUT];
    int64_t timeout_ms = 0;
    if (timeout && !parse_timeout(timeout, &timeout_ms, err))
        return STATUS_USAGE;
    Waiter w = {.config = invocation->config};
    halt_init(&w.halt, invocation->stop);
    w.halt.deadline_ms = timeout ? clock_ms() + timeout_ms : 0;
    buffer_add_string(&w.reason, "the source to answer");

    Status status = wait_until_done(&w, err) ? STATUS_OK : STATUS_FAILED;
    /* Not 0 after a signal either: a script would think that the target has caught up. */
    if (status != STATUS_OK && err->kind == ERROR_HALTED) {
        status = halt_raised(invocation->stop) ? STATUS_FAILED : STATUS_TIMED_OUT;
        error_set(err, ERROR_HALTED, "%s while waiting for %s",
                  status == STATUS_FAILED ? "interrupted" : "timed out",
                  w.reason.length ? buffer_string(&w.reason) : "the source to answer");
        error_hint(err, "Check that capture and apply are running, and what their logs say.");
    }
    if (invocation->options[JSON])
        printf("{\"caught_up\":%s,\"scn\":%s,\"errors\":%s}\n",
               status == STATUS_OK ? "true" : "false",
               w.marker.scn ? pg_number(w.marker.scn).text : "null",
               status == STATUS_OK ? pg_number((uint64_t)w.parked).text : "null");
    else if (status == STATUS_OK && !w.parked)
        printf("The target has everything up to LSN " LSN_FORMAT ".\n", LSN_PARTS(w.marker.scn));
    if (status == STATUS_OK && w.parked) {
        status = STATUS_FOUND;
        error_set(err, ERROR_FOUND,
                  "apply has reached LSN " LSN_FORMAT ", but the error queue holds %" PRId64
                  " transaction%s",
                  LSN_PARTS(w.marker.scn), w.parked, text_plural(w.parked));
        error_hint(err, "See \"millrace errors summary\".");
    }
    pg_close(&w.source);
    pg_close(&w.target);
    buffer_free(&w.reason);
    halt_free(&w.halt);
    return status;
}

const Command COMMAND_WAIT = {
    .name = "wait",
    .summary = "return once the target has all that the source committed",
    .description =
        "Returns 0 once the copy, and all that the source had committed when this was\n"
        "called, are safe on the target's disk. It may be called before capture and apply\n"
        "are up. Returns 4 if some of it is in the error queue, and 3 after the timeout.",
    .example = "millrace wait --timeout 60 && echo caught up",
    .needs = NEEDS_SOURCE | NEEDS_TARGET,
    .options = {[TIMEOUT] = {"timeout", 't', "SECONDS", "give up after this long (default: never)"},
                [JSON] = {"json", 0, NULL, "print the result as JSON"}},
    .run = run,
};
