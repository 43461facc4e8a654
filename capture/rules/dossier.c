#include "capture/rules/dossier.h"

#include "capture/sql.h"

#include <stdlib.h>

const char *const TABLE_STATES[] = {"", "new", "sent", "copied", "excluded"};

static Dossier take_row(const PGresult *r, int row, Arena *arena)
{
    Dossier d = {
        .relid = (uint32_t)pg_integer(r, row, "relid"),
        .label = pg_keep(r, row, "label", arena),
        .stamp = pg_keep(r, row, "stamp", arena),
        .published = pg_bool(r, row, "published"),
        .now = outline_parse(pg_text(r, row, "now"), arena),
        .merged = outline_parse(pg_text(r, row, "merged"), arena),
        .merged_json = pg_keep(r, row, "merged", arena),
        .history = name_history_parse(pg_text(r, row, "history"), arena),
        .state = TABLE_EXCLUDED,
        .known = outline_parse(pg_text(r, row, "known"), arena),
        .rules = strtoull(pg_text(r, row, "rules"), NULL, 10),
        .judged = *pg_text(r, row, "shape"),
        .shape = strtoull(pg_text(r, row, "shape"), NULL, 10),
        .guarded = pg_bool(r, row, "guarded"),
        .key_birth = {(uint64_t)pg_integer(r, row, "key_scn"),
                      (uint64_t)pg_integer(r, row, "key_xid")},
        .past_outputs = outline_parse_names(pg_text(r, row, "past_outputs"), arena),
    };
    while (d.state && strcmp(TABLE_STATES[d.state], pg_text(r, row, "state")) != 0)
        d.state--;
    return d;
}

bool dossier_read(Pg *pg, const char *capture, uint32_t relid, Arena *arena, Dossier **list,
                  size_t *count, Error *err)
{
    PGresult *result =
        pg_query_often(pg, sql_dossier_read, PG_ARGS(capture, pg_number(relid).text), err);
    if (!result)
        return false;
    *list = ARENA_NEW(arena, Dossier, (size_t)PQntuples(result));
    *count = 0;
    for (int i = 0; i < PQntuples(result); i++)
        if (relid || *pg_text(result, i, "now"))
            (*list)[(*count)++] = take_row(result, i, arena);
    PQclear(result);
    return true;
}

const char *dossier_output(const Lcr *lcr, Arena *arena)
{
    return arena_format(arena, "%s.%s", lcr->schema, lcr->table);
}
