#include "common/pg/schema.h"

#include "common/sql.h"

#include <inttypes.h>

static bool upgrade(Pg *pg, const char *part, const char *const *steps, const char *const *routines,
                    Error *err)
{
    PGresult *result =
        pg_query(pg, "SELECT max(version) AS version FROM millrace.schema_version WHERE part = $1",
                 PG_ARGS(part), err);
    if (!result)
        return false;
    int64_t version = pg_integer(result, 0, "version");
    PQclear(result);

    int64_t newest = 0;
    while (steps[newest])
        newest++;
    if (version > newest) {
        error_set(err, ERROR_SETUP,
                  "its %s tables have version %" PRId64 ", and this program knows only %" PRId64,
                  part, version, newest);
        return FAIL_HINT(err, "Run the newer Millrace that last used this database.");
    }
    if (version == newest)
        return true;
    for (; version < newest; version++)
        if (!pg_run(pg, steps[version], NULL, err) ||
            !pg_run(pg, "INSERT INTO millrace.schema_version VALUES ($1, $2)",
                    PG_ARGS(part, pg_number((uint64_t)version + 1).text), err))
            return false;
    for (; routines && *routines; routines++)
        if (!pg_run(pg, *routines, NULL, err))
            return false;
    return true;
}

bool schema_version(Pg *pg, const SchemaPart *part, int *version, Error *err)
{
    bool has;
    int64_t number = 0;
    bool ok =
        schema_has(pg, "schema_version", &has, err) &&
        (!has || pg_count(pg, "SELECT max(version) FROM millrace.schema_version WHERE part = $1",
                          PG_ARGS(part->name), &number, err));
    *version = (int)number;
    return ok;
}

bool schema_require(Pg *pg, const SchemaPart *part, Error *err)
{
    int version;
    return schema_version(pg, part, &version, err);
}

bool schema_install(Pg *pg, const SchemaPart *part, Error *err)
{
    if (pg_run(pg, sql_schema_begin, NULL, err) &&
        upgrade(pg, part->name, part->steps, part->routines, err) &&
        pg_run(pg, "COMMIT", NULL, err))
        return true;
    if (err->kind == ERROR_DATA)
        error_hint(err,
                   "The role needs CREATE on the database, or to own schema \"millrace\" in it.");
    return FAIL_CONTEXT(err, "could not set up schema \"millrace\" on the %s", pg->role);
}

bool schema_has(Pg *pg, const char *table, bool *has, Error *err)
{
    return pg_ask(pg,
                  "SELECT true FROM pg_class WHERE relnamespace = to_regnamespace('millrace') AND "
                  "relname = $1",
                  PG_ARGS(table), has, err);
}
