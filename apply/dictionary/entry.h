/* What the dictionary's own files share. */
#pragma once

#include "apply/dictionary/dictionary.h"
#include "apply/rows/handling.h"
#include "apply/target/catalog.h"
#include "common/map.h"

#define USER_PATH "pg_catalog.current_setting('search_path')"

typedef struct Entry {
    Table table; /* First, so that a Table leads to its Entry. */
    LcrTable name;
    Table stage; /* Where the rows of a later copy go. */
    const char *stage_name;
    const char *owned; /* `owns` as SQL, or "". */
    CopyStatus copy;
    const Handling *handlings[4]; /* For insert, update, delete and truncate, once asked for. */
    bool has_key_hash;
    uint64_t key_hash;
    bool is_rekeyed;
    struct Entry *next_rekeyed;
    bool warned;
} Entry;

struct Dictionary {
    Pg *catalog;
    const ApplyConfig *config;
    const RuleFile *rules;
    Arena arena;
    Map entries;
    Map calls; /* From a message or precommit handler to its SQL. */
    Binder *binder;

    /* Of the transaction at hand. */
    Entry *rekeyed; /* Those whose key it has changed. */
    bool has_notes;
    Buffer commit; /* For the precommit handler, once an LCR has run. */
};

Entry *entry_look_up(Dictionary *d, LcrTable name, Error *err);
const Handling *entry_handling(Dictionary *d, Entry *entry, const Lcr *lcr);

/* As dictionary_translate(), for the LCRs that are about whole tables. */
void bounds_begin_copy(Dictionary *d, Entry *entry, const Lcr *lcr, bool runs, Txn *txn);
void bounds_end_copy(Dictionary *d, Entry *entry, const Lcr *lcr, bool runs, Txn *txn);
bool bounds_truncate(Dictionary *d, const Lcr *lcr, bool runs, Txn *txn, Error *err);
