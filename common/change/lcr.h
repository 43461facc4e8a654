/* The logical change record (LCR): one change, as capture, the rules and apply pass it around.
 * docs/lcr.md says what its parts mean to users. This folder knows nothing of how a change is
 * stored or sent; common/format/ does.
 *
 * An Lcr is a header, the table that the change is about, and a union with one struct for each kind
 * of change. `op` is the union's tag. Outside an initializer, reach the union only through
 * lcr_row(), lcr_ddl() and their like, which assert the tag. A decoder fills only the member that
 * belongs to the op, whatever else the record holds, so no input can trip those assertions.
 *
 * An Lcr borrows everything that it points to, and so may be copied by assignment. Pure. */
#pragma once
#include "common/change/columns.h"
#include "common/change/header.h"
#include "common/change/op.h"
#include "common/change/relation.h"
#include "common/error.h"

#include <assert.h>

/* The limit on one change's text, which must fit one PostgreSQL value when it is parked. */
enum { LCR_LARGEST_MB = 512, LCR_LARGEST_BYTES = LCR_LARGEST_MB * 1024 * 1024 };
/* The decimal places of money in its text, which is always the C locale's. */
enum { LCR_MONEY_PLACES = 2 };

/* insert, update, delete and copy. */
typedef struct {
    /* The source table that capture made the row from, before any rule. NULL in a decoded row. */
    const Relation *relation;
    LcrNames key; /* The columns that find the row. Rules may change it from the relation's. */
    LcrRow old;   /* An update without it has kept its key. */
    LcrRow new;
    LcrNames unchanged; /* The TOASTed columns that an update kept, and that `new` lacks. */
    int money_shift;    /* How many more decimal places the source's money has than its text. */
    bool lists_money;   /* Every value that holds money has its `money` set. */
    bool awaits_copy;   /* Its table is an archive, whose changes go on while it awaits a copy. */
} LcrRowChange;

/* A TRUNCATE statement lists its tables here. Rules and handlers take one table at a time:
 * lcr_truncate_one() makes that table the Lcr's own, and leaves the list empty. */
typedef struct {
    LcrTableList tables;
    bool is_echo; /* It began in the target or has passed through it, and has come back. */
} LcrTruncate;

/* The changes that rules keep from the readers of a copied table. */
typedef struct {
    LcrNames omits;        /* The ops that are always left out. */
    LcrNames omits_some;   /* The ops that are left out for some changes. */
    const char *kept_when; /* A condition under which a row's delete is always left out. */
} LcrOmissions;

typedef struct {
    LcrNames key;
    LcrNames columns;
    bool again; /* The stream has carried this table before, so this is a resync. */
    LcrOmissions omissions;
} LcrCopyBegin;

typedef struct {
    uint64_t rows;
    LcrNames missed; /* The ops that may have removed rows which no change has shown. */
    LcrOmissions omissions;
} LcrCopyEnd;

/* One statement. The Lcr has a schema and a table only if the statement is about them. */
typedef struct {
    const char *command; /* PostgreSQL's command tag. */
    const char *sql;
    const char *current_schema;
    const char *user;
    LcrRow settings;
    const char *problem;        /* Why the statement cannot run as it is, or NULL. */
    LcrNames columns;           /* The table's columns after the statement. */
    LcrRow fill_values;         /* What added columns hold in the existing rows. */
    int money_shift;            /* For `fill_values`, as in a row change. */
    bool skipped;               /* Statements of its kind are not replicated. */
    LcrTableList awaiting_copy; /* The tables that it affects and that await a copy. */
    LcrTableList used_by;       /* The tables that use the type or sequence which it is about. */
    LcrNames types;             /* The types that it starts to use, innermost first. */
    LcrNames definitions;       /* The statement that creates each of those types. */
    bool concurrently;          /* The source built the index without blocking writers. */
    LcrTableList references;    /* The other tables and views that it needs. */
    LcrNames foreign_keys;      /* If foreign keys need them: the one for each. Else absent. */
    LcrTableList required;      /* It must run only if the target has these tables. */
    const char *inner_sql; /* If `sql` is a block that checks for those: the statement in it. */
} LcrDdl;

/* The last value of a sequence. If a column owns the sequence, the Lcr's table is that column's;
 * otherwise it is the sequence itself. */
typedef struct {
    LcrNames owner; /* Its first name is the owning column. Absent if there is none. */
    const char *value;
    LcrRow settings;      /* Its start and increment. */
    LcrTableList used_by; /* Without an owner: the tables whose columns draw from it. */
} LcrSequence;

/* Any bytes, as text. */
typedef struct {
    const char *text;
    bool is_binary; /* The bytes are not UTF-8, so `text` is in bytea's hex format. */
} LcrContent;

typedef struct {
    const char *prefix;
    LcrContent content;
} LcrMessage;

typedef struct {
    LcrNames upstream; /* The ids of the databases whose changes reach the source. */
    /* The tables of a replicated TRUNCATE that capture's rules dropped. Only the database where
     * that TRUNCATE began acts on them. */
    LcrTableList truncated;
} LcrHeartbeat;

typedef struct {
    LcrContent content; /* The record that could not be read. */
    const char *problem;
} LcrInvalid;

