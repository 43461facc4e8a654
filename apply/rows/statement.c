#include "apply/rows/statement.h"

#include "common/buffer.h"

/* The table is always "t", and a set of values "v". */
typedef struct {
    Buffer sql;
    const Shape *shape;
    const Table *table;
    bool for_set;
} Builder;

static void add(Builder *b, const char *text)
{
    buffer_add_string(&b->sql, text);
}

static const Column *set_column(const Builder *b, size_t i)
{
    return &b->table->columns[b->shape->set.at[i]];
}

static const Column *match_column(const Builder *b, size_t i)
{
    return &b->table->columns[b->shape->match.at[i]];
}

static void add_value(Builder *b, size_t index, const Column *column)
{
    buffer_format(&b->sql, "%s%zu::%s", b->for_set ? "v.c" : "$", index + 1, column->type);
}

/* As the column holds it, rounded or padded, so that it can be compared with what is there. */
static void add_stored_match_value(Builder *b, size_t i)
{
    add_value(b, b->shape->set.count + i, match_column(b, i));
    buffer_format(&b->sql, "::%s", match_column(b, i)->stored_type);
}

static void add_table(Builder *b)
{
    buffer_format(&b->sql, "%s%s AS t", b->table->partitioned ? "" : "ONLY ", b->table->quoted);
}

static void add_equals(Builder *b, const Column *column)
{
    buffer_format(&b->sql, "t.%s::%s %s ", column->quoted, column->type, column->equals);
}

static void add_key_match(Builder *b)
{
    for (size_t i = 0; i < b->shape->match.count; i++) {
        add(b, i ? " AND " : "");
        add_equals(b, match_column(b, i));
        add_value(b, b->shape->set.count + i, match_column(b, i));
    }
}

/* Text decides, since some types have no equality and others' is too generous (1.0 = 1.00).
 * Equality comes first where there is one, to use an index and to spare most rows the printing. */
static void add_text_match(Builder *b)
{
    size_t count = b->shape->match.count;
    for (size_t i = 0; i < count; i++) {
        const Column *column = match_column(b, i);
        if (!column->equals)
            continue;
        add(b, "(");
        add_equals(b, column);
        add_stored_match_value(b, i);
        if (column->nullable) {
            buffer_format(&b->sql, " OR t.%s IS NULL AND ", column->quoted);
            add_value(b, b->shape->set.count + i, column);
            add(b, " IS NULL");
        }
        add(b, ") AND ");
    }
    add(b, "ROW(");
    for (size_t i = 0; i < count; i++)
        buffer_format(&b->sql, "%st.%s", i ? ", " : "", match_column(b, i)->quoted);
    add(b, ")::pg_catalog.text OPERATOR(pg_catalog.=) (SELECT ROW(");
    for (size_t i = 0; i < count; i++) {
        add(b, i ? ", " : "");
        add_stored_match_value(b, i);
    }
    add(b, ")::pg_catalog.text)");
}

static void add_where(Builder *b)
{
    add(b, " WHERE ");
    if (b->shape->finding == FIND_BY_INDEX) {
        add_key_match(b);
    } else if (b->shape->finding == FIND_BY_KEY) {
        add_text_match(b);
    } else {
        add(b, "(t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM ");
        add_table(b);
        add(b, " WHERE ");
        add_text_match(b);
        add(b, " LIMIT 1)");
    }
}

static void add_value_arrays(Builder *b, const char *keyword)
{
    if (!b->for_set)
        return;
    buffer_format(&b->sql, " %s (SELECT ", keyword);
    for (size_t i = 1; i <= b->shape->parameter_count; i++)
        buffer_format(&b->sql, "%spg_catalog.unnest($%zu::pg_catalog.text[]) AS c%zu",
                      i > 1 ? ", " : "", i, i);
    add(b, ") AS v");
}

static void add_set_columns(Builder *b)
{
    for (size_t i = 0; i < b->shape->set.count; i++)
        buffer_format(&b->sql, "%s%s", i ? ", " : " (", set_column(b, i)->quoted);
    add(b, ")");
}

static void build_insert(Builder *b)
{
    buffer_format(&b->sql, "%s %s", b->for_set ? "COPY" : "INSERT INTO", b->table->quoted);
    if (b->shape->set.count == 0) {
        add(b, " DEFAULT VALUES");
        return;
    }
    add_set_columns(b);
    if (b->for_set) {
        add(b, " FROM STDIN");
        return;
    }
    for (size_t i = 0; i < b->shape->set.count; i++) {
        add(b, i ? ", " : " OVERRIDING SYSTEM VALUE VALUES (");
        add_value(b, i, set_column(b, i));
    }
    add(b, ")");
}

