#include "snapshot/refresh_login.h"

#include "common/pg/restricted/restricted_login.h"
#include "snapshot/sql.h"

bool refresh_login_find_code(Pg *pg, const char *relation, ReachedCode *code, Error *err)
{
    if (!pg_run(pg, "SAVEPOINT code; SET LOCAL search_path = pg_catalog, pg_temp", NULL, err))
        return false;
    PGresult *found = pg_query(pg, sql_code_reached, PG_ARGS(relation), err);
    if (!found)
        return false;
    if (pg_bool(found, 0, "is_ordinary"))
        *code = CODE_ORDINARY;
    else
        *code = pg_bool(found, 0, "has_function") ? CODE_UNKNOWN : CODE_TRUSTED;
    PQclear(found);
    return pg_run(pg, "ROLLBACK TO code; RELEASE code", NULL, err);
}

static bool prepare(Pg *admin, ReachedCode code, RestrictedLogin *login, Error *err)
{
    *login = (RestrictedLogin){0};
    if (code == CODE_TRUSTED)
        return true;
    LoginNeed need = code == CODE_ORDINARY ? LOGIN_ALWAYS : LOGIN_IF_ORDINARY_CODE;
    if (!restricted_login_prepare(admin, need, login, err))
        return false;
    return *login->name ? pg_run(admin, "SET search_path = ''", NULL, err) : true;
}

static bool replace(Pg *admin, const RestrictedLogin *login, const PgOptions *options, Error *err)
{
    Pg restricted;
    if (!restricted_login_connect(admin, login, options, &restricted, err))
        return false;
    pg_close(admin);
    *admin = restricted;
    return true;
}

static bool admit_query(Pg *source, const Query *query, bool has_logs, Error *err)
{
    if (!pg_run(source, "SELECT millrace.admit_code($1, '{}', '{SELECT}')", PG_ARGS(query->sql),
                err))
        return false;
    if (!has_logs)
        return true;
    return pg_run(source, sql_login_admit_log, PG_ARGS(pg_number(query->master_oid).text), err);
}

bool refresh_login_move_source(Pg *source, const PgOptions *options, const Transfer *transfers,
                               size_t count, bool has_logs, bool *has_moved, Error *err)
{
    ReachedCode code = CODE_TRUSTED;
    for (size_t i = 0; i < count; i++)
        code = transfers[i].query.code > code ? transfers[i].query.code : code;
    RestrictedLogin login;
    if (!prepare(source, code, &login, err))
        return false;
    *has_moved = *login.name != '\0';
    if (!*has_moved)
        return true;
    for (size_t i = 0; i < count; i++)
        if (!admit_query(source, &transfers[i].query, has_logs, err))
            return false;
    return replace(source, &login, options, err);
}

bool refresh_login_move_target(Pg *target, const PgOptions *options, Snapshots snapshots,
                               ReachedCode code, bool *has_moved, Error *err)
{
    RestrictedLogin login;
    if (!prepare(target, code, &login, err))
        return false;
    *has_moved = *login.name != '\0';
    if (!*has_moved)
        return true;
    for (size_t i = 0; i < snapshots.count; i++)
        if (!pg_run(target, sql_login_admit_snapshot,
                    PG_ARGS(pg_number(snapshots.items[i].oid).text), err))
            return false;
    return replace(target, &login, options, err);
}
