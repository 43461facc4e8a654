#include "capture/tables/table_sync.h"

#include "capture/sql.h"
#include "capture/tables/table_state.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <stdlib.h>

typedef struct {
    uint32_t relid;
    TableCopyState state;
    unsigned gaps;     /* CopyGap bits. */
    bool is_presumed;  /* It awaits a copy only by a table_sync_note(). */
    uint64_t noted_in; /* The generation in which this thread last changed it, or 0. */
} TrackedTable;

struct CopyStates {
    Arena arena;
    uint64_t generation; /* They were read after this one began. */
    TrackedTable *tables;
    size_t count;
    UncopiedTable *ready;
    size_t ready_count;
};

void table_sync_init(TableSync *sync, Source *source)
{
    *sync = (TableSync){.source = source, .generation = 1};
    thread_owner_claim(&sync->owner);
}

void table_sync_free(TableSync *sync)
{
    copy_states_free(sync->states);
    map_free(&sync->tracked);
}

static TrackedTable *track(TableSync *sync, uint32_t relid)
{
    ASSERT_OWNER(&sync->owner);
    MapValue *slot = map_put(&sync->tracked, relid);
    if (!slot->pointer) {
        TrackedTable table = {.relid = relid, .state = COPY_STATE_STREAMING};
        slot->pointer = arena_copy(&sync->states->arena, &table, sizeof table);
    }
    TrackedTable *table = slot->pointer;
    table->noted_in = sync->generation;
    return table;
}

TableCopyState table_sync_state(const TableSync *sync, uint32_t relid)
{
    const TrackedTable *table = map_get(&sync->tracked, relid).pointer;
    return table ? table->state : COPY_STATE_STREAMING;
}

bool table_sync_awaits_copy(const TableSync *sync, uint32_t relid)
{
    const TrackedTable *table = map_get(&sync->tracked, relid).pointer;
    return table && copy_state_awaits_copy(table->state);
}

unsigned table_sync_gaps(const TableSync *sync, uint32_t relid)
{
    const TrackedTable *table = map_get(&sync->tracked, relid).pointer;
    return table ? table->gaps : GAP_NONE;
}

void table_sync_add_gap(TableSync *sync, uint32_t relid, CopyGap gap)
{
    track(sync, relid)->gaps |= gap;
}

void table_sync_note(TableSync *sync, uint32_t relid, CopyEvent event)
{
    TrackedTable *table = track(sync, relid);
    if (table->state == COPY_STATE_STREAMING)
        table->is_presumed = true;
    bool is_possible = copy_state_advance(&table->state, event);
    assert(is_possible);
    if (table->state == COPY_STATE_STREAMING)
        table->gaps = GAP_NONE;
}

void table_sync_forget_presumed(TableSync *sync, uint32_t relid)
{
    TrackedTable *table = map_get(&sync->tracked, relid).pointer;
    if (table && table->is_presumed)
        table->state = COPY_STATE_STREAMING;
}

static void note_stored_request(TableSync *sync, uint32_t relid)
{
    table_sync_note(sync, relid, COPY_EVENT_REQUESTED);
    track(sync, relid)->is_presumed = false;
}

bool table_sync_record(TableSync *sync, const UncopiedTable *table, CopyEvent event,
                       Position published, Error *err)
{
    assert(event == COPY_EVENT_ROWS_ACKNOWLEDGED || event == COPY_EVENT_END_ACKNOWLEDGED);
    table_sync_note(sync, table->relid, event);
    const char *state = copy_state_to_stored(table_sync_state(sync, table->relid));
    return pg_run(&sync->source->pg, sql_table_record_copy_state,
                  PG_ARGS(sync->source->config->name, pg_number(table->relid).text, state,
                          pg_number(table->rows).text, pg_number(published.scn).text,
                          pg_number(published.sub).text),
                  err);
}

static bool store_request(TableSync *sync, uint32_t relid, bool *is_captured, Error *err)
{
    return pg_query_bool(&sync->source->pg, sql_table_copy_again,
                         PG_ARGS(sync->source->config->name, pg_number(relid).text), is_captured,
                         err);
}

bool table_sync_request_copy(TableSync *sync, uint32_t relid, Error *err)
{
    bool is_captured;
    note_stored_request(sync, relid);
    return store_request(sync, relid, &is_captured, err);
}

