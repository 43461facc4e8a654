#include "apply/execute/server.h"

#include "apply/error_queue/queue_writer.h"
#include "apply/execute/ddl_apply.h"
#include "apply/execute/schema_check.h"
#include "apply/execute/task_rows.h"
#include "apply/login/login.h"
#include "apply/schedule/event.h"
#include "apply/sql.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/pg_money.h"
#include "common/pg/quote.h"
#include "common/service.h"
#include "common/text.h"
#include "common/thread.h"

#include <stdlib.h>

enum {
    CONTENTION_PAUSE_MS = 50,
    DDL_PAUSE_MS = 1000, /* Lets the sessions that queued behind the DDL's lock run. */
    REMINDER_MS = 30000,
    IDLE_MS = 500,
    /* A backend caches 64 subtransactions. Past that, every snapshot on the target has to look in
     * pg_subtrans until the commit. */
    MAX_SAVEPOINTS = 48,
};

typedef enum { REQUEST_TASK, REQUEST_PROBE, REQUEST_STOP } ServerRequestKind;

typedef struct {
    ServerRequestKind kind;
    Task task;      /* REQUEST_TASK */
    int probed_pid; /* REQUEST_PROBE */
} ServerRequest;

struct Server {
    const ApplyRound *round; /* Read-only. */
    int backend_pid;         /* Read-only. */
    ThreadOwner coordinator; /* Read-only. */
    pthread_t thread;        /* Owner: the coordinator. */
    bool is_stopping;        /* Owner: the coordinator. */
    Queue *requests;         /* The coordinator pushes, this server pops. Locks itself. */

    /* Owner: this server's thread. */
    ThreadOwner owner;
    Pg *pg;
    bool is_broken; /* A failure has left the connection in an unknown state. */
    Pipeline pipeline;
    Plan plan;
    SchemaCheck schema_check;
    DdlApply ddl_apply;
    int64_t lock_notice_due_ms;
    bool in_transaction;
    unsigned savepoints; /* That the parts of the open transaction have used. */
    bool needs_savepoints;
    Error err;
    Error probe_err;
};

static bool run_rows(Server *s, const Task *task, ApplyMode mode, Error *err)
{
    Txn *txn = task->first;
    if (txn->has_ddl && txn->disposition == DISPOSITION_APPLY)
        return ddl_apply_run(&s->ddl_apply, txn, mode, err);
    return task_rows_send(&s->pipeline, &s->plan, s->round->config->name, task, mode, err);
}

/* A dry run always takes savepoints. It starts from its first transaction in every round, and
 * `needs_savepoints` remembers only one. */
static bool may_take_savepoint(const Server *s, const Txn *part)
{
    const ApplyJob *job = &s->round->job;
    return s->savepoints < MAX_SAVEPOINTS || job->dry_run ||
           position_equal(job->needs_savepoints, part->head.position);
}

static bool run_rows_and_sync(Server *s, const Task *task, ApplyMode mode, Error *err)
{
    if (!run_rows(s, task, mode, err))
        return false;
    return pipeline_sync(&s->pipeline, err);
}

/* The earlier parts of a large transaction are no longer in memory. So when the target refuses this
 * one, only this one can be rolled back, and run again in the next stricter mode. */
static bool run_part(Server *s, const Task *task, Error *err)
{
    Pipeline *pipeline = &s->pipeline;
    assert(task->txn_count == 1);
    if (!task->first->continues)
        s->savepoints = 0;
    if (!may_take_savepoint(s, task->first)) {
        bool ok = run_rows_and_sync(s, task, MODE_COALESCED, err);
        s->needs_savepoints = !ok && err->kind == ERROR_DATA;
        return ok;
    }
    s->savepoints++;
    if (!pipeline_send(pipeline, "SAVEPOINT part", NULL, err))
        return false;
    for (ApplyMode mode = MODE_COALESCED; !run_rows_and_sync(s, task, mode, err); mode++) {
        if (mode == MODE_ROW_BY_ROW || err->kind != ERROR_DATA)
            return false;
        if (!pipeline_send(pipeline, "ROLLBACK TO part", NULL, err))
            return false;
    }
    return pipeline_send(pipeline, "RELEASE part", NULL, err);
}

/* An enqueued record may name any origin, also one that the target's encoding cannot represent. */
static bool make_path_storable(Server *s, const char **path, Arena *arena, Error *err)
{
    if (text_same(pg_storable(s->pg, *path, arena), *path))
        return true;
    if (!pipeline_leave(&s->pipeline, err))
        return false;
    return pg_storable_name(s->pg, path, arena, err);
}

