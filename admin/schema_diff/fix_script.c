#include "admin/schema_diff/fix_script.h"

#include "admin/schema_diff/selection.h"
#include "common/buffer.h"
#include "common/memory.h"
#include "common/pg/quote.h"
#include "common/text.h"

/* What is known of one of the source's entries. */
typedef struct {
    SchemaDifference *difference; /* Its own, or the one for whose sake it is created. */
    EntryLink *dependents;
    bool is_absent;  /* The target lacks it, or an earlier statement has dropped it. */
    bool is_visited; /* Its statements are written, or are being written. */
    bool is_blocked; /* The script cannot create it, or something that it needs. */
} EntryFix;

typedef struct {
    const Renaming *renaming;
    Arena *arena;
    Map fixes;                     /* By the entry's address in memory. */
    EntryLink *default_privileges; /* The target's. */
    /* The target's entries that differ and can be created again, and its sequences that a column
     * owns. */
    EntryLink *attached;
    FixStatement **tail;
    int open_groups;   /* Of statements that must commit together. */
    bool group_is_new; /* The open group has no statement yet. */
} Writer;

static void write_entry(Writer *writer, const CatalogEntry *entry);

static EntryFix *fix_of(Writer *writer, const CatalogEntry *entry)
{
    MapValue *slot = map_put(&writer->fixes, (uintptr_t)entry);
    if (!slot->pointer)
        slot->pointer = ARENA_NEW(writer->arena, EntryFix, 1);
    return slot->pointer;
}

static void add_statement(Writer *writer, SchemaDifference *difference, const char *sql)
{
    FixStatement statement = {.sql = sql,
                              .difference = difference,
                              .continues = writer->open_groups && !writer->group_is_new};
    writer->group_is_new = false;
    *writer->tail = arena_copy(writer->arena, &statement, sizeof statement);
    writer->tail = &(*writer->tail)->next;
    difference->sql = difference->sql ? arena_format(writer->arena, "%s\n%s;", difference->sql, sql)
                                      : arena_format(writer->arena, "%s;", sql);
}

/* Returns the label of the target's table that the entry is or belongs to, or NULL. */
static const char *table_of(const CatalogEntry *actual)
{
    return entry_is(entry_root(actual), "table") ? entry_root(actual)->label : NULL;
}

/*
 * Creating and altering
 */

/* Whether the statement that creates its parent creates it too. A partition's columns have no such
 * statement, and may have defaults of their own. */
static bool is_defined_by_parent(Writer *writer, const CatalogEntry *entry)
{
    return entry->definition && fix_of(writer, entry->parent)->is_absent &&
           !(entry->parent->is_inherited && *entry->definition);
}

static void add_definitions(Writer *writer, const CatalogEntry *parent, bool is_list, Buffer *out)
{
    const char *separator = is_list ? "" : " ";
    for (const CatalogEntry *child = parent->children; child; child = child->next) {
        if (!child->is_expected || !child->definition || !*child->definition)
            continue;
        buffer_format(out, "%s%s", separator,
                      renaming_apply(writer->renaming, child, child->definition));
        add_definitions(writer, child, false, out);
        separator = is_list ? ", " : " ";
    }
}

static const char *alter_statement(const Writer *writer, const CatalogEntry *entry)
{
    return renaming_apply(writer->renaming, entry,
                          entry->interim_alter ? entry->interim_alter : entry->alter);
}

/* Returns the word for its kind in ALTER DEFAULT PRIVILEGES, or NULL. */
static const char *default_privilege_class(const CatalogEntry *entry)
{
    static const char *const classes[][2] = {{"sequence", "SEQUENCES"},  {"function", "FUNCTIONS"},
                                             {"procedure", "FUNCTIONS"}, {"aggregate", "FUNCTIONS"},
                                             {"type", "TYPES"},          {"domain", "TYPES"},
                                             {"schema", "SCHEMAS"}};
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (entry_is(entry, classes[i][0]))
            return classes[i][1];
    return entry_is_relation(entry) ? "TABLES" : NULL;
}

