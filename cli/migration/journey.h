/* Where the rules send a source table's rows, and in what form. Pure. */
#pragma once

#include "rules/policy.h"

enum { JOURNEY_STAGES = STAGE_APPLY + 1 };

typedef struct Destination {
    struct Destination *next;
    LcrTable via;  /* Its name in the stream. */
    Policy policy; /* Apply's. */
    const Rule *rules[JOURNEY_STAGES];
    LcrTable name;
    const char *label;
    LcrNames columns;
    LcrNames key;
    const char **origins; /* For each column, the source's that it holds as it is, or NULL. */
    const char *owned;    /* A condition for the target's rows that come from here. */
    bool is_handled;      /* A handler decides what is written. */
} Destination;

typedef struct {
    Outline table;
    const char *label;
    Policy policy; /* Capture's. */
    Destination *destinations;
} Journey;

/* `rules` has a file for each stage. */
Journey journey_plan(const RuleFile *rules, const char *source, const Outline *table, Arena *arena);
/* Sets `*arrival` to what a copied row is there, or to NULL. */
bool journey_pass(const Journey *journey, const Destination *destination, const Lcr *row,
                  Arena *arena, const Lcr **arrival, Error *err);
/* Whether all rows arrive, and each column with a source's own values. */
bool journey_is_plain(const Journey *journey, const Destination *destination);
/* Why the rows there do not follow from the source's rows of today, or NULL. */
const char *journey_depends_on_history(const Journey *journey, const Destination *destination);
/* Whether a rule fills the column from something, such as the time, that differs for each change.
 */
bool journey_stamps(const Destination *destination, const char *column);
