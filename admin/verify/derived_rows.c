#include "admin/verify/derived_rows.h"

#include "common/clock.h"
#include "common/pg/bulk.h"
#include "common/pg/quote.h"

typedef struct {
    DerivedRows *rows;
    Relation relation;
    char time[CLOCK_TEXT_BYTES];
    Buffer pending;
    Arena scratch;
} RowDeriver;

static bool derive_row(void *context, char *line, size_t length, Error *err)
{
    RowDeriver *deriver = context;
    const DerivedRows *rows = deriver->rows;
    VerifyQueries *queries = rows->queries;
    Arena *scratch = &deriver->scratch;
    arena_reset(scratch);
    const char **values = ARENA_NEW(scratch, const char *, rows->columns.count + 1);
    Datum *row = ARENA_NEW(scratch, Datum, deriver->relation.column_count);
    values[0] = copy_text_take(&line, &length);
    for (size_t i = 0; i < deriver->relation.column_count; i++)
        row[i].text = copy_text_take(&line, &row[i].length);
    Lcr lcr = lcr_from_datums(&deriver->relation, LCR_COPY, NULL, false, row, scratch);
    lcr.header.source = queries->session->config->name;
    lcr.header.time = deriver->time;
    verify_money_mark(&queries->money, &lcr);
    const Lcr *mapped;
    if (!table_mapping_map_row(queries->mapping, queries->destination, &lcr, scratch, &mapped, err))
        return false;
    if (!mapped)
        return true;
    Lcr converted = *mapped;
    if (!verify_money_convert(&queries->money, &converted, scratch, err)) {
        queries->has_unstorable_amount = true;
        return false;
    }
    for (size_t i = 0; i < rows->columns.count; i++) {
        const LcrValue *value = lcr_find(&lcr_row(&converted)->new, rows->columns.names[i]);
        values[i + 1] = value ? value->text : NULL;
    }
    return bulk_add_row(rows->to, &deriver->pending, values + !rows->has_version,
                        rows->columns.count + rows->has_version, err);
}

static Relation source_relation(const VerifyQueries *queries, Arena *arena)
{
    const TableDef *mapped = &queries->mapping->table;
    Relation relation = table_def_relation(&queries->source_table, arena);
    relation.name = mapped->name;
    relation.key = mapped->key;
    if (mapped->ancestor_count)
        relation.root = mapped->ancestors[0];
    return relation;
}

static bool start_copies(const DerivedRows *rows, Arena *arena, Error *err)
{
    const VerifyQueries *queries = rows->queries;
    LcrTable table = queries->mapping->table.name;
    LcrNames names = table_def_columns(&queries->source_table, arena);
    const char *copy_out =
        arena_format(arena, "COPY (SELECT xmin%s%s FROM ONLY %s t WHERE %s) TO STDOUT",
                     names.count ? ", " : "", quote_names(arena, "", names.names, names.count),
                     quote_table(arena, table.schema, table.table), rows->filter);
    if (!pg_run(rows->to, rows->copy_in, NULL, err))
        return false;
    return pg_run(&queries->session->source, copy_out, NULL, err);
}

bool derived_rows_copy(DerivedRows *rows, Error *err)
{
    VerifyQueries *queries = rows->queries;
    Arena arena = {0};
    RowDeriver deriver = {.rows = rows, .relation = source_relation(queries, &arena)};
    clock_format(clock_wall_us(), deriver.time);
    bool ok = false;
    if (!verify_money_begin(&queries->money, rows->to, &arena, err))
        goto done;
    if (!start_copies(rows, &arena, err))
        goto done;
    if (!bulk_read(&queries->session->source, derive_row, &deriver, err))
        goto done;
    if (!bulk_end(rows->to, &deriver.pending, &rows->count, err))
        goto done;
    ok = verify_money_end(&queries->money, rows->to, err);
done:
    buffer_free(&deriver.pending);
    arena_free(&deriver.scratch);
    arena_free(&arena);
    return ok;
}
