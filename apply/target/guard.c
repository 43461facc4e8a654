#include "apply/target/guard.h"

#include "common/map.h"
#include "common/pg/quote.h"

typedef struct {
    ArrayText schemas;
    ArrayText names;
    ArrayText versions;
    Map seen;
} Listing;

static void list(Listing *l, const Table *table)
{
    if (!table || !table->version || map_put(&l->seen, table->id)->number++)
        return;
    array_text_add(&l->schemas, table->name.schema);
    array_text_add(&l->names, table->name.table);
    array_text_add(&l->versions, table->version);
}

bool guard_send(Pipeline *pipeline, const Txn *first, size_t count, Error *err)
{
    Listing l = {0};
    for (const Txn *txn = first; count--; txn = txn->next) {
        bool has_more = txn->table_count > TXN_LISTED_TABLES;
        for (size_t i = 0; !has_more && i < txn->table_count; i++)
            list(&l, txn->tables[i]);
        for (const Change *change = has_more ? txn->changes : NULL; change; change = change->next)
            list(&l, change->table);
    }
    bool ok =
        !l.names.count ||
        pipeline_send_own(
            pipeline, "SELECT millrace.check_versions($1, $2, $3)",
            PG_ARGS(array_text(&l.schemas), array_text(&l.names), array_text(&l.versions)), err);
    array_text_free(&l.schemas);
    array_text_free(&l.names);
    array_text_free(&l.versions);
    map_free(&l.seen);
    return ok;
}
