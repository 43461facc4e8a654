#include "apply/target/dictionary.h"

#include "apply/rows/binder.h"
#include "apply/rows/declared.h"
#include "apply/rows/dependency.h"
#include "apply/target/catalog.h"
#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <inttypes.h>
#include <stdlib.h>

#define USER_PATH "pg_catalog.current_setting('search_path')"

/* Each mix of unchanged large columns is a shape of its own, so there is no natural bound. */
enum { BLOATED_BYTES = 48 * 1024 * 1024 };

typedef struct Entry {
    Table table; /* First, so that a Table leads to its Entry. */
    LcrTable name;
    Table stage; /* Where the rows of a later copy go. */
    const char *stage_name;
    CopyStatus copy;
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
    Binder *binder;
    Entry *rekeyed; /* Those whose key the transaction at hand has changed. */
    bool has_notes; /* In the transaction at hand. */
};

Dictionary *dictionary_new(Pg *catalog, const ApplyConfig *config, const RuleFile *rules)
{
    Dictionary *d = memory_new(sizeof *d);
    *d = (Dictionary){.catalog = catalog, .config = config, .rules = rules, .binder = binder_new()};
    return d;
}

void dictionary_free(Dictionary *d)
{
    if (!d)
        return;
    map_free(&d->entries);
    binder_free(d->binder);
    arena_free(&d->arena);
    free(d);
}

bool dictionary_is_bloated(const Dictionary *d)
{
    return binder_size(d->binder) > BLOATED_BYTES;
}

static Entry *load(Dictionary *d, LcrTable name, Error *err)
{
    Entry *entry = ARENA_NEW(&d->arena, Entry, 1);
    Table *table = &entry->table;
    if (!catalog_load(d->catalog, d->config->name, name, &d->arena, table, &entry->copy, err))
        return NULL;
    for (const Constraint *c = table->constraints; c < table->constraints + table->constraint_count;
         c++) {
        table->enforces |= d->config->enforce_foreign_keys && c->kind != CONSTRAINT_UNIQUE;
        table->notes |= table->enforces || c->deferred;
    }
    table->refuses_duplicates = !d->config->allow_duplicate_rows;
    if (!declared_add(d->rules, table, &d->arena, err))
        return NULL;
    entry->name =
        (LcrTable){arena_string(&d->arena, name.schema), arena_string(&d->arena, name.table)};
    entry->stage_name = arena_format(&d->arena, "stage_%016" PRIx64,
                                     hash_string(table->quoted, hash_string(d->config->name, 0)));
    entry->stage = *table;
    entry->stage.quoted = quote_table(&d->arena, "millrace", entry->stage_name);
    entry->stage.fires = false;
    return entry;
}

static Entry *look_up(Dictionary *d, LcrTable name, Error *err)
{
    uint64_t hash = hash_string(name.table, hash_string(name.schema, 0));
    Entry *entry;
    for (; (entry = map_get(&d->entries, hash).pointer); hash++)
        if (strcmp(entry->name.table, name.table) == 0 &&
            strcmp(entry->name.schema, name.schema) == 0)
            return entry;
    entry = load(d, name, err);
    if (entry)
        map_put(&d->entries, hash)->pointer = entry;
    return entry;
}

const Table *dictionary_table(Dictionary *d, LcrTable name, Error *err)
{
    const Entry *entry = look_up(d, name, err);
    return entry ? &entry->table : NULL;
}

bool dictionary_supersedes(const Table *table, int64_t entry)
{
    return entry && entry <= ((const Entry *)table)->copy.superseded_upto;
}

static bool check_pattern(Dictionary *d, TablePattern pattern, const Node *node, Error *err)
{
    if (!name_is_exact(pattern))
        return true;
    const Table *table = dictionary_table(d, (LcrTable){pattern.schema, pattern.table}, err);
    if (table && table->absence)
        log_warning("%s:%zu: the target has no table %s", node->file, node->line, table->label);
    return table != NULL;
}

bool dictionary_check_rules(Dictionary *d, Error *err)
{
    for (const TableRule *rule = d->rules->tables; rule; rule = rule->next)
        if (!check_pattern(d, rule->pattern, rule->node, err))
            return false;
    for (const Link *link = d->rules->links; link; link = link->next)
        if (!check_pattern(d, link->pattern, link->node, err))
            return false;
    return true;
}

