/* A source table as capture sees it: its name, key, and columns with their types. Whoever describes
 * the table (pgoutput, a snapshot log or a copy) owns the Relation and its strings. Pure. */
#pragma once
#include "common/change/columns.h"

typedef struct {
    const char *name;
    uint32_t type;    /* The type's OID on the source. */
    int32_t typmod;   /* As pg_attribute.atttypmod: -1 for none. */
    bool in_identity; /* It is part of the replica identity. */
} RelationColumn;

typedef struct {
    uint32_t relid;
    LcrTable name;
    LcrTable root;         /* Its topmost parent, if it is a partition or inherits. */
    bool identity_is_full; /* It has REPLICA IDENTITY FULL. */
    RelationColumn *columns;
    size_t column_count;
    LcrNames key;
    const LcrColumns *column_types; /* One for each of `columns`, or NULL until they are known. */
} Relation;

/* One column of a row as the source sent it. Its text need not end with a NUL. */
typedef struct {
    const char *text; /* NULL for NULL. */
    size_t length;
    bool unchanged; /* A TOASTed value that an update kept, and that the source did not send. */
} Datum;

/* Returns the names of the columns. */
LcrNames relation_columns(const Relation *relation, Arena *arena);
/* Returns the column that a value came from, or NULL if it came from none, as when a rule made it.
 * `relation` is that of the value's row, and may be NULL. */
const RelationColumn *relation_column_of(const Relation *relation, const LcrValue *value);
