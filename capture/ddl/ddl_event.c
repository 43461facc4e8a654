#include "capture/ddl/ddl_event.h"

#include "common/format/lcr_text.h"

#include <jansson.h>
#include <stdlib.h>

enum { REWRITTEN_FOR_DEFAULT = 2, REWRITTEN_FOR_TYPE = 4 };

static const char *text_in(const json_t *object, const char *field, Arena *arena)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? arena_string(arena, text) : NULL;
}

static uint32_t number_in(const json_t *object, const char *field)
{
    return (uint32_t)json_integer_value(json_object_get(object, field));
}

/* The JSON of a field, or "". */
static const char *json_in(const json_t *object, const char *field, Arena *arena)
{
    char *json = json_dumps(json_object_get(object, field), JSON_COMPACT);
    const char *copy = arena_string(arena, json ? json : "");
    free(json);
    return copy;
}

/* NULL names if the field is absent. */
static LcrNames names_in(const json_t *object, const char *field, Arena *arena)
{
    return json_is_array(json_object_get(object, field))
               ? table_def_parse_names(json_in(object, field, arena), arena)
               : (LcrNames){0};
}

static EventColumns columns_in(const json_t *object, Arena *arena)
{
    LcrNames names = names_in(object, "columns", arena);
    EventColumns columns = {.names = names,
                            .attnums = ARENA_NEW(arena, size_t, names.count),
                            .is_dropped = ARENA_NEW(arena, bool, names.count)};
    const json_t *attnums = json_object_get(object, "attnums");
    const json_t *dropped = json_object_get(object, "dropped");
    for (size_t i = 0; i < names.count; i++) {
        columns.attnums[i] = (size_t)json_integer_value(json_array_get(attnums, i));
        columns.is_dropped[i] = json_is_true(json_array_get(dropped, i));
    }
    return columns;
}

static TableDef table_def_in(const json_t *object, const char *field, Arena *arena)
{
    return table_def_parse(json_in(object, field, arena), arena);
}

static TypeUsers users_in(const json_t *object, Arena *arena)
{
    const json_t *list = json_object_get(object, "users");
    TypeUsers users = {.items = ARENA_NEW(arena, TypeUser, json_array_size(list)),
                       .count = json_array_size(list)};
    for (size_t i = 0; i < users.count; i++) {
        const json_t *item = json_array_get(list, i);
        users.items[i] = (TypeUser){.relid = number_in(item, "relid"),
                                    .table_def = table_def_in(item, "outline", arena),
                                    .columns = columns_in(item, arena)};
    }
    return users;
}

static References references_in(const json_t *object, const char *field, Arena *arena)
{
    const json_t *list = json_object_get(object, field);
    References references = {.items = ARENA_NEW(arena, Reference, json_array_size(list))};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        Reference reference = {.table_def = table_def_in(item, "outline", arena),
                               .is_foreign = json_is_true(json_object_get(item, "is_foreign")),
                               .is_temporary = json_is_true(json_object_get(item, "is_temporary")),
                               .foreign_key = text_in(item, "foreign_key", arena),
                               .columns = names_in(item, "columns", arena),
                               .shown = names_in(item, "shown", arena)};
        if (table_def_exists(&reference.table_def))
            references.items[references.count++] = reference;
    }
    return references;
}

static void read_references(const json_t *facts, DdlEvent *event, Arena *arena)
{
    event->reads = references_in(facts, "reads", arena);
    event->referred = references_in(facts, "referred", arena);
    event->linked = references_in(facts, "linked", arena);
    event->models = references_in(facts, "models", arena);
    event->parents = references_in(facts, "parents", arena);
    const json_t *granted = json_object_get(facts, "granted");
    event->granted_count = json_array_size(granted);
    event->granted = ARENA_NEW(arena, GrantedRelation, event->granted_count);
    for (size_t i = 0; i < event->granted_count; i++) {
        const json_t *item = json_array_get(granted, i);
        event->granted[i] = (GrantedRelation){.name = {.schema = text_in(item, "schema", arena),
                                                       .table = text_in(item, "table", arena)},
                                              .reads = references_in(item, "reads", arena),
                                              .users = users_in(item, arena)};
    }
}

/* Each statement has the event's fields, but for those that it sets itself. */
static bool read_definition(json_t *facts, DdlEvent *event, Arena *arena)
{
    const json_t *list = json_object_get(facts, "definition");
    event->if_left_out = table_def_in(facts, "if_left_out", arena);
    event->if_ruled = json_is_true(json_object_get(facts, "if_ruled"));
    event->if_partial = json_is_true(json_object_get(facts, "if_partial"));
    event->definition_count = json_array_size(list);
    event->definition = ARENA_NEW(arena, Lcr, event->definition_count);
    bool ok = true;
    for (size_t i = 0; ok && i < event->definition_count; i++) {
        Error ignored;
        Lcr *statement = &event->definition[i];
        json_t *fields = json_copy(facts);
        ok = json_object_update(fields, json_array_get(list, i)) == 0 &&
             lcr_from_json(fields, arena, statement, &ignored) && statement->op == LCR_DDL &&
             lcr_check(statement, &ignored);
        json_decref(fields);
    }
    return ok;
}

static void read_types(const json_t *facts, DdlEvent *event, Arena *arena)
{
    event->users = users_in(facts, arena);
    const json_t *types = json_object_get(facts, "new_types");
    event->new_type_count = json_array_size(types);
    event->new_types = ARENA_NEW(arena, NewType, event->new_type_count);
    for (size_t i = 0; i < event->new_type_count; i++) {
        const json_t *item = json_array_get(types, i);
        event->new_types[i] = (NewType){.name = text_in(item, "name", arena),
                                        .definition = text_in(item, "sql", arena),
                                        .columns = names_in(item, "columns", arena)};
    }
}

