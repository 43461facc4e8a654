#include "admin/copy_schema/dump_session.h"

#include "admin/copy_schema/code_use.h"
#include "admin/sql.h"
#include "common/pg/quote.h"
#include "common/text.h"

static const char *with_powerful_roles(Arena *arena, const char *sql)
{
    return arena_format(arena, "%s%s", sql_check_powerful_roles, sql);
}

static const char *with_privileged_schemas(Arena *arena, const char *sql)
{
    return arena_format(arena, "%s%s", with_powerful_roles(arena, sql_dump_privileged_schemas),
                        sql);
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

/* Returns the source's ordinary owners, as the target knows them. */
static PGresult *read_owners(DumpSession *dump, Error *err)
{
    AdminSession *session = dump->session;
    PGresult *source =
        pg_query(&session->source, with_privileged_schemas(&dump->scratch, sql_dump_source_owners),
                 NULL, err);
    if (!source)
        return NULL;
    dump->source_schemas = arena_string(session->arena, pg_text(source, 0, "schemas"));
    PGresult *owners =
        pg_query(&session->target, with_powerful_roles(&dump->scratch, sql_dump_target_owners),
                 PG_ARGS(pg_text(source, 0, "owners")), err);
    PQclear(source);
    return owners;
}

static bool connect_login(DumpSession *dump, const PGresult *owners, const DumpScript *script,
                          Error *err)
{
    AdminSession *session = dump->session;
    RestrictedLogin login;
    if (!PQntuples(owners) || !pg_bool(owners, 0, "any_has_code"))
        return true;
    if (!restricted_login_inspect(&session->target, &login, err))
        return false;
    if (!login.is_privileged)
        return true;
    /* The record that copy-schema stores in the end waits for the disk, and so flushes these. */
    static const char *const no_wait = "SET synchronous_commit = off";
    /* Planning the two queries about a statement takes longer than running them. */
    static const char *const plan_once = "SET plan_cache_mode = force_generic_plan; SET jit = off";
    return check_owners_exist(owners, script, err) &&
           admin_prepare_login(session, LOGIN_ALWAYS, err) &&
           admin_connect_target_restricted(session, &dump->login, err) &&
           pg_run(&dump->login, no_wait, NULL, err) &&
           pg_run(&session->target, no_wait, NULL, err) &&
           pg_run(&session->target, plan_once, NULL, err);
}

bool dump_session_open(DumpSession *dump, AdminSession *session, const DumpScript *script,
                       Error *err)
{
    *dump = (DumpSession){.session = session,
                          .code_query = with_powerful_roles(session->arena, sql_dump_reaches_code)};
    PGresult *owners = read_owners(dump, err);
    bool ok = owners && connect_login(dump, owners, script, err);
    PQclear(owners);
    return ok && script_runner_begin(&dump->runner, &session->target, err);
}

static bool run_if_any(Pg *pg, const char *statements, Error *err)
{
    return !*statements || pg_run(pg, statements, NULL, err);
}

static bool lend_shared_rights(DumpSession *dump, Error *err)
{
    if (dump->has_lent_schemas)
        return true;
    PGresult *lent =
        pg_query(dump->runner.pg, with_privileged_schemas(&dump->scratch, sql_dump_shared_rights),
                 PG_ARGS(dump->source_schemas), err);
    dump->has_lent_schemas = lent && run_if_any(dump->runner.pg, pg_text(lent, 0, "to_lend"), err);
    if (dump->has_lent_schemas)
        buffer_add_string(&dump->to_take_back, pg_text(lent, 0, "to_take_back"));
    PQclear(lent);
    return dump->has_lent_schemas;
}

/* `rights` is the row of dump_statement_rights.sql. */
static bool try_as_login(DumpSession *dump, const char *sql, const PGresult *rights, bool *has_run,
                         Error *err)
{
    Pg *admin = dump->runner.pg;
    Error refusal = {0};
    if (!run_if_any(admin, pg_text(rights, 0, "to_lend"), err) ||
        !script_runner_commit(&dump->runner, err))
        return false;
    dump->runner.has_committed = true;
    *has_run = pg_run(&dump->login, pg_text(rights, 0, "settings"), NULL, &refusal) &&
               pg_run(&dump->login, sql, NULL, &refusal);
    if (!run_if_any(admin, pg_text(rights, 0, "to_take_back"), err) ||
        !pg_run(admin, "BEGIN", NULL, err))
        return false;
    if (*has_run)
        return true;
    *err = refusal;
    return refusal.kind == ERROR_DATA;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static const char *as_array(DumpSession *dump, LcrNames names)
{
    return quote_array(&dump->scratch, names.names, names.count);
}

static bool reaches_ordinary_code(DumpSession *dump, const CodeUse *use, bool *reaches, Error *err)
{
    PGresult *result = pg_query_prepared(
        dump->runner.pg, dump->code_query,
        PG_ARGS(as_array(dump, use->evaluated), as_array(dump, use->scanned)), err);
    bool ok = result != NULL;
    *reaches = ok && pg_bool(result, 0, "reaches_code");
    PQclear(result);
    return ok;
}

bool dump_session_try(DumpSession *dump, const char *sql, const char *new_owner, bool *has_run,
                      Error *err)
{
    arena_reset(&dump->scratch);
    CodeUse use = dump->login.conn ? code_use_read(sql, &dump->scratch) : (CodeUse){0};
    bool needs_login = false;
    dump->has_lent_schemas &= !use.may_create_schema;
    if (use.evaluated.count && !reaches_ordinary_code(dump, &use, &needs_login, err))
        return false;
    if (!needs_login)
        return script_runner_try(&dump->runner, sql, has_run, err);
    if (!lend_shared_rights(dump, err))
        return false;
    PGresult *rights = pg_query_prepared(
        dump->runner.pg, sql_dump_statement_rights,
        PG_ARGS(or_empty(new_owner), use.schema, as_array(dump, use.owned),
                use.recurses ? "t" : "f", or_empty(use.referenced), or_empty(use.function),
                or_empty(use.server), as_array(dump, use.evaluated)),
        err);
    bool ok = rights && try_as_login(dump, sql, rights, has_run, err);
    PQclear(rights);
    return ok;
}

bool dump_session_commit(DumpSession *dump, Error *err)
{
    pg_close(&dump->login);
    if (!script_runner_commit(&dump->runner, err) ||
        !run_if_any(dump->runner.pg, buffer_string(&dump->to_take_back), err))
        return false;
    buffer_clear(&dump->to_take_back);
    return true;
}

void dump_session_close(DumpSession *dump)
{
    Error ignored;
    pg_close(&dump->login);
    Pg *admin = &dump->session->target;
    if (PQtransactionStatus(admin->conn) == PQTRANS_IDLE ||
        pg_run(admin, "ROLLBACK", NULL, &ignored))
        run_if_any(admin, buffer_string(&dump->to_take_back), &ignored);
    buffer_free(&dump->to_take_back);
    arena_free(&dump->scratch);
}
