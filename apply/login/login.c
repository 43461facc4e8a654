#include "apply/login/login.h"

#include "apply/sql.h"
#include "common/pg/restricted/restricted_login.h"

bool login_connect(const Config *config, Pg *admin, const char *application, Pg *pg, Error *err)
{
    const PgOptions options = {.conninfo = config->target,
                               .role = "target",
                               .application = application,
                               .cancel = admin->cancel};
    RestrictedLogin login;
    if (!restricted_login_prepare(admin, LOGIN_IF_ORDINARY_CODE, &login, err))
        return false;
    return restricted_login_connect(admin, &login, &options, pg, err);
}

bool login_admit_table(Pg *admin, LcrTable table, Error *err)
{
    bool has_login;
    if (!pg_query_bool(admin, sql_login_is_in_use, NULL, &has_login, err))
        return false;
    if (!has_login)
        return true;
    return pg_run(admin, "SELECT millrace.admit_table($1, $2, false, true)",
                  PG_ARGS(table.schema, table.table), err);
}

bool login_act_as_replica(Pg *pg, Error *err)
{
    return pg_run(pg, sql_login_act_as_replica, NULL, err);
}
