/* The entry point of the bind stage. It turns each LCR into the BoundChanges that apply it to the
 * target, and appends them to a transaction.
 *
 *   change_builder   picks the module for an LCR, and keeps the state of the open transaction
 *     row_changes      insert, update, delete, and the rows of a copy
 *     table_changes    TRUNCATE, copy_begin and copy_end
 *     ddl_changes      DDL and sequences
 *       table_cache      the target's tables, which catalog.c reads
 *       binder           a row's statement (statement.c) and its keys (dependency.c)
 *
 * Thread: the first one that adds an LCR. That is the reader, a server that runs DDL, or a command.
 * Another thread may create it before then, and free it once the owner has ended. */
#pragma once
#include "apply/txn.h"
#include "common/config/config.h"
#include "common/pg/pg.h"

typedef struct ChangeBuilder ChangeBuilder;

/* Borrows all three. */
ChangeBuilder *change_builder_new(Pg *pg, const ApplyConfig *config, const RuleFile *rules);
/* Frees the tables and statement templates that its changes point to, so none of those changes may
 * still be in use. Accepts NULL. */
void change_builder_free(ChangeBuilder *builder);
/* Whether it holds so much memory that its owner should replace it. */
bool change_builder_is_oversized(const ChangeBuilder *builder);

/* As table_cache_check_rules(). */
bool change_builder_check_rules(ChangeBuilder *builder, Error *err);
/* Lends a table, also one that the target lacks. Returns NULL after an error. */
const TargetTable *change_builder_table(ChangeBuilder *builder, LcrTable name, Error *err);
/* Makes it load each table again, as after DDL. The tables that it has lent stay valid. */
void change_builder_invalidate_tables(ChangeBuilder *builder);
/* As table_overrides_complete_key(), for an LCR of any op. Only a row sets `*changed`. */
bool change_builder_complete_key(ChangeBuilder *builder, Lcr *lcr, Arena *arena, bool *changed,
                                 Error *err);

/* Appends the LCR's changes, if it has any, to `txn`. Unless it `runs`, they only carry its
 * dependency keys. An LCR that does not match the target is not an error here: it becomes the
 * transaction's `failure`. `template` is as for binder_bind_packed(). */
bool change_builder_add(ChangeBuilder *builder, const Lcr *lcr, TemplateId template, bool runs,
                        Txn *txn, Error *err);
/* The same for DDL and for the rest of its transaction, which only the server that runs the DDL can
 * bind; see ddl_changes.h. */
bool change_builder_add_unbound(ChangeBuilder *builder, const Lcr *lcr, bool runs, Txn *txn,
                                Error *err);
/* Appends what follows a transaction's last LCR: the precommit handler and the deferred checks. */
void change_builder_end_txn(ChangeBuilder *builder, Txn *txn);
/* Forgets the open transaction, which is not going to end. */
void change_builder_abandon_txn(ChangeBuilder *builder);
