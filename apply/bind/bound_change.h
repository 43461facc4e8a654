/* An LCR once it is bound to the target: a statement template, and the values for it.
 * Thread: a StatementTemplate is read-only once it is made. A BoundChange belongs to the thread
 * that has its transaction. */
#pragma once
#include "apply/bind/dep_key.h"
#include "apply/bind/old_values.h"
#include "common/format/codec.h"

/* A batch runs its row changes in this order, which is the least likely to violate a unique index
 * midway. */
typedef enum {
    CHANGE_DELETE,
    CHANGE_UPDATE,
    CHANGE_INSERT,
    CHANGE_CALL,
    CHANGE_NONE, /* It runs nothing, and exists for its dependency keys or its `source`. */
} ChangeKind;

typedef enum {
    FIND_BY_INDEX, /* By a key that an index on the target guarantees to be unique. */
    FIND_BY_KEY,   /* By the text of the values, which must match exactly one row. */
    FIND_ANY_ONE,  /* By the whole old row. Of several equal rows, any one will do. */
} RowLookup;

/* The kind of statement that runs many changes at once. */
typedef enum {
    SET_NONE,
    SET_COPY,
    SET_ARRAYS, /* It takes a text[] for each parameter. */
    SET_SEARCH, /* The same, but its SQL only continues the WITH clause of row_search.c. */
} SetForm;

/* What all the changes that can share a statement have in common. */
typedef struct {
    unsigned
        id; /* Counts from 0 in each Binder, so it is unique only among that one's templates. */
    ChangeKind kind;
    const TargetTable *table; /* NULL for a call. */
    const char *action;       /* For messages. */
    ColumnList set;           /* The columns written, in the table's order. */
    ColumnList match;    /* The columns that find the row. An insert has some if it `checks_key`. */
    ColumnList compare;  /* The other columns whose old values the row must still have. */
    OldValueCheck check; /* What is checked in place of the old values that the LCR lacks. */
    ColumnList lacking;  /* The columns of those values. */
    bool checks_owner;   /* The row must be owned, both as it is found and as it is written. */
    RowLookup lookup;
    bool coalescible; /* BoundChange.row identifies the row, so its changes may be coalesced. */
    bool ordered;     /* It may read or write any row, so no other change may be moved past it. */
    bool checks_key;  /* An insert that looks for an existing row, since no index would. */
    bool records_for_checks; /* It records its row for the checks at the end of the transaction. */
    bool reports_violation;  /* A call that returns a row only to report a violation. */
    bool runs_user_sql;      /* A call of the user's own SQL, which runs as the apply user. */
    size_t parameter_count;
    const char *row_sql; /* For one change. */
    const char *set_sql; /* For many at once, or NULL. A check has it for many transactions. */
    const char *binary_copy_sql; /* For SET_COPY, if every column has a binary writer. */
    SetForm set_form;
} StatementTemplate;

extern const StatementTemplate TEMPLATE_NONE;

typedef struct BoundChange {
    struct BoundChange *next;
    const StatementTemplate *stmt;
    /* For `set`, `match` and `compare`, then `seq` if the row is recorded for deferred checks. NULL
     * is SQL's NULL. */
    const char **values;
    const TargetTable *table; /* Or NULL. */
    LcrRef source;            /* The LCR, on the last of the changes made from it. */
    const char
        *error_handler; /* The SQL of the error handler, on every change made from the LCR. */
    uint64_t seq;
    const DepKey *keys;
    size_t key_count;
    uint64_t row;     /* A hash of the row's key, or else its values, before the change. */
    uint64_t new_row; /* The same after the change. */
    bool unbound;     /* It is DDL or follows DDL, so its server must bind its `source`. */
    bool tableless;   /* It is made from an LCR that has no table. */
    bool barrier;     /* Its keys cannot be compared with those of earlier changes. */
    bool late;        /* Set by the scheduler: it must wait for an earlier batch. */
} BoundChange;
