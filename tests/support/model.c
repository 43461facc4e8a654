#include "tests/support/model.h"

#include "apply/bind/dependency.h"
#include "common/format/codec.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#define COLUMN(column, is_canonical)                                                               \
    {                                                                                              \
        column, column, "text", "text", "=", .canonical = (is_canonical)                           \
    }

static const TargetColumn PLAIN[] = {COLUMN("id", true), COLUMN("ref", true),
                                     COLUMN("amount", true), COLUMN("big", true)};
static const TargetColumn NONCANONICAL[] = {COLUMN("id", false), COLUMN("ref", true),
                                            COLUMN("amount", true), COLUMN("big", true)};
static const uint16_t ON_ID[] = {ID};
static const uint16_t ON_REF[] = {REF};

static const TargetConstraint ACCOUNT_CONSTRAINTS[] = {
    {.kind = CONSTRAINT_UNIQUE,
     .id = 0x1000,
     .columns = {.at = ON_ID, .count = 1},
     .by_value = true,
     .finds_rows = true},
    {.kind = CONSTRAINT_UNIQUE,
     .id = 0x1100,
     .columns = {.at = ON_REF, .count = 1},
     .by_value = true,
     .finds_rows = true},
    {.kind = CONSTRAINT_PARENT,
     .id = 0x1200,
     .columns = {.at = ON_ID, .count = 1},
     .by_value = true},
};
static const TargetConstraint ENTRY_CONSTRAINTS[] = {
    {.kind = CONSTRAINT_UNIQUE,
     .id = 0x1300,
     .columns = {.at = ON_ID, .count = 1},
     .by_value = true,
     .finds_rows = true},
    {.kind = CONSTRAINT_CHILD,
     .id = 0x1200,
     .columns = {.at = ON_REF, .count = 1},
     .by_value = true},
};
static const TargetConstraint MEASURE_CONSTRAINTS[] = {{.kind = CONSTRAINT_UNIQUE,
                                                        .id = 0x1400,
                                                        .columns = {.at = ON_ID, .count = 1},
                                                        .finds_rows = true}};

const TargetTable MODEL_TABLE[MODEL_TABLES] = {
    {.id = 0x100,
     .label = "account",
     .quoted = "account",
     .columns = PLAIN,
     .column_count = MODEL_COLUMNS,
     .constraints = ACCOUNT_CONSTRAINTS,
     .constraint_count = 3},
    {.id = 0x200,
     .label = "entry",
     .quoted = "entry",
     .columns = PLAIN,
     .column_count = MODEL_COLUMNS,
     .constraints = ENTRY_CONSTRAINTS,
     .constraint_count = 2},
    {.id = 0x300,
     .label = "measure",
     .quoted = "measure",
     .columns = NONCANONICAL,
     .column_count = MODEL_COLUMNS,
     .constraints = MEASURE_CONSTRAINTS,
     .constraint_count = 1},
    {.id = 0x400, .label = "bag", .quoted = "bag", .columns = PLAIN, .column_count = MODEL_COLUMNS},
};

static bool same_value(const char *a, const char *b)
{
    return *a && *b && strtol(a, NULL, 10) == strtol(b, NULL, 10);
}

static ModelTable index_of(const TargetTable *table)
{
    return (ModelTable)(table->id / MODEL_TABLE[0].id - 1);
}

static bool is_taken(const Model *model, const TargetTable *target, const ModelRow *row,
                     size_t own_index)
{
    ModelTable table = index_of(target);
    for (size_t i = 0; table != BAG && target->constraint_count && i < model->counts[table]; i++) {
        const ModelRow *other = &model->rows[table][i];
        if (i != own_index &&
            (same_value(other->cells[ID], row->cells[ID]) ||
             (table == ACCOUNT && same_value(other->cells[REF], row->cells[REF]))))
            return true;
    }
    return false;
}

static bool has_key(const ModelRow *row, const StatementTemplate *stmt, const char *const *values)
{
    for (size_t i = 0; i < stmt->match.count; i++) {
        const char *cell = row->cells[stmt->match.at[i]];
        const char *value = values[stmt->set.count + i] ? values[stmt->set.count + i] : "";
        if (stmt->lookup == FIND_BY_INDEX ? !same_value(cell, value) : strcmp(cell, value) != 0)
            return false;
    }
    return true;
}

static bool has_old_values(const ModelRow *row, const StatementTemplate *stmt,
                           const char *const *values)
{
    const char *const *old = values + stmt->set.count + stmt->match.count;
    for (size_t i = 0; i < stmt->compare.count; i++)
        if (strcmp(row->cells[stmt->compare.at[i]], old[i] ? old[i] : "") != 0)
            return false;
    return true;
}

