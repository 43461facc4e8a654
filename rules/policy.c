#include "rules/policy.h"

#include "common/text.h"
#include "rules/renames.h"
#include "rules/sequence_values.h"
#include "rules/sql/ddl_rewrite.h"
#include "rules/sql/definition.h"
#include "rules/sql/tokens.h"
#include "rules/transform.h"

#include <assert.h>

/* Takes the place of the positive set in a file that has none. */
static const Rule PASS_EVERYTHING = {.ops = OPS_ALL, .execute = true};

/*
 * Choosing the rules for a table
 */

static const Rule *positive_set(const RuleFile *file)
{
    return file->has_positive ? file->positive : &PASS_EVERYTHING;
}

static bool matches_table(const Rule *rule, const TableDef *table, const char *source)
{
    if (source && !globs_match(rule->sources, source))
        return false;
    if (!rule->pattern.table || !table->name.table)
        return !rule->pattern.table;
    return name_matches_any(rule->pattern, table->name, table->ancestors, table->ancestor_count);
}

/* Returns how many rules can be reached, and stores them if `policy->rules` is set. */
static size_t collect_rules(const RuleFile *file, const TableDef *table, const char *source,
                            Policy *policy)
{
    /* The ops that can still reach a later rule without a subset, and one with a subset. They
     * differ because a row outside one subset goes on only to other subsets. */
    unsigned open_to_plain = table->name.table ? OPS_OF_DATA : OP_MESSAGE;
    unsigned open_to_subsets = open_to_plain;
    size_t count = 0;
    const Rule *sets[] = {file->negative, positive_set(file)};
    for (size_t i = 0; i < 2; i++) {
        for (const Rule *rule = sets[i]; rule && open_to_subsets; rule = rule->next) {
            unsigned reached = rule->ops & (rule->subset ? open_to_subsets : open_to_plain);
            if (!reached || !matches_table(rule, table, source))
                continue;
            if (policy->rules)
                policy->rules[count] = rule;
            count++;
            if (!rule->negative)
                policy->ops |= reached;
            bool may_not_match = rule->when || rule->tags.count || rule->prefixes.count ||
                                 (rule->sources.count && !source);
            if (may_not_match)
                continue;
            open_to_plain &= ~reached;
            if (!rule->subset)
                open_to_subsets &= ~reached;
        }
    }
    return count;
}

Policy policy_for(const RuleFile *file, const TableDef *table, const char *source, Arena *arena)
{
    Policy policy = {.file = file};
    policy.count = collect_rules(file, table, source, &policy);
    policy.rules = ARENA_NEW(arena, const Rule *, policy.count);
    collect_rules(file, table, source, &policy);
    return policy;
}

/*
 * Deciding rows, messages and whole tables
 */

/* Whether the op, the source, the tag and the prefix match. */
static bool matches_header(const Rule *rule, const Lcr *lcr)
{
    return rule->ops & rule_op_bit(lcr->op) && globs_match(rule->sources, lcr->header.source) &&
           globs_match(rule->tags, lcr->header.tag) && globs_match(rule->prefixes, lcr_prefix(lcr));
}

/* A NULL condition is true. */
static bool test_condition(const Rule *rule, const Condition *condition, const Lcr *lcr,
                           ImageKind image, bool *truth, Error *err)
{
    *truth = true;
    if (condition && !condition_test(condition, lcr, image, truth, err))
        return rule_error_context(rule, name_of_lcr(lcr), err);
    return true;
}

/* Tests everything but the rule's subset. */
static bool test_rule(const Rule *rule, const Lcr *lcr, bool *matches, Error *err)
{
    *matches = false;
    if (!matches_header(rule, lcr))
        return true;
    ImageKind image = lcr->op == LCR_DELETE ? IMAGE_OLD : IMAGE_NEW;
    return test_condition(rule, rule->when, lcr, image, matches, err);
}

/* Transforms the LCR and appends it to the result. `op` differs from the LCR's if an update moves a
 * row into or out of a subset. */
