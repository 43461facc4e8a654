#include "admin/schema_diff/catalog.h"

#include "admin/schema_diff/entry_builder.h"
#include "admin/sql.h"
#include "common/memory.h"
#include "common/pg/lock_watchdog.h"

enum { MAX_TRIES = 5 };

/* Parents come before their children, and what is needed mostly before what needs it. */
static const char *const OBJECT_LISTS[] = {
    sql_entries_database, sql_entries_types,       sql_entries_routines, sql_entries_relations,
    sql_entries_columns,  sql_entries_constraints, sql_entries_triggers, sql_entries_others,
};

static const char *text_or_null(const PGresult *rows, int row, const char *column)
{
    const char *text = pg_text(rows, row, column);
    return *text ? text : NULL;
}

static ObjectAddress address_in(const PGresult *rows, int row, const char *const columns[3])
{
    return (ObjectAddress){.class = (uint32_t)pg_integer(rows, row, columns[0]),
                           .oid = (uint32_t)pg_integer(rows, row, columns[1]),
                           .column = (uint32_t)pg_integer(rows, row, columns[2])};
}

static const char *const OBJECT_COLUMNS[] = {"classid", "objid", "objsubid"};
static const char *const REFERENCED_COLUMNS[] = {"refclassid", "refobjid", "refobjsubid"};

/* The functions that print definitions read the newest catalog, and fail on an object that has been
 * dropped since the query began. */
static PGresult *query_catalog(Pg *pg, const char *sql, const char *const *args, Error *err)
{
    for (int tries = 1;; tries++) {
        PGresult *rows = pg_query_with_lock_retry(pg, sql, args, err);
        if (rows || tries == MAX_TRIES || !*err->sqlstate ||
            !strstr("XX000 42P01 42704 22004", err->sqlstate))
            return rows;
    }
}

static bool add_object(EntryBuilder *builder, const PGresult *rows, int i, Error *err)
{
    json_error_t problem;
    json_t *entry = json_loads(pg_text(rows, i, "entry"), 0, &problem);
    if (!entry)
        return FAIL(err, ERROR_DATA, "an object's description is not JSON: %s", problem.text);
    json_t *privileges = json_loads(pg_text(rows, i, "privileges"), 0, NULL);
    ObjectRow row = {.address = address_in(rows, i, OBJECT_COLUMNS),
                     .entry = entry,
                     .owner = text_or_null(rows, i, "owner"),
                     .owner_oid = (uint32_t)pg_integer(rows, i, "owner_oid"),
                     .comment = text_or_null(rows, i, "comment"),
                     .privileges = privileges};
    entry_builder_add(builder, &row);
    json_decref(entry);
    json_decref(privileges);
    uint64_t hash = 0;
    for (int column = 0; column < PQnfields(rows); column++)
        hash = hash_string(PQgetvalue(rows, i, column), hash);
    builder->catalog->digest += hash;
    return true;
}

static bool read_objects(Pg *pg, const char *list, const CatalogOptions *options,
                         EntryBuilder *builder, Error *err)
{
    const char *sql = arena_format(builder->catalog->arena, "%s%s%s", sql_entries_scope, list,
                                   sql_entries_result);
    PGresult *rows = query_catalog(
        pg, sql,
        PG_ARGS(options->target_database, pg_number((uint64_t)options->oldest_version).text), err);
    bool ok = rows != NULL;
    for (int i = 0; ok && i < PQntuples(rows); i++)
        ok = add_object(builder, rows, i, err);
    PQclear(rows);
    return ok;
}

static bool read_dependencies(Pg *pg, EntryBuilder *builder, Error *err)
{
    PGresult *rows = pg_query(pg, sql_entry_dependencies, NULL, err);
    if (!rows)
        return false;
    for (int i = 0; i < PQntuples(rows); i++)
        entry_builder_add_dependency(builder, address_in(rows, i, OBJECT_COLUMNS),
                                     address_in(rows, i, REFERENCED_COLUMNS),
                                     pg_bool(rows, i, "is_part"));
    PQclear(rows);
    return true;
}

bool catalog_read(Pg *pg, const CatalogOptions *options, Arena *arena, Catalog *catalog, Error *err)
{
    EntryBuilder builder = entry_builder_new(catalog, arena);
    /* Printing a view locks its tables until the query ends, so a query must not wait long for one
     * lock while it holds others. NOT IN is quadratic unless its list fits work_mem. */
    bool ok = pg_run(pg, "SET lock_timeout = '500ms'; SET work_mem = '256MB'", NULL, err);
    for (size_t i = 0; ok && i < COUNT_OF(OBJECT_LISTS); i++)
        ok = read_objects(pg, OBJECT_LISTS[i], options, &builder, err);
    if (ok)
        ok = read_dependencies(pg, &builder, err);
    entry_builder_finish(&builder);
    if (ok)
        ok = pg_run(pg, "SET lock_timeout = 0; RESET work_mem", NULL, err);
    return ok || FAIL_CONTEXT(err, "could not read the %s's schema", pg->role);
}
