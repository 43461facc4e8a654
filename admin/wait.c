#include "admin/wait.h"

#include "apply/error_queue/queue_store.h"
#include "apply/execute/progress.h"
#include "apply/router.h"
#include "apply/schema/schema.h"
#include "common/clock.h"
#include "common/format/enqueued.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pg/connect.h"
#include "common/pg/durable.h"
#include "common/pg/quote.h"
#include "common/text.h"
#include "common/transport/kafka/consumer_group.h"
#include "common/transport/kafka/kafka.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 100,
    BACKOFF_FACTOR = 4,
    LONGEST_BACKOFF_MS = 1000,
    FIRST_NOTICE_MS = 3000,
    NOTICE_MS = 30000,
    LOST_HISTORY_GRACE_MS = 10000
};

#define LOST_HISTORY                                                                               \
    "the stream is ahead of the source, which must have been restored to an earlier state, or "    \
    "promoted before it had all, or be a copy of the one that is captured"

struct Waiter {
    const Config *config;
    const Cancel *cancel;
    bool has_sync_point;
    SyncPoint sync_point;
    SyncPointState state;
    bool is_target_current; /* Its schema needs no upgrade. */
    int64_t refusal_due_ms; /* When a lost history becomes an error, or 0. */
    int64_t parked;
    Buffer reason; /* What is being waited for. */
    /* What the last whole poll found. A poll starts from a general reason, so one that is cancelled
     * midway reports this instead, unless it is empty. */
    Buffer last_reason;
    Pg source;
    Pg target;
    ConsumerGroup *group;
    Arena arena;
    Arena scratch;
};

static bool ensure_connected(Waiter *waiter, Pg *pg, const char *conninfo, const char *role,
                             Error *err)
{
    if (pg->conn)
        return true;
    PgOptions options = {.conninfo = conninfo,
                         .role = role,
                         .application = "millrace wait",
                         .cancel = waiter->cancel};
    return pg_connect(pg, &options, err);
}

static void disconnect(Waiter *waiter)
{
    pg_close(&waiter->source);
    pg_close(&waiter->target);
    consumer_group_close(waiter->group);
    waiter->group = NULL;
}

static bool count_parked(Waiter *waiter, Error *err)
{
    bool exist;
    if (!queue_store_exists(&waiter->target, &exist, err))
        return false;
    if (!exist)
        return true;
    return queue_store_count(&waiter->target, waiter->config->apply.name, &waiter->parked, err);
}

/* Counting the error queue is too expensive to do at every poll. */
static void explain_pause(Waiter *waiter)
{
    Error ignored;
    if (waiter->target.conn && count_parked(waiter, &ignored) &&
        waiter->parked >= waiter->config->apply.max_errors)
        buffer_add_string(&waiter->reason,
                          "; apply is paused, as the error queue has reached apply.max_errors");
}

/* The text lasts until the next call. */
static const char *describe_goal(Waiter *waiter)
{
    arena_reset(&waiter->scratch);
    return waiter->config->apply.captured
               ? arena_format(&waiter->scratch, "LSN " LSN_FORMAT,
                              LSN_PARTS(waiter->sync_point.scn))
               : arena_format(&waiter->scratch, "offset %" PRIu64, waiter->sync_point.scn);
}

static bool place_in_topic(Waiter *waiter, Error *err)
{
    KafkaOptions kafka = kafka_options(waiter->config);
    Transport transport = kafka_transport(&kafka);
    Consumer *consumer = transport.open_consumer(&transport, waiter->cancel, err);
    if (!consumer)
        return false;
    int64_t first;
    int64_t end = 0;
    waiter->has_sync_point = consumer->bounds(consumer, &first, &end, err);
    waiter->sync_point = (SyncPoint){.stream = ENQUEUED_STREAM, .scn = (uint64_t)end};
    consumer->close(consumer);
    return waiter->has_sync_point;
}

static bool place_on_source(Waiter *waiter, Error *err)
{
    waiter->state = (SyncPointState){0};
    if (!ensure_connected(waiter, &waiter->source, waiter->config->source, "source", err))
        return false;
    if (!sync_point_place(&waiter->source, waiter->config->name, &waiter->sync_point,
                          &waiter->reason, err))
        return false;
    waiter->has_sync_point = waiter->sync_point.scn != 0;
    return true;
}

static bool router_has_caught_up(Waiter *waiter, bool *reached, Error *err)
{
    if (!waiter->group)
        waiter->group = router_open_group(waiter->config, waiter->cancel, &waiter->arena, err);
    if (!waiter->group)
        return false;
    return router_has_reached(waiter->group, waiter->sync_point.stream, waiter->sync_point.scn,
                              reached, err);
}

