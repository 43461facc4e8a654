#include "admin/cutover/write_watch.h"

#include "admin/sql.h"
#include "admin/wait.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/pg/quote.h"
#include "common/text.h"

#include <inttypes.h>

/* The state once the target has everything up to a sync point. */
typedef struct {
    WaitResult wait;
    int64_t changed_scn; /* Of the last change to a captured table. */
} Drained;

static bool drain(AdminSession *session, Drained *drained, Error *err)
{
    WaitRequest request = {.config = session->config, .cancel = session->cancel};
    if (!wait_for_apply(&request, &drained->wait, err)) {
        if (*drained->wait.waiting_for)
            error_detail(err, "It was waiting for %s.", drained->wait.waiting_for);
        return false;
    }
    return pg_query_integer(&session->source,
                            "SELECT changed_scn FROM millrace.capture WHERE name = $1",
                            PG_ARGS(session->config->name), &drained->changed_scn, err);
}

static bool add_digest(AdminSession *session, const char *table, uint64_t *digest, Error *err)
{
    Arena *arena = session->arena;
    const char *text = pg_query_text(
        &session->source,
        arena_format(arena, "SELECT concat(count(*), ' ', sum(xmin::text::bigint)) FROM ONLY %s",
                     table),
        NULL, arena, err);
    *digest = hash_string(text, *digest);
    return text != NULL;
}

static bool read_unstreamed_digest(const WriteWatch *watch, uint64_t *digest, Error *err)
{
    AdminSession *session = watch->session;
    bool may_read_pages;
    *digest = 0;
    for (size_t i = 0; i < watch->unlogged.count; i++)
        if (!add_digest(session, watch->unlogged.names[i], digest, err))
            return false;
    if (!pg_query_bool(&session->source, "SELECT has_table_privilege('pg_largeobject', 'SELECT')",
                       NULL, &may_read_pages, err))
        return false;
    if (may_read_pages && !add_digest(session, "pg_largeobject", digest, err))
        return false;
    return add_digest(session, "pg_largeobject_metadata", digest, err);
}

static LcrNames list_unlogged(const AdminSession *session)
{
    LcrNames tables = {.names = ARENA_NEW(session->arena, const char *, session->mapping_count)};
    for (size_t i = 0; i < session->mapping_count; i++) {
        const TableDef *table = &session->mappings[i].table;
        if (table->is_unlogged && !table->is_extensions && session->mappings[i].destinations)
            tables.names[tables.count++] =
                quote_table(session->arena, table->name.schema, table->name.table);
    }
    return tables;
}

bool write_watch_start(AdminSession *session, int64_t quiet_seconds, WriteWatch *watch, Error *err)
{
    Drained drained;
    *watch = (WriteWatch){.session = session, .unlogged = list_unlogged(session)};
    if (!pg_query_integer(&session->source, "SELECT pg_current_wal_insert_lsn() - '0/0'", NULL,
                          &watch->quiet_scn, err))
        return false;
    if (!read_unstreamed_digest(watch, &watch->unstreamed_digest, err))
        return false;
    log_info("draining, then watching the source for %" PRId64 " second%s", quiet_seconds,
             text_plural(quiet_seconds));
    if (!drain(session, &drained, err))
        return false;
    /* A poll of snapshot logs has a later SCN than the changes that it carries. */
    if (config_uses_logs(session->config))
        watch->quiet_scn = drained.changed_scn;
    watch->capture_version = drained.wait.sync_point.version;
    return cancel_sleep_until(session->cancel, clock_ms() + quiet_seconds * 1000, err);
}

bool write_watch_check(WriteWatch *watch, Error *err)
{
    AdminSession *session = watch->session;
    uint64_t digest;
    Drained drained;
    watch->writers = pg_query_text(
        &session->source, sql_cutover_writers,
        PG_ARGS(session->config->name,
                quote_array(session->arena, watch->unlogged.names, watch->unlogged.count)),
        session->arena, err);
    if (!watch->writers)
        return false;
    /* A writer's lock could keep the digest waiting. */
    watch->verdict = WRITES_SEEN;
    if (*watch->writers)
        return true;
    if (!read_unstreamed_digest(watch, &digest, err) || !drain(session, &drained, err))
        return false;
    watch->parked = drained.wait.parked;
    if (drained.changed_scn <= watch->quiet_scn && digest == watch->unstreamed_digest)
        watch->verdict = drained.wait.sync_point.version == watch->capture_version ? WRITES_NONE
                                                                                   : WRITES_UNKNOWN;
    return true;
}
