#include "admin/verify/row_verifier.h"

#include "admin/sql.h"
#include "admin/verify/table_verifier.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/service.h"
#include "common/text.h"

#include <stdatomic.h>

enum {
    POLL_MS = 5,
    STATUS_MS = 250,
    LOG_MS = 10000,
    /* A job has two connections to each database at most, and waiting for apply takes one more. */
    CONNECTIONS_PER_JOB = 2,
    SPARE_CONNECTIONS = 2,
};

typedef struct {
    VerifiedTables tables;
    atomic_size_t next;   /* The first table that no job has taken. */
    atomic_bool *is_done; /* For each table. Once it is set, the table is the calling thread's. */
    Cancel cancel;        /* A job that fails requests it. */
} RowWork;

/* Owner: its thread, until that is joined. */
typedef struct {
    RowWork *work;
    TableVerifier verifier;
    Arena scratch;
    Arena results;
    pthread_t thread;
    bool has_failed;
    Error err;
} RowJob;

static void *run_job(void *context)
{
    RowJob *job = context;
    RowWork *work = job->work;
    for (size_t i; !job->has_failed && (i = work->next++) < work->tables.count;) {
        VerifiedTable *table = &work->tables.items[i];
        job->has_failed = !table_verifier_run(&job->verifier, table, &job->err);
        if (job->has_failed)
            error_context(&job->err, "could not verify table %s", table->table);
        else
            work->is_done[i] = true;
    }
    if (job->has_failed)
        cancel_request(&work->cancel);
    table_verifier_disconnect(&job->verifier);
    return NULL;
}

static bool count_jobs(AdminSession *session, int64_t wanted, size_t tables, size_t *count,
                       Error *err)
{
    Pg *const sides[] = {&session->source, &session->target};
    for (size_t i = 0; i < 2; i++) {
        int64_t available;
        if (!pg_query_integer(sides[i], sql_spare_connections, NULL, &available, err))
            return false;
        int64_t most = (available - SPARE_CONNECTIONS) / CONNECTIONS_PER_JOB;
        wanted = most < wanted ? most : wanted;
    }
    *count = wanted < 1 ? 1 : (size_t)wanted;
    *count = *count < tables ? *count : tables;
    return true;
}

static void describe_progress(const RowWork *work, Buffer *text)
{
    size_t done = 0;
    double bytes = 0;
    double done_bytes = 0;
    const char *oldest = NULL;
    for (size_t i = 0; i < work->tables.count; i++) {
        const VerifiedTable *table = &work->tables.items[i];
        bool is_done = work->is_done[i];
        done += is_done;
        bytes += (double)table->bytes + 1;
        done_bytes += is_done ? (double)table->bytes + 1 : 0;
        oldest = oldest || is_done ? oldest : table->table;
    }
    buffer_clear(text);
    buffer_format(text, "compared %zu of %zu table%s, %.0f%% by size; at %s", done,
                  work->tables.count, text_plural((int64_t)work->tables.count),
                  100 * done_bytes / bytes, oldest ? oldest : "the end");
}

/* Returns once all tables are reported, or with `err` once the work is cancelled. */
static bool report_tables(RowWork *work, const RowVerifyOptions *options, Error *err)
{
    bool has_terminal = log_has_terminal();
    int64_t interval_ms = has_terminal ? STATUS_MS : LOG_MS;
    int64_t due_ms = clock_ms() + interval_ms;
    Buffer text = {0};
    bool ok = true;
    for (size_t next = 0; ok && next < work->tables.count;) {
        if (work->is_done[next]) {
            if (options->on_table) {
                log_status("");
                options->on_table(&work->tables.items[next]);
            }
            next++;
            continue;
        }
        if (clock_due(&due_ms, interval_ms)) {
            describe_progress(work, &text);
            if (has_terminal)
                log_status(buffer_string(&text));
            else
                log_info("%s", buffer_string(&text));
        }
        ok = cancel_sleep(&work->cancel, POLL_MS, err);
    }
    log_status("");
    buffer_free(&text);
    return ok;
}

/* The results outlive the job's arena. */
static void keep_results(VerifiedTables tables, Arena *arena)
{
    for (VerifiedTable *table = tables.items; table < tables.items + tables.count; table++) {
        table->reason = table->reason ? arena_string(arena, table->reason) : NULL;
        if (table->key_count)
            table->keys = arena_copy(arena, table->keys, table->key_count * sizeof *table->keys);
        for (KeyDifference *key = table->keys; key < table->keys + table->key_count; key++) {
            size_t size = key->columns.count * sizeof *key->values;
            key->columns.names = arena_copy(arena, key->columns.names, size);
            key->values = arena_copy(arena, key->values, size);
            for (size_t i = 0; i < key->columns.count; i++)
                key->values[i] = key->values[i] ? arena_string(arena, key->values[i]) : NULL;
        }
    }
}

static bool admit_tables(AdminSession *session, VerifiedTables tables, Error *err)
{
    bool ok = admin_prepare_login(session, LOGIN_IF_ORDINARY_CODE, err);
    for (size_t i = 0; ok && i < tables.count; i++)
        if (tables.items[i].destination)
            ok = admin_admit_table(session, tables.items[i].destination->name, err);
    return ok;
}

bool row_verifier_run(AdminSession *session, CatchUp *catch_up, const RowVerifyOptions *options,
                      VerifiedTables tables, Error *err)
{
    size_t count;
    if (!admit_tables(session, tables, err))
        return false;
    if (!count_jobs(session, options->jobs, tables.count, &count, err))
        return false;
    RowWork work = {.tables = tables,
                    .is_done = ARENA_NEW(session->arena, atomic_bool, tables.count)};
    RowJob *jobs = ARENA_NEW(session->arena, RowJob, count);
    cancel_init(&work.cancel, session->cancel);
    /* The jobs may need these connections' slots. */
    pg_close(&session->source);
    pg_close(&session->target);
    for (RowJob *job = jobs; job < jobs + count; job++) {
        job->work = &work;
        job->verifier =
            (TableVerifier){.session = admin_session_fork(session, &work.cancel, &job->scratch),
                            .catch_up = catch_up,
                            .key_limit = (size_t)options->key_limit,
                            .results = &job->results};
        job->thread = service_thread("verify", run_job, job);
    }
    bool ok = report_tables(&work, options, err);
    for (RowJob *job = jobs; job < jobs + count; job++) {
        pthread_join(job->thread, NULL);
        if (job->has_failed && job->err.kind != ERROR_CANCELLED)
            *err = job->err;
    }
    keep_results(tables, session->arena);
    for (RowJob *job = jobs; job < jobs + count; job++) {
        arena_free(&job->scratch);
        arena_free(&job->results);
    }
    cancel_free(&work.cancel);
    return ok && admin_connect_source(session, err) && admin_connect_target(session, err);
}
