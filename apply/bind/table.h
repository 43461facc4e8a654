/* A table on the target, with what statements and dependency keys need to know of it. Pure.
 * Thread: a TableCache fills it, and from then on any thread may read it. */
#pragma once
#include "common/money.h"
#include "common/pg/binary_value.h"
#include "rules/rule_file.h"

enum { TABLE_MAX_COLUMNS = 1600 };

/* How a column's type rounds or cuts a value without raising an error; see value_check.h. */
typedef enum {
    LIMIT_NONE,
    LIMIT_PLACES, /* It keeps `limit` decimal places. */
    LIMIT_REAL,
    LIMIT_DOUBLE,
    LIMIT_CHARACTERS, /* It drops trailing spaces after `limit` characters. */
    LIMIT_ELEMENTS,   /* It is an array whose elements do that. */
    LIMIT_BYTES,      /* It keeps `limit` bytes. */
    LIMIT_DATE,       /* It drops the time of day. */
    LIMIT_TIME,       /* It drops the date and the zone, and keeps `limit` decimal places. */
    LIMIT_FIELDS,     /* An interval that ends at field `limit`, from years (0) to minutes (4). */
    LIMIT_PARTS,      /* A composite, a range or an array, some of whose parts have a limit. */
} LimitKind;

typedef struct TargetColumn {
    const char *name;
    const char *quoted;
    const char *type; /* Without domains and lengths, since a cast to those can cut a value. */
    const char *stored_type;    /* With its length or scale. */
    const char *equals;         /* Its equality operator, or NULL if none is known. */
    BinaryWriter *write_binary; /* Or NULL. */
    bool canonical; /* Equal values have equal text, apart from a decimal's trailing zeros. */
    bool decimal;
    bool integer;
    /* As in common/money.h. NULL if the type is not money and has no parts. */
    const char *money_layout;
    bool nullable;
    bool generated;
    bool identity_always;
    LimitKind limit_kind;
    int limit;
    const struct TargetColumn *parts; /* For LIMIT_PARTS: one for each # in `parts_layout`. */
    const char *parts_layout;         /* For example (#,#). */
} TargetColumn;

/* Indexes into a table's columns. */
typedef struct {
    const uint16_t *at;
    size_t count;
} ColumnList;

typedef enum {
    CONSTRAINT_UNIQUE, /* Also an exclusion constraint. */
    CONSTRAINT_PARENT, /* The columns that a foreign key refers to. */
    CONSTRAINT_CHILD,  /* A foreign key's own columns. */
    /* The others are the dependencies that the rule file declares. */
    CONSTRAINT_VALUE,
    CONSTRAINT_DECLARED_PARENT,
    CONSTRAINT_DECLARED_CHILD,
} ConstraintKind;

/* Something that makes the order of changes to different rows matter; see dependency.c. */
typedef struct {
    ConstraintKind kind;
    uint64_t id; /* A parent and its children have the same id, and the same order of columns. */
    ColumnList columns;
    bool by_value; /* The text of the columns alone tells whether two rows conflict. */
    bool nulls_not_distinct;
    bool finds_rows; /* At no moment do two rows have equal values in these columns. */
    bool primary;
    bool partial;     /* A row can enter or leave the index with these columns unchanged. */
    bool deferred;    /* It is deferrable, so a session in the replica role does not check it. */
    const char *name; /* Of an index or a value dependency. */
} TargetConstraint;

typedef struct {
    uint64_t id;       /* A hash of its name. */
    const char *label; /* For messages. */
    const char *quoted;
    bool partitioned;
    bool fires_triggers;   /* It has a trigger that runs during apply. */
    bool has_custom_casts; /* A cast from text may read a value differently than its type does. */
    const MoneyStyle *money_style; /* The target's, or NULL if that is the C locale's. */
    bool converts_money; /* Some column holds money in that style, or has parts that may. */
    const TargetColumn *columns;
    size_t column_count;
    const TargetConstraint *constraints;
    size_t constraint_count;

    LcrTable name;
    const LcrTable *ancestors; /* The tables that it is a partition of. */
    size_t ancestor_count;
    uint32_t oid;
    const char *version;        /* Of its definition. If NULL, the commit does not check that. */
    const char *version_check;  /* A statement that checks `version`, or NULL. */
    const Error *missing_error; /* Set if the target has no such table. */
    int64_t superseded_upto;    /* As in millrace.apply_table; see table_supersedes_entry(). */
    const TableRule *rule;      /* Or NULL. */
    bool refuses_duplicates;    /* A change that finds several equal rows fails. */
    bool enforces_foreign_keys; /* Apply checks its foreign keys, and those that refer to it. */
    bool has_deferred_checks;   /* Its changes are checked at the end of their transaction. */
    const char *owned;          /* `owns` as SQL, or NULL. */
    /* By ChangeKind, for a delete, an update and an insert: set if a rewrite rule (CREATE RULE)
     * would make the statement do something else. */
    const Error *rewrite_refusals[3];
    bool is_stage;    /* It is the staging table of a resync. */
    bool is_resolved; /* Its LCRs come from conflict resolution, and hold the target's values. */

    /* These are NULL unless a capture also reads the table; see routines_two_way.sql. */
    const char *apply;          /* This apply's name. */
    const char *is_applied_sql; /* A condition: the latest version of row t is no local write. */
    const char *crosses_until;  /* A change with an earlier `time` may overwrite a local write. */
} TargetTable;

uint64_t table_id_of(LcrTable name);
/* Returns the column's index, or -1. The search starts at `guess`. */
int table_find_column(const TargetTable *table, const char *name, size_t guess);
/* Returns the columns that find a row: those that the rule file names, or else the LCR's key. */
LcrNames table_key(const TargetTable *table, const Lcr *lcr);
/* Whether the constraint guarantees that `key` is unique. */
bool table_key_covers(const TargetTable *table, LcrNames key, const TargetConstraint *constraint);
/* Whether the column is in a foreign key, or one refers to it. */
bool table_is_in_foreign_key(const TargetTable *table, uint16_t column);
/* Returns NULL if such a conflict parks its transaction. */
const Resolver *table_resolvers(const TargetTable *table, ConflictKind kind);
/* Sets the error for a row that this apply does not own. Returns false. */
bool table_refuse_unowned(const TargetTable *table, Error *err);

/* Whether the table's latest copy replaces its LCRs in that entry of the error queue. `entry` is 0
 * for a transaction that comes from the topic. */
static inline bool table_supersedes_entry(const TargetTable *table, int64_t entry)
{
    return entry && entry <= table->superseded_upto;
}

bool columns_equal(ColumnList a, ColumnList b);
bool columns_contain(ColumnList list, uint16_t column);
/* Whether every column of `part` is in `whole`. */
bool columns_cover(ColumnList whole, ColumnList part);
