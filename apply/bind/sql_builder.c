#include "apply/bind/sql_builder.h"

#include <assert.h>

void add_sql(SqlBuilder *b, const char *text)
{
    buffer_add_string(&b->sql, text);
}

void add_table(SqlBuilder *b)
{
    buffer_format(&b->sql, "%s%s AS t", b->table->partitioned ? "" : "ONLY ", b->table->quoted);
}

void add_value(SqlBuilder *b, size_t index, const TargetColumn *column)
{
    buffer_format(&b->sql, b->for_set ? "v.\"$%zu\"::%s" : "$%zu::%s", index + 1, column->type);
}

void add_stored_value(SqlBuilder *b, size_t index, const TargetColumn *column)
{
    add_value(b, index, column);
    buffer_format(&b->sql, "::%s", column->stored_type);
}

void add_row_text(SqlBuilder *b, ColumnList columns, bool values, size_t first)
{
    add_sql(b, "ROW(");
    for (size_t i = 0; i < columns.count; i++) {
        const TargetColumn *column = &b->table->columns[columns.at[i]];
        add_sql(b, i ? ", " : "");
        if (values)
            add_stored_value(b, first + i, column);
        else
            buffer_format(&b->sql, "t.%s", column->quoted);
    }
    add_sql(b, ")::pg_catalog.text");
}

void add_equals(SqlBuilder *b, const TargetColumn *column)
{
    assert(column->equals);
    buffer_format(&b->sql, "t.%s::%s %s ", column->quoted, column->type, column->equals);
}

void add_equals_stored(SqlBuilder *b, size_t index, const TargetColumn *column, bool or_null)
{
    add_sql(b, "(");
    add_equals(b, column);
    add_stored_value(b, index, column);
    if (or_null) {
        buffer_format(&b->sql, " OR t.%s IS NULL AND ", column->quoted);
        add_value(b, index, column);
        add_sql(b, " IS NULL");
    }
    add_sql(b, ")");
}

void add_is_owned(SqlBuilder *b)
{
    if (b->stmt->checks_owner)
        buffer_format(&b->sql, " AND %s", b->table->owned);
}

void add_unnested_values(SqlBuilder *b)
{
    add_sql(b, "(SELECT ");
    for (size_t i = 1; i <= b->stmt->parameter_count; i++)
        buffer_format(&b->sql, "%spg_catalog.unnest($%zu::pg_catalog.text[]) AS \"$%zu\"",
                      i > 1 ? ", " : "", i, i);
    add_sql(b, ") AS v");
}

const char *sql_builder_finish(SqlBuilder *b, Arena *arena)
{
    const char *sql = arena_text(arena, b->sql.data, b->sql.length);
    buffer_free(&b->sql);
    return sql;
}
