#include "apply/errors/parked.h"

#include "common/pg/quote.h"

#include "apply/sql.h"

#include <stdlib.h>

bool parked_open(ParkedScan *scan, const char *apply, const char *ids, Error *err)
{
    /* The queue fills faster than its statistics, and both indexes are in the right order. */
    return pg_run(scan->pg,
                  "SELECT set_config('millrace.scan_apply', $1, false), "
                  "set_config('millrace.scan_ids', $2, false),"
                  " set_config('enable_sort', 'off', false)",
                  PG_ARGS(apply ? apply : "", ids ? ids : ""), err) &&
           pg_run(scan->pg, sql_error_scan, NULL, err);
}

static const char *take(char **cursor)
{
    size_t length;
    return copy_text_take(cursor, &length);
}

bool parked_next(ParkedScan *scan, ParkedLcr *lcr, Error *err)
{
    int length;
    parked_close(scan);
    *lcr = (ParkedLcr){0};
    while ((length = PQgetCopyData(scan->pg->conn, &scan->line, true)) == 0)
        if (!pg_await(scan->pg, -1, err))
            return false;
    if (length < 0) {
        PGresult *outcome = pg_finish(scan->pg, err);
        bool ok = outcome != NULL;
        PQclear(outcome);
        return ok;
    }
    char *cursor = scan->line;
    lcr->entry = strtoll(take(&cursor), NULL, 10);
    lcr->failed = *take(&cursor) == 't';
    lcr->held_by = strtoll(take(&cursor), NULL, 10);
    lcr->skipped = *take(&cursor) == 't';
    lcr->json = copy_text_take(&cursor, &lcr->length);
    lcr->original = copy_text_take(&cursor, &lcr->original_length);
    return true;
}

void parked_close(ParkedScan *scan)
{
    PQfreemem(scan->line);
    scan->line = NULL;
}
