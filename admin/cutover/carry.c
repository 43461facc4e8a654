#include "admin/cutover/carry.h"

#include "admin/cutover/large_objects.h"
#include "admin/cutover/unlogged.h"
#include "admin/sql.h"
#include "common/log.h"
#include "common/text.h"

/* A refresh runs as the view's owner, whoever asks for it, and cannot leave that role. A
 * superuser's view may read what an ordinary role wrote, so it belongs to the restricted login
 * meanwhile. A refresh must see the database as the application's own refresh would. */
static bool refresh(AdminSession *session, Pg *pg, const CatalogEntry *view, Error *err)
{
    if (!pg->conn && !(admin_connect_target_again(session, pg, err) &&
                       pg_run(pg, sql_refresh_settings, NULL, err)))
        return false;
    const char *sql = *session->login.name
                          ? pg_query_text(&session->target, sql_refresh_as_login,
                                          PG_ARGS(view->label), session->arena, err)
                          : "";
    if (!sql)
        return false;
    return pg_run(
        pg, *sql ? sql : arena_format(session->arena, "REFRESH MATERIALIZED VIEW %s", view->label),
        NULL, err);
}

/* A view may read another through a function, which the catalog does not show. It then fails while
 * the other is not populated, and is tried again after the rest. */
static bool refresh_all(AdminSession *session, Pg *pg, const CarryList *list, Error *err)
{
    Map done = {0};
    const CarryItem *failed;
    size_t before;
    do {
        failed = NULL;
        before = done.count;
        for (const CarryItem *item = list->first; item; item = item->next) {
            if (item->kind != CARRY_MATERIALIZED_VIEW || map_get(&done, (uintptr_t)item).number)
                continue;
            Error failure;
            log_info("refreshing materialized view %s", item->entry->match->label);
            if (refresh(session, pg, item->entry->match, &failure)) {
                map_put(&done, (uintptr_t)item)->number = 1;
            } else if (!failed) {
                failed = item;
                *err = failure;
            }
        }
    } while (failed && text_same(err->sqlstate, "55000") && done.count > before);
    map_free(&done);
    return !failed || FAIL_CONTEXT(err, "could not carry %s", failed->what);
}

bool carry_contents(AdminSession *session, const SchemaDiff *diff, const CarryList *list,
                    int64_t *large_object_count, Error *err)
{
    if (!admin_prepare_login(session, LOGIN_IF_ORDINARY_CODE, err))
        return false;
    for (const CarryItem *item = list->first; item; item = item->next) {
        bool ok = true;
        if (item->kind == CARRY_UNLOGGED_TABLE)
            ok = unlogged_carry(session, item->entry->mapping, item->entry->destination, err);
        else if (item->kind == CARRY_LARGE_OBJECTS)
            ok = large_objects_carry(session, diff, large_object_count, err);
        if (!ok)
            return FAIL_CONTEXT(err, "could not carry %s", item->what);
    }
    Pg pg = {0};
    bool ok = refresh_all(session, &pg, list, err);
    pg_close(&pg);
    return ok;
}

bool carry_trigger_states(AdminSession *session, const CarryList *list, Error *err)
{
    const CarryItem *first = list->first;
    while (first && first->kind != CARRY_TRIGGER_STATE)
        first = first->next;
    if (!first)
        return true;
    /* Setting one state must not fire an event trigger that has just got its own. */
    if (!pg_run(&session->target,
                "BEGIN; SELECT set_config('session_replication_role', 'replica', true) WHERE "
                "current_setting('is_superuser')::boolean",
                NULL, err))
        return false;
    for (const CarryItem *item = first; item; item = item->next)
        if (item->kind == CARRY_TRIGGER_STATE && !pg_run(&session->target, item->sql, NULL, err))
            return FAIL_CONTEXT(err, "could not carry %s", item->what);
    /* If this was a rehearsal, apply must not let them fire a second time. */
    if (!pg_run(&session->target, sql_cutover_record_triggers, PG_ARGS(session->config->apply.name),
                err))
        return false;
    return pg_run(&session->target, "COMMIT", NULL, err);
}