/* Fills in `applied` if there is a target. */
static bool has_reached(Waiter *waiter, LcrHeader *applied, bool *reached, Error *err)
{
    const Config *config = waiter->config;
    if (!config->target)
        return router_has_caught_up(waiter, reached, err);
    bool awaits_upgrade;
    if (!ensure_connected(waiter, &waiter->target, config->target, "target", err))
        return false;
    if (!progress_read_last(&waiter->target, config->apply.name, &waiter->scratch, applied, err))
        return false;
    *reached =
        !waiter->sync_point.scn || (strcmp(applied->stream, waiter->sync_point.stream) == 0 &&
                                    applied->position.scn >= waiter->sync_point.scn);
    if (waiter->is_target_current)
        return true;
    if (!schema_awaits_upgrade(&waiter->target, &APPLY_SCHEMA, &awaits_upgrade, err))
        return false;
    waiter->is_target_current = !awaits_upgrade;
    if (awaits_upgrade) {
        *reached = false;
        buffer_clear(&waiter->reason);
        buffer_add_string(&waiter->reason, "apply to upgrade schema \"millrace\" on the target");
    }
    return true;
}

/* A lost history is not an error at once: whoever restored the source may be starting over now. */
static bool refuse_if_due(Waiter *waiter, Error *err)
{
    buffer_clear(&waiter->reason);
    buffer_add_string(&waiter->reason, "someone to start over: " LOST_HISTORY);
    if (!waiter->refusal_due_ms)
        waiter->refusal_due_ms = clock_ms() + LOST_HISTORY_GRACE_MS;
    if (clock_ms() < waiter->refusal_due_ms)
        return true;
    buffer_clear(&waiter->reason);
    error_set(err, ERROR_SETUP, LOST_HISTORY);
    return FAIL_HINT(err, HINT_START_OVER, waiter->config->name, waiter->config->apply.name);
}

/* Once capture has read the sync point, the source is asked only once more, at the end: a capture
 * that has restarted meanwhile may have found more tables to copy. */
static bool check_source(Waiter *waiter, const LcrHeader *applied, bool *done, Error *err)
{
    bool was_read = waiter->state.is_read && !waiter->state.has_lost_history;
    if (was_read && !*done)
        return true;
    bool ok = ensure_connected(waiter, &waiter->source, waiter->config->source, "source", err);
    if (ok)
        ok = sync_point_follow(&waiter->source, waiter->config->name, &waiter->sync_point, applied,
                               &waiter->state, err);
    if (!ok)
        return was_read && err->kind == ERROR_OUTAGE;
    waiter->has_sync_point = !waiter->state.is_outdated;
    *done =
        *done && waiter->has_sync_point && waiter->state.is_read && !waiter->state.has_lost_history;
    if (waiter->state.has_lost_history)
        return refuse_if_due(waiter, err);
    waiter->refusal_due_ms = 0;
    if (waiter->state.is_read)
        pg_close(&waiter->source);
    else
        buffer_format(&waiter->reason, "; capture has not read the source that far%s",
                      waiter->state.has_standbys
                          ? ", and reads only what its synchronous standbys have"
                          : "");
    return true;
}

/* Has the target check again the sequence values that it has not followed, now that the rows are
 * there. This is skipped for a read-only role. */
static bool review_sequences(Waiter *waiter, Error *err)
{
    bool may_execute;
    if (!pg_query_bool(&waiter->target,
                       "SELECT has_function_privilege(oid, 'EXECUTE') FROM pg_proc WHERE proname = "
                       "'review_sequences' AND pronamespace = to_regnamespace('millrace')",
                       NULL, &may_execute, err))
        return false;
    if (!may_execute)
        return true;
    return pg_run(&waiter->target, "SELECT millrace.review_sequences($1, false)",
                  PG_ARGS(waiter->config->apply.name), err);
}

static bool make_durable(Waiter *waiter, bool *done, Error *err)
{
    /* With nothing to wait for, apply may never have set the target up. */
    bool postponed = false;
    if (waiter->sync_point.scn &&
        !pg_query_bool(&waiter->target,
                       "SELECT true FROM millrace.postponed_ddl WHERE apply = $1 LIMIT 1",
                       PG_ARGS(waiter->config->apply.name), &postponed, err))
        return false;
    buffer_clear(&waiter->reason);
    if (postponed) {
        *done = false;
        buffer_add_string(
            &waiter->reason,
            "the statements in the target's table millrace.postponed_ddl; unless an index is being "
            "built or a copy of their "
            "table is coming, run them yourself or do without, and delete them there");
        return true;
    }
    buffer_format(&waiter->reason,
                  "the target's disk or synchronous standbys to confirm all up to %s",
                  describe_goal(waiter));
    const char *purpose = arena_format(&waiter->scratch, "wait %s", waiter->config->apply.name);
    if (!count_parked(waiter, err))
        return false;
    if (!waiter->sync_point.scn)
        return true;
    buffer_clear(&waiter->last_reason); /* The flush may block until the end. */
    return durable_flush(&waiter->target, purpose, done, err);
}

