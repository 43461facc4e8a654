#include "apply/bind/table_cache.h"

#include "apply/bind/catalog.h"
#include "apply/bind/handler_check.h"
#include "apply/bind/recheck.h"
#include "apply/bind/table_overrides.h"
#include "apply/sql.h"
#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdlib.h>

struct TableCache {
    Pg *pg;
    const ApplyConfig *config;
    const RuleFile *rules;
    Arena arena;
    size_t invalidated_bytes; /* How much of the arena holds tables that have changed since. */
    Map entries;              /* From the hash of a name to its CacheEntry. */
    RecheckList rechecks;
    bool is_brief;
};

/* A name that was asked for. */
typedef struct CacheEntry {
    RecheckEntry recheck;
    LcrTable name;       /* That of its table differs if the target cannot encode it. */
    CachedTable *cached; /* NULL if it must be loaded. */
    size_t bytes;        /* That it took of the arena. */
    TableState state;    /* When it was loaded or last checked. */
} CacheEntry;

/* A source table that the target knows to be written into a cached table. */
struct RecordedWriter {
    const RecordedWriter *next;
    LcrTable renamed_from; /* As the LCR has it. */
    bool has_columns;      /* The target also knows which columns its rows have. */
};

TableCache *table_cache_new(Pg *pg, const ApplyConfig *config, const RuleFile *rules)
{
    TableCache *cache = memory_new(sizeof *cache);
    *cache = (TableCache){.pg = pg, .config = config, .rules = rules};
    return cache;
}

TableCache *table_cache_new_brief(Pg *pg, const ApplyConfig *config, const RuleFile *rules)
{
    TableCache *cache = table_cache_new(pg, config, rules);
    cache->is_brief = true;
    return cache;
}

void table_cache_free(TableCache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->entries.capacity; i++) {
        const CacheEntry *entry = cache->entries.slots[i].value.pointer;
        if (entry)
            json_decref(entry->state.writers);
    }
    map_free(&cache->entries);
    arena_free(&cache->arena);
    free(cache);
}

size_t table_cache_unbounded_bytes(const TableCache *cache)
{
    /* A capture names only real tables, but enqueued records may name any number. */
    return cache->config->captured ? cache->invalidated_bytes : cache->arena.size;
}

void table_cache_invalidate(TableCache *cache)
{
    recheck_expire(&cache->rechecks);
}

static LcrTable copy_name(LcrTable name, Arena *arena)
{
    return (LcrTable){.schema = name.schema ? arena_string(arena, name.schema) : NULL,
                      .table = name.table ? arena_string(arena, name.table) : NULL};
}

static void apply_config(const ApplyConfig *config, TargetTable *table)
{
    for (size_t i = 0; i < table->constraint_count; i++) {
        const TargetConstraint *constraint = &table->constraints[i];
        table->enforces_foreign_keys |=
            config->enforce_foreign_keys && constraint->kind != CONSTRAINT_UNIQUE;
        table->has_deferred_checks |= table->enforces_foreign_keys || constraint->deferred;
    }
    table->refuses_duplicates = !config->allow_duplicate_rows;
}

static void describe_stage(TableCache *cache, CachedTable *cached)
{
    Arena *arena = &cache->arena;
    const char *apply = cache->config->name;
    cached->stage_name = arena_format(arena, "stage_%016" PRIx64,
                                      hash_string(cached->table.quoted, hash_string(apply, 0)));
    cached->stage = cached->table;
    cached->stage.quoted = quote_table(arena, "millrace", cached->stage_name);
    cached->stage.fires_triggers = false;
    cached->stage.is_stage = true;
    cached->stage_lcr_sql = arena_format(arena, "INSERT INTO %s VALUES ($1)", cached->stage.quoted);
}

static CatalogReader catalog_of(TableCache *cache)
{
    return (CatalogReader){.pg = cache->pg,
                           .config = cache->config,
                           .arena = &cache->arena,
                           .is_brief = cache->is_brief};
}

