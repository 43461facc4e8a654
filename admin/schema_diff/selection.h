/* Decides which of the source's entries the target must have, and under which names. Pure.
 *
 * An entry is *selected* if the rules pass it: a table or a view by its own name, what else is in a
 * schema by a rule for that whole schema, and the rest by a global rule. It is *left out* if it
 * needs a table or a column that the rules keep from the target, as a view on that table does. What
 * is selected and not left out is *expected*, and so is all that it needs: the enum of a column,
 * the sequence of a default, an owner's role. */
#pragma once

#include "admin/schema_diff/entry.h"

typedef struct {
    const RuleFile *rules; /* One for each stage. */
    const char *pipeline;  /* Its name. */
    const TableMapping *mappings;
    size_t mapping_count;
    const bool *chosen; /* If set, only these of the mappings count, and what they need. */
    bool is_whole_database;
    bool is_pair; /* In a two-way pair each side's sequences have a range of their own. */
    const char *source_login; /* As SQL writes it. */
} Selection;

/* Whether the rules pass everything, unchanged. It reads the first four members. */
bool selection_is_whole_database(const Selection *selection, Arena *arena);
/* Marks the source's entries. It adds those that only the rules bring about: a table for each
 * further destination of one, added columns, and new schemas. */
void selection_apply(const Selection *selection, Catalog *source, const Catalog *target);
/* Whether a role, as SQL writes it, is one of Millrace's own by its name. */
bool selection_is_own_role(const char *role);
