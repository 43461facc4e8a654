#include "capture/ddl/ddl_normalize.h"

#include "common/memory.h"
#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/tokens.h"

#include <string.h>

static SkippedRelation *find_skipped(SkippedRelation *skipped_relations, size_t count,
                                     LcrTable name)
{
    for (SkippedRelation *s = skipped_relations; s < skipped_relations + count; s++) {
        bool is_there = name.schema ? text_same(name.schema, s->name.schema) ||
                                          (s->is_temporary && text_same(name.schema, "pg_temp"))
                                    : s->is_visible;
        if (is_there && text_same(name.table, s->name.table))
            return s;
    }
    return NULL;
}

bool ddl_leave_out(Lcr *lcr, SkippedRelation *skipped_relations, size_t count, Arena *arena)
{
    if (!count)
        return true;
    SqlTokens tokens = tokens_of(lcr, arena);
    TokenSpan first = tokens_subject(tokens);
    if (!tokens_is(tokens, first.end, "to from ,"))
        return true;
    bool remains = false;
    bool is_changed = false;
    for (TokenSpan name = first;; name = tokens_name_at(tokens, name.end + 1)) {
        SkippedRelation *skipped =
            find_skipped(skipped_relations, count, tokens_table(tokens, name));
        if (name.start > first.start && (skipped || !remains))
            tokens.words[name.start - 1].replacement = "";
        if (skipped) {
            tokens_replace(tokens, name, "");
            skipped->is_named = is_changed = true;
        }
        remains |= !skipped;
        if (!tokens_is(tokens, name.end, ","))
            break;
    }
    if (is_changed)
        lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
    return remains;
}

void ddl_qualify(Lcr *lcr, const LcrRow *schemas, Arena *arena)
{
    if (!schemas->count)
        return;
    SqlTokens tokens = tokens_of(lcr, arena);
    for (TokenSpan name = tokens_subject(tokens); tokens_is(tokens, name.end, "to from ,");
         name = tokens_name_at(tokens, name.end + 1)) {
        LcrTable table = tokens_table(tokens, name);
        const LcrValue *schema =
            table.schema || !table.table ? NULL : lcr_find(schemas, table.table);
        if (schema && schema->text)
            tokens_replace(tokens, name, quote_table(arena, schema->text, table.table));
        if (!tokens_is(tokens, name.end, ","))
            break;
    }
    lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
}

static void set_granted_table(Lcr *lcr, SqlTokens tokens, TokenSpan subject)
{
    LcrTable name = tokens_table(tokens, subject);
    size_t kind = tokens_find(tokens, 0, "on") + 1;
    if (tokens_is(tokens, subject.end, "to from ,")) {
        lcr->schema = name.schema ? name.schema : lcr_ddl(lcr)->current_schema;
        lcr->table = lcr->schema ? name.table : NULL;
    } else if (tokens_is(tokens, kind, "schema all")) {
        lcr->schema =
            tokens_table(tokens, tokens_name_at(tokens, tokens_find(tokens, kind, "schema") + 1))
                .table;
    } else {
        name = tokens_table(tokens, tokens_name_at(tokens, kind + 1));
        lcr->schema = name.schema ? name.schema : lcr_ddl(lcr)->current_schema;
    }
}

/* The statement with only `name` in place of the `list`. */
static const char *with_one_name(SqlTokens tokens, TokenSpan list, TokenSpan name, Arena *arena)
{
    TokenSpan kept[] = {{.end = list.start}, name, {.start = list.end, .end = tokens.count}};
    size_t count = tokens.count - (list.end - list.start) + (name.end - name.start);
    SqlTokens shorter = {.words = ARENA_NEW(arena, SqlToken, count)};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        for (size_t at = kept[i].start; at < kept[i].end; at++)
            shorter.words[shorter.count++] = tokens.words[at];
    return tokens_text(shorter, arena);
}

