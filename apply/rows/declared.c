#include "apply/rows/declared.h"

#include "common/map.h"
#include "common/text.h"

static bool check_columns(const Table *table, LcrNames names, const Node *node, Error *err)
{
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.names[i];
        if (table_find_column(table, name, 0) >= 0)
            continue;
        error_set(err, ERROR_USAGE, "target table %s has no column \"%s\"", table->label, name);
        const char *nearest = NULL;
        for (const Column *c = table->columns; c < table->columns + table->column_count; c++)
            if (!nearest || text_distance(name, c->name) < text_distance(name, nearest))
                nearest = c->name;
        if (nearest)
            error_hint(err,
                       "The nearest is \"%s\". A name with capitals needs SQL's quotes inside "
                       "YAML's: '\"Name\"'.",
                       nearest);
        return document_blame(node, err);
    }
    return true;
}

static bool check_rule(const Table *table, const TableRule *rule, Error *err)
{
    for (ConflictKind kind = CONFLICT_NONE; kind < CONFLICT_KINDS; kind++) {
        for (const Resolver *r = rule->resolvers[kind]; r; r = r->next) {
            const char *by = r->by;
            if (!check_columns(table, r->columns, r->node, err) ||
                !check_columns(table, (LcrNames){&by, by != NULL}, r->node, err))
                return false;
        }
    }
    return check_columns(table, rule->key_columns, rule->node, err) &&
           check_columns(table, rule->compared_columns, rule->node, err);
}

static Constraint constraint_for(const Table *table, const Link *link, Arena *arena)
{
    if (link->kind != LINK_VALUE)
        return (Constraint){link->kind == LINK_PARENT ? CONSTRAINT_LEADER : CONSTRAINT_FOLLOWER,
                            hash_string(link->name, CONSTRAINT_LEADER)};
    uint16_t *columns = ARENA_NEW(arena, uint16_t, link->columns.count);
    Constraint value = {CONSTRAINT_VALUE,
                        hash_string(link->name, CONSTRAINT_VALUE),
                        {columns, 0},
                        .by_value = !table->absence,
                        .name = link->name};
    for (size_t i = 0; i < link->columns.count && !table->absence; i++) {
        columns[value.columns.count++] =
            (uint16_t)table_find_column(table, link->columns.names[i], 0);
        value.by_value &=
            table->columns[columns[i]].canonical && !table->columns[columns[i]].generated;
    }
    return value;
}

/* LCRs name a partition, and people the partitioned table. */
static bool is_meant(const Table *table, TablePattern pattern)
{
    for (size_t i = 0; i < table->ancestor_count; i++)
        if (name_matches(pattern, table->ancestors[i]))
            return true;
    return name_matches(pattern, table->name);
}

bool declared_add(const RuleFile *rules, Table *table, Arena *arena, Error *err)
{
    table->rule = rules->tables;
    while (table->rule && !is_meant(table, table->rule->pattern))
        table->rule = table->rule->next;
    if (table->rule && !table->absence && !check_rule(table, table->rule, err))
        return false;
    if (table->rule)
        table->refuses_duplicates = !table->rule->allow_duplicate_rows;
    for (const Link *link = rules->links; link; link = link->next) {
        if (!is_meant(table, link->pattern))
            continue;
        if (!table->absence && !check_columns(table, link->columns, link->node, err))
            return false;
        Constraint *grown = ARENA_NEW(arena, Constraint, table->constraint_count + 1);
        for (size_t i = 0; i < table->constraint_count; i++)
            grown[i] = table->constraints[i];
        grown[table->constraint_count++] = constraint_for(table, link, arena);
        table->constraints = grown;
    }
    return true;
}
