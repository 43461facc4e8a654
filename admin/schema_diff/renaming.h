/* Puts the target's names into the SQL of the source's entries, where rules rename tables, columns
 * or schemas. That SQL is the server's own or that of sql/, so every object has its schema,
 * keywords are in upper case, and identifiers are in lower case or in quotes. Pure. */
#pragma once

#include "admin/schema_diff/entry.h"

typedef struct {
    Map objects;  /* The top-level entries, by their schema and bare name on the source. */
    Map routines; /* The same for routines, which may be named as a table or a type is. */
    bool has_renames;
    Arena *arena;
} Renaming;

/* selection_apply() must have run on the catalog. */
Renaming renaming_new(const Catalog *source);
void renaming_free(Renaming *renaming);
/* Returns one of the entry's texts with the target's names. `text` may be NULL. */
const char *renaming_apply(const Renaming *renaming, const CatalogEntry *entry, const char *text);
/* Returns the entry's name in a statement of renaming_apply_to_dump(). A table has the source's
 * there, as has a new one's sequence, since mapping_ddl.h renames those afterwards. */
LcrTable renaming_dumped_name(const CatalogEntry *entry);
/* Returns a statement of pg_dump's with the target's schemas. */
const char *renaming_apply_to_dump(const Renaming *renaming, const char *statement);
/* Returns what a message calls the entry, such as "default of column sales.orders.state". For an
 * entry of the target, `renaming` is NULL. */
const char *renaming_title(const Renaming *renaming, const CatalogEntry *entry, Arena *arena);
/* A hash of SQL that ignores its spaces, and quotes that a name does not need. */
uint64_t renaming_hash_tokens(const char *sql, uint64_t seed);
