/* A refresh, and how it survives a crash between two databases.
 *
 * Invariant: the source keeps every log row that the target's committed snapshot has not seen.
 *
 * All snapshots of a refresh are read in one transaction of the source and written in one of the
 * target. The two cannot commit together, so the source accepts two positions for a while: the
 * refresh proposes the new one, then the target commits durably, and only then does the source
 * settle on the new position and purge the log. After a crash at any step, the position that the
 * target has is one that the source still accepts. */
#include "snapshot/refresh.h"

#include "common/log.h"
#include "common/pg/durable.h"
#include "common/pg/lock_watchdog.h"
#include "common/pg/pg_money.h"
#include "common/pg/restricted/restricted_login.h"
#include "snapshot/master.h"
#include "snapshot/refresh_login.h"

#include <assert.h>
#include <string.h>

enum { RETRY_MS = 1000 };

static const char BEGIN_REFRESH[] = "BEGIN; SET CONSTRAINTS ALL DEFERRED";

typedef struct {
    const RefreshJob *job;
    Arena *arena;
    Pg source;
    Pg target;
    bool has_logs;
    RefreshResult result;
    const char *mvcc_snapshot; /* That of the source's transaction. */
    bool is_in_doubt; /* The target was told to commit, so the refresh may have happened. */
} RefreshAttempt;

static bool fail_for_snapshot(const Transfer *t, Error *err)
{
    return FAIL_CONTEXT(err, "could not refresh snapshot %s", t->snapshot.label);
}

static bool uses_log(const RefreshAttempt *r, const Transfer *t)
{
    return r->has_logs && t->query.key.count;
}

/* The query, and the defaults and triggers of the snapshot's table, must run under the settings
 * that their authors expect. With DateStyle ISO, values still transfer exactly. */
static bool adopt_settings(Pg *pg, Error *err)
{
    if (!pg_run(pg, "RESET TimeZone; RESET DateStyle; SET DateStyle = ISO", NULL, err))
        return false;
    return money_locale_adopt(pg, err);
}

static bool adopt_target_settings(Pg *target, Error *err)
{
    if (!adopt_settings(target, err))
        return false;
    return pg_run(target, "RESET IntervalStyle", NULL, err);
}

static bool open_source(RefreshAttempt *r, Error *err)
{
    if (!master_open(&r->source, r->job->config, r->job->cancel, &r->has_logs, err))
        return false;
    return adopt_settings(&r->source, err);
}

static bool open_target(RefreshAttempt *r, bool *has_snapshots, Error *err)
{
    const RefreshJob *job = r->job;
    if (!registry_open(&r->target, job->config, job->cancel, job->query != NULL, has_snapshots,
                       err))
        return false;
    return adopt_target_settings(&r->target, err);
}

/* Connects, and begins the target's transaction, in which a new snapshot's table is created. */
static bool begin(RefreshAttempt *r, bool *has_snapshots, Error *err)
{
    const RefreshJob *job = r->job;
    Query query;
    if (!open_source(r, err))
        return false;
    if (job->query && !master_describe(&r->source, job->query, r->arena, &query, err))
        return false;
    if (!open_target(r, has_snapshots, err))
        return false;
    if (!job->query)
        return pg_run(&r->target, BEGIN_REFRESH, NULL, err);
    return registry_add(&r->target, job->config, job->choice.names[0], job->query,
                        job->choice.group, &query, r->arena, err);
}

static bool find_target_code(RefreshAttempt *r, Snapshots snapshots, ReachedCode *code, Error *err)
{
    *code = CODE_TRUSTED;
    for (size_t i = 0; i < snapshots.count; i++) {
        ReachedCode own;
        if (!refresh_login_find_code(&r->target, pg_number(snapshots.items[i].oid).text, &own, err))
            return false;
        *code = own > *code ? own : *code;
    }
    return true;
}

/* Begins the target's transaction again, as the restricted login if the tables need that. Only a
 * session that may run ordinary roles' code, or in a database without any, gets the users' path. */
