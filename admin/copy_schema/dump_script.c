#include "admin/copy_schema/dump_script.h"

#include "capture/ddl/statement_split.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/text.h"
#include "rules/sql/tokens.h"

#include <stdlib.h>

static bool starts_with(const char *statement, const char *prefix)
{
    return strncmp(statement, prefix, strlen(prefix)) == 0;
}

/* Whether it is about an object that capture or a snapshot log has put outside schema millrace, or
 * is a grant to one of Millrace's roles. */
static bool is_ours(SqlTokens tokens)
{
    static const char *const prefixes[] = {"!millrace_", "tlog$_", "TLOG$"};
    bool grants = tokens_find(tokens, 0, "grant") < tokens.count;
    for (size_t at = 0; at < tokens.count; at++) {
        const char *name = tokens.words[at].name;
        for (size_t i = 0; name && i < COUNT_OF(prefixes); i++)
            if (starts_with(name, prefixes[i]))
                return true;
        if (name && grants && tokens_is(tokens, at - 1, "to") && starts_with(name, "millrace"))
            return true;
    }
    return false;
}

static const CatalogEntry *find_extension(const Catalog *source, const char *name)
{
    for (const CatalogEntry *entry = source->top.children; entry; entry = entry->next) {
        if (!entry_is(entry, "extension"))
            continue;
        Arena arena = {0};
        bool is_it = text_same(tokens_read(entry->label, false, &arena).words[0].name, name);
        arena_free(&arena);
        if (is_it)
            return entry;
    }
    return NULL;
}

/* ALTER TABLE ... ENABLE ALWAYS TRIGGER, and the like. */
static const char *with_interim_state(const char *sql, SqlTokens tokens, Arena *arena)
{
    size_t at = tokens_find(tokens, 0, "enable");
    while (at < tokens.count && !tokens_is(tokens, at + 1, "always replica"))
        at = tokens_find(tokens, at + 1, "enable");
    if (!starts_with(sql, "ALTER ") || at == tokens.count)
        return sql;
    tokens_replace(tokens, (TokenSpan){.start = at, .end = at + 2},
                   tokens_is(tokens, at + 1, "always") ? "ENABLE" : "DISABLE");
    return tokens_text(tokens, arena);
}

static DumpStatement describe(const char *sql, SqlTokens tokens, const Catalog *source,
                              Arena *arena)
{
    DumpStatement statement = {.sql = with_interim_state(sql, tokens, arena),
                               .sets_owner = tokens_is(tokens, 0, "alter") &&
                                             tokens_is(tokens, tokens.count - 3, "owner") &&
                                             tokens_is(tokens, tokens.count - 2, "to"),
                               .is_event_trigger = tokens_is(tokens, tokens_kind(tokens), "event")};
    if (!starts_with(sql, "CREATE EXTENSION "))
        return statement;
    const CatalogEntry *extension =
        find_extension(source, tokens_table(tokens, tokens_subject(tokens)).table);
    /* The target may have only newer ones. Its tables can still be created then. */
    if (extension) {
        const CatalogEntry *owner = entry_child(extension, "owner");
        statement.fallback = sql;
        statement.sql = owner && owner->is_expected
                            ? extension->create
                            : arena_format(arena, "%s VERSION %s", sql, extension->value);
    }
    return statement;
}

typedef struct {
    DumpStatement statement;
    size_t index;   /* In the dump. */
    size_t follows; /* The index of the statement that it runs after, or its own. */
} Placement;

typedef struct {
    Map routines; /* From a privileged routine's signature to the index of its OWNER TO. */
    bool has_created_privileged; /* In the last CREATE. */
    bool is_another_grantor;     /* After SET SESSION AUTHORIZATION. */
} GrantOrder;

static bool creates_privileged_routine(SqlTokens tokens)
{
    return tokens_is(tokens, 0, "create") && tokens_is(tokens, 1, "function procedure") &&
           (tokens_is(tokens, tokens_find(tokens, 0, "security") + 1, "definer") ||
            !tokens_is(tokens, tokens_find(tokens, 0, "language") + 1, "sql plpgsql"));
}

