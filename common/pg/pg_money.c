#include "common/pg/pg_money.h"

#include "common/sql.h"

#include <string.h>

enum { MONEY_OID = 790, MONEY_ARRAY_OID = 791, FIRST_USER_OID = 16384 };

bool money_layout_is_possible(uint32_t type)
{
    return type == MONEY_OID || type == MONEY_ARRAY_OID || type >= FIRST_USER_OID;
}

static const char *join_parts(Pg *pg, const PGresult *parts, Arena *arena, Error *err)
{
    const char *list = "";
    for (int i = 0; i < PQntuples(parts) && *pg_text(parts, i, "part"); i++) {
        const char *part =
            money_layout_read(pg, (uint32_t)pg_integer(parts, i, "part"), arena, err);
        if (!part)
            return NULL;
        list = arena_format(arena, "%s%s%s", list, i ? "," : "", part);
    }
    const char *opening = pg_text(parts, 0, "opening");
    /* A composite keeps its fields, so that a value shows when it has gained or lost one. */
    if (*opening != '(' && strcmp(list, "_") == 0)
        return list;
    return arena_format(arena, "%s%s%s", opening, list, pg_text(parts, 0, "closing"));
}

const char *money_layout_read(Pg *pg, uint32_t type, Arena *arena, Error *err)
{
    if (type == MONEY_OID)
        return "$";
    PGresult *parts = pg_query(pg, sql_type_parts, PG_ARGS(pg_number(type).text), err);
    if (!parts)
        return NULL;
    const char *layout = PQntuples(parts) ? join_parts(pg, parts, arena, err) : "?";
    PQclear(parts);
    return layout;
}

bool money_locale_adopt(Pg *pg, Error *err)
{
    return pg_run(pg, sql_money_locale, NULL, err);
}

PgBatchQuery money_locale_query(void)
{
    return (PgBatchQuery){.sql = sql_money_locale};
}

PgBatchQuery money_samples_query(void)
{
    return (PgBatchQuery){.sql = sql_money_samples};
}

const MoneyStyle *money_style_from_samples(const PGresult *samples, Arena *arena)
{
    return money_style_of((int)pg_integer(samples, 0, "places"), pg_text(samples, 0, "positive"),
                          pg_text(samples, 0, "negative"), arena);
}

const MoneyStyle *money_locale_style(Pg *pg, Arena *arena, Error *err)
{
    PGresult *r = pg_query(pg, sql_money_samples, NULL, err);
    if (!r)
        return NULL;
    const MoneyStyle *style = money_style_from_samples(r, arena);
    PQclear(r);
    return style;
}
