#include "apply/execute/pipeline.h"

#include "apply/execute/copy_step.h"
#include "apply/execute/row_search.h"
#include "apply/sql.h"
#include "common/memory.h"

#include <assert.h>
#include <stdlib.h>

enum {
    /* Below these, planning an array statement or leaving the pipeline for COPY costs more than it
     * saves. */
    LEAST_ROWS_FOR_ARRAYS = 8,
    LEAST_ROWS_FOR_COPY = 24,
    MOST_IN_FLIGHT = 2048,
    MOST_BYTES_IN_FLIGHT = 4 * 1024 * 1024,
    TEXT_OID = 25,
    ANY_COUNT = -1,
};

enum { PREPARED = 1, UNPREPARED };

struct PendingResult {
    const char *prepares; /* The SQL that it prepares, or NULL. */
    long count;           /* The rows that it must affect, or ANY_COUNT. */
};

static bool check_count(long count, long expected, Error *err)
{
    if (expected != ANY_COUNT && count != expected)
        return FAIL(err, ERROR_DATA, "a statement found %ld rows instead of %ld", count, expected);
    return true;
}

static bool check_result(Pipeline *p, const PendingResult *expected, PGresult *result, Error *err)
{
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
        return pg_fail(p->pg, result, err);
    return check_count(strtol(PQcmdTuples(result), NULL, 10), expected->count, err);
}

/* Each statement yields its result and then NULL. Those after a failure yield "aborted". */
static bool read_results(Pipeline *p, size_t count, Error *err)
{
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        const PendingResult *expected = &p->pending[i];
        PGresult *result;
        PGresult *end;
        if (!pg_next_result(p->pg, &result, err))
            return false;
        if (expected->prepares && PQresultStatus(result) != PGRES_COMMAND_OK)
            map_put(&p->prepared, (uintptr_t)expected->prepares)->number = UNPREPARED;
        if (ok)
            ok = check_result(p, expected, result, err);
        PQclear(result);
        if (!ok && err->kind == ERROR_OUTAGE)
            return false;
        if (!pg_next_result(p->pg, &end, err))
            return false;
        PQclear(end);
    }
    return ok;
}

bool pipeline_sync(Pipeline *p, Error *err)
{
    size_t count = p->count;
    p->count = p->bytes = 0;
    p->has_counts = false;
    if (count == 0)
        return true;
    if (!PQpipelineSync(p->pg->conn))
        return pg_fail(p->pg, NULL, err);
    bool ok = read_results(p, count, err);
    if (!ok && (err->kind == ERROR_OUTAGE || err->kind == ERROR_CANCELLED))
        return false;
    PGresult *result;
    if (!pg_next_result(p->pg, &result, err))
        return false;
    if (PQresultStatus(result) != PGRES_PIPELINE_SYNC)
        ok = pg_fail(p->pg, NULL, err);
    PQclear(result);
    return ok;
}

bool pipeline_leave(Pipeline *p, Error *err)
{
    if (!pipeline_sync(p, err))
        return false;
    if (!PQexitPipelineMode(p->pg->conn))
        return pg_fail(p->pg, NULL, err);
    return true;
}

static bool enter(Pipeline *p, Error *err)
{
    if (!PQenterPipelineMode(p->pg->conn))
        return pg_fail(p->pg, NULL, err);
    return true;
}

/* `sent` is what the PQsend function returned. */
static bool add_pending(Pipeline *p, int sent, PendingResult pending, Error *err)
{
    if (!sent)
        return pg_fail(p->pg, NULL, err);
    p->pending = memory_grow(p->pending, p->count, &p->capacity, sizeof *p->pending);
    p->pending[p->count++] = pending;
    p->has_counts |= pending.count != ANY_COUNT;
    if (p->count >= MOST_IN_FLIGHT || p->bytes >= MOST_BYTES_IN_FLIGHT)
        return pipeline_sync(p, err);
    return true;
}

static bool send_prepared(Pipeline *p, const char *sql, int count, const char *const *values,
                          long expected, Error *err)
{
    assert(values || !count);
    PgNumber name = pg_number((uintptr_t)sql);
    if (map_get(&p->prepared, (uintptr_t)sql).number != PREPARED) {
        map_put(&p->prepared, (uintptr_t)sql)->number = PREPARED;
        if (!add_pending(p, PQsendPrepare(p->pg->conn, name.text, sql, count, NULL),
                         (PendingResult){.prepares = sql, .count = ANY_COUNT}, err))
            return false;
    }
    for (int i = 0; i < count; i++)
        p->bytes += values[i] ? strlen(values[i]) : 0;
    return add_pending(p, PQsendQueryPrepared(p->pg->conn, name.text, count, values, NULL, NULL, 0),
                       (PendingResult){.count = expected}, err);
}

bool pipeline_send(Pipeline *p, const char *sql, const char *const *args, Error *err)
{
    if (!enter(p, err))
        return false;
    return send_prepared(p, sql, (int)pg_count_args(args), args, ANY_COUNT, err);
}

static bool set_role(Pipeline *p, const char *role, Error *err)
{
    if (!p->user)
        return true;
    return pipeline_send(p, "SELECT pg_catalog.set_config('role', $1, true)", PG_ARGS(role), err);
}

bool pipeline_begin_as_owner(Pipeline *p, Error *err)
{
    return set_role(p, "none", err);
}

bool pipeline_end_as_owner(Pipeline *p, Error *err)
{
    return set_role(p, p->user, err);
}

bool pipeline_send_as_owner(Pipeline *p, const char *sql, const char *const *args, Error *err)
{
    if (!pipeline_begin_as_owner(p, err))
        return false;
    if (!pipeline_send(p, sql, args, err))
        return false;
    return pipeline_end_as_owner(p, err);
}

