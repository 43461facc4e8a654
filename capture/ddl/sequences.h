/* Sends the values of the source's sequences on their way. Thread: the connection's. */
#pragma once
#include "common/pg/pg.h"

/* For capture `name`. Fails with ERROR_CONTENTION if DDL has one of them locked. */
bool sequences_note(Pg *source, const char *name, Error *err);