/* `index` is the row's index in the table, or the table's count for a new one. A NULL `row`
 * deletes. */
static bool store(Model *model, const TargetTable *target, size_t index, const ModelRow *row)
{
    ModelTable table = index_of(target);
    size_t *count = &model->counts[table];
    if (!row) {
        model->rows[table][index] = model->rows[table][--*count];
        return true;
    }
    if (index == MODEL_ROWS || is_taken(model, target, row, index))
        return false;
    model->rows[table][index] = *row;
    *count += index == *count;
    return true;
}

/* Sets `*index` to the row that the change writes, which must not be `claimed` yet. */
static bool find_row(const Model *model, const StatementTemplate *stmt, const char *const *values,
                     const bool *claimed, size_t *index)
{
    ModelTable table = index_of(stmt->table);
    size_t with_key = 0;
    *index = model->counts[table];
    if (stmt->kind == CHANGE_INSERT && !stmt->checks_key)
        return true;
    for (size_t i = model->counts[table]; i-- > 0;) {
        const ModelRow *row = &model->rows[table][i];
        with_key += has_key(row, stmt, values);
        if (!claimed[i] && has_key(row, stmt, values) && has_old_values(row, stmt, values))
            *index = i;
    }
    if (stmt->kind == CHANGE_INSERT)
        return with_key == 0;
    return *index < model->counts[table] && (stmt->lookup != FIND_BY_KEY || with_key == 1);
}

static bool write_row(Model *model, const StatementTemplate *stmt, const char *const *values,
                      size_t index)
{
    ModelTable table = index_of(stmt->table);
    bool inserts = stmt->kind == CHANGE_INSERT;
    ModelRow row = inserts ? (ModelRow){0} : model->rows[table][index];
    for (size_t i = 0; i < stmt->set.count; i++)
        snprintf(row.cells[stmt->set.at[i]], MODEL_TEXT, "%s", values[i] ? values[i] : "");
    return store(model, stmt->table, inserts ? model->counts[table] : index,
                 stmt->kind == CHANGE_DELETE ? NULL : &row);
}

bool model_apply(Model *model, const StatementTemplate *stmt, const char *const *values)
{
    PlanRow row = {.values = (const char **)values};
    return model_apply_together(model, &(PlanStep){.stmt = stmt, .rows = &row, .count = 1}, NULL);
}

bool model_apply_together(Model *model, const PlanStep *step, ModelRow *old)
{
    const StatementTemplate *stmt = step->stmt;
    if (stmt->kind == CHANGE_CALL) {
        if (!stmt->reports_violation)
            model->counts[BAG] = 0;
        return true;
    }
    bool inserts = stmt->kind == CHANGE_INSERT;
    bool claimed[MODEL_ROWS] = {0};
    const PlanRow *writers[MODEL_ROWS] = {0};
    for (size_t i = 0, index; i < step->count; i++) {
        if (!find_row(model, stmt, step->rows[i].values, claimed, &index))
            return false;
        if (old)
            old[i] = inserts ? (ModelRow){0} : model->rows[index_of(stmt->table)][index];
        if (inserts && !write_row(model, stmt, step->rows[i].values, index))
            return false;
        claimed[index] = !inserts;
        writers[index] = &step->rows[i];
    }
    /* From the end, since a delete moves the last row. */
    for (size_t index = MODEL_ROWS; index-- > 0;)
        if (claimed[index] && !write_row(model, stmt, writers[index]->values, index))
            return false;
    return true;
}

uint64_t model_hash(const Model *model)
{
    uint64_t sum = 0;
    for (size_t table = 0; table < MODEL_TABLES; table++) {
        for (size_t i = 0; i < model->counts[table]; i++) {
            uint64_t hash = table;
            for (size_t column = 0; column < MODEL_COLUMNS; column++)
                hash = hash_string(model->rows[table][i].cells[column], hash);
            sum += hash;
        }
    }
    return sum;
}

bool model_has_orphan(const Model *model)
{
    for (size_t i = 0; i < model->counts[ENTRY]; i++) {
        const char *ref = model->rows[ENTRY][i].cells[REF];
        bool found = !*ref;
        for (size_t k = 0; k < model->counts[ACCOUNT]; k++)
            found |= same_value(model->rows[ACCOUNT][k].cells[ID], ref);
        if (!found)
            return true;
    }
    return false;
}

