/* Writes into a statement what the source chose by itself while it ran it, and what the target
 * might choose otherwise: a role, a name, a version or a default's value. result_routines.sql reads
 * those results from the catalog. Rewritten text goes in `arena`. Pure. */
#pragma once
#include "common/change/lcr.h"

typedef struct {
    const char *name;
    char type; /* As pg_constraint.contype. */
    LcrNames columns;
} NewConstraint;

/* Each member is empty unless it applies to the statement. */
typedef struct {
    const char *session_user;
    const char *index;          /* The name of the index that it created. */
    const char *version;        /* Of the extension that it altered. */
    NewConstraint *constraints; /* Oldest first. Some may be from earlier in the transaction. */
    size_t constraint_count;
    LcrNames temporary_columns; /* Those of a temporary type. */
    LcrRow defaults;            /* The expression of each new default. */
} DdlResults;

/* Does all but the defaults. */
void ddl_pin_results(Lcr *lcr, const DdlResults *results, Arena *arena);
/* Turns ADD c timestamptz DEFAULT now() into ADD c timestamptz DEFAULT '...', ALTER c SET DEFAULT
 * now(), with the value from the LCR's `fill_values`. The target then stores the source's value
 * once, and need not update any row. */
void ddl_pin_defaults(Lcr *lcr, const LcrRow *defaults, Arena *arena);
