#include "apply/bind/ddl_changes.h"

#include "apply/bind/ddl_parts.h"
#include "apply/bind/dependency.h"
#include "apply/sql.h"
#include "common/format/lcr_text.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/quote.h"
#include "rules/former_names.h"

#include <string.h>

/* Returns the LCR's table with nothing but its name and id, or NULL if the LCR has no table. */
static const TargetTable *name_only_table(const Lcr *lcr, Txn *txn)
{
    if (!lcr->table)
        return NULL;
    LcrTable name = {.schema = lcr->schema, .table = lcr->table};
    const TargetTable *last = txn->last_change ? txn->last_change->table : NULL;
    if (last && !last->version && lcr_same_table(last->name, name))
        return last;
    TargetTable *table = ARENA_NEW(&txn->arena, TargetTable, 1);
    table->id = table_id_of(name);
    table->name = (LcrTable){.schema = arena_string(&txn->arena, name.schema),
                             .table = arena_string(&txn->arena, name.table)};
    return table;
}

/* DDL stays in order with all other DDL, and with the rows whose meaning it may change. */
static bool list_ddl_keys(Pg *pg, const Lcr *lcr, BoundChange *change, Arena *arena, Error *err)
{
    const LcrDdl *ddl = lcr_ddl(lcr);
    /* DDL on a schema or a type affects rows only if it changes names or the text of values. A
     * false match costs only parallelism. */
    bool needs_text = strcmp(ddl->command, "ALTER TABLE") == 0 || strcasestr(ddl->sql, "rename") ||
                      strcasestr(ddl->sql, "drop") || strcasestr(ddl->sql, "attribute");
    const char *text = needs_text && strncmp(ddl->command, "CREATE", 6) != 0 ? ddl->sql : "";
    if (!pg_storable_name(pg, &text, arena, err))
        return false;
    PGresult *tables = pg_query_prepared(
        pg, sql_catalog_reach,
        PG_ARGS(lcr->schema ? lcr->schema : "", lcr->table ? lcr->table : "", ddl->command, text),
        err);
    /* No table has a name that the target's encoding cannot represent. */
    if (!tables && strcmp(err->sqlstate, "22P05") != 0)
        return false;
    DepKey *keys = ARENA_NEW(arena, DepKey, 1 + 2 * (size_t)PQntuples(tables));
    change->keys = keys;
    keys[change->key_count++] = dep_key_of_definition(0, KEY_WRITES);
    for (int i = 0; i < PQntuples(tables); i++) {
        uint64_t id = table_id_of((LcrTable){.schema = pg_text(tables, i, "nspname"),
                                             .table = pg_text(tables, i, "relname")});
        keys[change->key_count++] = dep_key_make(id, KEY_WRITES);
        keys[change->key_count++] = dep_key_of_definition(id, KEY_WRITES);
    }
    PQclear(tables);
    return true;
}

/* The tables' keys are not known after DDL, so an LCR counts as writing each of its tables whole.
 */
static void list_whole_table_keys(const Lcr *lcr, BoundChange *change, Arena *arena)
{
    LcrTableList tables = lcr->op == LCR_TRUNCATE ? lcr_truncate(lcr)->tables : (LcrTableList){0};
    DepKey *keys = ARENA_NEW(arena, DepKey, 1 + tables.count);
    change->keys = keys;
    if (change->table)
        keys[change->key_count++] = dep_key_make(change->table->id, KEY_WRITES);
    else if (lcr->op == LCR_MESSAGE)
        keys[change->key_count++] = dependency_tableless_key(lcr);
    for (size_t i = 0; i < tables.count; i++)
        keys[change->key_count++] = dep_key_make(table_id_of(tables.entries[i].name), KEY_WRITES);
}

bool ddl_changes_add_unbound(const BindContext *context, Pg *pg, const Lcr *lcr, Error *err)
{
    Txn *txn = context->txn;
    BoundChange *change = ARENA_NEW(&txn->arena, BoundChange, 1);
    *change = (BoundChange){.stmt = &TEMPLATE_NONE,
                            .table = name_only_table(lcr, txn),
                            .seq = lcr->header.seq,
                            .barrier = true,
                            .unbound = context->runs};
    if (lcr->op != LCR_DDL)
        list_whole_table_keys(lcr, change, &txn->arena);
    else if (!list_ddl_keys(pg, lcr, change, &txn->arena, err))
        return false;
    txn_add(txn, change);
    return true;
}

static void add_call(Txn *txn, BoundChange *call, const Lcr *lcr, const TargetTable *table)
{
    call->table = table;
    call->tableless = !table;
    call->seq = lcr->header.seq;
    txn_add(txn, call);
}