static bool restrict_target(RefreshAttempt *r, Snapshots *snapshots, Error *err)
{
    ReachedCode code;
    bool has_moved;
    RestrictedLogin login;
    if (!restricted_login_inspect(&r->target, &login, err))
        return false;
    if (!login.is_privileged)
        return registry_use_users_path(&r->target, err);
    if (!find_target_code(r, *snapshots, &code, err))
        return false;
    /* A new table is visible only to this connection. Its code can only be that of its types. */
    if (r->job->query && code == CODE_ORDINARY) {
        error_set(err, ERROR_SETUP,
                  "a column's type on the target has an ordinary role's code, which must not run "
                  "as a superuser");
        return FAIL_HINT(err, "Cast the column in the query, or connect as a role that is no "
                              "superuser.");
    }
    if (r->job->query || code == CODE_TRUSTED)
        return true;
    PgOptions options = registry_options(r->job->config, r->job->cancel);
    if (!pg_run(&r->target, "ROLLBACK", NULL, err) ||
        !refresh_login_move_target(&r->target, &options, *snapshots, code, &has_moved, err))
        return false;
    if (has_moved && !adopt_target_settings(&r->target, err))
        return false;
    const char **labels = ARENA_NEW(r->arena, const char *, snapshots->count + 1);
    for (size_t i = 0; i < snapshots->count; i++)
        labels[i] = snapshots->items[i].label;
    if (!pg_run(&r->target, BEGIN_REFRESH, NULL, err))
        return false;
    if (!registry_lock(&r->target, r->job->config, true, &(SnapshotChoice){.names = labels},
                       r->arena, snapshots, err))
        return false;
    return registry_use_users_path(&r->target, err);
}

static bool restrict_source(RefreshAttempt *r, Error *err)
{
    PgOptions options = master_options(r->job->config, r->job->cancel);
    bool has_moved;
    if (!refresh_login_move_source(&r->source, &options, r->result.items, r->result.count,
                                   r->has_logs, &has_moved, err))
        return false;
    return has_moved ? adopt_settings(&r->source, err) : true;
}

static bool lock_snapshots(RefreshAttempt *r, bool has_snapshots, Error *err)
{
    SnapshotChoice choice = r->job->choice;
    /* Creating a snapshot in a group does not refresh the rest of the group. */
    if (r->job->query)
        choice.group = NULL;
    Snapshots snapshots;
    if (!registry_lock(&r->target, r->job->config, has_snapshots, &choice, r->arena, &snapshots,
                       err))
        return false;
    if (!restrict_target(r, &snapshots, err))
        return false;
    r->result = (RefreshResult){.items = ARENA_NEW(r->arena, Transfer, snapshots.count),
                                .count = snapshots.count};
    for (size_t i = 0; i < snapshots.count; i++)
        r->result.items[i] =
            (Transfer){.snapshot = snapshots.items[i], .log_status = {.log = "", .epoch = ""}};
    return true;
}

static bool prepare_transfer(RefreshAttempt *r, Transfer *t, Buffer *locks, Error *err)
{
    if (t->snapshot.is_gone) {
        error_set(err, ERROR_SETUP, "its table was dropped");
        return FAIL_HINT(
            err,
            "Create the snapshot again, or have it forgotten with \"millrace snapshot drop\".");
    }
    if (!master_describe(&r->source, t->snapshot.query, r->arena, &t->query, err))
        return false;
    buffer_format(locks, "%s%s", locks->length && *t->query.locks ? ", " : "", t->query.locks);
    if (!uses_log(r, t))
        return true;
    /* A fast refresh may be refused, and must then not have registered a new reader. */
    if (r->job->method != REFRESH_FAST &&
        !master_hold(&r->source, &t->query, &t->snapshot, registry_describe(&r->target, r->arena),
                     err))
        return false;
    return master_find_log(&r->source, &t->query, locks, err);
}

static bool choose_method(RefreshAttempt *r, Transfer *t, Error *err)
{
    if (uses_log(r, t) &&
        !master_read_log_status(&r->source, &t->query, &t->snapshot, r->arena, &t->log_status, err))
        return false;
    t->reason = r->job->method == REFRESH_COMPLETE
                    ? "--complete was given"
                    : refresh_method_obstacle(&t->snapshot, &t->query, &t->log_status, r->arena);
    if (!t->reason || r->job->method != REFRESH_FAST)
        return true;
    error_set(err, ERROR_SETUP, "a fast refresh is not possible, as %s", t->reason);
    return FAIL_HINT(err, "Leave --fast out, and it is refreshed completely.");
}

