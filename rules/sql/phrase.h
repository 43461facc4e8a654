/* One statement as a list of lexemes, the little that must be known of DDL's grammar, and a way to
 * reword it. Pure. */
#pragma once
#include "common/stream/lcr.h"
#include "rules/sql/lexer.h"

typedef struct {
    Lexeme lexeme;
    const char *name;    /* Or NULL. */
    size_t depth;        /* In parentheses and brackets. */
    const char *instead; /* What phrase_text() puts in its place, or NULL. */
} Word;

typedef struct {
    Word *words;
    size_t count;
} Phrase;

/* The words from `start` up to `end`. */
typedef struct {
    size_t start;
    size_t end;
} Stretch;

Phrase phrase_read(const char *sql, bool backslashes, Arena *arena);
/* The statement of a DDL's LCR, as its settings have it read. */
Phrase phrase_of(const Lcr *lcr, Arena *arena);
/* As lexeme_is(). Past the end there is nothing. */
bool phrase_is(Phrase phrase, size_t at, const char *choices);
/* The first such word outside parentheses from `from` on, or the count. */
size_t phrase_find(Phrase phrase, size_t from, const char *choices);
/* Whether there is one at any depth. */
bool phrase_has(Phrase phrase, const char *choices);
/* Where the kind of object is named: TABLE in CREATE UNLOGGED TABLE. */
size_t phrase_kind(Phrase phrase);
/* The dotted name at `at`, past any IF EXISTS and ONLY. It is empty if there is none. */
Stretch phrase_name_at(Phrase phrase, size_t at);
/* The name of the table that the statement is about, or else of its object. */
Stretch phrase_subject(Phrase phrase);
/* A part that the name lacks is NULL. */
LcrTable phrase_table(Phrase phrase, Stretch name);
void phrase_replace(Phrase phrase, Stretch stretch, const char *instead);
/* With its replacements, and without comments. */
const char *phrase_text(Phrase phrase, Arena *arena);
