#include "apply/bind/statement.h"

#include "apply/bind/sql_builder.h"

#include <inttypes.h>

enum { MOST_RESULT_COLUMNS = 1664, MOST_ADDED_COLUMNS = 8 };

static const TargetColumn *set_column(const SqlBuilder *b, size_t i)
{
    return &b->table->columns[b->stmt->set.at[i]];
}

/* Whether v is $found, which has the location of each row; see row_search.c. */
static bool has_locations(const SqlBuilder *b)
{
    return b->for_set && b->stmt->set_form == SET_SEARCH;
}

/* IS TRUE keeps the planner from joining on it. */
static void add_same_text(SqlBuilder *b, ColumnList columns, size_t first)
{
    add_sql(b, "(");
    add_row_text(b, columns, false, first);
    add_sql(b, " OPERATOR(pg_catalog.=) ");
    add_row_text(b, columns, true, first);
    add_sql(b, ") IS TRUE");
}

static void add_key_match(SqlBuilder *b)
{
    for (size_t i = 0; i < b->stmt->match.count; i++) {
        add_sql(b, i ? " AND " : "");
        add_equals(b, match_column(b, i));
        add_value(b, b->stmt->set.count + i, match_column(b, i));
    }
}

/* Compares text, because some types have no equality, and that of others is too loose (1.0 = 1.00).
 * An equality, where there is one, comes first: it can use an index, and saves converting most rows
 * to text. */
static void add_text_match(SqlBuilder *b)
{
    size_t count = b->stmt->match.count;
    for (size_t i = 0; i < count; i++) {
        const TargetColumn *column = match_column(b, i);
        if (!column->equals)
            continue;
        add_equals_stored(b, b->stmt->set.count + i, column, column->nullable);
        add_sql(b, " AND ");
    }
    add_row_text(b, b->stmt->match, false, 0);
    add_sql(b, " OPERATOR(pg_catalog.=) (SELECT ");
    add_row_text(b, b->stmt->match, true, b->stmt->set.count);
    add_sql(b, ")");
}

/* Another session may change the row after the search, so its text is compared again. */
static void add_location_match(SqlBuilder *b)
{
    add_sql(b, "t.tableoid OPERATOR(pg_catalog.=) v.\"$table\""
               " AND t.ctid OPERATOR(pg_catalog.=) v.\"$row\" AND (");
    add_row_text(b, b->stmt->match, false, 0);
    add_sql(b, " OPERATOR(pg_catalog.=) v.\"$text\") IS TRUE");
}

/* Where no index says that the key is unique, other sources' rows may have it too. */
static void add_match(SqlBuilder *b)
{
    add_sql(b, " WHERE ");
    if (b->stmt->lookup == FIND_BY_INDEX) {
        add_key_match(b);
    } else if (has_locations(b)) {
        add_location_match(b);
    } else if (b->stmt->lookup == FIND_BY_KEY) {
        add_text_match(b);
        add_is_owned(b);
    } else {
        add_sql(b, "(t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM ");
        add_table(b);
        add_sql(b, " WHERE ");
        add_text_match(b);
        add_is_owned(b);
        add_sql(b, " LIMIT 1)");
    }
}

/* Returns the column's index in `set`, or the count of `set` if it is not written. */
static size_t index_in_set(const SqlBuilder *b, const char *name)
{
    size_t index = 0;
    while (index < b->stmt->set.count && strcmp(set_column(b, index)->name, name) != 0)
        index++;
    return index;
}

/* Adds a condition that is true if the new value is right whatever the old one was. If it is false,
 * no row is found, and conflict.c decides. */
static void add_needs_no_old_value(SqlBuilder *b, const TargetColumn *column)
{
    const Resolver *resolver =
        resolver_for(table_resolvers(b->table, CONFLICT_ROW_CHANGED), column->name);
    size_t index = index_in_set(b, resolver && resolver->by ? resolver->by : column->name);
    if (index == b->stmt->set.count || (resolver && resolver->method == METHOD_DELTA)) {
        add_sql(b, "false");
    } else if (resolver && resolver->by) {
        buffer_format(&b->sql, "t.%s %s ", set_column(b, index)->quoted,
                      resolver->method == METHOD_MAXIMUM ? "<" : ">");
        add_value(b, index, set_column(b, index));
    } else {
        add_same_text(b, (ColumnList){.at = b->stmt->set.at + index, .count = 1}, index);
    }
}

