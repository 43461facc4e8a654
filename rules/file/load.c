/* Reads a rule file from disk, and checks it against the configuration. The other files of this
 * folder parse its sections. */
#include "rules/rule_file.h"

#include "common/text.h"
#include "rules/file/parse.h"
#include "rules/rule_check.h"

typedef struct {
    RuleFile file;
    bool allow_duplicate_rows;
} RuleFileDraft;

/* Takes true, false or a list of columns. */
static bool read_comparison(const Setting *s, const Node *node, Arena *arena, void *field,
                            Error *err)
{
    TableRule *rule = field;
    if (node->kind != NODE_LIST) {
        if (!setting_boolean(s, node, arena, &rule->compares, err))
            return FAIL_HINT(err, "To compare only some columns, list them: [a, b].");
        return true;
    }
    rule->compares = node->first != NULL;
    if (!rule->compares)
        return true;
    return rule_parse_columns(s, node, arena, &rule->compared_columns, err);
}

#define RESOLVERS(kind)                                                                            \
    .read = rule_parse_resolvers, .offset = offsetof(TableRule, resolvers[kind]), .min = kind

static const Setting TABLE_SETTINGS[] = {
    {.path = "key_columns", .read = rule_parse_columns, .offset = offsetof(TableRule, key_columns)},
    {.path = "compare_old_values", .read = read_comparison},
    {.path = "allow_duplicate_rows",
     .read = setting_boolean,
     .offset = offsetof(TableRule, allow_duplicate_rows)},
    {.path = "conflicts.row_missing", RESOLVERS(CONFLICT_ROW_MISSING)},
    {.path = "conflicts.row_exists", RESOLVERS(CONFLICT_ROW_EXISTS)},
    {.path = "conflicts.row_changed", RESOLVERS(CONFLICT_ROW_CHANGED)},
    {.path = "owns", .read = rule_parse_condition, .offset = offsetof(TableRule, owns)},
    {0},
};

/* Only the first entry that matches a table is used. */
static bool check_reachable(const RuleFile *file, const TableRule *rule, Error *err)
{
    const TablePattern *p = &rule->pattern;
    const TableRule *earlier = rule_file_find_table(
        file, (LcrTable){.schema = p->schema ? p->schema : "", .table = p->table});
    if (!earlier)
        return true;
    error_set(err, ERROR_USAGE, "this entry is never used, because line %zu matches first",
              earlier->node->line);
    return FAIL_HINT(err, "Merge the two, or put the narrower one first.");
}

static bool read_tables(const Setting *s, const Node *node, Arena *arena, void *field, Error *err)
{
    (void)s;
    RuleFileDraft *draft = field;
    if (node->kind != NODE_MAP && node->kind != NODE_EMPTY)
        return FAIL(err, ERROR_USAGE,
                    "expected each table's name, with its settings indented below it");
    TableRule **tail = &draft->file.tables;
    for (const Node *table = node->first; table; table = table->next) {
        TableRule rule = {
            .node = table, .compares = true, .allow_duplicate_rows = draft->allow_duplicate_rows};
        if (!rule_parse_table_pattern(table->key, arena, &rule.pattern, err) ||
            !check_reachable(&draft->file, &rule, err))
            return document_error_context(table, err);
        if (!settings_read(TABLE_SETTINGS, table, arena, &rule, err))
            return false;
        *tail = arena_copy(arena, &rule, sizeof rule);
        tail = &(*tail)->next;
    }
    return true;
}

#define HANDLERS(kind)                                                                             \
    .read = rule_parse_handlers, .offset = offsetof(RuleFileDraft, file.handlers), .min = kind

static const Setting FILE_SETTINGS[] = {
    {.path = "dependencies.value",
     .read = rule_parse_value_dependencies,
     .offset = offsetof(RuleFileDraft, file.dependencies)},
    {.path = "dependencies.object",
     .read = rule_parse_object_dependencies,
     .offset = offsetof(RuleFileDraft, file.dependencies)},
    {.path = "tables", .read = read_tables},
    {.path = "positive",
     .read = rule_parse_rule_set,
     .offset = offsetof(RuleFileDraft, file),
     .min = false},
    {.path = "negative",
     .read = rule_parse_rule_set,
     .offset = offsetof(RuleFileDraft, file),
     .min = true},
    {.path = "handlers.dml", HANDLERS(HANDLER_DML)},
    {.path = "handlers.transform", HANDLERS(HANDLER_TRANSFORM)},
    {.path = "handlers.statement", HANDLERS(HANDLER_STATEMENT)},
    {.path = "handlers.error", HANDLERS(HANDLER_ERROR)},
    {.path = "handlers.message", HANDLERS(HANDLER_MESSAGE)},
    {.path = "handlers.ddl", HANDLERS(HANDLER_DDL)},
    {.path = "handlers.precommit", HANDLERS(HANDLER_PRECOMMIT)},
    {0},
};

