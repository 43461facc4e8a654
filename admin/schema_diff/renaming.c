#include "admin/schema_diff/renaming.h"

#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/sql/tokens.h"

#include <ctype.h>

typedef struct {
    const Renaming *renaming;
    const CatalogEntry *entry; /* NULL in a statement of pg_dump's. */
    SqlTokens tokens;
    bool is_label; /* It is only shown, so a name needs quotes only for its characters. */
    /* How far the text has got: other tables' columns are named only in a query, or in the second
     * list of a foreign key. */
    enum { IN_OWN_TABLE, IN_QUERY, IN_REFERENCED_TABLE } place;
} Rewriter;

static const char *rewrite(Rewriter rewriter, const char *text);

static bool is_renamed(const CatalogEntry *entry)
{
    return !text_same(entry->name.schema, entry->new_name.schema) ||
           !text_same(entry->name.table, entry->new_name.table);
}

Renaming renaming_new(const Catalog *source)
{
    Renaming renaming = {.arena = source->arena};
    const CatalogEntry *top = &source->top;
    for (const CatalogEntry *entry = top->children; entry; entry = entry_walk(top, entry)) {
        renaming.has_renames |= is_renamed(entry);
        if (entry->parent != top || !entry->name.table)
            continue;
        /* Of a table's several destinations, others refer to the first. */
        MapValue *slot = map_put(entry_is_routine(entry) ? &renaming.routines : &renaming.objects,
                                 entry_name_hash(NULL, entry->name));
        slot->pointer = slot->pointer ? slot->pointer : (void *)entry;
    }
    return renaming;
}

void renaming_free(Renaming *renaming)
{
    map_free(&renaming->objects);
    map_free(&renaming->routines);
}

/* Returns the identifier at `at`, or NULL if that is a keyword or anything else. */
static const char *identifier_at(SqlTokens tokens, size_t at)
{
    if (at >= tokens.count || isupper((unsigned char)*tokens.words[at].lexeme.start))
        return NULL;
    return tokens.words[at].name;
}

static bool is_keyword(SqlTokens tokens, size_t at, const char *choices)
{
    return tokens_is(tokens, at, choices) && !identifier_at(tokens, at);
}

static const char *quoted(const Rewriter *rewriter, const char *name)
{
    Arena *arena = rewriter->renaming->arena;
    return rewriter->is_label ? quote_name_label(arena, name) : quote_name(arena, name);
}

/* Finds the object whose schema is the token at `at`. */
static const CatalogEntry *find_object(const Rewriter *rewriter, size_t at)
{
    SqlTokens tokens = rewriter->tokens;
    LcrTable name = {.schema = tokens.words[at].name, .table = tokens.words[at + 2].name};
    uint64_t hash = entry_name_hash(NULL, name);
    const CatalogEntry *routine = map_get(&rewriter->renaming->routines, hash).pointer;
    if (routine && tokens_is(tokens, at + 3, "(") &&
        !is_keyword(tokens, at - 1, "table references into view"))
        return routine;
    for (const CatalogEntry *own = rewriter->entry; own; own = own->parent)
        if (own->name.schema && own->name.table && lcr_same_table(own->name, name) &&
            !entry_is_routine(own))
            return own;
    const CatalogEntry *other = map_get(&rewriter->renaming->objects, hash).pointer;
    return other ? other : routine;
}

LcrTable renaming_dumped_name(const CatalogEntry *entry)
{
    /* pg_dump also writes the sequence of a table that it leaves out because the target has it. */
    bool moves_with_table = entry->owner_column && !entry->owner_column->parent->match;
    bool keeps_name = entry_is(entry, "table") || moves_with_table ||
                      !text_same(entry->name.table, entry->new_name.table);
    return keeps_name ? entry->name : entry->new_name;
}

/* Finds a table that the text may use without its schema, to qualify a column. */
static const CatalogEntry *find_qualifier(const CatalogEntry *entry, const char *name)
{
    if (text_same(entry_root(entry)->name.table, name))
        return entry_root(entry);
    for (const EntryLink *need = entry->needs; need; need = need->next)
        if (text_same(entry_root(need->entry)->name.table, name))
            return entry_root(need->entry);
    return NULL;
}

static const CatalogEntry *find_column_of(const CatalogEntry *table, const char *name)
{
    for (const CatalogEntry *child = table->children; child; child = child->next)
        if (entry_is(child, "column") && text_same(child->name.table, name))
            return child;
    return NULL;
}

static const CatalogEntry *find_column(const Rewriter *rewriter, const char *name)
{
    const CatalogEntry *root = entry_root(rewriter->entry);
    const CatalogEntry *own = entry_is(root, "table") ? find_column_of(root, name) : NULL;
    if (root->owner_column && text_same(root->owner_column->name.table, name))
        return root->owner_column;
    if (rewriter->place == IN_OWN_TABLE || (own && rewriter->place == IN_QUERY))
        return own;
    for (const EntryLink *need = rewriter->entry->needs; need; need = need->next)
        if (entry_is(need->entry, "column") && need->entry->parent != root &&
            text_same(need->entry->name.table, name))
            return need->entry;
    return own;
}

/* A name that follows another is a type, an operator class or an alias. */
static bool may_be_column(const Rewriter *rewriter, size_t at)
{
    SqlTokens tokens = rewriter->tokens;
    bool is_type_of_column = at == 0 && entry_is(rewriter->entry, "column") && tokens.count &&
                             tokens.words[0].lexeme.start == rewriter->entry->value;
    return !is_type_of_column && !tokens_is(tokens, at + 1, "(") &&
           !identifier_at(tokens, at - 1) && !tokens_is(tokens, at - 1, "::") &&
           !is_keyword(tokens, at - 1, "as type collate constraint index trigger policy rule to");
}

