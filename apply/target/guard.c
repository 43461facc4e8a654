#include "apply/target/guard.h"

#include "common/clock.h"
#include "common/pg/quote.h"

enum { LOOK_MS = 100 };

bool guard_send(Guard *guard, Pipeline *pipeline, const Txn *first, size_t count, Error *err)
{
    ArrayText schemas = {0};
    ArrayText names = {0};
    ArrayText versions = {0};
    uint64_t now_ms = (uint64_t)clock_ms();
    if (first->failure)
        map_clear(&guard->due);
    for (const Txn *txn = first; count--; txn = txn->next) {
        for (const Change *change = txn->changes; change; change = change->next) {
            const Table *table = change->table;
            if (!table || !table->version || map_get(&guard->due, table->id).number > now_ms)
                continue;
            map_put(&guard->due, table->id)->number = now_ms + LOOK_MS;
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
    return ok;
}

void guard_free(Guard *guard)
{
    map_free(&guard->due);
}