static bool load(TableCache *cache, CacheEntry *entry, Error *err)
{
    size_t bytes_before = cache->arena.size;
    CachedTable *cached = ARENA_NEW(&cache->arena, CachedTable, 1);
    TargetTable *table = &cached->table;
    CatalogReader catalog = catalog_of(cache);
    json_decref(entry->state.writers);
    if (!catalog_load(&catalog, entry->name, table, &entry->state, err))
        return false;
    apply_config(cache->config, table);
    if (!table_overrides_add(cache->rules, table, &cache->arena, err))
        return false;
    cached->entry = entry;
    cached->owned_sql = table->owned ? table->owned : "";
    describe_stage(cache, cached);
    entry->cached = cached;
    entry->bytes = cache->arena.size - bytes_before;
    recheck_note_checked(&cache->rechecks, &entry->recheck);
    return true;
}

static void update_state(TableCache *cache, CacheEntry *entry, TableState state)
{
    if (state.stamp != entry->state.stamp) {
        entry->cached = NULL;
        cache->invalidated_bytes += entry->bytes;
    }
    json_decref(entry->state.writers);
    entry->state = state;
    recheck_note_checked(&cache->rechecks, &entry->recheck);
}

/* Asks the target about the entry's table, and about others that may be needed next. */
static bool recheck(TableCache *cache, CacheEntry *entry, Error *err)
{
    RecheckEntry *chosen[RECHECK_MOST];
    size_t chosen_count = recheck_choose(&cache->rechecks, &entry->recheck, chosen);
    Arena arena = {0};
    LcrTable *names = ARENA_NEW(&arena, LcrTable, chosen_count);
    TableState *states = ARENA_NEW(&arena, TableState, chosen_count);
    size_t count = 0;
    for (size_t i = 0; i < chosen_count; i++) {
        const CachedTable *cached = ((CacheEntry *)chosen[i])->cached;
        if (!cached)
            continue;
        names[count] = cached->table.name;
        chosen[count++] = chosen[i];
    }
    CatalogReader catalog = catalog_of(cache);
    bool ok = catalog_read_states(&catalog, names, count, states, err);
    for (size_t i = 0; ok && i < count; i++)
        update_state(cache, (CacheEntry *)chosen[i], states[i]);
    arena_free(&arena);
    return ok;
}

/* Replaces what was predicted or noted since the table was last read, which a transaction that was
 * parked or rolled back has made untrue. */
static void adopt_state(TableCache *cache, CachedTable *cached, const TableState *state)
{
    cached->copy_state = state->copy_state;
    cached->stages_lcrs = state->copy_state == TARGET_COPY_STAGING && state->stages_lcrs;
    cached->has_key_signature = false;
    for (; cached->writers; cached->writers = cached->writers->next)
        cache->invalidated_bytes += sizeof *cached->writers;
    cached->has_rewritten_columns = false;
    cached->rewritten_columns = (LcrNames){0};
}

static CacheEntry *find_entry(TableCache *cache, LcrTable name)
{
    uint64_t hash = hash_string(name.table, hash_string(name.schema, 0));
    CacheEntry *entry;
    /* A name whose hash is taken uses the next free one. */
    for (; (entry = map_get(&cache->entries, hash).pointer); hash++)
        if (lcr_same_table(entry->name, name))
            return entry;
    entry = ARENA_NEW(&cache->arena, CacheEntry, 1);
    entry->name = copy_name(name, &cache->arena);
    map_put(&cache->entries, hash)->pointer = entry;
    return entry;
}

CachedTable *table_cache_get(TableCache *cache, LcrTable name, Error *err)
{
    CacheEntry *entry = find_entry(cache, name);
    bool is_first_use = recheck_use(&cache->rechecks, &entry->recheck);
    bool is_due = recheck_is_due(&cache->rechecks, &entry->recheck);
    if (entry->cached && !is_first_use && !is_due)
        return entry->cached;
    if (entry->cached && is_due && !recheck(cache, entry, err))
        return NULL;
    if (!entry->cached && !load(cache, entry, err))
        return NULL;
    adopt_state(cache, entry->cached, &entry->state);
    return entry->cached;
}

const TargetTable *table_cache_unversioned(TableCache *cache, const CachedTable *cached)
{
    TargetTable *table = arena_copy(&cache->arena, &cached->table, sizeof *table);
    if (!table->missing_error)
        table->version = NULL;
    return table;
}

