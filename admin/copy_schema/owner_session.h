/* Runs the statements that change an ordinary role's object as that role, through the restricted
 * login. Such a statement can run the role's code even on an empty table: a new column's default is
 * evaluated once, and planning a CHECK calls its immutable functions. Thread: the session's. */
#pragma once

#include "admin/schema_diff/difference.h"
#include "admin/session.h"

/* Set `session`, and close `pg` in the end. */
typedef struct {
    AdminSession *session;
    Pg pg;
} OwnerSession;

/* Sets `*role` to the role that must run a difference's statements, as SQL writes it, or to NULL if
 * the session's own may. */
bool owner_session_role(OwnerSession *owners, const SchemaDifference *difference, const char **role,
                        Error *err);
/* As script_runner_try(), for the statements from `first` up to `end`, which `script` has with a
 * SET ROLE before each. The session must be outside a transaction. */
bool owner_session_try(OwnerSession *owners, const FixStatement *first, const FixStatement *end,
                       const char *script, bool *has_run, Error *err);
