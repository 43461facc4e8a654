/* What the "errors" commands share: the connection, the rule file, and the entries chosen. */
#pragma once
#include "apply/errors/parked.h"
#include "apply/errors/visit.h"
#include "cli/command.h"

/* Their first options. */
enum { DESK_JSON, DESK_ALL, DESK_TABLE, DESK_SQLSTATE, DESK_OWN };

#define DESK_OPTIONS                                                                               \
    [DESK_JSON] = JSON_OPTION, [DESK_ALL] = {"all", 'a', NULL, "every entry"},                     \
    [DESK_TABLE] = {"table", 0, "TABLE", "those that stopped at this table; * is a wildcard"},     \
    [DESK_SQLSTATE] = {"sqlstate", 0, "CODE", "those that failed with this code, or class"}

typedef struct {
    const Invocation *invocation;
    const Config *config;
    bool json;
    Arena arena;
    RuleFile rules;
    Pg pg;
    Pg reading;  /* For desk_scan(). */
    bool exists; /* Whether the target has an error queue yet. */
    Selection selection;
    IdSet chosen;
} Desk;

typedef enum {
    DESK_BROWSES, /* Without a selection, everything is chosen. */
    DESK_STUDIES, /* It needs a selection, and the rule file. */
    DESK_WRITES,  /* The same, and takes only the entries of the configuration's own apply. */
} DeskUse;

/* `apply` and `state` narrow the selection unless they are NULL. */
typedef struct {
    DeskUse use;
    bool (*run)(Desk *desk, Error *err);
    const char *apply;
    const char *state;
} DeskJob;

Status desk_run(const Invocation *invocation, const DeskJob *job, Error *err);

/* Runs the visit with `desk->pg` closed meanwhile, as the role may have no connection to spare. */
bool desk_visit(Desk *desk, const Visit *visit, Tally *tally, Error *err);

/* Calls `each` for every LCR of these entries. Meanwhile `desk->pg` is free. */
typedef bool DeskVisitor(void *context, const ParkedLcr *parked, const Lcr *lcr, Error *err);
bool desk_scan(Desk *desk, const char *ids, DeskVisitor *each, void *context, Error *err);
/* Adds the LCR as a JSON object with the queue's own fields too, and without its closing brace. */
void desk_add_open_json(Buffer *out, const ParkedLcr *parked);
/* Prints the notes of a tally, as lines or as the JSON field "notes". */
void desk_print_notes(const Desk *desk, const Tally *tally);

/* Says that nothing was chosen. */
void desk_print_none(const Desk *desk);
/* Of a row from the queue: why it failed or waits, in a few words. */
const char *desk_cause(const PGresult *entries, int row, Arena *arena);
