#include "common/pg/origin.h"

#include "common/pg/schema.h"
#include "common/sql.h"
#include "common/text.h"

#include <string.h>

/* Returns the database's id, or NULL. Generates and claims a new one if `always`, or if the
 * database has none of its own. */
static const char *select_or_generate(Pg *pg, bool always, Arena *arena, Error *err)
{
    const char *generated =
        pg_query_text(pg, sql_origin_generate_id, PG_ARGS(always ? "t" : "f"), arena, err);
    if (!generated)
        return NULL;
    if (!*generated)
        return pg_query_text(pg, "SELECT id FROM millrace.identity", NULL, arena, err);
    return origin_claim(pg, generated, err) ? generated : NULL;
}

static bool load_id(Pg *pg, bool generates_always, DatabaseId *id, Error *err)
{
    Arena arena = {0};
    const char *text = NULL;
    if (pg_run(pg, "BEGIN", NULL, err))
        text = select_or_generate(pg, generates_always, &arena, err);
    bool ok = text && pg_run(pg, "COMMIT", NULL, err);
    if (ok)
        text_copy(id->text, sizeof id->text, text);
    else
        error_context(err, "could not read the id of the %s", pg->role);
    arena_free(&arena);
    return ok;
}

const SchemaPart ORIGIN_SCHEMA = {
    .name = "origin", .steps = (const char *const[]){sql_origin_v1, sql_origin_v2, NULL}};

bool origin_prepare(Pg *pg, Metrics *metrics, DatabaseId *id, Error *err)
{
    if (!schema_install(pg, &ORIGIN_SCHEMA, metrics, err))
        return false;
    return load_id(pg, false, id, err);
}

bool origin_regenerate(Pg *pg, DatabaseId *id, Error *err)
{
    return load_id(pg, true, id, err);
}

bool origin_disown(Pg *pg, const char *former, DatabaseId *id, Error *err)
{
    if (strcmp(former, id->text) == 0 && !origin_regenerate(pg, id, err))
        return false;
    return pg_run(pg, "DELETE FROM millrace.identity_claim WHERE id = $1", PG_ARGS(former), err);
}

bool origin_claim(Pg *pg, const char *id, Error *err)
{
    return pg_run(pg, sql_origin_claim, PG_ARGS(id), err);
}

bool origin_read_claim(Pg *pg, const char *id, OriginClaim *claim, Error *err)
{
    /* A real id is ASCII, but an enqueued record may name any origin. */
    Arena arena = {0};
    PGresult *r = pg_query(pg, sql_origin_read_claim, PG_ARGS(pg_storable(pg, id, &arena)), err);
    arena_free(&arena);
    if (!r)
        return false;
    *claim = (OriginClaim){.exists = PQntuples(r) > 0};
    if (claim->exists) {
        claim->is_current = pg_bool(r, 0, "is_current");
        claim->is_upgraded = pg_bool(r, 0, "is_upgraded");
        claim->is_promoted = pg_bool(r, 0, "is_promoted");
    }
    PQclear(r);
    return true;
}
