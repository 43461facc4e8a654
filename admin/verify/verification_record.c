#include "admin/verify/verification_record.h"

#include "admin/sql.h"
#include "common/pg/quote.h"

#include <inttypes.h>

/* The parameters of the queries: one item for each table, in each array. */
typedef struct {
    ArrayText source_tables;
    ArrayText target_tables;
    ArrayText stamps;
} TableArrays;

/* With `only_equal`, other tables have no stamp. */
static TableArrays list_tables(VerifiedTables tables, bool only_equal)
{
    TableArrays arrays = {0};
    for (const VerifiedTable *table = tables.items; table < tables.items + tables.count; table++) {
        array_text_add(&arrays.source_tables, table->table);
        array_text_add(&arrays.target_tables, table->target_table);
        array_text_add(&arrays.stamps,
                       only_equal && table->state != VERIFY_EQUAL ? NULL : table->stamp);
    }
    return arrays;
}

static void free_arrays(TableArrays *arrays)
{
    array_text_free(&arrays->source_tables);
    array_text_free(&arrays->target_tables);
    array_text_free(&arrays->stamps);
}

static bool may_use(Pg *pg, const char *tables, const char *privileges, bool *may, Error *err)
{
    return pg_query_bool(pg, sql_verification_may_use, PG_ARGS(tables, privileges), may, err);
}

static bool can_keep_record(AdminSession *session, bool *can, Error *err)
{
    if (!may_use(&session->source, "{capture,capture_table}", "{SELECT}", can, err))
        return false;
    if (*can && !may_use(&session->target, "{verification,apply_setup,apply_table,conflict_count}",
                         "{SELECT,INSERT,DELETE}", can, err))
        return false;
    return true;
}

/* Adds one side's facts about each table to its stamp. */
static bool add_to_stamps(AdminSession *session, Pg *pg, const char *sql, const char *const *args,
                          VerifiedTables tables, Error *err)
{
    PGresult *rows = pg_query(pg, sql, args, err);
    if (!rows)
        return false;
    assert((size_t)PQntuples(rows) == tables.count);
    for (size_t i = 0; i < tables.count; i++)
        tables.items[i].stamp = arena_format(session->arena, "%s / %s", tables.items[i].stamp,
                                             pg_text(rows, (int)i, "stamp"));
    PQclear(rows);
    return true;
}

static bool read_sizes(AdminSession *session, const char *labels, VerifiedTables tables, Error *err)
{
    PGresult *rows = pg_query(&session->source, sql_verification_sizes, PG_ARGS(labels), err);
    if (!rows)
        return false;
    for (size_t i = 0; i < tables.count; i++)
        tables.items[i].bytes = pg_integer(rows, (int)i, "bytes");
    PQclear(rows);
    return true;
}

bool verification_record_stamp(AdminSession *session, VerifiedTables tables, Error *err)
{
    const Config *config = session->config;
    TableArrays arrays = list_tables(tables, false);
    const char *sources = array_text(&arrays.source_tables);
    bool can_keep = false;
    bool ok = read_sizes(session, sources, tables, err) && can_keep_record(session, &can_keep, err);
    const char *rules =
        arena_format(session->arena, "%" PRIx64 " %" PRIx64, session->rules[STAGE_CAPTURE].version,
                     session->rules[STAGE_APPLY].version);
    for (size_t i = 0; can_keep && i < tables.count; i++)
        tables.items[i].stamp = rules;
    if (ok && can_keep)
        ok = add_to_stamps(session, &session->source, sql_verification_source_stamps,
                           PG_ARGS(config->name, sources), tables, err);
    if (ok && can_keep)
        ok = add_to_stamps(session, &session->target, sql_verification_target_stamps,
                           PG_ARGS(config->apply.name, array_text(&arrays.target_tables)), tables,
                           err);
    free_arrays(&arrays);
    return ok;
}

static PGresult *query_record(AdminSession *session, const char *sql, TableArrays *arrays,
                              Error *err)
{
    return pg_query(&session->target, sql,
                    PG_ARGS(session->config->apply.name, array_text(&arrays->source_tables),
                            array_text(&arrays->target_tables), array_text(&arrays->stamps)),
                    err);
}

bool verification_record_write(AdminSession *session, VerifiedTables tables, bool is_reliable,
                               Error *err)
{
    if (!tables.count || !tables.items[0].stamp)
        return true;
    for (size_t i = 0; !is_reliable && i < tables.count; i++)
        tables.items[i].stamp = NULL;
    TableArrays arrays = list_tables(tables, true);
    PGresult *result = query_record(session, sql_verification_write, &arrays, err);
    bool ok = result != NULL;
    PQclear(result);
    free_arrays(&arrays);
    return ok || FAIL_CONTEXT(err, "could not record the result on the target");
}

bool verification_record_rely(AdminSession *session, VerifiedTables *tables, const char **oldest,
                              Error *err)
{
    *oldest = NULL;
    if (!tables->count || !tables->items[0].stamp)
        return true;
    TableArrays arrays = list_tables(*tables, false);
    PGresult *rows = query_record(session, sql_verification_read, &arrays, err);
    free_arrays(&arrays);
    if (!rows)
        return false;
    size_t remaining = 0;
    for (size_t i = 0; i < tables->count; i++)
        if (!pg_bool(rows, (int)i, "holds"))
            tables->items[remaining++] = tables->items[i];
    if (remaining < tables->count)
        *oldest = pg_text_dup(rows, 0, "oldest", session->arena);
    tables->count = remaining;
    PQclear(rows);
    return true;
}

bool verification_record_void(Pg *target, const char *apply, Error *err)
{
    return pg_run(target, sql_verification_void, PG_ARGS(apply), err);
}
