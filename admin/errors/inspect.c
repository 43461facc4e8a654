#include "admin/errors/inspect.h"

#include "apply/bind/table_cache.h"
#include "common/format/lcr_text.h"
#include "common/memory.h"
#include "common/text.h"

#include <assert.h>
#include <stdlib.h>

struct EntryInspector {
    ErrorsContext *context;
    Arena arena;
    const ErrorEntry *entry;
    ApplyConfig apply; /* The configuration's, under the name of the entry's apply. */
    RuleFile no_rules; /* For an entry of another apply, whose rule file is unknown. */
    TableCache *tables;
    ParkedLcrReader reader;
    Lcr original; /* Of the reader's current LCR. */
    const Lcr *failing;
};

static bool count_held(ErrorsContext *context, const char *id, int64_t *count, Error *err)
{
    PGresult *groups = queue_store_summarize(&context->pg, id, err);
    if (!groups)
        return false;
    *count = PQntuples(groups) ? pg_integer(groups, 0, "held") : 0;
    PQclear(groups);
    return true;
}

static bool open_entry(EntryInspector *inspector, size_t index, EntryOverview *overview, Error *err)
{
    ErrorsContext *context = inspector->context;
    ErrorPage page;
    if (!errors_read_page(context, index, 1, &inspector->arena, &page, err))
        return false;
    if (!page.count)
        return true;
    inspector->entry = page.entries;
    overview->entry = page.entries;

    bool is_own = text_same(context->config->apply.name, inspector->entry->apply);
    inspector->apply = context->config->apply;
    inspector->apply.name = inspector->entry->apply;
    inspector->tables = table_cache_new_brief(&context->pg, &inspector->apply,
                                              is_own ? &context->rules : &inspector->no_rules);

    const char *id = id_set_literal(&context->selected, index, 1, &inspector->arena);
    if (!count_held(context, id, &overview->held_count, err))
        return false;
    return parked_lcr_reader_open(&inspector->reader, context, id, err);
}

EntryInspector *entry_inspector_open(ErrorsContext *context, size_t index, EntryOverview *overview,
                                     Error *err)
{
    assert(context->access != ERRORS_ACCESS_LIST && index < context->selected.count);
    EntryInspector *inspector = memory_new(sizeof *inspector);
    inspector->context = context;
    *overview = (EntryOverview){0};
    if (open_entry(inspector, index, overview, err))
        return inspector;
    entry_inspector_close(inspector);
    return NULL;
}

void entry_inspector_close(EntryInspector *inspector)
{
    if (inspector->entry) {
        parked_lcr_reader_close(&inspector->reader);
        table_cache_free(inspector->tables);
    }
    arena_free(&inspector->arena);
    free(inspector);
}

static const TargetTable *find_table(EntryInspector *inspector, const Lcr *lcr, Error *err)
{
    LcrTable name = {.schema = lcr->schema, .table = lcr->table};
    const CachedTable *cached = table_cache_get(inspector->tables, name, err);
    return cached ? &cached->table : NULL;
}

static bool check_superseded(EntryInspector *inspector, const Lcr *lcr, bool *is_superseded,
                             Error *err)
{
    if (!lcr->schema || !lcr->table)
        return true;
    const TargetTable *table = find_table(inspector, lcr, err);
    if (!table)
        return false;
    bool writes_rows = lcr_op_is_row(lcr->op) || lcr_op_is_table_wide(lcr->op);
    *is_superseded = writes_rows && table_supersedes_entry(table, inspector->entry->id);
    return true;
}

/* The diagnosis needs the failing LCR after the reader has moved past it. */
static bool keep_failing(EntryInspector *inspector, LcrRef ref, Error *err)
{
    Lcr *failing = ARENA_NEW(&inspector->arena, Lcr, 1);
    inspector->failing = failing;
    return lcr_ref_decode(lcr_ref_copy(ref, &inspector->arena), &inspector->arena, failing, err);
}

