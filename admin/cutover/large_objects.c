#include "admin/cutover/large_objects.h"

#include "admin/sql.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/pg/bulk.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>

/* A batch commits on its own, and takes a lock for each of its objects. */
#define BATCH "200"

enum { LOG_MS = 10000 };

typedef struct {
    AdminSession *session;
    bool takes_all;
    Map referenced; /* Otherwise, the OIDs that replicated rows hold. */
    Map carried;
    Arena batch;
} LargeObjectCopy;

/*
 * Which objects travel
 */

static bool add_reference(void *context, char *line, size_t length, Error *err)
{
    LargeObjectCopy *copy = context;
    const char *oid = copy_text_take(&line, &length);
    (void)err;
    if (oid)
        map_put(&copy->referenced, strtoull(oid, NULL, 10))->number = 1;
    return true;
}

/* The target's rows have been through the rules, so a row outside a subset refers to nothing. */
static bool read_references_of(LargeObjectCopy *copy, const CatalogEntry *table, Error *err)
{
    Pg *target = &copy->session->target;
    const Destination *destination = table->destination;
    LcrNames unchanged = {0};
    for (size_t i = 0; i < destination->columns.count; i++)
        if (destination->origins[i])
            unchanged = lcr_names_with(unchanged, destination->columns.names[i], &copy->batch);
    const char *query = pg_query_text(
        target, sql_large_object_references,
        PG_ARGS(pg_number(table->match->address.oid).text,
                quote_array(&copy->batch, unchanged.names, unchanged.count), destination->owned),
        &copy->batch, err);
    if (!query || !*query)
        return query != NULL;
    Pg reader = {0};
    bool ok = admin_admit_table(copy->session, destination->name, err) &&
              admin_connect_target_restricted(copy->session, &reader, err) &&
              pg_run(&reader, query, NULL, err) && bulk_read(&reader, add_reference, copy, err);
    pg_close(&reader);
    return ok;
}

static bool read_references(LargeObjectCopy *copy, const SchemaDiff *diff, Error *err)
{
    for (const CatalogEntry *entry = diff->source.top.children; entry; entry = entry->next) {
        arena_reset(&copy->batch);
        if (entry->is_expected && entry->destination && entry->match &&
            !read_references_of(copy, entry, err))
            return false;
    }
    return true;
}

/*
 * One batch
 */

/* Returns a row for each of the OIDs, in their order. */
static PGresult *read_states(Pg *pg, const char *oids, Arena *arena, Error *err)
{
    return pg_query(pg,
                    arena_format(arena, "WITH given AS (SELECT $1::oid[] AS oids), %s %s",
                                 sql_large_object_pieces, sql_large_object_states),
                    PG_ARGS(oids), err);
}

static bool is_same_state(const PGresult *source, const PGresult *target, int row)
{
    return text_same(pg_text(source, row, "digest"), pg_text(target, row, "digest")) &&
           text_same(pg_text(source, row, "setup"), pg_text(target, row, "setup"));
}

static const char *object_name(const char *oid, Arena *arena)
{
    return arena_format(arena, "large object %s", oid);
}

static bool check_may_replace(LargeObjectCopy *copy, const PGresult *source, const PGresult *target,
                              int row, Error *err)
{
    const char *digest = pg_text(target, row, "digest");
    const char *oid = pg_text(target, row, "oid");
    bool is_ours = !*digest || text_same(digest, pg_text(source, row, "digest"));
    if (!is_ours &&
        !pg_query_bool(
            &copy->session->target,
            "SELECT digest = $3 FROM millrace.carried_object WHERE (apply, object) = ($1, $2)",
            PG_ARGS(copy->session->config->apply.name, object_name(oid, &copy->batch), digest),
            &is_ours, err))
        return false;
    if (is_ours)
        return true;
    error_set(err, ERROR_DATA, "the target has a large object %s of its own", oid);
    return FAIL_HINT(err, "If it can go, run SELECT lo_unlink(%s) there, and run cutover again.",
                     oid);
}

