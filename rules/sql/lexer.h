/* Splits PostgreSQL's SQL into lexemes: words, literals and signs. It knows no grammar and no
 * keyword, so it suits every version. Pure. */
#pragma once
#include "common/arena.h"

#include <stdbool.h>

typedef enum {
    LEXEME_END,
    LEXEME_WORD,
    LEXEME_QUOTED, /* A name. */
    LEXEME_LITERAL,
    LEXEME_SIGN,
    LEXEME_BROKEN, /* A string, a name or a comment that never ends. */
} SqlLexemeKind;

typedef struct {
    SqlLexemeKind kind;
    const char *start;
    size_t length;
} SqlLexeme;

/* Returns the next lexeme, skipping spaces and comments, and moves `*cursor` past it. With
 * `backslashes`, a backslash is an escape in plain strings too. */
SqlLexeme lexer_take(const char **cursor, bool backslashes);
/* Whether it is one of these bare words or signs, which are in lower case with spaces between. */
bool lexeme_is(SqlLexeme lexeme, const char *choices);
/* Returns the identifier that it is, without quotes or else in lower case, or NULL. */
const char *lexeme_name(SqlLexeme lexeme, Arena *arena);
/* Returns a string literal that means `text` whether or not backslashes are escapes. */
const char *lexeme_literal(const char *text, Arena *arena);
