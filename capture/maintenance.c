#include "capture/maintenance.h"

#include "capture/ddl/missed_ddl.h"
#include "capture/ddl/sequences.h"
#include "capture/source/change_source.h"
#include "capture/tables/column_types.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/service.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    CHECK_MS = 1000,
    LONGEST_CHECK_MS = 5000,
    REST_PER_VERSION = 100,
    REST_PER_SCAN = 25,
    SEQUENCES_MS = 5000,
    COLUMN_HISTORY_MS = 300000,
    FIRST_COPY_RETRY_MS = 1000,
    LONGEST_COPY_RETRY_MS = 16000,
    TAKE_OVER_MS = 1000,
    QUICK_CHECK_MS = 20,
};

struct Maintenance {
    /* Read-only. */
    pthread_t thread;
    Cancel cancel;
    int wake_fd; /* An eventfd, signalled when the stream has done what the thread waits for. */

    /* The thread writes these, and so does the stream at the end of a copy. */
    _Atomic int64_t check_due_ms;
    atomic_bool has_event_triggers;

    pthread_mutex_t lock; /* Guards this group. */
    uint64_t generation;  /* The stream's latest. */
    CopyStates *states;   /* For the stream to take, or NULL. */
    bool is_copying;      /* From the call for a copy until its end. */
    bool has_failed;      /* The thread has ended, with `failure`. */

    /* Owner: the thread. */
    Source source;
    TableSetup setup;
    Error failure;
    int64_t last_version_ms;
    int64_t last_scan_ms;
    bool has_called_for_copy; /* In the last check. */
    int64_t copy_due_ms;
    int copy_retry_ms;
    SequencePass sequences;
    int64_t sequences_due_ms;
    int64_t column_history_due_ms;
};

static bool is_copying(Maintenance *maintenance)
{
    pthread_mutex_lock(&maintenance->lock);
    bool copying = maintenance->is_copying;
    pthread_mutex_unlock(&maintenance->lock);
    return copying;
}

static bool has_untaken_states(Maintenance *maintenance)
{
    pthread_mutex_lock(&maintenance->lock);
    bool has_states = maintenance->states != NULL;
    pthread_mutex_unlock(&maintenance->lock);
    return has_states;
}

static uint64_t latest_generation(Maintenance *maintenance)
{
    pthread_mutex_lock(&maintenance->lock);
    uint64_t generation = maintenance->generation;
    pthread_mutex_unlock(&maintenance->lock);
    return generation;
}

static void hand_over(Maintenance *maintenance, CopyStates *states, bool calls_for_copy)
{
    pthread_mutex_lock(&maintenance->lock);
    assert(!maintenance->is_copying);
    CopyStates *untaken = maintenance->states;
    maintenance->states = states;
    maintenance->is_copying = calls_for_copy;
    pthread_mutex_unlock(&maintenance->lock);
    copy_states_free(untaken);
}

/* It returns early when the stream wakes it. */
static bool sleep_until(Maintenance *maintenance, int64_t due_ms, Error *err)
{
    int64_t left_ms = due_ms - clock_ms();
    eventfd_t count;
    if (!cancel_poll(&maintenance->cancel, maintenance->wake_fd, POLLIN,
                     left_ms > 0 ? (int)left_ms : 0, err))
        return false;
    eventfd_read(maintenance->wake_fd, &count);
    return true;
}

/* The stream may be busy for long, with a large transaction or with Kafka. The other work cannot
 * wait for that, so `*is_taken` may come out false. */
static bool announce_tables(Maintenance *maintenance, uint64_t generation, bool *is_taken,
                            Error *err)
{
    CopyStates *states = copy_states_read(&maintenance->source, generation, err);
    if (!states)
        return false;
    hand_over(maintenance, states, false);
    int64_t deadline_ms = clock_ms() + TAKE_OVER_MS;
    while (has_untaken_states(maintenance) && clock_ms() < deadline_ms)
        if (!sleep_until(maintenance, deadline_ms, err))
            return false;
    *is_taken = !has_untaken_states(maintenance);
    return true;
}

/* A table that stays locked must not keep the stream paused, so its copy is tried ever more rarely.
 */