static void add_unreplayable(Txn *txn, const Lcr *lcr, const TargetTable *table)
{
    BoundChange *change = ARENA_NEW(&txn->arena, BoundChange, 1);
    change->stmt = &TEMPLATE_NONE;
    add_call(txn, change, lcr, table);
    Error refusal;
    error_refuse(&refusal, "MR005", "%s cannot be replayed: %s", lcr_ddl(lcr)->command,
                 lcr_ddl(lcr)->problem);
    txn_fail(txn, change, CONFLICT_NONE, &refusal);
}

static void log_skipped(const Lcr *lcr, Arena *arena)
{
    /* Nothing is lost if the target already has the table under its former name. */
    if (formers_have(formers_read(lcr->former, arena), FORMER_DEFINITION))
        return;
    log_info("skipping %s%s%s, as such objects are not replicated", lcr_ddl(lcr)->command,
             lcr->table ? " on " : "",
             lcr->table ? quote_table_label(arena, lcr->schema, lcr->table) : "");
}

/* Returns the `owns` of the LCR's table as SQL, "" if there is none, or NULL after an error. */
static const char *find_owned_sql(const BindContext *context, const Lcr *lcr, Error *err)
{
    if (!context->rules->tables || !lcr->table)
        return "";
    const CachedTable *cached = table_cache_get(
        context->tables, (LcrTable){.schema = lcr->schema, .table = lcr->table}, err);
    if (!cached)
        return NULL;
    return cached->table.missing_error ? "" : cached->owned_sql;
}

bool ddl_changes_add_ddl(const BindContext *context, const Lcr *lcr, const char *handler_sql,
                         Error *err)
{
    assert(context->runs);
    Txn *txn = context->txn;
    Arena *arena = &txn->arena;
    if (lcr_ddl(lcr)->skipped) {
        log_skipped(lcr, arena);
        return true;
    }
    const TargetTable *table = name_only_table(lcr, txn);
    if (lcr_ddl(lcr)->problem && !handler_sql) {
        add_unreplayable(txn, lcr, table);
        return true;
    }
    const char *owned_sql = find_owned_sql(context, lcr, err);
    if (!owned_sql)
        return false;
    const char *apply = context->config->name;
    const char *text = lcr_text(lcr, arena);
    const char *sql =
        handler_sql ? handler_sql : "SELECT millrace.execute_ddl($1::pg_catalog.jsonb)";
    BoundChange *begin = binder_call(
        context->binder, "SELECT millrace.begin_ddl($1, $2, $3, $4, $5, " USER_PATH ")", "ddl",
        PG_ARGS(apply, text, ddl_parts_describe(lcr, arena), owned_sql, handler_sql ? "t" : "f"),
        arena);
    BoundChange *execute = handler_calls_call(context->binder, sql, lcr, NULL, arena);
    BoundChange *end =
        binder_call(context->binder, "SELECT millrace.end_ddl($1, $2, " USER_PATH ")", "ddl",
                    PG_ARGS(apply, text), arena);
    add_call(txn, begin, lcr, table);
    if (lcr_ddl(lcr)->concurrently && !handler_sql)
        add_call(txn,
                 binder_call(context->binder, "SELECT millrace.limit_index_build($1)", "ddl",
                             PG_ARGS(text), arena),
                 lcr, table);
    add_call(txn, execute, lcr, table);
    add_call(txn, end, lcr, table);
    return true;
}

/* The values of sequences stay in order among themselves. Each waits for DDL on its table, but not
 * for the table's rows. */
void ddl_changes_add_sequence(const BindContext *context, const Lcr *lcr)
{
    Txn *txn = context->txn;
    const LcrSequence *sequence = lcr_sequence(lcr);
    const TargetTable *table = name_only_table(lcr, txn);
    BoundChange *call = binder_call(
        context->binder, "SELECT millrace.advance_sequence($1, $2, $3, $4, $5, $6)", "sequence",
        PG_ARGS(lcr->schema, lcr->table, sequence->owner.count ? sequence->owner.names[0] : "",
                sequence->value, lcr_row_text(&sequence->settings, &txn->arena),
                context->config->name),
        &txn->arena);
    DepKey keys[] = {dep_key_of_definition(table->id, KEY_READS),
                     dep_key_make(hash_string(NULL, LCR_SEQUENCE), KEY_WRITES | KEY_ORDERS_ONLY)};
    if (!context->runs)
        call->stmt = &TEMPLATE_NONE;
    call->barrier = false;
    call->keys = arena_copy(&txn->arena, keys, sizeof keys);
    call->key_count = COUNT_OF(keys);
    add_call(txn, call, lcr, table);
}
