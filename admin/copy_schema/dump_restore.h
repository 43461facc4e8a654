/* Creates what the target lacks from pg_dump's script, and gives the new tables the form that the
 * rules ask for. Thread: the only one that runs; see credentials.h. */
#pragma once

#include "admin/copy_schema/copy_schema.h"
#include "admin/copy_schema/dump_script.h"

typedef struct {
    DumpScript dump;
    LcrNames mapping_ddl; /* Runs after the dump's statements. */
} RestorePlan;

/* Runs pg_dump, unless `diff` shows that the target has everything. Counts the result's tables. */
bool dump_restore_plan(AdminSession *session, const SchemaDiff *diff, const char *pg_dump,
                       RestorePlan *plan, CopySchemaResult *result, Error *err);
/* Adds to the result's `skipped`. It fails with ERROR_DATA if a table would be left without its
 * key, or not in the form that the rules ask for. */
bool dump_restore_run(AdminSession *session, const RestorePlan *plan, CopySchemaResult *result,
                      Error *err);