static void add_where(SqlBuilder *b)
{
    const StatementTemplate *stmt = b->stmt;
    add_match(b);
    if (stmt->lookup == FIND_BY_INDEX || has_locations(b))
        add_is_owned(b);
    if (stmt->check == CHECK_WRITER)
        buffer_format(&b->sql, " AND %s", b->table->is_applied_sql);
    for (size_t i = 0; stmt->check == CHECK_VALUES && i < stmt->lacking.count; i++) {
        add_sql(b, " AND ");
        add_needs_no_old_value(b, &b->table->columns[stmt->lacking.at[i]]);
    }
    if (stmt->compare.count) {
        add_sql(b, " AND ");
        add_same_text(b, stmt->compare, stmt->set.count + stmt->match.count);
    }
    if (stmt->lookup == FIND_BY_INDEX || has_locations(b) || (!stmt->compare.count && !stmt->check))
        return;
    /* The old values must not hide that the key is ambiguous. */
    add_sql(b, " AND NOT EXISTS (SELECT FROM ");
    add_table(b);
    add_match(b);
    add_sql(b, " OFFSET 1)");
}

/* Adds what a deferred check needs of a row: its location, and the columns that are in a foreign
 * key or that one refers to. */
static void add_recorded_row(SqlBuilder *b)
{
    add_sql(b, " (SELECT pg_catalog.to_jsonb(r.*) FROM (SELECT t.tableoid, t.ctid");
    for (size_t c = 0; c < b->table->column_count; c++) {
        const char *name = b->table->columns[c].quoted;
        if (!table_is_in_foreign_key(b->table, (uint16_t)c))
            continue;
        buffer_format(&b->sql, ", t.%s::pg_catalog.text AS %s", name, name);
    }
    add_sql(b, ") AS r) AS image");
}

/* Only a foreign key's check needs what an updated row was. */
static bool records_old_row(const SqlBuilder *b)
{
    return b->stmt->kind == CHANGE_UPDATE && b->table->enforces_foreign_keys;
}

/* No part of a statement sees what that statement writes, so this finds the row as it was. */
static void add_old_row_query(SqlBuilder *b)
{
    add_sql(b, "(SELECT");
    add_recorded_row(b);
    add_sql(b, " FROM ");
    add_table(b);
    add_match(b);
    add_sql(b, ")");
}

/* Adds what the statement returns for each row. */
static void add_image(SqlBuilder *b, const char *keyword)
{
    add_sql(b, keyword);
    if (!b->stmt->records_for_checks) {
        add_sql(b, " 1");
        return;
    }
    add_recorded_row(b);
    if (!b->for_set || b->stmt->kind == CHANGE_INSERT)
        return;
    buffer_format(&b->sql, ", v.\"$%zu\" AS seq", b->stmt->parameter_count);
    if (records_old_row(b)) {
        add_sql(b, ", ");
        add_old_row_query(b);
        add_sql(b, " AS was");
    }
}

/* The same for a row that the statement has written. It raises an error if that row is not owned.
 */
