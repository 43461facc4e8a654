#include "capture/ddl/ddl_swap.h"

#include "capture/publish/capture_rules.h"
#include "capture/sql.h"
#include "capture/tables/swap.h"
#include "common/pg/quote.h"
#include "common/text.h"

bool ddl_swap_find_relid(Source *source, const Lcr *lcr, uint64_t scn, bool is_gone,
                         uint32_t *relid, Error *err)
{
    PGresult *result = pg_query_prepared(&source->pg, sql_name_holder,
                                         PG_ARGS(source->config->name, lcr->schema, lcr->table,
                                                 pg_number(scn).text, is_gone ? "t" : "f"),
                                         err);
    if (!result)
        return false;
    *relid = PQntuples(result) ? (uint32_t)pg_integer(result, 0, "relid") : 0;
    PQclear(result);
    return true;
}

/* If the transaction that drops a table also swaps another in, the target first saves the old rows.
 * The definition of the new table fills it from them, and relies on this temporary table's name. */
static bool save_replaced_rows(Source *source, Publisher *publisher, uint32_t relid,
                               const Lcr *drop, Arena *arena, Error *err)
{
    uint32_t successor_relid;
    if (!ddl_swap_find_relid(source, drop, publisher->txn.position.scn, false, &successor_relid,
                             err))
        return false;
    if (!successor_relid || successor_relid == relid)
        return true;
    TableState successor;
    if (!table_state_read(source, successor_relid, arena, &successor, err))
        return false;

    TableDef table = {.name = {.schema = drop->schema, .table = drop->table}};
    /* A reader that already has the successor recognizes its former names, and skips this. */
    FormerNames formers =
        name_history_formers(&successor.history, table.name, (LcrNames){0}, arena);
    formers_add(&formers, (FormerName){.kind = FORMER_DEFINITION, .table = table.name}, arena);
    Lcr lcr = *drop;
    lcr.former = formers_write(formers, &(Rule){0}, arena);
    lcr_ddl(&lcr)->command = "ALTER TABLE";
    lcr_ddl(&lcr)->sql =
        arena_format(arena, "CREATE TEMP TABLE millrace_replaced_%u ON COMMIT DROP AS TABLE %s",
                     relid, quote_table(arena, drop->schema, drop->table));
    const RuleFile *rules = &source->loader->current;
    Policy rows = policy_for(rules, &table, source->config->name, arena);
    RuleResult result = policy_decide_ddl(rules, &table, &rows, &lcr, arena);
    return capture_rules_publish_result(publisher, result, err);
}

/* The copy is requested at once, since a foreign key that is added later in the transaction must
 * not rely on the table's rows. Without a copy, the definition gets a problem. Only an apply whose
 * rules capture does not know meets that; the others skip the definition. */
static bool request_copy_or_refuse(TableSync *sync, const TableState *table, Lcr *create,
                                   Error *err)
{
    Source *source = sync->source;
    bool has_rules = source->loader->current.version || source->config->apply.rules;
    if (swap_is_in_place(table) ? swap_needs_copy(source, table) : has_rules)
        return table_sync_request_copy(sync, table->relid, err);
    lcr_ddl(create)->problem =
        "the table was swapped in, and capture sends no copy of it, as its configuration lacks "
        "this apply's rules. Accept the statement with \"errors edit --sql\", retry, and resync "
        "the table; if that copy is parked, its hint says what to choose";
    return true;
}

bool ddl_swap_prepare(TableSync *sync, Publisher *publisher, uint32_t relid, bool may_be_swap,
                      Lcr *lcr, Arena *arena, Error *err)
{
    Source *source = sync->source;
    const LcrDdl *ddl = lcr_ddl(lcr);
    bool drops = text_same(ddl->command, "DROP TABLE");
    if (!lcr->schema || !lcr->table)
        return true;
    if (!table_state_await_commit(source, publisher->txn.xid, err))
        return false;
    if (!relid &&
        !ddl_swap_find_relid(source, lcr, publisher->txn.position.scn, drops, &relid, err))
        return false;
    if (!relid)
        return true;
    TableState table;
    if (!table_state_read(source, relid, arena, &table, err))
        return false;

    /* The event trigger marks the statements that define a table which was swapped in. */
    FormerNames marks = formers_read(lcr->former, arena);
    bool creates_swapped_in = may_be_swap && marks.count && text_same(ddl->command, "CREATE TABLE");
    LcrTable name = {.schema = lcr->schema, .table = lcr->table};
    FormerNames formers = name_history_formers(&table.history, name, ddl->columns, arena);
    for (size_t i = 0; i < marks.count; i++)
        formers_add(&formers, marks.items[i], arena);
    if (creates_swapped_in)
        name_history_add_replaced(&table.history, ddl->columns, &formers, arena);
    lcr->former = formers_write(formers, &(Rule){0}, arena);

    if (creates_swapped_in)
        return request_copy_or_refuse(sync, &table, lcr, err);
    if (drops && !marks.count && formers_have(formers, FORMER_SWAPPED_OUT))
        return save_replaced_rows(source, publisher, relid, lcr, arena, err);
    return true;
}
