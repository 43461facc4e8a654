#include "admin/copy_schema/script_runner.h"

#include "admin/sql.h"

enum { CALLS_BETWEEN_CHECKS = 100 };

bool script_runner_begin(ScriptRunner *runner, Pg *pg, Error *err)
{
    *runner = (ScriptRunner){.pg = pg};
    return pg_run(pg, "SET check_function_bodies = off; BEGIN", NULL, err);
}

static bool commit_if_due(ScriptRunner *runner, Error *err)
{
    bool is_due = false;
    if (++runner->count % CALLS_BETWEEN_CHECKS == 0 &&
        !pg_query_bool(runner->pg, sql_lock_table_is_half_full, NULL, &is_due, err))
        return false;
    runner->has_committed |= is_due;
    return !is_due || pg_run(runner->pg, "COMMIT; BEGIN", NULL, err);
}

bool script_runner_try(ScriptRunner *runner, const char *statements, bool *has_run, Error *err)
{
    if (!commit_if_due(runner, err) || !pg_run(runner->pg, "SAVEPOINT one", NULL, err))
        return false;
    *has_run = pg_run(runner->pg, statements, NULL, err);
    if (*has_run)
        return pg_run(runner->pg, "RELEASE one", NULL, err);
    if (err->kind != ERROR_DATA)
        return false;
    Error refusal = *err;
    if (!pg_run(runner->pg, "ROLLBACK TO one; RELEASE one", NULL, err))
        return false;
    *err = refusal;
    return true;
}

bool script_runner_commit(ScriptRunner *runner, Error *err)
{
    return pg_run(runner->pg, "COMMIT", NULL, err);
}
