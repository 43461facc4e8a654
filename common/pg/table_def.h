/* A table's definition: its names, its columns with their types, and its key. Capture, the rules
 * and the commands all read it through the SQL in sql/include/, so they agree on what the key is.
 *
 * Everything is allocated in the caller's arena. Thread: a function that takes a connection runs on
 * that connection's thread; the rest is pure. */
#pragma once
#include "common/change/lcr.h"
#include "common/pg/pg.h"

/* A column that LCRs carry, so neither a dropped nor a generated one. */
typedef struct {
    const char *name;
    int attnum;
    uint32_t type;         /* The type's OID. */
    int32_t typmod;        /* -1 for none. */
    const char *type_name; /* As format_type() writes the two. */
} ColumnDef;

/* A table's PRIMARY KEY constraint, which need not be the key that LCRs carry. */
typedef struct {
    LcrNames columns; /* In the table's order. Empty if there is no such constraint. */
    bool is_deferrable;
} PrimaryKey;

typedef struct {
    LcrTable name;       /* NULLs if there is no such table. */
    LcrTable *ancestors; /* What it is a partition of or inherits from, from the root down. */
    size_t ancestor_count;
    LcrNames columns; /* By attnum - 1. NULL for one that is dropped or generated. */
    LcrNames key;     /* As sql/include/table_key.sql defines it, in the order of the columns. */
    bool partitioned;
    bool full;             /* It has REPLICA IDENTITY FULL. */
    const char *listed_by; /* A publication whose column list rules FULL out, or NULL. */
    size_t *widths;        /* As `columns`: the n of a char(n), else 0. NULL if unknown. */
    bool is_unlogged;
    bool is_extensions; /* It belongs to an extension. */
    bool has_virtual;   /* A virtual generated column, which rules FULL out. */

    /* millrace.table_def() does not give these, so they are empty in a stored definition. */
    ColumnDef *column_defs;
    size_t column_def_count;
    LcrNames generated;    /* The names of the generated columns. */
    bool is_configuration; /* It belongs to an extension, and holds users' rows. */
    uint32_t filenode;     /* It changes when the table is rewritten. */
    PrimaryKey primary_key;
} TableDef;

typedef struct {
    TableDef *tables;
    size_t count;
} TableDefs;

/* Reads the JSON that sql/table_def_*.sql and millrace.table_def() give, or "" for no table. */
TableDef table_def_parse(const char *json, Arena *arena);
/* Reads a JSON array of names. */
LcrNames table_def_parse_names(const char *json, Arena *arena);
/* The columns that LCRs carry. */
LcrNames table_def_columns(const TableDef *table_def, Arena *arena);
/* The name of a column's type, or NULL if LCRs carry no such column or `column` is NULL. */
const char *table_def_type_name(const TableDef *table_def, const char *column);
/* The table as a Relation: its name, columns and key. It shares the definition's strings. */
Relation table_def_relation(const TableDef *table_def, Arena *arena);
/* The table's name and root, as an LCR lists them. */
LcrTableEntry table_def_entry(const TableDef *table_def);
/* The reverse: definitions with nothing but a name and a root, which point into the list. */
TableDefs table_def_of_entries(LcrTableList list, Arena *arena);
static inline bool table_def_exists(const TableDef *table_def)
{
    return table_def->name.table != NULL;
}
/* Whether it has rows of its own that capture could carry. */
static inline bool table_def_has_rows(const TableDef *table_def)
{
    return !table_def->partitioned && !table_def->is_unlogged &&
           (!table_def->is_extensions || table_def->is_configuration);
}
/* All of a database's own tables. */
bool table_def_list(Pg *pg, Arena *arena, TableDefs *list, Error *err);
/* These read one table, which need not exist. They leave out `ancestors`, `listed_by`,
 * `has_virtual`, `is_extensions` and `primary_key`. */
bool table_def_by_oid(Pg *pg, uint32_t relid, Arena *arena, TableDef *table_def, Error *err);
bool table_def_by_name(Pg *pg, LcrTable name, Arena *arena, TableDef *table_def, Error *err);