static bool is_copy_due(Maintenance *maintenance, size_t ready_count)
{
    if (maintenance->has_called_for_copy && !ready_count) {
        maintenance->copy_due_ms = 0;
        maintenance->copy_retry_ms = FIRST_COPY_RETRY_MS;
    } else if (maintenance->has_called_for_copy) {
        maintenance->copy_due_ms = clock_ms() + maintenance->copy_retry_ms;
        if (maintenance->copy_retry_ms < LONGEST_COPY_RETRY_MS)
            maintenance->copy_retry_ms *= 2;
    }
    maintenance->has_called_for_copy = ready_count && clock_ms() >= maintenance->copy_due_ms;
    return maintenance->has_called_for_copy;
}

/* The shorter of two durations in a row, since one alone may have been due to the server's load. */
static int64_t usual_ms(int64_t duration_ms, int64_t *last_ms)
{
    int64_t shorter_ms = duration_ms < *last_ms ? duration_ms : *last_ms;
    if (duration_ms)
        *last_ms = duration_ms;
    return shorter_ms;
}

/* The time until the next check, which grows if there are so many tables that a check takes long.
 */
static int64_t choose_rest_ms(Maintenance *maintenance)
{
    const TableSetup *setup = &maintenance->setup;
    int64_t rest_ms =
        REST_PER_VERSION * usual_ms(setup->version_ms, &maintenance->last_version_ms) +
        REST_PER_SCAN * usual_ms(setup->scan_ms, &maintenance->last_scan_ms);
    /* Without event triggers, the application's updates may fail until the next check. */
    if (!maintenance->source.has_event_triggers || rest_ms < CHECK_MS)
        return CHECK_MS;
    return rest_ms < LONGEST_CHECK_MS ? rest_ms : LONGEST_CHECK_MS;
}

static bool update_tables(Maintenance *maintenance, uint64_t generation, Error *err)
{
    TableSetup *setup = &maintenance->setup;
    bool may_add = true;
    if (!table_setup_decide(setup, err))
        return false;
    if (setup->adds_tables && !announce_tables(maintenance, generation, &may_add, err))
        return false;
    if (!table_setup_publish(setup, may_add, err))
        return false;
    return table_setup_tidy(setup, err);
}

static bool check_source(Maintenance *maintenance, Error *err)
{
    Source *source = &maintenance->source;
    /* It is read first, since the stream may have presumed a request that only a decision stores.
     */
    uint64_t generation = latest_generation(maintenance);
    if (!source_verify(source, err))
        return false;
    if (source->method->purge && !source->method->purge(source, err))
        return false;
    if (!update_tables(maintenance, generation, err))
        return false;
    maintenance->has_event_triggers = source->has_event_triggers;

    CopyStates *states = copy_states_read(source, generation, err);
    if (!states)
        return false;
    size_t ready_count = copy_states_ready_count(states);
    metrics_set(source->metrics, METRIC_COPY_TABLES, (int64_t)ready_count);
    int64_t rest_ms = choose_rest_ms(maintenance);
    bool calls_for_copy = is_copy_due(maintenance, ready_count);
    hand_over(maintenance, states, calls_for_copy);
    /* Until the stream has taken a call for a copy, it must keep looking for news. */
    if (!calls_for_copy)
        maintenance->check_due_ms = clock_ms() + rest_ms;
    return true;
}

/* One batch at a time, so that a check never waits for thousands of sequences. */
static bool note_sequences(Maintenance *maintenance, Error *err)
{
    Source *source = &maintenance->source;
    SequencePass *pass = &maintenance->sequences;
    if (!pass->after && !missed_ddl_note(&source->pg, err) && err->kind != ERROR_CONTENTION)
        return false;
    if (!sequences_note_batch(&source->pg, source->config->name, pass, err) &&
        err->kind != ERROR_CONTENTION)
        return false;
    if (!pass->after)
        maintenance->sequences_due_ms = clock_ms() + SEQUENCES_MS;
    return true;
}

static bool do_what_is_due(Maintenance *maintenance, Error *err)
{
    if (!is_copying(maintenance) && clock_ms() >= maintenance->check_due_ms &&
        !check_source(maintenance, err))
        return false;
    if (clock_ms() >= maintenance->sequences_due_ms && !note_sequences(maintenance, err))
        return false;
    if (maintenance->source.has_event_triggers &&
        clock_due(&maintenance->column_history_due_ms, COLUMN_HISTORY_MS) &&
        !column_types_maintain_history(&maintenance->source.pg, err) &&
        err->kind != ERROR_CONTENTION)
        return false;
    int64_t due_ms = maintenance->sequences_due_ms;
    if (!is_copying(maintenance) && maintenance->check_due_ms < due_ms)
        due_ms = maintenance->check_due_ms;
    return sleep_until(maintenance, due_ms, err);
}