static bool would_differ_by(const CatalogEntry *entry, const CatalogEntry *by_default)
{
    if (!text_same(by_default->grant_on, default_privilege_class(entry)) ||
        selection_is_own_role(by_default->role) ||
        (entry_is(by_default->parent, "schema") &&
         !text_same(by_default->parent->name.schema, entry->new_name.schema)))
        return false;
    for (const CatalogEntry *child = entry->children; child; child = child->next)
        if (entry_is(child, "owner") ? text_same(child->value, by_default->role)
                                     : text_same(child->privilege, by_default->privilege) &&
                                           text_same(child->role, by_default->role) &&
                                           child->is_revoked == by_default->is_revoked)
            return false;
    return true;
}

/* The source's object may be older than the default privileges, or made by another role. */
static void undo_default_privileges(Writer *writer, const CatalogEntry *entry, EntryFix *fix)
{
    for (const EntryLink *link = writer->default_privileges; link && entry->grant_on;
         link = link->next) {
        const CatalogEntry *by_default = link->entry;
        if (would_differ_by(entry, by_default))
            add_statement(writer, fix->difference,
                          arena_format(writer->arena,
                                       by_default->is_revoked ? "GRANT %s ON %s TO %s"
                                                              : "REVOKE %s ON %s FROM %s",
                                       by_default->privilege,
                                       renaming_apply(writer->renaming, entry, entry->grant_on),
                                       by_default->role));
    }
}

static void write_create(Writer *writer, const CatalogEntry *entry, EntryFix *fix)
{
    if (is_defined_by_parent(writer, entry) || (entry->is_inherited && !entry_is_property(entry)))
        return;
    if (!entry->create) {
        fix->is_blocked = !entry->alter;
        if (entry->alter)
            add_statement(writer, fix->difference, alter_statement(writer, entry));
        return;
    }
    Buffer sql = {0};
    buffer_add_string(&sql, renaming_apply(writer->renaming, entry, entry->create));
    add_definitions(writer, entry, entry->create_end != NULL, &sql);
    if (entry->create_end)
        buffer_add_string(&sql, renaming_apply(writer->renaming, entry, entry->create_end));
    add_statement(writer, fix->difference, arena_string(writer->arena, buffer_string(&sql)));
    buffer_free(&sql);
    undo_default_privileges(writer, entry, fix);
}

static void mark_absent(Writer *writer, const CatalogEntry *top, SchemaDifference *cause)
{
    for (const CatalogEntry *entry = top; entry; entry = entry_walk(top, entry)) {
        EntryFix *fix = fix_of(writer, entry);
        fix->is_absent = true;
        fix->is_visited = false;
        fix->difference = fix->difference ? fix->difference : cause;
    }
}

/*
 * Dropping and creating again
 */

/* The server itself rebuilds some of what depends on a column whose type changes. */
static bool is_in_the_way(Writer *writer, const CatalogEntry *dependent, bool only_alters)
{
    if (!dependent->match || dependent->is_inherited || fix_of(writer, dependent)->is_absent)
        return false;
    return !only_alters || !(entry_is(dependent, "constraint") || entry_is(dependent, "index") ||
                             entry_is(dependent, "statistics") || entry_is(dependent, "OWNED BY"));
}

/* Lists what must be dropped before `top` can be dropped or altered, last first. Returns false if
 * some of that holds data, or could not be created again. */
static bool list_dependents(Writer *writer, const CatalogEntry *top, bool only_alters, Map *seen,
                            EntryLink **list)
{
    for (const CatalogEntry *part = top; part; part = only_alters ? NULL : entry_walk(top, part)) {
        for (const EntryLink *link = fix_of(writer, part)->dependents; link; link = link->next) {
            CatalogEntry *dependent = link->entry;
            if (map_get(seen, (uintptr_t)dependent).number ||
                (!only_alters && dependent->parent == top) ||
                !is_in_the_way(writer, dependent, only_alters))
                continue;
            map_put(seen, (uintptr_t)dependent)->number = 1;
            if (dependent->match->holds_data || !dependent->match->drop ||
                !(dependent->create || dependent->alter) ||
                !list_dependents(writer, dependent, false, seen, list))
                return false;
            entry_link(list, dependent, writer->arena);
        }
    }
    return true;
}

