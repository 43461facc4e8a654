#include "rules/rule_file.h"

#include "rules/section.h"

typedef struct {
    RuleFile file;
    bool allow_duplicate_rows;
} Loading;

/* Takes true, false or a list of columns. */
static bool read_comparison(const Setting *s, const Node *node, Arena *arena, void *field,
                            Error *err)
{
    TableRule *rule = field;
    if (node->kind != NODE_LIST)
        return setting_boolean(s, node, arena, &rule->compares, err) ||
               FAIL_HINT(err, "To compare only some columns, list them: [a, b].");
    rule->compares = node->first != NULL;
    return !rule->compares || section_columns(s, node, arena, &rule->compared_columns, err);
}

#define RESOLVERS(kind) .read = section_resolvers, offsetof(TableRule, resolvers[kind]), kind

static const Setting TABLE_SETTINGS[] = {
    {"key_columns", .read = section_columns, offsetof(TableRule, key_columns)},
    {"compare_old_values", .read = read_comparison},
    {"allow_duplicate_rows", .read = setting_boolean, offsetof(TableRule, allow_duplicate_rows)},
    {"conflicts.row_missing", RESOLVERS(CONFLICT_ROW_MISSING)},
    {"conflicts.row_exists", RESOLVERS(CONFLICT_ROW_EXISTS)},
    {"conflicts.row_changed", RESOLVERS(CONFLICT_ROW_CHANGED)},
    {"owns", .lacking = "tables that several sources feed"},
    {0},
};

/* An entry counts only if no earlier one matches all that it does. */
static bool check_reachable(const RuleFile *file, const TableRule *rule, Error *err)
{
    const TablePattern *p = &rule->pattern;
    const TableRule *earlier =
        rule_file_find_table(file, (LcrTable){p->schema ? p->schema : "", p->table});
    if (!earlier)
        return true;
    error_set(err, ERROR_USAGE, "this entry is never used, because line %zu matches first",
              earlier->node->line);
    return FAIL_HINT(err, "Merge the two, or put the narrower one first.");
}

static bool read_tables(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    (void)s;
    Loading *loading = field;
    if (node->kind != NODE_MAP && node->kind != NODE_EMPTY)
        return FAIL(err, ERROR_USAGE,
                    "expected each table's name, with its settings indented below it");
    TableRule **link = &loading->file.tables;
    for (const Node *table = node->first; table; table = table->next) {
        TableRule rule = {
            .node = table, .compares = true, .allow_duplicate_rows = loading->allow_duplicate_rows};
        if (!section_parse_table(table->key, arena, &rule.pattern, err) ||
            !check_reachable(&loading->file, &rule, err))
            return document_blame(table, err);
        if (!settings_read(TABLE_SETTINGS, table, arena, &rule, err))
            return false;
        *link = arena_copy(arena, &rule, sizeof rule);
        link = &(*link)->next;
    }
    return true;
}

static const Setting FILE_SETTINGS[] = {
    {"dependencies.value", .read = section_value_links, offsetof(Loading, file.links)},
    {"dependencies.object", .read = section_object_links, offsetof(Loading, file.links)},
    {"tables", .read = read_tables},
    {"positive", .lacking = "rule sets"},
    {"negative", .lacking = "rule sets"},
    {0},
};

bool rule_file_load(RuleFile *file, const char *path, bool allow_duplicate_rows, Error *err)
{
    *file = (RuleFile){0};
    if (!path)
        return true;
    Loading loading = {.allow_duplicate_rows = allow_duplicate_rows};
    const Node *root = document_load(&file->arena, path, err);
    bool ok = root && settings_read(FILE_SETTINGS, root, &file->arena, &loading, err);
    file->tables = loading.file.tables;
    file->links = loading.file.links;
    return ok;
}

void rule_file_free(RuleFile *file)
{
    arena_free(&file->arena);
}

const TableRule *rule_file_find_table(const RuleFile *file, LcrTable table)
{
    const TableRule *rule = file->tables;
    while (rule && !name_matches(rule->pattern, table))
        rule = rule->next;
    return rule;
}
