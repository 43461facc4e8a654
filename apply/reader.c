#include "apply/reader.h"

#include "apply/blame.h"
#include "apply/event.h"
#include "common/memory.h"
#include "common/service.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    BUDGET_BYTES = 64 * 1024 * 1024,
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
    Assembler assembler;
    Arena scratch;
    bool has_stream;
    bool is_applied; /* The transaction at hand is in a range above the watermark. */
    int64_t txns_left;
    Error err;
};

static bool is_over_budget(const Reader *r)
{
    return r->assembler.bytes_made - r->bytes_released > BUDGET_BYTES;
}

static void give_ready(Reader *r)
{
    Txn *ready = assembler_take(&r->assembler);
    if (ready)
        queue_push(r->session->events, &(Event){.kind = EVENT_READ, .txns = ready});
}

/* Returns once there is room for more. */
static bool hand_over(Reader *r, Error *err)
{
    give_ready(r);
    while (is_over_budget(r))
        if (!halt_sleep(r->session->halt, BUDGET_PAUSE_MS, err))
            return false;
    return halt_check(r->session->halt, err);
}

static bool is_retried(const Job *job, int64_t entry)
{
    return job->retried && entry > job->retried_upto &&
           map_get(job->retried, (uint64_t)entry).number;
}

static bool read_queue(Reader *r, Error *err)
{
    const Session *s = r->session;
    Pg pg = {0};
    ParkedScan scan = {&pg};
    ParkedLcr parked = {.entry = 1};
    bool ok = lease_connect(s->lease, LEASE_OWN_SQL, &pg, err) &&
              parked_open(&scan, s->config->name, NULL, err);
    for (unsigned count = 1; ok && parked.entry; count++)
        ok =
            parked_next(&scan, &parked, err) &&
            assembler_add_parked(&r->assembler, &parked, !is_retried(&s->job, parked.entry), err) &&
            ((count % HANDOVER_RECORDS && !is_over_budget(r)) || hand_over(r, err));
    parked_close(&scan);
    pg_close(&pg);
    /* No batch may mix the two, as only the topic's transactions move the watermark. */
    r->assembler.barrier_owed = true;
    return ok;
}

static bool name_the_way_out(const Reader *r, Error *err)
{
    const Config *config = r->session->job.config;
    if (err->kind == ERROR_SETUP && !*err->hint)
        error_hint(err, HINT_START_OVER, config->name, config->apply.name);
    return false;
}

static bool begin_txn(Reader *r, const Lcr *lcr, Position after, int64_t offset, Error *err)
{
    int64_t maximum_scn = r->session->config->maximum_scn;
    if (lcr->position.scn >= (uint64_t)maximum_scn)
        return FAIL(err, ERROR_DONE, "it has reached apply.maximum_scn (%" PRId64 ")", maximum_scn);
    assembler_begin(&r->assembler, (TxnHead){.after = after, .first_offset = offset}, lcr);
    /* It still goes through, empty, so that the watermark passes it. */
    r->is_applied = progress_has(r->session->progress, lcr->position);
    return true;
}

static bool end_txn(Reader *r, int64_t next_offset, Error *err)
{
    r->txns_left -= txn_counts(r->assembler.txn);
    assembler_end(&r->assembler, next_offset);
    if (!r->txns_left)
        return FAIL(err, ERROR_DONE, "enough transactions have been read");
    return !dictionary_is_bloated(r->assembler.dictionary) ||
           FAIL(err, ERROR_AGAIN, "too many different statements are prepared");
}

static bool accept(Reader *r, const Record *record, Error *err)
{
    Progress *progress = r->session->progress;
    Assembler *assembler = &r->assembler;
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
        assembler_discard(assembler);
    if (!frame.deliver)
        return true;

    if (!assembler->txn && !begin_txn(r, &frame.lcr, after, record->offset, err))
        return false;
    if (!r->is_applied && !assembler_add(assembler, &frame.lcr, frame.json, frame.length, err)) {
        blame_transaction(&assembler->txn->head, r->session->topic, err);
        return false;
    }
    return !frame.lcr.last || end_txn(r, record->offset + 1, err);
}

/* Reads what is at hand, waiting only for the first record, so that nothing ready is held back. */
static bool read_some(Reader *r, Error *err)
{
    Feed *feed = r->session->feed;
    for (int count = 0; count < HANDOVER_RECORDS && !is_over_budget(r); count++) {
        Record record;
        if (!feed->read(feed, count ? 0 : IDLE_WAIT_MS, &record, err))
            return false;
        if (!record.data)
            break;
        if (!accept(r, &record, err))
            return false;
    }
    return true;
}

static void read_all(Reader *r, Error *err)
{
    const Session *s = r->session;
    if (!dictionary_check_rules(r->assembler.dictionary, err) ||
        (s->queue_length && !read_queue(r, err)))
        return;
    if (!s->feed)
        error_set(err, ERROR_DONE, "the error queue has been gone through");
    else if (s->feed->rewind(s->feed, s->progress->next_offset, err) || name_the_way_out(r, err))
        while (hand_over(r, err) && read_some(r, err))
            continue;
}

static void *run(void *context)
{
    Reader *r = context;
    read_all(r, &r->err);
    give_ready(r);
    queue_push(r->session->events, &(Event){.kind = EVENT_READER_ENDED, .err = &r->err});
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
    r->assembler =
        (Assembler){dictionary_new(&r->catalog, session->config, session->job.rules),
                    (size_t)session->config->txn_lcr_spill_threshold, session->job.verdicts};
    r->has_stream = session->progress->framing.stream[0] != '\0';
    r->txns_left = session->job.txns_left;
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
    assembler_free(&r->assembler);
    dictionary_free(r->assembler.dictionary);
    arena_free(&r->scratch);
    pg_close(&r->catalog);
    free(r);
}
