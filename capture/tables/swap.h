/* Decides whether a table that was swapped in needs a copy. To swap a table in is to rename it to
 * the name of one that was being replicated, as online schema change tools do.
 *
 * If the rules of either stage excluded the table under the name that it was built with, or DDL is
 * not replicated, readers have the old table's rows or none. The table is then copied, and where
 * DDL is replicated its definition precedes the copy (ddl/ddl_swap.h). A reader that has had the
 * table all along skips the definition and runs the rename. If that holds under all the rules that
 * capture knows, there is no copy, since a copy would keep the table's next changes from handlers
 * and consumers.
 *
 * Thread: the Source's. */
#pragma once
#include "capture/tables/table_state.h"

/* Whether the table or its root has its present name by a swap. */
bool swap_is_in_place(const TableState *table);
/* Whether it has, and readers lack the table's rows. */
bool swap_needs_copy(Source *source, const TableState *table);
/* The same, but only for a swap since the last decision about the table. */
bool swap_needs_copy_since_decision(Source *source, const TableState *table);
