#include "rules/transform.h"

#include "common/map.h"
#include "common/text.h"
#include "rules/mask.h"

#include <assert.h>

const char *transform_step_column_name(const TransformStep *step, const char *column)
{
    switch (step->kind) {
    case TRANSFORM_KEEP:
        return lcr_names_include(step->columns, column) ? column : NULL;
    case TRANSFORM_DELETE:
        return lcr_names_include(step->columns, column) ? NULL : column;
    case TRANSFORM_RENAME:
        return lcr_names_include(step->columns, column) ? step->to.table : column;
    case TRANSFORM_ADD:
    case TRANSFORM_MASK:
    case TRANSFORM_RENAME_TABLE:
    case TRANSFORM_RENAME_SCHEMA:
    case TRANSFORM_KINDS:
        break;
    }
    return column;
}

const char *transform_column_name(const TransformStep *first, const char *column)
{
    for (const TransformStep *step = first; step && column; step = step->next)
        column = transform_step_column_name(step, column);
    return column;
}

bool transform_step_adds_constant(const TransformStep *step)
{
    return !step->from || text_same(step->from, "source") || text_same(step->from, "schema") ||
           text_same(step->from, "table");
}

static LcrValue text_value(const char *name, const char *text)
{
    return (LcrValue){.name = name,
                      .text = text,
                      .length = text ? strlen(text) : 0,
                      .kind = text ? VALUE_STRING : VALUE_NULL};
}

/* Returns NULL if the LCR has no such column, or no types. */
static const char *type_of(const Lcr *lcr, const char *name)
{
    for (size_t i = 0; lcr->column_types && i < lcr->column_types->count; i++)
        if (strcmp(lcr->column_types->items[i].name, name) == 0)
            return lcr->column_types->items[i].type;
    return NULL;
}

/* Removes, renames and masks the values of one row. */
static void transform_row(const TransformStep *step, const Lcr *lcr, LcrRow *row, Arena *arena)
{
    if (!row->values)
        return;
    LcrRow out = {.values = arena_alloc(arena, row->count * sizeof *row->values)};
    for (const LcrValue *value = row->values; value < row->values + row->count; value++) {
        const char *name = transform_step_column_name(step, value->name);
        if (!name)
            continue;
        out.values[out.count] =
            mask_covers(step, name) ? mask_value(step, value, type_of(lcr, name), arena) : *value;
        out.values[out.count++].name = name;
    }
    *row = out;
}

/* A column that is masked with a constant no longer tells rows apart, so it leaves the key. */
static void transform_names(const TransformStep *step, LcrNames *list, bool is_key, Arena *arena)
{
    if (!list->names)
        return;
    LcrNames out = {.names = ARENA_NEW(arena, const char *, list->count)};
    for (size_t i = 0; i < list->count; i++) {
        const char *name = transform_step_column_name(step, list->names[i]);
        if (name && !(is_key && mask_covers(step, name) && !mask_is_hmac(step)))
            out.names[out.count++] = name;
    }
    *list = out;
}

/* The types are those that copy-schema gives the target's columns: a hash is text, and a constant
 * must suit the column that it masks. */
static LcrColumn masked_column(const TransformStep *mask, LcrColumn column)
{
    if (mask_is_hmac(mask))
        column.type = "text";
    else if (!mask->value)
        column.not_null = false;
    return column;
}

static const LcrColumns *transform_column_types(const TransformStep *step,
                                                const LcrColumns *columns, Arena *arena)
{
    if (!columns || step->kind == TRANSFORM_RENAME_TABLE || step->kind == TRANSFORM_RENAME_SCHEMA)
        return columns;
    LcrColumn *items = arena_alloc(arena, (columns->count + 1) * sizeof *items);
    LcrColumns out = {.items = items};
    for (const LcrColumn *column = columns->items; column < columns->items + columns->count;
         column++) {
        const char *name = transform_step_column_name(step, column->name);
        if (!name)
            continue;
        items[out.count] = mask_covers(step, name) ? masked_column(step, *column) : *column;
        items[out.count++].name = name;
    }
    if (step->kind == TRANSFORM_ADD)
        items[out.count++] = (LcrColumn){.name = step->columns.names[0], .type = "text"};
    return arena_copy(arena, &out, sizeof out);
}

/* The members of a change that name its table's columns. Those that its op lacks are absent. */
typedef struct {
    LcrRow old;
    LcrRow new;
    LcrNames key;
    LcrNames unchanged;
    LcrNames columns;
} ColumnParts;

