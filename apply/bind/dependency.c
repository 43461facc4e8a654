/* Which dependency keys a change gets.
 *
 * Apply runs transactions in parallel, and carries on after it has parked one. Both are safe only
 * for transactions that do not depend on each other, and keys are all that the scheduler knows of
 * that. A key is a name and a use (dep_key.h). Two changes conflict if they have the same name and
 * at least one of them writes it. A row change gets these:
 *
 *   for                      name                    use
 *   its table                the table               reads; TRUNCATE and DDL write it
 *   its row                  the table and the key   writes, both the old and the new key
 *   a unique index           the index and a value   writes, both the old and the new value
 *   a foreign key's parent   the key and a value     writes
 *   a foreign key's child    the key and a value     reads, so that siblings run in parallel
 *
 * For example, with users (id PRIMARY KEY, email UNIQUE) and REPLICA IDENTITY FULL:
 *
 *   T1  UPDATE users SET email = 'b' WHERE id = 1   writes id 1, email 'a' and email 'b'
 *   T2  INSERT INTO users VALUES (2, 'a')           writes id 2 and email 'a'
 *   T3  INSERT INTO users VALUES (3, 'c')           writes id 3 and email 'c'
 *
 * T2 waits for T1, and is held if T1 is parked. T3 is free to run.
 *
 * The case that forces the design: with the default replica identity, T1's LCR does not say that
 * the email was 'a'. So each constraint also has a coarse fallback key, which names the whole
 * constraint. Every change that touches the constraint reads that key, and a change that lacks a
 * value writes it. That write is KEY_ORDERS_ONLY: otherwise one parked update would hold all later
 * changes to the table. If T1 is parked, T2 therefore runs, violates the index, and is parked on
 * its own account.
 *
 * Where equal values may differ in their text (citext, an index on an expression), no hash can tell
 * whether two rows conflict. Changes then use the name of the whole table or constraint, and that
 * does hold.
 *
 * Invariants:
 *   1. If the order of two changes can affect the outcome, their keys conflict or one is a barrier.
 *      A needless conflict, such as a collision of hashes, costs parallelism and never correctness.
 *   2. A change that is held behind a parked one also waits for that one while it is running.
 *      KEY_HOLDS_ONLY is therefore only for changes that a coarser key or a barrier orders.
 *   3. Keys depend only on the LCR and the table's definition, never on the target's rows.
 *      A restart can thus compute the keys of the error queue's entries again.
 *
 * Rejected: reading a missing old value from the target. That costs a query for each change, and
 * the answer is wrong while an earlier transaction is still running. Also rejected: requiring
 * REPLICA IDENTITY FULL, which makes the source log every old row, and ordering by table alone,
 * which applies a busy table serially. */
#include "apply/bind/dependency.h"

#include "common/map.h"
#include "common/text.h"

enum { MAX_KEYS_PER_CONSTRAINT = 5, MAX_KEYS = 256 };

typedef enum { BEFORE, AFTER } RowVersion;

typedef struct {
    bool known; /* The LCR has all of the values. */
    bool has_null;
    uint64_t hash;
} HashedValues;

typedef struct {
    const TargetTable *table;
    const RowImage *image;
    DepKey keys[MAX_KEYS];
    size_t count;
} KeyList;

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

static bool has_version(const RowImage *image, RowVersion version)
{
    return image->kind != (version == BEFORE ? CHANGE_INSERT : CHANGE_DELETE);
}

static const LcrValue *value_at(const RowImage *image, RowVersion version, size_t column)
{
    return version == AFTER && image->new[column] ? image->new[column] : image->old[column];
}

static uint64_t hash_value(const TargetColumn *column, const LcrValue *value, uint64_t seed)
{
    if (!value->text)
        return hash_bytes("", 0, ~seed);
    size_t length = value->length;
    if (column->decimal && memchr(value->text, '.', length)) {
        while (value->text[length - 1] == '0')
            length--;
        length -= value->text[length - 1] == '.';
    }
    return hash_bytes(value->text, length, seed);
}

static HashedValues hash_columns(const KeyList *list, RowVersion version, ColumnList columns,
                                 uint64_t seed)
{
    HashedValues hashed = {.known = true, .hash = seed};
    for (size_t i = 0; i < columns.count; i++) {
        const LcrValue *value = value_at(list->image, version, columns.at[i]);
        if (!value)
            return (HashedValues){0};
        hashed.has_null |= !value->text;
        hashed.hash = hash_value(&list->table->columns[columns.at[i]], value, hashed.hash);
    }
    return hashed;
}

