#include "rules/sql/ddl_rewrite.h"

#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/tokens.h"
#include "rules/transform.h"

#include <string.h>

typedef struct {
    const Rule *rule;
    Lcr before;
    Lcr *lcr;
    SqlTokens tokens;
    Arena *arena;
    const char *hidden; /* A removed or masked column that is still named. */
} DdlRewriter;

/* Returns a column's name after the rule, or NULL if it is removed. */
static const char *new_column_name(const DdlRewriter *rewriter, const char *column)
{
    return transform_column_name(rewriter->rule->steps, column);
}

static void set_problem(DdlRewriter *rewriter, const char *what, const char *name)
{
    if (!lcr_ddl(rewriter->lcr)->problem)
        lcr_ddl(rewriter->lcr)->problem = arena_format(
            rewriter->arena, "a rule %s \"%s\", and the statement cannot be made to follow", what,
            name);
}

/* Returns the index of the column's name in one action of an ALTER TABLE, or the action's end if it
 * is not about a column. */
static size_t column_of_action(SqlTokens tokens, TokenSpan action)
{
    size_t at = action.start + 1;
    if (!tokens_is(tokens, action.start, "add alter drop rename") ||
        tokens_is(tokens, at, "constraint primary unique check foreign exclude to not"))
        return action.end;
    TokenSpan name = tokens_name_at(tokens, at + tokens_is(tokens, at, "column"));
    return name.end > name.start ? name.start : action.end;
}

/* Removes the actions on removed columns, and renames the columns of the others. Returns whether
 * any action remains. */
static bool rewrite_actions(DdlRewriter *rewriter, size_t start)
{
    SqlTokens tokens = rewriter->tokens;
    bool remains = false;
    for (TokenSpan action = {.start = start}; action.start < tokens.count;
         action.start = action.end + 1) {
        action.end = tokens_find(tokens, action.start, ",");
        size_t at = column_of_action(tokens, action);
        const char *name = at < action.end ? tokens.words[at].name : NULL;
        bool renames = tokens_is(tokens, action.start, "rename");
        /* A column that is removed under its new name is not on the target under its old one. */
        const char *last = name && renames ? tokens.words[action.end - 1].name : name;
        bool is_removed = last && !new_column_name(rewriter, last);
        if (action.start > start && (is_removed || !remains))
            tokens.words[action.start - 1].replacement = "";
        if (is_removed)
            tokens_replace(tokens, action, "");
        else if (name && !renames && !transform_hides(rewriter->rule, name) &&
                 !text_same(new_column_name(rewriter, name), name))
            tokens.words[at].replacement =
                quote_name(rewriter->arena, new_column_name(rewriter, name));
        remains |= !is_removed;
    }
    return remains;
}

/* Under keep_columns any word would count as removed, so it must be known as a column. */
static bool is_column(const DdlRewriter *rewriter, const char *name)
{
    for (const TransformStep *step = rewriter->rule->steps; step; step = step->next)
        if (step->kind != TRANSFORM_ADD && lcr_names_include(step->columns, name))
            return true;
    return lcr_names_include(lcr_ddl(&rewriter->before)->columns, name);
}

/* Handles every other mention of a column. The same word could be a function, a type or another
 * table's column, so a change here is a guess. */
static void rewrite_column_mentions(DdlRewriter *rewriter)
{
    SqlTokens tokens = rewriter->tokens;
    bool converts = tokens_is(tokens, 0, "alter") && tokens_has(tokens, "type");
    for (SqlToken *token = tokens.words; token < tokens.words + tokens.count; token++) {
        if (!token->name || token->replacement || !is_column(rewriter, token->name))
            continue;
        const char *name = new_column_name(rewriter, token->name);
        rewriter->hidden =
            transform_hides(rewriter->rule, token->name) ? token->name : rewriter->hidden;
        if (name && strcmp(name, token->name) != 0)
            token->replacement = quote_name(rewriter->arena, name);
        if (!name || token->replacement)
            set_problem(rewriter, name ? "renames column" : "removes column", token->name);
        else if (converts && transform_hides(rewriter->rule, token->name))
            set_problem(rewriter, "masks column", token->name);
    }
}