static void *run(void *context)
{
    Maintenance *maintenance = context;
    Error *err = &maintenance->failure;
    bool ok = true;
    /* The target checks a sequence's value against its rows, so the initial load goes first. */
    while (ok && is_copying(maintenance))
        ok = sleep_until(maintenance, clock_ms() + SEQUENCES_MS, err);
    while (ok)
        ok = do_what_is_due(maintenance, err);
    /* A failed transaction would keep its locks for as long as the stream is busy. */
    source_close(&maintenance->source);
    pthread_mutex_lock(&maintenance->lock);
    maintenance->has_failed = true;
    pthread_mutex_unlock(&maintenance->lock);
    return NULL;
}

static void free_maintenance(Maintenance *maintenance)
{
    copy_states_free(maintenance->states);
    table_setup_free(&maintenance->setup);
    pthread_mutex_destroy(&maintenance->lock);
    close(maintenance->wake_fd);
    cancel_free(&maintenance->cancel);
    free(maintenance);
}

static bool connect_to_source(Maintenance *maintenance, const Source *original, Error *err)
{
    Source *source = &maintenance->source;
    if (!source_open_copy(source, original, &maintenance->cancel, err))
        return false;
    return table_setup_prepare_connection(&source->pg, err);
}

Maintenance *maintenance_start(TableSetup *setup, TableSync *sync, Error *err)
{
    const Source *original = sync->source;
    Maintenance *maintenance = memory_new(sizeof *maintenance);
    *maintenance = (Maintenance){.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .check_due_ms = clock_ms(),
                                 .has_event_triggers = original->has_event_triggers,
                                 .generation = table_sync_next_generation(sync),
                                 .setup = *setup,
                                 .column_history_due_ms = clock_ms() + COLUMN_HISTORY_MS,
                                 .copy_retry_ms = FIRST_COPY_RETRY_MS};
    if (maintenance->wake_fd < 0) {
        perror("millrace: eventfd");
        abort();
    }
    *setup = (TableSetup){0};
    maintenance->setup.source = &maintenance->source;
    maintenance->is_copying = is_copy_due(maintenance, sync->uncopied_count);
    metrics_set(original->metrics, METRIC_COPY_TABLES, (int64_t)sync->uncopied_count);
    pthread_mutex_init(&maintenance->lock, NULL);
    cancel_init(&maintenance->cancel, original->pg.cancel);
    if (!connect_to_source(maintenance, original, err)) {
        source_close(&maintenance->source);
        free_maintenance(maintenance);
        return NULL;
    }
    maintenance->thread = service_thread("maintenance", run, maintenance);
    return maintenance;
}

void maintenance_stop(Maintenance *maintenance)
{
    if (!maintenance)
        return;
    cancel_request(&maintenance->cancel);
    pthread_join(maintenance->thread, NULL);
    free_maintenance(maintenance);
}

bool maintenance_take_news(Maintenance *maintenance, TableSync *sync, bool *copies, Error *err)
{
    pthread_mutex_lock(&maintenance->lock);
    CopyStates *states = maintenance->states;
    bool has_failed = maintenance->has_failed;
    *copies = maintenance->is_copying;
    maintenance->states = NULL;
    maintenance->generation = table_sync_next_generation(sync);
    pthread_mutex_unlock(&maintenance->lock);

    sync->source->has_event_triggers = maintenance->has_event_triggers;
    if (states) {
        table_sync_take_over(sync, states);
        eventfd_write(maintenance->wake_fd, 1);
    }
    if (has_failed)
        *err = maintenance->failure;
    return !has_failed;
}

void maintenance_end_copy(Maintenance *maintenance, TableSync *sync)
{
    maintenance->check_due_ms = clock_ms();
    pthread_mutex_lock(&maintenance->lock);
    assert(maintenance->is_copying && !maintenance->states);
    maintenance->is_copying = false;
    maintenance->generation = table_sync_next_generation(sync);
    pthread_mutex_unlock(&maintenance->lock);
    eventfd_write(maintenance->wake_fd, 1);
}

/* The stream looks just after a check is due, and ever less often while that check lasts. It thus
 * gets the news promptly, without a wake-up that each of its waits would have to watch. */
int maintenance_ms_until_news(const Maintenance *maintenance)
{
    int64_t wait_ms = llabs(maintenance->check_due_ms - clock_ms()) + QUICK_CHECK_MS;
    return (int)(wait_ms < CHECK_MS + QUICK_CHECK_MS ? wait_ms : CHECK_MS);
}
