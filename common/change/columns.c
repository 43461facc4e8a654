#include "common/change/columns.h"

bool lcr_columns_equal(const LcrColumns *a, const LcrColumns *b)
{
    if (!a || !b)
        return a == b;
    if (a->json && b->json)
        return a->json_length == b->json_length && memcmp(a->json, b->json, a->json_length) == 0;
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i].not_null != b->items[i].not_null ||
            strcmp(a->items[i].name, b->items[i].name) != 0 ||
            strcmp(a->items[i].type, b->items[i].type) != 0)
            return false;
    return true;
}

const LcrColumns *lcr_columns_copy(const LcrColumns *columns, Arena *arena)
{
    if (!columns)
        return NULL;
    LcrColumn *items = ARENA_NEW(arena, LcrColumn, columns->count);
    for (size_t i = 0; i < columns->count; i++)
        items[i] = (LcrColumn){.name = arena_string(arena, columns->items[i].name),
                               .type = arena_string(arena, columns->items[i].type),
                               .not_null = columns->items[i].not_null};
    LcrColumns copy = {.items = items, .count = columns->count};
    if (columns->json) {
        copy.json = arena_text(arena, columns->json, columns->json_length);
        copy.json_length = columns->json_length;
    }
    return arena_copy(arena, &copy, sizeof copy);
}
