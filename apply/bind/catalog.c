#include "apply/bind/catalog.h"

#include "common/map.h"
#include "common/memory.h"
#include "common/pg/pg_batch.h"
#include "common/pg/pg_money.h"
#include "common/pg/quote.h"

#include "apply/sql.h"

/* The queries that load a table, in the order in which they run. */
enum { QUERY_LOCALE, QUERY_MONEY, QUERY_TABLE, QUERY_COLUMNS, QUERY_CONSTRAINTS, QUERY_ANCESTORS };

/* Returns 0 for a name that is not in the list. `names[0]` is never read. */
static int index_of(const char *name, const char *const *names, int count)
{
    while (--count > 0 && strcmp(name, names[count]) != 0)
        continue;
    return count;
}

static bool load_money_layout(Pg *pg, uint32_t type, Arena *arena, TargetColumn *column, Error *err)
{
    const char *layout = money_layout_read(pg, type, arena, err);
    if (layout && strpbrk(layout, "$#("))
        column->money_layout = layout;
    return layout != NULL;
}

static LimitKind limit_kind_of(const TargetTable *table, const PGresult *result, int row)
{
    static const char *const names[] = {
        [LIMIT_PLACES] = "places",     [LIMIT_REAL] = "real",
        [LIMIT_DOUBLE] = "double",     [LIMIT_CHARACTERS] = "characters",
        [LIMIT_ELEMENTS] = "elements", [LIMIT_BYTES] = "bytes",
        [LIMIT_DATE] = "date",         [LIMIT_TIME] = "time",
        [LIMIT_FIELDS] = "fields"};
    const char *type = pg_text(result, row, "type");
    /* money_conversion.c checks money as it converts it. */
    if (table->money_style && (strcmp(type, "money") == 0 || strcmp(type, "money[]") == 0))
        return LIMIT_NONE;
    return (LimitKind)index_of(pg_text(result, row, "fit"), names, COUNT_OF(names));
}

/* Loads the limits of a composite's fields, or of the elements of a range or an array. Row `row` of
 * `whole` describes `column`, which may itself be such a part. */
static bool load_parts(Pg *pg, const TargetTable *table, const PGresult *whole, int row,
                       Arena *arena, TargetColumn *column, Error *err)
{
    const char *brackets = pg_text(whole, row, "brackets");
    if (!*brackets)
        return true;
    PGresult *result = pg_query_prepared(
        pg, sql_catalog_columns,
        PG_ARGS("", "", pg_text(whole, row, "fields_of"), pg_text(whole, row, "part_type")), err);
    TargetColumn *parts = ARENA_NEW(arena, TargetColumn, (size_t)PQntuples(result));
    const char *list = "";
    bool ok = result != NULL;
    for (int i = 0; ok && i < PQntuples(result); i++) {
        const char *field = pg_text(result, i, "attname");
        parts[i] = (TargetColumn){
            .name = arena_format(arena, "%s%s%s", column->name, *field ? "." : "", field),
            .stored_type = pg_text_dup(result, i, "stored_type", arena),
            .limit_kind = limit_kind_of(table, result, i),
            .limit = (int)pg_integer(result, i, "fit_limit")};
        ok = load_parts(pg, table, result, i, arena, &parts[i], err);
        column->limit_kind = parts[i].limit_kind ? LIMIT_PARTS : column->limit_kind;
        list = arena_format(arena, "%s%s#", list, i ? "," : "");
    }
    column->parts = parts;
    column->parts_layout = arena_format(arena, "%c%s%c", brackets[0], list, brackets[1]);
    PQclear(result);
    return ok;
}

