#include "capture/source/wal/wal_source.h"

#include "capture/source/slot.h"
#include "capture/source/wal/replication_conn.h"
#include "capture/source/wal/slot_confirm.h"
#include "capture/source/wal/spool.h"
#include "capture/source/wal/sync_rep.h"
#include "capture/source/wal/wal_decoder.h"
#include "capture/source/wal/wal_setup.h"
#include "common/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MOVED_HEARTBEAT_MS = 1000, /* After WAL without captured changes, which the slot must pass. */
    IDLE_HEARTBEAT_MS = 10000,
    BUSY_WAIT_MS = 200, /* While something is left to acknowledge or to confirm. */
    QUIET_WAIT_MS = 1000,
    BACKLOG_US = 100000, /* The source has a backlog if it sends a commit this late. */
    BACKLOG_SLEEP_MS = 2,
    LONG_TO_DECODE_BYTES = 256 * 1024,
    FLUSH_MS = 2,
};

typedef struct {
    ChangeSource interface; /* First, so that a pointer to it is one to the WalSource. */
    Source *source;
    Publisher *publisher;
    WalDecoder decoder;
    ReplicationConn conn;
    SyncRep sync_rep;
    SlotConfirmer confirmer;

    size_t bytes_since_wait;
    size_t bytes_since_pause;
    bool has_backlog;
    uint64_t passed_scn; /* Every commit record that starts before this has been handled. */
    int64_t published_ms;

    /* The transaction that is being received. */
    bool in_transaction;
    uint32_t xid;
    int64_t committed_us;
    const char *origin; /* Set if an apply wrote it. This and `tag` are in `scratch`. */
    const char *tag;
    Spool spool;
    Arena scratch;
} WalSource;

/* The publisher's wait hook: the walsender must hear from us however slow Kafka is. */
static bool answer_walsender(void *confirmer, Error *err)
{
    return slot_confirm_if_due(confirmer, err);
}

static bool ensure_connected(WalSource *wal, Error *err)
{
    if (wal->conn.pg.conn)
        return true;
    wal->passed_scn = wal->publisher->latest.scn;
    wal->published_ms = clock_ms();
    if (!replication_conn_open(&wal->conn, wal->source, wal->passed_scn, err))
        return false;
    publisher_set_wait_hook(wal->publisher,
                            (WaitHook){.run = answer_walsender, .context = &wal->confirmer});
    return true;
}

static void disconnect(WalSource *wal)
{
    publisher_clear_wait_hook(wal->publisher);
    replication_conn_close(&wal->conn);
    spool_free(&wal->spool);
    wal->in_transaction = false;
}

static bool heartbeat(WalSource *wal, uint64_t scn, Error *err)
{
    assert(!wal->in_transaction);
    wal->published_ms = clock_ms();
    return publisher_heartbeat(wal->publisher, scn, err);
}

static SourceResult decode_spool(WalSource *wal, Error *err)
{
    for (;;) {
        SpoolMessage message;
        if (!spool_take(&wal->spool, &message, err))
            return SOURCE_FAILED;
        if (!message.data)
            return SOURCE_OK;
        SourceResult result = wal_decoder_accept(&wal->decoder, message, err);
        if (result != SOURCE_OK)
            return result;
    }
}

static bool answer_sync_point(WalSource *wal, uint64_t scn, Error *err)
{
    if (!source_record_sync_point(wal->source, scn, wal->publisher->changed_scn, err))
        return false;
    if (!heartbeat(wal, scn, err))
        return false;
    /* Whoever waits may want a slot with nothing left to read, as pg_upgrade does. So the next
     * heartbeat is due as soon as the WAL has moved. */
    wal->published_ms -= MOVED_HEARTBEAT_MS;
    return true;
}

