#include "capture/copy/copy.h"

#include "capture/copy/copy_gap.h"
#include "capture/copy/copy_progress.h"
#include "capture/publish/capture_rules.h"
#include "capture/tables/column_types.h"
#include "capture/tables/describe.h"
#include "capture/tables/table_policy.h"
#include "common/log.h"
#include "common/pg/connect.h"
#include "common/pg/lock_watchdog.h"
#include "common/pg/quote.h"

#include <inttypes.h>

enum { CHUNK_ROWS = 5000, CHUNK_BYTES = 1024 * 1024, LOCK_CHECK_MS = 100 };

typedef struct {
    Source *source;
    TableSync *sync;
    Publisher *publisher;
    ChangeSource *changes;
    Pg *reader; /* Closed once the snapshot has been released. */
    uint64_t scn;
    CopyProgress progress;
    int64_t lock_check_due_ms;

    /* For the current table. */
    Arena arena;
    Relation relation;
    RelationPolicy policy;
    bool holds_lock;
    uint64_t rows_read;
    uint64_t rows_published; /* After the rules. */
    size_t chunk_rows;
    size_t chunk_bytes;

    Arena scratch; /* For the current row. */
} Copier;

/* The publisher's wait hook. It also runs while the source has no row ready. */
static bool release_lock_if_awaited(void *context, Error *err)
{
    Copier *copier = context;
    copy_progress_show(&copier->progress);
    if (!copier->changes->keep_alive(copier->changes, err))
        return false;
    if (!copier->reader->conn || !clock_due(&copier->lock_check_due_ms, LOCK_CHECK_MS))
        return true;

    bool is_awaited;
    if (!lock_watchdog_is_awaited(&copier->source->pg, copier->reader->backend_pid, &is_awaited,
                                  err))
        return false;
    if (!is_awaited)
        return true;
    if (copier->holds_lock)
        log_info("releasing the lock on table %s, which a statement waits for; its copy will start "
                 "again",
                 copier->progress.table);
    else
        log_info("releasing the copy's snapshot, which a statement waits for");
    pg_close(copier->reader);
    copier->holds_lock = false;
    return true;
}

/* Rolling back to the savepoint releases the lock and keeps the snapshot. */
static bool unlock_table(Copier *copier, Error *err)
{
    copier->holds_lock = false;
    return pg_run(copier->reader, "ROLLBACK TO one_table; RELEASE one_table", NULL, err);
}

/* Leaves `holds_lock` false if the table must wait for another snapshot. */
static bool lock_table(Copier *copier, uint32_t relid, Error *err)
{
    Arena *arena = &copier->arena;
    uint64_t snapshot_version;
    if (!describe_table(copier->reader, relid, arena, &copier->relation, &snapshot_version, err))
        return false;
    if (!snapshot_version)
        return true;

    LcrTable name = copier->relation.name;
    const char *sql = arena_format(arena,
                                   "SAVEPOINT one_table; SET LOCAL lock_timeout = '200ms'; "
                                   "LOCK TABLE ONLY %s IN ACCESS SHARE MODE",
                                   quote_table(arena, name.schema, name.table));
    Error lock_error;
    bool got_lock = pg_run(copier->reader, sql, NULL, &lock_error);

    Relation current;
    uint64_t current_version;
    if (!describe_table(&copier->source->pg, relid, arena, &current, &current_version, err))
        return false;
    bool is_unchanged = current_version == snapshot_version;
    if (is_unchanged && got_lock) {
        copier->holds_lock = true;
        return true;
    }
    if (is_unchanged && lock_error.kind != ERROR_CONTENTION) {
        *err = lock_error;
        return false;
    }
    log_info("table %s %s; its copy comes later", copier->progress.table,
             is_unchanged ? "is locked" : "has changed since the snapshot");
    return unlock_table(copier, err);
}

/* Whether readers have had rows for the table that this copy_begin names. */
static bool is_resync(const RelationPolicy *policy, const Lcr *begin, Arena *arena)
{
    return lcr_names_include(policy->past_outputs, table_state_output(begin, arena)) ||
           (policy->is_renamed && policy->past_outputs.count);
}

/* `bound` is a copy_begin or a copy_end. */
static bool publish_bound(Publisher *publisher, const RelationPolicy *policy, Lcr *bound,
                          Arena *arena, Error *err)
{
    RuleOutput *outputs;
    bound->root = policy->root;
    if (!capture_rules_copy_bounds(publisher, &policy->policy, bound, arena, &outputs, err))
        return false;
    for (RuleOutput *output = outputs; output; output = output->next) {
        Lcr *lcr = &output->lcr;
        if (lcr->op == LCR_COPY_BEGIN)
            lcr_copy_begin(lcr)->again |= is_resync(policy, lcr, arena);
        if (!publisher_send_alone(publisher, publisher->latest.scn, lcr, err))
            return false;
    }
    return true;
}