static bool poll_once(Waiter *waiter, bool *done, Error *err)
{
    bool captured = waiter->config->apply.captured;
    LcrHeader applied = {.stream = ""};
    if (!waiter->has_sync_point) {
        bool ok = captured ? place_on_source(waiter, err) : place_in_topic(waiter, err);
        if (!ok)
            return false;
    }
    if (!waiter->has_sync_point)
        return true;
    buffer_clear(&waiter->reason);
    buffer_format(&waiter->reason, "%sapply to bring %s up to %s", captured ? "capture and " : "",
                  waiter->config->target ? "the target" : "the routed topics",
                  describe_goal(waiter));
    if (!has_reached(waiter, &applied, done, err))
        return false;
    if (captured && !check_source(waiter, &applied, done, err))
        return false;
    if (!*done || !waiter->config->target)
        return true;
    if (!review_sequences(waiter, err))
        return false;
    return make_durable(waiter, done, err);
}

static bool poll_until_done(Waiter *waiter, Error *err)
{
    int64_t notice_due_ms = clock_ms() + FIRST_NOTICE_MS;
    buffer_clear(&waiter->last_reason);
    for (int pause_ms = FIRST_PAUSE_MS;;
         pause_ms += pause_ms < LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : 0) {
        bool done = false;
        int64_t started_ms = clock_ms();
        if (poll_once(waiter, &done, err)) {
            if (done)
                return true;
        } else if (err->kind == ERROR_OUTAGE || err->kind == ERROR_CONTENTION) {
            disconnect(waiter);
            buffer_clear(&waiter->reason);
            buffer_format(&waiter->reason, "%s (%s)",
                          err->kind == ERROR_OUTAGE ? "a server" : "a lock", err->message);
        } else {
            return false;
        }
        if (clock_due(&notice_due_ms, NOTICE_MS)) {
            explain_pause(waiter);
            log_info("waiting for %s", buffer_string(&waiter->reason));
        }
        buffer_clear(&waiter->last_reason);
        if (waiter->has_sync_point)
            buffer_add_string(&waiter->last_reason, buffer_string(&waiter->reason));
        /* With thousands of tables, placing a sync point is expensive, so it is retried slowly. */
        int64_t backoff_ms =
            waiter->has_sync_point ? 0 : BACKOFF_FACTOR * (clock_ms() - started_ms);
        if (!cancel_sleep(
                waiter->cancel,
                pause_ms + (backoff_ms < LONGEST_BACKOFF_MS ? (int)backoff_ms : LONGEST_BACKOFF_MS),
                err))
            return false;
    }
}

bool waiter_wait(Waiter *waiter, WaitResult *result, Error *err)
{
    bool ok = poll_until_done(waiter, err);
    *result = (WaitResult){.has_caught_up = ok,
                           .has_sync_point = waiter->has_sync_point,
                           .sync_point = waiter->sync_point,
                           .parked = waiter->parked};
    text_copy(result->goal, sizeof result->goal, describe_goal(waiter));
    if (!ok) {
        bool uses_last = err->kind == ERROR_CANCELLED && waiter->last_reason.length;
        text_copy(result->waiting_for, sizeof result->waiting_for,
                  buffer_string(uses_last ? &waiter->last_reason : &waiter->reason));
        disconnect(waiter); /* A statement may still be running. */
    }
    return ok;
}

Waiter *waiter_new(const WaitRequest *request)
{
    Waiter *waiter = memory_new(sizeof *waiter);
    waiter->config = request->config;
    waiter->cancel = request->cancel;
    return waiter;
}

void waiter_free(Waiter *waiter)
{
    disconnect(waiter);
    buffer_free(&waiter->reason);
    buffer_free(&waiter->last_reason);
    arena_free(&waiter->arena);
    arena_free(&waiter->scratch);
    free(waiter);
}

bool wait_for_apply(const WaitRequest *request, WaitResult *result, Error *err)
{
    Waiter *waiter = waiter_new(request);
    bool ok = waiter_wait(waiter, result, err);
    waiter_free(waiter);
    return ok;
}

json_t *wait_result_json(const WaitResult *result)
{
    json_t *scn = result->has_sync_point ? json_integer((json_int_t)result->sync_point.scn) : NULL;
    json_t *errors = result->has_caught_up ? json_integer(result->parked) : NULL;
    return json_pack("{sb so? so?}", "caught_up", result->has_caught_up, "scn", scn, "errors",
                     errors);
}
