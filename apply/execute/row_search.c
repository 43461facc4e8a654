/* Finding many rows in one pass.
 *
 * Three queries precede the template's own statement:
 *
 *   $wanted    the step's rows, each with the text of its `match`, and numbered among equal ones
 *   $similar   the location and the text of each row of the table that may be one of those
 *   $found     each wanted row, with the location of the similar row of the same text and number
 *
 * Invariants:
 *   1. Only the text decides whether a row is found, as in the statement for one change. $similar
 *      may have any other rows too.
 *   2. No two wanted rows get the same location. One that gets none is not written, so the row
 *      count reveals it. Under FIND_BY_KEY, a row that has an equal is not found.
 *
 * The case that forces the design: an UPDATE of a million rows of a table without a key. A
 * statement for each would read the table a million times. That transaction arrives in a hundred
 * parts, whose rows mostly lie in the table in the same order. PostgreSQL runs a WITH query only as
 * far as it is read, so the pass ends as soon as the first similar rows prove to be all the wanted
 * ones.
 *
 * The planner knows nothing about the values in the arrays, and would often choose a nested loop
 * between two large sets. So $similar joins on one expression that DISTINCT ON shows to be unique,
 * and $found is a FULL JOIN, which no nested loop can run.
 *
 * Rejected: a join on the text of the whole row, which no index serves, and which reads every
 * TOASTed value of the table. Equalities alone, which miss NULLs and some types. */
#include "apply/execute/row_search.h"

#include "apply/bind/sql_builder.h"

#include <assert.h>
#include <string.h>

enum { LONG_VALUE_BYTES = 2000 }; /* From about here on, a value is TOASTed. */

/* What the step's rows have in one column of `match`. */
typedef struct {
    bool has_null;
    bool is_long;
} ColumnValues;

typedef struct {
    SqlBuilder builder;
    const PlanStep *step;
    ColumnValues *values;    /* For each column of `match`. */
    size_t distinguishing;   /* The index in `match` of a column that tells the rows apart... */
    bool has_distinguishing; /* ...if there is one. */
} RowSearch;

static const char *match_value(const PlanStep *step, size_t row, size_t column)
{
    return step->rows[row].values[step->stmt->set.count + column];
}

static ColumnValues describe_values(const PlanStep *step, size_t column)
{
    ColumnValues values = {0};
    for (size_t row = 0; row < step->count; row++) {
        const char *value = match_value(step, row, column);
        values.has_null |= !value;
        values.is_long |= value && strnlen(value, LONG_VALUE_BYTES) == LONG_VALUE_BYTES;
    }
    return values;
}

static bool are_distinct(const PlanStep *step, size_t column)
{
    Map seen = {0};
    for (size_t row = 0; row < step->count && seen.count == row; row++)
        map_put(&seen, hash_string(match_value(step, row, column), 0))->number = 1;
    bool distinct = seen.count == step->count;
    map_free(&seen);
    return distinct;
}

static void choose_columns(RowSearch *s)
{
    for (size_t i = 0; i < s->step->stmt->match.count; i++) {
        const TargetColumn *column = match_column(&s->builder, i);
        s->values[i] = describe_values(s->step, i);
        if (s->has_distinguishing || !column->canonical || column->decimal ||
            s->values[i].has_null || s->values[i].is_long || !are_distinct(s->step, i))
            continue;
        s->distinguishing = i;
        s->has_distinguishing = true;
    }
}

/* Adds the expression to join on, for the table's row or for the `wanted` one. One column costs a
 * tenth of a row's text. */
static void add_join_key(RowSearch *s, bool wanted)
{
    SqlBuilder *b = &s->builder;
    size_t added = 0;
    add_sql(b, s->has_distinguishing ? "(" : "ROW(");
    for (size_t i = 0; i < b->stmt->match.count; i++) {
        const TargetColumn *column = match_column(b, i);
        if (s->has_distinguishing ? i != s->distinguishing : s->values[i].is_long)
            continue;
        add_sql(b, added++ ? ", " : "");
        if (wanted)
            add_stored_value(b, b->stmt->set.count + i, column);
        else
            buffer_format(&b->sql, "t.%s::%s", column->quoted, column->type);
    }
    add_sql(b, s->has_distinguishing ? ")" : ")::pg_catalog.text COLLATE pg_catalog.\"C\"");
}

static void add_match_text(SqlBuilder *b, bool wanted)
{
    add_row_text(b, b->stmt->match, wanted, b->stmt->set.count);
    add_sql(b, " COLLATE pg_catalog.\"C\" AS \"$text\"");
}

