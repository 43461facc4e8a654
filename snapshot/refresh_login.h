/* Moves a refresh to the restricted login, on a side where a superuser would otherwise run code of
 * ordinary roles: the query's views and functions on the source, and the table's CHECKs, defaults
 * and triggers on the target. Thread: the connections'. */
#pragma once
#include "common/pg/connect.h"
#include "snapshot/registry.h"
#include "snapshot/transfer.h"

/* What reading or writing a relation may run. Call it within a transaction. */
bool refresh_login_find_code(Pg *pg, const char *relation, ReachedCode *code, Error *err);

/* Each replaces the administrator's connection, which is outside a transaction, with one of the
 * restricted login if that is needed. `options` are those that it was opened with. */
bool refresh_login_move_source(Pg *source, const PgOptions *options, const Transfer *transfers,
                               size_t count, bool has_logs, bool *has_moved, Error *err);
bool refresh_login_move_target(Pg *target, const PgOptions *options, Snapshots snapshots,
                               ReachedCode code, bool *has_moved, Error *err);
