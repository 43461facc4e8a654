/* What the rules make of DDL. It is declared in policy.h. */
#include "common/text.h"
#include "rules/renames.h"
#include "rules/sql/definition.h"
#include "rules/sql/phrase.h"
#include "rules/sql/tailor.h"

static bool passes(const Rule *rule)
{
    return rule && !rule->negative && rule->execute;
}

static void produce(const Rule *rule, Stage stage, Formers formers, const Lcr *lcr, Arena *arena,
                    Ruling *ruling)
{
    Product product = {NULL, rule, rule->edits || formers.count, *lcr};
    Product **link = &ruling->products;
    bool is_definition = formers_have(formers, FORMER_DEFINITION);
    if (!rule->execute ||
        (rule->edits &&
         !(is_definition ? definition_tailor(rule, stage == STAGE_CAPTURE, &product.lcr, arena)
                         : tailor_ddl(rule, stage == STAGE_CAPTURE, &product.lcr, arena))))
        return;
    /* Of these, the target needs only the mark of a definition. */
    if (stage == STAGE_APPLY) {
        formers = (Formers){0};
        if (is_definition && lcr->table)
            formers_add(&formers, (Former){FORMER_DEFINITION, {lcr->schema, lcr->table}}, arena);
    }
    product.lcr.former = formers_write(formers, rule, arena);
    for (; *link; link = &(*link)->next)
        if (lcr_same_table((LcrTable){(*link)->lcr.schema, (*link)->lcr.table},
                           (LcrTable){product.lcr.schema, product.lcr.table}))
            return;
    *link = arena_copy(arena, &product, sizeof product);
}

/* The latest of its former names under which the table's DDL passes, so that the target has the
 * table. The outline has no name if there is none. */
static Outline find_passing(const RuleFile *file, const Outline *table, Formers formers,
                            const Lcr *lcr, Arena *arena)
{
    bool is_parents = formers_have(formers, FORMER_PARENT_SWAPPED_IN) &&
                      formers_have_table(formers, FORMER_DEFINITION, lcr->root);
    for (size_t i = formers.count; i-- > 0;) {
        const Former *f = &formers.items[i];
        if (is_parents ? f->kind != FORMER_PARENT_SWAPPED_IN : f->kind > FORMER_SWAPPED_IN)
            continue;
        Outline then = renames_outline(table, f, arena);
        if (passes(policy_find_ddl_rule(file, &then, lcr)))
            return then;
    }
    return (Outline){0};
}

/* Whether it is ALTER ... RENAME TO or SET SCHEMA, or renames a constraint. */
static bool renames(Phrase p)
{
    size_t at = phrase_subject(p).end;
    return phrase_is(p, 0, "alter") &&
           ((phrase_is(p, at, "rename") && phrase_is(p, at + 1, "to constraint")) ||
            (phrase_is(p, at, "set") && phrase_is(p, at + 1, "schema")));
}

static const char *with_if_exists(Phrase p, Arena *arena)
{
    if (phrase_is(p, 0, "alter drop") && phrase_is(p, 1, "table index sequence") &&
        !phrase_is(p, 2, "if"))
        p.words[1].instead = arena_format(arena, "%.*s IF EXISTS", (int)p.words[1].lexeme.length,
                                          p.words[1].lexeme.start);
    return phrase_text(p, arena);
}

/* A table that was renamed out of the rules is still on the target, where its name and its indexes'
 * would be in the way of the table that replaces it. So renames still pass, and once it has been
 * swapped out, so does its end. Until then it may be an archive that the source is about to drop.
 */
static bool tidies_up(Formers formers, Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    if (!renames(p) && !(formers_have(formers, FORMER_SWAPPED_OUT) &&
                         (phrase_is(p, 0, "drop") || phrase_has(p, "drop"))))
        return false;
    lcr->sql = with_if_exists(p, arena);
    return true;
}

/* Whether the table was swapped out while a rule kept its deletes back. The target's then has rows
 * that the source's had lost, and that the new table's copy will not bring. */
static bool is_archive(const RuleFile *file, const Outline *table, Formers formers,
                       const char *source, Arena *arena)
{
    for (const Former *f = formers.items; f < formers.items + formers.count; f++) {
        if (f->kind != FORMER_SWAPPED_OUT || lcr_same_table(f->table, table->name))
            continue;
        Policy then = policy_for(file, &(Outline){f->table}, source, arena);
        bool omits = !(then.ops & OP_DELETE);
        for (size_t i = 0; i < then.count; i++)
            omits |= then.rules[i]->negative && then.rules[i]->ops & (OP_DELETE | OP_TRUNCATE);
        if (omits && then.ops & OP_INSERT)
            return true;
    }
    return false;
}

/* Returns false if the statement is not for the target. */
static bool decide_renamed(const RuleFile *file, Formers formers, Outline *table, Policy *rows,
                           Lcr *lcr, Arena *arena)
{
    Followed followed = renames_follow(file, table, lcr->source, formers, arena);
    Outline passing = find_passing(file, &followed.table, formers, lcr, arena);
    if (followed.is_withheld || (text_same(lcr->command, "DROP TABLE") &&
                                 is_archive(file, table, formers, lcr->source, arena)))
        return false;
    *table = followed.table;
    if (followed.follows || !rows->ops)
        *rows = renames_bind(followed.policy, formers, file->stage, arena);
    if (formers_have(formers, FORMER_DEFINITION)) {
        /* A reader that got the table under its former name gets the rename instead. Capture cannot
         * tell that for apply's rules, so it marks the definition as skipped, and leaves it in. */
        bool is_there = passing.name.table && (file->stage == STAGE_CAPTURE || lcr->skipped);
        lcr->skipped = is_there;
        return (!is_there || file->stage == STAGE_CAPTURE) &&
               definition_follow_reference(file, lcr, arena);
    }
    if (passes(policy_find_ddl_rule(file, table, lcr)))
        return !(formers_have_table(formers, FORMER_SWAPPED_OUT, table->name) &&
                 renames_fixes_name(rows) && text_same(lcr->command, "ALTER TABLE") &&
                 renames(phrase_of(lcr, arena)));
    Policy then = policy_for(file, &passing, lcr->source, arena);
    if (passing.name.table && !renames_fixes_name(&then) && tidies_up(formers, lcr, arena)) {
        *table = passing;
        *rows = then;
    }
    return true;
}

Ruling policy_decide_ddl(const RuleFile *file, const Outline *subject, const Policy *rows,
                         const Lcr *lcr, Arena *arena)
{
    Formers formers = formers_read(lcr->former, arena);
    Outline table = *subject;
    Policy policy = *rows;
    Lcr ddl = *lcr;
    if (formers.count && !decide_renamed(file, formers, &table, &policy, &ddl, arena))
        return (Ruling){0};
    Ruling ruling = {policy_find_ddl_rule(file, &table, &ddl)};
    if (!passes(ruling.rule))
        return ruling;
    bool has_rows = false;
    for (size_t i = 0; ddl.table && i < policy.count; i++) {
        has_rows |= !policy.rules[i]->negative;
        if (!policy.rules[i]->negative)
            produce(policy.rules[i], file->stage, formers, &ddl, arena, &ruling);
    }
    if (!has_rows)
        produce(ruling.rule, file->stage, formers, &ddl, arena, &ruling);
    return ruling;
}
