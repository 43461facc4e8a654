#include "common/pg/table_def.h"

#include "common/sql.h"
#include "common/text.h"

#include <jansson.h>

enum { BPCHAR_OID = 1042, TYPMOD_HEADER = 4 };

/* The positions in each of "attributes", as table_def_storage.sql writes them. */
enum { AT_ATTNUM, AT_NAME, AT_IS_GENERATED, AT_TYPE, AT_TYPMOD, AT_TYPE_NAME };

static const char *text_at(const json_t *array, size_t index, Arena *arena)
{
    const char *text = json_string_value(json_array_get(array, index));
    return text ? arena_string(arena, text) : NULL;
}

static LcrTable table_of(const json_t *pair, Arena *arena)
{
    return (LcrTable){.schema = text_at(pair, 0, arena), .table = text_at(pair, 1, arena)};
}

static LcrNames names_of(const json_t *array, Arena *arena)
{
    LcrNames list = {.names = ARENA_NEW(arena, const char *, json_array_size(array)),
                     .count = json_array_size(array)};
    for (size_t i = 0; i < list.count; i++)
        list.names[i] = text_at(array, i, arena);
    return list;
}

static json_int_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

static void parse_attributes(TableDef *table_def, const json_t *attributes, Arena *arena)
{
    size_t count = json_array_size(attributes);
    table_def->column_defs = ARENA_NEW(arena, ColumnDef, count);
    table_def->generated.names = ARENA_NEW(arena, const char *, count);
    table_def->widths = ARENA_NEW(arena, size_t, table_def->columns.count);
    for (size_t i = 0; i < count; i++) {
        const json_t *attribute = json_array_get(attributes, i);
        ColumnDef column = {.name = text_at(attribute, AT_NAME, arena),
                            .attnum = (int)integer_at(attribute, AT_ATTNUM),
                            .type = (uint32_t)integer_at(attribute, AT_TYPE),
                            .typmod = (int32_t)integer_at(attribute, AT_TYPMOD),
                            .type_name = text_at(attribute, AT_TYPE_NAME, arena)};
        if (json_is_true(json_array_get(attribute, AT_IS_GENERATED)))
            table_def->generated.names[table_def->generated.count++] = column.name;
        else
            table_def->column_defs[table_def->column_def_count++] = column;
        size_t index = (size_t)column.attnum - 1;
        if (column.type == BPCHAR_OID && column.typmod > TYPMOD_HEADER &&
            index < table_def->columns.count)
            table_def->widths[index] = (size_t)(column.typmod - TYPMOD_HEADER);
    }
}

TableDef table_def_parse(const char *json, Arena *arena)
{
    json_t *object = json_loads(json, 0, NULL);
    const json_t *ancestors = json_object_get(object, "ancestors");
    const json_t *attributes = json_object_get(object, "attributes");
    const json_t *primary_key = json_object_get(object, "primary_key");
    const char *listed_by = json_string_value(json_object_get(object, "listed_by"));
    TableDef table_def = {
        .name = table_of(json_object_get(object, "name"), arena),
        .ancestors = ARENA_NEW(arena, LcrTable, json_array_size(ancestors)),
        .ancestor_count = json_array_size(ancestors),
        .columns = names_of(json_object_get(object, "columns"), arena),
        .key = names_of(json_object_get(object, "key"), arena),
        .partitioned = json_is_true(json_object_get(object, "partitioned")),
        .full = json_is_true(json_object_get(object, "full")),
        .listed_by = listed_by ? arena_string(arena, listed_by) : NULL,
        .is_unlogged = json_is_true(json_object_get(object, "unlogged")),
        .is_extensions = json_is_true(json_object_get(object, "extensions")),
        .is_configuration = json_is_true(json_object_get(object, "configuration")),
        .has_virtual = json_is_true(json_object_get(object, "virtual")),
        .filenode = (uint32_t)json_integer_value(json_object_get(object, "filenode")),
        .primary_key = {.columns = names_of(json_object_get(primary_key, "columns"), arena),
                        .is_deferrable = json_is_true(json_object_get(primary_key, "deferrable"))},
    };
    for (size_t i = 0; i < table_def.ancestor_count; i++)
        table_def.ancestors[i] = table_of(json_array_get(ancestors, i), arena);
    if (attributes)
        parse_attributes(&table_def, attributes, arena);
    json_decref(object);
    return table_def;
}