static bool add_output(const Rule *rule, const Lcr *lcr, LcrOp op, Arena *arena, RuleResult *result,
                       Error *err)
{
    assert(!rule->negative);
    assert(op == lcr->op || lcr->op == LCR_UPDATE);
    /* An insert needs every value, and an update lacks the TOASTed ones that it did not change. */
    if (op == LCR_INSERT && lcr_row(lcr)->unchanged.count) {
        condition_lacks(lcr, lcr_row(lcr)->unchanged.names[0], err);
        return rule_error_context(rule, name_of_lcr(lcr), err);
    }
    RuleOutput *output = arena_alloc(arena, sizeof *output);
    *output = (RuleOutput){.rule = rule, .changed = rule->steps || op != lcr->op, .lcr = *lcr};
    if (op != lcr->op)
        output->lcr = lcr_as(lcr, op, arena);
    output->lcr.former = rule->former;
    if (rule->steps && !transform_apply(rule, &output->lcr, arena, err))
        return rule_error_context(rule, name_of_lcr(lcr), err);
    RuleOutput **tail = &result->outputs;
    while (*tail)
        tail = &(*tail)->next;
    *tail = output;
    return true;
}

/* Finds the first rule from `start` on whose subset has that image of the row. */
static bool find_subset(const Policy *policy, size_t start, const Lcr *lcr, ImageKind image,
                        const Rule **found, Error *err)
{
    *found = NULL;
    for (size_t i = start; i < policy->count && !*found; i++) {
        const Rule *rule = policy->rules[i];
        if (!rule->subset)
            continue;
        bool matches;
        if (!test_rule(rule, lcr, &matches, err))
            return false;
        if (matches && !test_condition(rule, rule->subset, lcr, image, &matches, err))
            return false;
        if (matches)
            *found = rule;
    }
    return true;
}

/* A row that changes its subset is deleted from the old one and inserted into the new one. */
static bool decide_subset(const Policy *policy, size_t start, const Lcr *lcr, Arena *arena,
                          RuleResult *result, Error *err)
{
    const Rule *old_rule = NULL;
    const Rule *new_rule = NULL;
    bool has_old = lcr->op == LCR_UPDATE || lcr->op == LCR_DELETE;
    if (has_old && !find_subset(policy, start, lcr, IMAGE_OLD, &old_rule, err))
        return false;
    if (lcr->op != LCR_DELETE && !find_subset(policy, start, lcr, IMAGE_NEW, &new_rule, err))
        return false;
    if (!old_rule && !new_rule)
        return true;
    result->rule = new_rule ? new_rule : old_rule;
    if (old_rule == new_rule)
        return add_output(new_rule, lcr, lcr->op, arena, result, err);
    if (old_rule && !add_output(old_rule, lcr, LCR_DELETE, arena, result, err))
        return false;
    if (!new_rule)
        return true;
    return add_output(new_rule, lcr, has_old ? LCR_INSERT : lcr->op, arena, result, err);
}

/* An LCR about a whole table goes through each rule that some of the table's rows may have gone
 * through. The value of a sequence is not passed if its column is hidden. */
static bool decide_table(const Policy *policy, const Lcr *lcr, Arena *arena, RuleResult *result,
                         Error *err)
{
    bool only_subsets = false;
    for (size_t i = 0; i < policy->count; i++) {
        const Rule *rule = policy->rules[i];
        if (!matches_header(rule, lcr) || (rule->negative && rule->when) ||
            (only_subsets && !rule->subset))
            continue;
        result->rule = result->rule ? result->rule : rule;
        bool is_hidden = lcr->op == LCR_SEQUENCE && lcr_sequence(lcr)->owner.count &&
                         transform_hides(rule, lcr_sequence(lcr)->owner.names[0]);
        if (!rule->negative && !is_hidden && !add_output(rule, lcr, lcr->op, arena, result, err))
            return false;
        if (!rule->when && !rule->subset)
            break;
        only_subsets |= !rule->when;
    }
    return true;
}

