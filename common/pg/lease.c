/* A lease consists of three advisory locks.
 *
 *   holder   Exclusive, on the lease's own connection. This is the lease.
 *   members  Shared, on each of the holder's other connections. A successor finds them by it and
 *            terminates them, since they may outlive a holder that is frozen or cut off.
 *   preempt  Exclusive, on the lease connection of a command, from before the command has the
 *            holder lock until it ends. A yielding holder sees it at its next ping, and no standby
 *            tries for the holder lock meanwhile. */
#include "common/pg/lease.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/pg/pooler.h"
#include "common/service.h"
#include "common/sql.h"
#include "common/thread.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PING_MS = 1000,
    TERM_MS = 10000,
    YIELD_WITHIN_MS = 3000,
    STANDBY_POLL_MS = 250,
    QUICK_POLL_MS = 10,
    PREEMPT_NOTICE_MS = 2000,
    /* A backend that exits does not release its two locks at the same instant. */
    MISSES_THAT_MEAN_A_STANDBY = 10,
};

#define APPLICATION_FORMAT "millrace %s %s"
#define WAITING_FOR_COMMAND "waiting while a command works on the error queue"

struct Lease {
    /* Read-only. */
    PgOptions options;
    const char *stage;
    char application[128];
    PgNumber holder_lock;
    PgNumber members_lock;
    PgNumber preempt_lock;
    Cancel *session;
    Metrics *metrics; /* Or NULL. */

    _Atomic int64_t yield_due_ms; /* The owner writes, the ping thread reads. */
    atomic_bool is_preempted;     /* The ping thread writes, the owner reads. */

    /* Owner: the thread that acquired the lease. */
    ThreadOwner owner;
    bool is_pinging;
    pthread_t ping_thread;
    Cancel abort_pings; /* Ends the ping thread at once. */
    Cancel end_pings;   /* Ends it between two pings, which leaves `pg` usable. */

    /* Owner: the ping thread while it runs. */
    Pg pg;
    Error loss;
};

/* The values seed the lock keys. */
typedef enum { LOCK_HOLDER = 0, LOCK_MEMBERS = 1, LOCK_PREEMPT = 2 } LeaseLock;

typedef enum { ATTEMPT_TAKEN, ATTEMPT_HELD_BY_ANOTHER, ATTEMPT_PREEMPTED } LockAttempt;

/* Every version must derive the same keys, or two could run at once. */
static PgNumber lock_key(const char *stage, const char *name, LeaseLock lock)
{
    char application[128];
    snprintf(application, sizeof application, APPLICATION_FORMAT, stage, name);
    return pg_number(hash_string(application, lock) >> 1);
}

static bool end_when_idle(Pg *pg, Error *err)
{
    return pg_run(pg, "SELECT pg_catalog.set_config('idle_session_timeout', $1, false)",
                  PG_ARGS(pg_number(TERM_MS).text), err);
}

/* Whether another connection holds the preempt lock. */
static bool read_preempted(Lease *lease, bool *is_preempted, Error *err)
{
    bool is_free;
    if (!pg_query_bool(&lease->pg, "SELECT pg_try_advisory_xact_lock_shared($1)",
                       PG_ARGS(lease->preempt_lock.text), &is_free, err))
        return false;
    *is_preempted = !is_free;
    return true;
}

static bool ping(Lease *lease, Error *err)
{
    bool is_preempted;
    /* A notification only wakes this thread. The lock says whether a command is waiting. */
    for (PGnotify *notification; (notification = PQnotifies(lease->pg.conn));)
        PQfreemem(notification);
    if (!pooler_check_again(&lease->pg, err) || !read_preempted(lease, &is_preempted, err))
        return false;
    if (is_preempted && !lease->is_preempted)
        log_info("pausing while a command works on the error queue");
    lease->is_preempted = is_preempted;
    if (is_preempted && clock_ms() >= lease->yield_due_ms)
        return FAIL(err, ERROR_STALE, "a command has preempted the lease");
    return true;
}

static bool ping_within_term(Lease *lease, Error *err)
{
    Cancel term;
    cancel_init(&term, &lease->abort_pings);
    term.deadline_ms = clock_ms() + TERM_MS;
    lease->pg.cancel = &term;
    bool ok = ping(lease, err);
    lease->pg.cancel = &lease->end_pings;
    cancel_free(&term);
    if (!ok && err->kind == ERROR_CANCELLED && !cancel_requested(&lease->abort_pings))
        error_set(err, ERROR_OUTAGE, "the %s did not answer for %d seconds", lease->options.role,
                  TERM_MS / 1000);
    return ok;
}

static void *run_pings(void *context)
{
    Lease *lease = context;
    /* Waiting on the socket notices at once when the server ends the session. */
    while (pg_await(&lease->pg, PING_MS, &lease->loss))
        if (!ping_within_term(lease, &lease->loss))
            break;
    if (lease->loss.kind != ERROR_CANCELLED)
        cancel_request(lease->session);
    return NULL;
}

