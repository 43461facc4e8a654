/* Records on the target which databases feed the stream, so that a two-way pair or a ring is
 * recognized, and has the target check its sequences again.
 * routines_two_way.sql has the design. Thread: the reader. */
#pragma once
#include "common/change/lcr.h"
#include "common/pg/pg.h"

/* Takes any LCR, and acts on heartbeats. `*noted` starts at 0, and avoids a write for a heartbeat
 * that says nothing new. The sequences are checked on `user_reads`, since that reads users' tables.
 */
bool upstream_note(Pg *target, Pg *user_reads, const char *apply, const Lcr *lcr, uint64_t *noted,
                   Error *err);
