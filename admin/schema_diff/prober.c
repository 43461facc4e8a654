#include "admin/schema_diff/prober.h"

#include "admin/sql.h"
#include "common/text.h"

/* Sets `*text` to NULL if the target refuses the probe, as when it lacks a function that the
 * expression calls. */
static bool run_probe(Pg *target, const char *probe, Arena *arena, const char **text, Error *err)
{
    *text = pg_query_text(
        target, arena_format(arena, "BEGIN; SET LOCAL check_function_bodies = off; %s", probe),
        NULL, arena, err);
    if (!*text && err->kind != ERROR_DATA)
        return false;
    return pg_run(target, "ROLLBACK", NULL, err);
}

static bool choose_connection(Prober *prober, Error *err)
{
    AdminSession *session = prober->session;
    if (!admin_prepare_login(session, LOGIN_IF_ORDINARY_CODE, err))
        return false;
    if (!*session->login.name) {
        prober->pg = &session->target;
        return true;
    }
    prober->pg = &prober->restricted;
    return pg_run(&session->target, sql_probe_rights, NULL, err) &&
           admin_connect_target_restricted(session, &prober->restricted, err);
}

bool prober_agree(void *context, const char *expected, const CatalogEntry *actual, bool *agree,
                  Error *err)
{
    Prober *prober = context;
    const CatalogEntry *root = entry_root(actual);
    *agree = prober->assumes_agreement;
    if (*agree)
        return true;
    if (!prober->pg && !choose_connection(prober, err))
        return false;
    if (entry_is_relation(root) && !admin_admit_table(prober->session, root->name, err))
        return false;
    Arena arena = {0};
    const char *texts[2] = {0};
    bool ok = run_probe(prober->pg, expected, &arena, &texts[0], err);
    if (ok && texts[0])
        ok = run_probe(prober->pg, actual->probe, &arena, &texts[1], err);
    *agree = texts[0] && text_same(texts[0], texts[1]);
    arena_free(&arena);
    return ok;
}
