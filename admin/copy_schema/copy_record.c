#include "admin/copy_schema/copy_record.h"

#include "admin/schema_diff/matching.h"
#include "admin/sql.h"
#include "common/log.h"
#include "common/pg/schema.h"
#include "common/text.h"

#include <inttypes.h>

static const char *const STEPS[] = {sql_copy_schema_v1, NULL};
static const SchemaPart COPY_SCHEMA_PART = {.name = "copy_schema", .steps = STEPS};

static const char *identify_source(AdminSession *session, Error *err)
{
    return pg_query_text(
        &session->source,
        "SELECT concat(datname, ' ', oid) FROM pg_database WHERE datname = current_database()",
        NULL, session->arena, err);
}

bool copy_record_load(AdminSession *session, CopyRecord *record, Error *err)
{
    bool may_read;
    int version;
    *record = (CopyRecord){0};
    if (!pg_query_bool(&session->target, sql_verification_may_use,
                       PG_ARGS("{copied_object}", "{SELECT}"), &may_read, err))
        return false;
    if (!may_read)
        return true;
    const char *source = identify_source(session, err);
    if (!source || !schema_version(&session->target, &COPY_SCHEMA_PART, &version, err))
        return false;
    PGresult *rows = pg_query(&session->target,
                              "SELECT title, state FROM millrace.copied_object, unnest(titles, "
                              "states) u(title, state) WHERE (apply, source) = ($1, $2)",
                              PG_ARGS(session->config->apply.name, source), err);
    if (!rows)
        return false;
    record->is_stored = PQntuples(rows) > 0;
    for (int i = 0; i < PQntuples(rows); i++)
        map_put(&record->states, (uint64_t)pg_integer(rows, i, "title"))->number =
            (uint64_t)pg_integer(rows, i, "state");
    PQclear(rows);
    return true;
}

static bool write_row(AdminSession *session, const CopyRecord *record, Error *err)
{
    const char *source = identify_source(session, err);
    if (!source)
        return false;
    Buffer titles = {0};
    Buffer states = {0};
    for (size_t i = 0; i < record->states.capacity; i++) {
        const MapSlot *slot = &record->states.slots[i];
        if (!slot->value.number)
            continue;
        buffer_format(&titles, "%s%" PRId64, titles.length ? "," : "", (int64_t)slot->key);
        buffer_format(&states, "%s%" PRId64, states.length ? "," : "", (int64_t)slot->value.number);
    }
    bool ok = pg_run(&session->target, sql_copy_record_store,
                     PG_ARGS(session->config->apply.name, source, buffer_string(&titles),
                             buffer_string(&states)),
                     err);
    buffer_free(&titles);
    buffer_free(&states);
    return ok;
}

bool copy_record_store(AdminSession *session, const CopyRecord *record, Error *err)
{
    if (schema_install(&session->target, &COPY_SCHEMA_PART, NULL, err) &&
        write_row(session, record, err))
        return true;
    if (!text_same(err->sqlstate, "42501"))
        return false;
    log_warning("%s; so later changes of the source's schema will not be copied", err->message);
    return pg_run(&session->target,
                  "SET client_min_messages = error; ROLLBACK; "
                  "SET client_min_messages = warning",
                  NULL, err);
}

void copy_record_free(CopyRecord *record)
{
    map_free(&record->states);
}

static uint64_t recorded(const CopyRecord *record, const char *title)
{
    return map_get(&record->states, hash_string(title, 0)).number;
}

static uint64_t recorded_for(const CopyRecord *record, const CatalogEntry *actual)
{
    Arena arena = {0};
    uint64_t state = recorded(record, renaming_title(NULL, actual, &arena));
    arena_free(&arena);
    return state;
}

/* Every database has these before copy-schema runs. */
static bool is_built_in(const CatalogEntry *root)
{
    return entry_is(root, "database") ||
           (entry_is(root, "schema") && text_same(root->name.schema, "public"));
}

void copy_record_claim(CopyRecord *record, const SchemaDiff *diff, bool only_new)
{
    for (const SchemaDifference *item = diff->findings.differences.first; item; item = item->next)
        if (item->state == SCHEMA_MISSING && item->expected == entry_root(item->expected) &&
            !item->is_manual && !(only_new && recorded(record, item->title) & 1))
            map_put(&record->states, hash_string(item->title, 0))->number = MATCHING_CLAIMED;
}

/* Returns the target's top-level entry that the difference is about, or NULL if that is missing. */
static const CatalogEntry *actual_root(const SchemaDifference *difference)
{
    return difference->actual ? entry_root(difference->actual)
                              : entry_root(difference->expected)->match;
}

bool copy_record_has_claimed(const CopyRecord *record, const SchemaDifference *difference)
{
    const CatalogEntry *root = actual_root(difference);
    return (root ? recorded_for(record, root) : recorded(record, difference->title)) ==
           MATCHING_CLAIMED;
}

bool copy_record_allows(const CopyRecord *record, const SchemaDifference *difference, bool only_new)
{
    const CatalogEntry *root = actual_root(difference);
    const CatalogEntry *actual = difference->actual;
    if (copy_record_has_claimed(record, difference))
        return true;
    if (!root || !(is_built_in(root) || recorded_for(record, root)))
        return false;
    if (!actual)
        return !only_new || !recorded(record, difference->title);
    if (is_built_in(root) && entry_is(actual, "owner") && !recorded_for(record, actual))
        return !only_new;
    /* The server has chosen it, for a constraint that an earlier pass has created. */
    if (entry_is(actual, "NOT NULL constraint name") && !recorded_for(record, actual))
        return true;
    return recorded_for(record, actual) == matching_state(actual);
}

void copy_record_update(CopyRecord *record, const SchemaDiff *diff)
{
    Map states = {0};
    Map differing = {0};
    Arena arena = {0};
    /* What was changed or dropped by hand keeps its record, and so still counts as that. What
     * copy-schema has failed to fix stays its own. */
    for (const SchemaDifference *item = diff->findings.differences.first; item; item = item->next) {
        map_put(&differing, (uintptr_t)item->actual)->number = 1;
        uint64_t state = item->actual && copy_record_allows(record, item, false)
                             ? matching_state(item->actual)
                             : recorded(record, item->title);
        if (state & 1)
            map_put(&states, hash_string(item->title, 0))->number = state;
    }
    for (const CatalogEntry *root = diff->target.top.children; root; root = root->next) {
        if (!is_built_in(root) && !recorded_for(record, root))
            continue;
        for (const CatalogEntry *entry = root; entry; entry = entry_walk(root, entry)) {
            arena_reset(&arena);
            if (entry->match && entry->match->is_expected &&
                !map_get(&differing, (uintptr_t)entry).number)
                map_put(&states, hash_string(renaming_title(NULL, entry, &arena), 0))->number =
                    matching_state(entry);
        }
    }
    arena_free(&arena);
    map_free(&differing);
    map_free(&record->states);
    record->states = states;
}
