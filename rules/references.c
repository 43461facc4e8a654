#include "rules/references.h"

#include "common/pg/quote.h"
#include "rules/sql/foreign_keys.h"
#include "rules/sql/lexer.h"
#include "rules/transform.h"

static const Rule *rule_for_rows(const RuleFile *file, const TableDef *table, const char *source,
                                 Arena *arena)
{
    Policy policy = policy_for(file, table, source, arena);
    for (size_t i = 0; i < policy.count; i++)
        if (!policy.rules[i]->negative && policy.rules[i]->execute)
            return policy.rules[i];
    return NULL;
}

bool references_leaves_out(const RuleFile *file, const TableDef *table, const LcrHeader *header,
                           Arena *arena)
{
    Lcr probe = {
        .op = LCR_DDL, .header = *header, .schema = table->name.schema, .table = table->name.table};
    const Rule *rule = policy_find_ddl_rule(file, table, &probe);
    bool passes_ddl = rule && !rule->negative && rule->execute;
    return !passes_ddl && !rule_for_rows(file, table, header->source, arena);
}

LcrTableEntry references_new_name(const RuleFile *file, const TableDef *table, const char *source,
                                  Arena *arena)
{
    const Lcr sample = policy_sample(table, source, arena);
    const Rule *rule = rule_for_rows(file, table, source, arena);
    Lcr transformed = sample;
    Error ignored;
    bool is_transformed = rule && transform_apply(rule, &transformed, arena, &ignored);
    return lcr_table_entry(is_transformed ? &transformed : &sample);
}

void references_skip(Lcr *lcr)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    *ddl = (LcrDdl){.command = ddl->command,
                    .sql = "",
                    .current_schema = ddl->current_schema,
                    .user = ddl->user,
                    .settings = ddl->settings,
                    .skipped = true};
}

static void follow_foreign_keys(const RuleFile *file, TableDefs tables, Lcr *lcr, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    ForeignKey *keys = ARENA_NEW(arena, ForeignKey, tables.count);
    LcrNames names = ddl->foreign_keys;
    ddl->references = (LcrTableList){0};
    ddl->foreign_keys = (LcrNames){0};
    for (size_t i = 0; i < tables.count; i++) {
        const TableDef *table = &tables.tables[i];
        keys[i] = (ForeignKey){.name = names.names[i], .table = table->name};
        if (references_leaves_out(file, table, &lcr->header, arena))
            continue;
        LcrTableEntry entry = references_new_name(file, table, lcr->header.source, arena);
        keys[i].new_table = entry.name;
        lcr_tables_add(&ddl->references, entry, arena);
        ddl->foreign_keys = lcr_names_with(ddl->foreign_keys, names.names[i], arena);
    }
    if (!foreign_keys_rewrite(lcr, keys, tables.count, arena))
        references_skip(lcr);
}

static void follow_others(const RuleFile *file, TableDefs tables, Lcr *lcr, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    LcrTableList required = {0};
    for (size_t i = 0; i < ddl->required.count; i++)
        lcr_tables_add(&required, ddl->required.entries[i], arena);
    ddl->references = (LcrTableList){0};
    for (const TableDef *table = tables.tables; table < tables.tables + tables.count; table++) {
        LcrTableEntry entry = references_new_name(file, table, lcr->header.source, arena);
        if (!references_leaves_out(file, table, &lcr->header, arena)) {
            lcr_tables_add(&ddl->references, entry, arena);
        } else if (file->stage == STAGE_APPLY) {
            lcr_tables_add(&required, entry, arena);
        } else {
            references_skip(lcr);
            return;
        }
    }
    ddl->required = required;
}

void references_follow(const RuleFile *file, TableDefs tables, Lcr *lcr, Arena *arena)
{
    const LcrDdl *ddl = lcr_ddl(lcr);
    assert(tables.count == ddl->references.count);
    if (!file->version)
        return;
    foreign_keys_tolerate_absence(lcr, arena);
    if (ddl->foreign_keys.count)
        follow_foreign_keys(file, tables, lcr, arena);
    else if (tables.count)
        follow_others(file, tables, lcr, arena);
}

void references_guard(Lcr *lcr, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    if (!ddl->required.count || ddl->problem || ddl->skipped)
        return;
    const char *branches = "";
    for (size_t i = 0; i < ddl->required.count; i++) {
        LcrTable name = ddl->required.entries[i].name;
        const char *warning =
            arena_format(arena, "skipping %s, as the target has no %s", ddl->command,
                         quote_table_label(arena, name.schema, name.table));
        branches = arena_format(
            arena, "%s WHEN pg_catalog.to_regclass(%s) IS NULL THEN RAISE WARNING '%%', %s;",
            branches, lexeme_literal(quote_table(arena, name.schema, name.table), arena),
            lexeme_literal(warning, arena));
    }
    const char *block = arena_format(arena, "BEGIN CASE%s ELSE EXECUTE %s; END CASE; END", branches,
                                     lexeme_literal(ddl->sql, arena));
    ddl->inner_sql = ddl->sql;
    ddl->sql = arena_format(arena, "DO %s", lexeme_literal(block, arena));
}

void references_unguard(Lcr *lcr)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    ddl->sql = ddl->inner_sql ? ddl->inner_sql : ddl->sql;
    ddl->inner_sql = NULL;
}
