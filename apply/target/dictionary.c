#include "apply/target/dictionary.h"

#include "apply/rows/binder.h"
#include "apply/target/catalog.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/pg/quote.h"

#include <inttypes.h>
#include <stdlib.h>

#define USER_PATH "pg_catalog.current_setting('search_path')"

/* Each mix of unchanged large columns is a shape of its own, so there is no natural bound. */
enum { BLOATED_BYTES = 48 * 1024 * 1024 };

typedef struct {
    LcrTable name;
    Table table;
    Table stage; /* Where the rows of a later copy go. */
    const char *stage_name;
    CopyState copy;
    bool has_key_hash;
    uint64_t key_hash;
} Entry;

struct Dictionary {
    Pg *catalog;
    const char *apply;
    Arena arena;
    Map entries;
    Binder *binder;
};

Dictionary *dictionary_new(Pg *catalog, const char *apply)
{
    Dictionary *d = memory_new(sizeof *d);
    *d = (Dictionary){.catalog = catalog, .apply = apply, .binder = binder_new()};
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
    if (!catalog_load(d->catalog, d->apply, name.schema, name.table, &d->arena, table, &entry->copy,
                      err))
        return NULL;
    entry->name =
        (LcrTable){arena_string(&d->arena, name.schema), arena_string(&d->arena, name.table)};
    entry->stage_name = arena_format(&d->arena, "stage_%016" PRIx64,
                                     hash_string(table->quoted, hash_string(d->apply, 0)));
    entry->stage = (Table){
        .id = ~table->id,
        .label = table->label,
        .quoted = quote_table(&d->arena, "millrace", entry->stage_name),
        .columns = table->columns,
        .column_count = table->column_count,
    };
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

static bool blame(const Lcr *lcr, LcrTable name, Arena *arena, Error *err)
{
    return FAIL_CONTEXT(err, "could not apply %s to target table %s", lcr->op_name,
                        quote_table_label(arena, name.schema, name.table));
}

/* When the source's replica identity changes, the same row gets another hash. */
static bool key_has_changed(Entry *entry, const Lcr *lcr)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < lcr->key.count; i++)
        hash = hash_string(lcr->key.names[i], hash);
    bool changed = entry->has_key_hash && hash != entry->key_hash;
    entry->has_key_hash = true;
    entry->key_hash = hash;
    return changed;
}

static Change *begin_copy(Dictionary *d, Entry *entry, const Lcr *lcr, Arena *arena)
{
    /* millrace.begin_copy() takes the same step, later, on the server that runs it. */
    entry->copy = entry->copy == COPY_NONE || entry->copy == COPY_FIRST ? COPY_FIRST : COPY_STAGED;
    return binder_call(d->binder, "SELECT millrace.begin_copy($1, $2, $3, $4, $5, " USER_PATH ")",
                       "copy_begin",
                       PG_ARGS(d->apply, lcr->schema, lcr->table, entry->stage_name,
                               quote_array(arena, lcr->columns.names, lcr->columns.count)),
                       arena);
}

static Change *end_copy(Dictionary *d, Entry *entry, const Lcr *lcr, Arena *arena)
{
    if (entry->copy != COPY_NONE)
        entry->copy = COPY_DONE;
    return binder_call(d->binder, "SELECT millrace.end_copy($1, $2, $3, " USER_PATH ")", "copy_end",
                       PG_ARGS(d->apply, lcr->schema, lcr->table), arena);
}

static Change *translate_for_table(Dictionary *d, const Lcr *lcr, Arena *arena, Error *err)
{
    Entry *entry = look_up(d, (LcrTable){lcr->schema, lcr->table}, err);
    if (!entry)
        return NULL;
    if (lcr->op == LCR_COPY_BEGIN)
        return begin_copy(d, entry, lcr, arena);
    if (lcr->op == LCR_COPY_END)
        return end_copy(d, entry, lcr, arena);
    if (lcr->op == LCR_COPY)
        return binder_bind(d->binder, entry->copy == COPY_STAGED ? &entry->stage : &entry->table,
                           lcr, arena, err);
    Change *change = binder_bind(d->binder, &entry->table, lcr, arena, err);
    if (change)
        change->barrier |= key_has_changed(entry, lcr);
    return change;
}

static Change *translate_truncate(Dictionary *d, const Lcr *lcr, Arena *arena, Error *err)
{
    const char **names = ARENA_NEW(arena, const char *, lcr->table_count);
    for (size_t i = 0; i < lcr->table_count; i++) {
        const Entry *entry = look_up(d, lcr->tables[i], err);
        if (!entry) {
            blame(lcr, lcr->tables[i], arena, err);
            return NULL;
        }
        names[i] = entry->table.quoted;
    }
    return binder_call(d->binder, "SELECT millrace.truncate_tables($1, " USER_PATH ")", "truncate",
                       PG_ARGS(quote_array(arena, names, lcr->table_count)), arena);
}

bool dictionary_translate(Dictionary *d, const Lcr *lcr, Txn *txn, Error *err)
{
    if (lcr->op == LCR_HEARTBEAT)
        return true;
    if (lcr->op == LCR_OTHER) {
        error_set(err, ERROR_SETUP,
                  "this version of Millrace cannot apply an LCR whose op is \"%s\"", lcr->op_name);
        return FAIL_HINT(err, "Upgrade Millrace here to the version that capture runs.");
    }
    bool truncates = lcr->op == LCR_TRUNCATE;
    Change *change =
        (truncates ? translate_truncate : translate_for_table)(d, lcr, &txn->arena, err);
    if (!change)
        return !truncates && blame(lcr, (LcrTable){lcr->schema, lcr->table}, &txn->arena, err);
    txn_add(txn, change);
    return true;
}
