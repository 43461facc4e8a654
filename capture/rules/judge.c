#include "capture/rules/judge.h"

#include "common/text.h"
#include "rules/audit.h"
#include "rules/leak.h"
#include "rules/transform.h"

static bool check_table(const Court *court, const Dossier *d, const Policy *policy, Arena *arena,
                        Lineage *lineage, Error *err)
{
    static const Outline nothing;
    Policy *known = ARENA_NEW(arena, Policy, 1);
    *lineage = (Lineage){d->guarded ? &d->known : &nothing, known, &d->now};
    if (d->guarded)
        *known = policy_for(court->rules, &d->known, court->source, arena);
    /* Later on, a column that the rules name may be dropped. */
    return leak_check_table(lineage, policy, err) &&
           (d->judged || !d->now.name.table || audit_table(policy, &d->now, err));
}

static bool uncovers(const Policy *all, const Policy *present, LcrNames columns)
{
    bool found = !present->ops && present->count;
    for (size_t i = 0; i < present->count; i++)
        found |= present->rules[i]->subset && all->count && !all->rules[all->count - 1]->subset;
    for (size_t i = 0; i < columns.count; i++)
        found |= columns.names[i] && policy_hides(present, columns.names[i]) &&
                 !policy_hides(all, columns.names[i]);
    return found;
}

/* The rule for a former parent or name counts, unless it passes what a more recent one's hides. */
static Outline outline_of(const Court *court, const Dossier *d, Arena *arena)
{
    Outline table = d->merged;
    if (!d->now.ancestor_count || d->now.ancestor_count == table.ancestor_count)
        return table;
    Policy all = policy_for(court->rules, &table, court->source, arena);
    for (table.ancestor_count = d->now.ancestor_count;
         table.ancestor_count < d->merged.ancestor_count; table.ancestor_count++) {
        Policy present = policy_for(court->rules, &table, court->source, arena);
        if (uncovers(&all, &present, d->now.columns))
            break;
    }
    return table;
}

/* Returns whether any of its rows are to be copied. */
static bool find_shape(const Court *court, const Policy *policy, const Outline *table, Arena *arena,
                       Judgement *j)
{
    const Lcr sample = policy_sample(table, court->source, arena);
    Error ignored;
    Ruling copy;
    bool copies = policy_decide(policy, &sample, arena, &copy, &ignored) && copy.products;
    j->shape = !copies;
    for (size_t i = 0; i < policy->count; i++) {
        const Rule *rule = policy->rules[i];
        Lcr output = sample;
        j->guarded |= rule->edits || rule_restricts(rule);
        j->shape = transform_hash(rule, sample.columns, j->shape);
        if (!rule->negative && transform_apply(rule, &output, arena, &ignored))
            j->outputs = lcr_names_with(j->outputs, dossier_output(&output, arena), arena);
    }
    return copies;
}

bool judge_is_orphaned(const Court *court, const Dossier *d, Arena *arena)
{
    if (d->now.name.table || !d->guarded || !d->rules || d->rules == court->rules->version)
        return false;
    Policy policy = policy_for(court->rules, &d->known, court->source, arena);
    Judgement j = {0};
    find_shape(court, &policy, &d->known, arena, &j);
    return !j.guarded || (d->judged && j.shape != d->shape);
}

bool judge_relation(const Court *court, const Dossier *d, LcrTable name, LcrNames columns,
                    Arena *arena, Policy *policy, Error *err)
{
    Outline table = outline_of(court, d, arena);
    Policy today = policy_for(court->rules, &table, court->source, arena);
    table.name = name;
    *policy = policy_for(court->rules, &table, court->source, arena);
    if (leak_lost_rule(&today, policy))
        *policy = today;
    Lineage lineage;
    return check_table(court, d, &today, arena, &lineage, err) &&
           leak_check_stream(&lineage, policy, columns, err);
}

/* A column that comes or goes changes the shape too, but no row that readers have. */
static bool is_outdated(const Court *court, const Dossier *d, uint64_t shape)
{
    bool has_new_rules = d->rules != court->rules->version;
    bool renamed = !lcr_same_table(d->known.name, d->now.name);
    bool moved = renamed || d->known.ancestor_count != d->merged.ancestor_count;
    if (!d->judged || (has_new_rules && renamed))
        return has_new_rules;
    return shape != d->shape && (has_new_rules || moved);
}

bool judge_table(const Court *court, const Dossier *d, Arena *arena, Judgement *j, Error *err)
{
    Outline table = outline_of(court, d, arena);
    table.columns = d->now.columns;
    Policy policy = policy_for(court->rules, &table, court->source, arena);
    Lineage lineage;
    if (!check_table(court, d, &policy, arena, &lineage, err))
        return false;
    *j = (Judgement){.wanted = policy.ops != 0, .needs_old = policy_needs_old(&policy, &table)};
    j->identified = court->has_old_rows || (table.full && !table.has_virtual) ||
                    (!table.full && table.key.count && !j->needs_old &&
                     strcmp(court->replica_identity, "full") != 0);
    bool copies = find_shape(court, &policy, &table, arena, j);
    bool is_in = d->published && d->state != TABLE_UNKNOWN && d->state != TABLE_EXCLUDED;
    if (!j->wanted || (!j->identified && (table.listed_by || table.has_virtual ||
                                          strcmp(court->replica_identity, "keep") == 0)))
        j->state = TABLE_EXCLUDED;
    else if (!copies)
        j->state = TABLE_COPIED;
    else if (!is_in || is_outdated(court, d, j->shape))
        j->state = court->copies ? TABLE_NEW : TABLE_COPIED;
    return true;
}
