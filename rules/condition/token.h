/* Cuts a condition into SQL's words. Pure. */
#pragma once
#include "common/arena.h"
#include "common/error.h"

typedef enum {
    TOKEN_END,
    TOKEN_WORD,   /* A name or a keyword, in lower case. */
    TOKEN_QUOTED, /* A name. */
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_SIGN,
} TokenKind;

typedef struct {
    TokenKind kind;
    const char *text;  /* Without its quotes. */
    const char *start; /* In the condition. */
} Token;

/* Takes the token at `*cursor`, and moves past it. */
bool token_take(const char **cursor, Arena *arena, Token *token, Error *err);
/* Fails with `problem`, and says where. */
bool token_refuse(const Token *token, const char *problem, Error *err);
