#include "capture/ddl/type_users.h"

#include "capture/ddl/hidden_values.h"
#include "capture/tables/table_policy.h"
#include "rules/renames.h"
#include "rules/sql/ddl_rewrite.h"
#include "rules/type_ddl.h"

/* If no rule hides anything, former names do not matter, and a type may have thousands of users. */
static bool hides_anything(const RuleFile *rules)
{
    for (const Rule *rule = rules->positive; rule; rule = rule->next)
        if (rule->steps || rule_restricts(rule))
            return true;
    return rules->negative != NULL;
}

/* Finds the policy that a type's user has by its former names, and whether that or `named`, the
 * policy for its name in the event, hides every column of the type. */
static bool find_user_policy(TableSync *sync, const TypeUser *user, const Policy *named,
                             Arena *arena, Policy *policy, bool *is_hidden, Error *err)
{
    Source *source = sync->source;
    const RuleFile *rules = &source->loader->current;
    EventTable names = {.uses_latest_names = user->table_def.partitioned ||
                                             table_sync_awaits_copy(sync, user->relid)};
    if (named->ops && hides_anything(rules) &&
        !table_policy_read_history(source, user->relid, arena, &names.history, err))
        return false;
    TableDef table = user->table_def;
    FormerNames formers = name_history_formers(&names.history, table.name, (LcrNames){0}, arena);
    EffectiveRules effective = renames_follow(rules, &table, source->config->name, formers, arena);
    *policy = effective.policy;
    /* The table may get its old name back, and readers then need what its old rules pass. */
    if (effective.lost) {
        table.name = effective.lost_name;
        *policy = policy_for(rules, &table, source->config->name, arena);
    }
    *is_hidden = (named->ops && !policy->ops) ||
                 hidden_values_cover(&names, named, user->columns, arena) ||
                 hidden_values_cover(&names, policy, user->columns, arena);
    return true;
}

bool type_users_find(TableSync *sync, uint64_t xid, DdlEvent *event, Arena *arena, TableDefs *users,
                     Error *err)
{
    Source *source = sync->source;
    const RuleFile *rules = &source->loader->current;
    bool is_type = !event->lcr.table;
    bool renames = is_type && event->users.count && ddl_renames_label(&event->lcr, arena);
    /* A table or a column may have been renamed in the event's own transaction. */
    if (event->users.count && rules->version && !table_state_await_commit(source, xid, err))
        return false;
    *users = (TableDefs){.tables = ARENA_NEW(arena, TableDef, event->users.count)};
    for (const TypeUser *user = event->users.items; user < event->users.items + event->users.count;
         user++) {
        Policy named = policy_for(rules, &user->table_def, source->config->name, arena);
        Policy policy;
        bool is_hidden;
        if (!find_user_policy(sync, user, &named, arena, &policy, &is_hidden, err))
            return false;
        bool differs = false;
        for (size_t i = 0; renames && i < user->columns.names.count; i++)
            differs |= type_ddl_label_affects_rows(&policy, user->columns.names.names[i]);
        if (differs && !table_sync_awaits_copy(sync, user->relid) &&
            !table_sync_request_copy_after_rewrite(sync, user->relid, xid, err))
            return false;
        if (is_hidden)
            continue;
        users->tables[users->count++] = user->table_def;
        if (is_type && policy.ops && table_sync_awaits_copy(sync, user->relid))
            lcr_tables_add(&lcr_ddl(&event->lcr)->awaiting_copy,
                           (LcrTableEntry){.name = user->table_def.name}, arena);
    }
    return true;
}