static SourceResult publish_transaction(WalSource *wal, const PgoutputMessage *commit, Error *err)
{
    Publisher *publisher = wal->publisher;
    /* Readers would take such a transaction for a duplicate, and drop it. */
    if (!wal->in_transaction || commit->lsn <= publisher->latest.scn) {
        error_set(err, ERROR_SETUP, "the source sent a commit out of order");
        return SOURCE_FAILED;
    }
    wal->in_transaction = false;
    /* Earlier transactions must not wait for a large one, of which the rules may pass nothing. */
    bool is_large = wal->spool.file || wal->spool.memory.length > LONG_TO_DECODE_BYTES;
    if (is_large && !publisher_send(publisher, err))
        return SOURCE_FAILED;
    if (!sync_rep_await(&wal->sync_rep, wal->xid, publisher, err))
        return SOURCE_FAILED;

    publisher->last_commit =
        (SourceCommit){.scn = commit->lsn, .time_us = (uint64_t)commit->wall_us};
    publisher_begin(publisher, commit->lsn, wal->xid, commit->wall_us);
    if (wal->origin)
        publisher_set_origin(publisher, wal->origin, wal->tag, &wal->scratch);
    SourceResult result = decode_spool(wal, err);
    if (result != SOURCE_OK)
        return result;
    if (!publisher_end(publisher, err))
        return SOURCE_FAILED;

    wal->passed_scn = commit->lsn;
    if (publisher->latest.scn == commit->lsn)
        wal->published_ms = clock_ms();
    if (wal_decoder_take_sync_point(&wal->decoder))
        return source_result(answer_sync_point(wal, commit->lsn, err));
    return SOURCE_OK;
}

static void begin_transaction(WalSource *wal, const PgoutputMessage *begin)
{
    metrics_fall_behind(wal->source->metrics, begin->wall_us);
    wal->in_transaction = true;
    wal->xid = begin->xid;
    wal->committed_us = begin->wall_us;
    wal->passed_scn = begin->lsn;
    wal->origin = wal->tag = NULL;
    arena_reset(&wal->scratch);
}

/* Apply writes a transaction's row of millrace.origin last, but every LCR must carry the origin. */
static bool read_origin(WalSource *wal, const WalEnvelope *envelope, Error *err)
{
    enum { ORIGIN = 2, TAG, COLUMNS };
    PgoutputMessage message;
    if (!pgoutput_parse(envelope->payload, envelope->length, &wal->scratch, &message, err))
        return false;
    const Datum *row = message.new.datums;
    if (message.new.count < COLUMNS || !row[ORIGIN].text || !row[TAG].text)
        return FAIL(err, ERROR_SETUP,
                    "a row of table millrace.origin on the source is not understood");
    wal->origin = arena_text(&wal->scratch, row[ORIGIN].text, row[ORIGIN].length);
    wal->tag = arena_text(&wal->scratch, row[TAG].text, row[TAG].length);
    return true;
}

static bool handle_keepalive(WalSource *wal, const WalEnvelope *keepalive, Error *err)
{
    if (!wal->in_transaction && keepalive->sent_lsn > wal->passed_scn)
        wal->passed_scn = keepalive->sent_lsn;
    if (!keepalive->reply_wanted)
        return true;
    return slot_confirm_now(&wal->confirmer, false, err);
}

static SourceResult handle_message(WalSource *wal, const WalEnvelope *envelope, Error *err)
{
    const char *payload = envelope->payload;
    if (!payload)
        return source_result(handle_keepalive(wal, envelope, err));
    wal->bytes_since_wait += envelope->length;
    wal->bytes_since_pause += envelope->length;
    wal->has_backlog = wal->in_transaction && envelope->sent_us - wal->committed_us > BACKLOG_US;
    if (pgoutput_written_table(payload, envelope->length) == wal->source->origin_relid)
        return source_result(read_origin(wal, envelope, err));
    if (*payload != PGOUTPUT_BEGIN && *payload != PGOUTPUT_COMMIT) {
        /* Outside a transaction there are only other applications' messages. */
        if (!wal->in_transaction)
            return SOURCE_OK;
        SpoolMessage spooled = {
            .data = payload, .length = envelope->length, .lsn = envelope->change_lsn};
        return source_result(spool_add(&wal->spool, spooled, err));
    }

    PgoutputMessage message;
    if (!pgoutput_parse(payload, envelope->length, &wal->scratch, &message, err))
        return SOURCE_FAILED;
    if (message.kind == PGOUTPUT_COMMIT)
        return publish_transaction(wal, &message, err);
    begin_transaction(wal, &message);
    return SOURCE_OK;
}