static void write_drops(Writer *writer, const EntryLink *last_first, SchemaDifference *cause,
                        SchemaDifference *creator)
{
    EntryLink *in_order = NULL;
    for (const EntryLink *link = last_first; link; link = link->next)
        entry_link(&in_order, link->entry, writer->arena);
    for (const EntryLink *link = in_order; link; link = link->next) {
        if (fix_of(writer, link->entry)->is_absent)
            continue;
        add_statement(writer, cause, link->entry->match->drop);
        mark_absent(writer, link->entry, creator);
    }
}

static void write_tree(Writer *writer, const CatalogEntry *top)
{
    for (const CatalogEntry *entry = top; entry; entry = entry_walk(top, entry))
        write_entry(writer, entry);
}

static bool can_alter(const Writer *writer, const CatalogEntry *entry)
{
    const CatalogEntry *actual = entry->match;
    if (entry_is(entry, "extension"))
        return strverscmp(actual->value, entry->value) < 0;
    const char *shape = renaming_apply(writer->renaming, entry, entry->shape);
    return entry->alter && renaming_hash_tokens(shape ? shape : "", 0) ==
                               renaming_hash_tokens(actual->shape ? actual->shape : "", 0);
}

static void write_change(Writer *writer, const CatalogEntry *entry, SchemaDifference *difference)
{
    const CatalogEntry *actual = entry->match;
    bool alters = can_alter(writer, entry);
    if (alters && !entry_is(entry, "column")) {
        add_statement(writer, difference, alter_statement(writer, entry));
        return;
    }
    bool is_extension = entry_is(entry, "extension");
    if (!alters && (!entry->create || !actual->drop || (actual->holds_data && !is_extension)))
        return;
    Map seen = {0};
    EntryLink *dependents = NULL;
    map_put(&seen, (uintptr_t)entry)->number = 1;
    bool is_possible = list_dependents(writer, entry, alters, &seen, &dependents);
    map_free(&seen);
    if (!is_possible) {
        difference->hint = "Create it anew on the target, with the columns that depend on it.";
        return;
    }
    difference->is_manual |= is_extension;
    writer->group_is_new |= writer->open_groups++ == 0;
    write_drops(writer, dependents, difference, difference);
    if (alters) {
        difference->table_at_risk = table_of(actual);
        add_statement(writer, difference, alter_statement(writer, entry));
    } else {
        add_statement(writer, difference, actual->drop);
        mark_absent(writer, entry, difference);
        write_tree(writer, entry);
    }
    for (const EntryLink *link = dependents; link; link = link->next)
        write_tree(writer, link->entry);
    writer->open_groups--;
}

/*
 * The order
 */

/* Returns false if the script cannot create one of them. */
static bool write_needs(Writer *writer, const CatalogEntry *entry)
{
    bool has_all = !fix_of(writer, entry->parent)->is_blocked;
    for (const EntryLink *need = entry->needs; need; need = need->next) {
        write_entry(writer, need->entry);
        has_all &= !fix_of(writer, need->entry)->is_blocked;
    }
    if (!fix_of(writer, entry)->is_absent)
        return has_all;
    for (const CatalogEntry *child = entry->children; child; child = child->next)
        if (child->is_expected && child->definition)
            has_all &= write_needs(writer, child);
    return has_all;
}

static void write_entry(Writer *writer, const CatalogEntry *entry)
{
    if (!entry->is_expected)
        return;
    write_entry(writer, entry->parent);
    EntryFix *fix = fix_of(writer, entry);
    if (fix->is_visited || !fix->difference)
        return;
    bool was_absent = fix->is_absent;
    fix->is_visited = true;
    if (!write_needs(writer, entry))
        fix->is_blocked = true;
    else if (was_absent)
        write_create(writer, entry, fix);
    else if (fix->is_absent)
        return; /* Fixing what it needs has dropped it, and created it again. */
    else if (fix->difference->state == SCHEMA_DIFFERENT)
        write_change(writer, entry, fix->difference);
    else if (fix->difference->state == SCHEMA_MISNAMED)
        add_statement(writer, fix->difference,
                      arena_format(writer->arena, "%s%s", entry->match->rename, entry->sql_name));
}

