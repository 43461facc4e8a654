#include "apply/login/admission.h"

#include "apply/bind/ddl_parts.h"
#include "apply/sql.h"
#include "common/format/lcr_text.h"
#include "common/pg/quote.h"

#include <string.h>

/* As flags. DDL needs no rights on its table's partitions; millrace.begin_ddl() has the exceptions.
 */
enum { STEP_ADMIT = 1, STEP_CLAIM = 2, STEP_CLAIM_ALONE = 4 };

typedef struct {
    RecheckEntry claim;
    LcrTable name; /* As the target can store it. */
    bool is_admitted;
    bool was_claimed;
} KnownTable;

/* Returns NULL after an error. */
static KnownTable *find_table(Admission *a, LcrTable name, Error *err)
{
    uint64_t key = hash_string(name.table, hash_string(name.schema, 0));
    KnownTable *table = map_get(&a->tables, key).pointer;
    if (table)
        return table;
    table = ARENA_NEW(&a->arena, KnownTable, 1);
    table->name = (LcrTable){.schema = arena_string(&a->arena, name.schema),
                             .table = arena_string(&a->arena, name.table)};
    if (!pg_storable_name(a->pg, &table->name.schema, &a->arena, err) ||
        !pg_storable_name(a->pg, &table->name.table, &a->arena, err))
        return NULL;
    map_put(&a->tables, key)->pointer = table;
    return table;
}

static bool admit_table(Admission *a, KnownTable *table, bool claims, Error *err)
{
    if (!pg_run(a->pg, "SELECT millrace.admit_table($1, $2, $3, $4)",
                PG_ARGS(table->name.schema, table->name.table,
                        a->config->enforce_foreign_keys ? "t" : "f", claims ? "t" : "f"),
                err))
        return false;
    table->is_admitted = true;
    table->was_claimed |= claims;
    if (claims)
        recheck_note_checked(&a->claims, &table->claim);
    return true;
}

/* DDL may have taken a right away, or made the table need another. Other tables that were claimed
 * before it are claimed again in the same round trip. */
static bool claim_table(Admission *a, KnownTable *table, Error *err)
{
    RecheckEntry *chosen[RECHECK_MOST];
    chosen[0] = &table->claim;
    size_t count = table->was_claimed ? recheck_choose(&a->claims, &table->claim, chosen) : 1;
    ArrayText schemas = {0};
    ArrayText names = {0};
    for (size_t i = 0; i < count; i++) {
        array_text_add(&schemas, ((KnownTable *)chosen[i])->name.schema);
        array_text_add(&names, ((KnownTable *)chosen[i])->name.table);
    }
    bool ok =
        pg_run(a->pg, sql_admission_claim, PG_ARGS(array_text(&schemas), array_text(&names)), err);
    array_text_free(&schemas);
    array_text_free(&names);
    for (size_t i = 0; ok && i < count; i++)
        recheck_note_checked(&a->claims, chosen[i]);
    table->was_claimed |= ok;
    return ok;
}

static bool visit_table(Admission *a, LcrTable name, unsigned steps, Error *err)
{
    KnownTable *table = find_table(a, name, err);
    if (!table)
        return false;
    bool claims = steps & STEP_CLAIM;
    if (claims)
        recheck_use(&a->claims, &table->claim);
    if ((steps & STEP_ADMIT) && !table->is_admitted)
        return admit_table(a, table, claims, err);
    if (!recheck_is_due(&a->claims, &table->claim))
        return true;
    if (steps & STEP_CLAIM_ALONE)
        return pg_run(a->pg, "SELECT millrace.claim_table($1, $2, false)",
                      PG_ARGS(table->name.schema, table->name.table), err);
    return claims ? claim_table(a, table, err) : true;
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
    unsigned step = lcr->op == LCR_DDL ? STEP_CLAIM_ALONE : STEP_CLAIM;
    return *a->login->name ? visit_tables(a, lcr, step, err) : true;
}

void admission_forget_tables(Admission *a)
{
    recheck_expire(&a->claims);
}

void admission_free(Admission *a)
{
    map_free(&a->tables);
    arena_free(&a->arena);
}
