#include "apply/rows/binder.h"

#include "apply/rows/dependency.h"
#include "apply/rows/statement.h"
#include "common/map.h"
#include "common/memory.h"

#include <stdlib.h>

struct Binder {
    Arena arena;
    Map shapes;
    unsigned shape_count;

    /* For the row at hand. */
    RowImage image;
    uint16_t key[TABLE_MAX_COLUMNS];
    uint16_t set[TABLE_MAX_COLUMNS];
    uint16_t match[TABLE_MAX_COLUMNS];
};

Binder *binder_new(void)
{
    return memory_new(sizeof(Binder));
}

void binder_free(Binder *binder)
{
    if (!binder)
        return;
    arena_free(&binder->arena);
    map_free(&binder->shapes);
    free(binder);
}

size_t binder_size(const Binder *binder)
{
    return binder->arena.size;
}

static int find_column(const Table *table, const char *name, size_t guess, Error *err)
{
    int column = table_find_column(table, name, guess);
    if (column < 0) {
        error_set(err, ERROR_DATA, "column \"%s\" does not exist", name);
        error_hint(err, "Add the column to the target table.");
    }
    return column;
}

static bool spread_row(const Table *table, const LcrRow *row, const LcrValue **by_column,
                       Error *err)
{
    memset(by_column, 0, table->column_count * sizeof(const LcrValue *));
    size_t guess = 0;
    for (size_t i = 0; i < row->count; i++) {
        int column = find_column(table, row->values[i].name, guess, err);
        if (column < 0)
            return false;
        by_column[column] = &row->values[i];
        guess = (size_t)column + 1;
    }
    return true;
}

static bool take_key(Binder *b, const Table *table, const Lcr *lcr, Error *err)
{
    RowImage *image = &b->image;
    image->key = (ColumnList){b->key, 0};
    image->key_is_canonical = lcr->key.count > 0;
    for (size_t i = 0; i < lcr->key.count; i++) {
        int found = find_column(table, lcr->key.names[i], i, err);
        if (found < 0)
            return false;
        uint16_t column = (uint16_t)found;
        /* An update without `old` has kept its key. */
        if (image->kind == CHANGE_UPDATE && !lcr->old.values)
            image->old[column] = image->new[column];
        if (!(image->kind == CHANGE_INSERT ? image->new : image->old)[column])
            return FAIL(err, ERROR_DATA, "the LCR has no value for its key column \"%s\"",
                        lcr->key.names[i]);
        if (!columns_contain(image->key, column))
            b->key[image->key.count++] = column;
        image->key_is_canonical &= table->columns[column].canonical;
    }
    return true;
}

static bool index_vouches_for(const Table *table, ColumnList key)
{
    for (size_t i = 0; i < key.count; i++)
        if (!table->columns[key.at[i]].equals)
            return false;
    for (size_t i = 0; i < table->constraint_count; i++)
        if (table->constraints[i].finds_rows && columns_cover(key, table->constraints[i].columns))
            return true;
    return false;
}

static bool choose_match(Binder *b, Shape *shape, Error *err)
{
    const Table *table = shape->table;
    const RowImage *image = &b->image;
    if (index_vouches_for(table, image->key)) {
        shape->finding = FIND_BY_INDEX;
        shape->match = image->key;
        shape->foldable = image->key_is_canonical && !table->fires && !table->deferrable;
        return true;
    }
    bool has_values = false;
    shape->match = (ColumnList){b->match, 0};
    for (size_t column = 0; column < table->column_count; column++) {
        has_values |= !table->columns[column].generated;
        if (image->old[column])
            b->match[shape->match.count++] = (uint16_t)column;
    }
    shape->finding =
        image->key.count && shape->match.count == image->key.count ? FIND_BY_KEY : FIND_ANY_ONE;
    if (shape->match.count || !has_values || shape->kind == CHANGE_INSERT)
        return true;
    error_set(err, ERROR_DATA, "the LCR has neither a key nor old values to find the row by");
    return FAIL_HINT(err,
                     "The source table had no usable replica identity when this change was made.");
}

/* Leaves out a key or an identity that an update is known to keep: it is sent already, or cannot
 * be assigned. */