static bool begin_copy(Copier *copier, Error *err)
{
    assert(copier->holds_lock);
    Relation *relation = &copier->relation;
    Arena *arena = &copier->arena;
    if (!table_policy_load(copier->source, relation, 0, arena, &copier->policy, err))
        return false;
    relation->root = copier->policy.root;
    if (!column_types_read(copier->reader, relation, 0, arena, err))
        return false;

    TableDef table;
    if (!table_def_by_oid(copier->reader, relation->relid, arena, &table, err))
        return false;

    Lcr begin = lcr_for_relation(relation, LCR_COPY_BEGIN);
    /* The extension has put its own rows into the target's table, so even the first copy is merged.
     */
    lcr_copy_begin(&begin)->again = table.is_configuration;
    lcr_copy_begin(&begin)->key = relation->key;
    lcr_copy_begin(&begin)->columns = relation_columns(relation, arena);
    /* Without a column list, COPY sends just these: all but the dropped and the generated ones. */
    const char *sql =
        arena_format(arena, "COPY %s TO STDOUT", quote_table(arena, begin.schema, begin.table));
    if (!pg_run(copier->reader, sql, NULL, err))
        return false;
    return publish_bound(copier->publisher, &copier->policy, &begin, arena, err);
}

static bool end_chunk(Copier *copier, Error *err)
{
    Publisher *publisher = copier->publisher;
    Metrics *metrics = copier->source->metrics;
    uint64_t published = copier->chunk_rows ? publisher->txn.seq : 0;
    copier->rows_published += published;
    metrics_add(metrics, METRIC_COPY_ROWS, (int64_t)copier->chunk_rows);
    metrics_add(metrics, METRIC_CHANGES, (int64_t)published);
    metrics_set(metrics, METRIC_COPY_DONE, (int64_t)copier->progress.rows);
    copier->chunk_rows = copier->chunk_bytes = 0;
    if (!publisher_end(publisher, err))
        return false;
    /* The wait hook must run even if the rules drop every row. */
    return publisher_poll(publisher, 0, err);
}

static bool publish_row(Copier *copier, char *line, size_t length, Error *err)
{
    Arena *scratch = &copier->scratch;
    arena_reset(scratch);
    Datum *row = ARENA_NEW(scratch, Datum, copier->relation.column_count);
    for (size_t i = 0; i < copier->relation.column_count; i++)
        row[i].text = copy_text_take(&line, &row[i].length);
    Lcr lcr = lcr_from_datums(&copier->relation, LCR_COPY, NULL, false, row, scratch);

    if (copier->chunk_rows == 0)
        publisher_begin_synthetic(copier->publisher, copier->scn);
    copier->chunk_rows++;
    copier->chunk_bytes += length;
    copier->rows_read++;
    copier->progress.rows++;
    if (!capture_rules_publish(copier->publisher, &copier->policy.policy, &lcr, scratch, err))
        return false;
    if (copier->chunk_rows < CHUNK_ROWS && copier->chunk_bytes < CHUNK_BYTES)
        return true;
    return end_chunk(copier, err);
}

static bool await_rows(Copier *copier, Error *err)
{
    if (!pg_await(copier->reader, LOCK_CHECK_MS, err))
        return false;
    return release_lock_if_awaited(copier, err);
}

/* Returns at the table's end, or with `holds_lock` false after an interruption. */
static bool publish_rows(Copier *copier, Error *err)
{
    while (copier->holds_lock) {
        char *line = NULL;
        int length = PQgetCopyData(copier->reader->conn, &line, true);
        if (length < 0) {
            PGresult *outcome = pg_finish(copier->reader, err);
            if (!outcome)
                return false;
            PQclear(outcome);
            return true;
        }
        bool ok = length ? publish_row(copier, line, (size_t)length, err) : await_rows(copier, err);
        PQfreemem(line);
        if (!ok)
            return false;
    }
    return true;
}

/* Stores that an event has occurred, once Kafka has acknowledged everything. */
static bool record_acknowledged(TableSync *sync, Publisher *publisher, const UncopiedTable *table,
                                CopyEvent event, Error *err)
{
    if (!publisher_flush(publisher, err))
        return false;
    assert(publisher->durable.pending == 0);
    return table_sync_record(sync, table, event, publisher->latest, err);
}

static bool end_copy(TableSync *sync, Publisher *publisher, const UncopiedTable *table,
                     const RelationPolicy *policy, Arena *arena, Error *err)
{
    assert(table_sync_state(sync, table->relid) == COPY_STATE_ROWS_SENT);
    Lcr end = {.op = LCR_COPY_END,
               .schema = table->name.schema,
               .table = table->name.table,
               .as.copy_end.rows = table->rows};
    if (!copy_gap_read_missed(sync->source, table->relid, arena, &lcr_copy_end(&end)->missed, err))
        return false;
    if (!publish_bound(publisher, policy, &end, arena, err))
        return false;
    return record_acknowledged(sync, publisher, table, COPY_EVENT_END_ACKNOWLEDGED, err);
}

