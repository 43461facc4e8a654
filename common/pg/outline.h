/* What rules need to know of a table: its names, its columns and its key. */
#pragma once
#include "common/pg/pg.h"
#include "common/stream/lcr.h"

typedef struct {
    LcrTable name;       /* NULLs if there is no such table. */
    LcrTable *ancestors; /* What it is a partition of or inherits from, from the root down. */
    size_t ancestor_count;
    LcrNames columns; /* By attnum - 1. NULL for one that is dropped or generated. */
    LcrNames key;
    bool partitioned;
    bool full;             /* Its replica identity. */
    const char *listed_by; /* A publication whose column list rules FULL out, or NULL. */
    size_t *widths;        /* As `columns`: the n of a char(n), else 0. NULL if unknown. */
    bool is_unlogged;
    bool is_extensions; /* It belongs to one. */
    bool has_virtual;   /* A virtual generated column, which rules FULL out. */
} Outline;

typedef struct {
    Outline *tables;
    size_t count;
} Outlines;

/* Reads the JSON that outline_list.sql and millrace.outline() give, or "" for no table. */
Outline outline_parse(const char *json, Arena *arena);
/* Reads a JSON array of names. */
LcrNames outline_parse_names(const char *json, Arena *arena);
/* The columns that LCRs carry. */
LcrNames outline_columns(const Outline *outline, Arena *arena);
/* Whether it has rows of its own that capture could carry. */
static inline bool outline_has_rows(const Outline *outline)
{
    return !outline->partitioned && !outline->is_unlogged && !outline->is_extensions;
}
/* All of a database's own tables. */
bool outline_list(Pg *pg, Arena *arena, Outlines *list, Error *err);