/* Whether the table has settings that only apply's own statements obey. */
static bool has_row_settings(const TargetTable *table)
{
    return table->enforces_foreign_keys || (table->rule && table->rule->key_columns.count) ||
           table_resolvers(table, CONFLICT_ROW_MISSING) ||
           table_resolvers(table, CONFLICT_ROW_EXISTS) ||
           table_resolvers(table, CONFLICT_ROW_CHANGED);
}

const HandlerCalls *table_cache_handlers(TableCache *cache, CachedTable *cached, const Lcr *lcr)
{
    static const HandlerCalls none;
    if (!cache->rules->handlers)
        return &none;
    unsigned op = rule_op_bit(lcr->op);
    assert(op && __builtin_ctz(op) < HANDLED_OP_COUNT);
    const HandlerCalls **slot = &cached->handlers[__builtin_ctz(op)];
    if (*slot)
        return *slot;
    /* A table that only handlers take need not exist on the target. The LCR then tells what it is a
     * partition of. */
    TargetTable named = cached->table;
    if (!named.ancestor_count && lcr->root.table)
        named = (TargetTable){.name = named.name, .ancestors = &lcr->root, .ancestor_count = 1};
    HandlerCalls handlers = handler_calls_for(cache->rules, &named, op, &cache->arena);
    if (handlers.call && op != OP_TRUNCATE && has_row_settings(&cached->table))
        log_warning("a handler takes each %s of table %s, so conflicts, key_columns and "
                    "enforce_foreign_keys do not apply to those",
                    rule_op_name(op), cached->table.label);
    *slot = arena_copy(&cache->arena, &handlers, sizeof handlers);
    return *slot;
}

bool table_cache_rewritten_columns(TableCache *cache, CachedTable *cached, LcrNames *columns,
                                   Error *err)
{
    if (!cached->has_rewritten_columns) {
        PGresult *result =
            pg_query(cache->pg, sql_rewritten_columns,
                     PG_ARGS(cache->config->name, pg_number(cached->table.oid).text), err);
        if (!result)
            return false;
        for (int i = 0; i < PQntuples(result); i++)
            cached->rewritten_columns =
                lcr_names_with(cached->rewritten_columns,
                               pg_text_dup(result, i, "attname", &cache->arena), &cache->arena);
        PQclear(result);
        cached->has_rewritten_columns = true;
    }
    *columns = cached->rewritten_columns;
    return true;
}

void table_cache_clear_rewritten_columns(CachedTable *cached)
{
    cached->rewritten_columns = (LcrNames){0};
    cached->has_rewritten_columns = true;
}

static bool is_writer_recorded(const CachedTable *cached, const Lcr *lcr)
{
    LcrTable source = lcr->renamed_from;
    for (const RecordedWriter *writer = cached->writers; writer; writer = writer->next) {
        bool is_same = source.schema ? lcr_same_table(writer->renamed_from, source)
                                     : !writer->renamed_from.schema;
        if (is_same && (writer->has_columns || !lcr_row_or_empty(lcr)->new.values))
            return true;
    }
    return false;
}

static const char *if_different(const char *source_name, const char *target_name)
{
    return source_name && !text_same(source_name, target_name) ? source_name : "";
}

/* The name of column `i` of the new row, followed by the unchanged TOASTed ones. */
static const char *new_column(const LcrRowChange *row, size_t i)
{
    return i < row->new.count ? row->new.values[i].name : row->unchanged.names[i - row->new.count];
}

static bool has_seen_columns(const json_t *seen, const LcrRowChange *row)
{
    Map names = {0};
    for (size_t i = 0; i < json_array_size(seen); i++)
        map_put(&names, hash_string(json_string_value(json_array_get(seen, i)), 0))->number = 1;
    bool has_all = true;
    for (size_t i = 0; i < row->new.count + row->unchanged.count; i++)
        has_all &= map_get(&names, hash_string(new_column(row, i), 0)).number != 0;
    map_free(&names);
    return has_all;
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    return text_same(json_string_value(json_object_get(object, key)), text);
}

