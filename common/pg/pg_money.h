/* Asks a database what common/money.h needs to know: where a type holds money, and how the
 * database's locale prints it. Results are constants, or are allocated in the arena that is passed.
 * Thread: the connection's. */
#pragma once
#include "common/money.h"
#include "common/pg/pg_batch.h"

/* False for a built-in type that cannot hold money, which saves a query. */
bool money_layout_is_possible(uint32_t type);
/* Returns the type's layout, in the notation of common/money.h, or NULL after an error. */
const char *money_layout_read(Pg *pg, uint32_t type, Arena *arena, Error *err);

/* Sets the session's lc_monetary to the database's own. A session that runs users' code needs that,
 * because every cast between money and a number or a text depends on it. */
bool money_locale_adopt(Pg *pg, Error *err);
/* Returns how the session prints and reads money, or NULL after an error. */
const MoneyStyle *money_locale_style(Pg *pg, Arena *arena, Error *err);

/* The parts of those two, for a batch. */
PgBatchQuery money_locale_query(void);
PgBatchQuery money_samples_query(void);
const MoneyStyle *money_style_from_samples(const PGresult *samples, Arena *arena);
