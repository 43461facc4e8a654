/* Cuts PostgreSQL's SQL into lexemes. It knows no grammar and no keyword, and so no version. Pure.
 */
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
} LexemeKind;

typedef struct {
    LexemeKind kind;
    const char *start;
    size_t length;
} Lexeme;

/* Takes the next one, passing over space and comments. `backslashes` escape in plain strings too.
 */
Lexeme lexer_take(const char **cursor, bool backslashes);
/* Whether it is one of these bare words or signs, which are in lower case with spaces between. */
bool lexeme_is(Lexeme lexeme, const char *choices);
/* The name that it spells, or NULL. */
const char *lexeme_name(Lexeme lexeme, Arena *arena);
