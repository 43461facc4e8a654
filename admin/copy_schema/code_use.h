/* Tells where one of copy-schema's statements can come upon a user's code although every table is
 * empty. Pure.
 *
 * PostgreSQL runs such code in two ways. Reading a literal of a type that contains a domain runs
 * the domain's CHECK. Planning an index's, a generated column's or a partition key's expression, or
 * a CHECK, calls its immutable functions, and almost any change to a table can plan them. */
#pragma once

#include "common/change/lcr.h"

/* The names of schemas and of what is in them are quoted and qualified. */
typedef struct {
    /* The types that it reads literals of, and all that it may plan. A schema stands for its
     * operators. If this is empty, the statement runs no code. */
    LcrNames evaluated;
    LcrNames scanned;       /* The tables whose partitions and children it may plan too. */
    const char *schema;     /* In which it may create something. */
    LcrNames owned;         /* The existing relations, or the domain, that it must own. */
    bool recurses;          /* It must own their partitions and children too. */
    bool retypes;           /* It checks the foreign keys from and to them again. */
    const char *referenced; /* The table of a foreign key, or NULL. */
    const char *function;   /* A trigger's, or NULL. */
    const char *server;     /* A foreign table's, or NULL. */
    bool may_create_schema;
    bool sets_owner; /* Of something in a schema. It then runs no code. */
} CodeUse;

/* `sql` is one statement of pg_dump, mapping_ddl.h or fix_script.h, which all write each name with
 * its schema. */
CodeUse code_use_read(const char *sql, Arena *arena);
