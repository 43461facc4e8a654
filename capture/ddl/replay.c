#include "capture/ddl/replay.h"

#include "common/memory.h"
#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/phrase.h"

#include <string.h>

static Stranger *find_stranger(Stranger *strangers, size_t count, LcrTable name)
{
    for (Stranger *s = strangers; s < strangers + count; s++) {
        bool is_there = name.schema ? text_same(name.schema, s->name.schema) ||
                                          (s->is_temporary && text_same(name.schema, "pg_temp"))
                                    : s->is_visible;
        if (is_there && text_same(name.table, s->name.table))
            return s;
    }
    return NULL;
}

bool replay_leave_out(Lcr *lcr, Stranger *strangers, size_t count, Arena *arena)
{
    if (!count)
        return true;
    Phrase p = phrase_of(lcr, arena);
    Stretch first = phrase_subject(p);
    if (!phrase_is(p, first.end, "to from ,"))
        return true;
    bool remains = false;
    bool is_changed = false;
    for (Stretch name = first;; name = phrase_name_at(p, name.end + 1)) {
        Stranger *stranger = find_stranger(strangers, count, phrase_table(p, name));
        if (name.start > first.start && (stranger || !remains))
            p.words[name.start - 1].instead = "";
        if (stranger) {
            phrase_replace(p, name, "");
            stranger->is_named = is_changed = true;
        }
        remains |= !stranger;
        if (!phrase_is(p, name.end, ","))
            break;
    }
    if (is_changed)
        lcr->sql = phrase_text(p, arena);
    return remains;
}

void replay_qualify(Lcr *lcr, const LcrRow *schemas, Arena *arena)
{
    if (!schemas->count)
        return;
    Phrase p = phrase_of(lcr, arena);
    for (Stretch name = phrase_subject(p); phrase_is(p, name.end, "to from ,");
         name = phrase_name_at(p, name.end + 1)) {
        LcrTable table = phrase_table(p, name);
        const LcrValue *schema =
            table.schema || !table.table ? NULL : lcr_find(schemas, table.table);
        if (schema && schema->text)
            phrase_replace(p, name, quote_table(arena, schema->text, table.table));
        if (!phrase_is(p, name.end, ","))
            break;
    }
    lcr->sql = phrase_text(p, arena);
}

static void name_granted(Lcr *lcr, Phrase p, Stretch subject)
{
    LcrTable name = phrase_table(p, subject);
    size_t kind = phrase_find(p, 0, "on") + 1;
    if (phrase_is(p, subject.end, "to from ,")) {
        lcr->schema = name.schema ? name.schema : lcr->current_schema;
        lcr->table = lcr->schema ? name.table : NULL;
    } else if (phrase_is(p, kind, "schema all")) {
        lcr->schema = phrase_table(p, phrase_name_at(p, phrase_find(p, kind, "schema") + 1)).table;
    } else {
        name = phrase_table(p, phrase_name_at(p, kind + 1));
        lcr->schema = name.schema ? name.schema : lcr->current_schema;
    }
}

bool replay_split_grant(Lcr *lcr, Lcr *rest, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    Stretch first = phrase_subject(p);
    if (!phrase_is(p, 0, "grant revoke") || !phrase_is(p, first.end, ","))
        return false;
    *rest = *lcr;
    Phrase others = phrase_of(lcr, arena);
    phrase_replace(others, (Stretch){first.start, first.end + 1}, "");
    rest->sql = phrase_text(others, arena);
    replay_prepare(rest, false, arena);
    size_t end = first.end;
    while (phrase_is(p, end, ","))
        end = phrase_name_at(p, end + 1).end;
    phrase_replace(p, (Stretch){first.end, end}, "");
    lcr->sql = phrase_text(p, arena);
    return true;
}

static void name_as_before(Lcr *lcr, Phrase p, Stretch subject, bool is_own)
{
    LcrTable name = phrase_table(p, subject);
    bool renames = phrase_is(p, subject.end, "rename") && phrase_is(p, subject.end + 1, "to");
    bool moves = phrase_is(p, subject.end, "set") && phrase_is(p, subject.end + 1, "schema");
    if (!name.table)
        return;
    if (renames && phrase_is(p, 1, "schema"))
        lcr->schema = name.table;
    else if (renames && is_own)
        lcr->table = name.table;
    else if (moves && is_own && (name.schema || lcr->current_schema))
        lcr->schema = name.schema ? name.schema : lcr->current_schema;
}

