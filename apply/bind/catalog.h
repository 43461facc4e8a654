/* Reads a target table's definition, and the state of its copy, from the target's catalogs. A table
 * takes one round trip, unless it has nested types, rewrite rules or triggers that fire.
 * Thread: the one that uses the connection. */
#pragma once
#include "apply/bind/copy_state.h"
#include "apply/bind/table.h"
#include "common/arena.h"
#include "common/pg/pg.h"

#include <jansson.h>

/* It borrows all of these. */
typedef struct {
    Pg *pg;
    const ApplyConfig *config;
    Arena *arena;  /* Receives all that a loaded table points to. */
    bool is_brief; /* A table will only be read, perhaps before the schema's upgrade. */
} CatalogReader;

/* What can change on the target while a table is loaded. */
typedef struct {
    int64_t stamp; /* Of all that its TargetTable is built from. */
    TargetCopyState copy_state;
    bool stages_lcrs;
    /* This apply's rows in millrace.table_writer, as catalog_table.sql gives them, or NULL. The
     * caller releases it. */
    json_t *writers;
} TableState;

/* Fills `table`, and `state` even if it fails. A table that the target lacks is not an error here,
 * but gets its `missing_error`. It leaves the connection in the database's own lc_monetary. */
bool catalog_load(const CatalogReader *reader, LcrTable name, TargetTable *table, TableState *state,
                  Error *err);
/* Reads the states of loaded tables, by their `name`. It waits for no lock on any of them. */
bool catalog_read_states(const CatalogReader *reader, const LcrTable *names, size_t count,
                         TableState *states, Error *err);
