/* A refresh moves money as the count of units that is stored, which is another amount where the
 * locale gives money other decimal places. Thread: the connections'. */
#pragma once
#include "common/pg/pg.h"

/* Refuses a table of the target that holds money, if the two databases differ in that way. Both may
 * be in a transaction. */
bool money_check_table(Pg *source, Pg *target, const char *table, Arena *arena, Error *err);