static void build_delete(Builder *b)
{
    add(b, "DELETE FROM ");
    add_table(b);
    add_value_arrays(b, "USING");
    add_where(b);
}

static size_t count_identities(const Builder *b)
{
    size_t count = 0;
    for (size_t i = 0; i < b->shape->set.count; i++)
        count += set_column(b, i)->identity_always;
    return count;
}

/* UPDATE cannot assign a GENERATED ALWAYS identity, so it must be right already. */
static void add_identities_stay(Builder *b, const char *lead)
{
    const char *separator = lead;
    for (size_t i = 0; i < b->shape->set.count; i++) {
        if (!set_column(b, i)->identity_always)
            continue;
        buffer_format(&b->sql, "%st.%s OPERATOR(pg_catalog.=) ", separator,
                      set_column(b, i)->quoted);
        add_value(b, i, set_column(b, i));
        separator = " AND ";
    }
    add(b, separator == lead ? "" : ")");
}

/* With nothing to assign, it only counts the row. */
static void build_update(Builder *b)
{
    bool assigns = b->shape->set.count > count_identities(b);
    add(b, assigns ? "UPDATE " : "SELECT FROM ");
    add_table(b);
    const char *separator = " SET ";
    for (size_t i = 0; i < b->shape->set.count; i++) {
        if (set_column(b, i)->identity_always)
            continue;
        buffer_format(&b->sql, "%s%s = ", separator, set_column(b, i)->quoted);
        add_value(b, i, set_column(b, i));
        separator = ", ";
    }
    add_value_arrays(b, assigns ? "FROM" : ",");
    add_where(b);
    add_identities_stay(b, " AND (");
}

static void add_reinsert(Builder *b)
{
    const Table *table = b->table;
    const char *separator = " (";
    buffer_format(&b->sql, "INSERT INTO %s", table->quoted);
    for (size_t c = 0; c < table->column_count; c++) {
        if (table->columns[c].generated)
            continue;
        buffer_format(&b->sql, "%s%s", separator, table->columns[c].quoted);
        separator = ", ";
    }
    separator = ") OVERRIDING SYSTEM VALUE SELECT ";
    for (size_t c = 0, i = 0; c < table->column_count; c++) {
        if (table->columns[c].generated)
            continue;
        add(b, separator);
        if (i < b->shape->set.count && b->shape->set.at[i] == c)
            add_value(b, i++, &table->columns[c]);
        else
            buffer_format(&b->sql, "gone.%s", table->columns[c].quoted);
        separator = ", ";
    }
    add(b, " FROM gone");
}

/* Where an identity does change, the row is deleted and inserted again, keeping the values that
 * the LCR does not carry. */
static void build_update_or_reinsert(Builder *b)
{
    add(b, "WITH kept AS (");
    build_update(b);
    add(b, b->shape->set.count > count_identities(b) ? " RETURNING 1" : "");
    add(b, "), gone AS (");
    build_delete(b);
    add_identities_stay(b, " AND NOT (");
    add(b, " RETURNING t.*), back AS (");
    add_reinsert(b);
    add(b, ") SELECT FROM kept UNION ALL SELECT FROM gone");
}

static const char *build(const Shape *shape, bool for_set, Arena *arena)
{
    Builder b = {.shape = shape, .table = shape->table, .for_set = for_set};
    if (shape->kind == CHANGE_INSERT)
        build_insert(&b);
    else if (shape->kind == CHANGE_DELETE)
        build_delete(&b);
    else if (!for_set && count_identities(&b))
        build_update_or_reinsert(&b);
    else
        build_update(&b);
    const char *sql = arena_text(arena, b.sql.data, b.sql.length);
    buffer_free(&b.sql);
    return sql;
}

void statement_build(Shape *shape, Arena *arena)
{
    bool inserts = shape->kind == CHANGE_INSERT;
    bool has_set_form =
        inserts ? shape->set.count && !shape->ordered : shape->foldable && !shape->table->own_casts;
    shape->parameter_count = shape->set.count + (inserts ? 0 : shape->match.count);
    shape->row_sql = build(shape, false, arena);
    shape->set_sql = has_set_form ? build(shape, true, arena) : NULL;
}
