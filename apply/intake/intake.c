#include "apply/intake/intake.h"

#include "apply/blame.h"
#include "apply/intake/upstream.h"
#include "apply/rows/declared.h"
#include "common/stream/enqueued.h"
#include "common/text.h"

#include <inttypes.h>

Intake intake_new(const Session *s, Pg *catalog, Assembler *assembler)
{
    return (Intake){s,
                    catalog,
                    assembler,
                    sieve_new(s->job.rules),
                    .loop_filter = {s->progress, catalog},
                    .courier = {&s->job.config->kafka, s->halt},
                    .has_stream = s->progress->framing.stream[0] != '\0',
                    .txns_left = s->job.txns_left};
}

void intake_free(Intake *in)
{
    courier_close(&in->courier);
    loop_filter_free(&in->loop_filter);
    sieve_free(in->sieve);
    arena_free(&in->scratch);
}

bool intake_advise(const Intake *in, Error *err)
{
    const Config *config = in->session->job.config;
    if (err->kind != ERROR_SETUP || *err->hint)
        return false;
    if (config->apply.captured && !config->kafka.brokers)
        error_detail(err, "Without a broker, this means that the target has lost commits: it was "
                          "restored, or a standby was promoted that lacked them.");
    if (config->apply.captured)
        return FAIL_HINT(err, HINT_START_OVER, config->name, config->apply.name);
    return FAIL_HINT(err,
                     "To take the topic up from its oldest record, run SELECT "
                     "millrace.reset_apply('%s') on the target.",
                     config->apply.name);
}

static bool adopt_stream(Intake *in, Error *err)
{
    in->has_stream = in->has_stream || progress_adopt_stream(in->session->progress, in->catalog,
                                                             in->session->topic, err);
    return in->has_stream;
}

static bool begin_txn(Intake *in, const Lcr *lcr, Position after, int64_t offset, Error *err)
{
    int64_t maximum_scn = in->session->config->maximum_scn;
    if (lcr->position.scn >= (uint64_t)maximum_scn)
        return FAIL(err, ERROR_DONE, "it has reached apply.maximum_scn (%" PRId64 ")", maximum_scn);
    if (!loop_filter_is_own(&in->loop_filter, lcr, &in->is_own, err))
        return false;
    assembler_begin(
        in->assembler,
        (TxnHead){.after = after, .last_commit = lcr->last_commit, .first_offset = offset}, lcr);
    /* It still goes through, empty, so that the watermark passes it. */
    in->is_applied = progress_has(in->session->progress, lcr->position);
    in->ignored += in->is_applied;
    return true;
}

static bool end_txn(Intake *in, int64_t next_offset, Error *err)
{
    in->txns_left -= txn_counts(in->assembler->txn);
    if (!assembler_end(in->assembler, next_offset, err))
        return false;
    if (!in->txns_left)
        return FAIL(err, ERROR_DONE, "enough transactions have been read");
    return !dictionary_is_bloated(in->assembler->dictionary) ||
           FAIL(err, ERROR_AGAIN, "too many different statements are prepared");
}

/* `json` is the LCR's text, or NULL. */
static bool deliver(Intake *in, const Sifted *sifted, const char *json, size_t length, Error *err)
{
    for (Product *product = sifted->executed; product; product = product->next)
        if (!assembler_add_ruled(in->assembler, &product->lcr, product->changed ? NULL : json,
                                 length, &in->scratch, err))
            return false;
    return courier_send(&in->courier, sifted->routed, err);
}

static bool take_frame(Intake *in, const Frame *frame, Error *err)
{
    if (!in->session->job.rules->path && !frame->lcr.origin)
        return assembler_add(in->assembler, &frame->lcr, frame->json, frame->length, err);
    Sifted sifted;
    return sieve_sift(in->sieve, &frame->lcr, &in->scratch, &sifted, err) &&
           deliver(in, &sifted, frame->json, frame->length, err);
}

/* Of the changes that have been in the target, only a truncate has something left to do there.
 * A capture whose rules drop it for its tag names its tables in a heartbeat. */