static void start_pings(Lease *lease)
{
    assert(!lease->is_pinging);
    metrics_take_over(lease->metrics);
    cancel_init(&lease->abort_pings, lease->session);
    cancel_init(&lease->end_pings, &lease->abort_pings);
    lease->pg.cancel = &lease->end_pings;
    lease->is_preempted = false;
    lease->is_pinging = true;
    lease->ping_thread = service_thread("lease", run_pings, lease);
}

/* `how` is one of the two tokens that end the ping thread. */
static void stop_pings(Lease *lease, Cancel *how)
{
    assert(lease->is_pinging);
    cancel_request(how);
    pthread_join(lease->ping_thread, NULL);
    lease->is_pinging = false;
    lease->pg.cancel = lease->session;
    cancel_free(&lease->end_pings);
    cancel_free(&lease->abort_pings);
}

static bool try_lock(Lease *lease, const PgNumber *lock, LockAttempt *attempt, Error *err)
{
    bool is_preempted;
    bool taken;
    if (!read_preempted(lease, &is_preempted, err))
        return false;
    if (is_preempted) {
        *attempt = ATTEMPT_PREEMPTED;
        return true;
    }
    if (!pg_query_bool(&lease->pg, "SELECT pg_try_advisory_lock($1)", PG_ARGS(lock->text), &taken,
                       err))
        return false;
    *attempt = taken ? ATTEMPT_TAKEN : ATTEMPT_HELD_BY_ANOTHER;
    return true;
}

/* Returns once `lock` is ours. Logs why it waits after `notice_ms`. */
static bool take_lock(Lease *lease, const PgNumber *lock, int poll_ms, int notice_ms,
                      const char *reason, Error *err)
{
    int64_t notice_due_ms = clock_ms() + notice_ms;
    bool has_logged = false;
    for (;;) {
        LockAttempt attempt;
        if (!try_lock(lease, lock, &attempt, err))
            return false;
        if (attempt == ATTEMPT_TAKEN)
            return true;
        if (clock_ms() >= notice_due_ms) {
            const char *why = attempt == ATTEMPT_PREEMPTED ? WAITING_FOR_COMMAND : reason;
            if (!has_logged)
                log_info("%s", why);
            has_logged = true;
            metrics_enter(lease->metrics, PHASE_STANDBY, why);
        }
        if (!cancel_sleep(lease->session, poll_ms, err))
            return false;
    }
}

static bool preempt_holder(Lease *lease, const char *name, Error *err)
{
    char reason[256];
    snprintf(reason, sizeof reason, "waiting for %s \"%s\" to finish a transaction and pause",
             lease->stage, name);
    if (!take_lock(lease, &lease->preempt_lock, QUICK_POLL_MS, PREEMPT_NOTICE_MS, reason, err))
        return false;
    if (!pg_run(&lease->pg, "NOTIFY millrace", NULL, err))
        return false;
    return take_lock(lease, &lease->holder_lock, QUICK_POLL_MS, PREEMPT_NOTICE_MS, reason, err);
}

static bool obtain(Lease *lease, const char *name, LeasePolicy policy, Error *err)
{
    char reason[256];
    if (!end_when_idle(&lease->pg, err))
        return false;
    if (policy == LEASE_PREEMPT)
        return preempt_holder(lease, name, err);
    snprintf(reason, sizeof reason, "standing by: another %s \"%s\" holds the lock on the %s",
             lease->stage, name, lease->options.role);
    /* The first miss is often due to this process's previous backend, which is still exiting. */
    if (!take_lock(lease, &lease->holder_lock, STANDBY_POLL_MS, 2 * STANDBY_POLL_MS, reason, err))
        return false;
    if (policy == LEASE_YIELDING)
        return pg_run(&lease->pg, "LISTEN millrace", NULL, err);
    return true;
}

Lease *lease_acquire(const char *conninfo, const char *role, const char *stage, const char *name,
                     LeasePolicy policy, Cancel *cancel, Metrics *metrics, Error *err)
{
    Lease *lease = memory_new(sizeof *lease);
    thread_owner_claim(&lease->owner);
    snprintf(lease->application, sizeof lease->application, APPLICATION_FORMAT, stage, name);
    lease->holder_lock = lock_key(stage, name, LOCK_HOLDER);
    lease->members_lock = lock_key(stage, name, LOCK_MEMBERS);
    lease->preempt_lock = lock_key(stage, name, LOCK_PREEMPT);
    lease->options = (PgOptions){
        .conninfo = conninfo, .role = role, .application = lease->application, .cancel = cancel};
    lease->stage = stage;
    lease->session = cancel;
    lease->metrics = metrics;
    if (!pg_connect(&lease->pg, &lease->options, err) || !obtain(lease, name, policy, err)) {
        pg_close(&lease->pg);
        free(lease);
        return NULL;
    }
    start_pings(lease);
    return lease;
}

void lease_release(Lease *lease, Error *err)
{
    ASSERT_OWNER(&lease->owner);
    if (lease->is_pinging) {
        stop_pings(lease, &lease->abort_pings);
        if (err->kind == ERROR_CANCELLED)
            *err = lease->loss;
    }
    pg_close(&lease->pg);
    free(lease);
}

