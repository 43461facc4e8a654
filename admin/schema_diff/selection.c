#include "admin/schema_diff/selection.h"

#include "common/pg/quote.h"
#include "common/text.h"
#include "rules/mask.h"
#include "rules/transform.h"

typedef struct {
    const Selection *selection;
    Catalog *source;
    const Catalog *target;
    Arena *arena;
    Map mappings; /* By the table's name. */
} Selector;

/*
 * What the rules pass
 */

static bool passes_ddl(const Selection *selection, LcrTable name)
{
    Lcr probe = {.op = LCR_DDL,
                 .header.source = selection->pipeline,
                 .schema = name.schema,
                 .table = name.table};
    for (size_t stage = 0; stage < TABLE_MAPPING_STAGES; stage++) {
        const Rule *rule =
            policy_find_ddl_rule(&selection->rules[stage], &(TableDef){.name = name}, &probe);
        if (!rule || rule->negative || !rule->execute)
            return false;
    }
    return true;
}

/* Whether the rules pass a relation of that name, whose name they may change. No table has an empty
 * name, so only a rule for a whole schema matches that, and only a global one an empty schema. */
static bool passes(const Selection *selection, LcrTable *name, Arena *arena)
{
    TableMapping mapping = table_mapping_plan(selection->rules, selection->pipeline,
                                              &(TableDef){.name = *name}, arena);
    if (!mapping.destinations)
        return passes_ddl(selection, *name);
    if (*name->table || !*mapping.destinations->name.table)
        *name = mapping.destinations->name;
    return true;
}

bool selection_is_whole_database(const Selection *selection, Arena *arena)
{
    LcrTable anything = {.schema = "", .table = ""};
    if (!passes(selection, &anything, arena) || *anything.schema)
        return false;
    for (size_t i = 0; i < selection->mapping_count; i++) {
        const TableMapping *mapping = &selection->mappings[i];
        const Destination *only = mapping->destinations;
        if (!only || only->next || !table_mapping_is_plain(mapping, only) ||
            !text_same(only->owned, "true") || only->rules[STAGE_CAPTURE]->steps ||
            only->rules[STAGE_APPLY]->steps)
            return false;
    }
    return true;
}

bool selection_is_own_role(const char *role)
{
    return role && (text_same(role, "millrace") ||
                    strncmp(role + (*role == '"'), "millrace_", strlen("millrace_")) == 0);
}

/*
 * Tables and their columns
 */

static void place_column(CatalogEntry *column, const Destination *destination)
{
    const char *name = column->name.table;
    for (size_t stage = 0; stage < TABLE_MAPPING_STAGES; stage++) {
        for (const TransformStep *step = destination->rules[stage]->steps; step && name;
             step = step->next) {
            if (mask_covers(step, name)) {
                column->is_masked = true;
                column->is_hashed = mask_is_hmac(step);
            }
            name = transform_step_column_name(step, name);
        }
    }
    column->is_left_out = name == NULL;
    column->new_name.table = name ? name : column->name.table;
    column->is_lenient = column->is_masked;
    /* It may have been generated from the new names. */
    CatalogEntry *not_null_name = entry_child(column, "NOT NULL constraint name");
    if (not_null_name)
        not_null_name->is_optional = column->parent->ignores_names || column->is_masked ||
                                     !text_same(name, column->name.table);
}

static bool is_text(const CatalogEntry *column)
{
    static const char collated[] = "text COLLATE ";
    return column->value && !column->shape &&
           (text_same(column->value, "text") ||
            strncmp(column->value, collated, strlen(collated)) == 0);
}

/* Gives a column the type text, where the rules make its values. The target may choose another. */
static void define_as_text(CatalogEntry *column, Arena *arena)
{
    const char *name = quote_name(arena, column->name.table);
    column->is_retyped = !is_text(column);
    if (!column->is_retyped) {
        column->value = column->alter = NULL;
        return;
    }
    column->value = column->shape = column->probe = column->alter = NULL;
    column->needs = NULL;
    column->is_lenient = true;
    if (column->definition)
        column->definition = arena_format(arena, "%s text", name);
    if (column->create)
        column->create =
            arena_format(arena, "ALTER TABLE %s ADD COLUMN %s text", column->parent->label, name);
}

static bool has_column(const CatalogEntry *table, const char *name)
{
    for (const CatalogEntry *child = table->children; child; child = child->next)
        if (entry_is(child, "column") && !child->is_left_out &&
            text_same(child->new_name.table, name))
            return true;
    return false;
}

