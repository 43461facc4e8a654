#include "apply/read/reader.h"

#include "apply/read/record_reader.h"
#include "apply/read/stop_points.h"
#include "apply/schedule/event.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/thread.h"

#include <stdlib.h>

enum {
    BUDGET_BYTES = 48 * 1024 * 1024,
    RECORDS_PER_EVENT = 1024,
    BUDGET_POLL_MS = 5,
    DDL_POLL_MS = 1,
    IDLE_WAIT_MS = 1000,
    BACKLOG_WAIT_MS = 25,
    BACKLOG_CHANGES = 1024, /* In that time. */
    BACKLOG_AGE_US = 100000,
};

struct Reader {
    const ApplyRound *round;       /* Read-only. */
    ThreadOwner coordinator;       /* Read-only. */
    pthread_t thread;              /* Owner: the coordinator. */
    _Atomic size_t bytes_released; /* The coordinator writes, the reader reads. */

    /* Owner: the reader's thread. */
    ThreadOwner owner;
    Admission admission;
    Assembler assembler;
    RecordReader record_reader;
    bool has_more;      /* The last read did not reach the end of the topic. */
    bool sent_has_more; /* What the coordinator was last told. */
    bool has_backlog;   /* As has_backlog() last found, when that many changes had been read. */
    int64_t backlog_changes;
    int64_t backlog_due_ms;
    bool awaits_ddl;
    int64_t records; /* Since the statistics were last updated. */
    SessionEnd end;
    Error err;
};

/* The size of the transactions that are assembled and not yet committed. */
static size_t bytes_in_flight(const Reader *r)
{
    size_t released = r->bytes_released;
    assert(released <= r->assembler.bytes_made);
    return r->assembler.bytes_made - released;
}

static bool is_over_budget(const Reader *r)
{
    return bytes_in_flight(r) > BUDGET_BYTES;
}

static void update_stats(Reader *r, const Txn *ready)
{
    const char *state = r->has_more ? "reading" : "idle";
    if (r->awaits_ddl)
        state = "waiting for DDL";
    else if (is_over_budget(r))
        state = "waiting for the servers";
    apply_stats_update_reader(r->round->job.apply_stats,
                              &(ReaderUpdate){.state = state,
                                              .records = r->records,
                                              .ignored = r->record_reader.ignored,
                                              .bytes_held = bytes_in_flight(r),
                                              .ready = ready,
                                              .open = r->assembler.txn});
    r->records = 0;
    r->record_reader.ignored = 0;
}

/* Sends the assembled transactions to the coordinator. */
static bool send_ready(Reader *r, Error *err)
{
    ASSERT_OWNER(&r->owner);
    /* Progress must not pass a routed record that Kafka has not acknowledged. */
    if (!route_producer_flush(&r->record_reader.route_producer, err))
        return false;
    Txn *ready = assembler_take(&r->assembler);
    update_stats(r, ready);
    bool has_more = r->has_more && !is_over_budget(r);
    if (ready || has_more != r->sent_has_more)
        queue_push(r->round->events,
                   &(Event){.kind = EVENT_READ, .txns = ready, .has_more = has_more});
    r->sent_has_more = has_more;
    return true;
}

static bool send_and_await_budget(Reader *r, Error *err)
{
    if (!send_ready(r, err))
        return false;
    while (is_over_budget(r))
        if (!cancel_sleep(r->round->reader_cancel, BUDGET_POLL_MS, err))
            return false;
    return cancel_check(r->round->reader_cancel, err);
}

/* Returns once all that was read, which ends with DDL, has been applied or parked. Each table is
 * then checked before its next use. */
static bool await_ddl(Reader *r, Error *err)
{
    assert(!r->assembler.txn);
    change_builder_invalidate_tables(r->assembler.builder);
    r->has_more = false;
    r->awaits_ddl = true;
    bool ok = send_ready(r, err);
    r->awaits_ddl = false;
    while (ok && bytes_in_flight(r))
        ok = cancel_sleep(r->round->reader_cancel, DDL_POLL_MS, err);
    if (!ok)
        return false;
    return index_builder_check(r->round->job.index_builder, r->round->control, err);
}

static bool is_retried(const ApplyJob *job, int64_t entry)
{
    return job->retried && entry > job->retried_upto &&
           map_get(job->retried, (uint64_t)entry).number;
}

