#include "rules/sequence_values.h"

#include "common/text.h"
#include "rules/transform.h"

/* Returns the output that a value of one of the table's own sequences would have, or NULL. */
static const RuleOutput *decide_for_table(const RuleFile *file, const TableDef *table,
                                          const Lcr *lcr, Arena *arena)
{
    Lcr probe = {.op = LCR_SEQUENCE,
                 .header = lcr->header,
                 .schema = table->name.schema,
                 .table = table->name.table,
                 .root = table->ancestor_count ? table->ancestors[0] : (LcrTable){0}};
    Policy policy = policy_for(file, table, lcr->header.source, arena);
    RuleResult result;
    Error ignored;
    if (!policy_decide(&policy, &probe, arena, &result, &ignored))
        return NULL;
    const RuleOutput *output = result.outputs;
    while (output && !output->rule->execute)
        output = output->next;
    return output;
}

void sequence_values_follow_users(const RuleFile *file, const Lcr *lcr, Arena *arena,
                                  RuleResult *result)
{
    TableDefs users = table_def_of_entries(lcr_sequence(lcr)->used_by, arena);
    LcrTableList used_by = {0};
    RuleOutput followed = {.changed = true, .lcr = *lcr};
    for (const TableDef *user = users.tables; user < users.tables + users.count; user++) {
        const RuleOutput *passed = decide_for_table(file, user, lcr, arena);
        if (!passed)
            continue;
        lcr_tables_add(&used_by, lcr_table_entry(&passed->lcr), arena);
        followed.rule = followed.rule ? followed.rule : passed->rule;
        /* Only a table in the sequence's schema tells its new name. */
        if (text_same(user->name.schema, lcr->schema))
            followed.lcr.schema = transform_schema_name(passed->rule, lcr->schema);
    }
    if (!result->rule && followed.rule)
        *result = (RuleResult){.rule = followed.rule,
                               .outputs = arena_copy(arena, &followed, sizeof followed)};
    for (RuleOutput *output = result->outputs; output; output = output->next) {
        output->changed |= used_by.count != users.count;
        lcr_sequence(&output->lcr)->used_by = used_by;
    }
}