static void add_rule_columns(CatalogEntry *table, Arena *arena)
{
    LcrNames columns = table->destination->columns;
    bool is_partition = entry_child(table, "partition bound") != NULL;
    for (size_t i = 0; i < columns.count; i++) {
        if (table->destination->origins[i] || has_column(table, columns.names[i]))
            continue;
        LcrTable name = {.table = columns.names[i]};
        CatalogEntry fields = {.kind = "column",
                               .label = arena_format(arena, "%s.%s", table->label,
                                                     quote_name_label(arena, name.table)),
                               .identity = "",
                               .name = name,
                               .new_name = name,
                               .definition = is_partition ? NULL : "",
                               .create = is_partition ? NULL : "",
                               .is_inherited = is_partition};
        define_as_text(entry_add(table, &fields, arena), arena);
    }
}

static void place_table(CatalogEntry *table, const Destination *destination, Arena *arena)
{
    table->destination = destination;
    table->new_name = destination->name;
    table->ignores_names = table->is_split || !lcr_same_table(table->name, destination->name);
    /* A table that several sources feed has keys that tell their rows apart. */
    bool is_shared = !text_same(destination->owned, "true");
    for (CatalogEntry *child = table->children; child; child = child->next) {
        if (entry_is(child, "column"))
            place_column(child, destination);
        if (entry_is(child, "index"))
            child->new_name.schema = destination->name.schema;
        if (child->is_hashed)
            define_as_text(child, arena);
        child->is_optional |= is_shared && child->restricts_other_rows;
        /* The statements that tune an index have its name. */
        for (CatalogEntry *part = child->children; part && child->rename; part = part->next)
            part->is_optional |= part->is_tuning && table->ignores_names;
    }
    add_rule_columns(table, arena);
}

static CatalogEntry *copy_tree(CatalogEntry *entry, CatalogEntry *parent, Map *copies, Arena *arena)
{
    CatalogEntry *copy = entry_add(parent, entry, arena);
    map_put(copies, (uintptr_t)entry)->pointer = copy;
    for (CatalogEntry *child = entry->children; child; child = child->next)
        copy_tree(child, copy, copies, arena);
    return copy;
}

/* Within the copy, what needed a part of the table needs the copy's. */
static CatalogEntry *copy_table(CatalogEntry *table, Arena *arena)
{
    Map copies = {0};
    CatalogEntry *copy = copy_tree(table, table->parent, &copies, arena);
    for (CatalogEntry *entry = copy; entry; entry = entry_walk(copy, entry)) {
        const EntryLink *needs = entry->needs;
        for (entry->needs = NULL; needs; needs = needs->next) {
            CatalogEntry *own = map_get(&copies, (uintptr_t)needs->entry).pointer;
            entry_link(&entry->needs, own ? own : needs->entry, arena);
        }
    }
    map_free(&copies);
    return copy;
}

static void select_table(Selector *selector, CatalogEntry *table)
{
    const Selection *selection = selector->selection;
    const TableMapping *mapping =
        map_get(&selector->mappings, entry_name_hash("table", table->name)).pointer;
    if (!mapping) {
        /* It was created after the mappings were made, and so has no rules of its own yet. */
        table->is_selected =
            !selection->chosen && passes(selection, &table->new_name, selector->arena);
        table->is_left_out = !table->is_selected;
        return;
    }
    const Destination *main = table_mapping_main_destination(mapping);
    /* A handler may take the rows of a table that the target lacks. */
    if (!main || (main->is_handled && !catalog_find_name(selector->target, "table", main->name))) {
        table->is_left_out = true;
        return;
    }
    table->is_selected = !selection->chosen || selection->chosen[mapping - selection->mappings];
    table->mapping = mapping;
    table->is_split = mapping->destinations->next != NULL;
    for (const Destination *other = mapping->destinations; other; other = other->next)
        if (other != main)
            place_table(copy_table(table, selector->arena), other, selector->arena);
    place_table(table, main, selector->arena);
}

/* A table that is not replicated is still needed if one of its partitions is. */
static void select_parents(const CatalogEntry *table)
{
    for (const EntryLink *need = table->needs; need; need = need->next) {
        if (!entry_is(need->entry, "table") || need->entry->is_selected)
            continue;
        need->entry->is_selected = true;
        need->entry->is_left_out = false;
        select_parents(need->entry);
    }
}

/*
 * Other objects
 */

/* Under rename_schema the stream addresses an object in the new schema. One that the target has in
 * the old schema is compared there, so that its place is the only difference, and not also each
 * column and view that uses it. */