static bool is_rule_set(const Node *section)
{
    return strcmp(section->key, "positive") == 0 || strcmp(section->key, "negative") == 0;
}

/* A failed templating tool can leave an empty file or keys without values. Only {} means "no rules"
 * on purpose. */
static bool is_blank(const Node *root)
{
    const Node *section = root->first;
    while (section && section->kind == NODE_EMPTY)
        section = section->next;
    return root->kind == NODE_EMPTY || (root->first && !section);
}

bool rule_file_load(RuleFile *file, const char *path, RuleStage stage, bool allow_duplicate_rows,
                    Error *err)
{
    Arena arena = {0};
    RuleFileDraft draft = {.file.stage = stage, .allow_duplicate_rows = allow_duplicate_rows};
    const Node *root = path ? document_load(&arena, path, err) : NULL;
    bool ok = !path;
    if (root)
        ok = settings_read(FILE_SETTINGS, root, &arena, &draft, err);
    *file = draft.file;
    file->arena = arena;
    file->path = root ? root->file : NULL;
    file->is_empty = root && is_blank(root);
    for (const Node *section = ok && root ? root->first : NULL; section; section = section->next) {
        file->digest = document_hash(section, file->digest);
        if (is_rule_set(section))
            file->version = document_hash(section, file->version) | 1;
        else if (stage == STAGE_CAPTURE)
            return rule_parse_fail_apply_only(section, err);
    }
    return ok;
}

static bool check_messages(const RuleFile *file, const Config *config, Error *err)
{
    bool passes = !file->positive || !config->capture.message_count;
    for (const Rule *rule = file->positive; rule; rule = rule->next)
        passes |= (rule->ops & OP_MESSAGE) != 0;
    if (passes)
        return true;
    error_set(err, ERROR_USAGE, "capture.messages is set, but no positive rule passes a message");
    error_hint(err, "Add the rule \"- ops: [message]\".");
    return document_error_context(file->positive->node, err);
}

static bool check_router_settings(const Config *config, Error *err)
{
    const ApplyConfig *apply = &config->apply;
    if (apply->captured && apply->time_limit == CONFIG_INFINITE &&
        apply->transaction_limit == CONFIG_INFINITE)
        return true;
    error_set(err, ERROR_USAGE, "%s: apply.%s needs a \"target\"", config->path,
              apply->captured ? "time_limit or transaction_limit" : "captured: false");
    return FAIL_HINT(err, "Name one, or remove that setting.");
}

static bool check_routes(const RuleFile *file, const Config *config, Error *err)
{
    bool routes = false;
    for (const Rule *rule = file->positive; rule; rule = rule->next) {
        routes |= rule->route.topic != NULL;
        /* `rules check --file` may have no configuration, and so no name. */
        if (rule->route.topic && config->name && !config->kafka.brokers) {
            error_set(err, ERROR_USAGE, "a rule that enqueues needs kafka.brokers");
            return document_error_context(rule->node, err);
        }
        if (rule->route.topic && text_same(rule->route.topic, config->kafka.topic)) {
            error_set(err, ERROR_USAGE, "a rule cannot enqueue to the topic that apply reads");
            return document_error_context(rule->node, err);
        }
    }
    if (!config->target && routes && !check_router_settings(config, err))
        return false;
    if (config->target || !file->path ||
        (routes && !file->tables && !file->dependencies && !file->handlers))
        return true;
    error_set(err, ERROR_USAGE, "%s: key \"target\" is missing", config->path);
    return FAIL_HINT(err,
                     "Without a target, apply only routes: its rules need \"enqueue\", and can "
                     "have no tables, dependencies or handlers.");
}

static bool check_not_empty(const RuleFile *file, Error *err)
{
    if (!file->is_empty)
        return true;
    error_set(err, ERROR_USAGE, "%s: the file is empty", file->path);
    return FAIL_HINT(err, "If everything is to pass as it is, write {} in it.");
}

bool rule_file_load_for(RuleFile *file, const Config *config, RuleStage stage, Error *err)
{
    const char *path = stage == STAGE_CAPTURE ? config->capture.rules : config->apply.rules;
    if (!rule_file_load(file, path, stage, config->apply.allow_duplicate_rows, err))
        return false;
    if (!check_not_empty(file, err))
        return false;
    if (stage == STAGE_CAPTURE)
        return check_messages(file, config, err);
    if (!check_routes(file, config, err))
        return false;
    return rule_check_own_names(file, err);
}
