#include "capture/delegation.h"

#include "capture/schema.h"
#include "capture/sql.h"
#include "common/pg/origin.h"

bool delegation_script(Pg *pg, Buffer *sql, Error *err)
{
    Arena arena = {0};
    const char *role = pg_query_text(pg, "SELECT quote_literal(current_user)", NULL, &arena, err);
    schema_script_begin(sql);
    if (role)
        buffer_format(sql, "SET LOCAL millrace.delegate = %s;\n%s", role, sql_delegation_begin);
    bool ok = role && schema_script(pg, &ORIGIN_SCHEMA, sql, err) &&
              schema_script(pg, &CAPTURE_SCHEMA, sql, err);
    buffer_format(sql, "%s%sCOMMIT;", sql_event_triggers, sql_delegation_grants);
    arena_free(&arena);
    return ok;
}