static const char *new_schema_name(const DdlRewriter *rewriter, const char *schema)
{
    return text_same(schema, rewriter->before.schema)
               ? transform_schema_name(rewriter->rule, schema)
               : schema;
}

static void replace_schemas(const DdlRewriter *rewriter, SqlTokens tokens, bool anywhere)
{
    for (size_t i = 0; i < tokens.count; i++) {
        const char *name = tokens.words[i].replacement ? NULL : tokens.words[i].name;
        bool is_schema = anywhere ||
                         (tokens_is(tokens, i + 1, ".") && !tokens_is(tokens, i - 1, ".")) ||
                         (tokens_is(tokens, 1, "schema") && i > 1) ||
                         (tokens_is(tokens, i - 1, "schema") && !rewriter->before.table);
        if (name && is_schema && strcmp(new_schema_name(rewriter, name), name) != 0)
            tokens.words[i].replacement =
                quote_name(rewriter->arena, new_schema_name(rewriter, name));
    }
}

/* A generated default names its sequence as in nextval('s.ids'::regclass). */
static void replace_schemas_in_regclasses(const DdlRewriter *rewriter)
{
    SqlTokens tokens = rewriter->tokens;
    Arena *arena = rewriter->arena;
    for (size_t i = 0; i < tokens.count; i++) {
        SqlLexeme literal = tokens.words[i].lexeme;
        if (literal.kind != LEXEME_LITERAL || *literal.start != '\'' ||
            tokens.words[i].replacement || !tokens_is(tokens, i + 1, "::") ||
            !tokens_is(tokens, i + 2, "regclass"))
            continue;
        const char *text = arena_text(arena, literal.start + 1, literal.length - 2);
        SqlTokens name = tokens_read(text, false, arena);
        if (strpbrk(text, "'\\") || name.count != 3)
            continue;
        replace_schemas(rewriter, name, false);
        if (name.words[0].replacement)
            tokens.words[i].replacement = lexeme_literal(tokens_text(name, arena), arena);
    }
}

static void rewrite_search_path(const DdlRewriter *rewriter)
{
    LcrRow *settings = &lcr_ddl(rewriter->lcr)->settings;
    settings->values =
        arena_copy(rewriter->arena, settings->values, settings->count * sizeof *settings->values);
    for (LcrValue *value = settings->values; value < settings->values + settings->count; value++) {
        if (strcmp(value->name, "search_path") != 0 || !value->text)
            continue;
        SqlTokens path = tokens_read(value->text, false, rewriter->arena);
        replace_schemas(rewriter, path, true);
        /* The old path follows the new one, for the types and functions that have not moved. */
        const char *text = tokens_text(path, rewriter->arena);
        text = text_same(text, value->text)
                   ? text
                   : arena_format(rewriter->arena, "%s, %s", text, value->text);
        *value = lcr_value(value->name, 0, text, strlen(text));
    }
    if (lcr_ddl(rewriter->lcr)->current_schema)
        lcr_ddl(rewriter->lcr)->current_schema =
            new_schema_name(rewriter, lcr_ddl(rewriter->lcr)->current_schema);
}

static void rewrite_table_names(DdlRewriter *rewriter, TokenSpan subject)
{
    SqlTokens tokens = rewriter->tokens;
    const Lcr *lcr = rewriter->lcr;
    LcrTable old_name = name_of_lcr(&rewriter->before);
    if (!old_name.schema || lcr_same_table(old_name, name_of_lcr(lcr)))
        return;
    bool is_named =
        old_name.table && text_same(tokens_table(tokens, subject).table, old_name.table);
    bool only_moves = text_same(old_name.table, lcr->table) &&
                      text_same(new_schema_name(rewriter, old_name.schema), lcr->schema);
    if (is_named)
        tokens_replace(tokens, subject, quote_table(rewriter->arena, lcr->schema, lcr->table));
    replace_schemas(rewriter, tokens, false);
    rewrite_search_path(rewriter);
    bool is_renamed = tokens_is(tokens, subject.end, "rename set") &&
                      tokens_is(tokens, subject.end + 1, "to schema");
    if (is_renamed && (!only_moves || !old_name.table || tokens_is(tokens, subject.end, "set")))
        set_problem(rewriter, "renames", old_name.table ? old_name.table : old_name.schema);
    for (size_t i = 0; !only_moves && i < tokens.count; i++)
        if (!tokens.words[i].replacement && text_same(tokens.words[i].name, old_name.table))
            set_problem(rewriter, "renames table", old_name.table);
}

