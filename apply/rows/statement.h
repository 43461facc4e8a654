/* Builds all the SQL that names a user's table. Values are always parameters, numbered as in
 * Change.values; the statement for many rows takes a text[] for each. Pure. */
#pragma once
#include "apply/rows/change.h"
#include "common/arena.h"

/* Sets `row_sql`, `set_sql` and `parameter_count` from the rest of a row change's shape. */
void statement_build(Shape *shape, Arena *arena);
