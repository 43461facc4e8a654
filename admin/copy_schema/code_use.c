#include "admin/copy_schema/code_use.h"

#include "common/pg/quote.h"
#include "rules/sql/tokens.h"

static LcrTable name_at(SqlTokens tokens, size_t at)
{
    return tokens_table(tokens, tokens_name_at(tokens, at));
}

static const char *quoted(LcrTable name, Arena *arena)
{
    return name.schema ? quote_table(arena, name.schema, name.table) : NULL;
}

static void add_name(LcrNames *names, const char *name, Arena *arena)
{
    if (name && !lcr_names_include(*names, name))
        *names = lcr_names_with(*names, name, arena);
}

/* Only built-in types are written without a schema. */
static LcrNames types_of_literals(SqlTokens tokens, Arena *arena)
{
    LcrNames types = {0};
    for (size_t at = 0; at < tokens.count; at++) {
        if (tokens.words[at].lexeme.kind != LEXEME_LITERAL && !tokens_is(tokens, at, "null"))
            continue;
        size_t type = at + 1;
        while (tokens_is(tokens, type, ": ::"))
            type++;
        if (type > at + 1)
            add_name(&types, quoted(name_at(tokens, type), arena), arena);
    }
    return types;
}

static LcrNames qualified_names(SqlTokens tokens, Arena *arena)
{
    LcrNames names = {0};
    for (size_t at = 0; at + 2 < tokens.count; at++) {
        const char *schema = tokens.words[at].name;
        const char *name = tokens.words[at + 2].name;
        if (schema && tokens_is(tokens, at + 1, "."))
            add_name(&names, name ? quote_table(arena, schema, name) : quote_name(arena, schema),
                     arena);
    }
    return names;
}

/* OWNER TO, RENAME TO, SET SCHEMA and SET DEFAULT, where `at` is the action's first word. */
static bool only_stores(SqlTokens tokens, size_t at)
{
    return (tokens_is(tokens, at, "owner rename") && tokens_is(tokens, at + 1, "to")) ||
           (tokens_is(tokens, at, "set") && tokens_is(tokens, at + 1, "schema")) ||
           (tokens_is(tokens, at, "alter") && tokens_is(tokens, at + 3, "set") &&
            tokens_is(tokens, at + 4, "default"));
}

/* These four return whether the statement may plan expressions. */
static bool read_alter(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    use->recurses = tokens_is(tokens, 1, "table") && !tokens_is(tokens, 2, "only");
    add_name(&use->owned, quoted(tokens_table(tokens, subject), arena), arena);
    use->retypes = use->recurses && tokens_is(tokens, subject.end, "alter") &&
                   tokens_find(tokens, subject.end, "type") < tokens.count;
    if (tokens_is(tokens, subject.end, "inherit"))
        add_name(&use->owned, quoted(name_at(tokens, subject.end + 1), arena), arena);
    if (tokens_is(tokens, subject.end, "attach detach")) {
        const char *partition = quoted(name_at(tokens, subject.end + 2), arena);
        add_name(&use->owned, partition, arena);
        add_name(&use->scanned, partition, arena);
    }
    use->referenced =
        quoted(name_at(tokens, tokens_find(tokens, subject.end, "references") + 1), arena);
    add_name(&use->scanned, use->referenced, arena);
    return tokens_is(tokens, 1, "table foreign index view materialized domain") &&
           !only_stores(tokens, subject.end);
}

static bool read_create_table(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    size_t inherits = tokens_find(tokens, subject.end, "inherits");
    for (size_t at = inherits + 1; tokens_is(tokens, at, "( ,");
         at = tokens_name_at(tokens, at + 1).end)
        add_name(&use->owned, quoted(name_at(tokens, at + 1), arena), arena);
    if (tokens_is(tokens, subject.end + 1, "like"))
        add_name(&use->owned, quoted(name_at(tokens, subject.end + 2), arena), arena);
    if (tokens_is(tokens, subject.end, "partition") && tokens_is(tokens, subject.end + 1, "of"))
        add_name(&use->owned, quoted(name_at(tokens, subject.end + 2), arena), arena);
    use->server = name_at(tokens, tokens_find(tokens, subject.end, "server") + 1).table;
    return use->owned.count > 0 || tokens_has(tokens, "generated partition");
}

static bool read_create(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    size_t kind = tokens_kind(tokens);
    if (tokens_is(tokens, kind, "table foreign"))
        return read_create_table(tokens, subject, use, arena);
    if (tokens_is(tokens, kind, "statistics"))
        subject = tokens_name_at(tokens, tokens_find(tokens, subject.end, "from") + 1);
    if (tokens_is(tokens, kind, "index trigger policy rule statistics") ||
        tokens_is(tokens, 1, "or"))
        add_name(&use->owned, quoted(tokens_table(tokens, subject), arena), arena);
    use->recurses =
        tokens_is(tokens, kind, "trigger index") && !tokens_is(tokens, subject.start - 1, "only");
    if (tokens_is(tokens, kind, "trigger"))
        use->function =
            quoted(name_at(tokens, tokens_find(tokens, subject.end, "execute") + 2), arena);
    /* An aggregate's INITCOND is a literal without a cast. */
    return tokens_is(tokens, kind, "index trigger") || tokens_has(tokens, "initcond minitcond");
}

/* A LOCK stands for the query on the table that follows it. */
static bool read_drop_or_lock(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    if (!tokens_is(tokens, 1, "table foreign index view materialized trigger policy rule"))
        return false;
    use->recurses = tokens_is(tokens, 1, "table trigger");
    add_name(&use->owned, quoted(tokens_table(tokens, subject), arena), arena);
    return true;
}

/* Every statement that matters here names its object, or its table, before anything else that has
 * a schema. */
static TokenSpan first_qualified_name(SqlTokens tokens)
{
    size_t at = 0;
    while (at < tokens.count && !tokens_is(tokens, at + 1, "."))
        at++;
    return tokens_name_at(tokens, at);
}

CodeUse code_use_read(const char *sql, Arena *arena)
{
    SqlTokens tokens = tokens_read(sql, false, arena);
    TokenSpan subject = first_qualified_name(tokens);
    const char *schema = tokens_table(tokens, subject).schema;
    CodeUse use = {.may_create_schema = tokens_is(tokens, 1, "schema extension")};
    if (!schema || !tokens_is(tokens, 0, "alter create drop lock"))
        return use;
    use.schema = quote_name(arena, schema);
    bool may_plan;
    if (tokens_is(tokens, 0, "alter"))
        may_plan = read_alter(tokens, subject, &use, arena);
    else if (tokens_is(tokens, 0, "create"))
        may_plan = read_create(tokens, subject, &use, arena);
    else
        may_plan = read_drop_or_lock(tokens, subject, &use, arena);
    use.evaluated = may_plan ? qualified_names(tokens, arena) : types_of_literals(tokens, arena);
    use.sets_owner = !use.evaluated.count && tokens_is(tokens, tokens.count - 3, "owner") &&
                     tokens_is(tokens, tokens.count - 2, "to");
    if (may_plan && use.recurses && use.owned.count)
        add_name(&use.scanned, use.owned.names[0], arena);
    return use;
}
