/* One SQL statement as a list of tokens, with the little of DDL's grammar that the rules need, and
 * a way to replace tokens. A token is a lexeme (lexer.h) with its place in the statement. Tokens
 * borrow the statement's text. Pure. */
#pragma once
#include "common/change/lcr.h"
#include "rules/sql/lexer.h"

typedef struct {
    SqlLexeme lexeme;
    const char *name;        /* The identifier that it is, or NULL. */
    size_t depth;            /* In parentheses and brackets. */
    const char *replacement; /* What tokens_text() puts in its place, or NULL. */
} SqlToken;

typedef struct {
    SqlToken *words;
    size_t count;
} SqlTokens;

/* The tokens from `start` up to, but not including, `end`. */
typedef struct {
    size_t start;
    size_t end;
} TokenSpan;

SqlTokens tokens_read(const char *sql, bool backslashes, Arena *arena);
/* Reads a DDL's statement, with the string syntax that its settings give. */
SqlTokens tokens_of(const Lcr *lcr, Arena *arena);
/* As lexeme_is(), and false past the end. */
bool tokens_is(SqlTokens tokens, size_t at, const char *choices);
/* Returns the index of the first such token outside parentheses from `from` on, or the count. */
size_t tokens_find(SqlTokens tokens, size_t from, const char *choices);
/* Whether there is one at any depth. */
bool tokens_has(SqlTokens tokens, const char *choices);
/* Returns the index of the kind of object, such as TABLE in CREATE UNLOGGED TABLE. */
size_t tokens_kind(SqlTokens tokens);
/* The dotted name at `at`, past any IF EXISTS and ONLY. It is empty if there is none. */
TokenSpan tokens_name_at(SqlTokens tokens, size_t at);
/* The name of the table that the statement is about, or else of its object. */
TokenSpan tokens_subject(SqlTokens tokens);
/* A part that the name lacks is NULL. */
LcrTable tokens_table(SqlTokens tokens, TokenSpan name);
/* Returns the index of the parenthesis that closes the one at `open`, or the count. */
size_t tokens_close(SqlTokens tokens, size_t open);
/* The columns and constraints of a CREATE TABLE, without their parentheses, or the actions of an
 * ALTER TABLE. It is empty for any other statement. */
TokenSpan tokens_table_items(SqlTokens tokens);
/* The item of a list that starts at `at`, up to its comma. Past the list's end it is empty. */
TokenSpan tokens_item_at(SqlTokens tokens, TokenSpan list, size_t at);
/* Puts text after a token, or after its replacement. */
void tokens_append(SqlTokens tokens, size_t at, const char *text, Arena *arena);
void tokens_replace(SqlTokens tokens, TokenSpan span, const char *replacement);
/* Returns the statement with its replacements, and without comments. */
const char *tokens_text(SqlTokens tokens, Arena *arena);
