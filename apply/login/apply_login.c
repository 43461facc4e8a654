#include "apply/login/apply_login.h"

#include "apply/sql.h"
#include "common/buffer.h"
#include "common/pg/quote.h"
#include "common/pg/schema.h"

#include <string.h>

static const SchemaPart APPROVAL_SCHEMA = {
    .name = "approved_ddl",
    .steps = (const char *const[]){sql_approved_ddl_v1, NULL},
    .routines = (const char *const[]){sql_approved_ddl_routines, sql_apply_login_routines, NULL},
};

/* Handlers are the administrator's code, and may use any of the administrator's tables. */
static bool admit_handlers(Pg *control, const RuleFile *rules, Error *err)
{
    Buffer code = {0};
    Arena arena = {0};
    for (const Handler *handler = rules->handlers; handler; handler = handler->next) {
        for (const HandlerStatement *s = handler->statements; s; s = s->next)
            buffer_format(&code, "%s\n", s->sql);
        if (!handler->statements)
            buffer_format(&code, "%s\n", quote_name(&arena, handler->function.table));
    }
    bool ok = pg_run(control,
                     "SELECT millrace.admit_code($1, '{}', '{SELECT, INSERT, UPDATE, DELETE, "
                     "TRUNCATE}')",
                     PG_ARGS(pg_storable(control, buffer_string(&code), &arena)), err);
    buffer_free(&code);
    arena_free(&arena);
    return ok;
}

bool apply_login_prepare(Pg *control, const ApplyConfig *config, const RuleFile *rules,
                         RestrictedLogin *login, Error *err)
{
    /* The servers' own check decides too, or it could end every round. */
    bool has_ordinary_owner;
    if (!pg_query_bool(control, "SELECT millrace.has_ordinary_owner()", NULL, &has_ordinary_owner,
                       err))
        return false;
    LoginNeed need = has_ordinary_owner ? LOGIN_ALWAYS : LOGIN_IF_ORDINARY_CODE;
    if (!restricted_login_prepare(control, need, login, err))
        return false;
    if (!*login->name)
        return true;
    if (!schema_install(control, &APPROVAL_SCHEMA, NULL, err))
        return false;
    if (!pg_run(control, "SELECT millrace.set_up_apply_login($1, $2)",
                PG_ARGS(config->name, config->user ? config->user : ""), err))
        return FAIL_CONTEXT(err, "could not prepare role %s for apply", login->name);
    /* With apply.user, that role's own privileges decide what a handler may do. */
    if (!rules->handlers || config->user)
        return true;
    return admit_handlers(control, rules, err);
}

bool apply_login_attach(Pg *control, const RestrictedLogin *login, const Lease *lease, LeaseUse use,
                        Pg *pg, Error *err)
{
    if (pg->conn &&
        strcmp(PQuser(pg->conn), *login->name ? login->name : PQuser(control->conn)) != 0)
        pg_close(pg);
    if (!*login->name)
        return lease_attach(lease, use, pg, err);
    if (pg->conn && lease_join(lease, pg, err))
        return true;
    pg_close(pg);
    PgOptions options = lease_member_options(lease, use);
    if (!restricted_login_connect(control, login, &options, pg, err))
        return false;
    return lease_join(lease, pg, err);
}
