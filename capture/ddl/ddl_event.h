/* A row of millrace.notice, as ddl_event_routines.sql or sequence_routines.sql writes it. Pure. */
#pragma once
#include "capture/ddl/ddl_normalize.h"
#include "capture/ddl/ddl_pin.h"
#include "capture/ddl/statement_split.h"
#include "capture/ddl/type_conversion.h"
#include "common/pg/table_def.h"

typedef struct {
    uint32_t relid;
    LcrTable name;
    bool is_rewritten;
    bool is_filled;    /* The rewrite filled a new column. */
    bool is_converted; /* The rewrite changed a column's type. */
    /* Of one that is only referred to: the publications that had it. Else NULL names. */
    LcrNames published_by;
} RelatedTable;

/* Some of a table's columns, under the names that they had at the event. */
typedef struct {
    LcrNames names;
    size_t *attnums;  /* As `names`. Each is 0 in WAL from 0.1.0. */
    bool *is_dropped; /* As `names`. If so, the name is the first that the column had. */
} EventColumns;

/* A table that uses the type or sequence which an event is about, or once did. */
typedef struct {
    uint32_t relid;
    TableDef table_def;   /* Only its names. */
    EventColumns columns; /* Those that do. */
} TypeUser;

typedef struct {
    TypeUser *items;
    size_t count;
} TypeUsers;

/* Another relation that a statement needs. */
typedef struct {
    TableDef table_def; /* Only its names. */
    bool is_foreign;
    bool is_temporary;
    const char *foreign_key; /* The one that refers to it, or NULL. */
    LcrNames columns;        /* Those that a view reads. */
    LcrNames shown;          /* Those that a materialized view with a constant reads. */
} Reference;

typedef struct {
    Reference *items;
    size_t count;
} References;

/* A view or a sequence that a GRANT or a REVOKE may name. */
typedef struct {
    LcrTable name;
    References reads;
    TypeUsers users;
} GrantedRelation;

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
    TableDef subject;
    bool is_own; /* The statement's object is the table itself, and not, say, its index. */
    RelatedTable *related; /* Those whose rows it may have checked or changed. */
    size_t related_count;
    EventColumns sequence_owner; /* The column that owns a sequence, if any. */
    LcrTable sequence_name;
    LcrNames bounded; /* The columns of its partition key. */
    Partition partition;
    TypeConversion conversion;
    TypeUsers users;
    NewType *new_types;
    size_t new_type_count;
    SkippedRelation *skipped_relations; /* With a GRANT or a REVOKE. */
    size_t skipped_relation_count;
    LcrRow schemas;           /* The same: for ddl_qualify(). */
    GrantedRelation *granted; /* The same. */
    size_t granted_count;
    DdlResults results;

    References reads;    /* What its view reads, at any depth. */
    References referred; /* By the foreign keys that it may add or name. */
    References linked;   /* What it may attach, detach, inherit from or cease to. */
    References models;   /* What may follow LIKE. */
    References parents;  /* Of a new table. */
    /* Generated statements, such as those that create its table. They replace the text where that
     * would fail. An event without a `place` has nothing else. */
    Lcr *definition;
    size_t definition_count;
    TableDef if_left_out; /* If it has a name, the definition is only for a target that lacks it. */
    bool if_ruled;        /* The definition is only for a pipeline with rules. */
    bool if_partial;      /* The definition is only for a target that does not get all DDL. */

    /* What `text` is: the "statement" itself, a SQL "function"'s body, or in WAL from 0.1.0 a
     * "client"'s string or an error "context". */
    const char *place;
    size_t ordinal;
    const char *text; /* NULL: the same as the client's before. */
} DdlEvent;

/* The two columns that matter. Each has a NULL text if it is absent. */
typedef struct {
    Datum facts; /* JSON. */
    Datum text;  /* What ran. */
} DdlEventRow;

/* The result is DDL or a sequence's value. A row that cannot be read becomes DDL with a `problem`.
 */
DdlEvent ddl_event_read(DdlEventRow row, Arena *arena);
