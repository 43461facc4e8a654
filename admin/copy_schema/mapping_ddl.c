#include "admin/copy_schema/mapping_ddl.h"

#include "admin/schema_diff/renaming.h"
#include "common/pg/quote.h"
#include "rules/transform.h"

#include <stdarg.h>
#include <string.h>

typedef struct {
    LcrNames *statements;
    Arena *arena;
    const char *table;     /* Quoted. */
    LcrNames text_columns; /* By their names on the source. */
} MappingDdl;

__attribute__((format(printf, 2, 3))) static void add_statement(const MappingDdl *ddl,
                                                                const char *format, ...)
{
    Buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    *ddl->statements = lcr_names_with(*ddl->statements,
                                      arena_string(ddl->arena, buffer_string(&text)), ddl->arena);
    buffer_free(&text);
}

static void edit_column(const MappingDdl *ddl, const TransformStep *edit, const char *column,
                        bool is_text)
{
    const char *name = quote_name(ddl->arena, column);
    const char *new_name = transform_step_column_name(edit, column);
    bool is_masked = edit->kind == TRANSFORM_MASK && lcr_names_include(edit->columns, column);
    if (!new_name)
        add_statement(ddl, "ALTER TABLE %s DROP COLUMN IF EXISTS %s CASCADE", ddl->table, name);
    else if (strcmp(new_name, column) != 0)
        add_statement(ddl, "ALTER TABLE %s RENAME COLUMN %s TO %s", ddl->table, name,
                      quote_name(ddl->arena, new_name));
    else if (is_masked && edit->key && is_text)
        add_statement(ddl, "ALTER TABLE %s ALTER %s DROP DEFAULT", ddl->table, name);
    else if (is_masked && edit->key)
        add_statement(
            ddl,
            "ALTER TABLE %s ALTER %s DROP IDENTITY IF EXISTS, ALTER %s DROP DEFAULT, ALTER %s TYPE "
            "text",
            ddl->table, name, name, name);
    else if (is_masked && !edit->value)
        add_statement(ddl, "ALTER TABLE %s ALTER %s DROP NOT NULL", ddl->table, name);
}

static LcrNames names_after(const TransformStep *edit, LcrNames columns, Arena *arena)
{
    LcrNames after = {0};
    for (size_t i = 0; i < columns.count; i++) {
        const char *name = transform_step_column_name(edit, columns.names[i]);
        if (name)
            after = lcr_names_with(after, name, arena);
    }
    return after;
}

static void edit_columns(const MappingDdl *ddl, const TableMapping *mapping,
                         const Destination *destination)
{
    Lcr sample = policy_sample(&mapping->table, "", ddl->arena);
    LcrNames text_columns = ddl->text_columns;
    Error ignored;
    for (size_t stage = 0; stage < TABLE_MAPPING_STAGES; stage++) {
        for (const TransformStep *edit = destination->rules[stage]->steps; edit;
             edit = edit->next) {
            LcrNames columns = lcr_copy_begin(&sample)->columns;
            for (size_t i = 0; i < columns.count; i++)
                edit_column(ddl, edit, columns.names[i],
                            lcr_names_include(text_columns, columns.names[i]));
            text_columns = names_after(edit, text_columns, ddl->arena);
            if (edit->kind == TRANSFORM_ADD)
                add_statement(ddl, "ALTER TABLE %s ADD COLUMN %s text", ddl->table,
                              quote_name(ddl->arena, edit->columns.names[0]));
            transform_step(edit, &sample, ddl->arena, &ignored);
        }
    }
}

/* With `moves`, the dumped table itself becomes the destination; otherwise a copy of it does. */
static void create_destination(const TableMapping *mapping, const Destination *destination,
                               bool moves, MappingDdl *ddl)
{
    LcrTable from = mapping->table.name;
    const char *source = quote_table(ddl->arena, from.schema, from.table);
    const char *schema = quote_name(ddl->arena, destination->name.schema);
    bool changes_schema = strcmp(from.schema, destination->name.schema) != 0;
    ddl->table = quote_table(ddl->arena, destination->name.schema, destination->name.table);
    if (changes_schema)
        add_statement(ddl, "CREATE SCHEMA IF NOT EXISTS %s", schema);
    if (!moves)
        add_statement(ddl, "CREATE TABLE %s (LIKE %s INCLUDING ALL)", ddl->table, source);
    if (moves && strcmp(from.table, destination->name.table) != 0)
        add_statement(ddl, "ALTER TABLE %s RENAME TO %s", source,
                      quote_name(ddl->arena, destination->name.table));
    if (moves && changes_schema)
        add_statement(ddl, "ALTER TABLE %s SET SCHEMA %s",
                      quote_table(ddl->arena, from.schema, destination->name.table), schema);
    /* A partition's columns are its parent's. */
    if (!mapping->table.ancestor_count)
        edit_columns(ddl, mapping, destination);
}

void mapping_ddl_for_table(const TableMapping *mapping, LcrNames text_columns, LcrNames *statements,
                           Arena *arena)
{
    MappingDdl ddl = {.statements = statements, .arena = arena, .text_columns = text_columns};
    /* The dumped table becomes one destination. The others are created from it first. */
    const Destination *moved = table_mapping_main_destination(mapping);
    for (const Destination *destination = mapping->destinations; destination;
         destination = destination->next)
        if (destination != moved)
            create_destination(mapping, destination, false, &ddl);
    if (moved)
        create_destination(mapping, moved, true, &ddl);
}

static bool conflicts_with_hmac(const CatalogEntry *entry)
{
    for (const EntryLink *need = entry->needs; need; need = need->next)
        if (need->entry->is_hashed && entry->is_left_out)
            return true;
    return false;
}

/* The dump may have failed to create it, and an earlier statement may have dropped it. */
static void drop_if_exists(const MappingDdl *ddl, const Renaming *renaming,
                           const CatalogEntry *entry)
{
    bool is_action = entry_is(entry, "constraint") || entry_is(entry, "column");
    const char *clause = renaming_apply_to_dump(renaming, entry->drop);
    if (is_action)
        clause += strlen("ALTER TABLE ") + strlen(entry->parent->label) + 1;
    int keywords = (int)(strlen("DROP ") + strlen(entry->kind));
    add_statement(ddl, "%s%.*s IF EXISTS%s CASCADE",
                  is_action
                      ? arena_format(ddl->arena, "ALTER TABLE IF EXISTS %s ", entry->parent->label)
                      : "",
                  keywords, clause, clause + keywords);
}

void mapping_ddl_for_hashed_columns(const Catalog *source, const Catalog *target,
                                    LcrNames *statements, Arena *arena)
{
    MappingDdl ddl = {.statements = statements, .arena = arena};
    Renaming renaming = renaming_new(source);
    for (const CatalogEntry *root = source->top.children; root; root = root->next) {
        /* What the target had before is not the dump's. */
        if (catalog_find_name(target, root->kind, renaming_dumped_name(root)))
            continue;
        for (const CatalogEntry *entry = root; entry; entry = entry_walk(root, entry))
            if (!entry_is_property(entry) && entry->drop && !entry->is_inherited &&
                !entry_is(entry, "table") && !entry_is(root, "foreign table") &&
                conflicts_with_hmac(entry))
                drop_if_exists(&ddl, &renaming, entry);
    }
    renaming_free(&renaming);
}