bool table_sync_request_copy_after_rewrite(TableSync *sync, uint32_t relid, uint64_t xid,
                                           Error *err)
{
    Arena arena = {0};
    TableState table;
    bool is_captured = false;
    bool ok = table_state_await(sync->source, relid, xid, &arena, &table, err);
    if (ok)
        ok = store_request(sync, relid, &is_captured, err);
    if (is_captured)
        note_stored_request(sync, relid);
    if (is_captured && table.now.name.table)
        log_info("table %s was rewritten with values that only the source has, so it will be "
                 "resynced",
                 quote_table_label(&arena, table.now.name.schema, table.now.name.table));
    arena_free(&arena);
    return ok;
}

bool table_sync_request_copy_for_next_epoch(TableSync *sync, uint32_t relid, Error *err)
{
    note_stored_request(sync, relid);
    return pg_run(&sync->source->pg, "SELECT millrace.copy_again($1, $2::oid)",
                  PG_ARGS(sync->source->config->name, pg_number(relid).text), err);
}

CopyStates *copy_states_read(Source *source, uint64_t generation, Error *err)
{
    PGresult *tables =
        pg_query_prepared(&source->pg, sql_tables_uncopied, PG_ARGS(source->config->name), err);
    if (!tables)
        return NULL;
    CopyStates *states = memory_new(sizeof *states);
    Arena *arena = &states->arena;
    states->generation = generation;
    states->count = (size_t)PQntuples(tables);
    states->tables = ARENA_NEW(arena, TrackedTable, states->count);
    states->ready = ARENA_NEW(arena, UncopiedTable, states->count);
    for (int i = 0; i < PQntuples(tables); i++) {
        uint32_t relid = (uint32_t)pg_integer(tables, i, "relid");
        TableCopyState state = copy_state_from_stored(pg_text(tables, i, "state"));
        states->tables[i] =
            (TrackedTable){.relid = relid,
                           .state = state,
                           .gaps = pg_bool(tables, i, "has_gap") ? GAP_WRITE : GAP_NONE};
        if (!pg_bool(tables, i, "ready"))
            continue;
        const char *rows_column = state == COPY_STATE_ROWS_SENT ? "copied_rows" : "estimated_rows";
        states->ready[states->ready_count++] =
            (UncopiedTable){.relid = relid,
                            .name = {.schema = pg_text_dup(tables, i, "nspname", arena),
                                     .table = pg_text_dup(tables, i, "relname", arena)},
                            .rows = (uint64_t)pg_integer(tables, i, rows_column)};
    }
    PQclear(tables);
    return states;
}

size_t copy_states_ready_count(const CopyStates *states)
{
    return states->ready_count;
}

void copy_states_free(CopyStates *states)
{
    if (states)
        arena_free(&states->arena);
    free(states);
}

uint64_t table_sync_next_generation(TableSync *sync)
{
    ASSERT_OWNER(&sync->owner);
    return ++sync->generation;
}

/* `noted` may be newer than `states`. It can only add to what they say: a request, or a gap. */
static void keep_noted(const TrackedTable *noted, CopyStates *states, Map *tracked)
{
    MapValue *slot = map_put(tracked, noted->relid);
    TrackedTable *table = slot->pointer;
    if (!table) {
        slot->pointer = arena_copy(&states->arena, noted, sizeof *noted);
        return;
    }
    table->gaps |= noted->gaps;
    table->noted_in = noted->noted_in;
}

void table_sync_take_over(TableSync *sync, CopyStates *states)
{
    ASSERT_OWNER(&sync->owner);
    Map tracked = {0};
    for (size_t i = 0; i < states->count; i++)
        map_put(&tracked, states->tables[i].relid)->pointer = &states->tables[i];
    for (size_t i = 0; i < sync->tracked.capacity; i++) {
        const TrackedTable *table = sync->tracked.slots[i].value.pointer;
        assert(!table || table->state != COPY_STATE_RUNNING);
        if (table && table->noted_in >= states->generation && copy_state_awaits_copy(table->state))
            keep_noted(table, states, &tracked);
    }
    table_sync_free(sync);
    sync->states = states;
    sync->tracked = tracked;
    sync->uncopied = states->ready;
    sync->uncopied_count = states->ready_count;
}

bool table_sync_load(TableSync *sync, Error *err)
{
    CopyStates *states = copy_states_read(sync->source, table_sync_next_generation(sync), err);
    if (states)
        table_sync_take_over(sync, states);
    return states != NULL;
}