bool lease_poll_preempted(Lease *lease)
{
    ASSERT_OWNER(&lease->owner);
    lease->yield_due_ms = clock_ms() + YIELD_WITHIN_MS;
    return lease->is_preempted;
}

bool lease_yield(Lease *lease, Error *err)
{
    ASSERT_OWNER(&lease->owner);
    stop_pings(lease, &lease->end_pings);
    if (cancel_requested(lease->session)) {
        *err = lease->loss;
        return false;
    }
    return pg_run(&lease->pg, "SELECT pg_advisory_unlock($1)", PG_ARGS(lease->holder_lock.text),
                  err);
}

/* It polls faster than a standby does, and so usually wins. */
bool lease_regain(Lease *lease, int timeout_ms, bool *regained, Error *err)
{
    ASSERT_OWNER(&lease->owner);
    assert(!lease->is_pinging);
    int64_t due_ms = clock_ms() + timeout_ms;
    *regained = false;
    for (int misses = 0; misses < MISSES_THAT_MEAN_A_STANDBY;) {
        LockAttempt attempt;
        if (!try_lock(lease, &lease->holder_lock, &attempt, err))
            return false;
        if (attempt == ATTEMPT_TAKEN) {
            lease->yield_due_ms = clock_ms() + YIELD_WITHIN_MS;
            start_pings(lease);
            *regained = true;
            return true;
        }
        if (attempt == ATTEMPT_PREEMPTED && clock_ms() >= due_ms) {
            metrics_enter(lease->metrics, PHASE_STANDBY, WAITING_FOR_COMMAND);
            return true;
        }
        misses = attempt == ATTEMPT_PREEMPTED ? 0 : misses + 1;
        if (!cancel_sleep(lease->session, 2 * QUICK_POLL_MS, err))
            return false;
    }
    return FAIL(err, ERROR_STALE, "another %s has taken the lease", lease->stage);
}

PgOptions lease_member_options(const Lease *lease, LeaseUse use)
{
    PgOptions options = lease->options;
    options.replication = use == LEASE_REPLICATION;
    options.keep_search_path = use == LEASE_USER_SQL;
    return options;
}

/* A replication connection takes no parameters. */
static bool join_members(const Lease *lease, Pg *pg, Error *err)
{
    char sql[128];
    snprintf(sql, sizeof sql, "SELECT pg_catalog.pg_advisory_lock_shared(%s)",
             lease->members_lock.text);
    return pg_run(pg, sql, NULL, err);
}

bool lease_connect(const Lease *lease, LeaseUse use, Pg *pg, Error *err)
{
    PgOptions options = lease_member_options(lease, use);
    if (!pg_connect(pg, &options, err))
        return false;
    return join_members(lease, pg, err);
}

bool lease_fence(const Lease *lease, Pg *pg, Error *err)
{
    for (;;) {
        bool found;
        if (!pg_query_bool(pg, sql_lease_fence, PG_ARGS(lease->members_lock.text), &found, err)) {
            /* Another role's sessions cannot be ended, only waited for. */
            if (err->kind == ERROR_DATA)
                err->kind = ERROR_OUTAGE;
            return FAIL_CONTEXT(err, "could not end the sessions of the previous %s", lease->stage);
        }
        if (!found)
            return true;
        if (!cancel_sleep(lease->session, QUICK_POLL_MS, err))
            return false;
    }
}

void lease_detach(const Lease *lease, LeaseUse use, Pg *pg)
{
    PgOptions options = lease_member_options(lease, use);
    Error ignored;
    if (!pg->conn)
        return;
    if (!pg_reset(pg, &options, &ignored) || !end_when_idle(pg, &ignored))
        pg_close(pg);
}

bool lease_join(const Lease *lease, Pg *pg, Error *err)
{
    if (!join_members(lease, pg, err))
        return false;
    return pg_run(pg, "SET idle_session_timeout = 0", NULL, err);
}

bool lease_attach(const Lease *lease, LeaseUse use, Pg *pg, Error *err)
{
    if (pg->conn && lease_join(lease, pg, err))
        return true;
    pg_close(pg);
    return lease_connect(lease, use, pg, err);
}

PgNumber lease_members_lock(const char *stage, const char *name)
{
    return lock_key(stage, name, LOCK_MEMBERS);
}

bool lease_is_held(Pg *pg, const char *stage, const char *name, bool *held, Error *err)
{
    return pg_query_bool(pg, sql_lease_is_held, PG_ARGS(lock_key(stage, name, LOCK_HOLDER).text),
                         held, err);
}

bool lease_revoke(Pg *pg, const char *stage, const char *name, bool *was_held, Error *err)
{
    return pg_query_bool(
        pg, sql_lease_revoke,
        PG_ARGS(lock_key(stage, name, LOCK_HOLDER).text, lock_key(stage, name, LOCK_MEMBERS).text),
        was_held, err);
}
