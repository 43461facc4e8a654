#include "capture/publish/publisher.h"

#include "capture/publish/lcr_validate.h"

#include <assert.h>

enum { POLL_EVERY_CHANGES = 256, WAIT_MS = 50, SUBS_PER_EPOCH = 1000000000 };

void publisher_init(Publisher *publisher, const PublisherOptions *options)
{
    *publisher = (Publisher){.txn = {.stream = options->stream,
                                     .epoch = options->epoch,
                                     .source = options->capture_name},
                             .latest = options->prev,
                             .validates_text = options->validates_text,
                             .lag = capture_lag_new(options->metrics),
                             .producer = options->producer,
                             .encoder = encoder_new(options->producer->format),
                             .money_shift = options->money_shift};
    thread_owner_claim(&publisher->owner);
}

/* `ids` are separated by spaces. */
static void add_upstream(Publisher *publisher, const char *ids)
{
    Arena arena = {0};
    char *rest = arena_string(&arena, ids);
    for (const char *id; (id = strsep(&rest, " "));) {
        if (!*id || lcr_names_include(publisher->upstream, id))
            continue;
        publisher->upstream = lcr_names_with(
            publisher->upstream, arena_string(&publisher->arena, id), &publisher->arena);
        publisher->has_new_upstream = true;
    }
    arena_free(&arena);
}

bool publisher_attach(Publisher *publisher, Pg *source, Error *err)
{
    publisher->catalog = source;
    const char *ids = pg_query_text(
        source,
        "SELECT string_agg(origin, ' ' ORDER BY apply) FROM millrace.origin WHERE server = -1",
        NULL, &publisher->arena, err);
    if (ids)
        add_upstream(publisher, ids);
    return ids != NULL;
}

void publisher_free(Publisher *publisher)
{
    money_columns_free(&publisher->money);
    arena_free(&publisher->arena);
    arena_free(&publisher->dropped_arena);
    encoder_free(publisher->encoder);
}

void publisher_set_wait_hook(Publisher *publisher, WaitHook hook)
{
    assert(!publisher->wait_hook.run);
    publisher->wait_hook = hook;
}

void publisher_clear_wait_hook(Publisher *publisher)
{
    publisher->wait_hook = (WaitHook){0};
}

static bool poll_producer(Publisher *publisher, int timeout_ms, Error *err)
{
    ASSERT_OWNER(&publisher->owner);
    publisher->changes_since_poll = 0;
    bool ok =
        publisher->producer->durable(publisher->producer, timeout_ms, &publisher->durable, err);
    capture_lag_note_stored(&publisher->lag, &publisher->durable);
    if (!ok)
        return false;
    if (!publisher->wait_hook.run)
        return true;
    return publisher->wait_hook.run(publisher->wait_hook.context, err);
}

static bool send_message(Publisher *publisher, const EncodedMessage *message, Error *err)
{
    for (;;) {
        bool queued;
        if (!publisher->producer->publish(publisher->producer, message->data, message->length,
                                          message->completes, &queued, err))
            return false;
        if (queued)
            return true;
        if (!poll_producer(publisher, WAIT_MS, err))
            return false;
    }
}

static bool send_complete_messages(Publisher *publisher, Error *err)
{
    for (;;) {
        EncodedMessage message;
        if (!encoder_next(publisher->encoder, publisher->producer->largest_record, &message, err))
            return false;
        if (!message.data)
            return true;
        if (!send_message(publisher, &message, err))
            return false;
    }
}

bool publisher_send(Publisher *publisher, Error *err)
{
    encoder_flush(publisher->encoder);
    return send_complete_messages(publisher, err);
}

bool publisher_poll(Publisher *publisher, int timeout_ms, Error *err)
{
    if (!publisher_send(publisher, err))
        return false;
    return poll_producer(publisher, timeout_ms, err);
}

bool publisher_flush(Publisher *publisher, Error *err)
{
    bool ok = publisher_poll(publisher, 0, err);
    while (ok && publisher->durable.pending)
        ok = publisher_poll(publisher, WAIT_MS, err);
    return ok;
}

static void begin(Publisher *publisher, Position position, uint32_t xid, int64_t wall_us)
{
    ASSERT_OWNER(&publisher->owner);
    assert(!publisher->is_open);
    assert(position_before(publisher->latest, position));
    publisher->is_open = true;
    clock_format(wall_us, publisher->time);
    publisher->txn.position = position;
    publisher->txn.xid = xid;
    publisher->txn.seq = 0;
    publisher->txn.origin = publisher->txn.tag = NULL;
    publisher->txn.via = (LcrNames){0};
}

void publisher_set_origin(Publisher *publisher, const char *path, const char *tag, Arena *arena)
{
    assert(publisher->is_open && !publisher->has_changes);
    /* Apply's routines_two_way.sql writes this tag, in a transaction of its own. */
    if (strcmp(tag, "millrace.upstream") == 0)
        add_upstream(publisher, path);
    lcr_set_path(&publisher->txn, path, arena);
    publisher->txn.tag = tag;
}

void publisher_begin(Publisher *publisher, uint64_t scn, uint32_t xid, int64_t wall_us)
{
    begin(publisher, (Position){.scn = scn}, xid, wall_us);
    capture_lag_begin(&publisher->lag, scn, wall_us);
}

