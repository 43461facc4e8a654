#include "apply/router.h"

#include "apply/intake/courier.h"
#include "apply/intake/sieve.h"
#include "apply/monitor/watch.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/service.h"
#include "common/stream/framing.h"
#include "common/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

enum {
    NOTE_VERSION = 1,
    FLUSH_RECORDS = 4096,
    IDLE_WAIT_MS = 500,
    STORING_WAIT_MS = 5,
    PROGRESS_US = 1000000
};

typedef struct {
    Rulebook *book;
    const Transport *transport;
} Job;

typedef struct {
    Rulebook *book;
    Group *group;
    Feed *feed;
    Sieve *sieve;
    Courier courier;
    Framing framing;
    RouterPlace place;
    bool has_advanced; /* Since the place was last stored. */
    Arena scratch;
    Vitals *vitals;
} Router;

Group *router_open_group(const Config *config, const Halt *halt, Arena *arena, Error *err)
{
    return group_open(&config->kafka, arena_format(arena, GROUP_NAME_FORMAT, config->apply.name),
                      halt, err);
}

static void write_note(const RouterPlace *place, Bookmark *bookmark)
{
    Buffer note = {0};
    buffer_format(&note,
                  "{\"v\":%d,\"epoch\":%" PRIu64 ",\"scn\":%" PRIu64 ",\"sub\":%" PRIu64
                  ",\"progress_us\":%" PRId64 ",\"version\":\"" MILLRACE_VERSION "\",\"stream\":",
                  NOTE_VERSION, place->epoch, place->finished.scn, place->finished.sub,
                  place->progress_us);
    lcr_write_string(&note, place->stream, strlen(place->stream));
    snprintf(bookmark->note, sizeof bookmark->note, "%s}", buffer_string(&note));
    buffer_free(&note);
}

/* Kafka's own tools set an offset without a note. */
bool router_read_place(Group *group, RouterPlace *place, Error *err)
{
    Bookmark bookmark;
    if (!group_read(group, &bookmark, err))
        return false;
    json_t *note = json_loads(bookmark.note, 0, NULL);
    json_int_t numbers[5] = {0};
    const char *stream = "";
    const char *version = "";
    json_unpack(note, "{s:I,s:I,s:I,s:I,s:s,s?I,s?s}", "v", &numbers[0], "epoch", &numbers[1],
                "scn", &numbers[2], "sub", &numbers[3], "stream", &stream, "progress_us",
                &numbers[4], "version", &version);
    *place = (RouterPlace){.offset = bookmark.offset,
                           .epoch = (uint64_t)numbers[1],
                           .finished = {(uint64_t)numbers[2], (uint64_t)numbers[3]},
                           .progress_us = numbers[4]};
    text_copy(place->stream, sizeof place->stream, stream);
    text_copy(place->version, sizeof place->version, version);
    json_decref(note);
    if (numbers[0] <= NOTE_VERSION)
        return true;
    error_set(err, ERROR_SETUP, "the place in the consumer group has a newer format");
    return FAIL_HINT(err, "Run the newer Millrace that last used this group.");
}

bool router_has_reached(Group *group, const char *stream, uint64_t scn, bool *reached, Error *err)
{
    RouterPlace place;
    if (!router_read_place(group, &place, err))
        return false;
    *reached = strcmp(place.stream, stream) == 0 && place.finished.scn >= scn;
    return true;
}

static bool name_the_way_out(Error *err)
{
    if (err->kind == ERROR_SETUP && !*err->hint)
        error_hint(err, "To go on without what is missing, set apply.start_scn past it. For a new "
                        "stream, set another apply.name.");
    return false;
}

static bool needs_no_check(void *context, const RuleFile *rules, Error *err)
{
    (void)context, (void)rules, (void)err;
    return true;
}

static bool keep_rules(Router *r, Error *err)
{
    if (r->framing.open || !rulebook_is_asked(r->book) || sieve_is_in_copy(r->sieve))
        return true;
    if (!rulebook_consider(r->book, needs_no_check, NULL, err))
        return false;
    sieve_free(r->sieve);
    rulebook_turn(r->book);
    r->sieve = sieve_new(&r->book->current);
    return true;
}

static void count_routed(Router *r, const Lcr *lcr)
{
    vitals_add(r->vitals, FIGURE_CHANGES, !lcr->position.sub || lcr->op == LCR_COPY);
    vitals_add(r->vitals, FIGURE_TRANSACTIONS, lcr->last && !lcr->position.sub);
}

static bool take_record(Router *r, const Record *record, Frame *frame, Error *err)
{
    const Config *config = r->book->config;
    Sifted sifted;
    arena_reset(&r->scratch);
    if (!framing_accept(&r->framing, record->data, record->length, &r->scratch, frame, err))
        return name_the_way_out(err);
    if (!frame->deliver)
        return true;
    if (frame->lcr.position.scn >= (uint64_t)config->apply.maximum_scn)
        return FAIL(err, ERROR_DONE, "it has reached apply.maximum_scn (%" PRId64 ")",
                    config->apply.maximum_scn);
    if (!sieve_sift(r->sieve, &frame->lcr, &r->scratch, &sifted, err) ||
        !courier_send(&r->courier, sifted.routed, err))
        return false;
    count_routed(r, &frame->lcr);
    if (frame->lcr.last) {
        r->place.offset = record->offset + 1;
        r->place.epoch = r->framing.epoch;
        r->place.finished = r->framing.finished;
        text_copy(r->place.stream, sizeof r->place.stream, r->framing.stream);
        r->has_advanced = true;
    }
    return true;
}

