#include "capture/marker.h"

#include "capture/ddl/sequences.h"
#include "capture/sql.h"
#include "common/pg/schema.h"

#include <stdio.h>

bool marker_place(Pg *source, const char *name, Marker *marker, Buffer *reason, Error *err)
{
    bool installed;
    *marker = (Marker){0};
    buffer_clear(reason);
    if (!schema_has(source, "capture", &installed, err))
        return false;
    if (!installed) {
        buffer_add_string(reason, "capture to set the source up");
        return true;
    }
    PGresult *result = pg_query(source, sql_capture_is_settled, PG_ARGS(name), err);
    if (!result)
        return false;
    buffer_add_string(reason, pg_text(result, 0, "reason"));
    marker->version = pg_integer(result, 0, "version");
    PQclear(result);
    if (reason->length)
        return true;

    if (!sequences_note(source, name, err))
        return false;
    result = pg_query(source, sql_marker_emit, PG_ARGS(name, MARKER_PREFIX, MARKER_CHANNEL), err);
    if (!result)
        return false;
    snprintf(marker->stream, sizeof marker->stream, "%s", pg_text(result, 0, "stream"));
    marker->scn = (uint64_t)pg_integer(result, 0, "scn");
    PQclear(result);
    return true;
}

bool marker_is_outdated(Pg *source, const char *name, const Marker *marker, bool *outdated,
                        Error *err)
{
    return pg_ask(source, "SELECT epoch + late_copies <> $2 FROM millrace.capture WHERE name = $1",
                  PG_ARGS(name, pg_number((uint64_t)marker->version).text), outdated, err);
}
