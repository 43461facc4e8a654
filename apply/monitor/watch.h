/* All that watches an apply, with or without a target. Thread: apply's main one. */
#pragma once
#include "apply/monitor/board.h"
#include "apply/monitor/lookout.h"
#include "common/monitor/monitor.h"
#include "rules/rule_file.h"

typedef struct {
    Board board;
    const char *apply; /* Its name. */
    Monitor *monitor;
    Lookout *lookout;
    const Halt *halt; /* For the work: a child of `stop` that carries the vitals. */
} ApplyWatch;

/* `watch` must stay where it is. Borrows the rest. */
void apply_watch_start(ApplyWatch *watch, const Config *config, const Transport *transport,
                       const Halt *stop);
/* `why` has ERROR_DONE unless apply failed. */
void apply_watch_stop(ApplyWatch *watch, const Error *why);
/* For the holder of the lease. It fails only if the connection does. */
bool apply_watch_record_setup(Pg *control, const Config *config, const RuleFile *rules, Error *err);
