#include "cli/errors/desk.h"
#include "common/pg/connect.h"

enum { RECONNECT_TRIES = 20, RECONNECT_PAUSE_MS = 100 };

/* The visit's backends count against the role's limit until they have exited. */
static bool reconnect(Desk *desk, Error *err)
{
    const Halt *stop = desk->invocation->stop;
    PgOptions options = {desk->config->target, "target", "millrace errors", .halt = stop};
    for (int tries = 1; !pg_connect(&desk->pg, &options, err); tries++)
        if (err->kind != ERROR_OUTAGE || tries == RECONNECT_TRIES ||
            !halt_sleep(stop, RECONNECT_PAUSE_MS, err))
            return false;
    return true;
}

bool desk_visit(Desk *desk, const Visit *visit, Tally *tally, Error *err)
{
    pg_close(&desk->pg);
    return visit_run(visit, desk->invocation->stop, tally, err) && reconnect(desk, err);
}