/* pg_dump writes a signature alike in OWNER TO, GRANT and REVOKE. */
static uint64_t hash_signature(SqlTokens tokens, size_t from)
{
    uint64_t hash = 0;
    size_t end = tokens_close(tokens, tokens_name_at(tokens, from).end);
    for (size_t at = from; at < end; at++)
        hash = hash_bytes(tokens.words[at].lexeme.start, tokens.words[at].lexeme.length, hash);
    return hash;
}

static size_t find_predecessor(GrantOrder *order, SqlTokens tokens, const Placement *place)
{
    if (order->has_created_privileged && place->statement.sets_owner)
        map_put(&order->routines, hash_signature(tokens, 2))->number = place->index;
    if (tokens_is(tokens, 0, "create"))
        order->has_created_privileged = creates_privileged_routine(tokens);
    if (tokens_is(tokens, 1, "session"))
        order->is_another_grantor = tokens_is(tokens, 0, "set");
    size_t kind = tokens_find(tokens, 0, "on") + 1;
    if (order->is_another_grantor || !tokens_is(tokens, 0, "grant revoke") ||
        !tokens_is(tokens, kind, "function procedure"))
        return place->index;
    size_t owner_statement = map_get(&order->routines, hash_signature(tokens, kind + 1)).number;
    return owner_statement ? owner_statement : place->index;
}

static int compare_placements(const void *a, const void *b)
{
    const Placement *left = a;
    const Placement *right = b;
    if (left->follows != right->follows)
        return left->follows < right->follows ? -1 : 1;
    return (left->index > right->index) - (left->index < right->index);
}

DumpScript dump_script_read(const char *dump, const Catalog *source, Arena *arena)
{
    Script script = script_read(dump, false, arena);
    DumpScript result = {.items = ARENA_NEW(arena, DumpStatement, script.count)};
    Placement *places = ARENA_NEW(arena, Placement, script.count);
    GrantOrder order = {0};
    DumpStatement *created = NULL; /* Until its OWNER TO, which other ALTERs may precede. */
    Arena scratch = {0};
    for (size_t i = 0; i < script.count; i++) {
        arena_reset(&scratch);
        SqlTokens tokens = tokens_read(script.statements[i], false, &scratch);
        if (is_ours(tokens))
            continue;
        Placement *place = &places[result.count];
        *place = (Placement){.statement = describe(script.statements[i], tokens, source, arena),
                             .index = result.count++};
        place->follows = find_predecessor(&order, tokens, place);
        if (place->statement.sets_owner && created)
            created->new_owner = arena_string(arena, tokens.words[tokens.count - 1].name);
        if (place->statement.sets_owner || tokens_is(tokens, 0, "create"))
            created = place->statement.sets_owner ? NULL : &place->statement;
    }
    arena_free(&scratch);
    map_free(&order.routines);
    qsort(places, result.count, sizeof *places, compare_placements);
    for (size_t i = 0; i < result.count; i++)
        result.items[i] = places[i].statement;
    return result;
}

DumpFailure dump_script_classify(const char *statement, const char *sqlstate, bool creates_tables)
{
    /* Only new tables get keys and indexes, so a name that is taken belongs to another table's.
     * Apply would fill a table that lacks its key without complaint. */
    if (text_same(sqlstate, "42P07") && creates_tables) {
        if (starts_with(statement, "ALTER TABLE") || starts_with(statement, "CREATE TABLE") ||
            starts_with(statement, "CREATE UNLOGGED TABLE"))
            return DUMP_FAILURE_FATAL;
        if (starts_with(statement, "CREATE UNIQUE INDEX") || starts_with(statement, "CREATE INDEX"))
            return DUMP_FAILURE_SKIPPED;
    }
    /* The object exists already, or the setting is one of a newer server. */
    bool exists = *sqlstate && strstr("23505 42710 42723 42P06 42P07", sqlstate);
    return exists || starts_with(statement, "SET ") ? DUMP_FAILURE_HARMLESS : DUMP_FAILURE_SKIPPED;
}

const char *dump_script_without_options(const char *statement, Arena *arena)
{
    const char *options = strstr(statement, " OPTIONS (");
    return options
               ? arena_format(arena, "%.*s OPTIONS (...)", (int)(options - statement), statement)
               : statement;
}
