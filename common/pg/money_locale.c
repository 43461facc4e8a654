#include "common/pg/money_locale.h"

#include "common/sql.h"

bool money_locale_adopt(Pg *pg, Error *err)
{
    return pg_run(pg, sql_money_locale, NULL, err);
}

const MoneyStyle *money_locale_style(Pg *pg, Arena *arena, Error *err)
{
    PGresult *r = pg_query(pg, sql_money_samples, NULL, err);
    if (!r)
        return NULL;
    const MoneyStyle *style =
        money_style_of((int)pg_integer(r, 0, "places"), pg_text(r, 0, "positive"),
                       pg_text(r, 0, "negative"), arena);
    PQclear(r);
    return style;
}