static bool send_origin(Server *s, unsigned server, const char *path, Error *err)
{
    const ApplyConfig *config = s->round->config;
    Arena arena = {0};
    bool ok = make_path_storable(s, &path, &arena, err);
    if (ok)
        ok = pipeline_send_as_owner(
            &s->pipeline, "SELECT millrace.mark_origin($1, $2, $3, $4)",
            PG_ARGS(config->name, pg_number(server).text, path, config->tag), err);
    arena_free(&arena);
    return ok;
}

static bool mark_origin(Server *s, const Task *task, Error *err)
{
    const Txn *txn = task->first;
    for (size_t i = 0; i < task->txn_count; i++, txn = txn->next)
        if (txn->disposition == DISPOSITION_APPLY && (txn->changes || txn->continues))
            return send_origin(s, task->server, txn->path ? txn->path : "", err);
    return true;
}

/* A dry run stays in one transaction, which it never commits. It sends `dry_run_sql` instead, which
 * does the same with a savepoint. */
static bool send_transaction_control(Server *s, const char *sql, const char *const *dry_run_sql,
                                     Error *err)
{
    if (!s->round->job.dry_run)
        return pipeline_send(&s->pipeline, sql, NULL, err);
    for (; *dry_run_sql; dry_run_sql++)
        if (!pipeline_send(&s->pipeline, *dry_run_sql, NULL, err))
            return false;
    return true;
}

static bool roll_back(Server *s, Error *err)
{
    s->in_transaction = false;
    /* A COMMIT that failed has ended the transaction already. */
    if (PQtransactionStatus(s->pg->conn) == PQTRANS_IDLE)
        return true;
    if (!send_transaction_control(s, "ROLLBACK", PG_ARGS("ROLLBACK TO txn", "RELEASE txn"), err))
        return false;
    return pipeline_sync(&s->pipeline, err);
}

/* A transaction may be parked only if its tables still have the definitions that it was bound to.
 * Otherwise this fails with ERROR_STALE. */
static bool confirm_failure(Server *s, const Txn *txn, Error *err)
{
    if (!txn->failure || (txn->has_ddl && s->round->job.dry_run))
        return true;
    if (!schema_check_send(&s->schema_check, &s->pipeline, txn, 1, err))
        return false;
    return pipeline_sync(&s->pipeline, err);
}

static bool roll_back_and_confirm(Server *s, const Txn *txn, Error *err)
{
    if (!roll_back(s, err))
        return false;
    return confirm_failure(s, txn, err);
}

/* Applies the task's rows, and writes its parked transactions to the error queue. */
static bool apply_and_park(Server *s, const Task *task, Error *err)
{
    Pipeline *pipeline = &s->pipeline;
    Txn *first = task->first;
    bool ok =
        first->extent == TXN_WHOLE ? run_rows(s, task, task->mode, err) : run_part(s, task, err);
    if (!ok)
        return false;
    bool has_run_ddl =
        first->has_ddl && (first->disposition == DISPOSITION_APPLY || s->round->job.dry_run);
    bool checks_schema = task->rows != ROWS_EARLY && !has_run_ddl;
    if (checks_schema &&
        !schema_check_send(&s->schema_check, pipeline, first, task->txn_count, err))
        return false;
    bool changes_queue = task->rows != ROWS_LATE && queue_writer_is_needed(first, task->txn_count);
    if (changes_queue &&
        !queue_writer_write(pipeline, s->round->config->name, first, task->txn_count, err))
        return false;
    /* After an error the server skips the COMMIT by itself, but not after a wrong row count. */
    if (task->ending == END_COMMIT && !pipeline->has_counts)
        return true;
    return pipeline_sync(pipeline, err);
}

/* Progress commits together with the rows, which is what makes apply exactly-once. If it cannot be
 * recorded, the server skips the COMMIT behind it in the pipeline. */
static bool commit(Server *s, const Task *task, Error *err)
{
    if (!mark_origin(s, task, err))
        return false;
    if (!progress_record(s->round->progress, &s->pipeline, task, err))
        return false;
    if (!send_transaction_control(s, "COMMIT",
                                  PG_ARGS("SET CONSTRAINTS ALL IMMEDIATE", "RELEASE txn"), err))
        return false;
    return pipeline_sync(&s->pipeline, err);
}

static bool begin(Server *s, Error *err)
{
    const RestrictedLogin *login = &s->round->login;
    if (!send_transaction_control(s, "BEGIN",
                                  PG_ARGS("SAVEPOINT txn", "SET CONSTRAINTS ALL DEFERRED"), err))
        return false;
    if (!login->is_privileged || *login->name)
        return true;
    return pipeline_send(&s->pipeline, "SELECT millrace.check_no_ordinary_owner()", NULL, err);
}

