#include "capture/tables/table_state.h"

#include "capture/sql.h"
#include "common/clock.h"

#include <stdlib.h>

enum { VISIBILITY_TIMEOUT_MS = 5000, VISIBILITY_POLL_MS = 5 };

static TableState parse_row(const PGresult *result, int row, Arena *arena)
{
    return (TableState){
        .relid = (uint32_t)pg_integer(result, row, "relid"),
        .label = pg_text_dup(result, row, "label", arena),
        .catalog_fingerprint = pg_text_dup(result, row, "stamp", arena),
        .published = pg_bool(result, row, "published"),
        .now = table_def_parse(pg_text(result, row, "now"), arena),
        .merged = table_def_parse(pg_text(result, row, "merged"), arena),
        .merged_json = pg_text_dup(result, row, "merged", arena),
        .history = name_history_parse(pg_text(result, row, "history"), arena),
        .key_added_at = {.scn = (uint64_t)pg_integer(result, row, "key_scn"),
                         .xid = (uint64_t)pg_integer(result, row, "key_xid")},
        .state = copy_state_from_stored(pg_text(result, row, "state")),
        .known = table_def_parse(pg_text(result, row, "known"), arena),
        .rules_version = strtoull(pg_text(result, row, "rules"), NULL, 10),
        .is_as_decided = pg_bool(result, row, "is_as_decided"),
        .has_decision = *pg_text(result, row, "shape"),
        .transform_hash = strtoull(pg_text(result, row, "shape"), NULL, 10),
        .hides_data = pg_bool(result, row, "guarded"),
        .past_outputs = table_def_parse_names(pg_text(result, row, "past_outputs"), arena),
    };
}

static PGresult *query_states(Source *source, uint32_t relid, Error *err)
{
    return pg_query_prepared(&source->pg, sql_table_state_read,
                             PG_ARGS(source->config->name, pg_number(relid).text), err);
}

bool table_state_read_outdated(Source *source, Arena *arena, TableStates *list, Error *err)
{
    PGresult *result = query_states(source, 0, err);
    if (!result)
        return false;
    *list = (TableStates){.tables = ARENA_NEW(arena, TableState, (size_t)PQntuples(result))};
    for (int row = 0; row < PQntuples(result); row++)
        if (*pg_text(result, row, "now"))
            list->tables[list->count++] = parse_row(result, row, arena);
    PQclear(result);
    return true;
}

bool table_state_read(Source *source, uint32_t relid, Arena *arena, TableState *table, Error *err)
{
    *table = (TableState){.relid = relid};
    if (!relid)
        return true;
    PGresult *result = query_states(source, relid, err);
    if (!result)
        return false;
    *table = parse_row(result, 0, arena);
    PQclear(result);
    return true;
}

bool table_state_await_commit(Source *source, uint64_t xid, Error *err)
{
    if (!xid)
        return true;
    int64_t deadline_ms = clock_ms() + VISIBILITY_TIMEOUT_MS;
    for (;;) {
        bool is_open;
        if (!pg_query_bool(&source->pg, "SELECT true FROM pg_locks WHERE transactionid::text = $1",
                           PG_ARGS(pg_number(xid).text), &is_open, err))
            return false;
        if (!is_open)
            return true;
        if (clock_ms() > deadline_ms)
            break;
        if (!cancel_sleep(source->pg.cancel, VISIBILITY_POLL_MS, err))
            return false;
    }
    /* Without rules, an outdated definition cannot expose anything. */
    if (!source->loader->current.version)
        return true;
    return FAIL(err, ERROR_OUTAGE, "the source has not finished committing a change to a table");
}

bool table_state_await(Source *source, uint32_t relid, uint64_t xid, Arena *arena,
                       TableState *table, Error *err)
{
    if (!table_state_read(source, relid, arena, table, err))
        return false;
    if (table->state != COPY_STATE_UNKNOWN)
        return true;
    if (!table_state_await_commit(source, xid, err))
        return false;
    return table_state_read(source, relid, arena, table, err);
}

const char *table_state_output(const Lcr *lcr, Arena *arena)
{
    return arena_format(arena, "%s.%s", lcr->schema, lcr->table);
}
