#include "rules/sql/foreign_keys.h"

#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/tokens.h"

typedef struct {
    SqlTokens tokens;
    const ForeignKey *keys;
    size_t key_count;
    LcrTable subject;
    const char *current_schema;
    Arena *arena;
    bool is_changed;
} KeyRewriter;

/* Several schemas may have a table of that name. Without a schema it is then the current one's. */
static const ForeignKey *find_by_table(const KeyRewriter *rewriter, LcrTable name)
{
    const char *schema = name.schema ? name.schema : rewriter->current_schema;
    if (lcr_same_table(rewriter->subject, (LcrTable){.schema = schema, .table = name.table}))
        return NULL;
    const ForeignKey *found = NULL;
    for (const ForeignKey *key = rewriter->keys; key < rewriter->keys + rewriter->key_count; key++)
        if (text_same(key->table.table, name.table) &&
            (text_same(key->table.schema, schema) || (!name.schema && !found)))
            found = key;
    return found;
}

/* Whether the name at `at` is that of a foreign key which the target lacks. */
static bool is_absent(const KeyRewriter *rewriter, size_t at)
{
    const char *name = at < rewriter->tokens.count ? rewriter->tokens.words[at].name : NULL;
    for (const ForeignKey *key = rewriter->keys; key < rewriter->keys + rewriter->key_count; key++)
        if (!key->new_table.table && text_same(key->name, name))
            return true;
    return false;
}

/* `at` is just after the table's name. Returns the end of the column constraint. */
static size_t past_options(SqlTokens tokens, size_t at)
{
    for (;;) {
        if (tokens_is(tokens, at, "("))
            at = tokens_close(tokens, at) + 1;
        else if (tokens_is(tokens, at, "match initially") ||
                 (tokens_is(tokens, at, "not") && tokens_is(tokens, at + 1, "deferrable enforced")))
            at += 2;
        else if (tokens_is(tokens, at, "on") && tokens_is(tokens, at + 1, "delete update"))
            at += 3 + tokens_is(tokens, at + 2, "set no");
        else if (tokens_is(tokens, at, "deferrable enforced"))
            at++;
        else
            return at < tokens.count ? at : tokens.count;
    }
}

/* `item` is a column, a table constraint or an action. Returns false if it must go as a whole. */
static bool rewrite_item(KeyRewriter *rewriter, TokenSpan item)
{
    SqlTokens tokens = rewriter->tokens;
    if (tokens_is(tokens, item.start, "alter validate rename") &&
        tokens_is(tokens, item.start + 1, "constraint"))
        return !is_absent(rewriter,
                          tokens_is(tokens, item.start, "rename") ? item.end - 1 : item.start + 2);
    bool is_table_constraint = false;
    for (size_t at = item.start; at < item.end; at++) {
        if (tokens.words[at].depth != tokens.words[item.start].depth)
            continue;
        is_table_constraint |= tokens_is(tokens, at, "foreign");
        if (!tokens_is(tokens, at, "references"))
            continue;
        TokenSpan name = tokens_name_at(tokens, at + 1);
        const ForeignKey *key = find_by_table(rewriter, tokens_table(tokens, name));
        if (!key || lcr_same_table(key->table, key->new_table))
            continue;
        rewriter->is_changed = true;
        if (key->new_table.table) {
            tokens_replace(
                tokens, name,
                quote_table(rewriter->arena, key->new_table.schema, key->new_table.table));
        } else if (is_table_constraint) {
            return false;
        } else {
            bool is_named = at >= 2 && tokens_is(tokens, at - 2, "constraint");
            TokenSpan clause = {.start = is_named ? at - 2 : at,
                                .end = past_options(tokens, name.end)};
            tokens_replace(tokens, clause, "");
        }
    }
    return true;
}

bool foreign_keys_rewrite(Lcr *lcr, const ForeignKey *keys, size_t count, Arena *arena)
{
    SqlTokens tokens = tokens_of(lcr, arena);
    KeyRewriter rewriter = {.tokens = tokens,
                            .keys = keys,
                            .key_count = count,
                            .subject = {.schema = lcr->schema, .table = lcr->table},
                            .current_schema = lcr_ddl(lcr)->current_schema,
                            .arena = arena};
    if (tokens_is(tokens, 0, "comment"))
        return !(tokens_is(tokens, 2, "constraint") && is_absent(&rewriter, 3));
    TokenSpan list = tokens_table_items(tokens);
    bool remains = false;
    for (TokenSpan item = tokens_item_at(tokens, list, list.start); item.start < list.end;
         item = tokens_item_at(tokens, list, item.end + 1)) {
        bool is_removed = !rewrite_item(&rewriter, item);
        if (item.start > list.start && (is_removed || !remains))
            tokens.words[item.start - 1].replacement = "";
        if (is_removed)
            tokens_replace(tokens, item, "");
        rewriter.is_changed |= is_removed;
        remains |= !is_removed;
    }
    if (!rewriter.is_changed)
        return true;
    /* A typed table or a partition cannot have an empty list. */
    if (!remains && tokens_is(tokens, 0, "create"))
        tokens_replace(tokens, (TokenSpan){.start = list.start - 1, .end = list.end + 1}, "");
    lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
    return remains || tokens_is(tokens, 0, "create");
}

void foreign_keys_tolerate_absence(Lcr *lcr, Arena *arena)
{
    if (!text_same(lcr_ddl(lcr)->command, "ALTER TABLE"))
        return;
    SqlTokens tokens = tokens_of(lcr, arena);
    bool is_changed = false;
    for (size_t at = 0; (at = tokens_find(tokens, at, "drop")) < tokens.count; at++) {
        if (!tokens_is(tokens, at + 1, "constraint") || tokens_is(tokens, at + 2, "if"))
            continue;
        tokens_append(tokens, at + 1, "IF EXISTS", arena);
        is_changed = true;
    }
    if (is_changed)
        lcr_ddl(lcr)->sql = tokens_text(tokens, arena);
}