static void add_written_image(SqlBuilder *b, const char *keyword)
{
    add_image(b, keyword);
    if (!b->stmt->checks_owner)
        return;
    buffer_format(&b->sql, ", CASE WHEN %s THEN true ELSE millrace.raise_row_not_owned('",
                  b->table->owned);
    for (const char *at = b->table->owned; *at; at++)
        buffer_add(&b->sql, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
    add_sql(b, "') END");
}

/* The planner expects few rows to pass the condition on $found. So it fetches each by its location,
 * and does not read the table a second time. */
static void add_value_arrays(SqlBuilder *b, const char *keyword)
{
    if (!b->for_set)
        return;
    buffer_format(&b->sql, " %s ", keyword);
    if (has_locations(b))
        add_sql(b, "(SELECT * FROM \"$found\" WHERE \"$is_wanted\" OPERATOR(pg_catalog.=) 1) AS v");
    else
        add_unnested_values(b);
}

static void add_set_columns(SqlBuilder *b)
{
    for (size_t i = 0; i < b->stmt->set.count; i++)
        buffer_format(&b->sql, "%s%s", i ? ", " : " (", set_column(b, i)->quoted);
    add_sql(b, ")");
}

static void build_copy(SqlBuilder *b, const char *options)
{
    buffer_format(&b->sql, "COPY %s", b->table->quoted);
    add_set_columns(b);
    buffer_format(&b->sql, " FROM STDIN%s", options);
    /* A row that is not owned is left out, which the row count reveals. */
    if (b->stmt->checks_owner)
        buffer_format(&b->sql, " WHERE %s", b->table->owned);
}

static void build_insert(SqlBuilder *b)
{
    buffer_format(&b->sql, "INSERT INTO %s AS t", b->table->quoted);
    if (b->stmt->set.count)
        add_set_columns(b);
    add_sql(b, " OVERRIDING SYSTEM VALUE SELECT ");
    for (size_t i = 0; i < b->stmt->set.count; i++) {
        add_sql(b, i ? ", " : "");
        add_value(b, i, set_column(b, i));
    }
    add_value_arrays(b, "FROM");
    if (has_locations(b)) {
        add_sql(b, " WHERE v.\"$row\" IS NULL AND v.\"$number\" OPERATOR(pg_catalog.=) 1");
    } else if (b->stmt->checks_key) {
        add_sql(b, " WHERE NOT EXISTS (SELECT FROM ");
        add_table(b);
        add_match(b);
        add_sql(b, ")");
    }
}

static void build_delete(SqlBuilder *b)
{
    add_sql(b, "DELETE FROM ");
    add_table(b);
    add_value_arrays(b, "USING");
    add_where(b);
}

static size_t count_identities(const SqlBuilder *b)
{
    size_t count = 0;
    for (size_t i = 0; i < b->stmt->set.count; i++)
        count += set_column(b, i)->identity_always;
    return count;
}

/* UPDATE cannot assign a GENERATED ALWAYS identity, so it must be right already. */
static void add_identities_unchanged(SqlBuilder *b, const char *lead)
{
    const char *separator = lead;
    for (size_t i = 0; i < b->stmt->set.count; i++) {
        if (!set_column(b, i)->identity_always)
            continue;
        buffer_format(&b->sql, "%st.%s OPERATOR(pg_catalog.=) ", separator,
                      set_column(b, i)->quoted);
        add_value(b, i, set_column(b, i));
        separator = " AND ";
    }
    add_sql(b, separator == lead ? "" : ")");
}

/* With nothing to assign, it only counts the row. */
static void build_update(SqlBuilder *b, bool returning)
{
    bool assigns = b->stmt->set.count > count_identities(b);
    if (!assigns)
        add_written_image(b, "SELECT");
    add_sql(b, assigns ? "UPDATE " : " FROM ");
    add_table(b);
    const char *separator = " SET ";
    for (size_t i = 0; i < b->stmt->set.count; i++) {
        if (set_column(b, i)->identity_always)
            continue;
        buffer_format(&b->sql, "%s%s = ", separator, set_column(b, i)->quoted);
        add_value(b, i, set_column(b, i));
        separator = ", ";
    }
    add_value_arrays(b, assigns ? "FROM" : ",");
    add_where(b);
    add_identities_unchanged(b, " AND (");
    if (assigns && (returning || b->stmt->checks_owner))
        add_written_image(b, " RETURNING");
}

static void add_reinsert(SqlBuilder *b)
{
    const TargetTable *table = b->table;
    const char *separator = " (";
    buffer_format(&b->sql, "INSERT INTO %s AS t", table->quoted);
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
        add_sql(b, separator);
        if (i < b->stmt->set.count && b->stmt->set.at[i] == c)
            add_value(b, i++, &table->columns[c]);
        else
            buffer_format(&b->sql, "gone.%s", table->columns[c].quoted);
        separator = ", ";
    }
    add_sql(b, " FROM gone");
}

