/* Carries out a rule's transformation: its steps keep, delete, rename, add and mask columns, and
 * rename the table or its schema. The steps run in the order written. mask.h computes masked
 * values. Pure. */
#pragma once
#include "rules/rule.h"

/* Both rewrite `lcr` without changing what it points to; new parts are in `arena`. A step that
 * names a column which the LCR lacks does nothing. No error message holds a column's value. */
bool transform_apply(const Rule *rule, Lcr *lcr, Arena *arena, Error *err);
bool transform_step(const TransformStep *step, Lcr *lcr, Arena *arena, Error *err);

/* Returns a column's name after one step, or NULL if the step removes the column. */
const char *transform_step_column_name(const TransformStep *step, const char *column);
/* The same after all the steps from `first` on. */
const char *transform_column_name(const TransformStep *first, const char *column);
/* Returns a schema's name after the rule's rename_schema steps. */
const char *transform_schema_name(const Rule *rule, const char *schema);
/* Whether an add_column step gives the same value to every change of a table. */
bool transform_step_adds_constant(const TransformStep *step);
/* Whether the rule removes or masks the column. */
bool transform_hides(const Rule *rule, const char *column);
/* Whether the rule gives that table's new name to other tables as well. */
bool transform_merges(const Rule *rule, LcrTable table);
/* Adds to `seed` a hash of what the rule's subset and steps do to a table with these columns, and
 * returns `seed` if they do nothing. Capture stores the hash, and copies a table again when it
 * changes, so the way it is computed must stay the same. */
uint64_t transform_hash(const Rule *rule, LcrNames columns, uint64_t seed);
/* Returns the first step of that kind which names the column, or NULL. */
const TransformStep *transform_find_step(const Rule *rule, TransformKind kind, const char *column);