static TargetColumn column_from_row(const TargetTable *table, const PGresult *result, int row,
                                    Arena *arena)
{
    TargetColumn column = {
        .name = pg_text_dup(result, row, "attname", arena),
        .quoted = quote_name(arena, pg_text(result, row, "attname")),
        .type = pg_text_dup(result, row, "type", arena),
        .stored_type = pg_text_dup(result, row, "stored_type", arena),
        .write_binary = binary_writer_for((uint32_t)pg_integer(result, row, "type_oid")),
        .canonical = pg_bool(result, row, "canonical"),
        .decimal = pg_bool(result, row, "is_decimal"),
        .integer = pg_bool(result, row, "is_integer"),
        .limit_kind = limit_kind_of(table, result, row),
        .limit = (int)pg_integer(result, row, "fit_limit"),
        .nullable = pg_bool(result, row, "nullable"),
        .generated = pg_bool(result, row, "generated"),
        .identity_always = pg_bool(result, row, "identity_always"),
    };
    if (*pg_text(result, row, "equals"))
        column.equals = pg_text_dup(result, row, "equals", arena);
    else if (column.canonical)
        column.equals = "OPERATOR(pg_catalog.=)";
    return column;
}

static bool load_column(Pg *pg, TargetTable *table, const PGresult *result, int row, Arena *arena,
                        TargetColumn *column, Error *err)
{
    *column = column_from_row(table, result, row, arena);
    table->has_custom_casts |= pg_bool(result, row, "own_cast");
    if (pg_bool(result, row, "may_hold_money") &&
        !load_money_layout(pg, (uint32_t)pg_integer(result, row, "type_oid"), arena, column, err))
        return false;
    const char *layout = column->money_layout;
    table->converts_money |= layout && (layout[1] || table->money_style);
    return load_parts(pg, table, result, row, arena, column, err);
}

static bool load_columns(Pg *pg, const PGresult *result, Arena *arena, TargetTable *table,
                         Error *err)
{
    TargetColumn *columns = ARENA_NEW(arena, TargetColumn, (size_t)PQntuples(result));
    bool ok = true;
    for (int i = 0; ok && i < PQntuples(result); i++)
        ok = load_column(pg, table, result, i, arena, &columns[i], err);
    table->columns = columns;
    table->column_count = (size_t)PQntuples(result);
    return ok;
}

/* PostgreSQL prints each uuid or time in one way, but a program that enqueues records may not. */
static void distrust_text_forms(TargetTable *table, Arena *arena)
{
    TargetColumn *columns =
        arena_copy(arena, table->columns, table->column_count * sizeof *columns);
    for (TargetColumn *c = columns; c < columns + table->column_count; c++)
        c->canonical &=
            c->integer || strcmp(c->type, "text") == 0 || strcmp(c->type, "character varying") == 0;
    table->columns = columns;
}

static bool starts_constraint(const PGresult *result, int row)
{
    static const char *const identity[] = {"kind", "name", "member"};
    for (size_t i = 0; row > 0 && i < COUNT_OF(identity); i++)
        if (strcmp(pg_text(result, row, identity[i]), pg_text(result, row - 1, identity[i])) != 0)
            return true;
    return row == 0;
}

static void read_constraints(const PGresult *result, Arena *arena, TargetTable *table)
{
    static const char *const kinds[] = {
        [CONSTRAINT_PARENT] = "parent", [CONSTRAINT_CHILD] = "child"};
    TargetConstraint *constraints = ARENA_NEW(arena, TargetConstraint, (size_t)PQntuples(result));
    uint16_t *next_column = ARENA_NEW(arena, uint16_t, (size_t)PQntuples(result));
    for (int i = 0; i < PQntuples(result); i++) {
        if (starts_constraint(result, i))
            constraints[table->constraint_count++] = (TargetConstraint){
                .kind =
                    (ConstraintKind)index_of(pg_text(result, i, "kind"), kinds, COUNT_OF(kinds)),
                .id = hash_string(pg_text(result, i, "name"), 0),
                .columns.at = next_column,
                .by_value = true,
                .nulls_not_distinct = pg_bool(result, i, "nulls_meet"),
                .finds_rows = pg_bool(result, i, "finds_rows"),
                .deferred = pg_bool(result, i, "deferred"),
                .primary = pg_bool(result, i, "is_primary"),
                .partial = pg_bool(result, i, "partial"),
                .name = arena_string(arena, pg_text(result, i, "index_name")),
            };
        TargetConstraint *constraint = &constraints[table->constraint_count - 1];
        int column = table_find_column(table, pg_text(result, i, "attname"), 0);
        if (column < 0) { /* An expression. */
            constraint->by_value = constraint->finds_rows = false;
            continue;
        }
        *next_column++ = (uint16_t)column;
        constraint->columns.count++;
        /* A generated column changes without being in the LCR. */
        constraint->by_value &= pg_bool(result, i, "plain") && table->columns[column].canonical &&
                                !table->columns[column].generated;
    }
    table->constraints = constraints;
}