static void write_phase(Writer *writer, const CatalogEntry *parent, FixPhase phase)
{
    for (const CatalogEntry *entry = parent->children; entry; entry = entry->next) {
        if (!entry->is_expected || entry->phase > phase)
            continue;
        write_entry(writer, entry);
        write_phase(writer, entry, phase);
    }
}

/* Revoking a privilege on a table also revokes it on each of the table's columns. */
static void restore_column_privileges(Writer *writer, SchemaDifference *revoked)
{
    const CatalogEntry *table = revoked->actual->parent->match;
    if (!revoked->actual->privilege || !entry_is_relation(table))
        return;
    for (const CatalogEntry *entry = table; entry; entry = entry_walk(table, entry))
        if (entry->privilege && entry->parent != table &&
            text_same(entry->role, revoked->actual->role))
            mark_absent(writer, entry, revoked);
}

static bool is_within(const CatalogEntry *entry, const CatalogEntry *top)
{
    while (entry && entry != top)
        entry = entry->parent;
    return entry != NULL;
}

static bool needs_part_of(const CatalogEntry *entry, const CatalogEntry *top)
{
    for (const EntryLink *need = entry->needs; need; need = need->next)
        if (is_within(need->entry, top))
            return true;
    return false;
}

/* A sequence keeps its name when its table or its column is renamed, so the target's is still
 * expected. That of an identity column cannot outlive the column, and comes with the new one.
 * Returns whether there is such a one. */
static bool release_sequences(Writer *writer, SchemaDifference *extra)
{
    bool has_identity = false;
    for (const EntryLink *link = writer->attached; link; link = link->next) {
        const CatalogEntry *sequence = link->entry;
        if (!is_within(sequence->owner_column, extra->actual))
            continue;
        const CatalogEntry *owned_by = entry_child(sequence, "OWNED BY");
        const CatalogEntry *column = sequence->match->owner_column;
        if (owned_by) {
            add_statement(writer, extra, owned_by->drop);
        } else if (column && fix_of(writer, column)->is_absent) {
            mark_absent(writer, sequence->match, fix_of(writer, column)->difference);
            has_identity = true;
        }
    }
    return has_identity;
}

/* Drops an entry that differs, with what depends on it. Its own difference creates them again. */
static void drop_early(Writer *writer, CatalogEntry *entry, SchemaDifference *extra)
{
    Map seen = {0};
    EntryLink *list = NULL;
    map_put(&seen, (uintptr_t)entry)->number = 1;
    if (list_dependents(writer, entry, false, &seen, &list)) {
        entry_link(&list, entry, writer->arena);
        write_drops(writer, list, extra, fix_of(writer, entry)->difference);
    }
    map_free(&seen);
}

/* A table or a column that the source has renamed is dropped, and created under its new name. What
 * is still expected must neither vanish with it nor keep it from being dropped. A view can wait for
 * the new one, unless that needs the name of the old one's sequence. */
static void write_drop_of_data(Writer *writer, SchemaDifference *extra)
{
    const CatalogEntry *dropped = extra->actual;
    extra->table_at_risk = table_of(dropped);
    extra->is_manual |= !extra->table_at_risk;
    writer->group_is_new |= writer->open_groups++ == 0;
    bool must_go_first = release_sequences(writer, extra);
    for (const EntryLink *link = writer->attached; link; link = link->next) {
        const CatalogEntry *actual = link->entry;
        bool is_key_or_index = entry_is(actual, "constraint") || entry_is(actual, "index");
        if (!actual->owner_column && (is_key_or_index || must_go_first) &&
            needs_part_of(actual, dropped))
            drop_early(writer, actual->match, extra);
    }
    add_statement(writer, extra, dropped->drop);
    writer->open_groups--;
}

