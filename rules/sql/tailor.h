/* Makes a DDL statement follow a rule's transformation. Where that would be a guess, the LCR gets a
 * `problem`, and the nearest statement as a suggestion. Pure. */
#pragma once
#include "rules/rule.h"

/* With `conceals`, no value stays in a statement that names a removed or masked column. Returns
 * false if nothing is left of it. */
bool tailor_ddl(const Rule *rule, bool conceals, Lcr *lcr, Arena *arena);
/* Takes the values out, and says why in `problem`. */
void tailor_withhold(Lcr *lcr, const char *column, Arena *arena);
/* The ALTER TABLE with NOT VALID on each FOREIGN KEY. It is "" if there is none, or if one has that
 * already and so could not be told from those to validate later. */
const char *tailor_unvalidated(const Lcr *lcr, Arena *arena);
