#include "capture/wal/walsender.h"

#include "common/clock.h"
#include "common/pg/quote.h"

#include <stdio.h>

enum { SLOT_BUSY_TRIES = 50, SLOT_BUSY_PAUSE_MS = 20 };

bool walsender_open(Walsender *w, Source *source, uint64_t scn, Error *err)
{
    char command[256];
    snprintf(command, sizeof command,
             "START_REPLICATION SLOT %s LOGICAL " LSN_FORMAT
             " (proto_version '1', publication_names '%s', messages 'true')",
             source->slot, LSN_PARTS(scn), source->slot);
    /* The lease is what finds a dead capture, so a strict timeout could only cause reconnects. */
    if (!lease_connect(source->lease, LEASE_REPLICATION, &w->pg, err) ||
        !pg_run(&w->pg, "SET wal_sender_timeout = '60s'", NULL, err))
        return false;
    for (int tries = 1; !pg_run(&w->pg, command, NULL, err); tries++) {
        /* Our own last connection takes a moment to let go of the slot. */
        if (strcmp(err->sqlstate, "55006") != 0 || tries == SLOT_BUSY_TRIES ||
            !halt_sleep(w->pg.halt, SLOT_BUSY_PAUSE_MS, err))
            return FAIL_CONTEXT(err, "could not read replication slot \"%s\"", source->slot);
    }
    return true;
}

void walsender_close(Walsender *w)
{
    PQfreemem(w->lent);
    buffer_free(&w->feedback);
    pg_close(&w->pg);
    *w = (Walsender){0};
}

static bool stream_ended(Walsender *w, Error *err)
{
    PGresult *result = pg_finish(&w->pg, err);
    if (result)
        error_set(err, ERROR_OUTAGE, "the source ended the replication stream");
    else if (err->kind == ERROR_DATA)
        error_context(err, "the source could not decode its WAL");
    PQclear(result);
    return false;
}

bool walsender_read(Walsender *w, WalEnvelope *envelope, bool *found, Error *err)
{
    PQfreemem(w->lent);
    w->lent = NULL;
    int length = PQgetCopyData(w->pg.conn, &w->lent, true);
    *found = length > 0;
    if (length == -1)
        return stream_ended(w, err);
    if (length < 0)
        return pg_fail(&w->pg, NULL, err);
    return !*found || pgoutput_unwrap(w->lent, (size_t)length, envelope, err);
}

bool walsender_await(Walsender *w, int timeout_ms, Error *err)
{
    return pg_await(&w->pg, timeout_ms, err);
}

bool walsender_confirm(Walsender *w, uint64_t scn, bool reply_wanted, Error *err)
{
    buffer_clear(&w->feedback);
    pgoutput_write_feedback(&w->feedback, scn, clock_wall_us(), reply_wanted);
    /* Never waiting, since libpq would meanwhile take in all that the source sends. What does not
     * fit now goes out with the next report. */
    return (PQputCopyData(w->pg.conn, w->feedback.data, (int)w->feedback.length) >= 0 &&
            PQflush(w->pg.conn) >= 0) ||
           pg_fail(&w->pg, NULL, err);
}
