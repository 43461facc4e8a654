#include "admin/copy_schema/ddl_session.h"

#include "admin/copy_schema/code_use.h"
#include "admin/sql.h"
#include "capture/ddl/statement_split.h"
#include "common/pg/quote.h"
#include "common/text.h"

static const char *with_powerful_roles(Arena *arena, const char *sql)
{
    return arena_format(arena, "%s%s", sql_check_powerful_roles, sql);
}

static const char *with_privileged_schemas(Arena *arena, const char *sql)
{
    return arena_format(arena, "%s%s", with_powerful_roles(arena, sql_ddl_privileged_schemas), sql);
}

static bool check_owners_exist(const PGresult *roles, const DumpScript *script, Error *err)
{
    for (int row = 0; row < PQntuples(roles); row++) {
        const char *role = pg_text(roles, row, "name");
        for (size_t i = 0; pg_bool(roles, row, "is_missing") && i < script->count; i++) {
            if (!text_same(script->items[i].new_owner, role))
                continue;
            error_set(err, ERROR_DATA, "the target has no role %s", role);
            error_detail(err, "Its objects would stay a superuser's, and so run the functions of "
                              "ordinary roles with those rights. No table was created.");
            return FAIL_HINT(err, "Create the roles first; \"millrace check\" lists them.");
        }
    }
    return true;
}

/* Returns the ordinary owners of both databases, as the target knows them. The target may still
 * have code that the source has dropped. */
static PGresult *read_owners(DdlSession *ddl, Error *err)
{
    AdminSession *session = ddl->session;
    const char *sql = with_privileged_schemas(&ddl->scratch, sql_ddl_ordinary_owners);
    PGresult *source = pg_query(&session->source, sql, NULL, err);
    PGresult *target = source ? pg_query(&session->target, sql, NULL, err) : NULL;
    PGresult *owners = NULL;
    if (target) {
        ddl->source_schemas = arena_string(session->arena, pg_text(source, 0, "schemas"));
        owners =
            pg_query(&session->target, with_powerful_roles(&ddl->scratch, sql_ddl_target_owners),
                     PG_ARGS(pg_text(source, 0, "owners"), pg_text(target, 0, "owners")), err);
    }
    PQclear(source);
    PQclear(target);
    return owners;
}

/* The session must be outside a transaction. */
static bool connect_login(DdlSession *ddl, Error *err)
{
    AdminSession *session = ddl->session;
    /* The record that is stored after ddl_session_commit() waits for the disk, and flushes these.
     */
    static const char *const no_wait = "SET synchronous_commit = off";
    return admin_prepare_login(session, LOGIN_ALWAYS, err) &&
           admin_connect_target_restricted(session, &ddl->login, err) &&
           pg_run(&ddl->login, no_wait, NULL, err) && pg_run(&session->target, no_wait, NULL, err);
}

static bool prepare_for_code(DdlSession *ddl, const DumpScript *dump, Error *err)
{
    /* Planning the two queries about a statement takes longer than running them. */
    static const char *const plan_once = "SET plan_cache_mode = force_generic_plan; SET jit = off";
    PGresult *owners = read_owners(ddl, err);
    bool ok = owners != NULL;
    ddl->may_need_login = ok && PQntuples(owners) && pg_bool(owners, 0, "any_has_code");
    if (ddl->may_need_login)
        ok = pg_run(&ddl->session->target, plan_once, NULL, err);
    /* A login that the server turns away should not leave half a schema. */
    if (ok && ddl->may_need_login && dump)
        ok = check_owners_exist(owners, dump, err) && connect_login(ddl, err);
    PQclear(owners);
    return ok;
}

bool ddl_session_open(DdlSession *ddl, AdminSession *session, const DumpScript *dump, Error *err)
{
    RestrictedLogin login;
    *ddl = (DdlSession){.session = session,
                        .code_query = with_powerful_roles(session->arena, sql_ddl_reaches_code)};
    return restricted_login_inspect(&session->target, &login, err) &&
           (!login.is_privileged || prepare_for_code(ddl, dump, err)) &&
           script_runner_begin(&ddl->runner, &session->target, err);
}

static bool run_if_any(Pg *pg, const char *statements, Error *err)
{
    return !*statements || pg_run(pg, statements, NULL, err);
}