static void add_wanted(SqlBuilder *b)
{
    add_sql(b, "\"$wanted\" AS MATERIALIZED (SELECT v.*, 1 AS \"$is_wanted\","
               " pg_catalog.row_number() OVER (PARTITION BY \"$text\") AS \"$number\""
               " FROM (SELECT v.*, pg_catalog.row_number() OVER () AS \"$position\", ");
    add_match_text(b, true);
    add_sql(b, " FROM ");
    add_unnested_values(b);
    add_sql(b, ") AS v)");
}

static bool is_compared(const RowSearch *s, size_t i)
{
    return match_column(&s->builder, i)->equals && !s->values[i].is_long &&
           !(s->has_distinguishing && i == s->distinguishing);
}

/* The equalities are there for any index that the table has. */
static void add_similar(RowSearch *s)
{
    SqlBuilder *b = &s->builder;
    size_t first = b->stmt->set.count;
    add_sql(b,
            "\"$similar\" AS MATERIALIZED (SELECT t.tableoid AS \"$table\", t.ctid AS \"$row\", ");
    add_match_text(b, false);
    add_sql(b, " FROM (SELECT DISTINCT ON (1) ");
    add_join_key(s, true);
    add_sql(b, " AS \"$key\"");
    for (size_t i = 0; i < b->stmt->match.count; i++) {
        if (!is_compared(s, i))
            continue;
        add_sql(b, ", ");
        add_stored_value(b, first + i, match_column(b, i));
        buffer_format(&b->sql, " AS \"$%zu\"", first + i + 1);
    }
    add_sql(b, " FROM \"$wanted\" AS v) AS v, ");
    add_table(b);
    add_sql(b, " WHERE ");
    add_join_key(s, false);
    add_sql(b, " OPERATOR(pg_catalog.=) v.\"$key\"");
    for (size_t i = 0; i < b->stmt->match.count; i++) {
        if (!is_compared(s, i))
            continue;
        add_sql(b, " AND ");
        add_equals_stored(b, first + i, match_column(b, i), s->values[i].has_null);
    }
    add_is_owned(b);
    add_sql(b, ")");
}

static void add_found(const RowSearch *s, SqlBuilder *b)
{
    /* A row that has an equal gets 0, which is the number of no wanted row. */
    static const char one_if_alone[] = "(pg_catalog.count(*) OVER (PARTITION BY \"$text\") "
                                       "OPERATOR(pg_catalog.=) 1)::pg_catalog.int4";
    bool must_be_alone = b->stmt->lookup == FIND_BY_KEY && b->stmt->kind != CHANGE_INSERT;
    buffer_format(&b->sql,
                  "\"$found\" AS MATERIALIZED (SELECT v.*, s.\"$table\", s.\"$row\""
                  " FROM \"$wanted\" AS v FULL JOIN (SELECT *, %s AS \"$number\""
                  " FROM (TABLE \"$similar\"",
                  must_be_alone ? one_if_alone
                                : "pg_catalog.row_number() OVER (PARTITION BY \"$text\")");
    if (b->stmt->lookup == FIND_ANY_ONE)
        buffer_format(&b->sql,
                      " LIMIT CASE WHEN NOT EXISTS (SELECT \"$text\" FROM \"$wanted\" EXCEPT ALL"
                      " (SELECT \"$text\" FROM \"$similar\" LIMIT %zu)) THEN %zu END",
                      s->step->count, s->step->count);
    add_sql(b, ") AS s) AS s ON s.\"$text\" OPERATOR(pg_catalog.=) v.\"$text\""
               " AND s.\"$number\" OPERATOR(pg_catalog.=) v.\"$number\" ORDER BY v.\"$position\")");
}

const char *row_search_statement(const PlanStep *step, Arena *arena)
{
    const StatementTemplate *stmt = step->stmt;
    assert(stmt->set_form == SET_SEARCH);
    RowSearch s = {.builder = {.stmt = stmt, .table = stmt->table, .for_set = true},
                   .step = step,
                   .values = ARENA_NEW(arena, ColumnValues, stmt->match.count)};
    SqlBuilder *b = &s.builder;
    choose_columns(&s);
    add_sql(b, "WITH ");
    add_wanted(b);
    add_sql(b, ", ");
    add_similar(&s);
    add_sql(b, ", ");
    add_found(&s, b);
    add_sql(b, stmt->set_sql);
    return sql_builder_finish(b, arena);
}