void replay_prepare(Lcr *lcr, bool is_own, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    Stretch subject = phrase_subject(p);
    if (phrase_is(p, 0, "grant revoke"))
        name_granted(lcr, p, subject);
    else if (phrase_is(p, 0, "alter"))
        name_as_before(lcr, p, subject, is_own);
    bool detaches = phrase_is(p, subject.end, "detach");
    size_t at = detaches ? phrase_name_at(p, subject.end + 2).end : phrase_kind(p) + 1;
    if (detaches ? phrase_is(p, at, "concurrently finalize")
                 : phrase_is(p, at - 1, "index") && phrase_is(p, at, "concurrently")) {
        p.words[at].instead = "";
        lcr->sql = phrase_text(p, arena);
    }
}

/* Whether it is a string with a word that a date or a time takes from the clock. */
static bool may_read_clock(const Word *word, Arena *arena)
{
    static const char *const clock_words[] = {"now", "today", "tomorrow", "yesterday"};
    if (word->lexeme.kind != LEXEME_LITERAL)
        return false;
    char *text = arena_text(arena, word->lexeme.start, word->lexeme.length);
    text_lower(text);
    while (*text) {
        size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz");
        for (size_t i = 0; i < COUNT_OF(clock_words); i++)
            if (length == strlen(clock_words[i]) && strncmp(text, clock_words[i], length) == 0)
                return true;
        /* The letter of an escape such as \n is no part of the next word. */
        text += length ? length : 1U + (text[0] == '\\' && text[1]);
    }
    return false;
}

static bool are_constant(Phrase p, Stretch bounds, Arena *arena)
{
    for (size_t i = bounds.start; i < bounds.end; i++)
        if (p.words[i].lexeme.kind == LEXEME_LITERAL
                ? may_read_clock(&p.words[i], arena)
                : p.words[i].depth &&
                      !phrase_is(p, i, ", - minvalue maxvalue null true false modulus remainder"))
            return false;
    return true;
}

void replay_pin_bounds(Lcr *lcr, Partition partition, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    Stretch name = phrase_subject(p);
    if (phrase_is(p, name.end, "attach"))
        name = phrase_name_at(p, name.end + 2);
    /* CREATE SCHEMA may hold several. */
    for (size_t at = 0; (at = phrase_find(p, at, "for")) < p.count; at++) {
        size_t last = phrase_find(p, at, ")");
        last = phrase_is(p, last + 1, "to") ? phrase_find(p, last + 1, ")") : last;
        Stretch bounds = {at, last + 1};
        if (!phrase_is(p, at + 1, "values") || !phrase_is(p, at + 2, "from in") ||
            last == p.count || are_constant(p, bounds, arena))
            continue;
        if (partition.bounds && text_same(partition.table, phrase_table(p, name).table)) {
            phrase_replace(p, bounds, partition.bounds);
            lcr->sql = phrase_text(p, arena);
        } else {
            lcr->problem =
                "a partition's bounds are not constants, and may come out otherwise on the target";
        }
    }
}

bool replay_adds_column(const Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    /* EXCLUDE is not reserved, so it may be a column's name. */
    for (size_t at = 0; (at = phrase_find(p, at, "add")) < p.count; at++)
        if (!phrase_is(p, at + 1, "constraint primary unique check foreign"))
            return true;
    return false;
}

bool replay_draws_values(const Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    for (const Word *word = p.words; word < p.words + p.count; word++)
        if (may_read_clock(word, arena))
            return true;
    return phrase_has(p,
                      "serial serial2 serial4 serial8 smallserial bigserial identity money oid "
                      "regclass regtype regrole tableoid ctid xmin xmax cmin cmax system_user "
                      "user current_user session_user current_role current_catalog current_schema "
                      "current_date current_time current_timestamp localtime localtimestamp");
}

LcrNames replay_calls(const Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    LcrNames calls = {ARENA_NEW(arena, const char *, p.count), 0};
    for (size_t i = 0; i < p.count; i++)
        if (p.words[i].name && phrase_is(p, i + 1, "("))
            calls.names[calls.count++] = p.words[i].name;
    return calls;
}

bool replay_has_values(const Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    for (size_t i = 0; i < p.count; i++) {
        if (p.words[i].lexeme.kind == LEXEME_LITERAL)
            return true;
        bool has_modifier =
            phrase_is(p, i,
                      "varchar varying char character numeric decimal timestamp timestamptz "
                      "time timetz bit") &&
            phrase_is(p, i + 1, "(");
        while (has_modifier && i < p.count && !phrase_is(p, i, ")"))
            i++;
    }
    return false;
}

bool replay_renames_label(const Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    size_t action = phrase_subject(p).end;
    return phrase_is(p, action, "rename") && phrase_is(p, action + 1, "value");
}

bool replay_has_bounds(const Lcr *lcr, Arena *arena)
{
    Phrase p = phrase_of(lcr, arena);
    return phrase_has(p, "partition") && phrase_has(p, "values");
}