static void generate_cell(ModelSource *source, ModelTable table, ModelRow *row, size_t column)
{
    unsigned range = column == ID || column == REF ? source->spread : 1000;
    unsigned value = random_below(source->random, table == BAG ? 2 + source->bag_spread : range);
    bool has_fraction = table == MEASURE && column == ID && one_in(source->random, 2);
    snprintf(row->cells[column], MODEL_TEXT, "%u%s", value % 1000, has_fraction ? ".0" : "");
    if (column != ID && one_in(source->random, 6))
        row->cells[column][0] = '\0';
}

static LcrRow to_lcr_row(const ModelRow *row, unsigned column_mask, LcrValue *values)
{
    LcrRow result = {.values = values};
    for (size_t i = 0; i < MODEL_COLUMNS; i++) {
        const char *cell = row->cells[i];
        if (column_mask >> i & 1)
            values[result.count++] = (LcrValue){
                .name = PLAIN[i].name, .text = *cell ? cell : NULL, .length = strlen(cell)};
    }
    return result;
}

/* Leaves out what pgoutput would: the old row beyond its key, and an unchanged TOASTed value. */
static void add_lcr(ModelSource *source, ModelTable table, const ModelRow *old, const ModelRow *new,
                    Txn *txn)
{
    enum { ALL = (1 << MODEL_COLUMNS) - 1 };
    const char *key[] = {"id"};
    LcrValue old_values[MODEL_COLUMNS];
    LcrValue new_values[MODEL_COLUMNS];
    Lcr lcr = {.op = old ? (new ? LCR_UPDATE : LCR_DELETE) : LCR_INSERT,
               .as.row.key = {.names = key, .count = table != BAG}};
    bool full = source->full_identity || table == BAG;
    if (old && (full || !new || strcmp(old->cells[ID], new->cells[ID]) != 0))
        lcr_row(&lcr)->old = to_lcr_row(old, full ? ALL : 1 << ID, old_values);
    bool keeps_big = !full && old && new &&strcmp(old->cells[BIG], new->cells[BIG]) == 0;
    if (new)
        lcr_row(&lcr)->new = to_lcr_row(new, keeps_big ? ALL & ~(1 << BIG) : ALL, new_values);
    Error err;
    BoundChange *change;
    if (!binder_bind(source->binder, &(source->tables ? source->tables : MODEL_TABLE)[table], &lcr,
                     &txn->arena, &change, &err))
        cr_assert_fail("%s", err.message);
    txn_add(txn, change);
}

static bool try_change(ModelSource *source, Txn *txn)
{
    Random *random = source->random;
    ModelTable table =
        random_below(random, 2) ? random_below(random, 2) : random_below(random, MODEL_TABLES);
    size_t count = source->model.counts[table];
    bool inserts = count == 0 || (one_in(random, 3) && count < MODEL_ROWS / 4);
    bool deletes = !inserts && one_in(random, 4);
    size_t index = inserts ? count : random_below(random, count);
    ModelRow old = source->model.rows[table][index];
    ModelRow new = old;
    for (size_t column = 0; column < MODEL_COLUMNS; column++)
        if (inserts || column == AMOUNT || one_in(random, column == ID ? 8 : 3))
            generate_cell(source, table, &new, column);

    Model after = source->model;
    if (!store(&after, &MODEL_TABLE[table], index, deletes ? NULL : &new) ||
        model_has_orphan(&after))
        return false;
    source->model = after;
    add_lcr(source, table, inserts ? NULL : &old, deletes ? NULL : &new, txn);
    return true;
}

void model_change(ModelSource *source, Txn *txn)
{
    if (one_in(source->random, 150)) {
        source->model.counts[BAG] = 0;
        BoundChange *call = binder_call(source->binder, "TRUNCATE bag", "truncate",
                                        (const char *[]){NULL}, &txn->arena);
        dependency_list_table(&MODEL_TABLE[BAG], &txn->arena, call);
        txn_add(txn, call);
        return;
    }
    while (!try_change(source, txn))
        continue;
}

Lcr model_lcr(const char *content, Arena *arena)
{
    char *json = arena_format(
        arena, "{'v':1,'stream':'s','epoch':1,'scn':1,'seq':0,'schema':'s','table':'t',%s}",
        content);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    Lcr lcr;
    Error err;
    cr_assert(lcr_ref_decode(lcr_ref_of_text(json, strlen(json)), arena, &lcr, &err), "%s",
              err.message);
    return lcr;
}

BoundChange *model_bind(Binder *binder, const TargetTable *table, const char *content, Arena *arena)
{
    Lcr lcr = model_lcr(content, arena);
    BoundChange *change;
    Error err;
    cr_assert(binder_bind(binder, table, &lcr, arena, &change, &err), "%s", err.message);
    return change;
}
