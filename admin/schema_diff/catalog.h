/* Reads a database's catalog as entries. Thread: the connection's. */
#pragma once

#include "admin/schema_diff/entry.h"

typedef struct {
    const char *target_database; /* Its name, for the SQL. */
    int oldest_version;          /* Of the two servers. What only the newer has is ignored. */
} CatalogOptions;

/* Entries are in `arena`. Call catalog_free() whether or not this succeeds. It takes several
 * statements, so DDL that runs meanwhile may be seen in part; `digest` then changes. */
bool catalog_read(Pg *pg, const CatalogOptions *options, Arena *arena, Catalog *catalog,
                  Error *err);