static bool take_own_frame(Intake *in, const Frame *frame, Error *err)
{
    Lcr lcr = frame->lcr;
    if (lcr.op != LCR_TRUNCATE && !(lcr.op == LCR_HEARTBEAT && lcr.table_count))
        return true;
    lcr.op = LCR_TRUNCATE;
    lcr.op_name = lcr_op_name(lcr.op);
    lcr.again = true;
    Sifted sifted;
    if (!sieve_sift(in->sieve, &lcr, &in->scratch, &sifted, err))
        return false;
    /* The writes that crossed it had no tag, and so may have passed rules that it does not. */
    lcr.tag = NULL;
    if (!sifted.executed && !sieve_sift(in->sieve, &lcr, &in->scratch, &sifted, err))
        return false;
    sifted.routed = NULL;
    return deliver(in, &sifted, NULL, 0, err);
}

static bool accept_captured(Intake *in, const Record *record, Error *err)
{
    Framing *framing = &in->session->progress->framing;
    Position after = framing->finished;
    Frame frame;
    if (!framing_accept(framing, record->data, record->length, &in->scratch, &frame, err)) {
        framing_blame(&frame, record->offset, in->session->topic, err);
        return intake_advise(in, err);
    }
    if (!adopt_stream(in, err))
        return false;
    if (frame.discard)
        assembler_discard(in->assembler);
    if (!frame.deliver)
        return true;
    if (!upstream_note(in->catalog, in->session->config->name, &frame.lcr, &in->upstream, err))
        return false;
    if (!in->assembler->txn && !begin_txn(in, &frame.lcr, after, record->offset, err))
        return false;
    if (!in->is_applied && !(in->is_own ? take_own_frame : take_frame)(in, &frame, err)) {
        blame_transaction(&in->assembler->txn->head, in->session->topic, err);
        return false;
    }
    return !frame.lcr.last || end_txn(in, record->offset + 1, err);
}

/* Before the rules, which route by the key. */
static bool give_keys(Intake *in, Enqueued enqueued, Error *err)
{
    for (Lcr *lcr = enqueued.lcrs; lcr < enqueued.lcrs + enqueued.count; lcr++) {
        if (lcr->op > LCR_DELETE || lcr->key.names)
            continue;
        const Table *table =
            dictionary_table(in->assembler->dictionary, (LcrTable){lcr->schema, lcr->table}, err);
        if (!table)
            return false;
        declared_complete_key(table, lcr, &in->scratch);
    }
    return true;
}

/* Returns what the rules make of each LCR, or NULL. */
static Sifted *sift_all(Intake *in, Enqueued enqueued, uint64_t scn, Error *err)
{
    Sifted *sifted = ARENA_NEW(&in->scratch, Sifted, enqueued.count);
    enqueued_frame(
        enqueued,
        arena_format(&in->scratch, "%s-" ENQUEUED_STREAM, in->session->progress->own_id.text), scn);
    for (size_t i = 0; i < enqueued.count; i++)
        if (!sieve_sift(in->sieve, &enqueued.lcrs[i], &in->scratch, &sifted[i], err))
            return NULL;
    return sifted;
}

/* Its scn is the offset after it. The topic's end counts as an empty one, since Kafka's own
 * transactions leave offsets without a record. */
static bool accept_enqueued(Intake *in, const Record *record, Error *err)
{
    Framing *framing = &in->session->progress->framing;
    Position after = framing->finished;
    uint64_t scn = (uint64_t)record->offset + (record->data != NULL);
    if (scn <= after.scn)
        return true;
    Enqueued enqueued = {&(Lcr){.op = LCR_HEARTBEAT}, 1};
    bool is_valid = !record->data ||
                    (enqueued_parse(record->data, record->length, &in->scratch, &enqueued, err) &&
                     enqueued_check(enqueued, err));
    if (is_valid && !give_keys(in, enqueued, err))
        return false;
    Sifted *sifted = is_valid ? sift_all(in, enqueued, scn, err) : NULL;
    if (!sifted) {
        enqueued = enqueued_invalid(record->data, record->length, err, &in->scratch);
        sifted = sift_all(in, enqueued, scn, err);
    }
    text_copy(framing->stream, sizeof framing->stream, ENQUEUED_STREAM);
    if (!sifted || !adopt_stream(in, err) ||
        !begin_txn(in, enqueued.lcrs, after, record->offset, err))
        return false;
    for (size_t i = 0; i < enqueued.count && !in->is_applied; i++)
        if (!deliver(in, &sifted[i], NULL, 0, err))
            return false;
    framing->finished = (Position){scn, 0};
    return end_txn(in, (int64_t)scn, err);
}

bool intake_accept(Intake *in, const Record *record, Error *err)
{
    arena_reset(&in->scratch);
    if (!in->session->config->captured)
        return accept_enqueued(in, record, err);
    return !record->data || accept_captured(in, record, err);
}