static bool read_source(RefreshAttempt *r, const char *locks, Error *err)
{
    Transfer *end = r->result.items + r->result.count;
    if (!master_begin(&r->source, locks, r->arena, &r->mvcc_snapshot, err))
        return false;
    for (Transfer *t = r->result.items; t < end; t++)
        if (!choose_method(r, t, err))
            return fail_for_snapshot(t, err);
    for (Transfer *t = r->result.items; t < end; t++)
        if (!transfer_fetch(t, &r->source, &r->target, r->arena, err))
            return fail_for_snapshot(t, err);
    return pg_run(&r->source, "COMMIT", NULL, err);
}

static bool fetch(RefreshAttempt *r, Error *err)
{
    Buffer locks = {0};
    bool ok = true;
    for (Transfer *t = r->result.items; ok && t < r->result.items + r->result.count; t++)
        if (!prepare_transfer(r, t, &locks, err))
            ok = fail_for_snapshot(t, err);
    if (ok)
        ok = restrict_source(r, err);
    if (ok) {
        PgOptions options = master_options(r->job->config, r->job->cancel);
        LockWatchdog *lock_watchdog = lock_watchdog_start(&options, &r->source);
        ok = read_source(r, buffer_string(&locks), err);
        if (lock_watchdog_end(lock_watchdog))
            ok = FAIL(err, ERROR_CONTENTION,
                      "released its locks for a statement that waits for a table on the source");
    }
    buffer_free(&locks);
    return ok;
}

static bool merge_and_propose(RefreshAttempt *r, Transfer *t, Error *err)
{
    if (!transfer_merge(t, &r->target, r->arena, err))
        return false;
    if (!registry_record(&r->target, &t->snapshot, r->mvcc_snapshot, t->log_status.epoch,
                         t->query.signature, t->reason, err))
        return false;
    if (!uses_log(r, t))
        return true;
    return master_propose(&r->source, &t->query, &t->snapshot, r->mvcc_snapshot, err);
}

static bool commit(RefreshAttempt *r, Error *err)
{
    for (Transfer *t = r->result.items; t < r->result.items + r->result.count; t++)
        if (!merge_and_propose(r, t, err))
            return fail_for_snapshot(t, err);
    r->is_in_doubt = true;
    /* The log is purged next, so a target that lost this commit would need a complete refresh. */
    if (!pg_run(&r->target, "COMMIT", NULL, err) || !durable_await(&r->target, err))
        return FAIL_CONTEXT(err, "could not commit the refresh");
    return true;
}

static void release_log_rows(RefreshAttempt *r)
{
    assert(r->is_in_doubt && r->mvcc_snapshot);
    Error err;
    for (const Transfer *t = r->result.items; r->has_logs && t < r->result.items + r->result.count;
         t++) {
        if (!master_settle(&r->source, uses_log(r, t) ? t->query.master_oid : 0, &t->snapshot,
                           r->mvcc_snapshot, &err)) {
            error_context(&err, "the log keeps its used rows until the next refresh");
            log_error("WARNING", &err);
            return;
        }
    }
}

/* After a failed creation, the log must not keep rows for a snapshot that does not exist. */
static void unregister_reader(RefreshAttempt *r)
{
    Error ignored;
    pg_close(&r->source);
    if (master_open(&r->source, r->job->config, r->job->cancel, &r->has_logs, &ignored) &&
        r->has_logs)
        master_settle(&r->source, 0, &r->result.items->snapshot, "", &ignored);
}

static bool attempt(RefreshAttempt *r, Error *err)
{
    bool has_snapshots;
    if (!begin(r, &has_snapshots, err) || !lock_snapshots(r, has_snapshots, err))
        return false;
    if (!fetch(r, err))
        return false;
    return commit(r, err);
}

bool refresh_run(const RefreshJob *job, Arena *arena, RefreshResult *refreshed, Error *err)
{
    for (;;) {
        RefreshAttempt r = {.job = job, .arena = arena};
        bool ok = attempt(&r, err);
        if (ok)
            release_log_rows(&r);
        else if (job->query && r.result.count && !r.is_in_doubt)
            unregister_reader(&r);
        pg_close(&r.source);
        pg_close(&r.target);
        *refreshed = r.result;
        if (ok || err->kind != ERROR_CONTENTION)
            return ok;
        log_info("%s; starting again", err->message);
        if (!cancel_sleep(job->cancel, RETRY_MS, err))
            return false;
    }
}