static bool add_parked(Reader *r, const ParkedLcr *parked, Error *err)
{
    const ApplyJob *job = &r->round->job;
    const Txn *txn = r->assembler.txn;
    /* A dry run never commits its DDL, so its apply server binds all that follows. */
    if (txn && txn->head.entry != parked->entry && txn->has_ddl && !job->dry_run) {
        assembler_end(&r->assembler, 0);
        if (!await_ddl(r, err))
            return false;
    }
    return assembler_add_parked(&r->assembler, parked, !is_retried(job, parked->entry), err);
}

static bool read_scan(Reader *r, QueueScan *scan, Error *err)
{
    for (unsigned count = 1;; count++) {
        ParkedLcr parked;
        if (!queue_scan_next(scan, &parked, err) || !add_parked(r, &parked, err))
            return false;
        if (!parked.entry)
            return true;
        bool is_send_due = count % RECORDS_PER_EVENT == 0 || is_over_budget(r);
        if (is_send_due && !send_and_await_budget(r, err))
            return false;
    }
}

static bool read_error_queue(Reader *r, Error *err)
{
    QueueScan scan = {.pg = r->round->control};
    bool ok = queue_scan_open(&scan, r->round->config->name, NULL, err);
    if (ok)
        ok = read_scan(r, &scan, err);
    queue_scan_close(&scan);
    /* No batch may mix the queue's transactions with the topic's, which move the watermark. */
    r->assembler.barrier_owed = true;
    return ok;
}

static bool check_new_rules(void *context, const RuleFile *rules, Error *err)
{
    const Reader *r = context;
    ChangeBuilder *builder = change_builder_new(r->round->control, r->round->config, rules);
    bool ok = change_builder_check_rules(builder, err);
    change_builder_free(builder);
    return ok;
}

/* New rules take a new round, which starts at the next transaction. */
static ReadResult reload_rules_if_due(Reader *r, Error *err)
{
    RuleLoader *loader = r->round->job.loader;
    if (!stop_point_is_reload(loader, r->record_reader.rule_filter, r->assembler.txn != NULL))
        return READ_CONTINUE;
    if (!rule_loader_reload(loader, check_new_rules, r, err))
        return READ_FAILED;
    if (!loader->has_next)
        return READ_CONTINUE;
    r->end = session_restart("the rules have changed");
    return READ_STOP;
}

static ReadResult read_record(Reader *r, const Record *record, Error *err)
{
    ReadResult result = reload_rules_if_due(r, err);
    if (result != READ_CONTINUE)
        return result;
    record_reader_open(&r->record_reader, record);
    while ((result = record_reader_run(&r->record_reader, err)) == READ_AWAIT_DDL)
        if (!await_ddl(r, err))
            return READ_FAILED;
    if (result == READ_STOP)
        r->end = r->record_reader.end;
    return result;
}

static void note_idle(Reader *r)
{
    Metrics *metrics = r->round->metrics;
    memory_trim();
    if (!r->assembler.txn && !bytes_in_flight(r) &&
        metrics_get(metrics, METRIC_READ_OFFSET) >= metrics_get(metrics, METRIC_END_OFFSET))
        metrics_note_progress(metrics, clock_wall_us());
}

/* Whether capture is working through a backlog, so that more will follow in a moment. Batches can
 * then fill even though apply is the faster of the two. The changes' age alone would depend on the
 * clocks, and their rate alone would delay a busy source that capture keeps up with. */
static bool has_backlog(Reader *r)
{
    const RecordReader *records = &r->record_reader;
    if (clock_due(&r->backlog_due_ms, BACKLOG_WAIT_MS)) {
        r->has_backlog = records->changes - r->backlog_changes >= BACKLOG_CHANGES &&
                         clock_wall_us() - clock_parse(records->last_time) > BACKLOG_AGE_US;
        r->backlog_changes = records->changes;
    }
    return r->has_backlog;
}

static bool read_next(Reader *r, int timeout_ms, Record *record, Error *err)
{
    Consumer *consumer = r->round->consumer;
    if (!consumer->read(consumer, 0, record, err))
        return false;
    if (record->data || record->offset)
        return true;
    int64_t due_ms = has_backlog(r) ? clock_ms() + BACKLOG_WAIT_MS : 0;
    if (!due_ms)
        return !timeout_ms || consumer->read(consumer, timeout_ms, record, err);
    /* A read may return early. */
    for (int64_t left_ms; !record->data && !record->offset && (left_ms = due_ms - clock_ms()) > 0;)
        if (!consumer->read(consumer, (int)left_ms, record, err))
            return false;
    return true;
}

