#include "apply/bind/binder.h"

#include "apply/bind/dependency.h"
#include "apply/bind/money_conversion.h"
#include "apply/bind/statement.h"
#include "apply/bind/value_check.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <inttypes.h>
#include <stdlib.h>

const StatementTemplate TEMPLATE_NONE = {.kind = CHANGE_NONE};

enum { KEPT_BINDINGS = 64 };

/* How the rows of one packed template are bound. */
typedef struct {
    TemplateId template;
    const TargetTable *table;
    const StatementTemplate *stmt;
    size_t key_count;
    bool key_is_canonical;
    Buffer columns; /* uint16_t: those of the key, and then that of each old and each new value. */
} KeptBinding;

struct Binder {
    Arena arena;
    Map templates;
    unsigned template_count;
    KeptBinding kept[KEPT_BINDINGS]; /* By a hash of the template. */

    /* Scratch space for the row that is being bound. */
    RowImage image;
    uint16_t key[TABLE_MAX_COLUMNS];
    uint16_t set[TABLE_MAX_COLUMNS];
    uint16_t match[TABLE_MAX_COLUMNS];
    uint16_t compare[TABLE_MAX_COLUMNS];
    uint16_t lacking[TABLE_MAX_COLUMNS];
};

Binder *binder_new(void)
{
    return memory_new(sizeof(Binder));
}

void binder_free(Binder *binder)
{
    if (!binder)
        return;
    for (size_t i = 0; i < KEPT_BINDINGS; i++)
        buffer_free(&binder->kept[i].columns);
    arena_free(&binder->arena);
    map_free(&binder->templates);
    free(binder);
}

size_t binder_size(const Binder *binder)
{
    return binder->arena.size;
}

static int find_column(const TargetTable *table, const char *name, size_t guess, Error *err)
{
    int column = table_find_column(table, name, guess);
    if (column < 0) {
        error_refuse(err, "42703", "column \"%s\" does not exist", name);
        Arena arena = {0};
        error_hint(err,
                   "Add it to the target: ALTER TABLE %s ADD COLUMN %s, with the source's type.",
                   table->label, quote_name_label(&arena, name));
        arena_free(&arena);
    }
    return column;
}

/* Fills `by_column` with the row's values. It continues after a column that the table lacks,
 * because the other columns may still yield the dependency keys. */
static bool index_by_column(const TargetTable *table, const LcrRow *row, const LcrValue **by_column,
                            Arena *arena, Error *err)
{
    bool ok = true;
    memset(by_column, 0, table->column_count * sizeof(const LcrValue *));
    size_t guess = 0;
    for (size_t i = 0; i < row->count; i++) {
        int column = find_column(table, row->values[i].name, guess, err);
        ok &= column >= 0;
        if (column < 0)
            continue;
        by_column[column] = value_coerce(&table->columns[column], &row->values[i], arena);
        guess = (size_t)column + 1;
    }
    return ok;
}

static bool refuse_missing_key(const TargetTable *table, const char *column, Error *err)
{
    error_refuse(err, "MR002", "the LCR has no value for key column \"%s\"", column);
    return FAIL_HINT(
        err,
        "The source must send it: ALTER TABLE %s REPLICA IDENTITY FULL there, or correct "
        "key_columns in the rule file.",
        table->label);
}

static bool find_key(Binder *binder, const TargetTable *table, const Lcr *lcr, Error *err)
{
    const LcrRowChange *row = lcr_row(lcr);
    RowImage *image = &binder->image;
    LcrNames key = table_key(table, lcr);
    image->key = (ColumnList){.at = binder->key};
    image->key_is_canonical = key.count > 0;
    for (size_t i = 0; i < key.count; i++) {
        int found = find_column(table, key.names[i], i, err);
        if (found < 0)
            return false;
        uint16_t column = (uint16_t)found;
        /* An update without `old` has kept the source's key. */
        if (image->kind == CHANGE_UPDATE && !row->old.values &&
            (key.names == row->key.names || lcr_names_include(row->key, key.names[i])))
            image->old[column] = image->new[column];
        if (!(image->kind == CHANGE_INSERT ? image->new : image->old)[column])
            return refuse_missing_key(table, key.names[i], err);
        if (!columns_contain(image->key, column))
            binder->key[image->key.count++] = column;
        image->key_is_canonical &= table->columns[column].canonical;
    }
    return true;
}

