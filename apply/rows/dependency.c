#include "apply/rows/dependency.h"

#include "common/map.h"
#include "common/text.h"

/* No table or constraint adds more keys than this. */
enum { KEYS_EACH = 4 };

typedef enum { BEFORE, AFTER } Side;

typedef struct {
    bool known;
    bool has_null;
    uint64_t hash;
} Tuple;

typedef struct {
    const RowImage *image;
    Key keys[256];
    size_t count;
} Listing;

bool image_keeps(const RowImage *image, uint16_t column)
{
    const LcrValue *old = image->old[column];
    const LcrValue *new = image->new[column];
    return image->kind == CHANGE_UPDATE && (!new || (old && text_same(old->text, new->text)));
}

static bool keeps_all(const RowImage *image, ColumnList columns)
{
    for (size_t i = 0; i < columns.count; i++)
        if (!image_keeps(image, columns.at[i]))
            return false;
    return true;
}

static Tuple tuple_of(const RowImage *image, Side side, ColumnList columns, uint64_t space)
{
    Tuple tuple = {.known = true, .hash = space};
    for (size_t i = 0; i < columns.count; i++) {
        uint16_t column = columns.at[i];
        const LcrValue *value =
            side == AFTER && image->new[column] ? image->new[column] : image->old[column];
        if (!value)
            return (Tuple){0};
        tuple.has_null |= !value->text;
        tuple.hash = hash_string(value->text, tuple.hash);
    }
    return tuple;
}

static void reads(Listing *l, uint64_t hash)
{
    l->keys[l->count++] = hash & ~(Key)KEY_WRITES;
}

static void writes(Listing *l, uint64_t hash)
{
    l->keys[l->count++] = hash | KEY_WRITES;
}

static void list_row(Listing *l, const Table *table, Change *change)
{
    const RowImage *image = l->image;
    if (!image->key_is_canonical) {
        /* Two inserts cannot be the same row without a delete between them. */
        (image->kind == CHANGE_INSERT ? reads : writes)(l, table->id);
        return;
    }
    change->row =
        tuple_of(image, image->kind == CHANGE_INSERT ? AFTER : BEFORE, image->key, table->id).hash;
    change->new_row = change->row;
    reads(l, table->id);
    writes(l, change->row);
    if (image->kind == CHANGE_UPDATE && !keeps_all(image, image->key)) {
        change->new_row = tuple_of(image, AFTER, image->key, table->id).hash;
        writes(l, change->new_row);
    }
}

/* A row that takes a unique value must follow the one that gave it up. */
static void list_unique(Listing *l, const Constraint *unique)
{
    const RowImage *image = l->image;
    if (!unique->by_value) {
        (image->kind == CHANGE_INSERT ? reads : writes)(l, unique->id);
        return;
    }
    bool is_the_key =
        unique->columns.count == image->key.count && columns_cover(image->key, unique->columns);
    if (is_the_key || keeps_all(image, unique->columns))
        return;
    bool known = true;
    for (Side side = BEFORE; side <= AFTER; side++) {
        if (image->kind == (side == BEFORE ? CHANGE_INSERT : CHANGE_DELETE))
            continue;
        Tuple value = tuple_of(image, side, unique->columns, unique->id);
        known &= value.known;
        if (value.known && (!value.has_null || unique->nulls_meet))
            writes(l, value.hash);
    }
    (known ? reads : writes)(l, unique->id);
}

/* Besides its values, a foreign key has two keys of its own. A parent that goes away writes the
 * first, which every child reads, as a child's old value is rarely known. A child that cannot name
 * its parent writes the second, which every new parent reads. */
static uint64_t departures(const Constraint *foreign_key)
{
    return foreign_key->id;
}

static uint64_t arrivals(const Constraint *foreign_key)
{
    return ~foreign_key->id;
}

static void list_parent(Listing *l, const Constraint *parent)
{
    if (parent->by_value && keeps_all(l->image, parent->columns))
        return;
    Tuple value = tuple_of(l->image, AFTER, parent->columns, parent->id);
    if (l->image->kind != CHANGE_INSERT || !parent->by_value || !value.known) {
        writes(l, departures(parent));
        return;
    }
    reads(l, arrivals(parent));
    writes(l, value.hash);
}

static void list_child(Listing *l, const Constraint *child)
{
    if (child->by_value && keeps_all(l->image, child->columns))
        return;
    reads(l, departures(child));
    if (l->image->kind == CHANGE_DELETE)
        return;
    Tuple value = tuple_of(l->image, AFTER, child->columns, child->id);
    if (!child->by_value || !value.known)
        writes(l, arrivals(child));
    else if (!value.has_null)
        reads(l, value.hash);
}

void dependency_list(const Table *table, const RowImage *image, Arena *arena, Change *change)
{
    Listing l;
    l.image = image;
    l.count = 0;
    list_row(&l, table, change);
    for (size_t i = 0; i < table->constraint_count; i++) {
        const Constraint *constraint = &table->constraints[i];
        if (l.count + KEYS_EACH > sizeof l.keys / sizeof *l.keys) {
            change->barrier = true;
            break;
        }
        if (constraint->kind == CONSTRAINT_UNIQUE)
            list_unique(&l, constraint);
        else if (constraint->kind == CONSTRAINT_PARENT)
            list_parent(&l, constraint);
        else
            list_child(&l, constraint);
    }
    change->keys = arena_copy(arena, l.keys, l.count * sizeof *l.keys);
    change->key_count = l.count;
}