static void read_related_tables(const json_t *list, DdlEvent *event, Arena *arena)
{
    event->related_count = json_array_size(list);
    event->related = ARENA_NEW(arena, RelatedTable, event->related_count);
    for (size_t i = 0; i < event->related_count; i++) {
        const json_t *item = json_array_get(list, i);
        uint32_t reasons = number_in(item, "rewritten");
        event->related[i] = (RelatedTable){.relid = number_in(item, "relid"),
                                           .name = {.schema = text_in(item, "schema", arena),
                                                    .table = text_in(item, "table", arena)},
                                           .is_rewritten = reasons != 0,
                                           .is_filled = reasons & REWRITTEN_FOR_DEFAULT,
                                           .is_converted = reasons & REWRITTEN_FOR_TYPE,
                                           .published_by = names_in(item, "published_by", arena)};
    }
}

static void read_skipped_relations(const json_t *list, DdlEvent *event, Arena *arena)
{
    event->skipped_relation_count = json_array_size(list);
    event->skipped_relations = ARENA_NEW(arena, SkippedRelation, event->skipped_relation_count);
    for (size_t i = 0; i < event->skipped_relation_count; i++) {
        const json_t *item = json_array_get(list, i);
        event->skipped_relations[i] =
            (SkippedRelation){.name = {.schema = text_in(item, "schema", arena),
                                       .table = text_in(item, "table", arena)},
                              .is_temporary = json_is_true(json_object_get(item, "is_temporary")),
                              .is_visible = json_is_true(json_object_get(item, "is_visible"))};
    }
}

/* Reads an object whose values are texts. */
static LcrRow read_texts(json_t *object, Arena *arena)
{
    LcrRow row = {.values = ARENA_NEW(arena, LcrValue, json_object_size(object))};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        row.values[row.count++] =
            (LcrValue){.name = arena_string(arena, name), .text = text_in(object, name, arena)};
    }
    return row;
}

static DdlResults read_results(const json_t *facts, Arena *arena)
{
    const json_t *list = json_object_get(facts, "constraints");
    DdlResults results = {.session_user = text_in(facts, "session_user", arena),
                          .index = text_in(facts, "index", arena),
                          .version = text_in(facts, "version", arena),
                          .constraints = ARENA_NEW(arena, NewConstraint, json_array_size(list)),
                          .temporary_columns = names_in(facts, "temporary_columns", arena),
                          .defaults = read_texts(json_object_get(facts, "defaults"), arena)};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *name = text_in(item, "name", arena);
        const char *type = text_in(item, "type", arena);
        if (name && type && *type)
            results.constraints[results.constraint_count++] = (NewConstraint){
                .name = name, .type = *type, .columns = names_in(item, "columns", arena)};
    }
    return results;
}

static bool read_facts(json_t *facts, DdlEvent *event, Arena *arena)
{
    Error ignored;
    if (!lcr_from_json(facts, arena, &event->lcr, &ignored))
        return false;
    event->capture = text_in(facts, "capture", arena);
    event->relid = number_in(facts, "relid");
    event->subject = table_def_in(facts, "outline", arena);
    event->is_own = json_is_true(json_object_get(facts, "is_own"));
    read_related_tables(json_object_get(facts, "relatives"), event, arena);
    event->sequence_owner = columns_in(facts, arena);
    LcrNames sequence = names_in(facts, "sequence", arena);
    if (sequence.count == 2)
        event->sequence_name = (LcrTable){.schema = sequence.names[0], .table = sequence.names[1]};
    event->bounded = table_def_parse_names(json_in(facts, "bounded", arena), arena);
    const json_t *partition = json_object_get(facts, "partition");
    event->partition = (Partition){.table = text_in(partition, "table", arena),
                                   .bounds = text_in(partition, "bounds", arena)};
    const json_t *conversion = json_object_get(facts, "conversion");
    event->conversion = (TypeConversion){.is_known = conversion != NULL,
                                         .varying = names_in(conversion, "varying", arena),
                                         .temporal = names_in(conversion, "temporal", arena),
                                         .textual = names_in(conversion, "textual", arena)};
    read_types(facts, event, arena);
    read_skipped_relations(json_object_get(facts, "strangers"), event, arena);
    event->schemas = read_texts(json_object_get(facts, "schemas"), arena);
    event->place = text_in(facts, "place", arena);
    event->ordinal = number_in(facts, "ordinal");
    event->results = read_results(facts, arena);
    read_references(facts, event, arena);
    if (!read_definition(facts, event, arena))
        return false;
    return event->lcr.op == LCR_DDL
               ? lcr_ddl(&event->lcr)->command != NULL
               : event->lcr.op == LCR_SEQUENCE && lcr_check(&event->lcr, &ignored);
}

DdlEvent ddl_event_read(DdlEventRow row, Arena *arena)
{
    DdlEvent event = {0};
    json_t *facts = row.facts.text ? json_loadb(row.facts.text, row.facts.length, 0, NULL) : NULL;
    if (!facts || !read_facts(facts, &event, arena))
        event =
            (DdlEvent){.lcr = {.op = LCR_DDL,
                               .as.ddl.command = "DDL",
                               .as.ddl.sql = "",
                               .as.ddl.problem = "the source's record of it is not understood"}};
    json_decref(facts);
    if (row.text.text)
        event.text = arena_text(arena, row.text.text, row.text.length);
    return event;
}
