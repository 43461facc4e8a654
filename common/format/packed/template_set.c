#include "common/format/packed/template_set.h"

/* The row's strings may be freed before the next row comes, so a template has its own. */
typedef struct NumberedTemplate {
    size_t number;
    Lcr lcr;
} NumberedTemplate;

static inline bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool same_table(LcrTable a, LcrTable b)
{
    return same_text(a.table, b.table) && same_text(a.schema, b.schema);
}

static bool same_names(LcrNames a, LcrNames b)
{
    if (a.count != b.count || !a.names != !b.names)
        return false;
    for (size_t i = 0; a.names && i < a.count; i++)
        if (strcmp(a.names[i], b.names[i]) != 0)
            return false;
    return true;
}

static bool same_columns(const LcrRow *a, const LcrRow *b)
{
    if (a->count != b->count || !a->values != !b->values)
        return false;
    for (size_t i = 0; a->values && i < a->count; i++)
        if (strcmp(a->values[i].name, b->values[i].name) != 0 ||
            !same_text(a->values[i].money, b->values[i].money))
            return false;
    return true;
}

static bool same_template(const Lcr *a, const Lcr *b)
{
    const LcrRowChange *x = lcr_row(a);
    const LcrRowChange *y = lcr_row(b);
    return a->op == b->op && same_text(a->table, b->table) && same_text(a->schema, b->schema) &&
           same_columns(&x->new, &y->new) && same_columns(&x->old, &y->old) &&
           same_names(x->key, y->key) && same_names(x->unchanged, y->unchanged) &&
           x->money_shift == y->money_shift && x->lists_money == y->lists_money &&
           x->awaits_copy == y->awaits_copy && same_table(a->root, b->root) &&
           same_table(a->renamed_from, b->renamed_from) && same_names(a->former, b->former) &&
           lcr_columns_equal(a->column_types, b->column_types);
}

/* It covers what can differ between the rows of one table without DDL. */
static uint64_t hash_template(const Lcr *lcr)
{
    const LcrRowChange *row = lcr_row(lcr);
    uint64_t hash =
        hash_string(lcr->table, hash_string(lcr->schema, lcr->op + 16 * row->old.count));
    for (size_t i = 0; i < row->unchanged.count; i++)
        hash = hash_string(row->unchanged.names[i], hash);
    for (size_t i = 0; row->lists_money && i < row->new.count; i++)
        hash = hash_string(row->new.values[i].money, hash);
    return hash;
}

static const char *copy_text(const char *text, Arena *arena)
{
    return text ? arena_string(arena, text) : NULL;
}

static LcrTable copy_table(LcrTable name, Arena *arena)
{
    return (LcrTable){.schema = copy_text(name.schema, arena),
                      .table = copy_text(name.table, arena)};
}

static LcrNames copy_names(LcrNames list, Arena *arena)
{
    if (!list.names)
        return list;
    LcrNames copy = {.names = ARENA_NEW(arena, const char *, list.count), .count = list.count};
    for (size_t i = 0; i < list.count; i++)
        copy.names[i] = arena_string(arena, list.names[i]);
    return copy;
}

static LcrRow copy_columns(LcrRow row, Arena *arena)
{
    if (!row.values)
        return row;
    LcrRow copy = {.values = ARENA_NEW(arena, LcrValue, row.count), .count = row.count};
    for (size_t i = 0; i < row.count; i++)
        copy.values[i] = (LcrValue){.name = arena_string(arena, row.values[i].name),
                                    .money = copy_text(row.values[i].money, arena)};
    return copy;
}

static Lcr copy_template(const Lcr *lcr, Arena *arena)
{
    const LcrRowChange *row = lcr_row(lcr);
    return (Lcr){.op = lcr->op,
                 .schema = copy_text(lcr->schema, arena),
                 .table = copy_text(lcr->table, arena),
                 .root = copy_table(lcr->root, arena),
                 .renamed_from = copy_table(lcr->renamed_from, arena),
                 .former = copy_names(lcr->former, arena),
                 .column_types = lcr_columns_copy(lcr->column_types, arena),
                 .as.row = {.key = copy_names(row->key, arena),
                            .old = copy_columns(row->old, arena),
                            .new = copy_columns(row->new, arena),
                            .unchanged = copy_names(row->unchanged, arena),
                            .money_shift = row->money_shift,
                            .lists_money = row->lists_money,
                            .awaits_copy = row->awaits_copy}};
}

size_t template_set_add(TemplateSet *set, const Lcr *row)
{
    if (set->latest && same_template(&set->latest->lcr, row))
        return set->latest->number;
    uint64_t hash = hash_template(row);
    /* A template whose hash is taken uses the next free one. */
    for (; (set->latest = map_get(&set->by_hash, hash).pointer); hash++)
        if (same_template(&set->latest->lcr, row))
            return set->latest->number;
    NumberedTemplate *added = arena_alloc(&set->arena, sizeof *added);
    *added = (NumberedTemplate){.number = set->count++, .lcr = copy_template(row, &set->arena)};
    map_put(&set->by_hash, hash)->pointer = added;
    set->latest = added;
    return added->number;
}

void template_set_clear(TemplateSet *set)
{
    set->count = 0;
    set->latest = NULL;
    map_clear(&set->by_hash);
    arena_reset(&set->arena);
}

void template_set_free(TemplateSet *set)
{
    map_free(&set->by_hash);
    arena_free(&set->arena);
}
