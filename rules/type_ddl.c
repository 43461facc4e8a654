#include "rules/type_ddl.h"

#include "common/text.h"
#include "rules/mask.h"
#include "rules/references.h"
#include "rules/sql/ddl_rewrite.h"
#include "rules/sql/tokens.h"
#include "rules/transform.h"

/* Returns the output that DDL on that table would have, or NULL if it would be discarded. */
static const RuleOutput *decide_for_table(const RuleFile *file, const TableDef *table,
                                          const Lcr *lcr, Arena *arena)
{
    Lcr probe = {.op = LCR_DDL,
                 .header = lcr->header,
                 .schema = table->name.schema,
                 .table = table->name.table,
                 .root = table->ancestor_count ? table->ancestors[0] : (LcrTable){0},
                 .as.ddl.command = lcr_ddl(lcr)->command,
                 .as.ddl.sql = ""};
    Policy rows = policy_for(file, table, lcr->header.source, arena);
    return policy_decide_ddl(file, table, &rows, &probe, arena).outputs;
}

static LcrNames rewrite_schema(const Rule *rule, const char *schema, LcrNames texts, Arena *arena)
{
    LcrNames rewritten = {.names = ARENA_NEW(arena, const char *, texts.count),
                          .count = texts.count};
    for (size_t i = 0; i < texts.count; i++) {
        Lcr part = {.op = LCR_DDL,
                    .schema = schema,
                    .as.ddl.command = "CREATE TYPE",
                    .as.ddl.sql = texts.names[i]};
        ddl_rewrite(rule, false, &part, arena);
        rewritten.names[i] = lcr_ddl(&part)->sql;
    }
    return rewritten;
}

/* The statement's text has followed its schema from `old_schema`, and so must these names. */
static void move_required(Lcr *lcr, const char *old_schema, Arena *arena)
{
    LcrTableList before = lcr_ddl(lcr)->required;
    LcrTableList after = {0};
    for (size_t i = 0; i < before.count; i++) {
        LcrTableEntry entry = before.entries[i];
        if (text_same(entry.name.schema, old_schema))
            entry.name.schema = lcr->schema;
        lcr_tables_add(&after, entry, arena);
    }
    lcr_ddl(lcr)->required = after;
}

/* DDL on a column's sequence is about that column's table. If only another table lets it pass, it
 * must show nothing of the first. */
static Lcr about_sequence_only(const Lcr *lcr, Arena *arena)
{
    const LcrDdl *ddl = lcr_ddl(lcr);
    SqlTokens tokens = tokens_of(lcr, arena);
    const char *name = tokens_table(tokens, tokens_subject(tokens)).table;
    return (Lcr){.header = lcr->header,
                 .op = LCR_DDL,
                 .schema = lcr->schema,
                 .table = name ? name : lcr->table,
                 .as.ddl = {.command = ddl->command,
                            .sql = ddl->sql,
                            .current_schema = ddl->current_schema,
                            .user = ddl->user,
                            .settings = ddl->settings,
                            .problem = ddl->problem,
                            .skipped = ddl->skipped,
                            .required = ddl->required}};
}

static void follow_users(const RuleFile *file, const Lcr *lcr, TableDefs users, Arena *arena,
                         RuleResult *result)
{
    LcrTableList used_by = {0};
    const Rule *first = NULL;
    const Rule *same_schema = NULL; /* Only a table in the type's schema tells its new name. */
    for (const TableDef *user = users.tables; user < users.tables + users.count; user++) {
        const RuleOutput *passed = decide_for_table(file, user, lcr, arena);
        if (!passed)
            continue;
        lcr_tables_add(&used_by, lcr_table_entry(&passed->lcr), arena);
        first = first ? first : passed->rule;
        if (!same_schema && text_same(user->name.schema, lcr->schema))
            same_schema = passed->rule;
    }
    if (!result->outputs && used_by.count) {
        RuleOutput output = {.rule = same_schema ? same_schema : first,
                             .changed = true,
                             .lcr = lcr->table ? about_sequence_only(lcr, arena) : *lcr};
        if (same_schema && same_schema->steps) {
            /* A sequence is the LCR's table, but of the table's steps only the schema's apply. */
            const char *sequence = output.lcr.table;
            output.lcr.table = NULL;
            ddl_rewrite(same_schema, false, &output.lcr, arena);
            output.lcr.table = sequence;
        }
        *result =
            (RuleResult){.rule = output.rule, .outputs = arena_copy(arena, &output, sizeof output)};
    }
    for (RuleOutput *output = result->outputs; output; output = output->next)
        lcr_ddl(&output->lcr)->used_by = used_by;
}

RuleResult type_ddl_decide_for(const RuleFile *file, const TableDef *subject, const Policy *rows,
                               const Lcr *lcr, TableDefs users, Arena *arena)
{
    const LcrDdl *ddl = lcr_ddl(lcr);
    RuleResult result = policy_decide_ddl(file, subject, rows, lcr, arena);
    if (users.count)
        follow_users(file, lcr, users, arena, &result);
    for (RuleOutput *output = result.outputs; output && ddl->types.count; output = output->next) {
        if (text_same(output->lcr.schema, lcr->schema))
            continue;
        lcr_ddl(&output->lcr)->types = rewrite_schema(output->rule, lcr->schema, ddl->types, arena);
        lcr_ddl(&output->lcr)->definitions =
            rewrite_schema(output->rule, lcr->schema, ddl->definitions, arena);
    }
    for (RuleOutput *output = result.outputs; output; output = output->next) {
        move_required(&output->lcr, lcr->schema, arena);
        references_guard(&output->lcr, arena);
    }
    return result;
}

RuleResult type_ddl_decide(const RuleFile *file, const TableDef *subject, const Policy *rows,
                           const Lcr *lcr, Arena *arena)
{
    Lcr followed = *lcr;
    references_unguard(&followed);
    references_follow(file, table_def_of_entries(lcr_ddl(lcr)->references, arena), &followed,
                      arena);
    RuleResult result = type_ddl_decide_for(
        file, subject, rows, &followed, table_def_of_entries(lcr_ddl(lcr)->used_by, arena), arena);
    for (RuleOutput *output = result.outputs; output; output = output->next)
        output->changed |= lcr_ddl(&output->lcr)->sql != lcr_ddl(lcr)->sql;
    return result;
}

bool type_ddl_label_affects_rows(const Policy *policy, const char *column)
{
    for (size_t i = 0; i < policy->count; i++) {
        const Rule *rule = policy->rules[i];
        for (size_t k = 0; rule->subset && k < rule->subset->column_count; k++)
            if (text_same(rule->subset->columns[k].name, column))
                return true;
        const char *name = column;
        for (const TransformStep *step = rule->steps; step && name; step = step->next) {
            if (mask_covers(step, name) && mask_is_hmac(step))
                return true;
            name = transform_step_column_name(step, name);
        }
    }
    return false;
}
