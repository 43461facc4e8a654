#include "capture/tables/table_policy.h"

#include "capture/source/change_source.h"
#include "capture/tables/swap.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "rules/rename_guard.h"
#include "rules/renames.h"
#include "rules/rule_check.h"

DecisionInput table_policy_decision_input(const Source *source)
{
    /* `copy: false` applies only to the tables that exist when the stream begins. */
    return (DecisionInput){.rules = &source->loader->current,
                           .source = source->config->name,
                           .replica_identity = source->config->capture.replica_identity,
                           .copies = source->slot_ready || source->copies,
                           .has_old_rows = source->method->has_old_rows};
}

bool table_policy_needs_history(const Source *source)
{
    return source->loader->current.version || source->config->apply.rules;
}

bool table_policy_read_history(Source *source, uint32_t relid, Arena *arena, NameHistory *history,
                               Error *err)
{
    *history = (NameHistory){0};
    if (!relid || !table_policy_needs_history(source))
        return true;
    PGresult *result =
        pg_query_prepared(&source->pg, "SELECT millrace.name_history_json($1, $2) AS history",
                          PG_ARGS(source->config->name, pg_number(relid).text), err);
    if (!result)
        return false;
    *history = name_history_parse(pg_text(result, 0, "history"), arena);
    PQclear(result);
    return true;
}

static bool has_same_columns(const Relation *relation, const TableDef *table, Arena *arena)
{
    LcrNames columns = table_def_columns(table, arena);
    if (columns.count != relation->column_count)
        return false;
    for (size_t i = 0; i < columns.count; i++)
        if (strcmp(columns.names[i], relation->columns[i].name) != 0)
            return false;
    return true;
}

/* A change from the table as it is now, with whole old rows, lacks nothing that a copy has. */
static bool copy_helps(const Relation *relation, const TableDef *now, const Policy *policy,
                       Arena *arena)
{
    Error ignored;
    if (!now->name.table)
        return false;
    if (now->full && relation->identity_is_full && has_same_columns(relation, now, arena))
        return false;
    return rule_check_table(policy, now, &ignored);
}

/* Finds the policy for the table's current columns, which fails if a hidden one is still renamed,
 * and extends it to the names that the columns have in `relation`. */
static bool hide_interim_names(const DecisionInput *input, const Relation *relation,
                               const TableState *table, Arena *arena, Policy *policy, Error *err)
{
    LcrNames columns = table_def_columns(&table->now, arena);
    Policy current;
    if (!table_decision_policy_at(input, table, table->now.name, columns, arena, &current, err))
        return false;
    /* The table may have had another name too. */
    if (!table_decision_policy_at(input, table, relation->name, columns, arena, policy, err))
        return false;
    const RenameCheck tracked = {.known = table_decision_known_names(table, &current, arena),
                                 .policy = &current,
                                 .now = &table->now};
    *policy = rename_guard_hide_interim_names(&tracked, *policy, relation_columns(relation, arena),
                                              arena);
    return true;
}

/* If the rules copy none of its rows, the next decision drops the request. No copy would then make
 * up for the changes that were skipped. */
static bool will_be_copied(const DecisionInput *input, const TableState *table, Arena *arena)
{
    TableDecision decision;
    Error ignored;
    if (!copy_state_awaits_copy(table->state))
        return false;
    return !table->now.name.table ||
           !table_decision_make(input, table, arena, &decision, &ignored) ||
           decision.event != COPY_EVENT_ADMITTED_WITHOUT_COPY;
}

static bool make_policy(Source *source, bool before_copy, const Relation *relation,
                        const TableState *table, Arena *arena, RelationPolicy *out, Error *err)
{
    DecisionInput input = table_policy_decision_input(source);
    *out = (RelationPolicy){.root = table->merged.ancestor_count ? table->merged.ancestors[0]
                                                                 : (LcrTable){0},
                            .key = table->now.key,
                            .key_added_at = table->key_added_at,
                            .past_outputs = table->past_outputs,
                            .is_known = table->state != COPY_STATE_UNKNOWN,
                            .awaits_copy = will_be_copied(&input, table, arena),
                            .is_renamed = !lcr_same_table(table->known.name, relation->name),
                            .is_orphaned = table_decision_is_orphaned(&input, table, arena)};
    if (out->is_orphaned) {
        log_warning("skipping the last changes of table %s: it was dropped, and the rules that "
                    "it had are gone",
                    quote_table_label(arena, relation->name.schema, relation->name.table));
        return true;
    }
    if (!table_decision_policy_at(&input, table, relation->name, relation_columns(relation, arena),
                                  arena, &out->policy, err)) {
        if (!before_copy || !table->now.name.table)
            return false;
        if (!hide_interim_names(&input, relation, table, arena, &out->policy, err))
            return false;
    }
    out->is_swapped_in = out->is_known && swap_needs_copy_since_decision(source, table);
    out->is_gone = !table->now.name.table;
    out->copy_helps = copy_helps(relation, &table->now, &out->policy, arena);
    return true;
}

static bool load_policy(Source *source, bool before_copy, const Relation *relation, uint64_t xid,
                        Arena *arena, RelationPolicy *out, Error *err)
{
    TableState table;
    if (!table_state_await(source, relation->relid, xid, arena, &table, err))
        return false;
    if (!xid)
        return make_policy(source, before_copy, relation, &table, arena, out, err);
    if (name_history_knows(&table.history, relation->name, relation_columns(relation, arena)) &&
        make_policy(source, before_copy, relation, &table, arena, out, err))
        return true;

    /* The catalog may not show yet what the transaction has done to the names. */
    if (!table_state_await_commit(source, xid, err))
        return false;
    if (!table_state_read(source, relation->relid, arena, &table, err))
        return false;
    return make_policy(source, before_copy, relation, &table, arena, out, err);
}

bool table_policy_load(Source *source, const Relation *relation, uint64_t xid, Arena *arena,
                       RelationPolicy *out, Error *err)
{
    return load_policy(source, false, relation, xid, arena, out, err);
}

bool table_policy_load_before_copy(Source *source, const Relation *relation, uint64_t xid,
                                   Arena *arena, RelationPolicy *out, Error *err)
{
    return load_policy(source, true, relation, xid, arena, out, err);
}
