#include "rules/sql/definition.h"

#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/phrase.h"
#include "rules/sql/tailor.h"
#include "rules/transform.h"

/* Every statement but CREATE TABLE is inside a block, between these. */
static const char BLOCK_START[] = "DO $millrace$BEGIN ";
static const char BLOCK_END[] = ";\nEXCEPTION WHEN ";

static const char *outcome(const Edit *edit, const char *column)
{
    for (; edit && column; edit = edit->next)
        column = edit_outcome(edit, column);
    return column;
}

static bool is_hashed(const Rule *rule, const char *column)
{
    bool hashed = false;
    for (const Edit *edit = rule->edits; edit && column; edit = edit->next) {
        if (edit->kind == EDIT_MASK && lcr_names_include(edit->columns, column))
            hashed = edit->key != NULL;
        column = edit_outcome(edit, column);
    }
    return column && hashed;
}

/* A hash keeps values apart, so a plain key or index on it still holds. */
static bool names_hidden(const Rule *rule, LcrNames columns, Phrase p, Stretch part, bool is_index)
{
    for (const Word *word = p.words + part.start; word < p.words + part.end; word++)
        is_index &= word->lexeme.kind != LEXEME_LITERAL;
    for (size_t i = part.start; i < part.end; i++) {
        const char *name = p.words[i].name;
        if (name && !phrase_is(p, i + 1, ".") && lcr_names_include(columns, name) &&
            transform_hides(rule, name) && !(is_index && is_hashed(rule, name)))
            return true;
    }
    return false;
}

static const char *added_columns(const Rule *rule, bool follows, Arena *arena)
{
    const char *text = "";
    for (const Edit *edit = rule->edits; edit; edit = edit->next) {
        const char *name =
            edit->kind == EDIT_ADD ? outcome(edit->next, edit->columns.names[0]) : NULL;
        if (name)
            text = arena_format(arena, "%s%s%s text", text, follows || *text ? ", " : "",
                                quote_name(arena, name));
    }
    return text;
}

/* Each item of the list is a name, a type, and perhaps a collation and a generation expression. */
static void tailor_columns(const Rule *rule, LcrNames columns, Phrase p, size_t open, Arena *arena)
{
    size_t close = phrase_find(p, open + 1, ")");
    bool remains = false;
    for (Stretch item = {open + 1}; item.start < close; item.start = item.end + 1) {
        for (item.end = item.start; item.end < close; item.end++)
            if (p.words[item.end].depth == 1 && phrase_is(p, item.end, ","))
                break;
        const char *name = p.words[item.start].name;
        Stretch expression = {item.start + 1, item.end};
        while (expression.start < item.end && !phrase_is(p, expression.start, "generated"))
            expression.start++;
        bool goes =
            !outcome(rule->edits, name) || names_hidden(rule, columns, p, expression, false);
        if (item.start > open + 1 && (goes || !remains))
            p.words[item.start - 1].instead = "";
        if (goes)
            phrase_replace(p, item, "");
        else if (is_hashed(rule, name))
            phrase_replace(p, (Stretch){item.start + 1, item.end}, "text");
        remains |= !goes;
    }
    if (close < p.count)
        p.words[close].instead = arena_format(arena, "%s)", added_columns(rule, remains, arena));
}

bool definition_tailor(const Rule *rule, Lcr *lcr, Arena *arena)
{
    const char *problem = lcr->problem;
    const char *rest = strncmp(lcr->sql, BLOCK_START, strlen(BLOCK_START)) == 0
                           ? strstr(lcr->sql, BLOCK_END)
                           : NULL;
    if (rest) {
        const char *start = lcr->sql + strlen(BLOCK_START);
        lcr->sql = arena_text(arena, start, (size_t)(rest - start));
    }
    Phrase p = phrase_of(lcr, arena);
    size_t after = phrase_subject(p).end;
    if (text_same(lcr->command, "CREATE TABLE") && phrase_is(p, after, "("))
        tailor_columns(rule, lcr->columns, p, after, arena);
    else if (rest && names_hidden(rule, lcr->columns, p, (Stretch){0, p.count},
                                  phrase_has(p, "index primary unique")))
        return false;
    lcr->sql = phrase_text(p, arena);
    if (!tailor_ddl(rule, false, lcr, arena))
        return false;
    lcr->problem = problem;
    if (rest)
        lcr->sql = arena_format(arena, "%s%s%s", BLOCK_START, lcr->sql, rest);
    return true;
}