void publisher_begin_synthetic(Publisher *publisher, uint64_t scn)
{
    /* Each epoch has a range of its own, so a sub never repeats and a later epoch's is higher. */
    uint64_t sub = publisher->txn.epoch * SUBS_PER_EPOCH;
    if (scn == publisher->latest.scn && publisher->latest.sub >= sub)
        sub = publisher->latest.sub + 1;
    begin(publisher, (Position){.scn = scn, .sub = sub}, 0, clock_wall_us());
}

void publisher_fill_header(const Publisher *publisher, Lcr *lcr)
{
    LcrHeader *header = &lcr->header;
    header->stream = publisher->txn.stream;
    header->epoch = publisher->txn.epoch;
    header->position = publisher->txn.position;
    header->source = publisher->txn.source;
    header->xid = publisher->txn.xid;
    header->time = publisher->time;
    header->origin = publisher->txn.origin;
    header->via = publisher->txn.via;
    header->tag = publisher->txn.tag;
    if (lcr_op_is_row(lcr->op))
        lcr_row(lcr)->money_shift = publisher->money_shift;
    else if (lcr->op == LCR_DDL)
        lcr_ddl(lcr)->money_shift = lcr_ddl(lcr)->fill_values.values ? publisher->money_shift : 0;
}

bool publisher_add(Publisher *publisher, Lcr *lcr, Error *err)
{
    LcrHeader *header = &lcr->header;
    ASSERT_OWNER(&publisher->owner);
    assert(publisher->is_open);
    if (!lcr_validate_size(lcr, 0, err))
        return false;
    if (publisher->validates_text && !lcr_validate_text(lcr, err))
        return false;
    publisher_fill_header(publisher, lcr);
    if (publisher->catalog && !money_columns_mark(&publisher->money, publisher->catalog, lcr, err))
        return false;
    if (lcr_op_is_dml(lcr->op) || lcr->op == LCR_TRUNCATE || lcr->op == LCR_DDL)
        publisher->changed_scn = header->position.scn;
    header->seq = publisher->txn.seq++;
    header->has_prev = header->seq == 0;
    header->prev = publisher->latest;
    header->last_commit =
        header->seq == 0 && !header->xid ? publisher->last_commit : (SourceCommit){0};
    publisher->has_changes = true;
    size_t encoded_bytes =
        encoder_add(publisher->encoder, lcr, publisher->producer->largest_record);
    if (!send_complete_messages(publisher, err))
        return false;
    if (++publisher->changes_since_poll == POLL_EVERY_CHANGES && !poll_producer(publisher, 0, err))
        return false;
    if (encoded_bytes <= LCR_LARGEST_BYTES)
        return true;
    return lcr_validate_size(lcr, encoded_bytes, err);
}

static LcrTable copy_name(LcrTable name, Arena *arena)
{
    if (!name.table)
        return name;
    return (LcrTable){.schema = arena_string(arena, name.schema),
                      .table = arena_string(arena, name.table)};
}

void publisher_report_dropped_truncate(Publisher *publisher, LcrTable name, LcrTable root)
{
    assert(publisher->is_open);
    Arena *arena = &publisher->dropped_arena;
    LcrTableEntry table = {.name = copy_name(name, arena), .root = copy_name(root, arena)};
    lcr_tables_add(&publisher->dropped_truncates, table, arena);
}

static bool close_transaction(Publisher *publisher, Error *err)
{
    publisher->is_open = false;
    if (!publisher->has_changes)
        return true;
    publisher->has_changes = false;
    publisher->latest = publisher->txn.position;
    capture_lag_end(&publisher->lag, &publisher->txn);
    encoder_end_transaction(publisher->encoder);
    return send_complete_messages(publisher, err);
}

/* The heartbeat has the position and the origin of the transaction that has just been closed. */
static bool send_dropped_truncates(Publisher *publisher, Error *err)
{
    Lcr heartbeat = {.op = LCR_HEARTBEAT, .as.heartbeat.truncated = publisher->dropped_truncates};
    LcrHeader closed = publisher->txn;
    publisher->dropped_truncates = (LcrTableList){0};
    publisher_begin_synthetic(publisher, closed.position.scn);
    publisher->txn.origin = closed.origin;
    publisher->txn.via = closed.via;
    bool ok = publisher_add(publisher, &heartbeat, err);
    if (ok)
        ok = close_transaction(publisher, err);
    arena_reset(&publisher->dropped_arena);
    return ok;
}

bool publisher_end(Publisher *publisher, Error *err)
{
    bool was_empty = !publisher->has_changes;
    if (!close_transaction(publisher, err))
        return false;
    if (publisher->dropped_truncates.count)
        return send_dropped_truncates(publisher, err);
    /* Readers must learn of a new upstream database before any later change. */
    if (was_empty && publisher->has_new_upstream)
        return publisher_heartbeat(publisher, publisher->txn.position.scn, err);
    return true;
}

bool publisher_send_alone(Publisher *publisher, uint64_t scn, Lcr *lcr, Error *err)
{
    publisher_begin_synthetic(publisher, scn);
    if (!publisher_add(publisher, lcr, err))
        return false;
    return close_transaction(publisher, err);
}

bool publisher_heartbeat(Publisher *publisher, uint64_t scn, Error *err)
{
    Lcr heartbeat = {.op = LCR_HEARTBEAT, .as.heartbeat.upstream = publisher->upstream};
    publisher->has_new_upstream = false;
    return publisher_send_alone(publisher, scn, &heartbeat, err);
}
