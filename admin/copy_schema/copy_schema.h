/* Gives the target the schema that the rules make of the source's. pg_dump creates what is missing,
 * and the comparison of the schemas then finds and fixes the rest. Thread: the only one that runs,
 * since it briefly changes the environment; see credentials.h. */
#pragma once

#include "admin/schema_diff/schema_diff.h"

typedef struct {
    const Config *config;
    const Cancel *cancel;
    const char *pg_dump; /* The program, or NULL to look for it. */
    bool is_dry_run;     /* Only list the statements. */
} CopySchemaRequest;

/* A statement of the dump that failed. It matters only if a difference remains. */
typedef struct SkippedStatement {
    struct SkippedStatement *next;
    const char *statement;
    const char *reason;
} SkippedStatement;

typedef struct {
    int created;         /* Tables. */
    int present;         /* Tables that the target had already. */
    int updated;         /* Differences that were fixed in what it had already. */
    LcrNames statements; /* Of a dry run. They can hold passwords, in a foreign server's options. */
    SkippedStatement *skipped;
    SkippedStatement *last_skipped;
    SchemaFindings remaining; /* How the target still falls short of the source. */

    Arena arena;
    AdminSession session; /* These two are what the members above borrow from. */
    SchemaDiff diff;
} CopySchemaResult;

/* Call copy_schema_result_free() whether or not this succeeds. It fails with ERROR_DATA if it has
 * given up on a table. */
bool copy_schema_run(const CopySchemaRequest *request, CopySchemaResult *result, Error *err);
void copy_schema_result_free(CopySchemaResult *result);
/* Returns a new document, as `copy-schema --json` prints it. */
json_t *copy_schema_result_json(const CopySchemaResult *result);

/* For capture's first start: if copy-schema has run, makes on the target the changes that the
 * source's schema has had since, and warns of those that it cannot. It runs no pg_dump, so any
 * thread may call it. Sets `*digest` to that of the source's schema, or to 0 if there is no record.
 */
bool copy_schema_catch_up(const Config *config, const Cancel *cancel, uint64_t *digest, Error *err);
/* Sets `*digest` to that of the source's schema as it is now. */
bool copy_schema_read_digest(const Config *config, const Cancel *cancel, uint64_t *digest,
                             Error *err);