static void choose_name(const Selector *selector, CatalogEntry *entry, LcrTable renamed)
{
    entry->stream_name = renamed;
    if (catalog_find_name(selector->target, entry->kind, renamed) ||
        !catalog_find_name(selector->target, entry->kind, entry->name))
        entry->new_name = renamed;
    else
        entry->is_misplaced = text_same(renamed.table, entry->name.table);
}

static bool is_partition_of_selected(const CatalogEntry *entry)
{
    for (const EntryLink *need = entry->needs; need; need = need->next)
        if (entry_is(need->entry, "table") && need->entry->is_selected)
            return entry_is(entry, "foreign table");
    return false;
}

static const CatalogEntry *find_owned_sequence(const Catalog *catalog, const CatalogEntry *column)
{
    const CatalogEntry *table = catalog_find_name(catalog, "table", column->parent->new_name);
    for (const CatalogEntry *entry = catalog->top.children; table && entry; entry = entry->next)
        if (entry->owner_column && entry->owner_column->parent == table &&
            text_same(entry->owner_column->name.table, column->new_name.table))
            return entry;
    return NULL;
}

static void select_owned_sequence(const Selector *selector, CatalogEntry *sequence)
{
    const CatalogEntry *column = sequence->owner_column;
    const CatalogEntry *table = column->parent;
    sequence->is_selected = table->is_selected && !column->is_left_out && !column->is_masked;
    if (!table->ignores_names && text_same(column->name.table, column->new_name.table))
        return;
    /* Its name may have been generated from the new names. */
    const CatalogEntry *found = find_owned_sequence(selector->target, column);
    sequence->new_name =
        found ? found->name
              : (LcrTable){.schema = table->new_name.schema, .table = sequence->name.table};
}

static void select_other(Selector *selector, CatalogEntry *entry)
{
    const Selection *selection = selector->selection;
    bool has_own_rules = entry_is_relation(entry) || entry_is(entry, "sequence");
    LcrTable name = {.schema = entry->name.schema ? entry->name.schema : "",
                     .table = has_own_rules ? entry->name.table : ""};
    bool is_passed = passes(selection, &name, selector->arena) || is_partition_of_selected(entry);
    entry->is_selected = is_passed && !selection->chosen;
    entry->is_left_out = !is_passed && entry_is_relation(entry);
    if (entry_is(entry, "schema")) {
        entry->new_name.schema = name.schema;
        if (!text_same(name.schema, entry->name.schema))
            entry->label = entry->identity = quote_name_label(selector->arena, name.schema);
    } else if (entry->name.table) {
        name.table = has_own_rules ? name.table : entry->name.table;
        choose_name(selector, entry, name);
    }
}

static void select_database(const Selection *selection, CatalogEntry *database)
{
    database->is_selected = true;
    database->is_lenient = !selection->is_whole_database || selection->chosen;
    for (CatalogEntry *child = database->children; child; child = child->next)
        child->is_optional |=
            database->is_lenient && !entry_is(child, "encoding") && !entry_is(child, "collation");
}

static void select_top_level(Selector *selector)
{
    CatalogEntry *first = selector->source->top.children;
    for (CatalogEntry *entry = first; entry; entry = entry->next)
        if (entry_is(entry, "table") && !entry->destination)
            select_table(selector, entry);
    for (CatalogEntry *entry = first; entry; entry = entry->next)
        if (entry_is(entry, "table") && entry->is_selected)
            select_parents(entry);
    for (CatalogEntry *entry = first; entry; entry = entry->next) {
        if (entry_is(entry, "database"))
            select_database(selector->selection, entry);
        else if (entry->owner_column)
            select_owned_sequence(selector, entry);
        else if (!entry_is(entry, "table") && !entry_is(entry, "role"))
            select_other(selector, entry);
        if (entry_is(entry, "sequence") && selector->selection->is_pair)
            entry_child(entry, "range")->is_optional = true;
    }
}

/*
 * What is left out, and what is expected
 */

/* Whether the entry makes no sense once a column that it needs is masked. An HMAC keeps values
 * distinct, but makes them text. */
static bool is_undone_by_mask(const CatalogEntry *entry, const CatalogEntry *column)
{
    if (entry->is_key)
        return !column->is_hashed;
    bool only_reads = entry_is_relation(entry) || entry_is(entry, "policy") ||
                      entry_is(entry, "trigger") || entry_is(entry, "rule") ||
                      entry_is_routine(entry);
    return column->is_retyped || !only_reads;
}

