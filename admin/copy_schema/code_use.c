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

static void add_owned(CodeUse *use, LcrTable name, Arena *arena)
{
    if (name.schema)
        use->owned = lcr_names_with(use->owned, quoted(name, arena), arena);
}

/* Only built-in types are written without a schema. */
static bool has_literal_of_users_type(SqlTokens tokens)
{
    for (size_t at = 0; at < tokens.count; at++) {
        size_t type = at + 1;
        while (tokens_is(tokens, type, ": ::"))
            type++;
        bool is_cast = type > at + 1 && (tokens.words[at].lexeme.kind == LEXEME_LITERAL ||
                                         tokens_is(tokens, at, "null"));
        if (is_cast && name_at(tokens, type).schema)
            return true;
    }
    return tokens_has(tokens, "initcond minitcond");
}

/* OWNER TO, RENAME TO and SET SCHEMA, where `at` is the action's first word. */
static bool only_relabels(SqlTokens tokens, size_t at)
{
    return (tokens_is(tokens, at, "owner rename") && tokens_is(tokens, at + 1, "to")) ||
           (tokens_is(tokens, at, "set") && tokens_is(tokens, at + 1, "schema"));
}

static void read_alter(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    use->may_run_code = tokens_is(tokens, 1, "table foreign index view materialized domain") &&
                        !only_relabels(tokens, subject.end);
    use->recurses = tokens_is(tokens, 1, "table") && !tokens_is(tokens, 2, "only");
    add_owned(use, tokens_table(tokens, subject), arena);
    if (tokens_is(tokens, subject.end, "attach"))
        add_owned(use, name_at(tokens, subject.end + 2), arena);
    use->referenced =
        quoted(name_at(tokens, tokens_find(tokens, subject.end, "references") + 1), arena);
}

static void read_create_table(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    size_t inherits = tokens_find(tokens, subject.end, "inherits");
    for (size_t at = inherits + 1; tokens_is(tokens, at, "( ,");
         at = tokens_name_at(tokens, at + 1).end)
        add_owned(use, name_at(tokens, at + 1), arena);
    if (tokens_is(tokens, subject.end + 1, "like"))
        add_owned(use, name_at(tokens, subject.end + 2), arena);
    use->server = name_at(tokens, tokens_find(tokens, subject.end, "server") + 1).table;
    use->may_run_code |= use->owned.count > 0 || tokens_has(tokens, "generated partition");
}

static void read_create(SqlTokens tokens, TokenSpan subject, CodeUse *use, Arena *arena)
{
    size_t kind = tokens_kind(tokens);
    use->may_run_code =
        tokens_is(tokens, kind, "index trigger") || has_literal_of_users_type(tokens);
    if (tokens_is(tokens, kind, "table foreign"))
        read_create_table(tokens, subject, use, arena);
    else if (tokens_is(tokens, kind, "statistics"))
        add_owned(use, name_at(tokens, tokens_find(tokens, subject.end, "from") + 1), arena);
    else if (tokens_is(tokens, kind, "index trigger policy rule") || tokens_is(tokens, 1, "or"))
        add_owned(use, tokens_table(tokens, subject), arena);
    use->recurses = tokens_is(tokens, kind, "trigger");
    if (use->recurses)
        use->function =
            quoted(name_at(tokens, tokens_find(tokens, subject.end, "execute") + 2), arena);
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
    CodeUse use = {.schema = tokens_table(tokens, subject).schema,
                   .may_create_schema = tokens_has(tokens, "schema extension")};
    if (!use.schema)
        return use;
    use.schema = quote_name(arena, use.schema);
    if (tokens_is(tokens, 0, "alter"))
        read_alter(tokens, subject, &use, arena);
    else if (tokens_is(tokens, 0, "create"))
        read_create(tokens, subject, &use, arena);
    return use;
}
