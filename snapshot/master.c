#include "snapshot/master.h"

#include "common/log.h"
#include "common/pg/schema.h"
#include "common/pg/table_def.h"
#include "snapshot/log_update.h"
#include "snapshot/refresh_login.h"
#include "snapshot/sql.h"

#include <string.h>

PgOptions master_options(const Config *config, const Cancel *cancel)
{
    return (PgOptions){.conninfo = config->source,
                       .role = "source",
                       .application = "millrace snapshot",
                       .cancel = cancel,
                       .keep_search_path = true};
}

const SchemaPart SNAPSHOT_LOG_SCHEMA = {
    .name = "snapshot_log",
    .steps = (const char *const[]){sql_master_v1, sql_master_v2, NULL},
    .routines = (const char *const[]){sql_log_registry_routines, sql_log_access_routines,
                                      sql_log_trigger_routines, sql_log_maintenance_routines,
                                      sql_log_reader_routines, sql_log_grants, NULL},
};

static const char HINT_UPGRADE[] =
    "Run \"millrace snapshot-log alter TABLE\" once as a superuser, or as the role that owns "
    "table millrace.snapshot_log.";

bool master_install(Pg *source, Metrics *metrics, Error *err)
{
    int version;
    if (!schema_version(source, &SNAPSHOT_LOG_SCHEMA, &version, err))
        return false;
    if (schema_install(source, &SNAPSHOT_LOG_SCHEMA, metrics, err))
        return log_update_all(source, true, version == 1, err);
    if (version && strcmp(err->sqlstate, "42501") == 0) {
        error_detail(err, "It is from an older Millrace, and this role may not upgrade it.");
        error_hint(err, HINT_UPGRADE);
    }
    return false;
}

bool master_connect(Pg *source, const Config *config, const Cancel *cancel, bool *has_logs,
                    Error *err)
{
    PgOptions options = master_options(config, cancel);
    int version;
    if (!pg_connect(source, &options, err) || !schema_has(source, "snapshot_log", has_logs, err))
        return false;
    if (!*has_logs)
        return true;
    /* This refuses a schema that a newer program has installed. */
    return schema_version(source, &SNAPSHOT_LOG_SCHEMA, &version, err);
}

bool master_open(Pg *source, const Config *config, const Cancel *cancel, bool *has_logs, Error *err)
{
    if (!master_connect(source, config, cancel, has_logs, err))
        return false;
    if (!*has_logs || master_install(source, NULL, err))
        return true;
    if (strcmp(err->sqlstate, "42501") != 0)
        return false;
    /* A refresh by a master's owner or reader need not wait for the schema's owner to upgrade. */
    log_error("WARNING", err);
    return pg_run(source, "ROLLBACK", NULL, err);
}

static void read_query(const PGresult *r, Arena *arena, Query *query)
{
    *query = (Query){
        .sql = pg_text_dup(r, 0, "sql", arena),
        .columns = table_def_parse_names(pg_text(r, 0, "columns"), arena),
        .types = table_def_parse_names(pg_text(r, 0, "types"), arena),
        .locks = pg_text_dup(r, 0, "locks", arena),
        .signature = pg_text_dup(r, 0, "signature", arena),
        .complexity = pg_text_dup(r, 0, "complexity", arena),
        .master_oid = (uint32_t)pg_integer(r, 0, "master_oid"),
        .master = pg_text_dup(r, 0, "master", arena),
        .master_key = table_def_parse_names(pg_text(r, 0, "master_key"), arena),
        .key = table_def_parse_names(pg_text(r, 0, "key"), arena),
        .touched = pg_text_dup(r, 0, "touched", arena),
    };
}

