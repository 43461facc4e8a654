/* The pieces of SQL from which the statements on a user's table are built. Pure.
 *
 * The table's alias is always t, and that of a set of values is v. The names of v's columns begin
 * with $, so that they cannot hide the table's columns, which the condition of `owns` names without
 * an alias. The values themselves are "$1" and so on. */
#pragma once
#include "apply/bind/bound_change.h"
#include "common/buffer.h"

typedef struct {
    Buffer sql;
    const StatementTemplate *stmt;
    const TargetTable *table;
    bool for_set; /* The statement is for many rows. */
} SqlBuilder;

void add_sql(SqlBuilder *b, const char *text);
void add_table(SqlBuilder *b);
/* `index` is that of the value in BoundChange.values. */
void add_value(SqlBuilder *b, size_t index, const TargetColumn *column);
/* Adds a value as the column would store it, rounded or padded, so that the two can be compared. */
void add_stored_value(SqlBuilder *b, size_t index, const TargetColumn *column);
/* Adds the text of a row of `columns`, or with `values` of their values, which start at `first`. */
void add_row_text(SqlBuilder *b, ColumnList columns, bool values, size_t first);
/* Adds the column and its equality operator. */
void add_equals(SqlBuilder *b, const TargetColumn *column);
/* Adds a condition that the column equals a value, or, with `or_null`, that both are NULL. */
void add_equals_stored(SqlBuilder *b, size_t index, const TargetColumn *column, bool or_null);
/* Adds AND and the condition of `owns`, if the statement checks it. */
void add_is_owned(SqlBuilder *b);
/* Adds v as a subquery that turns a text[] for each parameter into rows. */
void add_unnested_values(SqlBuilder *b);
/* Frees the builder, and returns its SQL. */
const char *sql_builder_finish(SqlBuilder *b, Arena *arena);

static inline const TargetColumn *match_column(const SqlBuilder *b, size_t i)
{
    return &b->table->columns[b->stmt->match.at[i]];
}