static void add(KeyList *list, uint64_t hash, unsigned how)
{
    assert(list->count < MAX_KEYS);
    /* A copy's rows lie between two barriers, and cannot conflict with each other. */
    list->keys[list->count++] =
        dep_key_make(hash, list->image->copied ? how | KEY_HOLDS_ONLY : how);
}

/* Reads the coarse fallback key, and also writes it unless all the values are `known`. */
static void add_fallback_key(KeyList *list, uint64_t hash, bool known)
{
    add(list, hash, KEY_READS);
    if (!known)
        add(list, hash, KEY_WRITES | KEY_ORDERS_ONLY);
}

/* A row without a key is identified by all of its values. Two inserts may run in either order. */
static void list_keyless_row(KeyList *list, BoundChange *change)
{
    add_fallback_key(list, list->table->id, list->image->kind == CHANGE_INSERT);
    for (RowVersion version = BEFORE; version <= AFTER; version++) {
        if (!has_version(list->image, version))
            continue;
        uint64_t hash = list->table->id;
        for (size_t column = 0; column < list->table->column_count; column++)
            if (value_at(list->image, version, column))
                hash = hash_value(&list->table->columns[column],
                                  value_at(list->image, version, column), hash);
        add(list, hash, (version == BEFORE ? KEY_WRITES : KEY_READS) | KEY_HOLDS_ONLY);
        if (version == BEFORE || list->image->kind == CHANGE_INSERT)
            change->row = hash;
        change->new_row = hash;
    }
}

static void list_row(KeyList *list, BoundChange *change)
{
    const RowImage *image = list->image;
    uint64_t table = list->table->id;
    if (!image->key.count) {
        list_keyless_row(list, change);
        return;
    }
    if (!image->key_is_canonical) {
        /* Two inserts cannot be the same row without a delete between them. */
        add(list, table, image->kind == CHANGE_INSERT ? KEY_READS : KEY_WRITES);
        return;
    }
    change->row =
        hash_columns(list, image->kind == CHANGE_INSERT ? AFTER : BEFORE, image->key, table).hash;
    change->new_row = change->row;
    add(list, table, KEY_READS);
    add(list, change->row, KEY_WRITES);
    if (image->kind == CHANGE_UPDATE && !keeps_all(image, image->key)) {
        change->new_row = hash_columns(list, AFTER, image->key, table).hash;
        add(list, change->new_row, KEY_WRITES);
    }
}

/* Orders the rows that have, or had, equal values. */
static void list_values(KeyList *list, const TargetConstraint *constraint)
{
    bool known = true;
    for (RowVersion version = BEFORE; version <= AFTER; version++) {
        if (!has_version(list->image, version))
            continue;
        HashedValues value = hash_columns(list, version, constraint->columns, constraint->id);
        known &= value.known;
        if (value.known && (!value.has_null || constraint->nulls_not_distinct))
            add(list, value.hash, KEY_WRITES);
    }
    add_fallback_key(list, constraint->id, known);
}

/* A row that takes a unique value must follow the change that released it. */
static void list_unique(KeyList *list, const TargetConstraint *unique)
{
    const RowImage *image = list->image;
    if (!unique->by_value) {
        add(list, unique->id, image->kind == CHANGE_INSERT ? KEY_READS : KEY_WRITES);
        /* An index would see another server's uncommitted row, but a deferred check does not. */
        if (unique->deferred && image->kind == CHANGE_INSERT)
            add(list, unique->id, KEY_WRITES | KEY_ORDERS_ONLY);
        return;
    }
    bool is_the_key =
        unique->columns.count == image->key.count && columns_cover(image->key, unique->columns);
    if (!is_the_key && (unique->partial || !keeps_all(image, unique->columns)))
        list_values(list, unique);
}

/* Besides its values, a foreign key has three names of its own.
 *
 * A parent that is deleted or changes its key writes this one, and every child reads it. The LCR of
 * a child rarely says which parent it referred to before. */
static uint64_t parent_deletes(const TargetConstraint *foreign_key)
{
    return foreign_key->id;
}

/* A child whose new parent is unknown writes this one, and every new parent reads it. */
static uint64_t parent_inserts(const TargetConstraint *foreign_key)
{
    return ~foreign_key->id;
}

/* A child that may be leaving its parent provides this one, and a parent's delete requires it. If
 * apply enforces foreign keys and that child is parked, a cascade from the parent would reach it.
 */