static void choose_set(Binder *b, Shape *shape)
{
    const RowImage *image = &b->image;
    int spare = -1;
    shape->set = (ColumnList){b->set, 0};
    for (size_t c = 0; c < shape->table->column_count && shape->kind != CHANGE_DELETE; c++) {
        const Column *column = &shape->table->columns[c];
        if (!image->new[c] || column->generated)
            continue;
        if (!image_keeps(image, (uint16_t)c) ||
            !(column->identity_always || columns_contain(image->key, (uint16_t)c)))
            b->set[shape->set.count++] = (uint16_t)c;
        else if (!column->identity_always)
            spare = (int)c;
    }
    /* An update that changes nothing is still an update to the target's triggers. */
    if (shape->set.count == 0 && spare >= 0)
        b->set[shape->set.count++] = (uint16_t)spare;
}

static bool same_columns(ColumnList a, ColumnList b)
{
    return a.count == b.count && (a.count == 0 || memcmp(a.at, b.at, a.count * sizeof *a.at) == 0);
}

static bool same_shape(const Shape *a, const Shape *b)
{
    return a->table == b->table && a->kind == b->kind && a->action == b->action &&
           a->finding == b->finding && a->foldable == b->foldable && same_columns(a->set, b->set) &&
           same_columns(a->match, b->match);
}

static const Shape *intern(Binder *b, const Shape *wanted)
{
    uint64_t hash = (uintptr_t)wanted->table ^ ((uint64_t)(uintptr_t)wanted->action << 16);
    hash = hash_bytes(wanted->set.at, wanted->set.count * sizeof(uint16_t), hash);
    hash = hash_bytes(wanted->match.at, wanted->match.count * sizeof(uint16_t), hash);
    for (const Shape *known; (known = map_get(&b->shapes, hash).pointer); hash++)
        if (same_shape(known, wanted))
            return known;

    Shape *shape = arena_copy(&b->arena, wanted, sizeof *wanted);
    shape->id = b->shape_count++;
    shape->set.at = arena_copy(&b->arena, wanted->set.at, wanted->set.count * sizeof(uint16_t));
    shape->match.at =
        arena_copy(&b->arena, wanted->match.at, wanted->match.count * sizeof(uint16_t));
    if (shape->table)
        statement_build(shape, &b->arena);
    map_put(&b->shapes, hash)->pointer = shape;
    return shape;
}

static const char **copy_values(const char **out, ColumnList columns,
                                const LcrValue *const *by_column, Arena *arena)
{
    for (size_t i = 0; i < columns.count; i++) {
        const LcrValue *value = by_column[columns.at[i]];
        *out++ = value->text ? arena_text(arena, value->text, value->length) : NULL;
    }
    return out;
}

static ChangeKind kind_of(LcrOp op)
{
    if (op == LCR_UPDATE)
        return CHANGE_UPDATE;
    return op == LCR_DELETE ? CHANGE_DELETE : CHANGE_INSERT;
}

Change *binder_bind(Binder *b, const Table *table, const Lcr *lcr, Arena *arena, Error *err)
{
    RowImage *image = &b->image;
    Shape shape = {.kind = kind_of(lcr->op),
                   .table = table,
                   .action = lcr_op_name(lcr->op),
                   .ordered = table->fires};
    image->kind = shape.kind;
    if (!spread_row(table, &lcr->new, image->new, err) ||
        !spread_row(table, shape.kind == CHANGE_INSERT ? &(LcrRow){0} : &lcr->old, image->old, err))
        return NULL;
    /* The rows of a copy meet nothing but each other, between two barriers. */
    bool copied = lcr->op == LCR_COPY;
    if (!copied && (!take_key(b, table, lcr, err) || !choose_match(b, &shape, err)))
        return NULL;
    choose_set(b, &shape);

    Change *change = ARENA_NEW(arena, Change, 1);
    change->shape = intern(b, &shape);
    change->values =
        arena_alloc(arena, (shape.set.count + shape.match.count) * sizeof *change->values);
    const char **rest = copy_values(change->values, shape.set, image->new, arena);
    copy_values(rest, shape.match, shape.kind == CHANGE_INSERT ? image->new : image->old, arena);
    if (!copied)
        dependency_list(table, image, arena, change);
    return change;
}

Change *binder_call(Binder *b, const char *sql, const char *action, const char *const *args,
                    Arena *arena)
{
    Shape shape = {.kind = CHANGE_CALL, .action = action, .ordered = true, .row_sql = sql};
    while (args[shape.parameter_count])
        shape.parameter_count++;
    Change *change = ARENA_NEW(arena, Change, 1);
    change->shape = intern(b, &shape);
    change->values = ARENA_NEW(arena, const char *, shape.parameter_count);
    for (size_t i = 0; i < shape.parameter_count; i++)
        change->values[i] = arena_string(arena, args[i]);
    change->barrier = true;
    return change;
}