/* Where an identity does change, the row is deleted and inserted again, keeping the values that
 * the LCR does not carry. */
static void add_update_or_reinsert(SqlBuilder *b)
{
    add_sql(b, "kept AS (");
    build_update(b, true);
    add_sql(b, "), gone AS (");
    build_delete(b);
    add_identities_unchanged(b, " AND NOT (");
    add_sql(b, " RETURNING t.*), back AS (");
    add_reinsert(b);
    add_written_image(b, " RETURNING");
    add_sql(b, "), done AS (TABLE kept UNION ALL TABLE back)");
}

static void build_plain(SqlBuilder *b, bool returning)
{
    if (b->stmt->kind == CHANGE_UPDATE) {
        build_update(b, returning);
        return;
    }
    if (b->stmt->kind == CHANGE_INSERT)
        build_insert(b);
    else
        build_delete(b);
    if (b->stmt->kind == CHANGE_INSERT && b->stmt->checks_owner)
        add_written_image(b, " RETURNING");
    else if (returning)
        add_image(b, " RETURNING");
}

static void add_seq(SqlBuilder *b)
{
    size_t parameter = b->stmt->parameter_count;
    if (!b->for_set)
        buffer_format(&b->sql, "$%zu::pg_catalog.int8", parameter);
    else if (b->stmt->kind != CHANGE_INSERT)
        add_sql(b, "seq::pg_catalog.int8");
    else /* An INSERT cannot return a column of v, but returns its rows in v's order. */
        buffer_format(
            &b->sql,
            "($%zu::pg_catalog.text[]::pg_catalog.int8[])[pg_catalog.row_number() OVER ()]",
            parameter);
}

/* Inserts one row into millrace.row_note for each row changed, so the row count keeps its meaning.
 */
static void add_deferred_check(SqlBuilder *b)
{
    const char *images =
        b->stmt->kind == CHANGE_DELETE ? "image, NULL FROM done" : "NULL, image FROM done";
    if (records_old_row(b) && b->for_set) {
        images = "was, image FROM done";
    } else if (records_old_row(b)) {
        images = "was.image, done.image FROM was, done";
        add_sql(b, ", was AS ");
        add_old_row_query(b);
    }
    buffer_format(&b->sql,
                  " INSERT INTO millrace.row_note (relid, seq, old_row, new_row)"
                  " SELECT %" PRIu32 ", ",
                  b->table->oid);
    add_seq(b);
    buffer_format(&b->sql, ", %s", images);
}

static const char *build(const StatementTemplate *stmt, bool for_set, Arena *arena)
{
    SqlBuilder b = {.stmt = stmt, .table = stmt->table, .for_set = for_set};
    bool may_reinsert = stmt->kind == CHANGE_UPDATE && !for_set && count_identities(&b);
    if (for_set && stmt->set_form == SET_COPY) {
        build_copy(&b, "");
        return sql_builder_finish(&b, arena);
    }
    if (!may_reinsert && !stmt->records_for_checks) {
        add_sql(&b, has_locations(&b) ? " " : "");
        build_plain(&b, false);
        return sql_builder_finish(&b, arena);
    }
    add_sql(&b, has_locations(&b) ? ", " : "WITH ");
    if (may_reinsert) {
        add_update_or_reinsert(&b);
    } else {
        add_sql(&b, "done AS (");
        build_plain(&b, true);
        add_sql(&b, ")");
    }
    if (stmt->records_for_checks)
        add_deferred_check(&b);
    else
        add_sql(&b, " SELECT FROM done");
    return sql_builder_finish(&b, arena);
}

