#include "admin/cutover/carry_list.h"

#include "admin/sql.h"
#include "common/text.h"

static CarryItem *add_item(CarryList *list, CarryKind kind, const CatalogEntry *entry,
                           const char *what, Arena *arena)
{
    CarryItem *item = ARENA_NEW(arena, CarryItem, 1);
    *item = (CarryItem){.kind = kind, .what = what, .entry = entry};
    *(list->last ? &list->last->next : &list->first) = item;
    list->last = item;
    return item;
}

static bool is_on_both_sides(const CatalogEntry *entry)
{
    return entry->is_expected && entry->match;
}

/* A view comes after the materialized views that it reads, also through plain views. */
static void add_materialized_view(CarryList *list, const CatalogEntry *view, Map *seen,
                                  Arena *arena)
{
    if (map_get(seen, (uintptr_t)view).number)
        return;
    map_put(seen, (uintptr_t)view)->number = 1;
    for (const EntryLink *need = view->needs; need; need = need->next)
        if (!entry_is(entry_root(need->entry), "table"))
            add_materialized_view(list, entry_root(need->entry), seen, arena);
    if (view->is_populated && is_on_both_sides(view))
        add_item(list, CARRY_MATERIALIZED_VIEW, view,
                 arena_format(arena, "the contents of materialized view %s", view->match->label),
                 arena);
}

static void add_sequences(CarryList *list, const SchemaDiff *diff, Arena *arena)
{
    for (const CatalogEntry *entry = diff->source.top.children; entry; entry = entry->next)
        if (entry_is(entry, "sequence") && is_on_both_sides(entry) && entry->is_unlogged)
            add_item(list, CARRY_SEQUENCE, entry,
                     arena_format(arena, "the value of unlogged sequence %s", entry->match->label),
                     arena);
}

static bool has_carried_large_objects(AdminSession *session, bool *has, Error *err)
{
    if (!pg_query_bool(&session->target, sql_verification_may_use,
                       PG_ARGS("{carried_object}", "{SELECT}"), has, err))
        return false;
    return !*has || pg_query_bool(&session->target,
                                  "SELECT true FROM millrace.carried_object WHERE apply = $1 AND "
                                  "object LIKE 'large %' LIMIT 1",
                                  PG_ARGS(session->config->apply.name), has, err);
}

bool carry_list_make(AdminSession *session, const SchemaDiff *diff, CarryList *list, Error *err)
{
    Arena *arena = session->arena;
    const CatalogEntry *first = diff->source.top.children;
    *list = (CarryList){0};
    for (const CatalogEntry *entry = first; entry; entry = entry->next)
        if (entry_is(entry, "table") && is_on_both_sides(entry) && entry->is_unlogged &&
            entry->destination)
            add_item(list, CARRY_UNLOGGED_TABLE, entry,
                     arena_format(arena, "the rows of unlogged table %s", entry->match->label),
                     arena);

    bool has_large_objects;
    if (!pg_query_bool(&session->source, "SELECT true FROM pg_largeobject_metadata LIMIT 1", NULL,
                       &has_large_objects, err))
        return false;
    /* The source may have unlinked all that an earlier cutover has carried. */
    if (!has_large_objects && !has_carried_large_objects(session, &has_large_objects, err))
        return false;
    if (has_large_objects)
        add_item(list, CARRY_LARGE_OBJECTS, NULL,
                 diff->is_whole_database ? "the large objects"
                                         : "the large objects that replicated rows refer to",
                 arena);

    add_sequences(list, diff, arena);
    Map seen = {0};
    for (const CatalogEntry *entry = first; entry; entry = entry->next)
        if (entry->is_populated)
            add_materialized_view(list, entry, &seen, arena);
    map_free(&seen);
    /* In a pair the stream never ends, so such a trigger would go on firing twice. */
    for (const SchemaDifference *state = diff->findings.at_cutover.first; state && !diff->is_pair;
         state = state->next)
        add_item(list, CARRY_TRIGGER_STATE, state->expected,
                 arena_format(arena, "the %s, which is %s on the source", state->title,
                              state->expected_value),
                 arena)
            ->sql = state->sql;
    return true;
}

json_t *carry_list_json(const CarryList *list)
{
    json_t *array = json_array();
    for (const CarryItem *item = list->first; item; item = item->next)
        json_array_append_new(array, json_string(item->what));
    return array;
}
