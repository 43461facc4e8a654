#include "capture/ddl/ddl_references.h"

#include "common/text.h"
#include "rules/references.h"
#include "rules/sql/tokens.h"
#include "rules/transform.h"

/* The table as apply's rules see it. */
static TableDef as_published(const PipelineRules *rules, const TableDef *table, Arena *arena)
{
    LcrTableList list = {0};
    lcr_tables_add(&list, references_new_name(rules->capture, table, rules->header->source, arena),
                   arena);
    return table_def_of_entries(list, arena).tables[0];
}

bool ddl_references_lacks(const PipelineRules *rules, const TableDef *table, Arena *arena)
{
    if (references_leaves_out(rules->capture, table, rules->header, arena))
        return true;
    TableDef published = as_published(rules, table, arena);
    return rules->apply && references_leaves_out(rules->apply, &published, rules->header, arena);
}

static bool may_lack(const PipelineRules *rules, const Reference *reference, Arena *arena)
{
    return reference->is_temporary || reference->is_foreign ||
           ddl_references_lacks(rules, &reference->table_def, arena);
}

/* Finds the relation whose name is at `at`. */
static const Reference *find_named(References list, SqlTokens tokens, size_t at)
{
    LcrTable name = tokens_table(tokens, tokens_name_at(tokens, at));
    for (const Reference *item = list.items; item < list.items + list.count; item++)
        if (text_same(name.table, item->table_def.name.table) &&
            (!name.schema || text_same(name.schema, item->table_def.name.schema) ||
             (item->is_temporary && text_same(name.schema, "pg_temp"))))
            return item;
    return NULL;
}

static bool passes_global_ddl(const RuleFile *file, const LcrHeader *header)
{
    const Rule *rule =
        policy_find_ddl_rule(file, &(TableDef){0}, &(Lcr){.op = LCR_DDL, .header = *header});
    return rule && !rule->negative && rule->execute;
}

bool ddl_references_needs_definition(const PipelineRules *rules, const DdlEvent *event,
                                     Arena *arena)
{
    if (!event->definition_count)
        return false;
    if (event->if_ruled)
        return rules->capture->version || (rules->apply && rules->apply->version);
    if (event->if_partial)
        return !passes_global_ddl(rules->capture, rules->header) ||
               (rules->apply && !passes_global_ddl(rules->apply, rules->header));
    if (table_def_exists(&event->if_left_out))
        return ddl_references_lacks(rules, &event->if_left_out, arena);
    if (!event->place || event->results.temporary_columns.count)
        return true;
    for (size_t i = 0; i < event->parents.count; i++)
        if (may_lack(rules, &event->parents.items[i], arena))
            return true;
    SqlTokens tokens = tokens_of(&event->lcr, arena);
    for (size_t at = 0; at < tokens.count; at++) {
        const Reference *model =
            tokens_is(tokens, at, "like") ? find_named(event->models, tokens, at + 1) : NULL;
        if (model && may_lack(rules, model, arena))
            return true;
    }
    return false;
}

/* A view cannot be created without a column that it reads. A constant in a query may be a value of
 * a masked column; for a plain view the manual says that it is published. */
static bool reads_hidden_column(const PipelineRules *rules, const Reference *read, Arena *arena)
{
    Policy policy = policy_for(rules->capture, &read->table_def, rules->header->source, arena);
    for (size_t i = 0; i < read->columns.count; i++)
        for (size_t k = 0; k < policy.count; k++)
            if (!transform_column_name(policy.rules[k]->steps, read->columns.names[i]))
                return true;
    for (size_t i = 0; i < read->shown.count; i++)
        if (policy_hides(&policy, read->shown.names[i]))
            return true;
    return false;
}

/* `tables` has room for each of the event's references. */
static void add_reference(Lcr *lcr, TableDefs *tables, TableDef table, Arena *arena)
{
    tables->tables[tables->count++] = table;
    lcr_tables_add(&lcr_ddl(lcr)->references, table_def_entry(&table), arena);
}

static void require(const PipelineRules *rules, Lcr *lcr, const Reference *reference, Arena *arena)
{
    LcrTableEntry entry =
        references_new_name(rules->capture, &reference->table_def, rules->header->source, arena);
    lcr_tables_add(&lcr_ddl(lcr)->required, (LcrTableEntry){.name = entry.name}, arena);
}

/* The rules must see a detached partition with the parents that it had. */
static TableDef as_partition_of(TableDef partition, const TableDef *parent, Arena *arena)
{
    partition.ancestor_count = parent->ancestor_count + 1;
    partition.ancestors = ARENA_NEW(arena, LcrTable, partition.ancestor_count);
    for (size_t i = 0; i < parent->ancestor_count; i++)
        partition.ancestors[i] = parent->ancestors[i];
    partition.ancestors[parent->ancestor_count] = parent->name;
    return partition;
}

/* Returns whether the statement's only action links the table with another, or unlinks it. */
static bool add_link(const PipelineRules *rules, DdlEvent *event, TableDefs *tables, Arena *arena)
{
    SqlTokens tokens = tokens_of(&event->lcr, arena);
    size_t at = tokens_table_items(tokens).start;
    at += tokens_is(tokens, at, "no");
    bool is_partition = tokens_is(tokens, at, "attach detach");
    if ((!is_partition && !tokens_is(tokens, at, "inherit")) ||
        tokens_find(tokens, at, ",") < tokens.count)
        return false;
    const Reference *other = find_named(event->linked, tokens, at + 1 + is_partition);
    if (other && is_partition)
        add_reference(&event->lcr, tables,
                      as_partition_of(other->table_def, &event->subject, arena), arena);
    if (other && (is_partition ? other->is_foreign : may_lack(rules, other, arena)))
        require(rules, &event->lcr, other, arena);
    return true;
}

static void take_granted_relation(const PipelineRules *rules, DdlEvent *event, Arena *arena)
{
    LcrTable name = {.schema = event->lcr.schema, .table = event->lcr.table};
    for (const GrantedRelation *granted = event->granted;
         granted < event->granted + event->granted_count; granted++) {
        if (!lcr_same_table(granted->name, name))
            continue;
        event->reads = granted->reads;
        event->users = granted->users;
        /* A renamed table's sequence may have any name on the target. */
        Reference sequence = {.table_def.name = name};
        if (granted->users.count && may_lack(rules, &sequence, arena))
            require(rules, &event->lcr, &sequence, arena);
    }
}

void ddl_references_follow(const PipelineRules *rules, DdlEvent *event, Arena *arena)
{
    Lcr *lcr = &event->lcr;
    LcrDdl *ddl = lcr_ddl(lcr);
    take_granted_relation(rules, event, arena);
    TableDefs tables = {
        .tables = ARENA_NEW(arena, TableDef, event->reads.count + event->referred.count + 1)};
    for (const Reference *read = event->reads.items; read < event->reads.items + event->reads.count;
         read++) {
        if (reads_hidden_column(rules, read, arena)) {
            references_skip(lcr);
            return;
        }
        add_reference(lcr, &tables, read->table_def, arena);
        if (read->is_foreign)
            require(rules, lcr, read, arena);
    }
    bool has_keys = !event->reads.count && !add_link(rules, event, &tables, arena);
    for (size_t i = 0; has_keys && i < event->referred.count; i++) {
        const Reference *referred = &event->referred.items[i];
        if (!referred->foreign_key)
            continue;
        add_reference(lcr, &tables, referred->table_def, arena);
        ddl->foreign_keys = lcr_names_with(ddl->foreign_keys, referred->foreign_key, arena);
    }
    references_follow(rules->capture, tables, lcr, arena);
}