static void read_ancestors(const PGresult *result, Arena *arena, TargetTable *table)
{
    if (!PQntuples(result))
        return;
    LcrTable *names = ARENA_NEW(arena, LcrTable, (size_t)PQntuples(result));
    for (int i = 0; i < PQntuples(result); i++)
        names[i] = (LcrTable){.schema = pg_text_dup(result, i, "nspname", arena),
                              .table = pg_text_dup(result, i, "relname", arena)};
    table->ancestors = names;
    table->ancestor_count = (size_t)PQntuples(result);
}

static bool load_rewrite_rules(Pg *pg, const char *oid, Arena *arena, TargetTable *table,
                               Error *err)
{
    PGresult *result =
        pg_query(pg,
                 "SELECT result.* FROM unnest('{DELETE,UPDATE,INSERT}'::text[]) WITH ORDINALITY "
                 "c(command, n), millrace.rewrite_rule_error($1::oid, command) result ORDER BY n",
                 PG_ARGS(oid), err);
    if (!result)
        return false;
    for (int i = 0; i < PQntuples(result); i++) {
        if (!*pg_text(result, i, "message"))
            continue;
        Error *refusal = ARENA_NEW(arena, Error, 1);
        error_refuse(refusal, "MR021", "%s", pg_text(result, i, "message"));
        error_hint(refusal, "%s", pg_text(result, i, "hint"));
        table->rewrite_refusals[i] = refusal;
    }
    PQclear(result);
    return true;
}

static void mark_missing(TargetTable *table, const char *kind, Arena *arena)
{
    Error *error = ARENA_NEW(arena, Error, 1);
    error_refuse(error, *kind ? "42809" : "42P01",
                 *kind ? "%s is not an ordinary table" : "table %s does not exist", table->label);
    error_hint(error, "Create it on the target; \"millrace copy-schema\" does that.");
    table->missing_error = error;
}

static const char *table_sql(const CatalogReader *reader)
{
    return reader->is_brief ? sql_catalog_table_brief : sql_catalog_table;
}

static TableState state_from_row(const PGresult *result, int row)
{
    return (TableState){.stamp = pg_integer(result, row, "stamp"),
                        .copy_state = copy_state_named(pg_text(result, row, "copy_state")),
                        .stages_lcrs = pg_bool(result, row, "stages_lcrs"),
                        .writers = json_loads(pg_text(result, row, "writers"), 0, NULL)};
}

/* For a table that exists. */
static bool load_definition(const CatalogReader *reader, const PgBatchQuery *queries,
                            TargetTable *table, Error *err)
{
    Arena *arena = reader->arena;
    const PGresult *summary = queries[QUERY_TABLE].result;
    table->version_check = pg_text_dup(summary, 0, "version_check", arena);
    if (!load_columns(reader->pg, queries[QUERY_COLUMNS].result, arena, table, err))
        return false;
    if (!reader->config->captured)
        distrust_text_forms(table, arena);
    read_constraints(queries[QUERY_CONSTRAINTS].result, arena, table);
    read_ancestors(queries[QUERY_ANCESTORS].result, arena, table);
    if (*pg_text(summary, 0, "is_applied_sql")) {
        table->apply = reader->config->name;
        table->is_applied_sql = pg_text_dup(summary, 0, "is_applied_sql", arena);
        table->crosses_until = pg_text_dup(summary, 0, "crosses_until", arena);
    }
    if (pg_bool(summary, 0, "has_rules") || pg_bool(summary, 0, "fires"))
        return load_rewrite_rules(reader->pg, pg_text(summary, 0, "oid"), arena, table, err);
    return true;
}

