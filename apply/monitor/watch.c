#include "apply/monitor/watch.h"

#include "apply/monitor/portrait.h"
#include "apply/sql.h"
#include "common/log.h"
#include "common/memory.h"

#include <stdlib.h>

static void describe(void *board, const Reading *reading, json_t *report)
{
    Notes *notes = memory_new(sizeof *notes);
    board_copy(board, notes);
    portrait_add_notes(report, notes);
    free(notes);
    json_object_set_new(report, "end_offset", json_integer(reading->figures[FIGURE_END_OFFSET]));
}

void apply_watch_start(ApplyWatch *w, const Config *config, const Transport *transport,
                       const Halt *stop)
{
    *w = (ApplyWatch){0};
    pthread_mutex_init(&w->board.lock, NULL);
    w->monitor = monitor_start(&(MonitorOptions){config->name, "apply", config->apply.http,
                                                 config->target, "target", config->apply.name,
                                                 sql_apply_report, describe, NULL, &w->board},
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
