#include "rules/sql/lexer.h"

#include "common/text.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 63 };

/* The past_ functions return NULL for a lexeme that never ends. */

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static const char *past_quoted(const char *at, bool backslashes)
{
    char quote = *at++;
    while (*at && (*at != quote || at[1] == quote))
        at += 1 + (*at == quote || (backslashes && *at == '\\' && at[1]));
    return *at ? at + 1 : NULL;
}

static const char *past_blanks(const char *at)
{
    for (unsigned depth = 0; *at || depth;) {
        bool opens = at[0] == '/' && at[1] == '*';
        bool closes = depth && at[0] == '*' && at[1] == '/';
        if (!*at)
            return NULL;
        if (!depth && at[0] == '-' && at[1] == '-')
            at += strcspn(at, "\n\r");
        else if (depth || opens || isspace((unsigned char)*at))
            at += 1 + (opens || closes);
        else
            break;
        depth = depth + opens - closes;
    }
    return at;
}

/* A string can be continued after a line break, with the same rules for escapes. */
static const char *past_string(const char *at, bool backslashes)
{
    for (;;) {
        const char *end = past_quoted(at, backslashes);
        at = end ? past_blanks(end) : NULL;
        if (!at || *at != '\'' ||
            !(memchr(end, '\n', (size_t)(at - end)) || memchr(end, '\r', (size_t)(at - end))))
            return end;
    }
}

static size_t dollar_tag_length(const char *at)
{
    const char *end = at + 1;
    while (*end != '$' && is_word(*end))
        end++;
    return *at == '$' && *end == '$' && !isdigit((unsigned char)at[1]) ? (size_t)(end + 1 - at) : 0;
}

static const char *past_dollars(const char *at, size_t tag_length)
{
    const char *end = strchr(at + tag_length, '$');
    while (end && strncmp(end, at, tag_length) != 0)
        end = strchr(end + 1, '$');
    return end ? end + tag_length : NULL;
}

static const char *past_lexeme(const char *at, bool backslashes, SqlLexemeKind *kind)
{
    *kind = LEXEME_LITERAL;
    if (*at == '\'')
        return past_string(at, backslashes);
    if (strchr("eEnNbBxX", *at) && at[1] == '\'')
        return past_string(at + 1, strchr("eE", *at) || (backslashes && strchr("nN", *at)));
    if (*at == '$' && dollar_tag_length(at))
        return past_dollars(at, dollar_tag_length(at));
    if (*at == '"') {
        *kind = LEXEME_QUOTED;
        return past_quoted(at, false);
    }
    if (!is_word(*at) || *at == '$') {
        *kind = LEXEME_SIGN;
        return at + 1 + (at[0] == ':' && at[1] == ':');
    }
    bool is_number = isdigit((unsigned char)*at);
    *kind = is_number ? LEXEME_LITERAL : LEXEME_WORD;
    while (is_word(*at) && !(is_number && *at == '$'))
        at++;
    return at;
}

SqlLexeme lexer_take(const char **cursor, bool backslashes)
{
    const char *start = past_blanks(*cursor);
    SqlLexemeKind kind = LEXEME_END;
    const char *end = start && *start ? past_lexeme(start, backslashes, &kind) : start;
    start = start ? start : *cursor;
    *cursor = end ? end : strchr(start, '\0');
    return (SqlLexeme){
        .kind = end ? kind : LEXEME_BROKEN, .start = start, .length = (size_t)(*cursor - start)};
}

bool lexeme_is(SqlLexeme lexeme, const char *choices)
{
    while (*choices && (lexeme.kind == LEXEME_WORD || lexeme.kind == LEXEME_SIGN)) {
        size_t length = strcspn(choices, " ");
        if (length == lexeme.length && strncasecmp(lexeme.start, choices, length) == 0)
            return true;
        choices += length + (choices[length] != '\0');
    }
    return false;
}

const char *lexeme_name(SqlLexeme lexeme, Arena *arena)
{
    if (lexeme.kind != LEXEME_WORD && lexeme.kind != LEXEME_QUOTED)
        return NULL;
    char *name = arena_text(arena, lexeme.start, lexeme.length);
    size_t length = lexeme.kind == LEXEME_WORD ? lexeme.length : 0;
    if (lexeme.kind == LEXEME_WORD)
        text_lower(name);
    for (size_t i = 1; lexeme.kind == LEXEME_QUOTED && i + 1 < lexeme.length;
         i += 1 + (lexeme.start[i] == '"'))
        name[length++] = lexeme.start[i];
    name[text_cut(name, length, LONGEST_NAME)] = '\0';
    return name;
}

const char *lexeme_literal(const char *text, Arena *arena)
{
    char *literal = arena_alloc(arena, 2 * strlen(text) + sizeof "E''");
    char *end = stpcpy(literal, strchr(text, '\\') ? "E'" : "'");
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\')
            *end++ = *text;
        *end++ = *text;
    }
    memcpy(end, "'", sizeof "'");
    return literal;
}
