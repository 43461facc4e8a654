/* Puts a session that runs users' code into the database's own locale for money, on which every
 * cast between money and a number or a text depends. Thread: the connection's. */
#pragma once
#include "common/money.h"
#include "common/pg/pg.h"

bool money_locale_adopt(Pg *pg, Error *err);
/* Returns how the session prints and reads money, or NULL after an error. */
const MoneyStyle *money_locale_style(Pg *pg, Arena *arena, Error *err);
