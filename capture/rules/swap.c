#include "capture/rules/swap.h"

#include "capture/rules/warden.h"
#include "capture/sql.h"
#include "common/pg/quote.h"
#include "common/text.h"

static bool passes_ddl(const RuleFile *file, const Outline *table, const char *source)
{
    Lcr ddl = {
        .op = LCR_DDL, .source = source, .schema = table->name.schema, .table = table->name.table};
    const Rule *rule = policy_find_ddl_rule(file, table, &ddl);
    return rule && !rule->negative && rule->execute;
}

/* Whether the table was published all along, by the same rules, and its rename with it. */
static bool was_published_alike(const Source *source, const Outline *was, const Outline *is)
{
    const RuleFile *rules = &source->book->current;
    const char *name = source->config->name;
    Arena arena = {0};
    Policy before = policy_for(rules, was, name, &arena);
    Policy after = policy_for(rules, is, name, &arena);
    bool alike = before.count == after.count && passes_ddl(rules, was, name);
    for (size_t i = 0; alike && i < after.count; i++)
        alike = before.rules[i] == after.rules[i];
    arena_free(&arena);
    return source->config->capture.ddl && source->has_event_triggers && (alike || !after.ops);
}

static bool needs_copy(const Source *source, const Dossier *d, bool of_root)
{
    LcrTable from;
    Outline was = d->now;
    if (!d->now.name.table || !name_history_is_swapped_in(&d->history, of_root, &from))
        return false;
    if (of_root)
        was = (Outline){d->now.name, &from, 1};
    else
        was.name = from;
    return !was_published_alike(source, &was, &d->now);
}

bool swap_is_due_a_copy(const Source *source, const Dossier *d)
{
    bool has_new_root = d->known.ancestor_count && d->now.ancestor_count &&
                        !lcr_same_table(d->known.ancestors[0], d->now.ancestors[0]);
    return (!lcr_same_table(d->known.name, d->now.name) && needs_copy(source, d, false)) ||
           (has_new_root && needs_copy(source, d, true));
}

bool swap_copy_again(Source *source, Roster *roster, uint32_t relid, Error *err)
{
    roster_mute(roster, relid);
    return pg_run(&source->pg, sql_table_copy_again,
                  PG_ARGS(source->config->name, pg_number(relid).text), err);
}

/* A notice has no relid for a partitioned table, nor for one that it drops. */
static bool find_relid(Source *source, const Lcr *lcr, uint64_t scn, bool is_gone, uint32_t *relid,
                       Error *err)
{
    PGresult *result = pg_query_often(&source->pg, sql_name_holder,
                                      PG_ARGS(source->config->name, lcr->schema, lcr->table,
                                              pg_number(scn).text, is_gone ? "t" : "f"),
                                      err);
    if (!result)
        return false;
    *relid = PQntuples(result) ? (uint32_t)pg_integer(result, 0, "relid") : 0;
    PQclear(result);
    return true;
}

/* If the transaction that drops a table also swaps another in, the target sets the old rows aside
 * first. millrace.definition() has the new table filled from them, by this name. */
static bool set_rows_aside(Source *source, uint32_t relid, Publisher *publisher, const Lcr *drop,
                           Arena *arena, Error *err)
{
    uint32_t heir;
    Dossier *d;
    size_t count;
    if (!find_relid(source, drop, publisher->framing.position.scn, false, &heir, err))
        return false;
    if (!heir || heir == relid)
        return true;
    if (!dossier_read(&source->pg, source->config->name, heir, arena, &d, &count, err))
        return false;
    Outline table = {{drop->schema, drop->table}};
    /* By the heir's former names, a reader that has that table already leaves this out. */
    Formers formers = name_history_formers(&d->history, table.name, (LcrNames){0}, arena);
    formers_add(&formers, (Former){FORMER_DEFINITION, table.name}, arena);
    Lcr lcr = *drop;
    lcr.command = "ALTER TABLE";
    lcr.former = formers_write(formers, &(Rule){0}, arena);
    lcr.sql =
        arena_format(arena, "CREATE TEMP TABLE millrace_replaced_%u ON COMMIT DROP AS TABLE %s",
                     relid, quote_table(arena, drop->schema, drop->table));
    const RuleFile *rules = &source->book->current;
    Policy rows = policy_for(rules, &table, source->config->name, arena);
    Ruling ruling = policy_decide_ddl(rules, &table, &rows, &lcr, arena);
    for (Product *product = ruling.products; product; product = product->next)
        if (!publisher_add(publisher, &product->lcr, err))
            return false;
    return true;
}

/* Any apply's rules may have kept the table out so far, and an apply cannot ask for a copy. But in
 * a pair a copy is parked while the table is written to, so there it is sent only where rules are
 * known. An apply that needs the definition all the same parks it. */
static bool copy_for_readers(Source *source, Roster *roster, const Dossier *d, const Lcr *framing,
                             Lcr *create, Error *err)
{
    bool is_paired;
    if (!pg_ask(&source->pg, "SELECT millrace.is_two_way()", NULL, &is_paired, err))
        return false;
    if (!is_paired || swap_is_due_a_copy(source, d) ||
        (source->config->apply.rules && !framing->origin))
        return swap_copy_again(source, roster, d->relid, err);
    create->problem =
        "the table was swapped in on one side of a pair, which sends no copy of it. "
        "Accept the statement with \"errors edit --sql\", retry, and resync the table";
    return true;
}

bool swap_note_ddl(Source *source, Roster *roster, uint32_t relid, Publisher *publisher, Lcr *lcr,
                   Arena *arena, Error *err)
{
    const Lcr *now = &publisher->framing;
    bool drops = text_same(lcr->command, "DROP TABLE");
    if (!lcr->schema || !lcr->table)
        return true;
    if (!warden_await_commit(source, now->xid, err) ||
        (!relid && !find_relid(source, lcr, now->position.scn, drops, &relid, err)))
        return false;
    if (!relid)
        return true;
    Dossier *d;
    size_t count;
    if (!dossier_read(&source->pg, source->config->name, relid, arena, &d, &count, err))
        return false;
    Formers marks = formers_read(lcr->former, arena);
    Formers formers =
        name_history_formers(&d->history, (LcrTable){lcr->schema, lcr->table}, lcr->columns, arena);
    for (size_t i = 0; i < marks.count; i++)
        formers_add(&formers, marks.items[i], arena);
    if (marks.count && text_same(lcr->command, "CREATE TABLE"))
        name_history_add_replaced(&d->history, lcr->columns, &formers, arena);
    lcr->former = formers_write(formers, &(Rule){0}, arena);
    if (!marks.count)
        return !drops || !formers_have(formers, FORMER_SWAPPED_OUT) ||
               set_rows_aside(source, relid, publisher, lcr, arena, err);
    return !text_same(lcr->command, "CREATE TABLE") ||
           copy_for_readers(source, roster, d, now, lcr, err);
}
