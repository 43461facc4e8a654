#include "admin/table_mapping.h"

#include "common/pg/quote.h"
#include "rules/omission.h"
#include "rules/transform.h"

#include <string.h>

static LcrTable name_of(const Lcr *lcr)
{
    return (LcrTable){.schema = lcr->schema, .table = lcr->table};
}

/* The column's name after the steps from `edit` of `stage` on, or NULL if one removes it. */
static const char *final_column_name(const Destination *destination, size_t stage,
                                     const TransformStep *edit, const char *column)
{
    for (; edit && column; edit = edit->next)
        column = transform_step_column_name(edit, column);
    return column && stage == STAGE_CAPTURE
               ? final_column_name(destination, STAGE_APPLY, destination->rules[STAGE_APPLY]->steps,
                                   column)
               : column;
}

static void trace_origins(Destination *destination, LcrNames sources, Arena *arena)
{
    const Rule *first = destination->rules[STAGE_CAPTURE];
    destination->origins = ARENA_NEW(arena, const char *, destination->columns.count);
    for (size_t i = 0; i < sources.count; i++) {
        const char *name = sources.names[i];
        if (transform_hides(first, name) ||
            transform_hides(destination->rules[STAGE_APPLY],
                            final_column_name(destination, STAGE_APPLY, first->steps, name)))
            continue;
        destination->origins[lcr_names_find(
            destination->columns,
            final_column_name(destination, STAGE_CAPTURE, first->steps, name))] = name;
    }
}

/* The rules treat the primary key as they would if LCRs carried it as their key. */
static LcrNames map_primary_key(const Destination *destination, const TableDef *table, Arena *arena)
{
    LcrNames key = table->primary_key.columns;
    for (size_t i = 0; i < key.count; i++)
        if (lcr_names_include(table->generated, key.names[i]))
            return (LcrNames){0};

    Lcr sample = policy_sample(table, "", arena);
    lcr_copy_begin(&sample)->key = key;
    Error ignored;
    for (size_t stage = 0; stage < TABLE_MAPPING_STAGES; stage++)
        if (!transform_apply(destination->rules[stage], &sample, arena, &ignored))
            return (LcrNames){0};
    return lcr_copy_begin(&sample)->key;
}

static void read_table_settings(Destination *destination, const RuleFile *file, LcrTable root,
                                Arena *arena)
{
    const TableRule *rule = rule_file_find_table(file, destination->name);
    destination->owned = rule && rule->owns ? condition_sql(rule->owns, arena) : "true";
    for (const Handler *h = file->handlers; h; h = h->next)
        destination->is_handled |=
            (h->kind == HANDLER_DML || h->kind == HANDLER_TRANSFORM ||
             (h->kind == HANDLER_STATEMENT && !h->execute)) &&
            name_matches_any(h->pattern, destination->name, &root, root.table != NULL);
}

static void add_destinations(TableMapping *mapping, const RuleFile *file,
                             const RuleOutput *published, Arena *arena)
{
    const Lcr *lcr = &published->lcr;
    TableDef in_stream = {.name = name_of(lcr),
                          .ancestors = arena_copy(arena, &lcr->root, sizeof lcr->root),
                          .ancestor_count = lcr->root.table != NULL};
    Policy policy = policy_for(file, &in_stream, NULL, arena);
    RuleResult decision;
    Error ignored;
    if (!policy_decide(&policy, lcr, arena, &decision, &ignored))
        return;
    omission_note(&policy, lcr, decision.outputs, arena);
    for (const RuleOutput *output = decision.outputs; output; output = output->next) {
        Destination **link = &mapping->destinations;
        while (*link && !lcr_same_table((*link)->name, name_of(&output->lcr)))
            link = &(*link)->next;
        if (*link || !output->rule->execute)
            continue;
        Destination *destination = *link = ARENA_NEW(arena, Destination, 1);
        *destination = (Destination){
            .stream_name = in_stream.name,
            .policy = policy,
            .rules = {[STAGE_CAPTURE] = published->rule, [STAGE_APPLY] = output->rule},
            .name = name_of(&output->lcr),
            .label = quote_table_label(arena, output->lcr.schema, output->lcr.table),
            .columns = lcr_copy_begin(&output->lcr)->columns,
            .key = lcr_copy_begin(&output->lcr)->key,
            .omissions = lcr_copy_begin(&output->lcr)->omissions,
        };
        destination->primary_key = map_primary_key(destination, &mapping->table, arena);
        trace_origins(destination, table_def_columns(&mapping->table, arena), arena);
        read_table_settings(destination, file, output->lcr.root, arena);
    }
}

static unsigned executed_ops(const Policy *policy)
{
    unsigned ops = 0;
    for (size_t i = 0; i < policy->count; i++)
        ops |= !policy->rules[i]->negative && policy->rules[i]->execute ? policy->rules[i]->ops : 0;
    return ops & policy->ops;
}