/* COPY's WHERE sees a row before its generated columns are computed. */
static bool copy_can_check_owner(const StatementTemplate *stmt)
{
    const TargetTable *table = stmt->table;
    for (size_t i = 0; stmt->checks_owner && i < table->rule->owns->column_count; i++)
        if (table->columns[table_find_column(table, table->rule->owns->columns[i].name, 0)]
                .generated)
            return false;
    return true;
}

/* Only the statement for one change can give an identity column another value. */
static bool changes_identity(const StatementTemplate *stmt)
{
    for (size_t i = 0; stmt->kind == CHANGE_UPDATE && i < stmt->set.count; i++)
        if (stmt->table->columns[stmt->set.at[i]].identity_always &&
            (columns_contain(stmt->match, stmt->set.at[i]) ||
             columns_contain(stmt->compare, stmt->set.at[i])))
            return true;
    return false;
}

static SetForm choose_set_form(const StatementTemplate *stmt)
{
    bool inserts = stmt->kind == CHANGE_INSERT;
    if (stmt->ordered || (inserts && !stmt->set.count))
        return SET_NONE;
    /* COPY cannot say where it has put its rows, which a deferred check must know. */
    if (inserts && !stmt->checks_key && !stmt->records_for_checks)
        return copy_can_check_owner(stmt) ? SET_COPY : SET_NONE;
    if (stmt->table->has_custom_casts || changes_identity(stmt) ||
        stmt->parameter_count + MOST_ADDED_COLUMNS > MOST_RESULT_COLUMNS)
        return SET_NONE;
    if (inserts)
        return stmt->checks_key ? SET_SEARCH : SET_ARRAYS;
    if (stmt->lookup == FIND_BY_INDEX)
        return stmt->coalescible ? SET_ARRAYS : SET_NONE;
    return stmt->match.count ? SET_SEARCH : SET_NONE;
}

static const char *build_binary_copy(const StatementTemplate *stmt, Arena *arena)
{
    SqlBuilder b = {.stmt = stmt, .table = stmt->table, .for_set = true};
    for (size_t i = 0; i < stmt->set.count; i++)
        if (!set_column(&b, i)->write_binary)
            return NULL;
    build_copy(&b, " (FORMAT binary)");
    return sql_builder_finish(&b, arena);
}

void statement_build(StatementTemplate *stmt, Arena *arena)
{
    assert(stmt->table && stmt->kind != CHANGE_CALL && stmt->kind != CHANGE_NONE);
    stmt->parameter_count =
        stmt->set.count + stmt->match.count + stmt->compare.count + stmt->records_for_checks;
    stmt->set_form = choose_set_form(stmt);
    stmt->row_sql = build(stmt, false, arena);
    stmt->set_sql = stmt->set_form ? build(stmt, true, arena) : NULL;
    /* A staging table has the types that the target's table had when the resync began. */
    bool may_be_binary = stmt->set_form == SET_COPY && !stmt->table->is_stage;
    stmt->binary_copy_sql = may_be_binary ? build_binary_copy(stmt, arena) : NULL;
}

const char *statement_lookup(const StatementTemplate *stmt, bool lock, Arena *arena)
{
    assert(!stmt->records_for_checks);
    SqlBuilder b = {.stmt = stmt, .table = stmt->table};
    add_sql(&b, "SELECT ");
    for (size_t c = 0; c < b.table->column_count; c++)
        buffer_format(&b.sql, "t.%s, ", b.table->columns[c].quoted);
    add_sql(&b, "ARRAY[");
    for (size_t i = 0; i < stmt->compare.count; i++) {
        add_sql(&b, i ? ", NOT " : "NOT ");
        add_same_text(&b, (ColumnList){.at = stmt->compare.at + i, .count = 1},
                      stmt->match.count + i);
    }
    buffer_format(&b.sql, "]::pg_catalog.bool[], %s, %s FROM ",
                  b.table->owned ? b.table->owned : "true",
                  b.table->is_applied_sql ? b.table->is_applied_sql : "true");
    add_table(&b);
    add_match(&b);
    add_sql(&b, lock ? " LIMIT 2 FOR UPDATE" : " LIMIT 2");
    return sql_builder_finish(&b, arena);
}
