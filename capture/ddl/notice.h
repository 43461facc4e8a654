/* A row of millrace.notice, as ddl_routines.sql writes it. Pure. */
#pragma once
#include "capture/ddl/conversion.h"
#include "capture/ddl/replay.h"
#include "capture/ddl/script.h"
#include "capture/wal/pgoutput.h"
#include "common/pg/outline.h"

typedef struct {
    uint32_t relid;
    LcrTable name;
    bool is_rewritten;
    bool is_filled;    /* The rewrite was for a new column's sake. */
    bool is_converted; /* Or for a new type's. */
    /* Of one that is only referred to: the publications that had it. Else NULL names. */
    LcrNames published_by;
} Relative;

/* A table that uses the type which a statement is about, or once did. */
typedef struct {
    uint32_t relid;
    Outline outline;  /* Only its names. */
    LcrNames columns; /* Those that do. */
} TypeUser;

/* A type that the statement starts to use. */
typedef struct {
    const char *name;
    const char *definition;
    LcrNames columns;
} NewType;

typedef struct {
    Lcr lcr;             /* A DDL's `sql` is NULL while it must be found in a script. */
    const char *capture; /* The only one that it is for, or NULL. */
    uint32_t relid;      /* Of the LCR's table, if that is an ordinary one. */
    Outline subject;
    bool is_own;
    Relative *relatives; /* Its table, what inherits from that, and what those refer to. */
    size_t relative_count;
    LcrNames bounded; /* The columns of its partition key. */
    Partition partition;
    Conversion conversion;
    TypeUser *users;
    size_t user_count;
    NewType *new_types;
    size_t new_type_count;
    Stranger *strangers; /* With a GRANT or a REVOKE. */
    size_t stranger_count;
    LcrRow schemas; /* The same: for replay_qualify(). */
    /* What `text` is: a "client"'s string, a "statement" string that a function ran, a SQL
     * "function"'s body, or in WAL from 0.1.0 an error "context". */
    const char *place;
    size_t ordinal;
    const char *text; /* NULL: the same as the client's before. */
} Notice;

/* One that cannot be read becomes a DDL with a `problem`. */
Notice notice_read(const PgoutputRow *row, Arena *arena);