static bool lend_shared_rights(DdlSession *ddl, Error *err)
{
    if (ddl->has_lent_schemas)
        return true;
    PGresult *lent =
        pg_query(ddl->runner.pg, with_privileged_schemas(&ddl->scratch, sql_ddl_shared_rights),
                 PG_ARGS(ddl->source_schemas), err);
    ddl->has_lent_schemas = lent && run_if_any(ddl->runner.pg, pg_text(lent, 0, "to_lend"), err);
    if (ddl->has_lent_schemas)
        buffer_add_string(&ddl->to_take_back, pg_text(lent, 0, "to_take_back"));
    PQclear(lent);
    return ddl->has_lent_schemas;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static const char *as_boolean(bool value)
{
    return value ? "t" : "f";
}

static const char *as_array(DdlSession *ddl, LcrNames names)
{
    return quote_array(&ddl->scratch, names.names, names.count);
}

/* What the login has been lent for one call of ddl_session_try(). */
typedef struct {
    const char *to_take_back;
    const char *settings; /* The SET statements that make its session like the superuser's. */
} Loan;

static bool lend_rights(DdlSession *ddl, const CodeUse *use, const char *new_owner, Loan *loan,
                        Error *err)
{
    if (!use->schema)
        return true;
    PGresult *rights = pg_query_prepared(
        ddl->runner.pg, sql_ddl_statement_rights,
        PG_ARGS(or_empty(new_owner), use->schema, as_array(ddl, use->owned),
                as_boolean(use->recurses), or_empty(use->referenced), or_empty(use->function),
                or_empty(use->server), as_array(ddl, use->evaluated), as_boolean(use->retypes)),
        err);
    bool ok = rights && run_if_any(ddl->runner.pg, pg_text(rights, 0, "to_lend"), err);
    if (ok)
        *loan = (Loan){.to_take_back = arena_format(&ddl->scratch, "%s%s", loan->to_take_back,
                                                    pg_text(rights, 0, "to_take_back")),
                       .settings = arena_string(&ddl->scratch, pg_text(rights, 0, "settings"))};
    PQclear(rights);
    return ok;
}

static bool try_as_login(DdlSession *ddl, const char *sql, const Loan *loan, bool *has_run,
                         Error *err)
{
    Pg *admin = ddl->runner.pg;
    Error refusal = {0};
    if (!script_runner_commit(&ddl->runner, err))
        return false;
    ddl->runner.has_committed = true;
    *has_run = pg_run(&ddl->login, loan->settings, NULL, &refusal) &&
               pg_run(&ddl->login, sql, NULL, &refusal);
    if (!run_if_any(admin, loan->to_take_back, err) || !pg_run(admin, "BEGIN", NULL, err))
        return false;
    if (*has_run)
        return true;
    *err = refusal;
    return refusal.kind == ERROR_DATA;
}

static bool reaches_ordinary_code(DdlSession *ddl, const CodeUse *use, bool *reaches, Error *err)
{
    PGresult *result =
        pg_query_prepared(ddl->runner.pg, ddl->code_query,
                          PG_ARGS(as_array(ddl, use->evaluated), as_array(ddl, use->scanned),
                                  as_boolean(use->retypes)),
                          err);
    bool ok = result != NULL;
    *reaches = ok && pg_bool(result, 0, "reaches_code");
    PQclear(result);
    return ok;
}

static bool ensure_login(DdlSession *ddl, Error *err)
{
    return ddl->login.conn || (script_runner_commit(&ddl->runner, err) && connect_login(ddl, err) &&
                               pg_run(ddl->runner.pg, "BEGIN", NULL, err));
}

/* Returns those of the statements that set an owner, or the others. */
static const char *select_statements(const Script *script, const CodeUse *uses, bool sets_owner,
                                     Arena *arena)
{
    Buffer sql = {0};
    for (size_t i = 0; i < script->count; i++)
        if (uses[i].sets_owner == sets_owner)
            buffer_format(&sql, "%s;\n", script->statements[i]);
    const char *text = arena_string(arena, buffer_string(&sql));
    buffer_free(&sql);
    return text;
}

bool ddl_session_try(DdlSession *ddl, const char *sql, const char *new_owner, bool *has_run,
                     Error *err)
{
    arena_reset(&ddl->scratch);
    Script script = ddl->may_need_login ? script_read(sql, false, &ddl->scratch) : (Script){0};
    CodeUse *uses = ARENA_NEW(&ddl->scratch, CodeUse, script.count);
    bool needs_login = false;
    for (size_t i = 0; i < script.count; i++) {
        uses[i] = code_use_read(script.statements[i], &ddl->scratch);
        ddl->has_lent_schemas &= !uses[i].may_create_schema;
        if (!needs_login && uses[i].evaluated.count &&
            !reaches_ordinary_code(ddl, &uses[i], &needs_login, err))
            return false;
    }
    if (!needs_login)
        return script_runner_try(&ddl->runner, sql, has_run, err);
    Loan loan = {.to_take_back = ""};
    bool ok = ensure_login(ddl, err) && lend_shared_rights(ddl, err);
    for (size_t i = 0; ok && i < script.count; i++)
        ok = lend_rights(ddl, &uses[i], new_owner, &loan, err);
    if (!ok || !try_as_login(ddl, select_statements(&script, uses, false, &ddl->scratch), &loan,
                             has_run, err))
        return false;
    /* The login cannot give what it has created to a superuser. */
    const char *owners = select_statements(&script, uses, true, &ddl->scratch);
    return !*has_run || !*owners || script_runner_try(&ddl->runner, owners, has_run, err);
}

bool ddl_session_commit(DdlSession *ddl, Error *err)
{
    pg_close(&ddl->login);
    if (!script_runner_commit(&ddl->runner, err) ||
        !run_if_any(ddl->runner.pg, buffer_string(&ddl->to_take_back), err))
        return false;
    buffer_clear(&ddl->to_take_back);
    return pg_run(ddl->runner.pg, "SET synchronous_commit = local", NULL, err);
}

void ddl_session_close(DdlSession *ddl)
{
    Error ignored;
    pg_close(&ddl->login);
    Pg *admin = &ddl->session->target;
    if (PQtransactionStatus(admin->conn) == PQTRANS_IDLE ||
        pg_run(admin, "ROLLBACK", NULL, &ignored))
        run_if_any(admin, buffer_string(&ddl->to_take_back), &ignored);
    buffer_free(&ddl->to_take_back);
    arena_free(&ddl->scratch);
}
