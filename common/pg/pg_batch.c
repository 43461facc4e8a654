#include "common/pg/pg_batch.h"

#include <sys/socket.h>

typedef struct {
    Pg *pg;
    bool is_refused; /* The server has reported an error, and skips the rest. */
    Error *err;
} Batch;

static bool is_prepared(const Pg *pg, const char *sql)
{
    return map_get(&pg->prepared, (uintptr_t)sql).number != 0;
}

static bool send_all(Pg *pg, const PgBatchQuery *queries, size_t count)
{
    if (!PQenterPipelineMode(pg->conn))
        return false;
    for (const PgBatchQuery *query = queries; query < queries + count; query++) {
        PgNumber name = pg_number((uintptr_t)query->sql);
        int arg_count = (int)pg_count_args(query->args);
        if (!is_prepared(pg, query->sql) &&
            !PQsendPrepare(pg->conn, name.text, query->sql, arg_count, NULL))
            return false;
        if (!PQsendQueryPrepared(pg->conn, name.text, arg_count, query->args, NULL, NULL, 0))
            return false;
    }
    return PQpipelineSync(pg->conn);
}

/* Each statement yields its result and then NULL. Returns false if the connection has failed. */
static bool read_result(Batch *batch, PGresult **result)
{
    PGresult *end;
    if (!pg_next_result(batch->pg, result, batch->err))
        return false;
    ExecStatusType status = PQresultStatus(*result);
    if (!batch->is_refused && status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
        batch->is_refused = true;
        pg_fail(batch->pg, *result, batch->err);
        if (batch->err->kind == ERROR_OUTAGE)
            return false;
    }
    if (!pg_next_result(batch->pg, &end, batch->err))
        return false;
    PQclear(end);
    return true;
}

static bool read_preparation(Batch *batch, const char *sql)
{
    PGresult *result;
    bool ok = read_result(batch, &result);
    if (PQresultStatus(result) == PGRES_COMMAND_OK)
        map_put(&batch->pg->prepared, (uintptr_t)sql)->number = 1;
    PQclear(result);
    return ok;
}

static bool read_all(Batch *batch, PgBatchQuery *queries, size_t count)
{
    for (PgBatchQuery *query = queries; query < queries + count; query++) {
        if (!is_prepared(batch->pg, query->sql) && !read_preparation(batch, query->sql))
            return false;
        if (!read_result(batch, &query->result))
            return false;
    }
    PGresult *sync;
    if (!pg_next_result(batch->pg, &sync, batch->err))
        return false;
    PQclear(sync);
    return PQexitPipelineMode(batch->pg->conn) || pg_fail(batch->pg, NULL, batch->err);
}

bool pg_batch_run(Pg *pg, PgBatchQuery *queries, size_t count, Error *err)
{
    Batch batch = {.pg = pg, .err = err};
    if (!send_all(pg, queries, count))
        pg_fail(pg, NULL, err);
    else if (read_all(&batch, queries, count))
        return !batch.is_refused;
    /* The connection is stuck in pipeline mode, where a plain statement would wait forever. */
    shutdown(PQsocket(pg->conn), SHUT_RDWR);
    return false;
}

void pg_batch_clear(PgBatchQuery *queries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        PQclear(queries[i].result);
}
