#include "common/pg/restricted/restricted_login.h"

#include "common/log.h"
#include "common/pg/schema.h"
#include "common/sql.h"
#include "common/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { PASSWORD_BYTES = 24 };

/* Held by whoever alters the role. restricted_login_routines.sql has the same key. */
#define ROLE_LOCK "pg_catalog.hashtextextended('millrace login', 0)"

static const SchemaPart LOGIN_SCHEMA = {
    .name = "admitted_table",
    .steps = (const char *const[]){sql_admitted_table_v1, NULL},
    .routines =
        (const char *const[]){sql_restricted_login_routines, sql_admitted_table_routines, NULL},
};

bool restricted_login_inspect(Pg *admin, RestrictedLogin *login, Error *err)
{
    PGresult *state = pg_query(admin, sql_restricted_login_state, NULL, err);
    if (!state)
        return false;
    *login = (RestrictedLogin){.is_privileged = *pg_text(state, 0, "strong_role") != '\0'};
    PQclear(state);
    return true;
}

static bool refuse_role(const Pg *admin, const char *strong_role, Error *err)
{
    error_set(err, ERROR_SETUP,
              "role \"%s\" on the %s is a member of %s, so the code of ordinary roles could take "
              "those rights",
              PQuser(admin->conn), admin->role, strong_role);
    return FAIL_HINT(err, "Revoke that membership. Or connect as a superuser, which runs such code "
                          "through a restricted login.");
}

static bool set_up(Pg *admin, const PGresult *state, RestrictedLogin *login, Error *err)
{
    if (!pg_bool(state, 0, "is_superuser"))
        return refuse_role(admin, pg_text(state, 0, "strong_role"), err);
    if (!schema_install(admin, &LOGIN_SCHEMA, NULL, err))
        return false;
    if (!pg_run(admin, "SELECT millrace.set_up_login()", NULL, err))
        return FAIL_CONTEXT(err, "could not set up the restricted login on the %s", admin->role);
    text_copy(login->name, sizeof login->name, pg_text(state, 0, "login"));
    if (!pg_bool(state, 0, "has_login"))
        log_info("created role %s on the %s, to run the code of ordinary roles", login->name,
                 admin->role);
    return true;
}

bool restricted_login_prepare(Pg *admin, LoginNeed need, RestrictedLogin *login, Error *err)
{
    PGresult *state = pg_query(admin, sql_restricted_login_state, NULL, err);
    if (!state)
        return false;
    *login = (RestrictedLogin){.is_privileged = *pg_text(state, 0, "strong_role") != '\0'};
    bool is_needed = need == LOGIN_ALWAYS || pg_bool(state, 0, "has_login") ||
                     pg_bool(state, 0, "has_ordinary_code");
    bool ok = login->is_privileged && is_needed ? set_up(admin, state, login, err) : true;
    PQclear(state);
    return ok;
}

static void generate_password(char password[static 2 * PASSWORD_BYTES + 1])
{
    unsigned char bytes[PASSWORD_BYTES];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        abort();
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(password + 2 * i, 3, "%02x", bytes[i]);
}

/* The server gets only the verifier, so its log cannot reveal the password. */
static bool allow_login(Pg *admin, const char *name, const char *password, Error *err)
{
    char *verifier = PQencryptPasswordConn(admin->conn, password, name, "scram-sha-256");
    if (!verifier)
        return pg_fail(admin, NULL, err);
    char sql[512];
    snprintf(sql, sizeof sql, "ALTER ROLE %s LOGIN PASSWORD '%s'", name, verifier);
    PQfreemem(verifier);
    return pg_run(admin, sql, NULL, err);
}

static bool forbid_login(Pg *admin, const char *name, Error *err)
{
    char sql[128];
    snprintf(sql, sizeof sql, "ALTER ROLE %s NOLOGIN PASSWORD NULL", name);
    return pg_run(admin, sql, NULL, err);
}

static void explain_refusal(Pg *admin, const char *name, Error *err)
{
    Arena arena = {0};
    Error ignored;
    const char *line = pg_query_text(admin, sql_restricted_login_hba_line, NULL, &arena, &ignored);
    error_detail(err, "Code that ordinary roles wrote must not run as a superuser, so Millrace has "
                      "created that role to run it.");
    if (admin->backend_pid != PQbackendPID(admin->conn))
        error_hint(err,
                   "Let the pooler look up the password of %s, as PgBouncer's auth_user does, or "
                   "point \"%s\" at the server itself. Or connect as a role that is no superuser.",
                   name, admin->role);
    else if (line)
        error_hint(err,
                   "Put this line first in pg_hba.conf, and reload the server: %s. Or connect as a "
                   "role that is no superuser.",
                   line);
    arena_free(&arena);
}

/* A pooler can be told to log every client in as one role. */
static bool check_role(Pg *pg, const char *name, Error *err)
{
    bool is_login;
    if (!pg_query_bool(pg, "SELECT session_user OPERATOR(pg_catalog.=) $1", PG_ARGS(name),
                       &is_login, err))
        return false;
    if (!is_login)
        return FAIL(err, ERROR_SETUP, "the %s's pooler logs in as another role", pg->role);
    return true;
}

static bool log_in(Pg *admin, const char *name, PgOptions options, Pg *pg, Error *err)
{
    char password[2 * PASSWORD_BYTES + 1];
    generate_password(password);
    options.user = name;
    options.password = password;
    if (!allow_login(admin, name, password, err))
        return false;
    bool ok = pg_connect(pg, &options, err) && check_role(pg, name, err);
    if (!ok && err->kind == ERROR_SETUP)
        explain_refusal(admin, name, err);
    Error ignored;
    return forbid_login(admin, name, ok ? err : &ignored) && ok;
}

bool restricted_login_connect(Pg *admin, const RestrictedLogin *login, const PgOptions *options,
                              Pg *pg, Error *err)
{
    if (!*login->name)
        return pg_connect(pg, options, err);
    *pg = (Pg){0};
    if (!pg_run(admin, "SELECT pg_catalog.pg_advisory_lock(" ROLE_LOCK ")", NULL, err))
        return false;
    bool ok = log_in(admin, login->name, *options, pg, err);
    Error ignored;
    if (pg_run(admin, "SELECT pg_catalog.pg_advisory_unlock(" ROLE_LOCK ")", NULL,
               ok ? err : &ignored) &&
        ok)
        return true;
    pg_close(pg);
    return FAIL_CONTEXT(err, "could not log in as %s", login->name);
}
