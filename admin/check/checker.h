/* What the files of check/ share. Thread: that of check_pipeline(). */
#pragma once

#include "admin/check/check.h"
#include "admin/session.h"

typedef struct {
    AdminSession *session;
    CheckResult *result;
    CheckFinding **tail; /* Where the next finding is linked. */
    CheckPart part;      /* Being checked. */
    bool is_skipped;     /* The part is read only for the others' sake, so it gives no findings. */
} Checker;

/* Copies the strings. `hint` and `sql` may be NULL or empty. Returns NULL if the part is skipped.
 */
CheckFinding *checker_add(Checker *checker, CheckLevel level, const char *message, const char *hint,
                          const char *sql);
/* Adds a finding for each row of a query that has the columns level, message, hint and sql. The
 * level "missing_table" is an error too. The query continues the WITH list of
 * check_powerful_roles.sql. */
bool checker_add_rows(Checker *checker, Pg *pg, const char *sql, const char *const *args,
                      Error *err);
/* Takes `value`, and returns its text, as a parameter for such a query. */
const char *checker_parameter(Checker *checker, json_t *value);
bool checker_may_create_event_triggers(Pg *pg);

/* Each fails only if it could not finish checking. The first also fills the session's `mappings`,
 * which the others use. */
bool check_source(Checker *checker, Error *err);
bool check_kafka(Checker *checker, Error *err);
bool check_target(Checker *checker, Error *err);
/* Part of the last. `is_empty` says that the target has none of the tables. */
bool check_schemas(Checker *checker, bool is_empty, Error *err);