/* A literal that names an object, such as 'sales.ids'::regclass. */
static const char *rewrite_object_literal(const Rewriter *rewriter, SqlLexeme literal)
{
    Arena *arena = rewriter->renaming->arena;
    /* Doubled quotes would only occur inside a quoted name, and stay as they are. */
    const char *name = arena_text(arena, literal.start + 1, literal.length - 2);
    if (!strchr(name, '.'))
        return NULL;
    Rewriter inner = {.renaming = rewriter->renaming, .entry = rewriter->entry, .is_label = true};
    const char *renamed = rewrite(inner, name);
    return strchr(renamed, '\'') ? NULL : arena_format(arena, "'%s'", renamed);
}

/* Sets the replacement of the token at `at`, and returns how many tokens it has dealt with. */
static size_t rewrite_token(Rewriter *rewriter, size_t at)
{
    SqlTokens tokens = rewriter->tokens;
    SqlToken *token = &tokens.words[at];
    const char *name = identifier_at(tokens, at);
    if (is_keyword(tokens, at, "select references"))
        rewriter->place = tokens_is(tokens, at, "select") ? IN_QUERY : IN_REFERENCED_TABLE;
    if (*token->lexeme.start == '\'' && tokens_is(tokens, at + 1, "::") &&
        tokens_is(tokens, at + 2, "regclass regconfig regdictionary regproc regprocedure regtype"))
        token->replacement = rewrite_object_literal(rewriter, token->lexeme);
    if (!name)
        return 1;

    bool is_qualified = tokens_is(tokens, at + 1, ".") && identifier_at(tokens, at + 2);
    const CatalogEntry *found = is_qualified ? find_object(rewriter, at) : NULL;
    if (!rewriter->entry) {
        if (found && !text_same(name, renaming_dumped_name(found).schema))
            token->replacement = quoted(rewriter, found->new_name.schema);
        return found ? 3 : 1;
    }
    const CatalogEntry *root = entry_root(rewriter->entry);
    if (is_qualified) {
        if (found && is_renamed(found)) {
            token->replacement = quoted(rewriter, found->new_name.schema);
            tokens.words[at + 2].replacement = quoted(rewriter, found->new_name.table);
        }
        if (found)
            return 3;
        found = find_qualifier(rewriter->entry, name);
    } else if (entry_is(root, "schema")) {
        if (is_keyword(tokens, at - 1, "schema") && text_same(name, root->name.schema))
            token->replacement = quoted(rewriter, root->new_name.schema);
    } else if (may_be_column(rewriter, at)) {
        found = find_column(rewriter, name);
    }
    if (found && !text_same(name, found->new_name.table))
        token->replacement = quoted(rewriter, found->new_name.table);
    return 1;
}

/* Unlike tokens_text(), it keeps the text between the tokens, so that a view stays readable. */
static const char *rewrite(Rewriter rewriter, const char *text)
{
    Arena scratch = {0};
    Buffer out = {0};
    rewriter.tokens = tokens_read(text, false, &scratch);
    for (size_t at = 0; at < rewriter.tokens.count;)
        at += rewrite_token(&rewriter, at);
    const char *rest = text;
    for (size_t at = 0; at < rewriter.tokens.count; at++) {
        const SqlToken *token = &rewriter.tokens.words[at];
        if (!token->replacement)
            continue;
        buffer_add(&out, rest, (size_t)(token->lexeme.start - rest));
        buffer_add_string(&out, token->replacement);
        rest = token->lexeme.start + token->lexeme.length;
    }
    if (rest != text)
        text = arena_format(rewriter.renaming->arena, "%s%s", buffer_string(&out), rest);
    buffer_free(&out);
    arena_free(&scratch);
    return text;
}

const char *renaming_apply(const Renaming *renaming, const CatalogEntry *entry, const char *text)
{
    if (!text || !renaming->has_renames)
        return text;
    return rewrite((Rewriter){.renaming = renaming, .entry = entry}, text);
}

const char *renaming_apply_to_dump(const Renaming *renaming, const char *statement)
{
    return renaming_apply(renaming, NULL, statement);
}

const char *renaming_title(const Renaming *renaming, const CatalogEntry *entry, Arena *arena)
{
    if (!entry_is_property(entry)) {
        Rewriter rewriter = {.renaming = renaming, .entry = entry, .is_label = true};
        bool renames = renaming && renaming->has_renames;
        return arena_format(arena, "%s %s", entry->kind,
                            renames ? rewrite(rewriter, entry->label) : entry->label);
    }
    if (entry->title && (!entry->privilege || entry->is_default_privilege))
        return entry->title;
    return arena_format(arena, "%s %s %s", entry->title ? entry->title : entry->kind,
                        entry->privilege ? "on" : "of",
                        renaming_title(renaming, entry->parent, arena));
}

uint64_t renaming_hash_tokens(const char *sql, uint64_t seed)
{
    for (SqlLexeme at = lexer_take(&sql, false); at.kind != LEXEME_END;
         at = lexer_take(&sql, false)) {
        size_t quotes = at.kind == LEXEME_QUOTED;
        seed = hash_bytes(at.start + quotes, at.length - 2 * quotes, seed + at.length - 2 * quotes);
    }
    return seed;
}
