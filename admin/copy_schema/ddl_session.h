/* Runs each of copy-schema's statements in the session whose rights it may have. Thread: the
 * session's.
 *
 * Invariant: a statement that can run an ordinary role's code runs as the restricted login, whoever
 * owns its object. code_use.h finds where it may start, and the target's catalog where that leads.
 *
 * The case that forces it: a generated column calls an immutable function with constant arguments.
 * CREATE TABLE runs that function, so pg_restore as a superuser hands the server to its author.
 *
 * The login creates the object as its own, and a later statement gives it its owner. The grants
 * come last, so the login is lent what it needs. That excludes a schema that keeps ordinary roles
 * from a superuser's SECURITY DEFINER function.
 *
 * Rejected: trying as the login and then as the superuser, since the code can raise any error. The
 * login for every statement, since each change of session commits, and some need a superuser. */
#pragma once

#include "admin/copy_schema/dump_script.h"
#include "admin/copy_schema/script_runner.h"
#include "admin/session.h"
#include "common/buffer.h"

typedef struct {
    AdminSession *session;
    ScriptRunner runner;
    bool may_need_login;        /* An ordinary role has code, which could gain a right here. */
    Pg login;                   /* Closed until it is needed. */
    const char *code_query;     /* Prepared, so its address must not change. */
    const char *source_schemas; /* As ddl_ordinary_owners.sql returns them. */
    bool has_lent_schemas;      /* Since the last statement that may have created one. */
    Buffer to_take_back;        /* What is lent for the whole session. */
    Arena scratch;
} DdlSession;

/* `dump` is the dump that it will restore, or NULL. Fails with ERROR_DATA if one of that dump's
 * ordinary owners is missing, whose code would then be a superuser's. Call ddl_session_close()
 * whether or not this succeeds. */
bool ddl_session_open(DdlSession *ddl, AdminSession *session, const DumpScript *dump, Error *err);
/* As script_runner_try(). `new_owner` is that of the object that `sql` creates, or NULL. */
bool ddl_session_try(DdlSession *ddl, const char *sql, const char *new_owner, bool *has_run,
                     Error *err);
bool ddl_session_commit(DdlSession *ddl, Error *err);
/* Rolls back what has not been committed, and takes back what is still lent. */
void ddl_session_close(DdlSession *ddl);
