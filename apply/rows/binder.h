/* Binds a row LCR to a target table: finds its columns, decides how its row is found, and keeps one
 * Shape for all changes that are alike. Pure. Thread: the reader. */
#pragma once
#include "apply/rows/change.h"
#include "common/stream/lcr.h"

typedef struct Binder Binder;

Binder *binder_new(void);
/* Ends every Shape. */
void binder_free(Binder *binder);
/* Bytes that the shapes take; they only grow. */
size_t binder_size(const Binder *binder);

/* Takes an insert, update, delete or copy. Returns a change in `arena`, or NULL. */
Change *binder_bind(Binder *binder, const Table *table, const Lcr *lcr, Arena *arena, Error *err);
/* Returns a barrier that runs `sql` with PG_ARGS `args`. Borrows `sql` and `action`. */
Change *binder_call(Binder *binder, const char *sql, const char *action, const char *const *args,
                    Arena *arena);
