/* Installs and upgrades Millrace's own objects. Schema "millrace" has several parts, such as
 * capture's and apply's, each with a version of its own. Thread: the connection's. */
#pragma once
#include "common/buffer.h"
#include "common/monitor/metrics.h"
#include "common/pg/pg.h"

/* NULL ends both lists. */
typedef struct {
    const char *name;
    /* Whether processes hold leases on it. The table with the part's name then lists them. */
    bool has_leases;
    const char *prologue; /* Runs first in every upgrade, or is NULL. */
    /* `steps[n]` takes the tables from version n to n + 1. A released step is never edited. A step
     * also drops each function or view that is retired, or that CREATE OR REPLACE cannot change. */
    const char *const *steps;
    /* Scripts that create or replace every function and view. All run when any has changed. */
    const char *const *routines;
} SchemaPart;

/* Creates the part, or upgrades it. Refuses one that a newer program has installed. Reports a
 * wait for a lock to `metrics`, which may be NULL. */
bool schema_install(Pg *pg, const SchemaPart *part, Metrics *metrics, Error *err);
/* For a script that another role runs. The first begins its transaction, and the second adds the
 * statements that would create or upgrade the part. */
void schema_script_begin(Buffer *sql);
bool schema_script(Pg *pg, const SchemaPart *part, Buffer *sql, Error *err);
/* For a read-only command. Gives the version of the part's tables, or 0 if it is not installed.
 * Refuses a part that a newer program has installed. */
bool schema_version(Pg *pg, const SchemaPart *part, int *version, Error *err);
/* As schema_version(), but says whether the part is installed and older than this program's. */
bool schema_awaits_upgrade(Pg *pg, const SchemaPart *part, bool *awaits, Error *err);
/* For a command that calls the part's routines, and may not upgrade: also refuses an older one. */
bool schema_require(Pg *pg, const SchemaPart *part, Error *err);
/* Whether the schema has a table of that name. */
bool schema_has(Pg *pg, const char *table, bool *has, Error *err);
