/* Installs and upgrades Millrace's own tables. Capture and apply each own a part of the "millrace"
 * schema, with a version of its own. */
#pragma once
#include "common/pg/pg.h"

/* `steps[n]` leads from version n to n + 1. After any step, every script of `routines` runs, to
 * create or replace functions. NULL ends both lists. Refuses a newer version. */
bool schema_install(Pg *pg, const char *part, const char *const *steps, const char *const *routines,
                    Error *err);
/* Whether the schema has a table of that name. */
bool schema_has(Pg *pg, const char *table, bool *has, Error *err);
