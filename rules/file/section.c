#include "rules/file/section.h"

#include "common/text.h"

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

bool section_new_name(const Setting *setting, const Node *node, Arena *arena, void *field,
                      Error *err)
{
    const char *text;
    TablePattern name;
    if (!setting_text(setting, node, arena, &text, err) ||
        !name_parse_pattern(text, arena, &name, err))
        return false;
    *(LcrTable *)field = (LcrTable){name.schema, name.table};
    return name_is_exact((TablePattern){name.schema ? name.schema : "", name.table}) ||
           FAIL(err, ERROR_USAGE, "this name cannot have a wildcard");
}

bool section_ops(const Setting *setting, const Node *node, Arena *arena, void *field, Error *err)
{
    (void)setting;
    static const Setting one = {.choices = "insert, update, delete, truncate, ddl, message"};
    unsigned *ops = field;
    *ops = 0;
    for (const Node *item = document_first(node); item; item = document_next(node, item)) {
        const char *name;
        if (!setting_choice(&one, item, arena, &name, err))
            return FAIL_HINT(err,
                             "Write a list such as [insert, update]. A copy counts as inserts.");
        for (unsigned bit = 1; bit < OPS_ALL; bit *= 2)
            *ops |= text_same(name, rule_op_name(bit)) ? bit : 0;
    }
    return *ops || FAIL(err, ERROR_USAGE, "the list is empty; remove the key to mean all");
}

bool section_globs(const Setting *setting, const Node *node, Arena *arena, void *field, Error *err)
{
    Globs *globs = field;
    size_t count = 0;
    for (const Node *item = document_first(node); item; item = document_next(node, item))
        count++;
    *globs = (Globs){ARENA_NEW(arena, const char *, count), 0};
    for (const Node *item = document_first(node); item; item = document_next(node, item)) {
        const char *text = NULL;
        if (!(setting->min && item->kind == NODE_EMPTY) &&
            !setting_text(setting, item, arena, &text, err))
            return false;
        globs->names[globs->count++] = text ? glob_parse(text, arena) : NULL;
    }
    return globs->count || FAIL(err, ERROR_USAGE, "the list is empty; remove the key to mean all");
}

bool section_condition(const Setting *setting, const Node *node, Arena *arena, void *field,
                       Error *err)
{
    const Condition **condition = field;
    const char *text;
    if (!setting_text(setting, node, arena, &text, err) ||
        !(*condition = condition_parse(text, arena, err)))
        return false;
    if (setting->min ||
        !(condition_uses(*condition, IMAGE_OLD) || condition_uses(*condition, IMAGE_NEW)))
        return true;
    error_set(err, ERROR_USAGE, "it describes rows and not changes, so it cannot use old. or new.");
    return FAIL_HINT(err, "Name the columns alone, or use \"when\".");
}

bool section_refuse_in_capture(const Node *key, Error *err)
{
    error_set(err, ERROR_USAGE, "\"%s\" is for apply, and these are capture's rules", key->key);
    error_hint(err, "Move it to the file that apply.rules names.");
    return document_blame(key, err);
}