static bool check_new_values(const TargetTable *table, const RowImage *image, Error *err)
{
    for (size_t c = 0; c < table->column_count; c++)
        if (table->columns[c].limit_kind && image->new[c] && image->new[c]->text &&
            !value_check_fits(&table->columns[c], image->new[c]->text, err))
            return false;
    if (image->kind != CHANGE_INSERT || image->copied)
        return true;
    for (const TargetConstraint *c = table->constraints;
         c < table->constraints + table->constraint_count; c++) {
        for (size_t i = 0; c->kind == CONSTRAINT_VALUE && i < c->columns.count; i++) {
            const TargetColumn *column = &table->columns[c->columns.at[i]];
            if (image->new[c->columns.at[i]] || column->generated)
                continue;
            error_refuse(err, "MR002",
                         "dependency \"%s\" needs column \"%s\", which the source does not send",
                         c->name, column->name);
            return FAIL_HINT(err, "Take the column out of that dependency in the rule file, or add "
                                  "it to the source.");
        }
    }
    return true;
}

static bool index_guarantees_unique(const TargetTable *table, ColumnList key)
{
    /* The source's own key is never NULL, but a declared one may be. */
    bool declared = table->rule && table->rule->key_columns.count;
    for (size_t i = 0; i < key.count; i++)
        if (!table->columns[key.at[i]].equals || (declared && table->columns[key.at[i]].nullable))
            return false;
    for (size_t i = 0; i < table->constraint_count; i++)
        if (table->constraints[i].finds_rows && columns_cover(key, table->constraints[i].columns))
            return true;
    return false;
}

static void match_by_key(const Binder *binder, StatementTemplate *stmt)
{
    const TargetTable *table = stmt->table;
    bool is_unique = index_guarantees_unique(table, binder->image.key);
    stmt->lookup = is_unique ? FIND_BY_INDEX : FIND_BY_KEY;
    stmt->coalescible = binder->image.key_is_canonical && !table->fires_triggers;
    stmt->checks_key =
        !is_unique && stmt->kind == CHANGE_INSERT && table->rule &&
        (table->rule->key_columns.count || table_resolvers(table, CONFLICT_ROW_EXISTS));
    if (stmt->kind != CHANGE_INSERT || stmt->checks_key)
        stmt->match = binder->image.key;
}

static void choose_compare(Binder *binder, StatementTemplate *stmt)
{
    const TableRule *rule = stmt->table->rule;
    stmt->compare = (ColumnList){.at = binder->compare};
    for (size_t c = 0; c < stmt->table->column_count && (!rule || rule->compares); c++) {
        const TargetColumn *column = &stmt->table->columns[c];
        if (binder->image.old[c] && !column->generated &&
            !columns_contain(binder->image.key, (uint16_t)c) &&
            (!rule || !rule->compared_columns.count ||
             lcr_names_include(rule->compared_columns, column->name)))
            binder->compare[stmt->compare.count++] = (uint16_t)c;
    }
}

static bool match_by_whole_row(Binder *binder, StatementTemplate *stmt, Error *err)
{
    const TargetTable *table = stmt->table;
    bool has_values = false;
    stmt->match = (ColumnList){.at = binder->match};
    for (size_t column = 0; column < table->column_count; column++) {
        has_values |= !table->columns[column].generated;
        if (binder->image.old[column])
            binder->match[stmt->match.count++] = (uint16_t)column;
    }
    stmt->lookup = table->refuses_duplicates ? FIND_BY_KEY : FIND_ANY_ONE;
    stmt->coalescible = table->refuses_duplicates && !table->fires_triggers;
    if (stmt->match.count || !has_values || stmt->kind == CHANGE_INSERT)
        return true;
    error_refuse(err, "MR002", "the LCR has neither a key nor old values to find the row by");
    return FAIL_HINT(err,
                     "The source table had no usable replica identity when this change was made.");
}

/* Decides how the statement finds its row. */
static bool choose_lookup(Binder *binder, StatementTemplate *stmt, const Lcr *lcr, Error *err)
{
    if (stmt->table->missing_error) {
        *err = *stmt->table->missing_error;
        return false;
    }
    if (!find_key(binder, stmt->table, lcr, err))
        return false;
    if (binder->image.copied)
        return true;
    if (!binder->image.key.count)
        return match_by_whole_row(binder, stmt, err);
    match_by_key(binder, stmt);
    if (lcr_row(lcr)->old.count)
        choose_compare(binder, stmt);
    return true;
}

/* Leaves out the key and identity columns that an update is known to keep. A key is in the WHERE
 * clause already, and an identity cannot be assigned. */
