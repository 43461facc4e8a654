/* Builds the SQL that inserts, updates, deletes and looks up the rows of a user's table. Values are
 * always parameters, numbered as in BoundChange.values. A statement for many rows takes a text[]
 * for each, or is a COPY. tests/apply/statement_test.c shows every form. TRUNCATE is in
 * table_changes.c. Pure. */
#pragma once
#include "apply/bind/bound_change.h"
#include "common/arena.h"

/* Sets `parameter_count`, `set_form` and the SQL from the rest of a row change's template. */
void statement_build(StatementTemplate *stmt, Arena *arena);
/* Returns a query for at most two of the rows that a delete's key finds. It gives every column,
 * then a boolean[] of whether each of `compare` differs, then whether the row is owned, and whether
 * it is free of local writes. The template must not record its row for deferred checks. */
const char *statement_lookup(const StatementTemplate *stmt, bool lock, Arena *arena);