static ColumnParts parts_of(const Lcr *lcr)
{
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY: {
        const LcrRowChange *row = lcr_row(lcr);
        return (ColumnParts){
            .old = row->old, .new = row->new, .key = row->key, .unchanged = row->unchanged};
    }
    case LCR_COPY_BEGIN:
        return (ColumnParts){.key = lcr_copy_begin(lcr)->key,
                             .columns = lcr_copy_begin(lcr)->columns};
    case LCR_DDL:
        return (ColumnParts){.new = lcr_ddl(lcr)->fill_values, .columns = lcr_ddl(lcr)->columns};
    case LCR_SEQUENCE:
        return (ColumnParts){.columns = lcr_sequence(lcr)->owner};
    case LCR_TRUNCATE:
    case LCR_COPY_END:
    case LCR_HEARTBEAT:
    case LCR_MESSAGE:
    case LCR_INVALID:
    case LCR_OTHER:
        break;
    }
    return (ColumnParts){0};
}

static void set_parts(Lcr *lcr, const ColumnParts *parts)
{
    switch (lcr->op) {
    case LCR_INSERT:
    case LCR_UPDATE:
    case LCR_DELETE:
    case LCR_COPY:
        lcr_row(lcr)->old = parts->old;
        lcr_row(lcr)->new = parts->new;
        lcr_row(lcr)->key = parts->key;
        lcr_row(lcr)->unchanged = parts->unchanged;
        break;
    case LCR_COPY_BEGIN:
        lcr_copy_begin(lcr)->key = parts->key;
        lcr_copy_begin(lcr)->columns = parts->columns;
        break;
    case LCR_DDL:
        lcr_ddl(lcr)->fill_values = parts->new;
        lcr_ddl(lcr)->columns = parts->columns;
        break;
    case LCR_SEQUENCE:
        lcr_sequence(lcr)->owner = parts->columns;
        break;
    case LCR_TRUNCATE:
    case LCR_COPY_END:
    case LCR_HEARTBEAT:
    case LCR_MESSAGE:
    case LCR_INVALID:
    case LCR_OTHER:
        break;
    }
}

/* The types name every column, also those for which a delete has no value. */
static bool has_column(const Lcr *lcr, const ColumnParts *parts, const char *name)
{
    return type_of(lcr, name) || lcr_find(&parts->new, name) || lcr_find(&parts->old, name) ||
           lcr_names_include(parts->unchanged, name) || lcr_names_include(parts->columns, name);
}

static void append_value(LcrRow *row, LcrValue value, Arena *arena)
{
    LcrValue *grown = arena_alloc(arena, (row->count + 1) * sizeof *grown);
    for (size_t i = 0; i < row->count; i++)
        grown[i] = row->values[i];
    grown[row->count++] = value;
    row->values = grown;
}

/* A constant is added to the old row too, so that it can help to find the row on the target. */
static void add_column(const TransformStep *step, const Lcr *lcr, ColumnParts *parts, Arena *arena)
{
    assert(step->columns.count == 1);
    const char *name = step->columns.names[0];
    LcrValue value = text_value(name, step->from ? lcr_field(lcr, step->from, arena) : step->value);
    bool is_constant = transform_step_adds_constant(step);
    if (is_constant && lcr->op == LCR_UPDATE && parts->key.count) {
        Lcr removal = lcr_as(lcr, LCR_DELETE, arena);
        parts->old = lcr_row(&removal)->old;
    }
    if (is_constant && parts->old.count)
        append_value(&parts->old, value, arena);
    if (parts->new.values)
        append_value(&parts->new, value, arena);
    if (parts->columns.names)
        parts->columns = lcr_names_with(parts->columns, name, arena);
}

static void rename_schema(const TransformStep *step, const char **schema)
{
    if (*schema && (!step->from || strcmp(step->from, *schema) == 0))
        *schema = step->to.schema;
}

bool transform_step(const TransformStep *step, Lcr *lcr, Arena *arena, Error *err)
{
    ColumnParts parts = parts_of(lcr);
    const char *new_column = step->kind == TRANSFORM_ADD ? step->columns.names[0] : NULL;
    if (step->kind == TRANSFORM_RENAME && has_column(lcr, &parts, step->columns.names[0]) &&
        strcmp(step->columns.names[0], step->to.table) != 0)
        new_column = step->to.table;
    if (new_column && has_column(lcr, &parts, new_column)) {
        error_set(err, ERROR_SETUP, "%s would make a second column \"%s\"",
                  TRANSFORM_NAMES[step->kind], new_column);
        return FAIL_HINT(err, "Choose another name, or put \"delete_column\" before it.");
    }
    if (step->kind == TRANSFORM_RENAME_TABLE) {
        lcr->schema = step->to.schema ? step->to.schema : lcr->schema;
        lcr->table = step->to.table;
        lcr->root = (LcrTable){0};
    } else if (step->kind == TRANSFORM_RENAME_SCHEMA) {
        rename_schema(step, &lcr->schema);
        rename_schema(step, &lcr->root.schema);
    } else if (step->kind == TRANSFORM_ADD) {
        add_column(step, lcr, &parts, arena);
    } else {
        transform_row(step, lcr, &parts.old, arena);
        transform_row(step, lcr, &parts.new, arena);
        transform_names(step, &parts.key, true, arena);
        transform_names(step, &parts.unchanged, false, arena);
        transform_names(step, &parts.columns, false, arena);
        if (!parts.unchanged.count)
            parts.unchanged.names = NULL;
    }
    set_parts(lcr, &parts);
    lcr->column_types = transform_column_types(step, lcr->column_types, arena);
    /* Fields that do not belong to the op are not transformed, and could show a hidden column. */
    lcr->as_read = NULL;
    return true;
}