/* The server analyzes the query, as a temporary view that is then rolled back. */
bool master_describe(Pg *source, const char *text, Arena *arena, Query *query, Error *err)
{
    /* Sent with parameters, even none, the text can be only one statement. */
    const char *const none[] = {NULL};
    if (!pg_run(source, "BEGIN", NULL, err) ||
        !pg_run(source, arena_format(arena, "CREATE TEMPORARY VIEW millrace_query AS %s", text),
                none, err))
        return FAIL_CONTEXT(err, "the source does not accept the query");
    if (!pg_run(source, "SET LOCAL search_path = ''", NULL, err))
        return false;
    PGresult *result = pg_query(source, sql_query_describe, NULL, err);
    if (!result)
        return false;
    read_query(result, arena, query);
    PQclear(result);
    if (!refresh_login_find_code(source, "pg_temp.millrace_query", &query->code, err))
        return false;
    if (!pg_run(source, "ROLLBACK", NULL, err))
        return false;
    if (!query->columns.count)
        return FAIL(err, ERROR_USAGE, "the query has no columns");
    return true;
}

bool master_hold(Pg *source, const Query *query, const Snapshot *snapshot, const char *target_name,
                 Error *err)
{
    return pg_run(
        source, "SELECT millrace.log_hold($1::oid, $2, 'snapshot', $3, $4)",
        PG_ARGS(pg_number(query->master_oid).text, snapshot->id, snapshot->label, target_name),
        err);
}

bool master_find_log(Pg *source, const Query *query, Buffer *locks, Error *err)
{
    PGresult *result = pg_query(source,
                                "SELECT log FROM millrace.snapshot_log WHERE master::oid = $1 AND "
                                "millrace.log_is_usable(log)",
                                PG_ARGS(pg_number(query->master_oid).text), err);
    if (!result)
        return false;
    if (PQntuples(result))
        buffer_format(locks, "%s%s", locks->length ? ", " : "", pg_text(result, 0, "log"));
    PQclear(result);
    return true;
}

bool master_begin(Pg *source, const char *locks, Arena *arena, const char **mvcc_snapshot,
                  Error *err)
{
    const char *lock =
        *locks ? arena_format(arena, "LOCK TABLE %s IN ACCESS SHARE MODE;", locks) : "";
    *mvcc_snapshot =
        pg_query_text(source,
                      arena_format(arena,
                                   "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; %s SELECT "
                                   "pg_catalog.pg_current_snapshot()",
                                   lock),
                      NULL, arena, err);
    return *mvcc_snapshot != NULL;
}

bool master_read_log_status(Pg *source, const Query *query, const Snapshot *snapshot, Arena *arena,
                            LogStatus *log_status, Error *err)
{
    PGresult *r = pg_query(
        source, "SELECT * FROM millrace.log_standing($1::oid, $2, nullif($3, '')::pg_snapshot)",
        PG_ARGS(pg_number(query->master_oid).text, snapshot->id, snapshot->seen), err);
    if (!r)
        return false;
    *log_status = (LogStatus){
        .log = pg_text_dup(r, 0, "log", arena),
        .is_usable = pg_bool(r, 0, "is_usable"),
        .epoch = pg_text_dup(r, 0, "epoch", arena),
        .is_renewed = pg_bool(r, 0, "is_renewed"),
        .is_held = pg_bool(r, 0, "is_held"),
        .unseen = pg_text_dup(r, 0, "unseen", arena),
        .marks = pg_text_dup(r, 0, "marks", arena),
    };
    PQclear(r);
    return true;
}

bool master_propose(Pg *source, const Query *query, const Snapshot *snapshot,
                    const char *mvcc_snapshot, Error *err)
{
    return pg_run(
        source, "SELECT millrace.log_propose($1::oid, $2, $3, $4)",
        PG_ARGS(pg_number(query->master_oid).text, snapshot->id, snapshot->seen, mvcc_snapshot),
        err);
}

bool master_settle(Pg *source, uint32_t master_oid, const Snapshot *snapshot,
                   const char *mvcc_snapshot, Error *err)
{
    /* The commit need not be durable: if a crash undoes it, the next refresh repeats it. */
    return pg_run(source,
                  "SELECT millrace.log_settle($1::oid, $2, $3, $4), "
                  "set_config('synchronous_commit', 'off', true)",
                  PG_ARGS(pg_number(master_oid).text, snapshot->id, snapshot->label, mvcc_snapshot),
                  err);
}
