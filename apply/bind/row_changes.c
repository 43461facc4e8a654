#include "apply/bind/row_changes.h"

#include "apply/bind/dependency.h"
#include "apply/bind/handler_guards.h"
#include "apply/bind/money_conversion.h"

/* Adds a list of handler calls. Each gets the table and the dependency keys of `row`. */
static void add_calls(Txn *txn, BoundChange *first, const BoundChange *row)
{
    for (BoundChange *call = first, *next; call; call = next) {
        BoundChange like_row = *row;
        like_row.stmt = call->stmt;
        like_row.values = call->values;
        next = call->next;
        *call = like_row;
        txn_add(txn, call);
    }
}

/* Deals with an LCR that cannot be applied: the error handler gets it, or the transaction fails. */
static void add_failure(const BindContext *context, const char *error_handler, const Lcr *lcr,
                        BoundChange *row, const Error *refusal)
{
    Arena *arena = &context->txn->arena;
    row->stmt = &TEMPLATE_NONE;
    if (!error_handler) {
        txn_fail(context->txn, row, CONFLICT_NONE, refusal);
        return;
    }
    BoundChange *call =
        handler_calls_call(context->binder, error_handler, lcr,
                           handler_calls_describe(refusal, CONFLICT_NONE, arena), arena);
    add_calls(context->txn, handler_guards_prepend(context->binder, row->table, lcr, call, arena),
              row);
}

/* Adds the handlers' calls, and leaves `row` without a statement if they replace it. If `row` has
 * no statement to begin with, `refusal` says why. */
static void add_handlers(const BindContext *context, const HandlerCalls *handlers, const Lcr *lcr,
                         BoundChange *row, Error *refusal)
{
    Arena *arena = &context->txn->arena;
    /* No handler, not even the error handler, may be given a wrong amount of money. */
    Lcr converted = *lcr;
    if (!money_conversion_convert(row->table, &converted, arena, refusal)) {
        add_failure(context, NULL, lcr, row, refusal);
        return;
    }
    BoundChange *calls = NULL;
    bool can_run = handlers->replaces || row->stmt != &TEMPLATE_NONE;
    if (!can_run ||
        !handler_calls_bind(handlers, context->binder, &converted, arena, &calls, refusal)) {
        add_failure(context, handlers->error_handler, &converted, row, refusal);
        return;
    }
    if (handlers->call)
        calls = handler_guards_prepend(context->binder, row->table, &converted, calls, arena);
    if (handlers->replaces)
        row->stmt = &TEMPLATE_NONE;
    row->error_handler = handlers->error_handler;
    add_calls(context->txn, calls, row);
}

/* The user's handlers get a staged row only when the copy ends, and only if it differs from the
 * table's. Until then the whole LCR is stored for them. */
static HandlerCalls staging_handlers(const CachedTable *cached)
{
    if (!cached->stages_lcrs)
        return (HandlerCalls){0};
    return (HandlerCalls){.call = cached->stage_lcr_sql, .replaces = true};
}

const BoundChange *row_changes_add(const BindContext *context, CachedTable *cached, const Lcr *lcr,
                                   bool key_changed)
{
    Txn *txn = context->txn;
    bool is_staged = lcr->op == LCR_COPY && cached->copy_state == TARGET_COPY_STAGING;
    HandlerCalls handlers =
        is_staged ? staging_handlers(cached) : *table_cache_handlers(context->tables, cached, lcr);
    const TargetTable *table = is_staged ? &cached->stage : &cached->table;
    BoundChange *row;
    Error refusal;
    bool is_bound = binder_bind_packed(context->binder, table, lcr, context->template, &txn->arena,
                                       &row, &refusal);
    assert(is_bound == (row->stmt != &TEMPLATE_NONE));
    if (key_changed) {
        dependency_list_table(table, &txn->arena, row);
        row->barrier = true;
    }
    if (!context->runs)
        row->stmt = &TEMPLATE_NONE;
    else if (handlers.statement_count || handlers.call || handlers.error_handler)
        add_handlers(context, &handlers, lcr, row, &refusal);
    else if (!is_bound)
        add_failure(context, NULL, lcr, row, &refusal);
    txn_add(txn, row);
    return row;
}

bool row_changes_drop_rewritten(const TargetTable *table, LcrNames rewritten, Lcr *lcr,
                                Arena *arena)
{
    LcrNames key = table_key(table, lcr);
    for (size_t i = 0; i < key.count; i++)
        if (lcr_names_include(rewritten, key.names[i]))
            return false;
    LcrRowChange *row = lcr_row(lcr);
    LcrRow old = row->old;
    if (!old.values)
        return true;
    row->old = (LcrRow){.values = ARENA_NEW(arena, LcrValue, old.count)};
    for (size_t i = 0; i < old.count; i++)
        if (!lcr_names_include(rewritten, old.values[i].name))
            row->old.values[row->old.count++] = old.values[i];
    return true;
}