static void choose_set(Binder *binder, StatementTemplate *stmt)
{
    const RowImage *image = &binder->image;
    int unchanged_key = -1;
    stmt->set = (ColumnList){.at = binder->set};
    for (size_t c = 0; c < stmt->table->column_count && stmt->kind != CHANGE_DELETE; c++) {
        const TargetColumn *column = &stmt->table->columns[c];
        if (!image->new[c] || column->generated)
            continue;
        if (!image_keeps(image, (uint16_t)c) ||
            !(column->identity_always || columns_contain(image->key, (uint16_t)c)))
            binder->set[stmt->set.count++] = (uint16_t)c;
        else if (!column->identity_always)
            unchanged_key = (int)c;
    }
    /* An update that changes nothing is still an update to the target's triggers. */
    if (stmt->set.count == 0 && unchanged_key >= 0)
        binder->set[stmt->set.count++] = (uint16_t)unchanged_key;
}

/* A staging table has only the columns that the source sends. */
static bool can_check_owner(const StatementTemplate *stmt)
{
    const TargetTable *table = stmt->table;
    for (size_t i = 0; table->is_stage && i < table->rule->owns->column_count; i++) {
        int column = table_find_column(table, table->rule->owns->columns[i].name, 0);
        if (!columns_contain(stmt->set, (uint16_t)column))
            return false;
    }
    return true;
}

static void choose_checks(Binder *binder, StatementTemplate *stmt, const Lcr *lcr)
{
    stmt->checks_owner = stmt->table->owned && can_check_owner(stmt);
    if (!stmt->table->rule && !stmt->table->crosses_until)
        return;
    stmt->check = old_values_check(stmt->table, lcr, binder->lacking, &stmt->lacking);
    /* The check must see the row as the previous change left it. */
    stmt->ordered |= stmt->check == CHECK_VALUES;
}

static bool check_rewrite_rules(const StatementTemplate *stmt, Error *err)
{
    const TargetTable *table = stmt->table;
    const Error *refusal = table->rewrite_refusals[stmt->kind];
    /* An update that may change an identity column is also a delete and an insert. */
    for (size_t i = 0; !refusal && stmt->kind == CHANGE_UPDATE && i < stmt->set.count; i++)
        if (table->columns[stmt->set.at[i]].identity_always)
            refusal =
                table->rewrite_refusals[table->rewrite_refusals[CHANGE_DELETE] ? CHANGE_DELETE
                                                                               : CHANGE_INSERT];
    if (!refusal || table->is_stage)
        return true;
    *err = *refusal;
    return false;
}

static bool same_template(const StatementTemplate *a, const StatementTemplate *b)
{
    return a->table == b->table && a->kind == b->kind && a->action == b->action &&
           (a->table || a->row_sql == b->row_sql) && a->lookup == b->lookup &&
           a->coalescible == b->coalescible && a->check == b->check &&
           columns_equal(a->lacking, b->lacking) && columns_equal(a->set, b->set) &&
           columns_equal(a->match, b->match) && columns_equal(a->compare, b->compare);
}

static void copy_columns(ColumnList *list, Arena *arena)
{
    list->at = arena_copy(arena, list->at, list->count * sizeof *list->at);
}

/* Returns the binder's own template that equals `wanted`, and builds it on first use. */
static const StatementTemplate *intern_template(Binder *binder, const StatementTemplate *wanted)
{
    uint64_t hash = (uintptr_t)wanted->table ^ ((uint64_t)(uintptr_t)wanted->action << 16);
    hash = hash_bytes(wanted->set.at, wanted->set.count * sizeof(uint16_t), hash);
    hash = hash_bytes(wanted->match.at, wanted->match.count * sizeof(uint16_t), hash);
    for (const StatementTemplate *known; (known = map_get(&binder->templates, hash).pointer);
         hash++)
        if (same_template(known, wanted))
            return known;

    StatementTemplate *stmt = arena_copy(&binder->arena, wanted, sizeof *wanted);
    stmt->id = binder->template_count++;
    copy_columns(&stmt->set, &binder->arena);
    copy_columns(&stmt->match, &binder->arena);
    copy_columns(&stmt->compare, &binder->arena);
    if (stmt->lacking.count)
        copy_columns(&stmt->lacking, &binder->arena);
    if (stmt->table)
        statement_build(stmt, &binder->arena);
    map_put(&binder->templates, hash)->pointer = stmt;
    return stmt;
}

/* Without an arena, it borrows their text, which must end with a NUL. */
static const char **copy_values(const char **out, ColumnList columns,
                                const LcrValue *const *by_column, Arena *arena)
{
    for (size_t i = 0; i < columns.count; i++) {
        const LcrValue *value = by_column[columns.at[i]];
        assert(value);
        *out++ = value->text && arena ? arena_text(arena, value->text, value->length) : value->text;
    }
    return out;
}

