#include "rules/sql/tokens.h"

#include "common/buffer.h"

#include <string.h>

SqlTokens tokens_read(const char *sql, bool backslashes, Arena *arena)
{
    SqlTokens tokens = {0};
    for (const char *at = sql; lexer_take(&at, backslashes).kind != LEXEME_END;)
        tokens.count++;
    tokens.words = ARENA_NEW(arena, SqlToken, tokens.count);
    for (size_t i = 0, depth = 0; i < tokens.count; i++) {
        SqlLexeme lexeme = lexer_take(&sql, backslashes);
        depth -= depth && lexeme_is(lexeme, ") ]");
        tokens.words[i] =
            (SqlToken){.lexeme = lexeme, .name = lexeme_name(lexeme, arena), .depth = depth};
        depth += lexeme_is(lexeme, "( [");
    }
    return tokens;
}

SqlTokens tokens_of(const Lcr *lcr, Arena *arena)
{
    return tokens_read(lcr_ddl(lcr)->sql, lcr_has_backslashes(lcr), arena);
}

bool tokens_is(SqlTokens tokens, size_t at, const char *choices)
{
    return at < tokens.count && lexeme_is(tokens.words[at].lexeme, choices);
}

size_t tokens_find(SqlTokens tokens, size_t from, const char *choices)
{
    while (from < tokens.count && (tokens.words[from].depth || !tokens_is(tokens, from, choices)))
        from++;
    return from < tokens.count ? from : tokens.count;
}

bool tokens_has(SqlTokens tokens, const char *choices)
{
    for (size_t i = 0; i < tokens.count; i++)
        if (tokens_is(tokens, i, choices))
            return true;
    return false;
}

size_t tokens_kind(SqlTokens tokens)
{
    size_t at = 1 + tokens_is(tokens, 0, "comment");
    while (tokens_is(tokens, 0, "create") &&
           tokens_is(tokens, at,
                     "or replace global local temp temporary unlogged unique recursive constraint "
                     "trusted procedural default"))
        at++;
    return at;
}

TokenSpan tokens_name_at(SqlTokens tokens, size_t at)
{
    if (tokens_is(tokens, at, "if") && tokens_is(tokens, at + 1, "not exists"))
        at += 2 + tokens_is(tokens, at + 1, "not");
    at += tokens_is(tokens, at, "only");
    at = at < tokens.count ? at : tokens.count;
    TokenSpan name = {.start = at, .end = at + (at < tokens.count && tokens.words[at].name)};
    while (name.end > at && tokens_is(tokens, name.end, ".") && name.end + 1 < tokens.count &&
           tokens.words[name.end + 1].name)
        name.end += 2;
    return name;
}

TokenSpan tokens_subject(SqlTokens tokens)
{
    size_t kind = tokens_kind(tokens);
    if (tokens_is(tokens, 0, "grant revoke")) {
        size_t on = tokens_find(tokens, 0, "on") + 1;
        return tokens_name_at(tokens, on + tokens_is(tokens, on, "table sequence"));
    }
    if (tokens_is(tokens, kind, "trigger policy constraint") ||
        (tokens_is(tokens, 0, "create") && tokens_is(tokens, kind, "index")))
        return tokens_name_at(tokens, tokens_find(tokens, kind, "on") + 1);
    TokenSpan name = tokens_name_at(tokens, kind + 1 + tokens_is(tokens, kind, "materialized"));
    if (tokens_is(tokens, kind, "column") && name.end - name.start > 2)
        name.end -= 2;
    return name;
}

LcrTable tokens_table(SqlTokens tokens, TokenSpan name)
{
    size_t length = name.end - name.start;
    return (LcrTable){.schema = length > 2 ? tokens.words[name.end - 3].name : NULL,
                      .table = length ? tokens.words[name.end - 1].name : NULL};
}

size_t tokens_close(SqlTokens tokens, size_t open)
{
    size_t at = open + 1;
    while (at < tokens.count && tokens.words[at].depth > tokens.words[open].depth)
        at++;
    return at < tokens.count ? at : tokens.count;
}

TokenSpan tokens_table_items(SqlTokens tokens)
{
    size_t at = tokens_subject(tokens).end;
    if (!tokens_is(tokens, tokens_kind(tokens), "table"))
        return (TokenSpan){0};
    if (tokens_is(tokens, 0, "alter"))
        return (TokenSpan){.start = at + tokens_is(tokens, at, "*"), .end = tokens.count};
    at += tokens_is(tokens, at, "partition");
    if (tokens_is(tokens, at, "of"))
        at = tokens_name_at(tokens, at + 1).end;
    if (!tokens_is(tokens, 0, "create") || !tokens_is(tokens, at, "(") ||
        tokens_close(tokens, at) == tokens.count)
        return (TokenSpan){0};
    return (TokenSpan){.start = at + 1, .end = tokens_close(tokens, at)};
}

TokenSpan tokens_item_at(SqlTokens tokens, TokenSpan list, size_t at)
{
    TokenSpan item = {.start = at, .end = at};
    while (item.end < list.end && (tokens.words[item.end].depth > tokens.words[list.start].depth ||
                                   !tokens_is(tokens, item.end, ",")))
        item.end++;
    return item;
}

void tokens_append(SqlTokens tokens, size_t at, const char *text, Arena *arena)
{
    assert(at < tokens.count);
    SqlToken *token = &tokens.words[at];
    token->replacement =
        token->replacement
            ? arena_format(arena, "%s %s", token->replacement, text)
            : arena_format(arena, "%.*s %s", (int)token->lexeme.length, token->lexeme.start, text);
}

void tokens_replace(SqlTokens tokens, TokenSpan span, const char *replacement)
{
    assert(span.end <= tokens.count);
    for (size_t i = span.start; i < span.end; i++)
        tokens.words[i].replacement = i == span.start ? replacement : "";
}

const char *tokens_text(SqlTokens tokens, Arena *arena)
{
    Buffer text = {0};
    for (const SqlToken *token = tokens.words; token < tokens.words + tokens.count; token++) {
        if (token->replacement && !*token->replacement)
            continue;
        if (text.length &&
            (token->replacement || token[-1].replacement ||
             token[-1].lexeme.start + token[-1].lexeme.length < token->lexeme.start) &&
            !lexeme_is(token->lexeme, ". , )") && !lexeme_is(token[-1].lexeme, ". ("))
            buffer_add_char(&text, ' ');
        buffer_add(&text, token->replacement ? token->replacement : token->lexeme.start,
                   token->replacement ? strlen(token->replacement) : token->lexeme.length);
    }
    const char *copy = arena_string(arena, buffer_string(&text));
    buffer_free(&text);
    return copy;
}
