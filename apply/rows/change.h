/* An LCR once it is bound to the target: a statement's shape, and the values for it.
 * Thread: a Shape is read-only once made; a Change belongs to whoever has its transaction. */
#pragma once
#include "apply/rows/table.h"

/* In the order that is least likely to meet a unique index on the way. */
typedef enum { CHANGE_DELETE, CHANGE_UPDATE, CHANGE_INSERT, CHANGE_CALL } ChangeKind;

typedef enum {
    FIND_BY_INDEX, /* By a key that a unique index of the target's vouches for. */
    FIND_BY_KEY,   /* By a key that only the source vouches for. */
    FIND_ANY_ONE,  /* By the whole old row; of several equal rows, any one will do. */
} Finding;

/* What all changes that can share a statement have in common. */
typedef struct {
    unsigned id; /* Small, and unique in the session. */
    ChangeKind kind;
    const Table *table; /* NULL for a call. */
    const char *action; /* For messages. */
    ColumnList set;     /* The columns written, in the table's order. */
    ColumnList match;   /* The columns that find the row. An insert has its key here. */
    Finding finding;
    bool foldable; /* The text of `match` names the row, so its changes may merge or move. */
    bool ordered;  /* It may read or write any row, so nothing may pass it. */
    size_t parameter_count;
    const char *row_sql; /* For one change. */
    const char *set_sql; /* For many at once, or NULL. */
} Shape;

/* Names a row, a value or a whole table. Changes that share one keep their order, unless both only
 * read it. */
typedef uint64_t Key;
enum { KEY_WRITES = 1 }; /* The lowest bit. */

typedef struct Change {
    struct Change *next;
    const Shape *shape;
    const char **values; /* For `set`, then for `match`. NULL is SQL's NULL. */
    const Key *keys;
    size_t key_count;
    uint64_t row;     /* A hash of the key before the change, if foldable. */
    uint64_t new_row; /* And after it. */
    bool barrier;     /* Its keys cannot be compared with those of earlier changes. */
    bool late;        /* Set by the scheduler: it must wait for an earlier batch. */
} Change;