bool policy_decide(const Policy *policy, const Lcr *lcr, Arena *arena, RuleResult *result,
                   Error *err)
{
    *result = (RuleResult){0};
    if (lcr_op_is_table_wide(lcr->op))
        return decide_table(policy, lcr, arena, result, err);
    if (lcr->op == LCR_SEQUENCE) {
        if (!decide_table(policy, lcr, arena, result, err))
            return false;
        if (policy->file && lcr_sequence(lcr)->used_by.count)
            sequence_values_follow_users(policy->file, lcr, arena, result);
        return true;
    }
    for (size_t i = 0; i < policy->count; i++) {
        const Rule *rule = policy->rules[i];
        bool matches;
        if (!test_rule(rule, lcr, &matches, err))
            return false;
        if (!matches)
            continue;
        result->rule = rule;
        if (rule->subset)
            return decide_subset(policy, i, lcr, arena, result, err);
        if (rule->negative)
            return true;
        return add_output(rule, lcr, lcr->op, arena, result, err);
    }
    return true;
}

bool rule_output_is_repeat(const RuleOutput *first, const RuleOutput *output)
{
    const Lcr *lcr = &output->lcr;
    for (; first != output && lcr_op_is_table_wide(lcr->op); first = first->next)
        if (first->rule->execute && lcr_same_table(name_of_lcr(&first->lcr), name_of_lcr(lcr)))
            return true;
    return false;
}

/*
 * Deciding DDL
 */

/* DDL on an object that is in a schema but belongs to no table matches rules for the whole schema.
 * DDL on an object outside any schema matches only global rules. */
static const Rule *find_ddl_rule(const Rule *rule, const TableDef *subject, const Lcr *lcr)
{
    for (; rule; rule = rule->next) {
        TablePattern pattern = rule->pattern;
        bool takes_schema = lcr->schema && pattern.table && name_is_any(pattern.table) &&
                            name_matches(pattern, (LcrTable){.schema = lcr->schema, .table = ""});
        if (matches_header(rule, lcr) && (takes_schema || matches_table(rule, subject, NULL)))
            break;
    }
    return rule;
}

const Rule *policy_find_ddl_rule(const RuleFile *file, const TableDef *subject, const Lcr *lcr)
{
    const Rule *rule = find_ddl_rule(file->negative, subject, lcr);
    return rule ? rule : find_ddl_rule(positive_set(file), subject, lcr);
}

static bool passes_ddl(const Rule *rule)
{
    return rule && !rule->negative && rule->execute;
}

/* Appends the statement as `rule` rewrites it, unless nothing is left of it or the result already
 * has one for the same target table. */
static void add_ddl_output(const Rule *rule, RuleStage stage, FormerNames formers, const Lcr *lcr,
                           Arena *arena, RuleResult *result)
{
    if (!rule->execute)
        return;
    RuleOutput output = {.rule = rule, .changed = rule->steps || formers.count, .lcr = *lcr};
    bool is_definition = formers_have(formers, FORMER_DEFINITION);
    if (rule->steps) {
        bool redacts = stage == STAGE_CAPTURE;
        bool remains = is_definition ? definition_rewrite(rule, redacts, &output.lcr, arena)
                                     : ddl_rewrite(rule, redacts, &output.lcr, arena);
        if (!remains)
            return;
    }
    /* After apply's rules, only the mark of a definition is still needed. */
    if (stage == STAGE_APPLY) {
        formers = (FormerNames){0};
        if (is_definition && lcr->table)
            formers_add(&formers,
                        (FormerName){.kind = FORMER_DEFINITION, .table = name_of_lcr(lcr)}, arena);
    }
    output.lcr.former = formers_write(formers, rule, arena);
    RuleOutput **tail = &result->outputs;
    for (; *tail; tail = &(*tail)->next)
        if (lcr_same_table(name_of_lcr(&(*tail)->lcr), name_of_lcr(&output.lcr)))
            return;
    *tail = arena_copy(arena, &output, sizeof output);
}

/* Returns the table under the latest former name for which its DDL passes, and under which the
 * target therefore has it. The result has no name if there is none. */
