#include "apply/target/guard.h"

#include "common/map.h"
#include "common/pg/quote.h"

bool guard_send(Pipeline *pipeline, const Txn *first, size_t count, Error *err)
{
    ArrayText schemas = {0};
    ArrayText names = {0};
    ArrayText versions = {0};
    Map seen = {0};
    for (const Txn *txn = first; count--; txn = txn->next) {
        for (const Change *change = txn->changes; change; change = change->next) {
            const Table *table = change->table;
            if (!table || !table->version || map_get(&seen, table->id).number)
                continue;
            map_put(&seen, table->id)->number = 1;
            array_text_add(&schemas, table->name.schema);
            array_text_add(&names, table->name.table);
            array_text_add(&versions, table->version);
        }
    }
    bool ok = !names.count ||
              pipeline_send_own(
                  pipeline, "SELECT millrace.check_versions($1, $2, $3)",
                  PG_ARGS(array_text(&schemas), array_text(&names), array_text(&versions)), err);
    array_text_free(&schemas);
    array_text_free(&names);
    array_text_free(&versions);
    map_free(&seen);
    return ok;
}
