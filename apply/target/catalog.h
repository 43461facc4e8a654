/* Reads a target table's definition. Thread: the reader. */
#pragma once
#include "apply/rows/table.h"
#include "common/arena.h"
#include "common/pg/pg.h"

/* As millrace.apply_table has it. */
typedef enum { COPY_NONE, COPY_FIRST, COPY_DONE, COPY_STAGED } CopyState;

/* Fills a zeroed `table` from `arena`. A table that does not exist is an ERROR_DATA. */
bool catalog_load(Pg *pg, const char *apply, const char *schema, const char *name, Arena *arena,
                  Table *table, CopyState *copy, Error *err);
