/* Makes the definition of a table that is swapped in follow a rule's transformation, as
 * `copy-schema` would shape it. millrace.definition() has written these statements, so their form
 * is known and none needs a person. Pure. */
#pragma once
#include "rules/rule.h"

/* Returns false if the statement is left out, as it is about a hidden column. */
bool definition_tailor(const Rule *rule, Lcr *lcr, Arena *arena);