TableMapping table_mapping_plan(const RuleFile *rules, const char *source, const TableDef *table,
                                Arena *arena)
{
    TableMapping mapping = {.table = *table,
                            .label =
                                quote_table_label(arena, table->name.schema, table->name.table),
                            .policy = policy_for(&rules[STAGE_CAPTURE], table, source, arena)};
    Lcr sample = policy_sample(table, source, arena);
    RuleResult decision;
    Error ignored;
    if (!policy_decide(&mapping.policy, &sample, arena, &decision, &ignored))
        return mapping;
    omission_note(&mapping.policy, &sample, decision.outputs, arena);
    for (const RuleOutput *output = decision.outputs; output; output = output->next)
        add_destinations(&mapping, &rules[STAGE_APPLY], output, arena);
    if (!mapping.destinations) {
        Policy applied = policy_for(&rules[STAGE_APPLY], table, source, arena);
        mapping.has_only_changes =
            executed_ops(&mapping.policy) & executed_ops(&applied) & (OP_UPDATE | OP_DELETE);
    }
    return mapping;
}

const Destination *table_mapping_main_destination(const TableMapping *mapping)
{
    for (const Destination *destination = mapping->destinations; destination;
         destination = destination->next)
        if (lcr_same_table(destination->name, mapping->table.name))
            return destination;
    return mapping->destinations;
}

bool table_mapping_map_row(const TableMapping *mapping, const Destination *destination,
                           const Lcr *row, Arena *arena, const Lcr **mapped, Error *err)
{
    RuleResult decision;
    *mapped = NULL;
    if (!policy_decide(&mapping->policy, row, arena, &decision, err))
        return false;
    /* A copied row matches at most one rule in each stage. */
    const RuleOutput *output = decision.outputs;
    if (!output || !lcr_same_table(name_of(&output->lcr), destination->stream_name))
        return true;
    if (!policy_decide(&destination->policy, &output->lcr, arena, &decision, err))
        return false;
    output = decision.outputs;
    if (output && output->rule->execute && lcr_same_table(name_of(&output->lcr), destination->name))
        *mapped = &output->lcr;
    return true;
}

/* Whether each copied row reaches `rule`, and passes it. A copied row has no tag. */
static bool passes_all_rows(const Policy *policy, const Rule *rule)
{
    for (size_t i = 0; i < policy->count && policy->rules[i] != rule; i++)
        if (policy->rules[i]->ops & OP_INSERT && globs_match(policy->rules[i]->tags, NULL))
            return false;
    return !rule->when && !rule->subset;
}

bool table_mapping_is_plain(const TableMapping *mapping, const Destination *destination)
{
    bool plain = passes_all_rows(&mapping->policy, destination->rules[STAGE_CAPTURE]) &&
                 passes_all_rows(&destination->policy, destination->rules[STAGE_APPLY]);
    for (size_t i = 0; i < destination->columns.count; i++)
        plain &= destination->origins[i] != NULL;
    return plain;
}

/* A subset follows a row through its updates. These tests see each change on its own. */
static bool filters_inserts(const Policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        if (policy->rules[i]->ops & OP_INSERT &&
            (policy->rules[i]->when || policy->rules[i]->tags.count))
            return true;
    return false;
}

static bool omits_any(const LcrOmissions *omissions, const char *op)
{
    return lcr_names_include(omissions->omits, op) || lcr_names_include(omissions->omits_some, op);
}

RowAllowance table_mapping_allowance(const TableMapping *mapping, const Destination *destination,
                                     Arena *arena)
{
    const LcrOmissions *omissions = &destination->omissions;
    RowAllowance allowance = {.kept = "false"};
    Error ignored;
    const Condition *kept_when =
        omissions->kept_when ? condition_parse(omissions->kept_when, arena, &ignored) : NULL;
    if (lcr_names_include(omissions->omits, "delete"))
        allowance.kept = "true";
    else if (kept_when)
        allowance.kept = arena_format(arena, "(SELECT %s IS TRUE FROM (SELECT t.*) old)",
                                      condition_sql(kept_when, arena));

    allowance.may_lack_rows = destination->is_handled || filters_inserts(&mapping->policy) ||
                              filters_inserts(&destination->policy);
    allowance.may_have_other_values = allowance.may_lack_rows || omits_any(omissions, "update");
    allowance.may_have_extra_rows =
        allowance.may_have_other_values || omits_any(omissions, "truncate") ||
        (lcr_names_include(omissions->omits_some, "delete") && !kept_when);
    if (destination->is_handled)
        allowance.reason = "a handler decides what is written";
    else if (allowance.may_have_extra_rows)
        allowance.reason = "a rule chooses among its changes, by when, ops or tag";
    return allowance;
}

bool table_mapping_column_varies(const Destination *destination, const char *column)
{
    for (size_t stage = 0; stage < TABLE_MAPPING_STAGES; stage++) {
        for (const TransformStep *edit = destination->rules[stage]->steps; edit;
             edit = edit->next) {
            if (edit->kind != TRANSFORM_ADD || transform_step_adds_constant(edit))
                continue;
            const char *name =
                final_column_name(destination, stage, edit->next, edit->columns.names[0]);
            if (name && strcmp(name, column) == 0)
                return true;
        }
    }
    return false;
}