bool entry_inspector_next(EntryInspector *inspector, InspectedLcr *out, Error *err)
{
    assert(inspector->entry);
    ParkedLcrReader *reader = &inspector->reader;
    *out = (InspectedLcr){0};
    if (!parked_lcr_reader_next(reader, err))
        return false;
    if (reader->is_at_end)
        return true;
    out->lcr = &reader->lcr;
    out->parked = &reader->parked;
    out->is_failing = (int64_t)reader->lcr.header.seq == inspector->entry->failing_seq;
    if (out->is_failing && !keep_failing(inspector, reader->parked.lcr, err))
        return false;
    Error ignored;
    if (lcr_ref_is_set(reader->parked.original) &&
        lcr_ref_decode(reader->parked.original, &reader->arena, &inspector->original, &ignored))
        out->original = &inspector->original;
    return check_superseded(inspector, out->lcr, &out->is_superseded, err);
}

/* If the target refuses the query, for example because a key does not fit its column, that is part
 * of the diagnosis. */
static bool look_up_row(EntryInspector *inspector, EntryDiagnosis *diagnosis, Error *err)
{
    const TargetTable *table = find_table(inspector, inspector->failing, err);
    if (!table)
        return false;
    if (row_lookup_fetch(&inspector->context->pg, table, inspector->failing, false,
                         &inspector->arena, &diagnosis->target_row, err))
        return true;
    diagnosis->lookup_problem = arena_string(&inspector->arena, err->message);
    return err->kind == ERROR_DATA;
}

static bool has_row(const Lcr *lcr)
{
    const LcrRowChange *row = lcr_row_or_empty(lcr);
    return row->old.values || row->new.values;
}

bool entry_inspector_diagnose(EntryInspector *inspector, EntryDiagnosis *diagnosis, Error *err)
{
    assert(inspector->reader.is_at_end);
    const Lcr *failing = inspector->failing;
    *diagnosis = (EntryDiagnosis){.failing = failing};
    if (failing && has_row(failing)) {
        diagnosis->has_row = true;
        if (!look_up_row(inspector, diagnosis, err))
            return false;
    }
    RemedyInput input = {.entry = inspector->entry,
                         .failed_at_row = diagnosis->has_row,
                         .failed_at_ddl = failing && failing->op == LCR_DDL};
    if (!queue_store_oldest_failed(&inspector->context->pg, inspector->entry->apply,
                                   &input.oldest_failed_id, err))
        return false;
    diagnosis->remedy = remedy_for(&input, &inspector->arena);
    return true;
}

static bool write_lcrs(JsonWriter *writer, EntryInspector *inspector, Error *err)
{
    InspectedLcr item;
    while (entry_inspector_next(inspector, &item, err)) {
        if (!item.lcr)
            return true;
        json_writer_newline(writer);
        json_writer_object(writer, NULL);
        parked_lcr_write_members(writer, item.parked);
        if (item.is_failing)
            json_writer_bool(writer, "failing", true);
        if (item.is_superseded)
            json_writer_bool(writer, "superseded", true);
        json_writer_end(writer);
    }
    return false;
}

static void write_row(JsonWriter *writer, const char *name, const LcrRow *row)
{
    Arena arena = {0};
    json_writer_copy(writer, name, row->values ? lcr_row_text(row, &arena) : NULL);
    arena_free(&arena);
}

bool entry_inspector_write_json(EntryInspector *inspector, const EntryOverview *overview,
                                JsonWriter *writer, Error *err)
{
    json_writer_newline(writer);
    json_writer_object(writer, NULL);
    json_writer_copy_members(writer, overview->entry->json);
    json_writer_integer(writer, "holds", overview->held_count);
    json_writer_newline(writer);
    json_writer_array(writer, "lcrs");
    if (!write_lcrs(writer, inspector, err))
        return false;
    json_writer_end(writer);
    EntryDiagnosis diagnosis;
    if (!entry_inspector_diagnose(inspector, &diagnosis, err))
        return false;
    json_writer_newline(writer);
    if (diagnosis.has_row) {
        json_writer_object(writer, "row");
        write_row(writer, "expected", &lcr_row(diagnosis.failing)->old);
        write_row(writer, "incoming", &lcr_row(diagnosis.failing)->new);
        write_row(writer, "current", &diagnosis.target_row.current);
        json_writer_end(writer);
    } else {
        json_writer_copy(writer, "row", NULL);
    }
    json_writer_string(writer, "remedy", diagnosis.remedy.advice);
    json_writer_end(writer);
    return true;
}
