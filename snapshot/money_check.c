#include "snapshot/money_check.h"

#include "common/pg/money_layout.h"

#include <string.h>

/* Sets `*column` to the first that holds money, or to NULL. */
static bool find_money(Pg *target, const char *table, Arena *arena, const char **column, Error *err)
{
    PGresult *r = pg_query(target,
                           "SELECT attname, atttypid FROM pg_catalog.pg_attribute WHERE attrelid = "
                           "$1::pg_catalog.regclass AND attnum > 0 ORDER BY attnum",
                           PG_ARGS(table), err);
    const char *layout = r ? "" : NULL;
    *column = NULL;
    for (int i = 0; layout && !*column && i < PQntuples(r); i++) {
        uint32_t type = (uint32_t)pg_integer(r, i, "atttypid");
        layout = money_layout_is_possible(type) ? money_layout_read(target, type, arena, err) : "";
        if (layout && strchr(layout, '$'))
            *column = pg_keep(r, i, "attname", arena);
    }
    PQclear(r);
    return layout != NULL;
}

static bool read_shift(Pg *pg, int *shift, Error *err)
{
    return pg_money_shift(pg, shift, err) && pg_run(pg, "SET lc_monetary = 'C'", NULL, err);
}

bool money_check_table(Pg *source, Pg *target, const char *table, Arena *arena, Error *err)
{
    const char *column;
    int from = 0;
    int to = 0;
    if (!find_money(target, table, arena, &column, err) ||
        (column && !(read_shift(source, &from, err) && read_shift(target, &to, err))))
        return false;
    if (from == to)
        return true;
    error_set(err, ERROR_SETUP,
              "column \"%s\" would get another amount, as money has %d decimal places on the "
              "source and %d on the target",
              column, 2 + from, 2 + to);
    return FAIL_HINT(err,
                     "Give the target the source's locale: ALTER DATABASE ... SET lc_monetary.");
}
