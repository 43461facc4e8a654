#include "apply/bind/name_escaper.h"

#include "common/pg/quote.h"

/* Enqueued records may have any number of names. */
enum { MAX_KNOWN_NAMES = 65536 };
enum { NAME_UNKNOWN, NAME_STORABLE, NAME_UNSTORABLE };

static bool is_ascii(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text >= 0x80)
            return false;
    return true;
}

/* Asks the target only once for each name, since every row of a table repeats it. */
static bool escape_name(NameEscaper *escaper, const char **name, Arena *arena, Error *err)
{
    if (!*name || is_ascii(*name))
        return true;
    uint64_t hash = hash_string(*name, 0);
    uint64_t verdict = map_get(&escaper->known, hash).number;
    if (verdict == NAME_UNSTORABLE)
        *name = quote_ascii(arena, *name);
    if (verdict != NAME_UNKNOWN)
        return true;

    const char *original = *name;
    if (!pg_storable_name(escaper->pg, name, arena, err))
        return false;
    if (escaper->known.count >= MAX_KNOWN_NAMES)
        map_clear(&escaper->known);
    map_put(&escaper->known, hash)->number = *name == original ? NAME_STORABLE : NAME_UNSTORABLE;
    return true;
}

static bool escape_table(NameEscaper *escaper, LcrTable *table, Arena *arena, Error *err)
{
    if (!escape_name(escaper, &table->schema, arena, err))
        return false;
    return escape_name(escaper, &table->table, arena, err);
}

static bool escape_source_tables(NameEscaper *escaper, LcrTable *renamed_from, LcrTable *root,
                                 Arena *arena, Error *err)
{
    if (escaper->escapes_roots && !escape_table(escaper, root, arena, err))
        return false;
    return escape_table(escaper, renamed_from, arena, err);
}

static bool escape_former(NameEscaper *escaper, LcrNames *former, Arena *arena, Error *err)
{
    if (!former->count)
        return true;
    former->names = arena_copy(arena, former->names, former->count * sizeof *former->names);
    for (size_t i = 0; i < former->count; i++)
        if (!escape_name(escaper, &former->names[i], arena, err))
            return false;
    return true;
}

static bool escape_truncated(NameEscaper *escaper, LcrTableList *tables, Arena *arena, Error *err)
{
    if (!tables->count)
        return true;
    tables->entries = arena_copy(arena, tables->entries, tables->count * sizeof *tables->entries);
    for (LcrTableEntry *entry = tables->entries; entry < tables->entries + tables->count; entry++)
        if (!escape_source_tables(escaper, &entry->renamed_from, &entry->root, arena, err))
            return false;
    return true;
}

/* They name every column of the source's table, and types that the target need not have. */
static bool escape_column_types(NameEscaper *escaper, const LcrColumns **columns, Arena *arena,
                                Error *err)
{
    const LcrColumns *original = *columns;
    LcrColumn *items = NULL;
    for (size_t i = 0; original && i < original->count; i++) {
        LcrColumn column = original->items[i];
        if (!escape_name(escaper, &column.name, arena, err) ||
            !escape_name(escaper, &column.type, arena, err))
            return false;
        if (column.name == original->items[i].name && column.type == original->items[i].type)
            continue;
        if (!items) {
            items = arena_copy(arena, original->items, original->count * sizeof *items);
            *columns = arena_copy(arena, &(LcrColumns){.items = items, .count = original->count},
                                  sizeof(LcrColumns));
        }
        items[i] = column;
    }
    return true;
}

bool name_escaper_apply(NameEscaper *escaper, Lcr *lcr, Arena *arena, Error *err)
{
    if (!escape_source_tables(escaper, &lcr->renamed_from, &lcr->root, arena, err))
        return false;
    if (!escape_former(escaper, &lcr->former, arena, err))
        return false;
    if (!escape_column_types(escaper, &lcr->column_types, arena, err))
        return false;
    if (lcr->op != LCR_TRUNCATE)
        return true;
    return escape_truncated(escaper, &lcr_truncate(lcr)->tables, arena, err);
}

void name_escaper_free(NameEscaper *escaper)
{
    map_free(&escaper->known);
}
