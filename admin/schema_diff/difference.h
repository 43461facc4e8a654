/* What a comparison of two schemas finds. Everything is in the comparison's arena. Pure. */
#pragma once

#include "admin/schema_diff/entry.h"

#include <jansson.h>

typedef enum {
    SCHEMA_MISSING,
    SCHEMA_DIFFERENT,
    SCHEMA_MISNAMED,   /* The target has it under another name. */
    SCHEMA_MISPLACED,  /* The target has it in another schema. */
    SCHEMA_MISORDERED, /* Its labels or columns are in another order. */
    SCHEMA_EXTRA,      /* Only the target has it. */
    SCHEMA_LEFT_OUT,   /* The rules select it, but keep something that it needs from the target. */
} SchemaState;

typedef struct SchemaDifference {
    struct SchemaDifference *next;
    SchemaState state;
    const char *title;
    const CatalogEntry *expected; /* NULL if it is extra. */
    const CatalogEntry *actual;   /* NULL if it is missing. */
    const char *expected_value;   /* Under the target's names. */
    const char *hint;             /* Or NULL. */
    /* fix_script.c sets these. */
    const char *sql; /* Its own statements, or NULL if there are none. */
    bool is_manual;  /* Only a person may decide to run them. */
    /* If set, they lose data unless this table of the target is empty. */
    const char *table_at_risk;
} SchemaDifference;

typedef struct {
    SchemaDifference *first;
    SchemaDifference *last;
    size_t count;
} SchemaDifferences;

/* One statement of the script that fixes the differences. */
typedef struct FixStatement {
    struct FixStatement *next;
    const char *sql;
    SchemaDifference *difference;
    /* It must commit together with the one before, as when it creates what that has dropped. */
    bool continues;
} FixStatement;

typedef struct {
    SchemaDifferences differences;
    SchemaDifferences tolerated; /* They fail nothing, such as an index that only the target has. */
    SchemaDifferences at_cutover; /* Triggers that have their interim state. */
    FixStatement *script;
} SchemaFindings;

/* Appends a copy of `fields`, and returns it. */
SchemaDifference *differences_add(SchemaDifferences *list, const SchemaDifference *fields,
                                  Arena *arena);
/* Returns a sentence without its full stop, such as "index public.one_email is missing". */
const char *difference_message(const SchemaDifference *difference, Arena *arena);
/* Whether the target lacks something that the rules select, but make impossible. */
bool findings_has_left_out(const SchemaFindings *findings);
/* Returns the statements as a script for psql, or "" if there are none. */
const char *findings_script(const SchemaFindings *findings, Arena *arena);
/* Both return a new document. */
json_t *differences_json(const SchemaDifferences *list);
json_t *findings_json(const SchemaFindings *findings);
