#include "apply/monitor/watch.h"

#include "apply/errors/backlog.h"
#include "apply/monitor/portrait.h"
#include "apply/sql.h"
#include "common/log.h"
#include "common/memory.h"

#include <stdlib.h>

static void describe(void *context, const Reading *reading, json_t *report)
{
    ApplyWatch *w = context;
    Notes *notes = memory_new(sizeof *notes);
    board_copy(&w->board, notes);
    portrait_add_notes(report, notes);
    free(notes);
    json_object_set_new(report, "end_offset", json_integer(reading->figures[FIGURE_END_OFFSET]));
}

/* From the table, since commands change the queue too. A standby leaves it to the one at work. */
static bool sample(void *context, Pg *pg, bool is_set_up, Vitals *vitals, Error *err)
{
    const ApplyWatch *w = context;
    ErrorBacklog backlog = {0};
    if (is_set_up && vitals_phase(vitals) != PHASE_STANDBY &&
        !error_backlog_read(pg, w->apply, &backlog, err))
        return false;
    vitals_set(vitals, FIGURE_FAILED, backlog.failed);
    vitals_set(vitals, FIGURE_HELD, backlog.held);
    vitals_set(vitals, FIGURE_OLDEST_PARKED_US, backlog.oldest_us);
    return true;
}

static const char *backend_table(void *context, int backend_pid, Arena *arena)
{
    return board_table_of_server(&((ApplyWatch *)context)->board, backend_pid, arena);
}

void apply_watch_start(ApplyWatch *w, const Config *config, const Transport *transport,
                       const Halt *stop)
{
    *w = (ApplyWatch){.apply = config->apply.name};
    pthread_mutex_init(&w->board.lock, NULL);
    w->monitor = monitor_start(
        &(MonitorOptions){config->name, "apply", config->apply.http, config->target, "target",
                          config->apply.name, sql_apply_report, describe, sample, w, backend_table},
        stop);
    w->halt = monitor_halt(w->monitor);
    w->board.vitals = w->halt->vitals;
    w->lookout = lookout_start(transport, config->target ? config->apply.name : NULL, w->halt);
}

void apply_watch_stop(ApplyWatch *w, const Error *why)
{
    lookout_stop(w->lookout);
    monitor_stop(w->monitor, why->kind == ERROR_DONE ? PHASE_STOPPED : PHASE_FAILED, why->message);
    pthread_mutex_destroy(&w->board.lock);
}

bool apply_watch_record_setup(Pg *control, const Config *config, const RuleFile *rules, Error *err)
{
    json_t *setup = portrait_of_setup(config, rules);
    char *text = json_dumps(setup, JSON_COMPACT);
    bool ok =
        !text || pg_run(control, sql_apply_record_setup, PG_ARGS(config->apply.name, text), err);
    free(text);
    json_decref(setup);
    if (ok || err->kind != ERROR_DATA)
        return ok;
    log_warning("the target's views will lack this apply's parameters and rules: %s", err->message);
    return true;
}
