/* Runs many DDL statements, of which some may fail, in as few transactions as it can. A transaction
 * keeps a lock for each object that it creates, and the server's lock table has room for only a few
 * thousand by default. Thread: the connection's. */
#pragma once

#include "common/pg/pg.h"

typedef struct {
    Pg *pg;
    size_t count;       /* Of the calls so far. */
    bool has_committed; /* A rollback would not undo everything. */
} ScriptRunner;

bool script_runner_begin(ScriptRunner *runner, Pg *pg, Error *err);
/* Runs the statements whole or not at all. If the server refuses one, it sets `*has_run` to false
 * and `err` to the reason, and still succeeds. */
bool script_runner_try(ScriptRunner *runner, const char *statements, bool *has_run, Error *err);
bool script_runner_commit(ScriptRunner *runner, Error *err);
