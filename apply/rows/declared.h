/* Adds to a target table what the rule file declares about it. Pure. */
#pragma once
#include "apply/rows/table.h"

/* Naming a column that the table lacks is an ERROR_USAGE, with the file and the line. */
bool declared_add(const RuleFile *rules, Table *table, Arena *arena, Error *err);
