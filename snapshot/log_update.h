/* Brings existing logs in line, with no gap in them: those that an older Millrace made, and those
 * whose master has other rights or a new owner. Thread: the connection's. */
#pragma once

#include "common/pg/pg.h"

/* For the logs that this role owns. What cannot be done now is left for the next call, with a
 * warning if `warns`. With `names_others`, it also warns of logs that only other roles can update.
 * Call it outside a transaction. */
bool log_update_all(Pg *source, bool warns, bool names_others, Error *err);