/* Gives the slot a position to move to; see slot_confirm.h. */
static bool heartbeat_if_due(WalSource *wal, uint64_t limit_scn, Error *err)
{
    uint64_t scn = wal->passed_scn < limit_scn ? wal->passed_scn : limit_scn;
    uint64_t latest_scn = wal->publisher->latest.scn;
    int interval_ms = scn > latest_scn ? MOVED_HEARTBEAT_MS : IDLE_HEARTBEAT_MS;
    if (wal->in_transaction || scn < latest_scn || clock_ms() - wal->published_ms < interval_ms)
        return true;
    return heartbeat(wal, scn, err);
}

static bool await_message(WalSource *wal, uint64_t limit_scn, int64_t deadline_ms, Error *err)
{
    const Durable *durable = &wal->publisher->durable;
    size_t bytes = wal->bytes_since_wait;
    bool expects_more = wal->has_backlog && bytes;
    wal->bytes_since_wait = 0;
    if (!heartbeat_if_due(wal, limit_scn, err))
        return false;
    if (!publisher_poll(wal->publisher, expects_more || wal->in_transaction ? 0 : FLUSH_MS, err))
        return false;

    /* Waking us for each message costs the source more than decoding it does. */
    if (expects_more)
        return cancel_sleep(wal->conn.pg.cancel, BACKLOG_SLEEP_MS, err);

    if (!wal->in_transaction)
        capture_lag_note_idle(&wal->publisher->lag, durable, wal->passed_scn);
    bool is_busy = durable->pending || slot_confirm_is_behind(&wal->confirmer);
    int64_t wait_ms = is_busy ? BUSY_WAIT_MS : QUIET_WAIT_MS;
    int64_t left_ms = deadline_ms - clock_ms();
    if (left_ms >= 0 && left_ms < wait_ms)
        wait_ms = left_ms;
    return replication_conn_await(&wal->conn, (int)wait_ms, err);
}

/* A paced backlog never leaves the socket empty, so this also does what a wait would have done. */
static bool pace_backlog(WalSource *wal, uint64_t limit_scn, Error *err)
{
    wal->bytes_since_pause = 0;
    if (!heartbeat_if_due(wal, limit_scn, err))
        return false;
    if (!publisher_poll(wal->publisher, 0, err))
        return false;
    int pause_us = replication_conn_next_pause_us(&wal->conn);
    if (pause_us && wal->has_backlog)
        usleep((useconds_t)pause_us);
    return true;
}

/* Streams up to `limit_scn` or until `deadline_ms`. Each has its type's maximum for no limit. */
static SourceResult stream(WalSource *wal, uint64_t limit_scn, int64_t deadline_ms, Error *err)
{
    while (wal->passed_scn < limit_scn) {
        WalEnvelope envelope;
        bool found;
        if (!replication_conn_read(&wal->conn, &envelope, &found, err))
            return SOURCE_FAILED;
        SourceResult result = found
                                  ? handle_message(wal, &envelope, err)
                                  : source_result(await_message(wal, limit_scn, deadline_ms, err));
        if (result != SOURCE_OK)
            return result;
        if (wal->bytes_since_pause >= READ_PACE_STRETCH_BYTES && !pace_backlog(wal, limit_scn, err))
            return SOURCE_FAILED;
        if (!wal->in_transaction && deadline_ms < INT64_MAX &&
            (clock_ms() >= deadline_ms || rule_loader_is_requested(wal->source->loader)))
            break;
    }
    return source_result(publisher_send(wal->publisher, err));
}

static SourceResult run_for(ChangeSource *self, int duration_ms, Error *err)
{
    WalSource *wal = (WalSource *)self;
    if (slot_confirm_needs_advance(&wal->confirmer)) {
        disconnect(wal);
        if (!slot_confirm_advance(&wal->confirmer, err))
            return SOURCE_FAILED;
    }
    if (!ensure_connected(wal, err))
        return SOURCE_FAILED;
    if (!slot_confirm_now(&wal->confirmer, false, err))
        return SOURCE_FAILED;
    return stream(wal, UINT64_MAX, clock_ms() + duration_ms, err);
}