/* The pieces go through a temporary table, so that a batch costs a few round trips in all. */
static bool write_objects(LargeObjectCopy *copy, const char *oids, const char *setup, Error *err)
{
    Pg *source = &copy->session->source;
    Pg *target = &copy->session->target;
    long pieces;
    if (!pg_run(target,
                arena_format(&copy->batch,
                             "SELECT lo_unlink(oid) FROM pg_largeobject_metadata WHERE oid = ANY "
                             "('%s'); SELECT lo_create(oid) FROM unnest('%s'::oid[]) oid; "
                             "COPY pg_temp.millrace_piece FROM STDIN",
                             oids, oids),
                NULL, err))
        return false;
    if (!pg_run(source,
                arena_format(&copy->batch,
                             "COPY (WITH given AS (SELECT '%s'::oid[] AS oids), %s "
                             "SELECT * FROM piece) TO STDOUT",
                             oids, sql_large_object_pieces),
                NULL, err))
        return false;
    if (!bulk_relay(source, target, &pieces, err))
        return false;
    return pg_run(target,
                  arena_format(&copy->batch,
                               "SELECT count(lo_put(oid, start, data)::text) FROM "
                               "pg_temp.millrace_piece; %s",
                               setup),
                  NULL, err);
}

static bool record_carried(LargeObjectCopy *copy, const PGresult *source, Error *err)
{
    ArrayText objects = {0};
    ArrayText digests = {0};
    for (int i = 0; i < PQntuples(source); i++) {
        array_text_add(&objects, object_name(pg_text(source, i, "oid"), &copy->batch));
        array_text_add(&digests, pg_text(source, i, "digest"));
    }
    bool ok = pg_run(
        &copy->session->target, sql_cutover_record_carried,
        PG_ARGS(copy->session->config->apply.name, array_text(&objects), array_text(&digests)),
        err);
    array_text_free(&objects);
    array_text_free(&digests);
    return ok;
}

static bool confirm_batch(LargeObjectCopy *copy, const char *oids, const PGresult *source,
                          Error *err)
{
    PGresult *target = read_states(&copy->session->target, oids, &copy->batch, err);
    bool ok = target != NULL;
    for (int i = 0; ok && i < PQntuples(source); i++) {
        if (is_same_state(source, target, i))
            continue;
        ok = FAIL(err, ERROR_DATA, "large object %s differs again just after it was copied",
                  pg_text(source, i, "oid"));
        error_hint(err, "Stop the application's writes, and run cutover again.");
    }
    PQclear(target);
    return ok;
}

static bool update_batch(LargeObjectCopy *copy, const char *oids, const PGresult *source,
                         const PGresult *target, Error *err)
{
    Buffer changed = {0};
    Buffer setup = {0};
    bool ok = true;
    for (int i = 0; ok && i < PQntuples(source); i++) {
        if (is_same_state(source, target, i))
            continue;
        ok = check_may_replace(copy, source, target, i, err);
        buffer_format(&changed, "%c%s", changed.length ? ',' : '{', pg_text(source, i, "oid"));
        buffer_add_string(&setup, pg_text(source, i, "setup"));
    }
    if (ok && changed.length) {
        buffer_add_char(&changed, '}');
        ok = write_objects(copy, buffer_string(&changed), buffer_string(&setup), err) &&
             confirm_batch(copy, oids, source, err);
    }
    buffer_free(&changed);
    buffer_free(&setup);
    return ok;
}

static bool carry_batch(LargeObjectCopy *copy, const char *oids, Error *err)
{
    Pg *target_pg = &copy->session->target;
    PGresult *source = read_states(&copy->session->source, oids, &copy->batch, err);
    PGresult *target = source ? read_states(target_pg, oids, &copy->batch, err) : NULL;
    bool ok = target && pg_run(target_pg, "BEGIN", NULL, err) &&
              update_batch(copy, oids, source, target, err) && record_carried(copy, source, err) &&
              pg_run(target_pg, "COMMIT", NULL, err);
    PQclear(source);
    PQclear(target);
    return ok;
}

