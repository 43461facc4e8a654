/* Opens connections with the settings that make values read and print the same everywhere. Thread:
 * any. */
#pragma once
#include "common/pg/pg.h"

typedef struct {
    const char *conninfo;
    const char *role;        /* "source" or "target". */
    const char *application; /* For pg_stat_activity. */
    /* If not NULL, these replace the ones that `conninfo` or the environment gives. */
    const char *user;
    const char *password;
    const Cancel *cancel;
    bool replication;
    bool keep_search_path; /* For a session that runs the user's own functions. */
} PgOptions;

/* An unreachable server, or one that refuses clients for now, gives ERROR_OUTAGE. A wrong password
 * or setting, or a transaction pooler, gives ERROR_SETUP. `pg` borrows the options' `role` and
 * `cancel`. */
bool pg_connect(Pg *pg, const PgOptions *options, Error *err);
/* Returns a connection to the state in which pg_connect() left it: without prepared statements,
 * temporary objects, advisory locks, a role or later settings. Fails unless the connection is idle
 * and outside a transaction. After a failure, close it. */
bool pg_reset(Pg *pg, const PgOptions *options, Error *err);
/* Also takes a zeroed or closed Pg. */
void pg_close(Pg *pg);
/* Checks the syntax only, and never repeats the text, which may hold a password. */
bool pg_check_conninfo(const char *conninfo, Error *err);