/* Apart from a backlog, it waits only for the first record, so that no transaction is delayed. */
static ReadResult read_available(Reader *r, Error *err)
{
    const RecordReader *records = &r->record_reader;
    int64_t started_ms = clock_ms();
    int64_t last_change = records->changes + RECORDS_PER_EVENT;
    for (int count = 0;
         count < RECORDS_PER_EVENT && records->changes < last_change && !is_over_budget(r);
         count++) {
        Record record;
        if (!read_next(r, count || r->sent_has_more ? 0 : IDLE_WAIT_MS, &record, err))
            return READ_FAILED;
        ReadResult result = read_record(r, &record, err);
        if (result != READ_CONTINUE)
            return result;
        if (!record.data && !count && clock_ms() - started_ms >= IDLE_WAIT_MS)
            note_idle(r);
        r->has_more = record.data != NULL;
        r->records += r->has_more;
        if (record.data || record.offset)
            metrics_set(r->round->metrics, METRIC_READ_OFFSET, record.offset + r->has_more);
        if (!record.data)
            break;
    }
    return READ_CONTINUE;
}

static SessionEnd read_topic(Reader *r, Error *err)
{
    Consumer *consumer = r->round->consumer;
    if (!consumer->rewind(consumer, r->round->progress->next_offset, err)) {
        record_reader_hint_gap(&r->record_reader, err);
        return session_failed();
    }
    ReadResult result = READ_CONTINUE;
    while (result == READ_CONTINUE)
        result = send_and_await_budget(r, err) ? read_available(r, err) : READ_FAILED;
    return result == READ_STOP ? r->end : session_failed();
}

static SessionEnd read_all(Reader *r, Error *err)
{
    if (!change_builder_check_rules(r->assembler.builder, err))
        return session_failed();
    if (!index_builder_check(r->round->job.index_builder, r->round->control, err))
        return session_failed();
    if (r->round->queue_length && !read_error_queue(r, err))
        return session_failed();
    if (!r->round->consumer)
        return session_finished("it has reached the end of the error queue");
    return read_topic(r, err);
}

/* The dictionary and the record reader are made here, since this thread owns them. */
static void *run(void *context)
{
    Reader *r = context;
    const ApplyRound *round = r->round;
    thread_owner_claim(&r->owner);
    r->admission =
        (Admission){.pg = round->control, .config = round->config, .login = &round->login};
    r->assembler =
        (Assembler){.builder = change_builder_new(round->control, round->config, round->job.rules),
                    .admission = &r->admission,
                    .part_changes = (size_t)round->config->txn_lcr_spill_threshold,
                    .carried_failures = round->job.carried_failures,
                    .marks_origin = round->progress->is_captured,
                    .is_dry_run = round->job.dry_run};
    r->record_reader = record_reader_new(round, &r->assembler);
    r->end = read_all(r, &r->err);
    /* Even after a failure, the transactions before it are applied. */
    if (!send_ready(r, &r->err))
        r->end = session_failed();
    queue_push(round->events, &(Event){.kind = EVENT_READER_ENDED,
                                       .end = &r->end,
                                       .err = r->end.kind == SESSION_FAILED ? &r->err : NULL});
    return NULL;
}

Reader *reader_start(const ApplyRound *round, Error *err)
{
    if (!pg_favor_lookups(round->control, err))
        return NULL;
    Reader *r = memory_new(sizeof *r);
    r->round = round;
    thread_owner_claim(&r->coordinator);
    r->thread = service_thread("apply reader", run, r);
    return r;
}

void reader_note_released(Reader *r, size_t bytes)
{
    ASSERT_OWNER(&r->coordinator);
    assert(bytes >= r->bytes_released);
    r->bytes_released = bytes;
}

void reader_free(Reader *r)
{
    ASSERT_OWNER(&r->coordinator);
    assert(cancel_requested(r->round->reader_cancel));
    pthread_join(r->thread, NULL);
    assembler_free(&r->assembler);
    admission_free(&r->admission);
    change_builder_free(r->assembler.builder);
    record_reader_free(&r->record_reader);
    free(r);
}
