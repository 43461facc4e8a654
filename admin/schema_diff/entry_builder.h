/* Builds a Catalog from the rows of the queries in sql/. Pure. */
#pragma once

#include "admin/schema_diff/entry.h"

#include <jansson.h>

/* A row of entries_result.sql. Absent texts are NULL. */
typedef struct {
    ObjectAddress address;
    const json_t *entry;
    const char *owner;
    uint32_t owner_oid;
    const char *comment; /* As a literal. */
    const json_t *privileges;
} ObjectRow;

typedef struct PendingLink PendingLink;

/* Its members are private. */
typedef struct {
    Catalog *catalog;
    PendingLink *pending;
    Map wholes; /* For an object that is part of another: the address of that. */
} EntryBuilder;

EntryBuilder entry_builder_new(Catalog *catalog, Arena *arena);
/* An object's parent must have been added before it, or else the object is ignored. */
void entry_builder_add(EntryBuilder *builder, const ObjectRow *row);
/* Adds a row of entry_dependencies.sql. */
void entry_builder_add_dependency(EntryBuilder *builder, ObjectAddress from, ObjectAddress to,
                                  bool is_part);
/* Links each entry to what it needs, and frees the builder. */
void entry_builder_finish(EntryBuilder *builder);
