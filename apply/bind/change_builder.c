#include "apply/bind/change_builder.h"

#include "apply/bind/ddl_changes.h"
#include "apply/bind/dependency.h"
#include "apply/bind/name_escaper.h"
#include "apply/bind/row_changes.h"
#include "apply/bind/table_changes.h"
#include "apply/bind/table_overrides.h"
#include "common/format/lcr_text.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/thread.h"

#include <stdlib.h>
#include <string.h>

/* Each combination of unchanged TOASTed columns needs its own statement template, so their number
 * has no natural bound. */
enum { OVERSIZED_BYTES = 48 * 1024 * 1024 };

struct ChangeBuilder {
    ThreadOwner owner;
    Pg *pg;
    const ApplyConfig *config;
    const RuleFile *rules;
    TableCache *tables;
    Binder *binder;
    NameEscaper name_escaper;

    /* The binder identifies a call by the address of its SQL, so that is built only once. */
    Arena arena;
    Map handler_sql;           /* By the address of a message, DDL or precommit handler. */
    const char *precommit_sql; /* NULL if there is no such handler. */

    /* The state of the open transaction. */
    bool needs_deferred_checks;
    Buffer precommit_argument; /* Empty until one of its LCRs runs. */
    Map rekeyed_tables;        /* The CachedTables whose key columns changed in it, by address. */
};

ChangeBuilder *change_builder_new(Pg *pg, const ApplyConfig *config, const RuleFile *rules)
{
    ChangeBuilder *builder = memory_new(sizeof *builder);
    *builder = (ChangeBuilder){.pg = pg,
                               .config = config,
                               .rules = rules,
                               .tables = table_cache_new(pg, config, rules),
                               .binder = binder_new(),
                               .name_escaper = {.pg = pg, .escapes_roots = !rules->handlers}};
    for (const Handler *handler = rules->handlers; handler; handler = handler->next) {
        if (handler->kind < HANDLER_MESSAGE)
            continue;
        const char *sql = handler_calls_sql(handler, &builder->arena);
        map_put(&builder->handler_sql, (uintptr_t)handler)->pointer = (char *)sql;
        if (handler->kind == HANDLER_PRECOMMIT && !builder->precommit_sql)
            builder->precommit_sql = sql;
    }
    return builder;
}

void change_builder_free(ChangeBuilder *builder)
{
    if (!builder)
        return;
    map_free(&builder->rekeyed_tables);
    buffer_free(&builder->precommit_argument);
    map_free(&builder->handler_sql);
    arena_free(&builder->arena);
    name_escaper_free(&builder->name_escaper);
    binder_free(builder->binder);
    table_cache_free(builder->tables);
    free(builder);
}

bool change_builder_is_oversized(const ChangeBuilder *builder)
{
    return binder_size(builder->binder) + table_cache_unbounded_bytes(builder->tables) >
           OVERSIZED_BYTES;
}

bool change_builder_check_rules(ChangeBuilder *builder, Error *err)
{
    return table_cache_check_rules(builder->tables, err);
}

const TargetTable *change_builder_table(ChangeBuilder *builder, LcrTable name, Error *err)
{
    const CachedTable *cached = table_cache_get(builder->tables, name, err);
    return cached ? &cached->table : NULL;
}

void change_builder_invalidate_tables(ChangeBuilder *builder)
{
    table_cache_invalidate(builder->tables);
}

bool change_builder_complete_key(ChangeBuilder *builder, Lcr *lcr, Arena *arena, bool *changed,
                                 Error *err)
{
    if (!lcr_op_is_row(lcr->op))
        return true;
    const TargetTable *table =
        change_builder_table(builder, (LcrTable){.schema = lcr->schema, .table = lcr->table}, err);
    if (!table)
        return false;
    *changed = table_overrides_complete_key(table, lcr, arena);
    return true;
}

static BindContext context_for(ChangeBuilder *builder, Txn *txn, bool runs)
{
    if (!builder->owner.is_claimed)
        thread_owner_claim(&builder->owner);
    ASSERT_OWNER(&builder->owner);
    return (BindContext){.config = builder->config,
                         .rules = builder->rules,
                         .tables = builder->tables,
                         .binder = builder->binder,
                         .txn = txn,
                         .runs = runs};
}

/* Returns NULL if `handler` is NULL. */
static const char *sql_of(const ChangeBuilder *builder, const Handler *handler)
{
    if (!handler)
        return NULL;
    const char *sql = map_get(&builder->handler_sql, (uintptr_t)handler).pointer;
    assert(sql);
    return sql;
}

/* Remembers the row's key columns, and returns whether the table's previous row had others. The
 * same row then has two different dependency keys. That happens when the source's replica identity
 * changes, or the columns of a table without a key do. */