static TableDef find_replicated_name(const RuleFile *file, const TableDef *table,
                                     FormerNames formers, const Lcr *lcr, Arena *arena)
{
    bool parent_was_swapped = formers_have(formers, FORMER_PARENT_SWAPPED_IN) &&
                              formers_have_table(formers, FORMER_DEFINITION, lcr->root);
    for (size_t i = formers.count; i-- > 0;) {
        const FormerName *former = &formers.items[i];
        bool is_own_name = former->kind == FORMER_TABLE || former->kind == FORMER_SWAPPED_IN;
        if (parent_was_swapped ? former->kind != FORMER_PARENT_SWAPPED_IN : !is_own_name)
            continue;
        TableDef earlier = renames_table_def(table, former, arena);
        if (passes_ddl(policy_find_ddl_rule(file, &earlier, lcr)))
            return earlier;
    }
    return (TableDef){0};
}

/* Whether it is ALTER ... RENAME TO or SET SCHEMA, or renames a constraint. */
static bool is_rename(SqlTokens tokens)
{
    size_t at = tokens_subject(tokens).end;
    return tokens_is(tokens, 0, "alter") &&
           ((tokens_is(tokens, at, "rename") && tokens_is(tokens, at + 1, "to constraint")) ||
            (tokens_is(tokens, at, "set") && tokens_is(tokens, at + 1, "schema")));
}

static const char *with_if_exists(SqlTokens tokens, Arena *arena)
{
    if (tokens_is(tokens, 0, "alter drop") && tokens_is(tokens, 1, "table index sequence") &&
        !tokens_is(tokens, 2, "if"))
        tokens.words[1].replacement =
            arena_format(arena, "%.*s IF EXISTS", (int)tokens.words[1].lexeme.length,
                         tokens.words[1].lexeme.start);
    return tokens_text(tokens, arena);
}

/* A table that was renamed out of the rules is still on the target, where its name and the names of
 * its indexes would collide with those of the table that replaces it. So its renames still pass,
 * and after a swap so do its drops. Without a swap the target keeps the table, which may be an
 * archive. Returns whether the statement is one of these, and if so adds IF EXISTS. */
static bool rewrite_as_cleanup(FormerNames formers, Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    if (!is_rename(tokens) && !(formers_have(formers, FORMER_SWAPPED_OUT) &&
                                (tokens_is(tokens, 0, "drop") || tokens_has(tokens, "drop"))))
        return false;
    lcr_ddl(lcr)->sql = with_if_exists(tokens, arena);
    return true;
}

/* Whether the table was swapped out while a rule discarded its deletes. The target's table then has
 * rows that the source has lost, and that the copy of the new table will not bring. */
static bool is_archive(const RuleFile *file, const TableDef *table, FormerNames formers,
                       const char *source, Arena *arena)
{
    for (const FormerName *former = formers.items; former < formers.items + formers.count;
         former++) {
        if (former->kind != FORMER_SWAPPED_OUT || lcr_same_table(former->table, table->name))
            continue;
        Policy earlier = policy_for(file, &(TableDef){.name = former->table}, source, arena);
        bool omits = !(earlier.ops & OP_DELETE);
        for (size_t i = 0; i < earlier.count; i++)
            omits |=
                earlier.rules[i]->negative && earlier.rules[i]->ops & (OP_DELETE | OP_TRUNCATE);
        if (omits && earlier.ops & OP_INSERT)
            return true;
    }
    return false;
}

/* For a table with former names, replaces `table` and `rows` with those that decide the statement.
 * Returns false if the statement is discarded. */
