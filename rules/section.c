#include "rules/section.h"

bool section_columns(const Setting *setting, const Node *node, Arena *arena, void *field,
                     Error *err)
{
    LcrNames *list = field;
    bool is_list = node->kind == NODE_LIST;
    size_t count = !is_list;
    for (const Node *item = node->first; is_list && item; item = item->next)
        count++;
    if (!count || node->kind == NODE_MAP)
        return FAIL(err, ERROR_USAGE, "expected a column, or a list of them such as [a, b]");
    *list = (LcrNames){ARENA_NEW(arena, const char *, count), 0};
    for (const Node *item = is_list ? node->first : node; list->count < count; item = item->next) {
        const char *name;
        if (!setting_text(setting, item, arena, &name, err) || !name_parse(name, arena, &name, err))
            return false;
        if (lcr_names_include(*list, name))
            return FAIL(err, ERROR_USAGE, "column \"%s\" is listed twice", name);
        list->names[list->count++] = name;
    }
    return true;
}

bool section_parse_table(const char *text, Arena *arena, TablePattern *pattern, Error *err)
{
    if (!name_parse_pattern(text, arena, pattern, err))
        return false;
    if (!pattern->schema && strcmp(text, "*") != 0)
        pattern->schema = "public";
    return true;
}

bool section_table(const Setting *setting, const Node *node, Arena *arena, void *field, Error *err)
{
    const char *text;
    return setting_text(setting, node, arena, &text, err) &&
           section_parse_table(text, arena, field, err);
}