typedef struct {
    const char *op_name;
} LcrUnknown;

/* Private to the format that decoded a change. */
typedef struct LcrAsRead LcrAsRead;

typedef struct {
    LcrHeader header;
    LcrOp op;

    /* The one table that the change is about. Both are NULL if there is none. */
    const char *schema;
    const char *table;
    LcrTable root; /* Its topmost parent, if it is a partition or inherits. */
    /* Its name in the stream, if apply's rules gave it another. DDL may have only the schema. */
    LcrTable renamed_from;
    LcrNames former; /* Earlier names of the table and its columns; see rules/former_names.h. */
    /* Of a row or a copy_begin. NULL if its writer did not say, as 0.1.0 and users do not. */
    const LcrColumns *column_types;

    union {
        LcrRowChange row;
        LcrTruncate truncate;
        LcrCopyBegin copy_begin;
        LcrCopyEnd copy_end;
        LcrDdl ddl;
        LcrSequence sequence;
        LcrMessage message;
        LcrHeartbeat heartbeat;
        LcrInvalid invalid;
        LcrUnknown unknown;
    } as;

    /* A record that a user wrote may have fields that do not belong to its op. With this, they are
     * written again, and so reach handlers and the error queue. A transformation sets it to NULL,
     * which drops them, since they could show a hidden column. */
    const LcrAsRead *as_read;
} Lcr;

/* Each returns a pointer to one member of the union. They are macros so that the result is const if
 * the Lcr is, and so that a failed assertion names the caller. They evaluate `lcr` more than once.
 */
#define LCR_MEMBER(lcr, has_tag, member) (assert(has_tag), &(lcr)->as.member)
#define lcr_row(lcr) LCR_MEMBER(lcr, lcr_op_is_row((lcr)->op), row)
#define lcr_truncate(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_TRUNCATE, truncate)
#define lcr_copy_begin(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_COPY_BEGIN, copy_begin)
#define lcr_copy_end(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_COPY_END, copy_end)
#define lcr_ddl(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_DDL, ddl)
#define lcr_sequence(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_SEQUENCE, sequence)
#define lcr_message(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_MESSAGE, message)
#define lcr_heartbeat(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_HEARTBEAT, heartbeat)
#define lcr_invalid(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_INVALID, invalid)
#define lcr_unknown(lcr) LCR_MEMBER(lcr, (lcr)->op == LCR_OTHER, unknown)
/* Of a copy_begin or a copy_end. */
#define lcr_omissions(lcr)                                                                         \
    ((lcr)->op == LCR_COPY_BEGIN ? &(lcr)->as.copy_begin.omissions : &lcr_copy_end(lcr)->omissions)

/* These take a change of any op. */

/* Returns the row change, or one in which everything is absent if the op carries no row. */
const LcrRowChange *lcr_row_or_empty(const Lcr *lcr);
/* Returns the key of a row change or a copy_begin, and else an absent list. */
LcrNames lcr_key(const Lcr *lcr);
/* Returns a message's prefix, and else NULL. */
const char *lcr_prefix(const Lcr *lcr);
/* Returns the name of the op, also of one that this version does not know. */
const char *lcr_name_of_op(const Lcr *lcr);
/* Returns the one table that the change is about, as an entry for a list. */
LcrTableEntry lcr_table_entry(const Lcr *lcr);
/* Checks that the change has all that its op requires. */
bool lcr_check(const Lcr *lcr, Error *err);
/* Checks that this version knows the op. */
bool lcr_check_op(const Lcr *lcr, Error *err);
/* Sets `renamed_from` if apply's rules have made `lcr` from an `original` with another name. */
void lcr_note_renamed(Lcr *lcr, const Lcr *original);

/* The fields that a rule or a handler's statement can take a value from. */
#define LCR_FIELDS "op, schema, table, source, scn, xid, time, origin, tag"
bool lcr_has_field(const char *name);
/* Returns one of those fields as text, or NULL if the change lacks it. */
const char *lcr_field(const Lcr *lcr, const char *name, Arena *arena);

/* Returns a change that names the table, and has nothing else yet. */
Lcr lcr_for_relation(const Relation *relation, LcrOp op);
/* Returns a row change. `old` and `new` are each NULL or have a Datum for every column. Of `old`,
 * only the replica identity counts unless `old_is_whole`. The result borrows from all three. */
Lcr lcr_from_datums(const Relation *relation, LcrOp op, const Datum *old, bool old_is_whole,
                    const Datum *new, Arena *arena);
/* Returns the delete of an update's old row, or the insert of its new row, as `op` says. */
Lcr lcr_as(const Lcr *update, LcrOp op, Arena *arena);
/* Returns the truncate of just one of a statement's tables. */
Lcr lcr_truncate_one(const Lcr *statement, size_t index);
/* Returns a truncate of one table as a statement of its own, which lists that table. */
Lcr lcr_truncate_statement(const Lcr *one, Arena *arena);
LcrContent lcr_content(const char *data, size_t length, Arena *arena);
/* Whether backslashes are escapes in the plain strings of a DDL's statement. */
bool lcr_has_backslashes(const Lcr *lcr);
