/* What the stream cannot bring to the target, and cutover does. Thread: the session's. */
#pragma once

#include "admin/schema_diff/schema_diff.h"

typedef enum {
    CARRY_UNLOGGED_TABLE,
    CARRY_LARGE_OBJECTS,
    CARRY_SEQUENCE,
    CARRY_MATERIALIZED_VIEW,
    CARRY_TRIGGER_STATE,
} CarryKind;

typedef struct CarryItem {
    struct CarryItem *next;
    CarryKind kind;
    const char *what; /* For people, such as "the rows of unlogged table public.session". */
    const CatalogEntry *entry; /* The source's, which has a `match`. NULL for large objects. */
    const char *sql;           /* For a trigger's state. */
} CarryItem;

/* In the order in which cutover carries them. */
typedef struct {
    CarryItem *first;
    CarryItem *last;
} CarryList;

/* The list is in the session's arena, and borrows from `diff`. */
bool carry_list_make(AdminSession *session, const SchemaDiff *diff, CarryList *list, Error *err);
/* Returns a new array of the items' `what`. */
json_t *carry_list_json(const CarryList *list);