/* When the source's replica identity changes, the same row gets another hash. So it does without a
 * key when the columns change. */
static bool key_has_changed(Dictionary *d, Entry *entry, const Lcr *lcr)
{
    LcrNames key = table_key(&entry->table, lcr);
    const LcrRow *row = lcr->old.values ? &lcr->old : &lcr->new;
    uint64_t hash = key.count;
    for (size_t i = 0; i < (key.count ? key.count : row->count); i++)
        hash = hash_string(key.count ? key.names[i] : row->values[i].name, hash);
    bool changed = entry->has_key_hash && hash != entry->key_hash;
    entry->has_key_hash = true;
    entry->key_hash = hash;
    if (changed && !entry->is_rekeyed) {
        entry->is_rekeyed = true;
        entry->next_rekeyed = d->rekeyed;
        d->rekeyed = entry;
    }
    return changed;
}

static void warn_if_blind(Entry *entry, const Lcr *lcr)
{
    if (entry->warned || lcr->op != LCR_UPDATE || lcr->old.values ||
        !table_resolvers(&entry->table, CONFLICT_ROW_CHANGED))
        return;
    entry->warned = true;
    log_warning(
        "row_changed cannot be detected in table %s, as its updates carry no old values; run "
        "ALTER TABLE %s REPLICA IDENTITY FULL on the source",
        entry->table.label, entry->table.label);
}

static void add_row(Dictionary *d, Entry *entry, const Lcr *lcr, bool runs, Txn *txn)
{
    const Table *table =
        lcr->op == LCR_COPY && entry->copy.state == COPY_STAGED ? &entry->stage : &entry->table;
    Change *change;
    Error refusal;
    if (!binder_bind(d->binder, table, lcr, &txn->arena, &change, &refusal) && runs)
        txn_fail(txn, change, CONFLICT_NONE, &refusal);
    if (key_has_changed(d, entry, lcr)) {
        dependency_list_table(table, &txn->arena, change);
        change->barrier = true;
    }
    if (!runs)
        change->shape = &SHAPE_NONE;
    d->has_notes |= change->shape->notes;
    warn_if_blind(entry, lcr);
    txn_add(txn, change);
}

/* Adds `call`, or else a change that runs nothing, as one that concerns the whole table. */
static Change *add_for_table(const Entry *entry, const Lcr *lcr, Change *call, bool runs, Txn *txn)
{
    Change *change = call ? call : ARENA_NEW(&txn->arena, Change, 1);
    if (!call || !runs)
        change->shape = &SHAPE_NONE;
    change->table = &entry->table;
    change->seq = lcr->seq;
    dependency_list_table(&entry->table, &txn->arena, change);
    txn_add(txn, change);
    if (entry->table.absence && runs)
        txn_fail(txn, change, CONFLICT_NONE, entry->table.absence);
    return change;
}

/* The bounds of a copy need no key but the table's own. */
static void add_bound(const Entry *entry, const Lcr *lcr, Change *call, KeyUse use, bool runs,
                      Txn *txn)
{
    Key key = key_make(entry->table.id, use);
    Change *change = add_for_table(entry, lcr, call, runs, txn);
    change->keys = arena_copy(&txn->arena, &key, sizeof key);
    change->key_count = 1;
}

static void begin_copy(Dictionary *d, Entry *entry, const Lcr *lcr, bool runs, Txn *txn)
{
    Change *call =
        binder_call(d->binder, "SELECT millrace.begin_copy($1, $2, $3, $4, $5, $6, " USER_PATH ")",
                    "copy_begin",
                    PG_ARGS(d->config->name, lcr->schema, lcr->table, entry->stage_name,
                            quote_array(&txn->arena, lcr->columns.names, lcr->columns.count),
                            pg_number((uint64_t)txn->head.entry).text),
                    &txn->arena);
    add_bound(entry, lcr, call, KEY_WRITES, runs, txn);
    if (!runs)
        return;
    txn->renews = entry->table.id;
    entry->has_key_hash = false;
    /* millrace.begin_copy() takes the same step, later, on the server that runs it. */
    CopyState was = entry->copy.state;
    entry->copy.state = was == COPY_NONE || was == COPY_FIRST ? COPY_FIRST : COPY_STAGED;
}

