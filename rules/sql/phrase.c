#include "rules/sql/phrase.h"

#include <string.h>

Phrase phrase_read(const char *sql, bool backslashes, Arena *arena)
{
    Phrase p = {0};
    for (const char *at = sql; lexer_take(&at, backslashes).kind != LEXEME_END;)
        p.count++;
    p.words = ARENA_NEW(arena, Word, p.count);
    for (size_t i = 0, depth = 0; i < p.count; i++) {
        Lexeme lexeme = lexer_take(&sql, backslashes);
        depth -= depth && lexeme_is(lexeme, ") ]");
        p.words[i] = (Word){lexeme, lexeme_name(lexeme, arena), depth};
        depth += lexeme_is(lexeme, "( [");
    }
    return p;
}

Phrase phrase_of(const Lcr *lcr, Arena *arena)
{
    return phrase_read(lcr->sql, lcr_has_backslashes(lcr), arena);
}

bool phrase_is(Phrase p, size_t at, const char *choices)
{
    return at < p.count && lexeme_is(p.words[at].lexeme, choices);
}

size_t phrase_find(Phrase p, size_t from, const char *choices)
{
    while (from < p.count && (p.words[from].depth || !phrase_is(p, from, choices)))
        from++;
    return from < p.count ? from : p.count;
}

bool phrase_has(Phrase p, const char *choices)
{
    for (size_t i = 0; i < p.count; i++)
        if (phrase_is(p, i, choices))
            return true;
    return false;
}

size_t phrase_kind(Phrase p)
{
    size_t at = 1 + phrase_is(p, 0, "comment");
    while (phrase_is(p, 0, "create") &&
           phrase_is(p, at,
                     "or replace global local temp temporary unlogged unique recursive constraint "
                     "trusted procedural default"))
        at++;
    return at;
}

Stretch phrase_name_at(Phrase p, size_t at)
{
    if (phrase_is(p, at, "if") && phrase_is(p, at + 1, "not exists"))
        at += 2 + phrase_is(p, at + 1, "not");
    at += phrase_is(p, at, "only");
    at = at < p.count ? at : p.count;
    Stretch name = {at, at + (at < p.count && p.words[at].name)};
    while (name.end > at && phrase_is(p, name.end, ".") && name.end + 1 < p.count &&
           p.words[name.end + 1].name)
        name.end += 2;
    return name;
}

Stretch phrase_subject(Phrase p)
{
    size_t kind = phrase_kind(p);
    if (phrase_is(p, 0, "grant revoke")) {
        size_t on = phrase_find(p, 0, "on") + 1;
        return phrase_name_at(p, on + phrase_is(p, on, "table sequence"));
    }
    if (phrase_is(p, kind, "trigger policy constraint") ||
        (phrase_is(p, 0, "create") && phrase_is(p, kind, "index")))
        return phrase_name_at(p, phrase_find(p, kind, "on") + 1);
    Stretch name = phrase_name_at(p, kind + 1);
    if (phrase_is(p, kind, "column") && name.end - name.start > 2)
        name.end -= 2;
    return name;
}

LcrTable phrase_table(Phrase p, Stretch name)
{
    size_t length = name.end - name.start;
    return (LcrTable){length > 2 ? p.words[name.end - 3].name : NULL,
                      length ? p.words[name.end - 1].name : NULL};
}

void phrase_replace(Phrase p, Stretch stretch, const char *instead)
{
    for (size_t i = stretch.start; i < stretch.end; i++)
        p.words[i].instead = i == stretch.start ? instead : "";
}

const char *phrase_text(Phrase p, Arena *arena)
{
    Buffer text = {0};
    for (const Word *word = p.words; word < p.words + p.count; word++) {
        if (word->instead && !*word->instead)
            continue;
        if (text.length &&
            (word->instead || word[-1].instead ||
             word[-1].lexeme.start + word[-1].lexeme.length < word->lexeme.start) &&
            !lexeme_is(word->lexeme, ". , )") && !lexeme_is(word[-1].lexeme, ". ("))
            buffer_add_char(&text, ' ');
        buffer_add(&text, word->instead ? word->instead : word->lexeme.start,
                   word->instead ? strlen(word->instead) : word->lexeme.length);
    }
    const char *copy = arena_string(arena, buffer_string(&text));
    buffer_free(&text);
    return copy;
}
