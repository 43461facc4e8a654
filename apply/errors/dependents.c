#include "apply/errors/dependents.h"

#include "apply/assembler.h"
#include "apply/errors/hold.h"
#include "common/pg/connect.h"

typedef struct {
    const IdSet *of;
    IdSet *found;
    bool again; /* A large one was found too late for its earlier parts to count. */
} Search;

static void take_ready(Search *s, Assembler *assembler, Hold *hold)
{
    Txn *ready = assembler_take(assembler);
    for (Txn *txn = ready; txn; txn = txn->next) {
        int64_t entry = txn->head.entry;
        bool known = id_set_has(s->of, entry) || id_set_has(s->found, entry);
        if (!known && !txn->head.stays && hold_find(hold, txn)) {
            id_set_add(s->found, entry);
            s->again |= txn->continues;
            known = true;
        }
        if (known)
            hold_add(hold, txn, entry);
    }
    txn_free(ready);
}

static bool search_once(Search *s, Pg *reading, Pg *catalog, const ApplyConfig *config,
                        const RuleFile *rules, Error *err)
{
    Assembler assembler = {dictionary_new(catalog, config, rules),
                           (size_t)config->txn_lcr_spill_threshold};
    Hold *hold = hold_new(0, HOLD_EXACT_KEYS);
    ParkedScan scan = {reading};
    ParkedLcr parked = {.entry = 1};
    bool ok = parked_open(&scan, config->name, NULL, err);
    s->again = false;
    while (ok && parked.entry) {
        ok = parked_next(&scan, &parked, err) &&
             assembler_add_parked(&assembler, &parked, true, err);
        take_ready(s, &assembler, hold);
    }
    parked_close(&scan);
    hold_free(hold);
    assembler_free(&assembler);
    dictionary_free(assembler.dictionary);
    return ok;
}

bool dependents_find(Pg *pg, const Config *config, const RuleFile *rules, const IdSet *of,
                     IdSet *found, Error *err)
{
    Pg reading = {0};
    Search search = {of, found, .again = true};
    bool ok = pg_connect(
        &reading, &(PgOptions){config->target, "target", "millrace errors", .halt = pg->halt}, err);
    while (ok && search.again)
        ok = search_once(&search, &reading, pg, &config->apply, rules, err);
    pg_close(&reading);
    return ok;
}