static bool track_key_columns(ChangeBuilder *builder, CachedTable *cached, const Lcr *lcr)
{
    const LcrRowChange *change = lcr_row(lcr);
    LcrNames key = table_key(&cached->table, lcr);
    const LcrRow *row = change->old.values ? &change->old : &change->new;
    uint64_t signature = key.count;
    for (size_t i = 0; i < (key.count ? key.count : row->count); i++)
        signature = hash_string(key.count ? key.names[i] : row->values[i].name, signature);
    bool changed = cached->has_key_signature && signature != cached->key_signature;
    cached->has_key_signature = true;
    cached->key_signature = signature;
    if (changed)
        map_put(&builder->rekeyed_tables, (uintptr_t)cached)->pointer = cached;
    return changed;
}

static void add_row(ChangeBuilder *builder, const BindContext *context, CachedTable *cached,
                    const Lcr *lcr)
{
    bool key_changed = track_key_columns(builder, cached, lcr);
    const BoundChange *row = row_changes_add(context, cached, lcr, key_changed);
    builder->needs_deferred_checks |= row->stmt->records_for_checks;
}

static bool add_row_awaiting_copy(ChangeBuilder *builder, const BindContext *context,
                                  CachedTable *cached, const Lcr *lcr, Error *err)
{
    LcrNames rewritten;
    if (!table_cache_rewritten_columns(builder->tables, cached, &rewritten, err))
        return false;
    Lcr reduced = *lcr;
    BindContext without_template = *context;
    without_template.template = (TemplateId){0};
    if (row_changes_drop_rewritten(&cached->table, rewritten, &reduced, &context->txn->arena))
        add_row(builder, &without_template, cached, &reduced);
    return true;
}

/* Adds a row, or either end of a copy. */
static bool add_to_table(ChangeBuilder *builder, const BindContext *context, const Lcr *lcr,
                         Error *err)
{
    const TxnHead *head = &context->txn->head;
    CachedTable *cached = table_cache_get(
        builder->tables, (LcrTable){.schema = lcr->schema, .table = lcr->table}, err);
    if (!cached)
        return false;
    if (table_supersedes_entry(&cached->table, head->entry))
        return true;
    if (context->runs &&
        !table_cache_record_writer(builder->tables, cached, lcr, head->queued, err))
        return false;
    if (lcr_op_is_dml(lcr->op) && lcr_row(lcr)->awaits_copy)
        return add_row_awaiting_copy(builder, context, cached, lcr, err);
    if (lcr->op == LCR_COPY_BEGIN)
        table_changes_add_copy_begin(context, cached, lcr);
    else if (lcr->op == LCR_COPY_END)
        table_changes_add_copy_end(context, cached, lcr);
    else
        add_row(builder, context, cached, lcr);
    return true;
}

static void add_with_key(Txn *txn, BoundChange *change, DepKey key)
{
    change->keys = arena_copy(&txn->arena, &key, sizeof key);
    change->key_count = 1;
    txn_add(txn, change);
}

static void refuse_tableless(const Lcr *lcr, Error *err)
{
    if (lcr->op == LCR_INVALID) {
        error_refuse(err, "MR003", "the record cannot be used: %s",
                     lcr_invalid(lcr)->problem ? lcr_invalid(lcr)->problem : "it is not an LCR");
        error_hint(err, "Enqueue a corrected one and delete this entry, or make it an LCR with "
                        "\"millrace errors edit\".");
        return;
    }
    error_refuse(err, "MR004", "no handler takes a message with prefix \"%s\"",
                 lcr_message(lcr)->prefix);
    error_hint(err, "Add one under handlers.message in the rule file. To do without messages, skip "
                    "this one, and add the negative rule \"- ops: [message]\".");
}

/* Adds a message or an invalid record. Either fails its transaction unless a handler takes it. */
static void add_tableless(const ChangeBuilder *builder, const BindContext *context, const Lcr *lcr)
{
    Txn *txn = context->txn;
    const char *sql = NULL;
    if (context->runs && lcr->op == LCR_MESSAGE)
        sql = sql_of(builder,
                     handler_for_message(builder->rules->handlers, lcr_message(lcr)->prefix));
    BoundChange nothing = {.stmt = &TEMPLATE_NONE, .seq = lcr->header.seq};
    BoundChange *change = sql ? handler_calls_call(builder->binder, sql, lcr, NULL, &txn->arena)
                              : arena_copy(&txn->arena, &nothing, sizeof nothing);
    change->tableless = true;
    add_with_key(txn, change, dependency_tableless_key(lcr));
    if (sql || !context->runs)
        return;
    Error refusal;
    refuse_tableless(lcr, &refusal);
    txn_fail(txn, change, CONFLICT_NONE, &refusal);
}

/* The precommit handler is told of a source transaction by the first of its LCRs that runs. */
static void prepare_precommit(ChangeBuilder *builder, const Lcr *lcr, const Txn *txn)
{
    if (!builder->precommit_sql || builder->precommit_argument.length || !txn->head.is_source_txn)
        return;
    static const char *const names[] = {"source", "scn", "xid", "time", "origin", "tag"};
    Arena arena = {0};
    LcrValue values[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = lcr_field(lcr, names[i], &arena);
        values[i] = lcr_value(names[i], 0, text, text ? strlen(text) : 0);
        if (text && (strcmp(names[i], "scn") == 0 || strcmp(names[i], "xid") == 0))
            values[i].kind = VALUE_NUMBER;
    }
    lcr_write_row(&builder->precommit_argument,
                  &(LcrRow){.values = values, .count = COUNT_OF(values)});
    arena_free(&arena);
}