/*
 * All of them
 */

/* Carries those that travel of the objects after `*after`, and moves that on, or to -1 at the end.
 */
static bool carry_next(LargeObjectCopy *copy, int64_t *after, Error *err)
{
    PGresult *rows =
        pg_query(&copy->session->source,
                 "SELECT oid FROM pg_largeobject_metadata WHERE oid > $1 ORDER BY oid LIMIT " BATCH,
                 PG_ARGS(pg_number((uint64_t)*after).text), err);
    if (!rows)
        return false;
    Buffer oids = {0};
    *after = -1;
    for (int i = 0; i < PQntuples(rows); i++) {
        *after = pg_integer(rows, i, "oid");
        if (!copy->takes_all && !map_get(&copy->referenced, (uint64_t)*after).number)
            continue;
        map_put(&copy->carried, (uint64_t)*after)->number = 1;
        buffer_format(&oids, "%c%" PRId64, oids.length ? ',' : '{', *after);
    }
    PQclear(rows);
    arena_reset(&copy->batch);
    bool ok = !oids.length ||
              carry_batch(copy, arena_format(&copy->batch, "%s}", buffer_string(&oids)), err);
    buffer_free(&oids);
    return ok;
}

static bool remove_if_unchanged(LargeObjectCopy *copy, const char *oid, const char *digest,
                                Error *err)
{
    Pg *target = &copy->session->target;
    arena_reset(&copy->batch);
    PGresult *state =
        read_states(target, arena_format(&copy->batch, "{%s}", oid), &copy->batch, err);
    bool ok = state != NULL;
    if (ok && text_same(pg_text(state, 0, "digest"), digest))
        ok = pg_run(target, "SELECT lo_unlink($1)", PG_ARGS(oid), err);
    PQclear(state);
    return ok &&
           pg_run(target, "DELETE FROM millrace.carried_object WHERE (apply, object) = ($1, $2)",
                  PG_ARGS(copy->session->config->apply.name, object_name(oid, &copy->batch)), err);
}

/* A rehearsal may have carried objects that the source has unlinked since. */
static bool remove_outdated(LargeObjectCopy *copy, Error *err)
{
    PGresult *rows = pg_query(&copy->session->target,
                              "SELECT split_part(object, ' ', 3) AS oid, digest FROM "
                              "millrace.carried_object WHERE apply = $1 AND object LIKE 'large %'",
                              PG_ARGS(copy->session->config->apply.name), err);
    bool ok = rows != NULL;
    for (int i = 0; ok && i < PQntuples(rows); i++)
        if (!map_get(&copy->carried, (uint64_t)pg_integer(rows, i, "oid")).number)
            ok =
                remove_if_unchanged(copy, pg_text(rows, i, "oid"), pg_text(rows, i, "digest"), err);
    PQclear(rows);
    return ok;
}

static bool carry_all(LargeObjectCopy *copy, const SchemaDiff *diff, Error *err)
{
    int64_t log_due_ms = clock_ms() + LOG_MS;
    if (!copy->takes_all && !read_references(copy, diff, err))
        return false;
    if (!pg_run(
            &copy->session->target,
            "CREATE TEMP TABLE IF NOT EXISTS millrace_piece (oid oid, start bigint, data bytea) "
            "ON COMMIT DELETE ROWS",
            NULL, err))
        return false;
    for (int64_t after = 0; after >= 0;) {
        if (!carry_next(copy, &after, err))
            return false;
        if (clock_due(&log_due_ms, LOG_MS))
            log_info("carried %zu large objects so far", copy->carried.count);
    }
    return remove_outdated(copy, err);
}

bool large_objects_carry(AdminSession *session, const SchemaDiff *diff, int64_t *count, Error *err)
{
    LargeObjectCopy copy = {.session = session, .takes_all = diff->is_whole_database};
    bool ok = carry_all(&copy, diff, err);
    *count = (int64_t)copy.carried.count;
    map_free(&copy.referenced);
    map_free(&copy.carried);
    arena_free(&copy.batch);
    return ok;
}
