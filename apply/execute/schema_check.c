#include "apply/execute/schema_check.h"

#include "common/map.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <stdlib.h>

/* A table's own statement costs next to nothing; see routines_schema_check.sql. But every prepared
 * statement slows the connection's DDL a little, so only a table that is written often gets one. */
enum { CHECKS_BEFORE_PREPARING = 8 };

/* The state of one call of schema_check_send(). */
typedef struct {
    SchemaCheck *check;
    Map seen;
    const char **statements; /* Of the tables that have their own. */
    size_t statement_count;
    size_t statement_capacity;
    ArrayText schemas; /* These three describe the others. */
    ArrayText names;
    ArrayText versions;
} TableVersions;

/* Adds `key` to the set, and returns whether it was absent. */
static bool add_new(Map *set, uint64_t key)
{
    return map_put(set, key)->number++ == 0;
}

static void add_table(TableVersions *tables, const TargetTable *table)
{
    if (!table || !table->version || !add_new(&tables->seen, table->id))
        return;
    if (table->version_check &&
        map_put(&tables->check->counts, (uintptr_t)table->version_check)->number++ >=
            CHECKS_BEFORE_PREPARING) {
        tables->statements = memory_grow(tables->statements, tables->statement_count,
                                         &tables->statement_capacity, sizeof *tables->statements);
        tables->statements[tables->statement_count++] = table->version_check;
        return;
    }
    array_text_add(&tables->schemas, table->name.schema);
    array_text_add(&tables->names, table->name.table);
    array_text_add(&tables->versions, table->version);
}

static bool writes_captured(const Txn *txn)
{
    bool is_captured = txn->table_count > TXN_LISTED_TABLES;
    for (size_t i = 0; !is_captured && i < txn->table_count; i++)
        is_captured = txn->tables[i]->apply != NULL;
    return is_captured && txn->disposition == DISPOSITION_APPLY && !txn->failure;
}

/* Tells millrace.delete_crossed_rows() which captured tables were written, and whether rows may
 * have been deleted. A user's handler may delete too. */
static bool record_filenodes(Pipeline *pipeline, const Txn *txn, size_t count, Error *err)
{
    ArrayText oids = {0};
    ArrayText deletes = {0};
    Map seen = {0};
    const char *apply = NULL;
    for (; count--; txn = txn->next)
        for (const BoundChange *c = writes_captured(txn) ? txn->changes : NULL; c; c = c->next) {
            bool may_delete = c->stmt->kind == CHANGE_DELETE || c->stmt->runs_user_sql;
            if ((!may_delete && c->stmt->kind > CHANGE_INSERT) || !c->table || !c->table->apply)
                continue;
            if (!add_new(&seen, c->table->id + may_delete))
                continue;
            apply = c->table->apply;
            array_text_add(&oids, pg_number(c->table->oid).text);
            array_text_add(&deletes, may_delete ? "t" : "f");
        }
    bool ok = true;
    if (apply)
        ok = pipeline_send_as_owner(pipeline, "SELECT millrace.record_filenodes($1, $2, $3)",
                                    PG_ARGS(apply, array_text(&oids), array_text(&deletes)), err);
    array_text_free(&oids);
    array_text_free(&deletes);
    map_free(&seen);
    return ok;
}

static bool send_checks(Pipeline *pipeline, TableVersions *tables, Error *err)
{
    if (!pipeline_begin_as_owner(pipeline, err))
        return false;
    for (size_t i = 0; i < tables->statement_count; i++)
        if (!pipeline_send(pipeline, tables->statements[i], NULL, err))
            return false;
    if (tables->names.count &&
        !pipeline_send(pipeline, "SELECT millrace.check_versions($1, $2, $3)",
                       PG_ARGS(array_text(&tables->schemas), array_text(&tables->names),
                               array_text(&tables->versions)),
                       err))
        return false;
    return pipeline_end_as_owner(pipeline, err);
}

bool schema_check_send(SchemaCheck *check, Pipeline *pipeline, const Txn *first, size_t count,
                       Error *err)
{
    TableVersions tables = {.check = check};
    const Txn *txn = first;
    for (size_t n = 0; n < count; n++, txn = txn->next) {
        bool has_more = txn->table_count > TXN_LISTED_TABLES;
        for (size_t i = 0; !has_more && i < txn->table_count; i++)
            add_table(&tables, txn->tables[i]);
        for (const BoundChange *change = has_more ? txn->changes : NULL; change;
             change = change->next)
            add_table(&tables, change->table);
    }
    bool ok = !tables.seen.count || send_checks(pipeline, &tables, err);
    free(tables.statements);
    array_text_free(&tables.schemas);
    array_text_free(&tables.names);
    array_text_free(&tables.versions);
    map_free(&tables.seen);
    if (!ok)
        return false;
    return record_filenodes(pipeline, first, count, err);
}

void schema_check_free(SchemaCheck *check)
{
    map_free(&check->counts);
}
