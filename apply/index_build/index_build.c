/* The connections are no members of the lease, because a build must outlast apply's rounds and
 * sessions. Two builders are kept apart by an advisory lock instead. The connection that runs the
 * statement holds it, since its backend may go on for a moment after this process has died. */
#include "apply/index_build/index_build.h"

#include "apply/login/login.h"
#include "apply/sql.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "common/pg/restricted/restricted_login.h"

#include <string.h>

enum { LOCK_POLL_MS = 200 };

typedef struct {
    const Config *config;
    PgOptions options;
    Pg admin;
    RestrictedLogin login;
    ArrayText failed; /* The ids of the builds that were refused. */
    Arena arena;
} Builds;

static PGresult *find_next(Builds *b, Error *err)
{
    return pg_query(
        &b->admin, "SELECT * FROM millrace.next_index_build($1, $2, $3)",
        PG_ARGS(b->config->apply.name, *b->login.name ? "t" : "f", array_text(&b->failed)), err);
}

/* It polls, because a build waits for every running statement, also one that waits for this lock.
 * The timeout takes the lock from a process that is frozen. */
static bool lock_builds(Pg *pg, const char *apply, Error *err)
{
    if (!pg_run(pg, "SET idle_session_timeout = '10s'", NULL, err))
        return false;
    for (bool is_locked;;) {
        if (!pg_query_bool(
                pg, "SELECT pg_try_advisory_lock(hashtextextended('millrace index ' || $1, 0))",
                PG_ARGS(apply), &is_locked, err))
            return false;
        if (is_locked)
            return true;
        if (!cancel_sleep(pg->cancel, LOCK_POLL_MS, err))
            return false;
    }
}

static bool run_build(Builds *b, Pg *pg, const PGresult *build, Error *err)
{
    const char *user = b->config->apply.user;
    const char *label = pg_text(build, 0, "label");
    const char *drop = arena_format(&b->arena, "DROP INDEX CONCURRENTLY IF EXISTS %s", label);
    /* Sent with parameters, even none, the text can be only one statement. */
    const char *const none[] = {NULL};
    if (!login_act_as_replica(pg, err))
        return false;
    if (!pg_run(pg, sql_index_build_settings,
                PG_ARGS(pg_text(build, 0, "settings"), user ? user : "none"), err))
        return false;
    /* An interrupted build has left an invalid index. */
    if (*pg_text(build, 0, "is_valid") && !pg_run(pg, drop, none, err))
        return false;
    log_info("building index %s in the background", label);
    if (pg_run(pg, pg_text(build, 0, "statement"), none, err))
        return true;
    /* An invalid unique index still refuses rows. */
    Error ignored;
    if (err->kind == ERROR_DATA && strcmp(err->sqlstate, "42P07") != 0)
        pg_run(pg, drop, none, &ignored);
    return false;
}

static bool record_failure(Builds *b, const PGresult *build, Error *err)
{
    const char *id = pg_text(build, 0, "id");
    error_context(err, "could not build index %s", pg_text(build, 0, "label"));
    error_hint(err,
               "Apply will try again. To do without the index, delete row %s of table "
               "millrace.postponed_ddl.",
               id);
    log_error("WARNING", err);
    array_text_add(&b->failed, id);
    return pg_run(&b->admin,
                  "UPDATE millrace.postponed_ddl SET kind = 'failed_index_build' WHERE id = $1",
                  PG_ARGS(id), err);
}

static bool finish_build(Builds *b, Pg *pg, const PGresult *build, Error *err)
{
    if (!pg_bool(build, 0, "is_valid") && !run_build(b, pg, build, err))
        return err->kind == ERROR_DATA ? record_failure(b, build, err) : false;
    log_info("built index %s", pg_text(build, 0, "label"));
    return pg_run(&b->admin, "DELETE FROM millrace.postponed_ddl WHERE id = $1",
                  PG_ARGS(pg_text(build, 0, "id")), err);
}

/* Whoever held the lock may have finished the build, so it is looked up again. */
static bool build_under_lock(Builds *b, Pg *pg, bool is_trusted, Error *err)
{
    if (!lock_builds(pg, b->config->apply.name, err))
        return false;
    PGresult *build = find_next(b, err);
    bool ok = build != NULL;
    if (PQntuples(build) && pg_bool(build, 0, "is_trusted") == is_trusted)
        ok = finish_build(b, pg, build, err);
    PQclear(build);
    return ok;
}

static bool build_next(Builds *b, bool *has_more, Error *err)
{
    if (!restricted_login_prepare(&b->admin, LOGIN_IF_ORDINARY_CODE, &b->login, err))
        return false;
    PGresult *build = find_next(b, err);
    if (!build)
        return false;
    *has_more = PQntuples(build) > 0;
    bool is_trusted = *has_more && pg_bool(build, 0, "is_trusted");
    PQclear(build);
    if (!*has_more)
        return true;
    Pg pg;
    if (!restricted_login_connect(&b->admin, is_trusted ? &(RestrictedLogin){0} : &b->login,
                                  &b->options, &pg, err))
        return false;
    bool ok = build_under_lock(b, &pg, is_trusted, err);
    pg_close(&pg);
    return ok;
}

bool index_build_all(const Config *config, const Cancel *cancel, bool *has_failed_builds,
                     Error *err)
{
    Builds b = {.config = config,
                .options = {.conninfo = config->target,
                            .role = "target",
                            .application = "millrace index build",
                            .cancel = cancel}};
    bool ok = pg_connect(&b.admin, &b.options, err);
    for (bool has_more = true; ok && has_more;)
        ok = build_next(&b, &has_more, err);
    *has_failed_builds = b.failed.count > 0;
    pg_close(&b.admin);
    array_text_free(&b.failed);
    arena_free(&b.arena);
    return ok;
}
