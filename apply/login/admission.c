#include "apply/login/admission.h"

#include "apply/bind/ddl_parts.h"
#include "apply/sql.h"
#include "common/format/lcr_text.h"

#include <string.h>

/* As flags. */
enum { STEP_ADMIT = 1, STEP_CLAIM = 2 };

static bool run_steps(const Admission *a, LcrTable name, unsigned steps, Error *err)
{
    if (!(steps & STEP_ADMIT))
        return pg_run(a->pg, "SELECT millrace.claim_table($1, $2)",
                      PG_ARGS(name.schema, name.table), err);
    return pg_run(a->pg, "SELECT millrace.admit_table($1, $2, $3, $4)",
                  PG_ARGS(name.schema, name.table, a->config->enforce_foreign_keys ? "t" : "f",
                          steps & STEP_CLAIM ? "t" : "f"),
                  err);
}

static bool visit_table(Admission *a, LcrTable name, unsigned steps, Error *err)
{
    uint64_t key = hash_string(name.table, hash_string(name.schema, 0));
    steps &= ~(unsigned)map_get(&a->steps_done, key).number;
    if (!steps)
        return true;
    Arena arena = {0};
    bool ok = pg_storable_name(a->pg, &name.schema, &arena, err) &&
              pg_storable_name(a->pg, &name.table, &arena, err) && run_steps(a, name, steps, err);
    arena_free(&arena);
    if (ok)
        map_put(&a->steps_done, key)->number |= steps;
    return ok;
}

static bool visit_list(Admission *a, LcrTableList tables, unsigned steps, Error *err)
{
    for (size_t i = 0; i < tables.count; i++)
        if (!visit_table(a, tables.entries[i].name, steps, err))
            return false;
    return true;
}

static bool visit_tables(Admission *a, const Lcr *lcr, unsigned steps, Error *err)
{
    LcrTable name = {.schema = lcr->schema, .table = lcr->table ? lcr->table : ""};
    if (name.schema && !visit_table(a, name, steps, err))
        return false;
    if (lcr->op == LCR_TRUNCATE)
        return visit_list(a, lcr_truncate(lcr)->tables, steps, err);
    if (lcr->op != LCR_DDL)
        return true;
    if (!visit_list(a, lcr_ddl(lcr)->awaiting_copy, steps, err))
        return false;
    return visit_list(a, lcr_ddl(lcr)->used_by, steps, err);
}

/* Once for each transaction. */
static bool purge_approvals(Admission *a, const Txn *txn, Error *err)
{
    if (txn->head.queued || position_equal(a->purged_at, txn->head.position))
        return true;
    a->purged_at = txn->head.position;
    return pg_run(
        a->pg, "SELECT millrace.purge_approvals($1), set_config('synchronous_commit', 'off', true)",
        PG_ARGS(a->config->name), err);
}

static bool approve(Admission *a, const Lcr *lcr, const Txn *txn, Error *err)
{
    if (!purge_approvals(a, txn, err))
        return false;
    Arena arena = {0};
    NameEscaper escaper = {.pg = a->pg, .escapes_roots = true};
    Lcr escaped = *lcr;
    bool ok = name_escaper_apply(&escaper, &escaped, &arena, err) &&
              pg_run(a->pg, "SELECT millrace.approve_read_ddl($1, $2, $3, $4, $5)",
                     PG_ARGS(a->config->name, pg_number(txn->head.position.scn).text,
                             lcr_text(&escaped, &arena), ddl_parts_describe(lcr, &arena),
                             txn->head.queued ? "t" : "f"),
                     err);
    name_escaper_free(&escaper);
    arena_free(&arena);
    return ok;
}

static bool check_author(Admission *a, const LcrDdl *ddl, Error *err)
{
    Arena arena = {0};
    bool is_ordinary;
    bool ok =
        pg_query_bool(a->pg, sql_admission_is_ordinary,
                      PG_ARGS(ddl->user, lcr_row_text(&ddl->settings, &arena)), &is_ordinary, err);
    arena_free(&arena);
    if (!ok)
        return false;
    if (!is_ordinary)
        return true;
    RestrictedLogin login;
    if (!restricted_login_prepare(a->pg, LOGIN_ALWAYS, &login, err))
        return false;
    return FAIL(err, ERROR_STALE, "an ordinary role has run DDL on the source");
}

static bool admit(Admission *a, const Lcr *lcr, const Txn *txn, Error *err)
{
    bool runs_ddl = lcr->op == LCR_DDL && !lcr_ddl(lcr)->skipped;
    if (!*a->login->name)
        return runs_ddl && lcr_ddl(lcr)->user ? check_author(a, lcr_ddl(lcr), err) : true;
    /* A server may be running this transaction's DDL already, and a GRANT would wait for it. */
    unsigned steps =
        (txn->head.queued ? 0 : STEP_ADMIT) | (txn->has_ddl || runs_ddl ? 0 : STEP_CLAIM);
    if (!visit_tables(a, lcr, steps, err))
        return false;
    if (!runs_ddl)
        return true;
    admission_forget_tables(a);
    /* With apply.user, that role's own privileges decide what DDL may do. */
    return a->config->user ? true : approve(a, lcr, txn, err);
}

bool admission_admit(Admission *a, const Lcr *lcr, const Txn *txn, Error *err)
{
    if (!a->login->is_privileged || admit(a, lcr, txn, err))
        return true;
    /* Text that the target cannot store fails the LCR itself, which is then parked. */
    if (strncmp(err->sqlstate, "22", 2) == 0)
        return true;
    /* A GRANT fails if another session alters or drops its object at the same time. */
    if (err->kind == ERROR_DATA)
        err->kind = ERROR_OUTAGE;
    return false;
}

bool admission_claim(Admission *a, const Lcr *lcr, Error *err)
{
    return *a->login->name ? visit_tables(a, lcr, STEP_CLAIM, err) : true;
}

void admission_forget_tables(Admission *a)
{
    if (a->steps_done.count)
        map_clear(&a->steps_done);
}

void admission_free(Admission *a)
{
    map_free(&a->steps_done);
}