static void list_attached(Writer *writer, const Catalog *target)
{
    const CatalogEntry *top = &target->top;
    for (CatalogEntry *entry = top->children; entry; entry = entry_walk(top, entry)) {
        if (!entry->match || !entry->match->is_expected || entry->is_inherited)
            continue;
        const SchemaDifference *difference = fix_of(writer, entry->match)->difference;
        if (entry->owner_column ||
            (difference && entry->drop && !entry->holds_data && entry->match->create))
            entry_link(&writer->attached, entry, writer->arena);
    }
}

/* Children go before their parents, and later entries before the earlier ones that they may need.
 */
static void write_extras(Writer *writer, const SchemaDifferences *differences)
{
    SchemaDifference **all = ARENA_NEW(writer->arena, SchemaDifference *, differences->count);
    size_t count = 0;
    for (SchemaDifference *difference = differences->first; difference;
         difference = difference->next)
        if (difference->state == SCHEMA_EXTRA && difference->actual->drop)
            all[count++] = difference;
    while (count--) {
        const CatalogEntry *actual = all[count]->actual;
        if (actual->holds_data)
            write_drop_of_data(writer, all[count]);
        else
            add_statement(writer, all[count], actual->drop);
        if (actual->parent->parent)
            restore_column_privileges(writer, all[count]);
    }
}

/* These come last, as all other statements use the old places. A routine goes before the types that
 * its signature names. */
static void write_moves(Writer *writer, const SchemaDifferences *differences)
{
    for (int pass = 0; pass < 2; pass++) {
        for (SchemaDifference *item = differences->first; item; item = item->next) {
            if (item->state != SCHEMA_MISPLACED || entry_is_routine(item->actual) != (pass == 0))
                continue;
            add_statement(
                writer, item,
                arena_format(writer->arena, "ALTER %s SET SCHEMA %s",
                             item->actual->drop + strlen("DROP "),
                             quote_name(writer->arena, item->expected->stream_name.schema)));
        }
    }
}

static void give_hint(SchemaDifference *difference)
{
    const CatalogEntry *expected = difference->expected;
    if (difference->hint || !expected || (difference->sql && !expected->is_manual))
        return;
    if (expected->hint && (difference->state != SCHEMA_MISSING || expected->is_manual))
        difference->hint = expected->hint;
    else if (!difference->sql)
        difference->hint = difference->state == SCHEMA_MISSING
                               ? "\"millrace copy-schema\" creates it."
                               : "Drop it on the target, and run \"millrace copy-schema\".";
}

void fix_script_write(const Renaming *renaming, const Catalog *source, const Catalog *target,
                      SchemaFindings *findings)
{
    Writer writer = {.renaming = renaming, .arena = source->arena, .tail = &findings->script};
    SchemaDifference *first = findings->differences.first;
    if (!first)
        return;
    const CatalogEntry *top = &target->top;
    for (CatalogEntry *entry = top->children; entry; entry = entry_walk(top, entry))
        if (entry->is_default_privilege)
            entry_link(&writer.default_privileges, entry, writer.arena);
    top = &source->top;
    for (CatalogEntry *entry = top->children; entry; entry = entry_walk(top, entry))
        for (const EntryLink *need = entry->needs; need && entry->is_expected; need = need->next)
            entry_link(&fix_of(&writer, need->entry)->dependents, entry, writer.arena);
    for (SchemaDifference *difference = first; difference; difference = difference->next) {
        if (!difference->expected || difference->state == SCHEMA_MISORDERED ||
            difference->state == SCHEMA_MISPLACED)
            continue;
        difference->is_manual = difference->expected->is_manual;
        fix_of(&writer, difference->expected)->difference = difference;
        if (difference->state == SCHEMA_MISSING)
            mark_absent(&writer, difference->expected, difference);
    }
    list_attached(&writer, target);
    write_extras(&writer, &findings->differences);
    for (FixPhase phase = 0; phase < FIX_PHASE_COUNT; phase++)
        write_phase(&writer, top, phase);
    write_moves(&writer, &findings->differences);
    for (SchemaDifference *difference = first; difference; difference = difference->next)
        give_hint(difference);
    map_free(&writer.fixes);
}