static uint64_t child_moves(const TargetConstraint *foreign_key)
{
    return hash_bytes("", 0, foreign_key->id);
}

/* Adds the values that the LCR has. Returns false if it lacks the new one. */
static bool list_references(KeyList *list, const TargetConstraint *foreign_key, DepKeyUse use)
{
    bool knows_new = true;
    for (RowVersion version = BEFORE; version <= AFTER; version++) {
        if (!has_version(list->image, version))
            continue;
        HashedValues value = hash_columns(list, version, foreign_key->columns, foreign_key->id);
        knows_new &= value.known || version == BEFORE;
        if (value.known && !value.has_null)
            add(list, value.hash, use);
    }
    return knows_new;
}

static void list_parent(KeyList *list, const TargetConstraint *parent)
{
    if (!parent->by_value) {
        add(list, parent_deletes(parent), KEY_WRITES);
    } else if (!keeps_all(list->image, parent->columns)) {
        bool knows_new = list_references(list, parent, KEY_WRITES);
        if (!knows_new || list->image->kind != CHANGE_INSERT)
            add(list, parent_deletes(parent), KEY_WRITES | KEY_ORDERS_ONLY);
        add(list, parent_inserts(parent), KEY_READS);
        if (list->table->enforces_foreign_keys && list->image->kind != CHANGE_INSERT)
            add(list, child_moves(parent), KEY_REQUIRES);
    }
}

static void list_child(KeyList *list, const TargetConstraint *child)
{
    if (child->by_value && keeps_all(list->image, child->columns))
        return;
    add(list, parent_deletes(child), KEY_READS);
    if (list->table->enforces_foreign_keys && list->image->kind != CHANGE_INSERT)
        add(list, child_moves(child), KEY_PROVIDES);
    if (!child->by_value)
        add(list, parent_inserts(child), KEY_WRITES);
    else if (!list_references(list, child, KEY_READS))
        add(list, parent_inserts(child), KEY_WRITES | KEY_ORDERS_ONLY);
}

static DepKeyUse whole_table_use(const TargetConstraint *constraint)
{
    if (constraint->kind == CONSTRAINT_DECLARED_PARENT)
        return KEY_PROVIDES;
    return constraint->kind == CONSTRAINT_DECLARED_CHILD ? KEY_REQUIRES : KEY_WRITES;
}

void dependency_list_table(const TargetTable *table, Arena *arena, BoundChange *change)
{
    DepKey *keys = ARENA_NEW(arena, DepKey, 1 + table->constraint_count);
    change->keys = keys;
    change->key_count = 0;
    keys[change->key_count++] = dep_key_make(table->id, KEY_WRITES);
    for (const TargetConstraint *c = table->constraints;
         c < table->constraints + table->constraint_count; c++)
        keys[change->key_count++] =
            dep_key_make(c->id, c->kind == CONSTRAINT_CHILD ? KEY_READS : whole_table_use(c));
}

void dependency_list(const TargetTable *table, const RowImage *image, Arena *arena,
                     BoundChange *change)
{
    KeyList list; /* An initializer would clear all of `keys`, for every row. */
    list.table = table;
    list.image = image;
    list.count = 0;
    list_row(&list, change);
    for (size_t i = 0; i < table->constraint_count; i++) {
        const TargetConstraint *constraint = &table->constraints[i];
        if (list.count + MAX_KEYS_PER_CONSTRAINT > MAX_KEYS) {
            dependency_list_table(table, arena, change);
            change->barrier = true;
            return;
        }
        if (constraint->kind == CONSTRAINT_UNIQUE)
            list_unique(&list, constraint);
        else if (constraint->kind == CONSTRAINT_PARENT)
            list_parent(&list, constraint);
        else if (constraint->kind == CONSTRAINT_CHILD)
            list_child(&list, constraint);
        else if (constraint->kind == CONSTRAINT_VALUE && constraint->by_value)
            list_values(&list, constraint);
        else
            add(&list, constraint->id, whole_table_use(constraint));
    }
    change->keys = arena_copy(arena, list.keys, list.count * sizeof *list.keys);
    change->key_count = list.count;
}

/* The messages of one prefix keep their order. An invalid record depends on nothing. */
DepKey dependency_tableless_key(const Lcr *lcr)
{
    return dep_key_make(hash_string(lcr_prefix(lcr), LCR_MESSAGE),
                        lcr->op == LCR_MESSAGE ? KEY_WRITES : KEY_READS);
}
