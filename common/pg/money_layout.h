/* Reads from the catalog where a type holds money. Thread: the connection's. */
#pragma once
#include "common/pg/pg.h"

/* Whether the type is worth asking about. */
bool money_layout_is_possible(uint32_t type);
/* Returns its layout, as common/money.h spells it, or NULL after an error. */
const char *money_layout_read(Pg *pg, uint32_t type, Arena *arena, Error *err);