/* Whether millrace.record_writer() would have had nothing to do when the table was last read. */
static bool was_writer_stored(const CachedTable *cached, const Lcr *lcr)
{
    const json_t *writers = cached->entry->state.writers;
    for (size_t i = 0; i < json_array_size(writers); i++) {
        const json_t *writer = json_array_get(writers, i);
        if (has_text(writer, "schema", if_different(lcr->renamed_from.schema, lcr->schema)) &&
            has_text(writer, "table", if_different(lcr->renamed_from.table, lcr->table)) &&
            has_text(writer, "owned", cached->owned_sql))
            return has_seen_columns(json_object_get(writer, "columns"), lcr_row_or_empty(lcr));
    }
    return false;
}

/* Returns the columns of the new row, with the unchanged TOASTed ones, as an array literal. Returns
 * NULL after an error. */
static const char *new_columns(Pg *pg, const LcrRowChange *row, Arena *arena, Error *err)
{
    size_t count = row->new.count + row->unchanged.count;
    const char **names = ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        names[i] = new_column(row, i);
        if (!pg_storable_name(pg, &names[i], arena, err))
            return NULL;
    }
    return quote_array(arena, names, count);
}

static bool send_writer(TableCache *cache, const CachedTable *cached, const Lcr *lcr, Error *err)
{
    /* The target's encoding may lack the characters of the source's names. */
    const char *schema = if_different(lcr->renamed_from.schema, lcr->schema);
    const char *table = if_different(lcr->renamed_from.table, lcr->table);
    if (!pg_storable_name(cache->pg, &schema, &cache->arena, err))
        return false;
    if (!pg_storable_name(cache->pg, &table, &cache->arena, err))
        return false;
    const char *columns = new_columns(cache->pg, lcr_row_or_empty(lcr), &cache->arena, err);
    if (!columns)
        return false;
    bool has_written = lcr->op != LCR_COPY_BEGIN || lcr_copy_begin(lcr)->again ||
                       cached->copy_state == TARGET_COPY_COPYING;
    return pg_run(cache->pg, "SELECT millrace.record_writer($1, $2, $3, $4, $5, $6, $7)",
                  PG_ARGS(cache->config->name, pg_number(cached->table.oid).text, schema, table,
                          cached->owned_sql, has_written ? "t" : "f", columns),
                  err);
}

/* This happens at the first change and not at copy_begin, since a table need never be copied. */
bool table_cache_record_writer(TableCache *cache, CachedTable *cached, const Lcr *lcr,
                               bool is_queued, Error *err)
{
    if (is_writer_recorded(cached, lcr) || cached->table.missing_error)
        return true;
    LcrTable source = lcr->renamed_from;
    /* An LCR that version 0.1.0 parked does not say whether a rule renamed its table. */
    if (is_queued && cache->rules->positive && !source.schema)
        return true;
    if (!was_writer_stored(cached, lcr) && !send_writer(cache, cached, lcr, err))
        return false;
    RecordedWriter writer = {.next = cached->writers,
                             .renamed_from = copy_name(source, &cache->arena),
                             .has_columns = lcr_row_or_empty(lcr)->new.values != NULL};
    cached->writers = arena_copy(&cache->arena, &writer, sizeof writer);
    return true;
}

/* Loading a table checks the columns that the rule file names in it. */
static bool check_pattern(TableCache *cache, TablePattern pattern, const Node *node, Error *err)
{
    if (!name_is_exact(pattern))
        return true;
    const CachedTable *cached =
        table_cache_get(cache, (LcrTable){.schema = pattern.schema, .table = pattern.table}, err);
    if (!cached)
        return false;
    if (cached->table.missing_error)
        log_warning("%s:%zu: the target has no table %s", node->file, node->line,
                    cached->table.label);
    return true;
}

bool table_cache_check_rules(TableCache *cache, Error *err)
{
    for (const TableRule *rule = cache->rules->tables; rule; rule = rule->next)
        if (!check_pattern(cache, rule->pattern, rule->node, err))
            return false;
    for (const Dependency *link = cache->rules->dependencies; link; link = link->next)
        if (!check_pattern(cache, link->pattern, link->node, err))
            return false;
    return handler_check_all(cache->pg, cache->rules, cache->config->user, err);
}