LcrNames table_def_parse_names(const char *json, Arena *arena)
{
    json_t *array = json_loads(json, 0, NULL);
    LcrNames names = names_of(array, arena);
    json_decref(array);
    return names;
}

LcrNames table_def_columns(const TableDef *table_def, Arena *arena)
{
    LcrNames live = {.names = ARENA_NEW(arena, const char *, table_def->columns.count)};
    for (size_t i = 0; i < table_def->columns.count; i++)
        if (table_def->columns.names[i])
            live.names[live.count++] = table_def->columns.names[i];
    return live;
}

const char *table_def_type_name(const TableDef *table_def, const char *column)
{
    for (size_t i = 0; column && i < table_def->column_def_count; i++)
        if (text_same(table_def->column_defs[i].name, column))
            return table_def->column_defs[i].type_name;
    return NULL;
}

Relation table_def_relation(const TableDef *table_def, Arena *arena)
{
    RelationColumn *columns = ARENA_NEW(arena, RelationColumn, table_def->column_def_count);
    for (size_t i = 0; i < table_def->column_def_count; i++) {
        const ColumnDef *column = &table_def->column_defs[i];
        columns[i] =
            (RelationColumn){.name = column->name,
                             .type = column->type,
                             .typmod = column->typmod,
                             .in_identity = lcr_names_include(table_def->key, column->name)};
    }
    return (Relation){.name = table_def->name,
                      .columns = columns,
                      .column_count = table_def->column_def_count,
                      .key = table_def->key};
}

LcrTableEntry table_def_entry(const TableDef *table_def)
{
    return (LcrTableEntry){.name = table_def->name,
                           .root =
                               table_def->ancestor_count ? table_def->ancestors[0] : (LcrTable){0}};
}

TableDefs table_def_of_entries(LcrTableList list, Arena *arena)
{
    TableDefs defs = {.tables = ARENA_NEW(arena, TableDef, list.count), .count = list.count};
    for (size_t i = 0; i < list.count; i++) {
        LcrTableEntry *entry = &list.entries[i];
        defs.tables[i] = (TableDef){.name = entry->name,
                                    .ancestors = &entry->root,
                                    .ancestor_count = entry->root.table != NULL};
    }
    return defs;
}

static bool read_one(Pg *pg, const char *sql, const char *const *args, Arena *arena,
                     TableDef *table_def, Error *err)
{
    PGresult *result = pg_query_prepared(pg, sql, args, err);
    if (!result)
        return false;
    *table_def = table_def_parse(PQntuples(result) ? pg_text(result, 0, "definition") : "", arena);
    PQclear(result);
    return true;
}

bool table_def_by_oid(Pg *pg, uint32_t relid, Arena *arena, TableDef *table_def, Error *err)
{
    return read_one(pg, sql_table_def_by_oid, PG_ARGS(pg_number(relid).text), arena, table_def,
                    err);
}

bool table_def_by_name(Pg *pg, LcrTable name, Arena *arena, TableDef *table_def, Error *err)
{
    return read_one(pg, sql_table_def_by_name, PG_ARGS(name.schema, name.table), arena, table_def,
                    err);
}

bool table_def_list(Pg *pg, Arena *arena, TableDefs *list, Error *err)
{
    PGresult *result = pg_query(pg, sql_table_def_list, NULL, err);
    if (!result)
        return false;
    *list = (TableDefs){.tables = ARENA_NEW(arena, TableDef, (size_t)PQntuples(result)),
                        .count = (size_t)PQntuples(result)};
    for (int i = 0; i < PQntuples(result); i++)
        list->tables[i] = table_def_parse(pg_text(result, i, "definition"), arena);
    PQclear(result);
    return true;
}