bool change_builder_add(ChangeBuilder *builder, const Lcr *lcr, TemplateId template, bool runs,
                        Txn *txn, Error *err)
{
    BindContext context = context_for(builder, txn, runs);
    context.template = template;
    if (!lcr_check_op(lcr, err))
        return false;
    /* Of a row, only the values reach the target, unless a handler gets the whole LCR. */
    Lcr escaped;
    if (runs && (!lcr_op_is_row(lcr->op) || builder->rules->handlers)) {
        escaped = *lcr;
        if (!name_escaper_apply(&builder->name_escaper, &escaped, &txn->arena, err))
            return false;
        lcr = &escaped;
    }
    bool is_ignored = lcr->op == LCR_HEARTBEAT || (lcr->op == LCR_DDL && lcr_ddl(lcr)->skipped);
    if (runs && !is_ignored)
        prepare_precommit(builder, lcr, txn);
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY_BEGIN:
    case LCR_COPY:
    case LCR_COPY_END:
        return add_to_table(builder, &context, lcr, err);
    case LCR_TRUNCATE:
        return table_changes_add_truncate(&context, lcr, &builder->needs_deferred_checks, err);
    case LCR_DDL:
        if (!runs)
            return change_builder_add_unbound(builder, lcr, false, txn, err);
        return ddl_changes_add_ddl(
            &context, lcr, sql_of(builder, handler_for_ddl(builder->rules->handlers, lcr)), err);
    case LCR_SEQUENCE:
        ddl_changes_add_sequence(&context, lcr);
        break;
    case LCR_MESSAGE:
    case LCR_INVALID:
        add_tableless(builder, &context, lcr);
        break;
    case LCR_HEARTBEAT:
    case LCR_OTHER:
        break;
    }
    return true;
}

bool change_builder_add_unbound(ChangeBuilder *builder, const Lcr *lcr, bool runs, Txn *txn,
                                Error *err)
{
    BindContext context = context_for(builder, txn, runs);
    if (!lcr_check_op(lcr, err))
        return false;
    if (!ddl_changes_add_unbound(&context, builder->pg, lcr, err))
        return false;
    if (runs)
        prepare_precommit(builder, lcr, txn);
    /* Only the server will know whether the table has any. */
    builder->needs_deferred_checks = true;
    return true;
}

static void reset_txn_state(ChangeBuilder *builder)
{
    builder->needs_deferred_checks = false;
    buffer_clear(&builder->precommit_argument);
    if (builder->rekeyed_tables.count)
        map_clear(&builder->rekeyed_tables);
}

/* The key makes the calls run in source order, but holds nothing behind a parked transaction. */
static void add_precommit(const ChangeBuilder *builder, Txn *txn)
{
    assert(builder->precommit_sql);
    const Buffer *argument = &builder->precommit_argument;
    BoundChange *call = binder_handler(builder->binder, builder->precommit_sql, 1, &txn->arena);
    call->values[0] = arena_text(&txn->arena, argument->data, argument->length);
    add_with_key(txn, call,
                 dep_key_make(hash_string(NULL, HANDLER_PRECOMMIT), KEY_WRITES | KEY_ORDERS_ONLY));
}

static BoundChange *bind_deferred_checks(const ChangeBuilder *builder, Arena *arena)
{
    const char *keys_only = "SELECT * FROM millrace.run_deferred_checks(false, NULL)";
    if (!builder->config->enforce_foreign_keys)
        return binder_check(builder->binder, keys_only, keys_only, arena);
    return binder_check(builder->binder,
                        "SELECT * FROM millrace.run_deferred_checks(true, " USER_PATH ")",
                        "SELECT WHERE NOT millrace.pass_shared_checks(" USER_PATH ")", arena);
}

void change_builder_end_txn(ChangeBuilder *builder, Txn *txn)
{
    if (builder->precommit_argument.length)
        add_precommit(builder, txn);
    if (builder->needs_deferred_checks)
        txn_add(txn, bind_deferred_checks(builder, &txn->arena));
    reset_txn_state(builder);
}

void change_builder_abandon_txn(ChangeBuilder *builder)
{
    /* The barrier for a change of key columns is lost with the transaction. A signature that
     * matches no row makes the table's next row a barrier instead. */
    const Map *rekeyed = &builder->rekeyed_tables;
    for (size_t i = 0; i < rekeyed->capacity; i++) {
        CachedTable *cached = rekeyed->slots[i].value.pointer;
        if (cached)
            cached->key_signature = ~cached->key_signature;
    }
    reset_txn_state(builder);
}