DdlStatements ddl_split_grant(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    TokenSpan name = tokens_subject(tokens);
    TokenSpan list = name;
    size_t count = 1;
    for (; tokens_is(tokens, 0, "grant revoke") && tokens_is(tokens, list.end, ","); count++)
        list.end = tokens_name_at(tokens, list.end + 1).end;
    DdlStatements parts = {.items = ARENA_NEW(arena, Lcr, count), .count = count};
    for (Lcr *part = parts.items; part < parts.items + count; part++) {
        *part = *lcr;
        if (count == 1)
            break;
        lcr_ddl(part)->sql = with_one_name(tokens, list, name, arena);
        ddl_prepare(part, false, arena);
        name = tokens_name_at(tokens, name.end + 1);
    }
    return parts;
}

static void use_name_before_rename(Lcr *lcr, SqlTokens tokens, TokenSpan subject, bool is_own)
{
    LcrTable name = tokens_table(tokens, subject);
    bool renames =
        tokens_is(tokens, subject.end, "rename") && tokens_is(tokens, subject.end + 1, "to");
    bool moves =
        tokens_is(tokens, subject.end, "set") && tokens_is(tokens, subject.end + 1, "schema");
    if (!name.table)
        return;
    if (renames && tokens_is(tokens, 1, "schema"))
        lcr->schema = name.table;
    else if (renames && is_own)
        lcr->table = name.table;
    else if (moves && is_own && (name.schema || lcr_ddl(lcr)->current_schema))
        lcr->schema = name.schema ? name.schema : lcr_ddl(lcr)->current_schema;
}

void ddl_prepare(Lcr *lcr, bool is_own, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    TokenSpan subject = tokens_subject(tokens);
    if (tokens_is(tokens, 0, "grant revoke"))
        set_granted_table(lcr, tokens, subject);
    else if (tokens_is(tokens, 0, "alter"))
        use_name_before_rename(lcr, tokens, subject, is_own);
    bool detaches = tokens_is(tokens, subject.end, "detach");
    size_t at = detaches ? tokens_name_at(tokens, subject.end + 2).end : tokens_kind(tokens) + 1;
    if (detaches ? tokens_is(tokens, at, "concurrently finalize")
                 : tokens_is(tokens, at - 1, "index") && tokens_is(tokens, at, "concurrently")) {
        tokens.words[at].replacement = "";
        lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
        lcr_ddl(lcr)->concurrently = tokens_is(tokens, 0, "create");
    }
}

void ddl_leave_unpopulated(Lcr *lcr, Arena *arena)
{
    LcrDdl *ddl = lcr_ddl(lcr);
    if (!text_same(ddl->command, "CREATE MATERIALIZED VIEW"))
        return;
    SqlTokens tokens = tokens_of(lcr, arena);
    size_t with = tokens.count - 2 - tokens_is(tokens, tokens.count - 2, "no");
    bool has_clause =
        tokens_is(tokens, tokens.count - 1, "data") && tokens_is(tokens, with, "with");
    if (has_clause)
        ddl->sql = arena_format(arena, "%.*sWITH NO DATA",
                                (int)(tokens.words[with].lexeme.start - ddl->sql), ddl->sql);
    else
        ddl->sql = arena_format(arena, "%s WITH NO DATA", ddl->sql);
}

void ddl_fire_at_origin_only(Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    TokenSpan list = tokens_table_items(tokens);
    bool is_changed = false;
    for (TokenSpan item = tokens_item_at(tokens, list, list.start); item.start < list.end;
         item = tokens_item_at(tokens, list, item.end + 1)) {
        size_t at = item.start;
        if (!tokens_is(tokens, at, "enable") || !tokens_is(tokens, at + 1, "always replica") ||
            !tokens_is(tokens, at + 2, "trigger rule"))
            continue;
        tokens_replace(tokens, (TokenSpan){.start = at, .end = at + 2},
                       tokens_is(tokens, at + 1, "always") ? "ENABLE" : "DISABLE");
        is_changed = true;
    }
    if (is_changed)
        lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
}

