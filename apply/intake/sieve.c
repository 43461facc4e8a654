#include "apply/intake/sieve.h"

#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/text.h"
#include "rules/audit.h"
#include "rules/omission.h"
#include "rules/renames.h"
#include "rules/transform.h"
#include "rules/types.h"

#include <stdlib.h>

/* Anybody may write to a topic for enqueued records, with any number of names. */
enum { MOST_BYTES = 32 * 1024 * 1024 };

typedef struct {
    Outline outline;
    LcrTable root;
    LcrNames former;
    Formers formers;
    Followed followed;
    Policy policy;
    bool is_checked; /* For renames. */
    bool audited;
} Known;

struct Sieve {
    const RuleFile *rules;
    Arena arena;
    bool is_in_copy;
    Map known;
    Map claims; /* From the name of a target table to that of the table which fills it. */
};

Sieve *sieve_new(const RuleFile *rules)
{
    Sieve *s = memory_new(sizeof *s);
    *s = (Sieve){rules};
    return s;
}

void sieve_free(Sieve *s)
{
    if (!s)
        return;
    map_free(&s->known);
    map_free(&s->claims);
    arena_free(&s->arena);
    free(s);
}

static uint64_t hash_name(const Lcr *lcr)
{
    return hash_string(lcr->table, hash_string(lcr->schema, 0));
}

static LcrTable copy_name(LcrTable name, Arena *arena)
{
    if (!name.table)
        return name;
    return (LcrTable){arena_string(arena, name.schema), arena_string(arena, name.table)};
}

static bool same_texts(LcrNames a, LcrNames b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (strcmp(a.names[i], b.names[i]) != 0)
            return false;
    return a.count == b.count;
}

static Known *look_up(Sieve *s, const Lcr *lcr)
{
    LcrTable name =
        lcr->op == LCR_MESSAGE || !lcr->table ? (LcrTable){0} : (LcrTable){lcr->schema, lcr->table};
    uint64_t hash = hash_name(lcr);
    Known *known;
    for (; (known = map_get(&s->known, hash).pointer); hash++)
        if (lcr_same_table(known->outline.name, name) && lcr_same_table(known->root, lcr->root) &&
            same_texts(known->former, lcr->former))
            return known;
    if (s->arena.size > MOST_BYTES) {
        map_clear(&s->known);
        arena_reset(&s->arena);
    }
    known = ARENA_NEW(&s->arena, Known, 1);
    known->root = copy_name(lcr->root, &s->arena);
    known->outline = (Outline){copy_name(name, &s->arena), &known->root, known->root.table != NULL};
    for (size_t i = 0; i < lcr->former.count; i++)
        known->former =
            lcr_names_with(known->former, arena_string(&s->arena, lcr->former.names[i]), &s->arena);
    known->formers = formers_read(known->former, &s->arena);
    known->followed = renames_follow(s->rules, &known->outline, NULL, known->formers, &s->arena);
    known->policy = renames_bind(known->followed.policy, known->formers, STAGE_APPLY, &s->arena);
    map_put(&s->known, hash)->pointer = known;
    return known;
}

/* Apply stops rather than park, since the error queue would show the values too. */
static bool check_renames(Known *known, Error *err)
{
    LcrTable name = known->outline.name;
    known->is_checked =
        known->is_checked ||
        (renames_check_table(&known->followed, name, STAGE_APPLY, err) &&
         renames_check_columns(&known->policy, name, known->formers, STAGE_APPLY, err));
    return known->is_checked;
}

/* Apply never sees the source, so a row is its first chance to notice a misspelled column. */
static bool audit_once(Known *known, const Lcr *lcr, Arena *arena, Error *err)
{
    if (known->audited)
        return true;
    const LcrRow *row = lcr->op == LCR_DELETE ? &lcr->old : &lcr->new;
    /* A delete may have only the key. */
    if (row->count <= (lcr->op == LCR_DELETE ? lcr->key.count : 0))
        return true;
    Outline outline = known->outline;
    outline.key = lcr->key;
    outline.columns = (LcrNames){ARENA_NEW(arena, const char *, row->count), row->count};
    for (size_t i = 0; i < row->count; i++)
        outline.columns.names[i] = row->values[i].name;
    for (size_t i = 0; i < lcr->unchanged.count; i++)
        outline.columns = lcr_names_with(outline.columns, lcr->unchanged.names[i], arena);
    if (!audit_hidden_columns(&known->followed.policy, &outline, err))
        return false;
    known->audited = true;
    Error finding;
    if (!audit_table(&known->followed.policy, &outline, &finding))
        log_error("WARNING", &finding);
    return true;
}

