/* Finds the bind variables in a statement handler's SQL, passing over strings and comments. */
#include "rules/handler.h"

#include <ctype.h>

enum { MOST_PARAMETERS = 65535 };

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static const char *past_quoted(const char *at, bool backslashes)
{
    char quote = *at++;
    while (*at && (*at != quote || at[1] == quote))
        at += 1 + (*at == quote || (backslashes && *at == '\\' && at[1]));
    return at + (*at != '\0');
}

static const char *past_comment(const char *at)
{
    unsigned depth = 0;
    do {
        bool opens = at[0] == '/' && at[1] == '*';
        bool closes = at[0] == '*' && at[1] == '/';
        depth = depth + opens - closes;
        at += 1 + (opens || closes);
    } while (*at && depth);
    return at;
}

static const char *past_dollars(const char *at)
{
    const char *body = at + 1;
    while (*body != '$' && is_word(*body))
        body++;
    if (*body++ != '$')
        return at + 1;
    const char *end = memmem(body, strlen(body), at, (size_t)(body - at));
    return end ? end + (body - at) : strchr(body, '\0');
}

static const char *past_word(const char *at)
{
    while (is_word(*at))
        at++;
    return at;
}

/* The end of the piece of SQL that starts at `at`. */
static const char *past_piece(const char *at)
{
    if ((*at == 'e' || *at == 'E') && at[1] == '\'')
        return past_quoted(at + 1, true);
    if (*at == '\'' || *at == '"')
        return past_quoted(at, false);
    if (*at == '-' && at[1] == '-')
        return strchrnul(at, '\n');
    if (*at == '/' && at[1] == '*')
        return past_comment(at);
    if (*at == '$')
        return past_dollars(at);
    return is_word(*at) ? past_word(at) : at + 1 + (at[0] == ':' && at[1] == ':');
}

static bool take_variable(const char **cursor, Arena *arena, Reference *variable, Error *err)
{
    const char *start = *cursor + 1;
    const char *end = *cursor = past_word(start);
    if (!name_parse(arena_text(arena, start, (size_t)(end - start)), arena, &variable->name, err))
        return false;
    variable->image = IMAGE_PLAIN;
    if (lcr_has_field(variable->name) || strcmp(variable->name, "lcr") == 0)
        return true;
    if (*end != '.' || (strcmp(variable->name, "old") != 0 && strcmp(variable->name, "new") != 0)) {
        error_set(err, ERROR_USAGE, ":%s is not a bind variable", variable->name);
        return FAIL_HINT(err, "Write :new.COLUMN, :old.COLUMN, :lcr, or one of " LCR_FIELDS
                              " after a colon. In an array slice, put a space after the colon.");
    }
    variable->image = *variable->name == 'o' ? IMAGE_OLD : IMAGE_NEW;
    start = end + 1;
    end = *cursor = *start == '"' ? past_quoted(start, false) : past_word(start);
    return name_parse(arena_text(arena, start, (size_t)(end - start)), arena, &variable->name, err);
}

Template *template_parse(const char *text, Arena *arena, Error *err)
{
    size_t colons = 0;
    for (const char *at = text; *at; at++)
        colons += *at == ':';
    Template *template = ARENA_NEW(arena, Template, 1);
    template->parameters = ARENA_NEW(arena, Reference, colons);
    Buffer sql = {0};
    bool ok = colons <= MOST_PARAMETERS || FAIL(err, ERROR_USAGE, "the statement is too long");
    while (ok && *text) {
        if (*text == '$' && isdigit((unsigned char)text[1])) {
            ok = FAIL(err, ERROR_USAGE, "a statement takes :new.COLUMN and :old.COLUMN, not $1");
        } else if (*text == ':' && isalpha((unsigned char)text[1])) {
            /* Each use is a parameter of its own, so that each can have its own type. */
            ok = take_variable(&text, arena, &template->parameters[template->parameter_count], err);
            buffer_format(&sql, "($%zu)", ++template->parameter_count);
        } else {
            const char *end = past_piece(text);
            buffer_add(&sql, text, (size_t)(end - text));
            text = end;
        }
    }
    template->sql = arena_string(arena, buffer_string(&sql));
    buffer_free(&sql);
    return ok ? template : NULL;
}