bool ddl_may_read_clock(const SqlToken *word, Arena *arena)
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

static bool are_constant(SqlTokens tokens, TokenSpan bounds, Arena *arena)
{
    for (size_t i = bounds.start; i < bounds.end; i++)
        if (tokens.words[i].lexeme.kind == LEXEME_LITERAL
                ? ddl_may_read_clock(&tokens.words[i], arena)
                : tokens.words[i].depth &&
                      !tokens_is(tokens, i,
                                 ", - minvalue maxvalue null true false modulus remainder"))
            return false;
    return true;
}

void ddl_pin_bounds(Lcr *lcr, Partition partition, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    TokenSpan name = tokens_subject(tokens);
    if (tokens_is(tokens, name.end, "attach"))
        name = tokens_name_at(tokens, name.end + 2);
    /* CREATE SCHEMA may hold several. */
    for (size_t at = 0; (at = tokens_find(tokens, at, "for")) < tokens.count; at++) {
        size_t last = tokens_find(tokens, at, ")");
        last = tokens_is(tokens, last + 1, "to") ? tokens_find(tokens, last + 1, ")") : last;
        TokenSpan bounds = {.start = at, .end = last + 1};
        if (!tokens_is(tokens, at + 1, "values") || !tokens_is(tokens, at + 2, "from in") ||
            last == tokens.count || are_constant(tokens, bounds, arena))
            continue;
        if (partition.bounds && text_same(partition.table, tokens_table(tokens, name).table)) {
            tokens_replace(tokens, bounds, partition.bounds);
            lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
        } else {
            lcr_ddl(lcr)->problem =
                "a partition's bounds are not constants, and may come out otherwise on the target";
        }
    }
}

bool ddl_adds_column(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    /* EXCLUDE is not reserved, so it may be a column's name. */
    for (size_t at = 0; (at = tokens_find(tokens, at, "add")) < tokens.count; at++)
        if (!tokens_is(tokens, at + 1, "constraint primary unique check foreign"))
            return true;
    return false;
}

bool ddl_generates_values(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    for (const SqlToken *word = tokens.words; word < tokens.words + tokens.count; word++)
        if (ddl_may_read_clock(word, arena))
            return true;
    return tokens_has(tokens,
                      "serial serial2 serial4 serial8 smallserial bigserial identity money oid "
                      "regclass regtype regrole tableoid ctid xmin xmax cmin cmax system_user "
                      "user current_user session_user current_role current_catalog current_schema "
                      "current_date current_time current_timestamp localtime localtimestamp");
}

LcrNames ddl_calls(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    LcrNames calls = {.names = ARENA_NEW(arena, const char *, tokens.count)};
    for (size_t i = 0; i < tokens.count; i++)
        if (tokens.words[i].name && tokens_is(tokens, i + 1, "("))
            calls.names[calls.count++] = tokens.words[i].name;
    return calls;
}

bool ddl_has_values(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    for (size_t i = 0; i < tokens.count; i++) {
        if (tokens.words[i].lexeme.kind == LEXEME_LITERAL)
            return true;
        bool has_modifier =
            tokens_is(tokens, i,
                      "varchar varying char character numeric decimal timestamp timestamptz "
                      "time timetz bit") &&
            tokens_is(tokens, i + 1, "(");
        while (has_modifier && i < tokens.count && !tokens_is(tokens, i, ")"))
            i++;
    }
    return false;
}

bool ddl_renames_label(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    size_t action = tokens_subject(tokens).end;
    return tokens_is(tokens, action, "rename") && tokens_is(tokens, action + 1, "value");
}

bool ddl_gives_owner_column(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    size_t at = tokens_find(tokens, 0, "owned");
    return tokens_is(tokens, at + 1, "by") && !tokens_is(tokens, at + 2, "none");
}

bool ddl_has_bounds(const Lcr *lcr, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    return tokens_has(tokens, "partition") && tokens_has(tokens, "values");
}
