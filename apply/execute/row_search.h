/* Builds the statement for a step whose rows no unique index finds. It reads the table at most
 * once, or uses an index if that is cheaper. row_search.c has the design. Pure. */
#pragma once
#include "apply/execute/plan.h"

/* The step's template must have SET_SEARCH. The statement takes a text[] for each parameter. */
const char *row_search_statement(const PlanStep *step, Arena *arena);