static bool is_left_out(CatalogEntry *entry)
{
    if (entry->is_visited || entry->is_left_out || !entry->parent)
        return entry->is_left_out;
    entry->is_visited = true;
    entry->is_left_out =
        is_left_out(entry->parent) || (entry->parent->is_masked && !entry->privilege);
    for (const EntryLink *need = entry->needs; need && !entry->is_left_out; need = need->next) {
        CatalogEntry *needed = need->entry;
        /* A column's rows arrive whatever its type is. */
        if (entry_is(entry, "column") && needed->parent != entry->parent)
            continue;
        entry->is_left_out =
            is_left_out(needed) || (needed->is_masked && is_undone_by_mask(entry, needed)) ||
            (entry_root(needed)->is_split && entry_root(needed) != entry_root(entry));
        entry->lacks = entry->is_left_out ? needed : NULL;
    }
    return entry->is_left_out;
}

/* The grants and settings of the pipeline's own roles are each side's own business. */
static bool is_pipelines_own(const Selector *selector, const CatalogEntry *entry)
{
    if (selection_is_own_role(entry->role))
        return true;
    if (!text_same(entry->role, selector->selection->source_login))
        return false;
    for (const CatalogEntry *role = selector->target->top.children; role; role = role->next)
        if (entry_is(role, "role") && text_same(role->label, entry->role))
            return false;
    return true;
}

static void expect(const Selector *selector, CatalogEntry *entry)
{
    if (entry->is_expected || entry->is_optional || is_left_out(entry) ||
        (entry->role && is_pipelines_own(selector, entry)))
        return;
    entry->is_expected = true;
    for (const EntryLink *need = entry->needs; need; need = need->next)
        if (!entry_is_relation(entry_root(need->entry)))
            expect(selector, entry_root(need->entry));
    for (CatalogEntry *child = entry->children; child; child = child->next)
        expect(selector, child);
}

/* Returns the entry of a schema that holds something expected. If the rules do not pass that schema
 * as a whole, it may serve others too, so the target may grant more on it. */
static CatalogEntry *expect_schema(const Selector *selector, const char *name)
{
    LcrTable key = {.schema = name};
    CatalogEntry *schema = catalog_find_name(selector->source, "schema", key);
    if (schema && text_same(schema->new_name.schema, name)) {
        for (CatalogEntry *child = schema->children; child && !schema->is_expected;
             child = child->next)
            child->is_optional |= child->is_default_privilege || entry_is(child, "comment");
        schema->is_lenient |= !schema->is_expected;
        expect(selector, schema);
        return schema;
    }
    const char *label = quote_name_label(selector->arena, name);
    CatalogEntry fields = {.kind = "schema",
                           .label = label,
                           .identity = label,
                           .name = key,
                           .new_name = key,
                           .create = arena_format(selector->arena, "CREATE SCHEMA %s",
                                                  quote_name(selector->arena, name)),
                           .is_expected = true,
                           .is_lenient = true};
    return entry_add(&selector->source->top, &fields, selector->arena);
}

static void expect_schemas(const Selector *selector)
{
    Map schemas = {0}; /* By their names on the target. */
    CatalogEntry *first = selector->source->top.children;
    for (CatalogEntry *entry = first; entry; entry = entry->next)
        if (entry->is_expected && entry_is(entry, "schema"))
            map_put(&schemas, hash_string(entry->new_name.schema, 0))->pointer = entry;
    for (CatalogEntry *entry = first; entry; entry = entry->next) {
        const char *name = entry->is_misplaced ? entry->stream_name.schema : entry->new_name.schema;
        /* The source has no entry for pg_catalog, nor for a schema that an extension has made. */
        if (!entry->is_expected || !name || entry_is(entry, "schema") ||
            !catalog_find_name(selector->source, "schema",
                               (LcrTable){.schema = entry->name.schema}))
            continue;
        MapValue *schema = map_put(&schemas, hash_string(name, 0));
        if (!schema->pointer)
            schema->pointer = expect_schema(selector, name);
        entry_link(&entry->needs, schema->pointer, selector->arena);
    }
    map_free(&schemas);
}

void selection_apply(const Selection *selection, Catalog *source, const Catalog *target)
{
    Selector selector = {
        .selection = selection, .source = source, .target = target, .arena = source->arena};
    for (size_t i = 0; i < selection->mapping_count; i++)
        map_put(&selector.mappings, entry_name_hash("table", selection->mappings[i].table.name))
            ->pointer = (void *)&selection->mappings[i];
    select_top_level(&selector);
    for (CatalogEntry *entry = source->top.children; entry; entry = entry->next)
        if (entry->is_selected)
            expect(&selector, entry);
    /* The dump also creates what is not selected, so copy-schema must know this of that too. */
    for (CatalogEntry *entry = source->top.children; entry; entry = entry_walk(&source->top, entry))
        is_left_out(entry);
    expect_schemas(&selector);
    map_free(&selector.mappings);
}