static bool route_some(Router *r, Error *err)
{
    int wait_ms = group_is_stored(r->group) ? IDLE_WAIT_MS : STORING_WAIT_MS;
    for (int count = 0; count < FLUSH_RECORDS; count++) {
        Record record;
        if (!r->feed->read(r->feed, count ? 0 : wait_ms, &record, err) || !keep_rules(r, err))
            return false;
        if (!record.data && !count)
            vitals_set(r->vitals, FIGURE_BEHIND_US, 0);
        if (!record.data && !count && wait_ms == IDLE_WAIT_MS)
            memory_trim();
        if (!record.data)
            break;
        vitals_set(r->vitals, FIGURE_READ_OFFSET, record.offset + 1);
        Frame frame;
        if (!take_record(r, &record, &frame, err)) {
            framing_blame(&frame, record.offset, r->book->config->kafka.topic, err);
            return false;
        }
        if (!count && frame.deliver)
            vitals_set(r->vitals, FIGURE_BEHIND_US, clock_parse(frame.lcr.time));
    }
    return true;
}

static bool resume(Router *r, Error *err)
{
    const Config *config = r->book->config;
    if (!group_acquire(r->group, err) || !router_read_place(r->group, &r->place, err))
        return false;
    r->framing = (Framing){.epoch = r->place.epoch, .finished = r->place.finished};
    text_copy(r->framing.stream, sizeof r->framing.stream, r->place.stream);
    bool skips = framing_skip_to(&r->framing, (uint64_t)config->apply.start_scn);
    if (!r->feed->rewind(r->feed, skips ? FEED_OLDEST : r->place.offset, err))
        return name_the_way_out(err);
    vitals_set(r->vitals, FIGURE_READ_OFFSET, r->place.offset);
    vitals_enter(r->vitals, PHASE_STREAMING, "");
    log_info("routing topic \"%s\" as consumer group \"millrace.%s\", past scn %" PRIu64,
             config->kafka.topic, config->apply.name, r->framing.finished.scn);
    return true;
}

/* Call it once Kafka has all that was routed. The place stands still during a long transaction, but
 * that is no stall. */
static bool store_place(Router *r, Error *err)
{
    Bookmark bookmark = {r->place.offset};
    int64_t now_us = clock_wall_us();
    if (r->has_advanced || (r->framing.open && now_us - r->place.progress_us > PROGRESS_US))
        r->place.progress_us = now_us;
    r->has_advanced = false;
    write_note(&r->place, &bookmark);
    return group_keep(r->group, &bookmark, err);
}

static void route(Router *r, Error *err)
{
    Error later;
    while (route_some(r, err)) {
        if (!courier_flush(&r->courier, err) || !store_place(r, err))
            return;
        vitals_set(r->vitals, FIGURE_APPLIED_OFFSET, r->place.offset);
    }
    while (err->kind != ERROR_HALTED && courier_flush(&r->courier, &later) &&
           store_place(r, &later) && !group_is_stored(r->group))
        halt_sleep(r->courier.halt, STORING_WAIT_MS, &later);
}

static void run_session(void *context, Halt *halt, Error *err)
{
    const Job *job = context;
    Arena arena = {0};
    Router r = {job->book, .courier = {&job->book->config->kafka, halt}, .vitals = halt->vitals};
    r.feed = job->transport->open_feed(job->transport, halt, err);
    r.group = r.feed ? router_open_group(job->book->config, halt, &arena, err) : NULL;
    r.sieve = sieve_new(&job->book->current);
    /* It stays a member when it loses the partition, since joining makes all the others lose it. */
    for (bool again = r.group != NULL; again; again = err->kind == ERROR_AGAIN) {
        framing_free(&r.framing);
        if (resume(&r, err))
            route(&r, err);
    }
    group_close(r.group);
    if (r.feed)
        r.feed->close(r.feed);
    courier_close(&r.courier);
    sieve_free(r.sieve);
    framing_free(&r.framing);
    arena_free(&r.scratch);
    arena_free(&arena);
}

bool router_run(Rulebook *book, const Transport *transport, const Halt *stop, Error *err)
{
    ApplyWatch watch;
    apply_watch_start(&watch, book->config, transport, stop);
    if (service_run(run_session, &(Job){book, transport}, watch.halt, err))
        error_set(err, ERROR_DONE, "it was asked to");
    apply_watch_stop(&watch, err);
    if (err->kind == ERROR_DONE)
        log_info("apply stopped: %s", err->message);
    return err->kind == ERROR_DONE;
}
