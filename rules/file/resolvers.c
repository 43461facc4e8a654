/* Reads how one kind of conflict is resolved: a method, a map of methods, or a list of those. */
#include "rules/file/section.h"

#include <strings.h>

const char *const CONFLICT_NAMES[] = {NULL, "row_missing", "row_exists", "row_changed"};
const char *const METHOD_NAMES[] = {"park", "overwrite", "discard", "maximum", "minimum", "delta"};

typedef struct {
    const Setting *setting;
    ConflictKind kind;
    Arena *arena;
    Resolver **first;
    Error *err;
} Reading;

const Resolver *resolver_for(const Resolver *first, const char *column)
{
    const Resolver *rest = NULL;
    for (const Resolver *r = first; r; r = r->next) {
        if (!r->columns.count)
            rest = r;
        if (lcr_names_include(r->columns, column) || (r->by && strcmp(r->by, column) == 0))
            return r;
    }
    return rest;
}

static bool find_method(const Reading *r, const char *name, Method *method)
{
    static const Method last[] = {[CONFLICT_ROW_MISSING] = METHOD_DISCARD,
                                  [CONFLICT_ROW_EXISTS] = METHOD_MINIMUM,
                                  [CONFLICT_ROW_CHANGED] = METHOD_DELTA};
    const char *choices = "";
    for (*method = METHOD_PARK; *method <= last[r->kind]; ++*method) {
        if (strcasecmp(name, METHOD_NAMES[*method]) == 0)
            return true;
        choices =
            arena_format(r->arena, "%s%s%s", choices, *choices ? ", " : "", METHOD_NAMES[*method]);
    }
    return FAIL(r->err, ERROR_USAGE, "\"%s\" is not one of: %s", name, choices);
}

static bool is_claimed(const Resolver *earlier, const char *column, Error *err)
{
    if (!lcr_names_include(earlier->columns, column) &&
        !(earlier->by && strcmp(earlier->by, column) == 0))
        return false;
    error_set(err, ERROR_USAGE, "column \"%s\" already belongs to %s on line %zu", column,
              METHOD_NAMES[earlier->method], earlier->node->line);
    return true;
}

static bool append(const Reading *r, const Resolver *resolver)
{
    Resolver **link = r->first;
    if (r->kind == CONFLICT_ROW_MISSING && (resolver->columns.count || *link))
        return FAIL(r->err, ERROR_USAGE, "it takes one method and no columns, as there is no row");
    for (; *link; link = &(*link)->next) {
        if (!resolver->columns.count && !(*link)->columns.count) {
            error_set(r->err, ERROR_USAGE, "only one method may go without a list of columns");
            return FAIL_HINT(r->err, "That one takes all the columns that the others leave.");
        }
        if (resolver->by && is_claimed(*link, resolver->by, r->err))
            return false;
        for (size_t i = 0; i < resolver->columns.count; i++)
            if (is_claimed(*link, resolver->columns.names[i], r->err))
                return false;
    }
    *link = arena_copy(r->arena, resolver, sizeof *resolver);
    return true;
}

static bool read_word(const Reading *r, const Node *node)
{
    Resolver resolver = {.node = node};
    const char *word;
    if (!setting_text(r->setting, node, r->arena, &word, r->err) ||
        !find_method(r, word, &resolver.method))
        return false;
    if (resolver.method < METHOD_MAXIMUM)
        return append(r, &resolver);
    error_set(r->err, ERROR_USAGE, "%s needs a column", word);
    return FAIL_HINT(r->err, "Write {%s: COLUMN}.", word);
}

/* Takes "overwrite: [a, b]", or "maximum: a" with the `columns` that stand beside it, if any. */
static bool read_pair(const Reading *r, const Node *node, const Node *columns)
{
    Resolver resolver = {.node = node};
    if (!find_method(r, node->key, &resolver.method) ||
        !section_columns(r->setting, node, r->arena, &resolver.columns, r->err))
        return false;
    if (resolver.method != METHOD_MAXIMUM && resolver.method != METHOD_MINIMUM) {
        if (!columns)
            return append(r, &resolver);
        error_set(r->err, ERROR_USAGE, "\"columns\" goes with a lone maximum or minimum");
        return FAIL_HINT(r->err, "Give each method a list item of its own, such as - {%s: [a, b]}.",
                         node->key);
    }
    if (resolver.columns.count > 1) {
        error_set(r->err, ERROR_USAGE, "%s compares one column", node->key);
        return FAIL_HINT(r->err, "Write {%s: COLUMN, columns: [those that it decides]}.",
                         node->key);
    }
    resolver.by = resolver.columns.names[0];
    resolver.columns = (LcrNames){0};
    return (!columns ||
            section_columns(r->setting, columns, r->arena, &resolver.columns, r->err)) &&
           append(r, &resolver);
}

static bool read_item(const Reading *r, const Node *item)
{
    if (item->kind != NODE_MAP)
        return read_word(r, item);
    const Node *columns = NULL;
    for (const Node *node = item->first; node; node = node->next)
        if (strcmp(node->key, "columns") == 0)
            columns = node;
    if (!item->first || (item->first == columns && !columns->next))
        return FAIL(r->err, ERROR_USAGE, "the method is missing");
    for (const Node *node = item->first; node; node = node->next)
        if (node != columns && !read_pair(r, node, columns))
            return false;
    return true;
}

bool section_resolvers(const Setting *setting, const Node *node, Arena *arena, void *field,
                       Error *err)
{
    Reading r = {setting, (ConflictKind)setting->min, arena, field, err};
    if (node->kind != NODE_LIST)
        return read_item(&r, node);
    for (const Node *item = node->first; item; item = item->next) {
        if (!read_item(&r, item)) {
            error_context(err, "%s", setting->path);
            return document_blame(item, err);
        }
    }
    return true;
}
