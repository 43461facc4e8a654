#include "admin/verify/verified_table.h"

/* Returns how many tables the mapping gives, and stores them if `items` is set. */
static size_t list_mapping(const TableMapping *mapping, VerifiedTable *items)
{
    size_t count = 0;
    if (!table_def_has_rows(&mapping->table))
        return 0;
    VerifiedTable table = {
        .mapping = mapping, .table = mapping->label, .target_table = mapping->label};
    if (mapping->has_only_changes && items)
        *items = table;
    for (table.destination = mapping->destinations; table.destination;
         table.destination = table.destination->next, count++) {
        table.target_table = table.destination->label;
        if (items)
            items[count] = table;
    }
    return count + mapping->has_only_changes;
}

VerifiedTables verified_tables_list(const TableMapping *mappings, size_t count, const bool *chosen,
                                    Arena *arena)
{
    size_t most = 0;
    for (size_t i = 0; i < count; i++)
        most += list_mapping(&mappings[i], NULL);
    VerifiedTables tables = {.items = ARENA_NEW(arena, VerifiedTable, most)};
    for (size_t i = 0; i < count; i++)
        if (!chosen || chosen[i])
            tables.count += list_mapping(&mappings[i], tables.items + tables.count);
    return tables;
}

size_t verified_tables_count(VerifiedTables tables, VerifyState state)
{
    size_t count = 0;
    for (size_t i = 0; i < tables.count; i++)
        count += tables.items[i].state == state;
    return count;
}

const char *verify_state_name(VerifyState state)
{
    static const char *const names[] = {[VERIFY_EQUAL] = "equal",
                                        [VERIFY_DIFFERENT] = "different",
                                        [VERIFY_INCOMPLETE] = "incomplete",
                                        [VERIFY_SKIPPED] = "skipped",
                                        [VERIFY_FAILED] = "failed"};
    return names[state];
}

const char *verify_difference_name(DifferenceKind kind)
{
    static const char *const names[] = {[DIFFERENCE_MISSING] = "missing",
                                        [DIFFERENCE_EXTRA] = "extra",
                                        [DIFFERENCE_CHANGED] = "changed"};
    return names[kind];
}

static json_t *difference_json(const KeyDifference *difference)
{
    json_t *key = json_object();
    for (size_t i = 0; i < difference->columns.count; i++)
        json_object_set_new(key, difference->columns.names[i],
                            json_pack("s?", difference->values[i]));
    return json_pack("{ss so}", "kind", verify_difference_name(difference->kind), "key", key);
}

static json_t *table_json(const VerifiedTable *table)
{
    json_t *object =
        json_pack("{ss ss ss ss?}", "table", table->table, "target_table", table->target_table,
                  "state", verify_state_name(table->state), "reason", table->reason);
    if (table->reason)
        return object;
    json_t *keys = json_array();
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(keys, difference_json(&table->keys[i]));
    json_object_update_new(
        object, json_pack("{sI sI sb sI sI sI so}", "rows", (json_int_t)table->rows, "differences",
                          (json_int_t)table->differences, "has_more", table->has_more, "changing",
                          (json_int_t)table->changing, "undecided", (json_int_t)table->undecided,
                          "kept", (json_int_t)table->kept, "keys", keys));
    return object;
}

json_t *verified_tables_json(VerifiedTables tables)
{
    json_t *array = json_array();
    for (size_t i = 0; i < tables.count; i++)
        json_array_append_new(array, table_json(&tables.items[i]));
    return array;
}