/* The remaining columns of a key are unique only if the subset fixes the hidden ones, as in
 * "tenant_id = 7". */
static bool keeps_unique(const Rule *rule, LcrNames key, size_t remaining)
{
    for (size_t i = 0; rule->subset && i < rule->subset->column_count; i++) {
        const char *name = rule->subset->columns[i].name;
        remaining += lcr_names_include(key, name) && transform_hides(rule, name);
    }
    return remaining >= key.count;
}

bool transform_apply(const Rule *rule, Lcr *lcr, Arena *arena, Error *err)
{
    const Lcr original = *lcr;
    for (const TransformStep *step = rule->steps; step && lcr->op != LCR_MESSAGE; step = step->next)
        if (!transform_step(step, lcr, arena, err))
            return false;
    const ColumnParts before = parts_of(&original);
    ColumnParts after = parts_of(lcr);
    if (!keeps_unique(rule, before.key, after.key.count)) {
        after.key.count = 0;
        set_parts(lcr, &after);
    }
    /* Without its key a row is found by all its old values. Only some of them could find the wrong
     * row. */
    if (after.key.count || !before.key.count || before.old.count > before.key.count ||
        (lcr->op != LCR_UPDATE && lcr->op != LCR_DELETE))
        return true;
    condition_lacks(&original, NULL, err);
    error_detail(err, "The rule removes the table's key, so only all old values can find a row.");
    return false;
}

const char *transform_schema_name(const Rule *rule, const char *schema)
{
    for (const TransformStep *step = rule->steps; step; step = step->next)
        if (step->kind == TRANSFORM_RENAME_SCHEMA &&
            (!step->from || strcmp(step->from, schema) == 0))
            schema = step->to.schema;
    return schema;
}

bool transform_hides(const Rule *rule, const char *column)
{
    for (const TransformStep *step = rule->steps; step; step = step->next) {
        if (mask_covers(step, column))
            return true;
        column = transform_step_column_name(step, column);
        if (!column)
            return true;
    }
    return false;
}

bool transform_merges(const Rule *rule, LcrTable table)
{
    for (const TransformStep *step = rule->steps; step; step = step->next)
        if (step->kind == TRANSFORM_RENAME_TABLE)
            return !name_is_exact(rule->pattern) || !name_matches(rule->pattern, table);
    return false;
}

static uint64_t hash_step(const TransformStep *step, uint64_t seed)
{
    const char *texts[] = {TRANSFORM_NAMES[step->kind],
                           step->from,
                           step->to.schema,
                           step->to.table,
                           step->value,
                           step->key};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        seed = hash_string(texts[i], seed);
    return seed;
}

uint64_t transform_hash(const Rule *rule, LcrNames columns, uint64_t seed)
{
    Arena arena = {0};
    if (rule->subset)
        seed = hash_string(condition_sql(rule->subset, &arena), seed);
    arena_free(&arena);
    for (const TransformStep *step = rule->steps; step; step = step->next)
        if (step->kind == TRANSFORM_ADD || step->kind == TRANSFORM_RENAME_TABLE ||
            step->kind == TRANSFORM_RENAME_SCHEMA)
            seed = hash_step(step,
                             hash_string(step->columns.count ? step->columns.names[0] : "", seed));
    for (size_t i = 0; i < columns.count; i++) {
        const char *name = columns.names[i];
        for (const TransformStep *step = rule->steps; step && name; step = step->next) {
            if (mask_covers(step, name))
                seed = hash_step(step, hash_string(columns.names[i], seed));
            name = transform_step_column_name(step, name);
        }
        if (!text_same(name, columns.names[i]))
            seed = hash_string(name, hash_string(columns.names[i], seed));
    }
    return seed;
}

const TransformStep *transform_find_step(const Rule *rule, TransformKind kind, const char *column)
{
    const TransformStep *step = rule->steps;
    while (step && !(step->kind == kind && lcr_names_include(step->columns, column)))
        step = step->next;
    return step;
}
