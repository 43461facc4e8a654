/* Binds a row LCR to a target table: finds its columns, decides how its row is found, and keeps one
 * StatementTemplate for all the changes that are alike. It does no I/O.
 * Thread: a Binder belongs to one thread. Any thread may read its templates. */
#pragma once
#include "apply/bind/bound_change.h"
#include "common/change/lcr.h"

typedef struct Binder Binder;

Binder *binder_new(void);
/* Frees every StatementTemplate that it has made. Accepts NULL. */
void binder_free(Binder *binder);
/* The bytes that its templates take. That number only grows. */
size_t binder_size(const Binder *binder);

/* Takes an insert, update, delete or copy, and sets `*change` to one in `arena`. If the LCR does
 * not match the table it fails, and the change runs nothing but still has its dependency keys. */
bool binder_bind(Binder *binder, const TargetTable *table, const Lcr *lcr, Arena *arena,
                 BoundChange **change, Error *err);

/* The same, but it finds the columns and the statement only once for all the rows of a template.
 * The change borrows its values from the packed message, so `arena`'s owner must hold that. If
 * `template` is no id, this is binder_bind(). All ids must come from one decoder. */
bool binder_bind_packed(Binder *binder, const TargetTable *table, const Lcr *lcr,
                        TemplateId template, Arena *arena, BoundChange **change, Error *err);

/* The next three identify a template by the addresses of `sql` and `action`, which must therefore
 * live as long as the binder. */

/* Returns a barrier that runs `sql` with PG_ARGS `args`, which it copies. */
BoundChange *binder_call(Binder *binder, const char *sql, const char *action,
                         const char *const *args, Arena *arena);
/* Returns a change that runs a query. If that returns a row, the transaction fails.
 * `shared_sql` does the same for several transactions at once. */
BoundChange *binder_check(Binder *binder, const char *sql, const char *shared_sql, Arena *arena);
/* Returns a change that runs the user's own SQL. The caller fills in the values, which start NULL.
 */
BoundChange *binder_handler(Binder *binder, const char *sql, size_t parameter_count, Arena *arena);
