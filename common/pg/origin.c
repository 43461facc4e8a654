#include "common/pg/origin.h"

#include "common/pg/schema.h"
#include "common/sql.h"
#include "common/text.h"

static bool draw(Pg *pg, bool always, DatabaseId *id, Error *err)
{
    PGresult *result = pg_run(pg, sql_origin_draw, PG_ARGS(always ? "t" : "f"), err)
                           ? pg_query(pg, "SELECT max(id) AS id FROM millrace.identity", NULL, err)
                           : NULL;
    if (!result)
        return FAIL_CONTEXT(err, "could not read the id of the %s", pg->role);
    text_copy(id->text, sizeof id->text, pg_text(result, 0, "id"));
    PQclear(result);
    return true;
}

bool origin_prepare(Pg *pg, DatabaseId *id, Error *err)
{
    static const char *const steps[] = {sql_origin_v1, NULL};
    static const SchemaPart part = {.name = "origin", .steps = steps};
    return schema_install(pg, &part, err) && draw(pg, false, id, err);
}

bool origin_redraw(Pg *pg, DatabaseId *id, Error *err)
{
    return draw(pg, true, id, err);
}