static bool run_task(Server *s, const Task *task, Error *err)
{
    if (task->ending == END_ROLLBACK)
        return roll_back_and_confirm(s, task->first, err);
    if (!s->in_transaction && !begin(s, err))
        return false;
    s->in_transaction = task->ending == END_KEEP_OPEN;
    if (task->rows != ROWS_NONE && !apply_and_park(s, task, err))
        return false;
    return task->ending == END_COMMIT ? commit(s, task, err) : true;
}

/* Rolls back after a failure that the scheduler will handle. `err` holds that failure, and is
 * replaced if this fails in turn. */
static void recover(Server *s, const Task *task, Error *err)
{
    Txn *txn = task->first;
    if (s->needs_savepoints || (err->kind != ERROR_DATA && err->kind != ERROR_CONTENTION))
        return;
    /* If the strictest mode found no failing change, the target refused the commit. */
    if (err->kind == ERROR_DATA && txn->disposition == DISPOSITION_APPLY &&
        (task->mode == MODE_ROW_BY_ROW || txn->extent != TXN_WHOLE))
        txn_fail(txn, NULL, CONFLICT_NONE, err);
    if (!roll_back_and_confirm(s, txn, err) || err->kind != ERROR_CONTENTION)
        return;
    if (txn->has_ddl && clock_due(&s->lock_notice_due_ms, REMINDER_MS))
        log_warning("waiting for a moment when the target's DDL can have its locks: %s",
                    err->message);
    cancel_sleep(s->pg->cancel, txn->has_ddl ? DDL_PAUSE_MS : CONTENTION_PAUSE_MS, err);
}

/* An idle server frees the buffers that a backlog has grown. */
static void await_request(Server *s, ServerRequest *request)
{
    if (queue_pop(s->requests, request, IDLE_MS))
        return;
    plan_free(&s->plan);
    s->plan = (Plan){0};
    buffer_free(&s->pipeline.data);
    queue_pop(s->requests, request, -1);
}

static Event answer_task(Server *s, const Task *task)
{
    ASSERT_OWNER(&s->owner);
    assert(task->first && task->txn_count > 0);
    int64_t started_ms = clock_ms();
    Event report = {.kind = EVENT_REPORT, .task = *task};
    if (!run_task(s, task, &s->err)) {
        recover(s, task, &s->err);
        report.err = &s->err;
        report.needs_savepoints = s->needs_savepoints;
    }
    report.busy_ms = clock_ms() - started_ms;
    return report;
}

static Event answer_probe(Server *s, int backend_pid)
{
    ASSERT_OWNER(&s->owner);
    const Event failed = {.kind = EVENT_PROBED, .err = &s->probe_err};
    int64_t blockers;
    if (!pipeline_leave(&s->pipeline, &s->probe_err))
        return failed;
    if (!pg_query_integer(s->pg, "SELECT pg_catalog.cardinality(pg_catalog.pg_blocking_pids($1))",
                          PG_ARGS(pg_number((uint64_t)backend_pid).text), &blockers, &s->probe_err))
        return failed;
    return (Event){.kind = EVENT_PROBED, .blocked_pid = blockers ? backend_pid : 0};
}

/* Whether the server has answered every statement that was sent before a failure of this kind. */
static bool leaves_connection_usable(ErrorKind kind)
{
    return kind == ERROR_DATA || kind == ERROR_CONTENTION || kind == ERROR_STALE;
}

/* Returns whether the connection is idle and outside a transaction afterwards. */
static bool abandon_transaction(Server *s)
{
    Error ignored;
    if (s->is_broken || cancel_requested(s->pg->cancel) || !pipeline_leave(&s->pipeline, &ignored))
        return false;
    if (PQtransactionStatus(s->pg->conn) == PQTRANS_IDLE)
        return true;
    return pg_run(s->pg, "ROLLBACK", NULL, &ignored);
}

static void *serve(void *context)
{
    Server *s = context;
    thread_owner_claim(&s->owner);
    for (;;) {
        ServerRequest request;
        await_request(s, &request);
        if (request.kind == REQUEST_STOP)
            break;
        Event answer = request.kind == REQUEST_PROBE ? answer_probe(s, request.probed_pid)
                                                     : answer_task(s, &request.task);
        if (answer.err && !leaves_connection_usable(answer.err->kind))
            s->is_broken = true;
        queue_push(s->round->events, &answer);
    }
    if (!abandon_transaction(s))
        pg_close(s->pg);
    queue_push(s->round->events, &(Event){.kind = EVENT_SERVER_ENDED});
    return NULL;
}

/* A setting that the target refuses is a missing privilege, which a person must grant. */
static void describe_setup_failure(Error *err)
{
    if (err->kind == ERROR_DATA)
        err->kind = ERROR_SETUP;
    error_context(err, "could not prepare a session on the target");
}

