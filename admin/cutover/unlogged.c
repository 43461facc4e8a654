#include "admin/cutover/unlogged.h"

#include "admin/sql.h"
#include "admin/verify/comparison.h"
#include "admin/verify/derived_rows.h"
#include "apply/login/login.h"
#include "common/pg/quote.h"
#include "common/text.h"

#define DIGEST_OF_NO_ROWS "0"

typedef struct {
    AdminSession *session; /* The administrator's. */
    AdminSession worker;   /* Its connection to the target is a restricted one. */
    Pg scratch;
    VerifyQueries queries;
    const char *object; /* In millrace.carried_object. */
} UnloggedCopy;

static bool compare(UnloggedCopy *copy, bool *is_equal, Error *err)
{
    TableComparison comparison = comparison_new(&copy->queries);
    bool ok = comparison_scan(&comparison, err);
    *is_equal = !comparison.count && !comparison.kept;
    comparison_reset(&comparison);
    return ok;
}

/* Any write changes it. Most DDL does not, unlike a digest of the values. */
static const char *read_digest(UnloggedCopy *copy, Error *err)
{
    Arena *arena = copy->worker.arena;
    const SideQueries *actual = &copy->queries.actual;
    return pg_query_text(
        actual->pg,
        arena_format(arena, "SELECT concat_ws(' ', count(*), sum(t.xmin::text::bigint)) FROM %s",
                     actual->from),
        NULL, arena, err);
}

/* The application may have been switched over already, and an unlogged table may be the only place
 * that has its rows. */
static bool check_may_replace(UnloggedCopy *copy, Error *err)
{
    const char *label = copy->queries.destination->label;
    const char *digest = read_digest(copy, err);
    bool is_ours = text_same(digest, DIGEST_OF_NO_ROWS);
    if (!digest)
        return false;
    if (!is_ours &&
        !pg_query_bool(&copy->session->target, sql_cutover_table_is_ours,
                       PG_ARGS(copy->session->config->apply.name, copy->object, digest, label),
                       &is_ours, err))
        return false;
    if (is_ours)
        return true;
    error_set(err, ERROR_DATA, "the target's table has rows that the pipeline did not write");
    return FAIL_HINT(err, "If they can go, delete them from %s, and run cutover again.", label);
}

/* After a rehearsal, a trigger may have its ENABLE ALWAYS again. */
static bool check_fires_nothing(UnloggedCopy *copy, Error *err)
{
    return pg_run(&copy->session->target,
                  "SELECT millrace.check_rewrite_rules($1, 'DELETE', 'INSERT')",
                  PG_ARGS(copy->queries.destination->label), err);
}

static bool replace_rows(UnloggedCopy *copy, Error *err)
{
    VerifyQueries *queries = &copy->queries;
    Arena *arena = copy->worker.arena;
    Pg *target = &copy->worker.target;
    LcrTable name = queries->destination->name;
    LcrNames columns = queries->destination->columns;
    if (!pg_run(target, "BEGIN", NULL, err) || !login_act_as_replica(target, err))
        return false;
    if (!pg_run(target, arena_format(arena, "DELETE FROM %s", queries->actual.from), NULL, err))
        return false;
    /* The functions of defaults and CHECKs expect the database's own search path. */
    DerivedRows rows = {.queries = queries,
                        .filter = "true",
                        .to = target,
                        .copy_in = arena_format(
                            arena, "SET LOCAL search_path TO DEFAULT; COPY %s %s%s%s FROM STDIN",
                            quote_table(arena, name.schema, name.table), columns.count ? "(" : "",
                            quote_names(arena, "", columns.names, columns.count),
                            columns.count ? ")" : ""),
                        .columns = columns};
    if (!derived_rows_copy(&rows, err))
        return false;
    return pg_run(target, "COMMIT", NULL, err);
}

static bool carry(UnloggedCopy *copy, Error *err)
{
    bool is_equal;
    if (!verify_queries_prepare(&copy->queries, err))
        return false;
    if (copy->queries.missing)
        return FAIL(err, ERROR_DATA, "%s", copy->queries.missing);
    if (!compare(copy, &is_equal, err))
        return false;
    if (!is_equal && !(check_may_replace(copy, err) && check_fires_nothing(copy, err) &&
                       replace_rows(copy, err)))
        return false;
    const char *digest = read_digest(copy, err);
    if (!digest || !pg_run(&copy->session->target, sql_cutover_record_carried,
                           PG_ARGS(copy->session->config->apply.name,
                                   quote_array(copy->worker.arena, &copy->object, 1),
                                   quote_array(copy->worker.arena, &digest, 1)),
                           err))
        return false;
    if (!is_equal && !compare(copy, &is_equal, err))
        return false;
    if (is_equal)
        return true;
    error_set(err, ERROR_DATA, "they differ again just after they were copied");
    return FAIL_HINT(err, "Stop the application's writes to the table, and run cutover again.");
}

bool unlogged_carry(AdminSession *session, const TableMapping *mapping,
                    const Destination *destination, Error *err)
{
    Arena arena = {0};
    UnloggedCopy copy = {.session = session,
                         .worker = admin_session_fork(session, session->cancel, &arena)};
    copy.object = pg_query_text(&session->target, "SELECT 'table ' || $1::regclass::oid",
                                PG_ARGS(destination->label), &arena, err);
    copy.queries = verify_queries_new(&copy.worker, mapping, destination, &copy.scratch);
    bool ok = copy.object && admin_admit_table(session, destination->name, err) &&
              admin_connect_source(&copy.worker, err) &&
              admin_connect_target_restricted(session, &copy.worker.target, err) &&
              carry(&copy, err);
    pg_close(&copy.worker.source);
    pg_close(&copy.worker.target);
    pg_close(&copy.scratch);
    arena_free(&arena);
    return ok;
}
