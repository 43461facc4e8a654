#include "admin/schema_diff/difference.h"

#include "common/buffer.h"
#include "common/pg/quote.h"

SchemaDifference *differences_add(SchemaDifferences *list, const SchemaDifference *fields,
                                  Arena *arena)
{
    SchemaDifference *difference = arena_copy(arena, fields, sizeof *fields);
    *(list->last ? &list->last->next : &list->first) = difference;
    list->last = difference;
    list->count++;
    return difference;
}

const char *difference_message(const SchemaDifference *difference, Arena *arena)
{
    switch (difference->state) {
    case SCHEMA_MISSING:
        return arena_format(arena, "%s is missing", difference->title);
    case SCHEMA_MISNAMED:
        return arena_format(arena, "%s is named %s on the target", difference->title,
                            difference->actual->sql_name);
    case SCHEMA_MISPLACED:
        return arena_format(arena, "%s belongs in schema %s", difference->title,
                            quote_name_label(arena, difference->expected->stream_name.schema));
    case SCHEMA_MISORDERED:
        return arena_format(arena, "%s has its %s in another order", difference->title,
                            entry_child(difference->expected, "label") ? "labels" : "columns");
    case SCHEMA_EXTRA:
        return arena_format(arena, "%s is only on the target", difference->title);
    case SCHEMA_LEFT_OUT:
        return arena_format(arena, "%s is left out", difference->title);
    case SCHEMA_DIFFERENT:
        break;
    }
    return arena_format(arena, "%s differs", difference->title);
}

bool findings_has_left_out(const SchemaFindings *findings)
{
    for (const SchemaDifference *item = findings->tolerated.first; item; item = item->next)
        if (item->state == SCHEMA_LEFT_OUT)
            return true;
    return false;
}

const char *findings_script(const SchemaFindings *findings, Arena *arena)
{
    if (!findings->script)
        return "";
    Buffer text = {0};
    buffer_add_string(&text, "SET client_encoding = 'UTF8';\n"
                             "SET search_path = '';\n"
                             "SET standard_conforming_strings = on;\n"
                             "SET check_function_bodies = off;\n");
    for (const FixStatement *statement = findings->script; statement; statement = statement->next)
        buffer_format(&text, "%s;\n", statement->sql);
    buffer_add_string(&text, "RESET search_path;\n");
    const char *script = arena_string(arena, buffer_string(&text));
    buffer_free(&text);
    return script;
}

json_t *differences_json(const SchemaDifferences *list)
{
    static const char *const states[] = {
        [SCHEMA_MISSING] = "missing",       [SCHEMA_DIFFERENT] = "different",
        [SCHEMA_MISNAMED] = "misnamed",     [SCHEMA_MISPLACED] = "misplaced",
        [SCHEMA_MISORDERED] = "misordered", [SCHEMA_EXTRA] = "extra",
        [SCHEMA_LEFT_OUT] = "left out"};
    json_t *array = json_array();
    for (const SchemaDifference *item = list->first; item; item = item->next)
        json_array_append_new(
            array, json_pack("{ss ss ss ss? ss? ss? ss?}", "object", item->title, "kind",
                             (item->expected ? item->expected : item->actual)->kind, "state",
                             states[item->state], "source", item->expected_value, "target",
                             item->actual ? item->actual->value : NULL, "hint", item->hint, "sql",
                             item->sql));
    return array;
}

json_t *findings_json(const SchemaFindings *findings)
{
    Arena arena = {0};
    json_t *object =
        json_pack("{sb so so ss}", "equal", !findings->differences.count, "differences",
                  differences_json(&findings->differences), "tolerated",
                  differences_json(&findings->tolerated), "sql", findings_script(findings, &arena));
    arena_free(&arena);
    return object;
}