/* Every commit sends the tag, so the target would refuse every transaction. An escaped tag is no
 * remedy, because the rules downstream would not match it. */
static bool check_tag(Pg *pg, const char *tag, Error *err)
{
    Arena arena = {0};
    const char *stored = tag;
    bool ok = pg_storable_name(pg, &stored, &arena, err);
    bool is_storable = stored == tag;
    arena_free(&arena);
    if (!ok || is_storable)
        return ok;
    error_set(err, ERROR_SETUP, "the target's encoding, %s, cannot store apply.tag \"%s\"",
              PQparameterStatus(pg->conn, "server_encoding"), tag);
    return FAIL_HINT(err, "Choose a tag whose characters that encoding has.");
}

/* The code of ordinary roles can take every role that apply's role is a member of. */
static void hint_membership(Pg *pg, const char *user, Error *err)
{
    bool is_strong;
    Error ignored;
    Arena arena = {0};
    if (!pg_query_bool(pg, sql_server_is_strong_role, PG_ARGS(user), &is_strong, &ignored))
        return;
    if (is_strong)
        error_hint(err, "apply.user has a superuser's rights, which apply's role must not gain. "
                        "Name a role that has only the rights it needs.");
    else
        error_hint(err, "Apply's role must be a member of apply.user: GRANT %s TO %s.",
                   quote_name_label(&arena, user), quote_name_label(&arena, PQuser(pg->conn)));
    arena_free(&arena);
}

static bool prepare_connection(const ApplyRound *round, Pg *pg, Error *err)
{
    const char *user = round->config->user;
    if (!apply_login_attach(round->control, &round->login, round->lease, LEASE_USER_SQL, pg, err))
        return false;
    pg->cancel = round->cancel;
    if (!check_tag(pg, round->config->tag, err))
        return false;
    if (!login_act_as_replica(pg, err)) {
        describe_setup_failure(err);
        if (err->kind == ERROR_SETUP)
            error_hint(err,
                       "Apply must be able to turn the target's triggers off: GRANT SET ON "
                       "PARAMETER session_replication_role TO %s (on PostgreSQL 14, use a "
                       "superuser).",
                       PQuser(pg->conn));
        return false;
    }
    if (!pg_run(pg, sql_server_settings, NULL, err) || !money_locale_adopt(pg, err))
        return false;
    if (!pg_run(pg, sql_server_role,
                PG_ARGS(user ? user : "none", round->consumer ? "off" : "local",
                        round->job.index_builder ? "on" : "off"),
                err)) {
        describe_setup_failure(err);
        if (err->kind == ERROR_SETUP)
            hint_membership(pg, user, err);
        return false;
    }
    return round->job.dry_run ? pg_run(pg, "BEGIN", NULL, err) : true;
}

Server *server_start(const ApplyRound *round, Pg *pg, Error *err)
{
    if (!prepare_connection(round, pg, err)) {
        pg_close(pg);
        return NULL;
    }
    Server *s = memory_new(sizeof *s);
    *s = (Server){
        .round = round,
        .backend_pid = pg->backend_pid,
        .requests = queue_new(sizeof(ServerRequest)),
        .pg = pg,
        .pipeline = {.pg = pg, .user = round->config->user},
        .ddl_apply = {.pipeline = &s->pipeline,
                      .plan = &s->plan,
                      .schema_check = &s->schema_check,
                      .config = round->config,
                      .rules = round->job.rules,
                      .admission = {.pg = pg, .config = round->config, .login = &round->login}},
    };
    thread_owner_claim(&s->coordinator);
    s->thread = service_thread("apply server", serve, s);
    return s;
}

static void send_request(Server *s, ServerRequest request)
{
    ASSERT_OWNER(&s->coordinator);
    assert(!s->is_stopping);
    queue_push(s->requests, &request);
}

void server_request_stop(Server *s)
{
    send_request(s, (ServerRequest){.kind = REQUEST_STOP});
    s->is_stopping = true;
}

void server_free(Server *s)
{
    ASSERT_OWNER(&s->coordinator);
    assert(s->is_stopping);
    pthread_join(s->thread, NULL);
    pipeline_free(&s->pipeline);
    ddl_apply_free(&s->ddl_apply);
    schema_check_free(&s->schema_check);
    plan_free(&s->plan);
    queue_free(s->requests);
    free(s);
}

void server_send(Server *s, const Task *task)
{
    send_request(s, (ServerRequest){.kind = REQUEST_TASK, .task = *task});
}

void server_probe(Server *s, int backend_pid)
{
    send_request(s, (ServerRequest){.kind = REQUEST_PROBE, .probed_pid = backend_pid});
}

int server_backend_pid(const Server *s)
{
    return s->backend_pid;
}