static long expected_count(const StatementTemplate *stmt)
{
    if (stmt->reports_violation)
        return 0;
    /* A trigger on the target may suppress an insert, as it may for any client. */
    return stmt->kind == CHANGE_UPDATE || stmt->kind == CHANGE_DELETE || stmt->checks_key
               ? 1
               : ANY_COUNT;
}

static bool send_row(Pipeline *p, const PlanRow *row, Error *err)
{
    const StatementTemplate *stmt = row->stmt;
    return send_prepared(p, row->is_shared_check ? stmt->set_sql : stmt->row_sql,
                         (int)stmt->parameter_count, row->values, expected_count(stmt), err);
}

/* Appends one parameter of all the step's rows as a binary text[], which needs no quoting. */
static void add_text_array(Buffer *out, const PlanStep *step, size_t parameter)
{
    const uint64_t header[] = {1 /* dimension */, 1 /* may have NULLs */, TEXT_OID, step->count,
                               1 /* lower bound */};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buffer_add_big_endian(out, header[i], 4);
    for (size_t i = 0; i < step->count; i++) {
        const char *value = step->rows[i].values[parameter];
        size_t length = value ? strlen(value) : 0;
        buffer_add_big_endian(out, value ? length : UINT32_MAX, 4);
        if (value)
            buffer_add(out, value, length);
    }
}

/* The statement has no name, so that it is planned for the arrays at hand. */
static bool send_arrays(Pipeline *p, const PlanStep *step, Error *err)
{
    size_t count = step->stmt->parameter_count;
    arena_reset(&p->scratch);
    buffer_clear(&p->data);
    const char *sql = step->stmt->set_form == SET_SEARCH ? row_search_statement(step, &p->scratch)
                                                         : step->stmt->set_sql;
    const char **values = ARENA_NEW(&p->scratch, const char *, count);
    int *lengths = ARENA_NEW(&p->scratch, int, count);
    int *binary = ARENA_NEW(&p->scratch, int, count);
    for (size_t i = 0; i < count; i++) {
        size_t start = p->data.length;
        add_text_array(&p->data, step, i);
        lengths[i] = (int)(p->data.length - start);
        binary[i] = 1;
    }
    for (size_t i = 0; i < count; i++)
        values[i] = i ? values[i - 1] + lengths[i - 1] : p->data.data;
    p->bytes += p->data.length;
    return add_pending(
        p, PQsendQueryParams(p->pg->conn, sql, (int)count, NULL, values, lengths, binary, 0),
        (PendingResult){.count = (long)step->count}, err);
}

/* Sequential scans are off for the sake of cached plans, which this statement does not have. */
static bool send_search(Pipeline *p, const PlanStep *step, Error *err)
{
    LcrTable name = step->stmt->table->name;
    if (!pipeline_send(p, sql_allow_seqscan,
                       PG_ARGS(name.schema, name.table, pg_number(step->count).text), err))
        return false;
    if (!send_arrays(p, step, err))
        return false;
    return pipeline_send(p, "SET LOCAL enable_seqscan = off", NULL, err);
}

/* COPY is not allowed in pipeline mode. Leaving that mode keeps the transaction open. */
static bool send_copy(Pipeline *p, const PlanStep *step, Error *err)
{
    long count;
    if (!pipeline_leave(p, err))
        return false;
    if (!copy_step_send(p->pg, step, &p->data, &count, err))
        return false;
    return check_count(count, (long)step->count, err);
}

static bool send_call_as_owner(Pipeline *p, const PlanStep *step, Error *err)
{
    assert(step->count == 1); /* A call has a fence on both sides. */
    if (!pipeline_begin_as_owner(p, err))
        return false;
    if (!send_row(p, step->rows, err))
        return false;
    return pipeline_end_as_owner(p, err);
}

static bool send_step(Pipeline *p, const PlanStep *step, Error *err)
{
    SetForm form = step->stmt->set_form;
    if (!enter(p, err))
        return false;
    if (form == SET_COPY && step->count >= LEAST_ROWS_FOR_COPY)
        return send_copy(p, step, err);
    if (form == SET_ARRAYS && step->count >= LEAST_ROWS_FOR_ARRAYS)
        return send_arrays(p, step, err);
    if (form == SET_SEARCH && (step->count >= LEAST_ROWS_FOR_ARRAYS || step->needs_one_statement))
        return send_search(p, step, err);
    if (step->stmt->kind == CHANGE_CALL && !step->stmt->runs_user_sql)
        return send_call_as_owner(p, step, err);
    for (size_t i = 0; i < step->count; i++)
        if (!send_row(p, &step->rows[i], err))
            return false;
    return true;
}

bool pipeline_record_xid(Pipeline *p, const TargetTable *table, Error *err)
{
    return pipeline_send_as_owner(p, "SELECT millrace.record_applied_xid($1)",
                                  PG_ARGS(table->apply), err);
}

bool pipeline_send_plan(Pipeline *p, Plan *plan, Error *err)
{
    PlanStep step;
    bool has_recorded_xid = false;
    while (plan_next(plan, &step)) {
        const TargetTable *table = step.rows->origin->table;
        if (!has_recorded_xid && table && table->apply) {
            if (!pipeline_record_xid(p, table, err))
                return false;
            has_recorded_xid = true;
        }
        if (!send_step(p, &step, err))
            return false;
    }
    return true;
}

void pipeline_free(Pipeline *p)
{
    free(p->pending);
    map_free(&p->prepared);
    buffer_free(&p->data);
    arena_free(&p->scratch);
}