static bool complete_table(Copier *copier, const UncopiedTable *listed, Error *err)
{
    if (!unlock_table(copier, err))
        return false;
    if (!end_chunk(copier, err))
        return false;
    UncopiedTable sent = {
        .relid = listed->relid, .name = copier->relation.name, .rows = copier->rows_published};
    if (!record_acknowledged(copier->sync, copier->publisher, &sent, COPY_EVENT_ROWS_ACKNOWLEDGED,
                             err))
        return false;
    if (!end_copy(copier->sync, copier->publisher, &sent, &copier->policy, &copier->arena, err))
        return false;

    copier->progress.expected_rows += copier->rows_read - listed->rows;
    metrics_add(copier->source->metrics, METRIC_COPY_TABLES, -1);
    log_info("copied table %s: %" PRIu64 " row%s", copier->progress.table, sent.rows,
             sent.rows == 1 ? "" : "s");
    return true;
}

static bool copy_table(Copier *copier, const UncopiedTable *listed, Error *err)
{
    assert(copier->publisher->latest.scn == copier->scn);
    copier->rows_published = copier->rows_read = 0;
    if (!lock_table(copier, listed->relid, err))
        return false;
    if (!copier->holds_lock)
        return true;

    table_sync_note(copier->sync, listed->relid, COPY_EVENT_STARTED);
    if (!begin_copy(copier, err))
        return false;
    if (!publish_rows(copier, err))
        return false;
    if (copier->holds_lock)
        return complete_table(copier, listed, err);
    table_sync_note(copier->sync, listed->relid, COPY_EVENT_INTERRUPTED);
    return end_chunk(copier, err);
}

static void show_table(Copier *copier, const UncopiedTable *table, size_t number)
{
    Metrics *metrics = copier->source->metrics;
    CopyProgress *progress = &copier->progress;
    progress->table = quote_table_label(&copier->arena, table->name.schema, table->name.table);
    progress->table_number = number;
    metrics_set(metrics, METRIC_COPY_DONE, (int64_t)progress->rows);
    metrics_set(metrics, METRIC_COPY_EXPECTED, (int64_t)progress->expected_rows);
    metrics_enter(metrics, PHASE_COPYING,
                  arena_format(&copier->arena, "table %s", progress->table));
}

static bool copy_each_table(Copier *copier, Error *err)
{
    for (size_t i = 0; i < copier->sync->uncopied_count; i++) {
        if (!copier->reader->conn || rule_loader_is_requested(copier->source->loader))
            break;
        const UncopiedTable *table = &copier->sync->uncopied[i];
        arena_reset(&copier->arena);
        show_table(copier, table, i + 1);
        if (copy_table(copier, table, err))
            continue;
        if (strcmp(err->sqlstate, "42501") == 0)
            error_hint(err, "Capture's role must be able to read every row: give it SELECT, and "
                            "BYPASSRLS if the table has row security.");
        return FAIL_CONTEXT(err, "could not copy table %s", copier->progress.table);
    }
    return true;
}

bool copy_tables(TableSync *sync, Publisher *publisher, ChangeSource *changes,
                 CopySnapshot *snapshot, Error *err)
{
    Copier copier = {.source = sync->source,
                     .sync = sync,
                     .publisher = publisher,
                     .changes = changes,
                     .reader = &snapshot->reader,
                     .scn = snapshot->scn};
    uint64_t expected_rows = 0;
    for (size_t i = 0; i < sync->uncopied_count; i++)
        expected_rows += sync->uncopied[i].rows;
    copy_progress_start(&copier.progress, sync->uncopied_count, expected_rows);

    publisher_set_wait_hook(publisher,
                            (WaitHook){.run = release_lock_if_awaited, .context = &copier});
    bool ok = copy_each_table(&copier, err);
    publisher_clear_wait_hook(publisher);

    copy_progress_hide();
    arena_free(&copier.arena);
    arena_free(&copier.scratch);
    return ok;
}

static bool finish_table(TableSync *sync, Publisher *publisher, const UncopiedTable *table,
                         Arena *arena, Error *err)
{
    Relation relation = {.relid = table->relid, .name = table->name};
    RelationPolicy policy;
    if (!table_policy_load(sync->source, &relation, 0, arena, &policy, err))
        return false;
    return end_copy(sync, publisher, table, &policy, arena, err);
}

bool copy_finish_interrupted(TableSync *sync, Publisher *publisher, Error *err)
{
    Arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < sync->uncopied_count; i++)
        if (table_sync_state(sync, sync->uncopied[i].relid) == COPY_STATE_ROWS_SENT)
            ok = finish_table(sync, publisher, &sync->uncopied[i], &arena, err);
    arena_free(&arena);
    return ok;
}
