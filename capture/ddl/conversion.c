#include "capture/ddl/conversion.h"

#include "capture/ddl/replay.h"
#include "rules/sql/phrase.h"

#include <string.h>

static bool names_any(Phrase p, Stretch stretch, LcrNames names)
{
    for (size_t i = stretch.start; i < stretch.end; i++)
        if (p.words[i].name && lcr_names_include(names, p.words[i].name))
            return true;
    return false;
}

/* A text that is put together, or spelled with escapes, may come out as any word. */
static bool builds_text(Phrase p, Stretch expression)
{
    for (size_t i = expression.start; i < expression.end; i++) {
        Lexeme lexeme = p.words[i].lexeme;
        if (phrase_is(p, i, "| chr concat replace translate reverse substr substring overlay") ||
            (lexeme.kind == LEXEME_LITERAL && memchr(lexeme.start, '\\', lexeme.length)))
            return true;
    }
    return false;
}

/* A text becomes a date or a time only by a cast, which names the type. */
static bool may_parse_time(Phrase p, Stretch action, const Conversion *c)
{
    Stretch expression = {phrase_find(p, action.start, "using"), action.end};
    return names_any(p, expression, c->temporal) &&
           (names_any(p, expression, c->textual) || builds_text(p, expression));
}

bool conversion_is_repeatable(const Lcr *lcr, const Conversion *c, Arena *arena)
{
    if (!c->is_known || replay_draws_values(lcr, arena))
        return false;
    Phrase p = phrase_of(lcr, arena);
    for (Stretch action = {phrase_subject(p).end}; action.start < p.count;
         action.start = action.end + 1) {
        action.end = phrase_find(p, action.start, ",");
        bool converts = phrase_find(p, action.start, "type") < action.end;
        if (converts && (names_any(p, action, c->varying) || may_parse_time(p, action, c)))
            return false;
    }
    return true;
}
