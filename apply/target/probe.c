#include "apply/target/probe.h"

#include "apply/rows/amounts.h"
#include "apply/rows/binder.h"
#include "apply/rows/statement.h"

/* The delete that would find the same row, and compare the same old values. */
static Lcr as_delete(const Table *table, const Lcr *lcr, Arena *arena)
{
    bool has_old = lcr->op != LCR_INSERT && lcr->old.values;
    const LcrRow *row = has_old ? &lcr->old : &lcr->new;
    Lcr removal = {
        .op = LCR_DELETE, .key = lcr->key, .old = {ARENA_NEW(arena, LcrValue, row->count), 0}};
    for (const LcrValue *value = row->values; value < row->values + row->count; value++)
        if (has_old ? table_find_column(table, value->name, 0) >= 0
                    : lcr_names_include(table_key(table, lcr), value->name))
            removal.old.values[removal.old.count++] = *value;
    return removal;
}

static void take_row(const PGresult *result, const Shape *shape, Arena *arena, Sighting *seen)
{
    const Table *table = shape->table;
    seen->current = (LcrRow){ARENA_NEW(arena, LcrValue, table->column_count), table->column_count};
    for (int c = 0; c < (int)table->column_count; c++) {
        const char *text =
            PQgetisnull(result, 0, c) ? NULL : arena_string(arena, PQgetvalue(result, 0, c));
        seen->current.values[c] = lcr_value(table->columns[c].name, PQftype(result, c), text,
                                            (size_t)PQgetlength(result, 0, c));
    }
    const char *flags = PQgetvalue(result, 0, (int)table->column_count); /* Such as {t,f}. */
    seen->is_foreign = *PQgetvalue(result, 0, (int)table->column_count + 1) != 't';
    seen->is_local = *PQgetvalue(result, 0, (int)table->column_count + 2) != 't';
    seen->differing.names = ARENA_NEW(arena, const char *, shape->compare.count);
    for (size_t i = 0; i < shape->compare.count; i++)
        if (flags[1 + 2 * i] == 't')
            seen->differing.names[seen->differing.count++] =
                table->columns[shape->compare.at[i]].name;
}

bool probe_row(Pg *pg, const Table *table, const Lcr *lcr, bool lock, Arena *arena, Sighting *seen,
               Error *err)
{
    *seen = (Sighting){0};
    if ((lcr->op == LCR_INSERT || lcr->op == LCR_COPY) && !table_key(table, lcr).count)
        return true;
    Lcr converted = *lcr;
    if (!amounts_convert(table, &converted, arena, err))
        return false;
    Table plain = *table;
    plain.notes = false;
    plain.is_resolved = true;
    plain.rewrite_refusals[CHANGE_DELETE] = NULL;
    Lcr removal = as_delete(table, &converted, arena);
    Binder *binder = binder_new();
    Change *change;
    PGresult *result = NULL;
    if (binder_bind(binder, &plain, &removal, arena, &change, err))
        result = pg_query_values(pg, statement_probe(change->shape, lock, arena),
                                 change->shape->parameter_count, change->values, err);
    bool ok = result != NULL;
    seen->rows = ok ? (size_t)PQntuples(result) : 0;
    if (seen->rows)
        take_row(result, change->shape, arena, seen);
    PQclear(result);
    binder_free(binder);
    return ok;
}
