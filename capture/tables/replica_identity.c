#include "capture/tables/replica_identity.h"

#include "capture/source/change_source.h"
#include "capture/sql.h"
#include "common/clock.h"
#include "common/log.h"

/* The application queues up behind each try for the lock, and FULL only costs it some WAL. */
enum { RETRY_MS = 10000 };

static bool adjust_table(Source *source, const PGresult *tables, int row, Map *retries, Error *err)
{
    uint64_t relid = (uint64_t)pg_integer(tables, row, "relid");
    const char *label = pg_text(tables, row, "label");
    bool is_requested = pg_bool(tables, row, "is_requested");
    if (!is_requested && clock_ms() < (int64_t)map_get(retries, relid).number)
        return true;
    bool is_done;
    if (pg_query_bool(&source->pg,
                      is_requested ? "SELECT millrace.replace_identity_index($1)"
                                     " FROM set_config('lock_timeout', '100ms', true)"
                                   : "SELECT millrace.restore_identity($1)"
                                     " FROM set_config('lock_timeout', '100ms', true)",
                      PG_ARGS(pg_number(relid).text), &is_done, err)) {
        if (is_done && is_requested)
            log_info("gave table %s another replica identity, as its index is being dropped",
                     label);
        else if (is_done)
            log_info("table %s no longer needs REPLICA IDENTITY FULL", label);
        return true;
    }
    map_put(retries, relid)->number = (uint64_t)(clock_ms() + RETRY_MS);
    if (err->kind == ERROR_DATA)
        log_warning("could not change the replica identity of table %s: %s", label, err->message);
    return err->kind == ERROR_CONTENTION || err->kind == ERROR_DATA;
}

bool replica_identity_adjust(Source *source, bool has_changes, Map *retries, Error *err)
{
    if (source->method->has_old_rows)
        return true;
    PGresult *tables = pg_query_prepared(
        &source->pg, sql_tables_identity_due,
        PG_ARGS(source->config->name, has_changes || retries->count ? "t" : "f"), err);
    bool ok = tables != NULL;
    if (ok && !PQntuples(tables))
        map_clear(retries);
    for (int i = 0; ok && i < PQntuples(tables); i++)
        ok = adjust_table(source, tables, i, retries, err);
    PQclear(tables);
    return ok;
}
