#include "apply/reader.h"

#include "apply/blame.h"
#include "apply/event.h"
#include "apply/target/dictionary.h"
#include "common/memory.h"
#include "common/service.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    BUDGET_BYTES = 64 * 1024 * 1024,
    PART_BYTES = 8 * 1024 * 1024,
    HANDOVER_RECORDS = 1024,
    BUDGET_PAUSE_MS = 5,
    IDLE_WAIT_MS = 1000,
};

struct Reader {
    const Session *session;
    pthread_t thread;              /* Owner: the coordinator. */
    _Atomic size_t bytes_released; /* The coordinator writes, the reader reads. */

    /* Owner: the reader's thread. */
    Pg catalog;
    Dictionary *dictionary;
    Arena scratch;
    bool has_stream;
    Txn *txn;          /* Being assembled, or NULL. */
    bool is_applied;   /* That one is in a range above the watermark. */
    bool barrier_owed; /* A discarded transaction was to be one. */
    Txn *ready;        /* Not yet handed over. */
    Txn *last_ready;
    size_t bytes_given;
    Error err;
};

static void hand_over(Reader *r)
{
    if (r->ready)
        queue_push(r->session->events, &(Event){.kind = EVENT_READ, .txns = r->ready});
    r->ready = NULL;
}

static void finish_txn(Reader *r)
{
    *(r->ready ? &r->last_ready->next : &r->ready) = r->txn;
    r->last_ready = r->txn;
    r->bytes_given += txn_bytes(r->txn);
    r->txn = NULL;
}

static void finish_part(Reader *r)
{
    Txn *rest = txn_new();
    const Txn *part = r->txn;
    *rest = (Txn){.extent = TXN_LAST_PART,
                  .position = part->position,
                  .after = part->after,
                  .epoch = part->epoch,
                  .first_offset = part->first_offset};
    r->txn->extent = TXN_PART;
    finish_txn(r);
    r->txn = rest;
}

static void discard_txn(Reader *r)
{
    if (!r->txn)
        return;
    if (r->txn->extent == TXN_WHOLE) {
        r->barrier_owed |= r->txn->barrier;
        txn_free(r->txn);
        r->txn = NULL;
    } else {
        r->txn->extent = TXN_WITHDRAWN;
        finish_txn(r);
    }
}

static void begin_txn(Reader *r, const Lcr *lcr, Position after, int64_t offset)
{
    r->txn = txn_new();
    *r->txn = (Txn){.position = lcr->position,
                    .after = after,
                    .epoch = lcr->epoch,
                    .first_offset = offset,
                    .barrier = r->barrier_owed};
    r->barrier_owed = false;
    /* It still goes through, empty, so that the watermark passes it. */
    r->is_applied = progress_has(r->session->progress, lcr->position);
}

static bool name_the_way_out(const Reader *r, Error *err)
{
    const Config *config = r->session->config;
    if (err->kind == ERROR_SETUP && !*err->hint)
        error_hint(err, HINT_START_OVER, config->name, config->apply.name);
    return false;
}

static bool accept(Reader *r, const Record *record, Error *err)
{
    Progress *progress = r->session->progress;
    Position after = progress->framing.finished;
    Frame frame;
    arena_reset(&r->scratch);
    if (!framing_accept(&progress->framing, record->data, record->length, &r->scratch, &frame,
                        err)) {
        error_detail(err, "At offset %" PRId64 " of topic \"%s\".", record->offset,
                     r->session->topic);
        return name_the_way_out(r, err);
    }
    if (!r->has_stream && !progress_adopt_stream(progress, &r->catalog, r->session->topic, err))
        return false;
    r->has_stream = true;
    if (frame.discard)
        discard_txn(r);
    if (!frame.deliver)
        return true;

    if (!r->txn)
        begin_txn(r, &frame.lcr, after, record->offset);
    if (!r->is_applied && !dictionary_translate(r->dictionary, &frame.lcr, r->txn, err)) {
        blame_transaction(r->txn, r->session->topic, err);
        return false;
    }
    r->txn->next_offset = record->offset + 1;
    if (frame.lcr.last)
        finish_txn(r);
    else if (r->txn->change_count >= (size_t)r->session->config->apply.txn_lcr_spill_threshold ||
             txn_bytes(r->txn) >= PART_BYTES)
        finish_part(r);
    return r->txn || !dictionary_is_bloated(r->dictionary) ||
           FAIL(err, ERROR_CONTENTION,
                "too many different statements are prepared; starting afresh");
}

static bool is_over_budget(const Reader *r)
{
    return r->bytes_given - r->bytes_released > BUDGET_BYTES;
}

/* Reads what is at hand, waiting only for the first record, so that nothing ready is held back. */
static bool read_some(Reader *r, Error *err)
{
    Feed *feed = r->session->feed;
    if (is_over_budget(r))
        return halt_sleep(r->session->halt, BUDGET_PAUSE_MS, err);
    for (int count = 0; count < HANDOVER_RECORDS && !is_over_budget(r); count++) {
        Record record;
        if (!feed->read(feed, count ? 0 : IDLE_WAIT_MS, &record, err))
            return false;
        if (!record.data)
            break;
        if (!accept(r, &record, err))
            return false;
    }
    return halt_check(r->session->halt, err);
}

static void *run(void *context)
{
    Reader *r = context;
    Feed *feed = r->session->feed;
    bool ok = feed->rewind(feed, r->session->progress->next_offset, &r->err) ||
              name_the_way_out(r, &r->err);
    while (ok) {
        ok = read_some(r, &r->err);
        hand_over(r);
    }
    Event end = {.kind = EVENT_READER_ENDED,
                 .err = &r->err,
                 .failed = r->txn ? r->txn->position : (Position){0}};
    queue_push(r->session->events, &end);
    return NULL;
}

Reader *reader_start(const Session *session, Error *err)
{
    Reader *r = memory_new(sizeof *r);
    r->session = session;
    if (!lease_connect(session->lease, LEASE_OWN_SQL, &r->catalog, err)) {
        pg_close(&r->catalog);
        free(r);
        return NULL;
    }
    r->dictionary = dictionary_new(&r->catalog, session->progress->apply);
    r->has_stream = session->progress->framing.stream[0] != '\0';
    r->thread = service_thread("apply reader", run, r);
    return r;
}

void reader_note_released(Reader *r, size_t bytes)
{
    r->bytes_released = bytes;
}

void reader_stop(Reader *r)
{
    pthread_join(r->thread, NULL);
    txn_free(r->txn);
    dictionary_free(r->dictionary);
    arena_free(&r->scratch);
    pg_close(&r->catalog);
    free(r);
}