/* Streams exactly the transactions whose commit record starts before `scn`. */
static SourceResult run_to(WalSource *wal, uint64_t scn, Error *err)
{
    if (!ensure_connected(wal, err))
        return SOURCE_FAILED;
    if (!slot_confirm_now(&wal->confirmer, true, err))
        return SOURCE_FAILED;
    return stream(wal, scn, INT64_MAX, err);
}

static bool pause_stream(ChangeSource *self, Error *err)
{
    WalSource *wal = (WalSource *)self;
    bool ok = publisher_flush(wal->publisher, err);
    if (ok)
        ok = slot_confirm_now(&wal->confirmer, false, err);
    disconnect(wal);
    return ok;
}

/* A long transaction can hold the snapshot up for hours, so the stream goes on meanwhile. */
static SourceResult stream_until_snapshot_is_ready(WalSource *wal, SlotCreation *creation,
                                                   Error *err)
{
    for (;;) {
        bool is_ready;
        uint64_t safe_scn;
        if (!slot_snapshot_poll(creation, &is_ready, &safe_scn, err))
            return SOURCE_FAILED;
        if (is_ready)
            return SOURCE_OK;
        SourceResult result = safe_scn ? run_to(wal, safe_scn, err) : SOURCE_OK;
        if (result != SOURCE_OK)
            return result;
    }
}

static SourceResult take_snapshot(WalSource *wal, CopySnapshot *snapshot, Error *err)
{
    SlotCreation creation;
    SourceResult result = SOURCE_FAILED;
    if (slot_snapshot_start(&creation, wal->source, &snapshot->reader, err))
        result = stream_until_snapshot_is_ready(wal, &creation, err);
    if (result == SOURCE_OK)
        result =
            source_result(slot_snapshot_import(&creation, &snapshot->reader, &snapshot->scn, err));
    slot_snapshot_close(&creation);
    return result;
}

static SourceResult stop_at_snapshot(ChangeSource *self, CopySnapshot *snapshot, Error *err)
{
    WalSource *wal = (WalSource *)self;
    SourceResult result = take_snapshot(wal, snapshot, err);
    if (result == SOURCE_OK)
        result = run_to(wal, snapshot->scn, err);
    if (result != SOURCE_OK)
        return result;
    if (snapshot->scn < wal->publisher->latest.scn) {
        error_set(err, ERROR_OUTAGE, "the stream passed the snapshot for the copy");
        return SOURCE_FAILED;
    }
    /* A later transaction may have begun to arrive. It is read again after the pause. */
    if (!publisher_heartbeat(wal->publisher, snapshot->scn, err))
        return SOURCE_FAILED;
    return source_result(pause_stream(self, err));
}

static bool keep_alive(ChangeSource *self, Error *err)
{
    return slot_confirm_keep_alive(&((WalSource *)self)->confirmer, err);
}

static void close_source(ChangeSource *self)
{
    WalSource *wal = (WalSource *)self;
    disconnect(wal);
    wal_decoder_free(&wal->decoder);
    sync_rep_free(&wal->sync_rep);
    arena_free(&wal->scratch);
    free(wal);
}

static ChangeSource *open_source(TableSync *sync, Publisher *publisher)
{
    Source *source = sync->source;
    WalSource *wal = memory_new(sizeof *wal);
    *wal = (WalSource){.interface = {.run_for = run_for,
                                     .stop_at_snapshot = stop_at_snapshot,
                                     .pause = pause_stream,
                                     .keep_alive = keep_alive,
                                     .close = close_source},
                       .source = source,
                       .publisher = publisher,
                       .sync_rep = sync_rep_new(source),
                       .confirmer = slot_confirmer(source, publisher, &wal->conn, &wal->sync_rep)};
    wal_decoder_init(&wal->decoder, sync, publisher);
    publisher->last_commit = (SourceCommit){.scn = source->resume.scn};
    return &wal->interface;
}

const CaptureMethod WAL_METHOD = {
    .has_slot = true,
    .check_server = wal_setup_check_server,
    .install = wal_setup_install,
    .begin_stream = wal_setup_begin_stream,
    .repair = wal_setup_repair,
    .open = open_source,
};
