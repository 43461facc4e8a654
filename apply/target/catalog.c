#include "apply/target/catalog.h"

#include "common/map.h"
#include "common/pg/quote.h"

#include "apply/sql.h"

static bool load_columns(Pg *pg, const char *oid, Arena *arena, Table *table, Error *err)
{
    PGresult *r = pg_query(pg, sql_catalog_columns, PG_ARGS(oid), err);
    if (!r)
        return false;
    Column *columns = ARENA_NEW(arena, Column, (size_t)PQntuples(r));
    for (int i = 0; i < PQntuples(r); i++) {
        columns[i] = (Column){
            .name = arena_string(arena, pg_text(r, i, "attname")),
            .quoted = quote_name(arena, pg_text(r, i, "attname")),
            .type = arena_string(arena, pg_text(r, i, "type")),
            .stored_type = arena_string(arena, pg_text(r, i, "stored_type")),
            .canonical = pg_bool(r, i, "canonical"),
            .nullable = pg_bool(r, i, "nullable"),
            .generated = pg_bool(r, i, "generated"),
            .identity_always = pg_bool(r, i, "identity_always"),
        };
        if (*pg_text(r, i, "equals"))
            columns[i].equals = arena_string(arena, pg_text(r, i, "equals"));
        else if (columns[i].canonical)
            columns[i].equals = "OPERATOR(pg_catalog.=)";
        table->own_casts |= pg_bool(r, i, "own_cast");
    }
    table->columns = columns;
    table->column_count = (size_t)PQntuples(r);
    PQclear(r);
    return true;
}

static bool starts_constraint(const PGresult *r, int row)
{
    static const char *const identity[] = {"kind", "name", "member"};
    for (size_t i = 0; row > 0 && i < 3; i++)
        if (strcmp(pg_text(r, row, identity[i]), pg_text(r, row - 1, identity[i])) != 0)
            return true;
    return row == 0;
}

static ConstraintKind kind_named(const char *name)
{
    if (strcmp(name, "unique") == 0)
        return CONSTRAINT_UNIQUE;
    return strcmp(name, "parent") == 0 ? CONSTRAINT_PARENT : CONSTRAINT_CHILD;
}

static bool load_constraints(Pg *pg, const char *oid, Arena *arena, Table *table, Error *err)
{
    PGresult *r = pg_query(pg, sql_catalog_constraints, PG_ARGS(oid), err);
    if (!r)
        return false;
    Constraint *constraints = ARENA_NEW(arena, Constraint, (size_t)PQntuples(r));
    uint16_t *next_column = ARENA_NEW(arena, uint16_t, (size_t)PQntuples(r));
    for (int i = 0; i < PQntuples(r); i++) {
        if (starts_constraint(r, i))
            constraints[table->constraint_count++] = (Constraint){
                .kind = kind_named(pg_text(r, i, "kind")),
                .id = hash_string(pg_text(r, i, "name"), 0),
                .columns.at = next_column,
                .by_value = true,
                .nulls_meet = pg_bool(r, i, "nulls_meet"),
                .finds_rows = pg_bool(r, i, "finds_rows"),
            };
        Constraint *constraint = &constraints[table->constraint_count - 1];
        int column = table_find_column(table, pg_text(r, i, "attname"), 0);
        if (column < 0) { /* An expression. */
            constraint->by_value = constraint->finds_rows = false;
            continue;
        }
        *next_column++ = (uint16_t)column;
        constraint->columns.count++;
        /* A generated column changes without being in the LCR. */
        constraint->by_value &= pg_bool(r, i, "plain") && table->columns[column].canonical &&
                                !table->columns[column].generated;
    }
    table->constraints = constraints;
    PQclear(r);
    return true;
}

static CopyState copy_state_named(const char *name)
{
    static const char *const names[] = {
        [COPY_FIRST] = "copying", [COPY_DONE] = "copied", [COPY_STAGED] = "staging"};
    for (CopyState state = COPY_FIRST; state <= COPY_STAGED; state++)
        if (strcmp(name, names[state]) == 0)
            return state;
    return COPY_NONE;
}

bool catalog_load(Pg *pg, const char *apply, const char *schema, const char *name, Arena *arena,
                  Table *table, CopyState *copy, Error *err)
{
    bool ok = false;
    PGresult *r = pg_query(pg, sql_catalog_table, PG_ARGS(schema, name, apply), err);
    if (!r)
        goto done;
    const char *kind = PQntuples(r) ? pg_text(r, 0, "relkind") : "";
    if (*kind != 'r' && *kind != 'p') {
        error_set(err, ERROR_DATA,
                  *kind ? "it is not an ordinary table" : "the table does not exist");
        error_hint(
            err, "Create it on the target, for example from pg_dump --schema-only of the source.");
        goto done;
    }
    const char *oid = pg_text(r, 0, "oid");
    table->id = hash_string(oid, 1);
    table->label = quote_table_label(arena, schema, name);
    table->quoted = quote_table(arena, schema, name);
    table->partitioned = *kind == 'p';
    table->fires = pg_bool(r, 0, "fires");
    table->deferrable = pg_bool(r, 0, "has_deferrable");
    *copy = copy_state_named(pg_text(r, 0, "copy_state"));
    ok = load_columns(pg, oid, arena, table, err) && load_constraints(pg, oid, arena, table, err);
done:
    PQclear(r);
    return ok;
}
