#include "apply/rows/table.h"

#include <string.h>

void table_index_columns(Table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        map_put(&table->column_numbers, hash_string(table->columns[i].name, 0))->number = i + 1;
}

static bool is_named(const Table *table, size_t index, const char *name)
{
    return index < table->column_count && strcmp(table->columns[index].name, name) == 0;
}

int table_find_column(const Table *table, const char *name, size_t guess)
{
    if (is_named(table, guess, name))
        return (int)guess;
    size_t index = map_get(&table->column_numbers, hash_string(name, 0)).number - 1;
    return is_named(table, index, name) ? (int)index : -1;
}

bool columns_contain(ColumnList list, uint16_t column)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.at[i] == column)
            return true;
    return false;
}

bool columns_cover(ColumnList whole, ColumnList part)
{
    for (size_t i = 0; i < part.count; i++)
        if (!columns_contain(whole, part.at[i]))
            return false;
    return true;
}