static bool follow_former_names(const RuleFile *file, FormerNames formers, TableDef *table,
                                Policy *rows, Lcr *lcr, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    EffectiveRules effective = renames_follow(file, table, lcr->header.source, formers, arena);
    TableDef replicated = find_replicated_name(file, &effective.table, formers, lcr, arena);
    if (effective.is_blocked || (text_same(ddl->command, "DROP TABLE") &&
                                 is_archive(file, table, formers, lcr->header.source, arena)))
        return false;
    *table = effective.table;
    if ((effective.follows && !rows->hides_interim_names) || !rows->ops)
        *rows = renames_bind(effective.policy, formers, file->stage, arena);
    if (formers_have(formers, FORMER_DEFINITION)) {
        /* A reader that has the table under its former name gets the rename, and needs no
         * definition. Capture cannot tell what apply's rules have passed, so it publishes the
         * definition marked as skipped. */
        bool target_has_it =
            replicated.name.table && (file->stage == STAGE_CAPTURE || ddl->skipped);
        ddl->skipped = target_has_it;
        return (!target_has_it || file->stage == STAGE_CAPTURE) &&
               definition_follow_reference(file, lcr, arena);
    }
    if (passes_ddl(policy_find_ddl_rule(file, table, lcr)))
        return !(formers_have_table(formers, FORMER_SWAPPED_OUT, table->name) &&
                 renames_sets_table_name(rows) && text_same(ddl->command, "ALTER TABLE") &&
                 is_rename(tokens_of(lcr, arena)));
    Policy earlier = policy_for(file, &replicated, lcr->header.source, arena);
    if (replicated.name.table && !renames_sets_table_name(&earlier) &&
        rewrite_as_cleanup(formers, lcr, arena)) {
        *table = replicated;
        *rows = earlier;
    }
    return true;
}

RuleResult policy_decide_ddl(const RuleFile *file, const TableDef *subject, const Policy *rows,
                             const Lcr *lcr, Arena *arena)
{
    assert(lcr->op == LCR_DDL);
    FormerNames formers = formers_read(lcr->former, arena);
    TableDef table = *subject;
    Policy policy = *rows;
    Lcr ddl = *lcr;
    if (formers.count && !follow_former_names(file, formers, &table, &policy, &ddl, arena))
        return (RuleResult){0};
    RuleResult result = {.rule = policy_find_ddl_rule(file, &table, &ddl)};
    if (!passes_ddl(result.rule))
        return result;
    bool has_rows = false;
    for (size_t i = 0; ddl.table && i < policy.count; i++) {
        has_rows |= !policy.rules[i]->negative;
        if (!policy.rules[i]->negative)
            add_ddl_output(policy.rules[i], file->stage, formers, &ddl, arena, &result);
    }
    if (!has_rows)
        add_ddl_output(result.rule, file->stage, formers, &ddl, arena, &result);
    return result;
}

/*
 * What a policy means for a table
 */

bool policy_hides(const Policy *policy, const char *column)
{
    for (size_t i = 0; i < policy->count; i++)
        if (transform_hides(policy->rules[i], column))
            return true;
    return false;
}

Lcr policy_sample(const TableDef *table, const char *source, Arena *arena)
{
    return (Lcr){.op = LCR_COPY_BEGIN,
                 .header.source = source,
                 .schema = table->name.schema,
                 .table = table->name.table,
                 .root = table->ancestor_count ? table->ancestors[0] : (LcrTable){0},
                 .as.copy_begin = {.key = table->key, .columns = table_def_columns(table, arena)}};
}

bool rule_needs_old(const Rule *rule, LcrNames key)
{
    if (!(rule->ops & (OP_UPDATE | OP_DELETE)))
        return false;
    /* Even the new value may be missing, from an update that leaves a TOASTed value unchanged. */
    for (size_t i = 0; rule->when && i < rule->when->column_count; i++)
        if (!lcr_names_include(key, rule->when->columns[i].name))
            return true;
    for (size_t i = 0; i < rule->route.key.count; i++)
        if (!lcr_names_include(key, rule->route.key.names[i]))
            return true;
    return rule->subset != NULL;
}

bool policy_needs_old(const Policy *policy, const TableDef *table)
{
    Arena arena = {0};
    bool needs = false;
    for (size_t i = 0; i < policy->count && !needs; i++) {
        const Rule *rule = policy->rules[i];
        Lcr sample = policy_sample(table, NULL, &arena);
        Error ignored;
        bool transformed = transform_apply(rule, &sample, &arena, &ignored);
        bool removes_key = transformed && table->key.count && !lcr_key(&sample).count;
        needs = removes_key || rule_needs_old(rule, table->key);
    }
    arena_free(&arena);
    return needs && policy->ops & (OP_UPDATE | OP_DELETE);
}

bool policy_has_rule(const Policy *policy, const Rule *rule)
{
    for (size_t i = 0; i < policy->count; i++)
        if (policy->rules[i] == rule)
            return true;
    return false;
}
