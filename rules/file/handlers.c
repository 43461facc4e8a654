/* Reads the section "handlers". */
#include "rules/file/section.h"

#define FIELD(member) offsetof(Handler, member)
#define TABLE_AND_OPS                                                                              \
    {"table", .read = section_table, FIELD(pattern)},                                              \
    {                                                                                              \
        "ops", .read = section_ops, FIELD(ops)                                                     \
    }
#define FUNCTION                                                                                   \
    {                                                                                              \
        "function", .read = read_function, FIELD(function)                                         \
    }

static bool read_function(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    LcrTable *function = field;
    if (!section_new_name(s, node, arena, function, err))
        return FAIL_HINT(err, "Name a function as in SQL, without its arguments: audit.record.");
    if (!function->schema)
        function->schema = "public";
    return true;
}

static bool read_statements(const Setting *s, const Node *node, Arena *arena, void *field,
                            Error *err)
{
    Template **link = field;
    for (const Node *item = document_first(node); item; item = document_next(node, item)) {
        const char *text;
        if (!setting_text(s, item, arena, &text, err) ||
            !(*link = template_parse(text, arena, err)))
            return document_blame(item, err);
        (*link)->node = item;
        link = &(*link)->next;
    }
    return true;
}

static const Setting *settings_for(HandlerKind kind)
{
    static const Setting of_rows[] = {TABLE_AND_OPS, FUNCTION, {0}};
    static const Setting of_statements[] = {TABLE_AND_OPS,
                                            {"sql", .read = read_statements, FIELD(statements)},
                                            {"execute", .read = setting_boolean, FIELD(execute)},
                                            {0}};
    static const Setting of_messages[] = {
        {"prefix", .read = section_globs, FIELD(prefixes)}, FUNCTION, {0}};
    static const Setting of_commits[] = {FUNCTION, {0}};
    static const Setting of_ddl[] = {
        {"table", .read = section_table, FIELD(pattern)}, FUNCTION, {0}};
    if (kind == HANDLER_DDL)
        return of_ddl;
    if (kind >= HANDLER_MESSAGE)
        return kind == HANDLER_MESSAGE ? of_messages : of_commits;
    return kind == HANDLER_STATEMENT ? of_statements : of_rows;
}

static bool check_handler(const Handler *handler, const Handler *earlier, Error *err)
{
    bool has_statements = handler->kind == HANDLER_STATEMENT;
    bool takes_truncate = has_statements || handler->kind == HANDLER_DML;
    if (has_statements ? !handler->statements : !handler->function.table)
        return FAIL(err, ERROR_USAGE, "this handler needs \"%s\"",
                    has_statements ? "sql" : "function");
    if (handler->ops & ~(takes_truncate ? OPS_OF_DATA : OPS_OF_ROWS))
        return FAIL(err, ERROR_USAGE, "this handler's ops can only be insert, update%s",
                    takes_truncate ? ", delete and truncate" : " and delete");
    for (; earlier && !has_statements; earlier = earlier->next) {
        if (earlier->kind == handler->kind && !(handler->ops & ~earlier->ops) &&
            name_covers(earlier->pattern, handler->pattern) &&
            globs_cover(earlier->prefixes, handler->prefixes)) {
            error_set(err, ERROR_USAGE,
                      "this handler is never used, because line %zu matches first",
                      earlier->node->line);
            return FAIL_HINT(err, "Put the narrower one first, or call both from one function.");
        }
    }
    return true;
}

bool section_handlers(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    Handler **link = field;
    while (*link)
        link = &(*link)->next;
    for (const Node *item = document_first(node); item && node->kind != NODE_EMPTY;
         item = document_next(node, item)) {
        Handler handler = {.node = item, (HandlerKind)s->min, .ops = OPS_OF_ROWS};
        if (item->kind == NODE_SCALAR && handler.kind != HANDLER_STATEMENT) {
            if (!read_function(s, item, arena, &handler.function, err))
                return document_blame(item, err);
        } else if (!settings_read(settings_for(handler.kind), item, arena, &handler, err)) {
            return false;
        }
        if (!check_handler(&handler, *(Handler **)field, err))
            return document_blame(item, err);
        Handler *kept = *link = ARENA_NEW(arena, Handler, 1);
        *kept = handler;
        link = &kept->next;
    }
    return true;
}

const Handler *handler_for_message(const Handler *first, const char *prefix)
{
    while (first && (first->kind != HANDLER_MESSAGE || !globs_match(first->prefixes, prefix)))
        first = first->next;
    return first;
}

const Handler *handler_for_ddl(const Handler *first, const Lcr *lcr)
{
    while (first &&
           (first->kind != HANDLER_DDL ||
            (first->pattern.table &&
             (!lcr->table || !name_matches_any(first->pattern, (LcrTable){lcr->schema, lcr->table},
                                               &lcr->root, lcr->root.table != NULL)))))
        first = first->next;
    return first;
}