static ChangeKind kind_of(LcrOp op)
{
    if (op == LCR_UPDATE)
        return CHANGE_UPDATE;
    return op == LCR_DELETE ? CHANGE_DELETE : CHANGE_INSERT;
}

static void set_values(const RowImage *image, bool borrows, Arena *arena, BoundChange *change)
{
    const StatementTemplate *stmt = change->stmt;
    Arena *texts = borrows ? NULL : arena;
    change->values = arena_alloc(arena, stmt->parameter_count * sizeof *change->values);
    const char **rest = copy_values(change->values, stmt->set, image->new, texts);
    rest = copy_values(rest, stmt->match, stmt->kind == CHANGE_INSERT ? image->new : image->old,
                       texts);
    rest = copy_values(rest, stmt->compare, image->old, texts);
    if (stmt->records_for_checks)
        *rest++ = arena_format(arena, "%" PRIu64, change->seq);
    assert(rest == change->values + stmt->parameter_count);
}

/* A delete can violate only a foreign key. */
static bool needs_deferred_check(const TargetTable *table, const RowImage *image)
{
    return table->has_deferred_checks && !image->copied &&
           (image->kind != CHANGE_DELETE || table->enforces_foreign_keys);
}

static bool bind_row(Binder *binder, const TargetTable *table, const Lcr *lcr, Arena *arena,
                     BoundChange **out, Error *err)
{
    const LcrRowChange *row = lcr_row(lcr);
    RowImage *image = &binder->image;
    BoundChange *change = *out = ARENA_NEW(arena, BoundChange, 1);
    *change = (BoundChange){.stmt = &TEMPLATE_NONE, .table = table, .seq = lcr->header.seq};
    image->kind = kind_of(lcr->op);
    image->copied = lcr->op == LCR_COPY;
    StatementTemplate stmt = {.kind = image->kind,
                              .table = table,
                              .action = lcr_op_name(lcr->op),
                              .ordered = table->fires_triggers,
                              .records_for_checks = needs_deferred_check(table, image)};
    bool has_columns = index_by_column(table, stmt.kind == CHANGE_INSERT ? &(LcrRow){0} : &row->old,
                                       image->old, arena, err);
    has_columns &= index_by_column(table, &row->new, image->new, arena, err);
    if (!choose_lookup(binder, &stmt, lcr, err)) {
        /* The row is unknown, so the change must hold all that follows it in the table. */
        dependency_list_table(table, arena, change);
        return false;
    }
    dependency_list(table, image, arena, change);
    if (!has_columns || !check_new_values(table, image, err))
        return false;
    choose_set(binder, &stmt);
    choose_checks(binder, &stmt, lcr);
    if (!check_rewrite_rules(&stmt, err))
        return false;
    change->stmt = intern_template(binder, &stmt);
    set_values(image, false, arena, change);
    return true;
}

bool binder_bind(Binder *binder, const TargetTable *table, const Lcr *lcr, Arena *arena,
                 BoundChange **out, Error *err)
{
    if (!money_conversion_may_differ(table, lcr))
        return bind_row(binder, table, lcr, arena, out, err);
    Lcr converted = *lcr;
    if (money_conversion_convert(table, &converted, arena, err))
        return bind_row(binder, table, &converted, arena, out, err);
    /* The change is still bound, for its dependency keys. */
    Error ignored;
    bind_row(binder, table, &converted, arena, out, &ignored);
    (*out)->stmt = &TEMPLATE_NONE;
    return false;
}

/* An update with an old row leaves out of its statement a key that keeps its value. The check of
 * old values depends on them too, and on the time. */
static bool statement_depends_on_values(const TargetTable *table, const Lcr *lcr)
{
    if (lcr->op == LCR_UPDATE && lcr_row(lcr)->old.values)
        return true;
    return lcr->op != LCR_INSERT && lcr->op != LCR_COPY && old_values_matter(table);
}

static void keep_columns(KeptBinding *kept, const LcrRow *row)
{
    for (size_t i = 0; i < row->count; i++) {
        uint16_t column = (uint16_t)table_find_column(kept->table, row->values[i].name, i);
        buffer_add(&kept->columns, &column, sizeof column);
    }
}

/* The binder's image must still be that of the row. */
static void keep_binding(const Binder *binder, const Lcr *lcr, KeptBinding *kept)
{
    kept->key_count = binder->image.key.count;
    kept->key_is_canonical = binder->image.key_is_canonical;
    buffer_clear(&kept->columns);
    buffer_add(&kept->columns, binder->key, kept->key_count * sizeof *binder->key);
    if (binder->image.kind != CHANGE_INSERT)
        keep_columns(kept, &lcr_row(lcr)->old);
    keep_columns(kept, &lcr_row(lcr)->new);
}