static void end_copy(Dictionary *d, Entry *entry, const Lcr *lcr, bool runs, Txn *txn)
{
    Change *call =
        binder_call(d->binder, "SELECT millrace.end_copy($1, $2, $3, " USER_PATH ")", "copy_end",
                    PG_ARGS(d->config->name, lcr->schema, lcr->table), &txn->arena);
    /* A swap must wait for every chunk. A first copy need not, and so leaves the table open. */
    add_bound(entry, lcr, call, entry->copy.state == COPY_STAGED ? KEY_WRITES : KEY_READS, runs,
              txn);
    if (runs && entry->copy.state != COPY_NONE)
        entry->copy.state = COPY_DONE;
}

static Change *note_truncation(Dictionary *d, const Table *table, const Lcr *lcr, Arena *arena)
{
    if (!table->enforces)
        return NULL;
    d->has_notes = true;
    return binder_call(d->binder, "INSERT INTO millrace.row_note (relid, seq) VALUES ($1, $2)",
                       "note", PG_ARGS(pg_number(table->oid).text, pg_number(lcr->seq).text),
                       arena);
}

static bool add_truncate(Dictionary *d, const Lcr *lcr, bool runs, Txn *txn, Error *err)
{
    const char **names = ARENA_NEW(&txn->arena, const char *, lcr->table_count);
    const Entry *last = NULL;
    size_t count = 0;
    for (size_t i = 0; i < lcr->table_count; i++) {
        const Entry *entry = look_up(d, lcr->tables[i], err);
        if (!entry)
            return false;
        if (dictionary_supersedes(&entry->table, txn->head.entry))
            continue;
        add_for_table(entry, lcr, note_truncation(d, &entry->table, lcr, &txn->arena), runs, txn);
        names[count++] = entry->table.quoted;
        last = entry;
    }
    if (last)
        add_for_table(last, lcr,
                      binder_call(d->binder, "SELECT millrace.truncate_tables($1, " USER_PATH ")",
                                  "truncate", PG_ARGS(quote_array(&txn->arena, names, count)),
                                  &txn->arena),
                      runs, txn);
    return true;
}

bool dictionary_translate(Dictionary *d, const Lcr *lcr, bool runs, Txn *txn, Error *err)
{
    if (lcr->op == LCR_HEARTBEAT)
        return true;
    if (lcr->op == LCR_OTHER) {
        error_set(err, ERROR_SETUP,
                  "this version of Millrace cannot apply an LCR whose op is \"%s\"", lcr->op_name);
        return FAIL_HINT(err, "Upgrade Millrace here to the version that capture runs.");
    }
    if (lcr->op == LCR_TRUNCATE)
        return add_truncate(d, lcr, runs, txn, err);
    Entry *entry = look_up(d, (LcrTable){lcr->schema, lcr->table}, err);
    if (!entry || dictionary_supersedes(&entry->table, txn->head.entry))
        return entry != NULL;
    if (lcr->op == LCR_COPY_BEGIN)
        begin_copy(d, entry, lcr, runs, txn);
    else if (lcr->op == LCR_COPY_END)
        end_copy(d, entry, lcr, runs, txn);
    else
        add_row(d, entry, lcr, runs, txn);
    return true;
}

static void forget_rekeyed(Dictionary *d, bool abandoned)
{
    for (Entry *entry; (entry = d->rekeyed);) {
        d->rekeyed = entry->next_rekeyed;
        entry->is_rekeyed = false;
        /* What comes in its place must count as the change again. */
        if (abandoned)
            entry->key_hash = ~entry->key_hash;
    }
}

void dictionary_conclude(Dictionary *d, Txn *txn)
{
    const char *sql = d->config->enforce_foreign_keys
                          ? "SELECT * FROM millrace.check_notes(true, " USER_PATH ")"
                          : "SELECT * FROM millrace.check_notes(false, NULL)";
    if (d->has_notes)
        txn_add(txn, binder_check(d->binder, sql, "check", &txn->arena));
    d->has_notes = false;
    forget_rekeyed(d, false);
}

void dictionary_abandon(Dictionary *d)
{
    d->has_notes = false;
    forget_rekeyed(d, true);
}
