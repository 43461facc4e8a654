/* Indexes that became valid without an event trigger firing; see sql/missed_ddl_routines.sql.
 * Thread: the connection's. */
#pragma once
#include "common/pg/pg.h"

/* Puts the definitions of those that have not been sent into the source's WAL. */
bool missed_ddl_note(Pg *source, Error *err);