/* If the rule renames the table, `awaiting_copy` keeps only that table, since the new names of the
 * others are unknown. */
static void rewrite_awaiting_copy(const DdlRewriter *rewriter)
{
    Lcr *lcr = rewriter->lcr;
    LcrTable old_name = name_of_lcr(&rewriter->before);
    if (lcr_same_table(old_name, name_of_lcr(lcr)))
        return;
    LcrTableList before = lcr_ddl(&rewriter->before)->awaiting_copy;
    LcrTableList after = {0};
    for (size_t i = 0; i < before.count && !after.count; i++)
        if (lcr_same_table(before.entries[i].name, old_name))
            lcr_tables_add(&after, lcr_table_entry(lcr), rewriter->arena);
    lcr_ddl(lcr)->awaiting_copy = after;
}

/* Returns whether there was a literal. */
static bool redact_literals(SqlTokens tokens, Lcr *lcr, const char *column, Arena *arena)
{
    bool found = false;
    for (SqlToken *token = tokens.words; token < tokens.words + tokens.count; token++) {
        if (token->lexeme.kind != LEXEME_LITERAL || token->replacement)
            continue;
        token->replacement = "?";
        found = true;
    }
    if (found)
        lcr_ddl(lcr)->problem = arena_format(
            arena, "a rule hides column \"%s\", so the statement's values are withheld", column);
    return found;
}

void ddl_rewrite_redact_literals(Lcr *lcr, const char *column, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    if (redact_literals(tokens, lcr, column, arena))
        lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
}

const char *ddl_rewrite_not_valid(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    bool found = false;
    for (size_t at = 0; (at = tokens_find(tokens, at, "foreign")) < tokens.count; at++) {
        size_t end = tokens_find(tokens, at, ",");
        for (; at < end - 1; at++)
            if (tokens_is(tokens, at, "not") && tokens_is(tokens, at + 1, "valid"))
                return "";
        SqlToken *last = &tokens.words[at];
        last->replacement =
            arena_format(arena, "%.*s NOT VALID", (int)last->lexeme.length, last->lexeme.start);
        found = true;
    }
    return found ? tokens_text(tokens, arena) : "";
}

bool ddl_rewrite(const Rule *rule, bool redacts, Lcr *lcr, Arena *arena)
{
    assert(lcr->op == LCR_DDL);
    DdlRewriter rewriter = {
        .rule = rule, .before = *lcr, .lcr = lcr, .tokens = tokens_of(lcr, arena), .arena = arena};
    Error err;
    if (!lcr->table) {
        lcr->schema = lcr->schema ? new_schema_name(&rewriter, lcr->schema) : NULL;
    } else if (!transform_apply(rule, lcr, arena, &err)) {
        *lcr = rewriter.before;
        lcr_ddl(lcr)->fill_values = (LcrRow){0};
        lcr_ddl(lcr)->problem = arena_string(arena, err.message);
    }
    TokenSpan subject = tokens_subject(rewriter.tokens);
    rewrite_table_names(&rewriter, subject);
    rewrite_awaiting_copy(&rewriter);
    if (text_same(lcr_ddl(lcr)->command, "ALTER TABLE") && subject.end < rewriter.tokens.count &&
        !rewrite_actions(&rewriter, subject.end + tokens_is(rewriter.tokens, subject.end, "*")))
        return false;
    if (lcr->table)
        rewrite_column_mentions(&rewriter);
    if (redacts && rewriter.hidden)
        redact_literals(rewriter.tokens, lcr, rewriter.hidden, arena);
    replace_schemas_in_regclasses(&rewriter);
    lcr_ddl(lcr)->sql = tokens_text(rewriter.tokens, arena);
    return true;
}
