#include "capture/tables/column_types.h"

#include "common/format/lcr_text.h"
#include "common/pg/quote.h"

enum { FIRST_USER_OID = 16384 };

static PGresult *query_columns(Pg *source, const Relation *relation, uint64_t lsn, Error *err)
{
    Arena arena = {0};
    ArrayText types = {0};
    ArrayText typmods = {0};
    for (size_t i = 0; i < relation->column_count; i++) {
        array_text_add(&types, pg_number(relation->columns[i].type).text);
        array_text_add(&typmods, arena_format(&arena, "%d", relation->columns[i].typmod));
    }
    PGresult *result = pg_query_prepared(
        source, "SELECT * FROM millrace.columns_at($1, nullif($2::pg_lsn, '0/0'), $3, $4)",
        PG_ARGS(pg_number(relation->relid).text, arena_format(&arena, LSN_FORMAT, LSN_PARTS(lsn)),
                array_text(&types), array_text(&typmods)),
        err);
    array_text_free(&types);
    array_text_free(&typmods);
    arena_free(&arena);
    return result;
}

static void take_recorded_key(const PGresult *result, Relation *relation, Arena *arena)
{
    LcrNames key = {.names = ARENA_NEW(arena, const char *, relation->column_count)};
    for (int i = 0; i < PQntuples(result); i++) {
        if (PQgetisnull(result, i, PQfnumber(result, "in_key")))
            return;
        if (pg_bool(result, i, "in_key"))
            key.names[key.count++] = relation->columns[i].name;
    }
    relation->key = key;
}

bool column_types_read(Pg *source, Relation *relation, uint64_t lsn, Arena *arena, Error *err)
{
    PGresult *result = query_columns(source, relation, lsn, err);
    if (!result)
        return false;
    assert((size_t)PQntuples(result) == relation->column_count);
    LcrColumn *items = ARENA_NEW(arena, LcrColumn, relation->column_count);
    for (int i = 0; i < PQntuples(result); i++)
        items[i] = (LcrColumn){.name = relation->columns[i].name,
                               .type = pg_text_dup(result, i, "type", arena),
                               .not_null = pg_bool(result, i, "not_null")};
    if (lsn && relation->identity_is_full)
        take_recorded_key(result, relation, arena);
    PQclear(result);
    LcrColumns columns = {.items = items, .count = relation->column_count};
    lcr_columns_prepare(&columns, arena);
    relation->column_types = arena_copy(arena, &columns, sizeof columns);
    return true;
}

bool column_types_may_be_renamed(const Relation *relation)
{
    for (size_t i = 0; i < relation->column_count; i++)
        if (relation->columns[i].type >= FIRST_USER_OID)
            return true;
    return false;
}

bool column_types_maintain_history(Pg *source, Error *err)
{
    return pg_run(source, "SELECT millrace.maintain_column_history()", NULL, err);
}
