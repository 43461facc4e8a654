#include "capture/source/sync_point.h"

#include "capture/ddl/missed_ddl.h"
#include "capture/ddl/sequences.h"
#include "capture/schema.h"
#include "capture/sql.h"

#include <stdio.h>

bool sync_point_place(Pg *source, const char *name, SyncPoint *point, Buffer *reason, Error *err)
{
    bool installed;
    bool awaits_upgrade;
    *point = (SyncPoint){0};
    if (!schema_has(source, "capture", &installed, err))
        return false;
    if (!schema_awaits_upgrade(source, &CAPTURE_SCHEMA, &awaits_upgrade, err))
        return false;
    /* The last reason stays until there is a new one, in case the time runs out meanwhile. */
    if (!installed || awaits_upgrade) {
        buffer_clear(reason);
        buffer_add_string(reason, installed ? "capture to upgrade schema \"millrace\" on the source"
                                            : "capture to set the source up");
        return true;
    }
    PGresult *result = pg_query(source, sql_capture_pending_work, PG_ARGS(name), err);
    if (!result)
        return false;
    buffer_clear(reason);
    /* Such a capture will never settle, and sync_point_follow() says so. */
    if (!pg_bool(result, 0, "rewound"))
        buffer_add_string(reason, pg_text(result, 0, "reason"));
    point->version = pg_integer(result, 0, "version");
    PQclear(result);
    if (reason->length)
        return true;

    if (!missed_ddl_note(source, err))
        return false;
    if (!sequences_note(source, name, err))
        return false;
    result = pg_query(source, sql_sync_point_emit,
                      PG_ARGS(name, SYNC_POINT_PREFIX, SYNC_POINT_CHANNEL), err);
    if (!result)
        return false;
    snprintf(point->stream, sizeof point->stream, "%s", pg_text(result, 0, "stream"));
    point->scn = (uint64_t)pg_integer(result, 0, "scn");
    PQclear(result);
    return true;
}

bool sync_point_follow(Pg *source, const char *name, const SyncPoint *point,
                       const LcrHeader *applied, SyncPointState *state, Error *err)
{
    PGresult *result =
        pg_query(source, sql_sync_point_follow,
                 PG_ARGS(name, pg_number(point->scn).text, applied->stream,
                         pg_number(applied->epoch).text, pg_number(applied->position.scn).text),
                 err);
    if (!result)
        return false;
    *state = (SyncPointState){.is_outdated = true};
    if (PQntuples(result))
        *state = (SyncPointState){.is_outdated =
                                      pg_integer(result, 0, "version") != point->version ||
                                      strcmp(pg_text(result, 0, "stream"), point->stream) != 0,
                                  .is_read = pg_bool(result, 0, "is_read"),
                                  .has_lost_history = pg_bool(result, 0, "has_lost_history"),
                                  .has_standbys = pg_bool(result, 0, "has_standbys")};
    PQclear(result);
    return true;
}
