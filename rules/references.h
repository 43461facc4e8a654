/* DDL that needs another table or view, which the rules may leave out. Pure.
 *
 * An LCR lists those in `references`. If the rules leave one out:
 *
 *     a foreign key to it             is taken out of the statement;
 *     any other statement, at capture is skipped, and its text is not published;
 *     any other statement, at apply   runs only if the target has the table anyway.
 *
 * The last also holds for the tables in `requires`, which no rule can tell about: a foreign table
 * is on the target only if someone has created it there. */
#pragma once
#include "rules/policy.h"

/* Whether the rules pass neither the rows of the table nor its DDL. `header` is the statement's. */
bool references_leaves_out(const RuleFile *file, const TableDef *table, const LcrHeader *header,
                           Arena *arena);
/* Returns the table's name and root after its rule, or as they are if no rule passes its rows. */
LcrTableEntry references_new_name(const RuleFile *file, const TableDef *table, const char *source,
                                  Arena *arena);
/* Rewrites a statement before the rules decide it. `tables` has one for each of its `references`,
 * which are left as the next stage's rules need them. */
void references_follow(const RuleFile *file, TableDefs tables, Lcr *lcr, Arena *arena);
/* Marks a statement as skipped, and removes its text and all that it carries. */
void references_skip(Lcr *lcr);
/* Turns a statement that has `requires` into a DO block, which warns if the target lacks one of
 * those tables, and otherwise runs the statement. */
void references_guard(Lcr *lcr, Arena *arena);
/* The reverse, so that the next stage's rules can rewrite the statement. */
void references_unguard(Lcr *lcr);
