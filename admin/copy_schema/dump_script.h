/* Turns pg_dump's script into the statements that copy-schema runs, and says what the failure of
 * one means. pg_dump writes its keywords in one form, so a prefix tells a statement's kind. Pure.
 */
#pragma once

#include "admin/schema_diff/entry.h"

typedef struct {
    const char *sql;
    const char *fallback;  /* To run if the target refuses `sql`, or NULL. */
    const char *new_owner; /* The role that the dump then gives the new object to, or NULL. */
    bool sets_owner;       /* Of the object that was created last. */
    /* It creates an event trigger, which must not fire for copy-schema's own statements. */
    bool is_event_trigger;
} DumpStatement;

typedef struct {
    DumpStatement *items;
    size_t count;
} DumpScript;

typedef enum {
    DUMP_FAILURE_HARMLESS,
    DUMP_FAILURE_SKIPPED, /* The user is told. */
    DUMP_FAILURE_FATAL,
} DumpFailure;

/* Leaves out Millrace's own objects, gives extensions the versions that `source` has, and gives
 * triggers and rules their state until the cutover. The grants on a routine that has more rights
 * than its caller directly follow its creation, since the statements after it can run any code. */
DumpScript dump_script_read(const char *dump, const Catalog *source, Arena *arena);
DumpFailure dump_script_classify(const char *statement, const char *sqlstate, bool creates_tables);
/* The options of a user mapping or a foreign server can hold a password. */
const char *dump_script_without_options(const char *statement, Arena *arena);
