#include "admin/schema_diff/entry.h"

#include "common/text.h"

bool entry_is(const CatalogEntry *entry, const char *kind)
{
    return text_same(entry->kind, kind);
}

bool entry_is_relation(const CatalogEntry *entry)
{
    return entry_is(entry, "table") || entry_is(entry, "view") ||
           entry_is(entry, "materialized view") || entry_is(entry, "foreign table");
}

bool entry_is_routine(const CatalogEntry *entry)
{
    return entry_is(entry, "function") || entry_is(entry, "procedure") ||
           entry_is(entry, "aggregate");
}

CatalogEntry *entry_root(const CatalogEntry *entry)
{
    while (entry->parent->parent)
        entry = entry->parent;
    return (CatalogEntry *)entry;
}

CatalogEntry *entry_child(const CatalogEntry *entry, const char *kind)
{
    CatalogEntry *child = entry->children;
    while (child && !entry_is(child, kind))
        child = child->next;
    return child;
}

CatalogEntry *entry_walk(const CatalogEntry *top, const CatalogEntry *entry)
{
    if (entry->children)
        return entry->children;
    while (entry != top && !entry->next)
        entry = entry->parent;
    return entry == top ? NULL : entry->next;
}

CatalogEntry *entry_add(CatalogEntry *parent, const CatalogEntry *fields, Arena *arena)
{
    CatalogEntry *entry = arena_copy(arena, fields, sizeof *fields);
    entry->parent = parent;
    entry->next = entry->children = entry->last_child = NULL;
    *(parent->last_child ? &parent->last_child->next : &parent->children) = entry;
    parent->last_child = entry;
    return entry;
}

void entry_link(EntryLink **list, CatalogEntry *entry, Arena *arena)
{
    *list = arena_copy(arena, &(EntryLink){.next = *list, .entry = entry}, sizeof **list);
}

uint64_t object_address_hash(ObjectAddress address)
{
    return hash_bytes(&address, sizeof address, 0);
}

uint64_t entry_name_hash(const char *kind, LcrTable name)
{
    return hash_string(name.table, hash_string(name.schema, hash_string(kind, 0)));
}

CatalogEntry *catalog_find(const Catalog *catalog, ObjectAddress address)
{
    return map_get(&catalog->by_address, object_address_hash(address)).pointer;
}

CatalogEntry *catalog_find_name(const Catalog *catalog, const char *kind, LcrTable name)
{
    return map_get(&catalog->by_name, entry_name_hash(kind, name)).pointer;
}

void catalog_free(Catalog *catalog)
{
    map_free(&catalog->by_address);
    map_free(&catalog->by_name);
    *catalog = (Catalog){0};
}