static bool load_from_results(const CatalogReader *reader, const PgBatchQuery *queries,
                              TargetTable *table, Error *err)
{
    Arena *arena = reader->arena;
    const PGresult *summary = queries[QUERY_TABLE].result;
    const char *kind = pg_text(summary, 0, "relkind");
    table->oid = (uint32_t)pg_integer(summary, 0, "oid");
    table->version = pg_text_dup(summary, 0, "version", arena);
    table->partitioned = *kind == 'p';
    table->fires_triggers = pg_bool(summary, 0, "fires");
    table->superseded_upto = pg_integer(summary, 0, "superseded_upto");
    /* A missing table needs this too, since a handler may take its rows. */
    const MoneyStyle *money_style = money_style_from_samples(queries[QUERY_MONEY].result, arena);
    table->money_style = money_style == &MONEY_IN_C ? NULL : money_style;
    if (*kind == 'r' || *kind == 'p')
        return load_definition(reader, queries, table, err);
    mark_missing(table, kind, arena);
    return true;
}

/* The version is read before the definition, so a change in between fails the commit's check. The
 * money style is read for each table, because a reload of the server's configuration can change
 * lc_monetary at any time. */
bool catalog_load(const CatalogReader *reader, LcrTable name, TargetTable *table, TableState *state,
                  Error *err)
{
    Arena *arena = reader->arena;
    *state = (TableState){.copy_state = TARGET_COPY_NONE};
    *table = (TargetTable){.id = table_id_of(name),
                           .name = {.schema = arena_string(arena, name.schema),
                                    .table = arena_string(arena, name.table)},
                           .label = quote_table_label(arena, name.schema, name.table),
                           .quoted = quote_table(arena, name.schema, name.table)};
    PgBatchQuery queries[] = {
        [QUERY_LOCALE] = money_locale_query(),
        [QUERY_MONEY] = money_samples_query(),
        [QUERY_TABLE] = {.sql = table_sql(reader),
                         .args = PG_ARGS(quote_array(arena, &name.schema, 1),
                                         quote_array(arena, &name.table, 1), reader->config->name,
                                         "t")},
        [QUERY_COLUMNS] = {.sql = sql_catalog_columns,
                           .args = PG_ARGS(name.schema, name.table, "0", "0")},
        [QUERY_CONSTRAINTS] = {.sql = sql_catalog_constraints,
                               .args = PG_ARGS(name.schema, name.table)},
        [QUERY_ANCESTORS] = {.sql = sql_catalog_ancestors,
                             .args = PG_ARGS(name.schema, name.table)},
    };
    bool ok = pg_batch_run(reader->pg, queries, COUNT_OF(queries), err);
    if (ok) {
        *state = state_from_row(queries[QUERY_TABLE].result, 0);
        ok = load_from_results(reader, queries, table, err);
    } else if (strcmp(err->sqlstate, "22P05") == 0) {
        /* The target's encoding cannot represent the name, which the error queue must store. */
        table->name = (LcrTable){.schema = quote_ascii(arena, name.schema),
                                 .table = quote_ascii(arena, name.table)};
        mark_missing(table, "", arena);
        ok = true;
    }
    pg_batch_clear(queries, COUNT_OF(queries));
    return ok;
}

bool catalog_read_states(const CatalogReader *reader, const LcrTable *names, size_t count,
                         TableState *states, Error *err)
{
    ArrayText schemas = {0};
    ArrayText tables = {0};
    for (size_t i = 0; i < count; i++) {
        array_text_add(&schemas, names[i].schema);
        array_text_add(&tables, names[i].table);
    }
    PGresult *result = pg_query_prepared(
        reader->pg, table_sql(reader),
        PG_ARGS(array_text(&schemas), array_text(&tables), reader->config->name, "f"), err);
    array_text_free(&schemas);
    array_text_free(&tables);
    if (!result)
        return false;
    for (size_t i = 0; i < count; i++)
        states[i] = state_from_row(result, (int)i);
    PQclear(result);
    return true;
}
