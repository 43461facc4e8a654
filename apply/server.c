#include "apply/server.h"

#include "apply/blame.h"
#include "apply/event.h"
#include "apply/target/pipeline.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/service.h"

#include "apply/sql.h"

#include <stdlib.h>

enum { CONTENTION_PAUSE_MS = 50 };

struct Server {
    const Session *session; /* Read-only. */
    int backend_pid;        /* Read-only. */
    pthread_t thread;       /* Owner: the coordinator. */
    Queue *orders; /* The coordinator pushes, this server pops. One without `first` ends it. */

    /* Owner: this server's thread. */
    Pg pg;
    Pipeline pipeline;
    Plan plan;
    bool in_transaction;
    Error err;
};

static bool run_rows(Server *s, const Order *order, bool exact, Error *err)
{
    plan_begin(&s->plan, exact);
    const Txn *txn = order->first;
    for (size_t i = 0; i < order->txn_count; i++, txn = txn->next)
        for (const Change *change = txn->changes; change; change = change->next)
            if (rows_include(order->rows, change))
                plan_add(&s->plan, change);
    return pipeline_send_plan(&s->pipeline, &s->plan, err) && pipeline_sync(&s->pipeline, err);
}

/* The earlier parts of a large transaction are no longer in memory, so when the folded plan is
 * refused, only this part may be undone. */
static bool run_part(Server *s, const Order *order, Error *err)
{
    Pipeline *pipeline = &s->pipeline;
    if (!pipeline_send(pipeline, "SAVEPOINT part", NULL, err))
        return false;
    if (!run_rows(s, order, false, err) &&
        (err->kind != ERROR_DATA || !pipeline_send(pipeline, "ROLLBACK TO part", NULL, err) ||
         !run_rows(s, order, true, err)))
        return false;
    return pipeline_send(pipeline, "RELEASE part", NULL, err) && pipeline_sync(pipeline, err);
}

/* If recording fails, the pipeline skips the COMMIT behind it. */
static bool commit(Server *s, const Order *order, Error *err)
{
    const Txn *first = order->first;
    const Txn *last = first;
    for (size_t i = 1; i < order->txn_count; i++)
        last = last->next;
    return pipeline_send(
               &s->pipeline, "SELECT millrace.record_progress($1, $2, $3, $4, $5, $6, $7, $8, $9)",
               PG_ARGS(s->session->config->apply.name,
                       pg_number(s->session->progress->generation).text, order->oldest ? "t" : "f",
                       pg_number(first->after.scn).text, pg_number(first->after.sub).text,
                       pg_number(last->position.scn).text, pg_number(last->position.sub).text,
                       pg_number(last->epoch).text, pg_number((uint64_t)last->next_offset).text),
               err) &&
           pipeline_send(&s->pipeline, "COMMIT", NULL, err) && pipeline_sync(&s->pipeline, err);
}

static bool roll_back(Server *s, Error *err)
{
    s->in_transaction = false;
    /* A COMMIT that failed has ended the transaction already. */
    return PQtransactionStatus(s->pg.conn) == PQTRANS_IDLE ||
           (pipeline_send(&s->pipeline, "ROLLBACK", NULL, err) && pipeline_sync(&s->pipeline, err));
}

static bool carry_out(Server *s, const Order *order, Error *err)
{
    if (order->ending == END_ROLLBACK)
        return roll_back(s, err);
    if (!s->in_transaction && !pipeline_send(&s->pipeline, "BEGIN", NULL, err))
        return false;
    s->in_transaction = order->ending == END_HOLD;
    if (order->rows != ROWS_NONE &&
        !(order->first->extent == TXN_WHOLE ? run_rows(s, order, order->exact, err)
                                            : run_part(s, order, err)))
        return false;
    return order->ending == END_HOLD || commit(s, order, err);
}

static void recover(Server *s, const Order *order)
{
    Error *err = &s->err;
    if (err->kind != ERROR_DATA && err->kind != ERROR_CONTENTION)
        return;
    blame_row(s->pipeline.culprit, err);
    blame_transaction(order->first, s->session->topic, err);
    if (roll_back(s, err) && err->kind == ERROR_CONTENTION)
        halt_sleep(s->pg.halt, CONTENTION_PAUSE_MS, err);
}

static void *serve(void *context)
{
    Server *s = context;
    Order order;
    while (queue_pop(s->orders, &order, -1) && order.first) {
        int64_t started_ms = clock_ms();
        Event report = {.kind = EVENT_REPORT, .server = order.server};
        if (!carry_out(s, &order, &s->err)) {
            recover(s, &order);
            report.err = &s->err;
            report.failed = order.first->position;
        }
        report.busy_ms = clock_ms() - started_ms;
        queue_push(s->session->events, &report);
    }
    return NULL;
}

static bool connect_server(Server *s, Error *err)
{
    if (!lease_connect(s->session->lease, LEASE_USER_SQL, &s->pg, err))
        return false;
    if (pg_run(&s->pg, sql_server_settings, NULL, err))
        return true;
    if (err->kind == ERROR_DATA) {
        err->kind = ERROR_SETUP;
        error_hint(err,
                   "Apply must be able to turn the target's triggers off: GRANT SET ON PARAMETER "
                   "session_replication_role TO %s (on PostgreSQL 14, use a superuser).",
                   PQuser(s->pg.conn));
    }
    return FAIL_CONTEXT(err, "could not prepare a session on the target");
}

Server *server_start(const Session *session, Error *err)
{
    Server *s = memory_new(sizeof *s);
    s->session = session;
    if (!connect_server(s, err)) {
        pg_close(&s->pg);
        free(s);
        return NULL;
    }
    s->backend_pid = PQbackendPID(s->pg.conn);
    s->pipeline.pg = &s->pg;
    s->orders = queue_new(sizeof(Order));
    s->thread = service_thread("apply server", serve, s);
    return s;
}

void server_stop(Server *s)
{
    server_send(s, &(Order){0});
    pthread_join(s->thread, NULL);
    pg_close(&s->pg);
    pipeline_free(&s->pipeline);
    plan_free(&s->plan);
    queue_free(s->orders);
    free(s);
}

void server_send(Server *s, const Order *order)
{
    queue_push(s->orders, order);
}

int server_backend_pid(const Server *s)
{
    return s->backend_pid;
}