static const uint16_t *place_values(const TargetTable *table, const uint16_t *columns,
                                    const LcrRow *row, const LcrValue **by_column, Arena *arena)
{
    memset(by_column, 0, table->column_count * sizeof(const LcrValue *));
    for (size_t i = 0; i < row->count; i++)
        by_column[columns[i]] = value_coerce(&table->columns[columns[i]], &row->values[i], arena);
    return columns + row->count;
}

static bool bind_as_before(Binder *binder, const KeptBinding *kept, const Lcr *lcr, Arena *arena,
                           BoundChange **out, Error *err)
{
    const TargetTable *table = kept->table;
    const LcrRowChange *row = lcr_row(lcr);
    const uint16_t *columns = (const uint16_t *)kept->columns.data;
    RowImage *image = &binder->image;
    image->kind = kept->stmt->kind;
    image->copied = lcr->op == LCR_COPY;
    image->key = (ColumnList){.at = columns, .count = kept->key_count};
    image->key_is_canonical = kept->key_is_canonical;
    columns =
        place_values(table, columns + kept->key_count,
                     image->kind == CHANGE_INSERT ? &(LcrRow){0} : &row->old, image->old, arena);
    place_values(table, columns, &row->new, image->new, arena);
    for (size_t i = 0; image->kind == CHANGE_UPDATE && i < image->key.count; i++)
        image->old[image->key.at[i]] = image->new[image->key.at[i]];

    BoundChange *change = *out = arena_alloc(arena, sizeof *change);
    *change = (BoundChange){.stmt = &TEMPLATE_NONE, .table = table, .seq = lcr->header.seq};
    dependency_list(table, image, arena, change);
    if (!check_new_values(table, image, err))
        return false;
    change->stmt = kept->stmt;
    set_values(image, true, arena, change);
    return true;
}

bool binder_bind_packed(Binder *binder, const TargetTable *table, const Lcr *lcr,
                        TemplateId template, Arena *arena, BoundChange **out, Error *err)
{
    if (!template.message || money_conversion_may_differ(table, lcr) ||
        statement_depends_on_values(table, lcr))
        return binder_bind(binder, table, lcr, arena, out, err);
    KeptBinding *kept = &binder->kept[(uintptr_t) template.template / sizeof(Lcr) % KEPT_BINDINGS];
    if (kept->template.message == template.message &&
        kept->template.template == template.template && kept->table == table)
        return bind_as_before(binder, kept, lcr, arena, out, err);
    if (!bind_row(binder, table, lcr, arena, out, err))
        return false;
    kept->template = template;
    kept->table = table;
    kept->stmt = (*out)->stmt;
    keep_binding(binder, lcr, kept);
    return true;
}

BoundChange *binder_call(Binder *binder, const char *sql, const char *action,
                         const char *const *args, Arena *arena)
{
    StatementTemplate stmt = {
        .kind = CHANGE_CALL, .action = action, .ordered = true, .row_sql = sql};
    while (args[stmt.parameter_count])
        stmt.parameter_count++;
    BoundChange *change = ARENA_NEW(arena, BoundChange, 1);
    change->stmt = intern_template(binder, &stmt);
    change->values = ARENA_NEW(arena, const char *, stmt.parameter_count);
    for (size_t i = 0; i < stmt.parameter_count; i++)
        change->values[i] = arena_string(arena, args[i]);
    change->barrier = true;
    return change;
}

BoundChange *binder_check(Binder *binder, const char *sql, const char *shared_sql, Arena *arena)
{
    BoundChange *change = ARENA_NEW(arena, BoundChange, 1);
    change->stmt = intern_template(binder, &(StatementTemplate){.kind = CHANGE_CALL,
                                                                .action = "check",
                                                                .ordered = true,
                                                                .reports_violation = true,
                                                                .row_sql = sql,
                                                                .set_sql = shared_sql});
    return change;
}

BoundChange *binder_handler(Binder *binder, const char *sql, size_t parameter_count, Arena *arena)
{
    BoundChange *change = ARENA_NEW(arena, BoundChange, 1);
    change->stmt = intern_template(binder, &(StatementTemplate){.kind = CHANGE_CALL,
                                                                .action = sql,
                                                                .ordered = true,
                                                                .runs_user_sql = true,
                                                                .parameter_count = parameter_count,
                                                                .row_sql = sql});
    change->values = ARENA_NEW(arena, const char *, parameter_count);
    return change;
}
