/* The record of tables whose rows were found equal, on which cutover may rely instead of comparing
 * them again. It is table millrace.verification on the target. Thread: the session's.
 *
 * Once two tables are equal, the stream keeps them so, unless something happens that bypasses it. A
 * table's *stamp* sums up all of that which leaves a trace: a new copy or a rewrite on either side,
 * other rules or parameters, a resolved conflict, an edit or a deletion in the error queue.
 *
 * Invariant: a table's stamp is taken before its rows are compared, so that whatever happens during
 * the comparison voids the record too. */
#pragma once

#include "admin/session.h"
#include "admin/verify/verified_table.h"

/* Sets each table's `bytes`, and its `stamp`, which is NULL if this role cannot keep a record. */
bool verification_record_stamp(AdminSession *session, VerifiedTables tables, Error *err);
/* Forgets these tables, and with `is_reliable` records those of them that are equal. */
bool verification_record_write(AdminSession *session, VerifiedTables tables, bool is_reliable,
                               Error *err);
/* Removes from `tables` those whose record holds, and sets `*oldest` to the time of the oldest of
 * those records, or to NULL. */
bool verification_record_rely(AdminSession *session, VerifiedTables *tables, const char **oldest,
                              Error *err);
/* Voids all of an apply's records. Call it before the error queue is edited or deleted from. */
bool verification_record_void(Pg *target, const char *apply, Error *err);
