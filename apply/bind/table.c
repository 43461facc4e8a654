#include "apply/bind/table.h"
#include "common/map.h"

#include <string.h>

uint64_t table_id_of(LcrTable name)
{
    return hash_string(name.table, hash_string(name.schema, 1));
}

int table_find_column(const TargetTable *table, const char *name, size_t guess)
{
    for (size_t tried = 0; tried < table->column_count; tried++, guess++) {
        if (guess >= table->column_count)
            guess = 0;
        if (strcmp(table->columns[guess].name, name) == 0)
            return (int)guess;
    }
    return -1;
}

LcrNames table_key(const TargetTable *table, const Lcr *lcr)
{
    return table->rule && table->rule->key_columns.count ? table->rule->key_columns : lcr_key(lcr);
}

bool table_key_covers(const TargetTable *table, LcrNames key, const TargetConstraint *constraint)
{
    for (size_t i = 0; i < constraint->columns.count; i++)
        if (!lcr_names_include(key, table->columns[constraint->columns.at[i]].name))
            return false;
    return constraint->finds_rows;
}

bool table_is_in_foreign_key(const TargetTable *table, uint16_t column)
{
    for (const TargetConstraint *c = table->constraints;
         c < table->constraints + table->constraint_count; c++)
        if ((c->kind == CONSTRAINT_PARENT || c->kind == CONSTRAINT_CHILD) &&
            columns_contain(c->columns, column))
            return true;
    return false;
}

const Resolver *table_resolvers(const TargetTable *table, ConflictKind kind)
{
    return table->rule ? table->rule->resolvers[kind] : NULL;
}

bool table_refuse_unowned(const TargetTable *table, Error *err)
{
    error_refuse(err, "MR022", "the row is outside what this apply owns: %s", table->owned);
    return FAIL_HINT(err, "It may be another source's. Give the sources keys that differ, or "
                          "correct \"owns\" in the rule file, or skip the change.");
}

bool columns_equal(ColumnList a, ColumnList b)
{
    return a.count == b.count && (a.count == 0 || memcmp(a.at, b.at, a.count * sizeof *a.at) == 0);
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
