#include "admin/copy_schema/owner_session.h"

#include "admin/sql.h"
#include "common/buffer.h"

/* Returns the owner of the object whose expressions the statements hold, or NULL. */
static const CatalogEntry *find_owner(const SchemaDifference *difference)
{
    if (!difference->expected || difference->expected->phase >= FIX_PHASE_OWNERS)
        return NULL;
    const CatalogEntry *root = entry_root(difference->expected);
    if (!root->new_name.schema || entry_is(root, "schema") || entry_is(root, "extension"))
        return NULL;
    return entry_child(root, "owner");
}

bool owner_session_role(OwnerSession *owners, const SchemaDifference *difference, const char **role,
                        Error *err)
{
    AdminSession *session = owners->session;
    const CatalogEntry *owner = find_owner(difference);
    bool is_ordinary;
    *role = NULL;
    if (!owner)
        return true;
    const char *sql =
        arena_format(session->arena, "%s%s", sql_check_powerful_roles, sql_owner_is_ordinary);
    if (!pg_query_bool(&session->target, sql, PG_ARGS(owner->value), &is_ordinary, err))
        return false;
    *role = is_ordinary ? owner->value : NULL;
    return true;
}

/* Adds to `revoke` the statement that takes back what it has granted. */
static bool lend_rights(OwnerSession *owners, const SchemaDifference *difference, Buffer *revoke,
                        Error *err)
{
    AdminSession *session = owners->session;
    const char *role;
    if (!owner_session_role(owners, difference, &role, err))
        return false;
    if (!role)
        return true;
    PGresult *lent =
        pg_query(&session->target, sql_owner_rights,
                 PG_ARGS(role, entry_root(difference->expected)->new_name.schema), err);
    bool ok = lent != NULL;
    if (ok && *pg_text(lent, 0, "to_grant")) {
        ok = pg_run(&session->target, pg_text(lent, 0, "to_grant"), NULL, err);
        buffer_add_string(revoke, pg_text(lent, 0, "to_revoke"));
    }
    PQclear(lent);
    return ok;
}

static bool connect_login(OwnerSession *owners, Error *err)
{
    return owners->pg.conn || (admin_prepare_login(owners->session, LOGIN_ALWAYS, err) &&
                               admin_connect_target_restricted(owners->session, &owners->pg, err) &&
                               pg_run(&owners->pg, "SET check_function_bodies = off", NULL, err));
}

bool owner_session_try(OwnerSession *owners, const FixStatement *first, const FixStatement *end,
                       const char *script, bool *has_run, Error *err)
{
    Buffer revoke = {0};
    Error refusal = {0};
    bool ok = connect_login(owners, err);
    for (; ok && first != end; first = first->next)
        ok = lend_rights(owners, first->difference, &revoke, err);
    *has_run = ok && pg_run(&owners->pg, script, NULL, &refusal);
    if (ok && revoke.length)
        ok = pg_run(&owners->session->target, buffer_string(&revoke), NULL, err);
    buffer_free(&revoke);
    if (!ok || *has_run)
        return ok;
    *err = refusal;
    return refusal.kind == ERROR_DATA;
}