static bool claim(Sieve *s, const Lcr *lcr, const Product *product, Error *err)
{
    LcrTable name = {lcr->schema, lcr->table};
    MapValue *owner = map_put(&s->claims, hash_name(&product->lcr));
    if (!owner->number)
        owner->number = hash_name(lcr) | 1;
    return (owner->number == (hash_name(lcr) | 1) && !transform_merges(product->rule, name)) ||
           audit_refuse_merge(product->rule, name, err);
}

/* A message that is routed needs no handler. */
static bool is_executed(const Sieve *s, const Product *first, const Product *product)
{
    const Rule *rule = product->rule;
    return rule->execute && !product_is_repeat(first, product) &&
           !(product->lcr.op == LCR_MESSAGE && rule->route.topic &&
             !handler_for_message(s->rules->handlers, product->lcr.prefix));
}

static bool sift_one(Sieve *s, const Lcr *lcr, Arena *arena, Sifted *sifted, Error *err)
{
    Known *known = look_up(s, lcr);
    Ruling ruling;
    /* DDL on a table that is withheld is discarded. Only its rows call for a decision. */
    if (!(lcr->op == LCR_DDL && known->followed.lost) && !check_renames(known, err))
        return false;
    if (lcr->op == LCR_DDL) {
        ruling = types_decide_ddl(s->rules, &known->outline, &known->policy, lcr, arena);
        for (Product *product = ruling.products; product; product = product->next)
            lcr_note_renamed(&product->lcr, lcr);
        *sifted = (Sifted){ruling.rule, ruling.products};
        return true;
    }
    if (!policy_decide(&known->policy, lcr, arena, &ruling, err))
        return false;
    if (lcr_is_of_table(lcr->op))
        omission_note(&known->policy, lcr, ruling.products, arena);
    if (!audit_once(known, lcr, arena, err))
        return false;
    sifted->rule = ruling.rule;
    sifted->executed = NULL;
    for (const Product *product = ruling.products; product; product = product->next)
        if (product->rule->route.topic && lcr->op != LCR_SEQUENCE &&
            !route_add(product, arena, &sifted->routed, err))
            return rule_blame(product->rule, (LcrTable){lcr->schema, lcr->table}, err);
    Product **link = &sifted->executed;
    for (Product *product = ruling.products; product; product = product->next) {
        *link = product;
        if (!is_executed(s, sifted->executed, product))
            continue;
        if (lcr_is_of_table(lcr->op) && !claim(s, lcr, product, err))
            return false;
        lcr_note_renamed(&product->lcr, lcr);
        link = &product->next;
    }
    *link = NULL;
    return true;
}

/* Rules take it a table at a time, but foreign keys need it in one statement again. */
static bool sift_truncate(Sieve *s, const Lcr *lcr, Arena *arena, Sifted *sifted, Error *err)
{
    Product whole = {.changed = true, .lcr = lcr_truncate_part(lcr, 0)};
    whole.lcr.schema = whole.lcr.table = NULL;
    whole.lcr.root = (LcrTable){0};
    whole.lcr.former = (LcrNames){0};
    for (size_t i = 0; i < lcr->table_count; i++) {
        Lcr part = lcr_truncate_part(lcr, i);
        part.former = formers_of_truncated(lcr, i, arena);
        if (!sift_one(s, &part, arena, sifted, err))
            return false;
        for (const Product *product = sifted->executed; product; product = product->next) {
            lcr_truncate_add(&whole.lcr, &product->lcr, arena);
            whole.rule = product->rule;
        }
    }
    sifted->executed = whole.rule ? arena_copy(arena, &whole, sizeof whole) : NULL;
    return true;
}

bool sieve_sift(Sieve *s, const Lcr *lcr, Arena *arena, Sifted *sifted, Error *err)
{
    *sifted = (Sifted){0};
    s->is_in_copy = lcr->op == LCR_COPY_BEGIN || lcr->op == LCR_COPY;
    if (lcr->op == LCR_HEARTBEAT)
        return true;
    if (lcr->op == LCR_INVALID) {
        sifted->executed = arena_copy(arena, &(Product){.lcr = *lcr}, sizeof(Product));
        return true;
    }
    return lcr_check_op(lcr, err) &&
           (lcr->op == LCR_TRUNCATE ? sift_truncate : sift_one)(s, lcr, arena, sifted, err);
}

bool sieve_is_in_copy(const Sieve *s)
{
    return s->is_in_copy;
}
